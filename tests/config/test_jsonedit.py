import json

from hypothesis import given
from hypothesis import strategies as st

from bylgja.config.jsonedit import Edit, apply_edit

KEYS = st.text('ab"{', max_size=2)
VALUES = st.text('{}",: é\\') | st.integers() | st.lists(st.booleans(), max_size=2)


def edited(text, values):
    return apply_edit(text, Edit(("schedule",), values))


@given(
    st.dictionaries(st.text(max_size=3), st.text('{}",: '), min_size=1), st.sampled_from([None, 2])
)
def test_a_json_key_is_set_and_removed_whatever_surrounds_it(block, indent):
    text, key = json.dumps({"a": [{}], "schedule": block}, indent=indent), next(iter(block))
    assert json.loads(edited(text, {"enabled": True}))["schedule"] == block | {"enabled": True}
    del block[key]
    assert json.loads(edited(text, {key: None})) == {"a": [{}], "schedule": block}


@given(
    st.dictionaries(KEYS, VALUES),
    st.dictionaries(KEYS, VALUES | st.none()),
    st.sampled_from([None, 2, "\t"]),
)
def test_any_edit_changes_its_keys_and_no_text_outside_their_object(block, changes, indent):
    text = json.dumps({"a": [{}], "schedule": block, "z": 1.0}, indent=indent)
    after = edited(text, changes)
    expected = {key: value for key, value in (block | changes).items() if value is not None}
    assert json.loads(after)["schedule"] == expected
    assert after.partition('"schedule"')[0] == text.partition('"schedule"')[0]
    assert after.rpartition('"z"')[2] == text.rpartition('"z"')[2]


def test_a_new_key_takes_the_place_of_one_that_is_removed():
    text = '{"schedule": {"cron" : "0 3 * * *",  "enabled": true}}'
    after = edited(text, {"every": "1h", "cron": None})
    assert after == '{"schedule": {"every" : "1h",  "enabled": true}}'


def test_a_changed_list_or_object_keeps_its_layout():
    text = '{"a": {\n "x": [\n  "price",\n  1.50\n ],"y":true\n}}'
    edited = apply_edit(text, Edit((), {"a": {"x": ["cost", 1.5], "y": 1}}))
    assert edited == text.replace("price", "cost").replace("true", "1")
