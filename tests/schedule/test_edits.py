import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bylgja.config.schedule.loader import load_timetable
from bylgja.config.schedule.yamlfile import read_yaml
from bylgja.model.errors import UsageError
from bylgja.schedule.edits import add_schedule, change_schedule, remove_schedule
from bylgja.schedule.splice import set_yaml
from bylgja.store.store import open_store

COMMENTED = """\
# top
verticals:
    dmc:
        full_crawl: "0 3 * * 0"      # Sundays
schedules:
    # about one
    one:
        source: shop   # which
        frequency: weekly
        day: mon

    # about two
    two:  {source: shop, every: 5s}  # fast
# end
"""


def text_of(box):
    return box.workspace.schedule_file.read_text()


def test_adding_and_removing_leaves_the_file_as_it_was(box):
    box.write(COMMENTED)
    box.cli("schedule", "add", "new", "--source", "a", "--cron", "*/5 * * * *", "--no-catch-up")
    assert not load_timetable(box.workspace).find("new").catch_up
    box.cli("schedule", "remove", "new")
    assert text_of(box) == COMMENTED


@pytest.mark.parametrize("name", ["dmc-full_crawl", "one", "two"])
def test_a_schedule_of_any_form_is_switched_and_removed_with_the_comments_kept(box, name):
    box.write(COMMENTED)
    for verb, enabled in (("disable", False), ("enable", True)):
        box.cli("schedule", verb, name)
        listed = json.loads(box.cli("schedule", "list", "--json").stdout)
        assert [each["name"] for each in listed if each["enabled"] is False] == [name][enabled:]
        assert text_of(box).count("#") == COMMENTED.count("#")
    box.cli("schedule", "remove", name)
    assert len(load_timetable(box.workspace).schedules) == 2
    assert all(f"# {words}" in text_of(box) for words in ("top", "about one", "about two", "end"))


@pytest.mark.parametrize(
    "text", [None, "", "# only", "---\n", "schedules:", "schedules: ~", "schedules: {}", "{}"]
)
def test_the_first_schedule_goes_into_any_empty_file(box, text):
    if text is not None:
        box.write(text)
    assert add_schedule(box.workspace, "s", {"source": "shop", "every": "1h"}).timing == 3600


def test_a_configs_block_is_edited_in_place(box):
    file = box.workspace.configs_dir / "own.json"
    file.write_bytes(b'{\r\n\t"schedule": {"cron": "0 6 * * *"},\r\n\t"name":   "x"\r\n}')
    box.cli("schedule", "enable", "own")
    assert b'{\r\n\t"schedule": {"cron": "0 6 * * *", "enabled": true},\r\n' in file.read_bytes()
    box.cli("schedule", "remove", "own")
    assert file.read_bytes() == b'{\r\n\t"name":   "x"\r\n}'


@pytest.mark.parametrize("name", ["dmc-full_crawl", "one", "two"])
def test_a_new_way_to_say_when_takes_the_place_of_the_old(box, name):
    box.write(COMMENTED)
    changed = change_schedule(box.workspace, name, {"frequency": "daily", "at": "7:05"})
    assert changed.timing.text == "5 7 * * *"


@pytest.mark.parametrize(
    "edit",
    [
        lambda workspace: add_schedule(workspace, "one", {"source": "a", "every": "1h"}),
        lambda workspace: add_schedule(workspace, "x", {"source": "nope", "every": "1h"}),
        lambda workspace: add_schedule(workspace, "x\n* * *", {"source": "a", "every": "1h"}),
        lambda workspace: change_schedule(workspace, "one", {"cron": "61 * * * *"}),
        lambda workspace: remove_schedule(workspace, "three"),
    ],
)
def test_a_bad_edit_saves_nothing(box, edit):
    box.write(COMMENTED)
    with pytest.raises(UsageError):
        edit(box.workspace)
    assert text_of(box) == COMMENTED


def test_an_edit_that_would_reach_another_schedule_is_refused(box):
    box.write("schedules:\n  one: &base {source: a, every: 1h}\n  two: {<<: *base, source: b}\n")
    assert "anchor" in box.cli("schedule", "disable", "one", code=2).stderr
    box.cli("schedule", "disable", "two")
    assert load_timetable(box.workspace).find("one").enabled


def test_edits_at_once_lose_none(box):
    with open_store(box.workspace), ThreadPoolExecutor(6) as pool:
        keys = {"source": "shop", "every": "1h"}
        list(pool.map(lambda name: add_schedule(box.workspace, name, keys), "uvwxyz"))
    assert sorted(load_timetable(box.workspace).schedules) == list("uvwxyz")


def test_the_list_shows_words_and_coming_runs(box):
    box.write("schedules:\n  s: {source: shop, cron: 30 2 * * *, timezone: Europe/Berlin}")
    assert "At 02:30, every day (Europe/Berlin)" in box.cli("schedule", "list").stdout
    box.cli("schedule", "run", "s")
    options = ("--after", "2027-03-27T12:00Z", "-n", 2, "--json")
    [listed] = json.loads(box.cli("schedule", "list", *options).stdout)
    assert listed["next_runs"] == ["2027-03-28T01:00:00Z", "2027-03-29T00:30:00Z"]
    assert listed["last_run_at"] == "2027-01-04T08:00:00.000Z"


@given(st.text(max_size=20), st.sampled_from(["one", "two"]))
def test_any_text_is_written_as_that_text(value, name):
    document = read_yaml(set_yaml(COMMENTED, ("schedules", name, "source"), value))
    assert document.data["schedules"][name]["source"] == value


def test_a_schedule_is_switched_off_beside_one_that_cannot_be_parsed(box):
    bad = "  bad:\n    source: shop\n    cron: */5 * * * *\n"
    box.write(f"schedules:\n  good:\n    source: shop\n    every: 1h\n{bad}")

    box.cli("schedule", "disable", "good")

    assert not load_timetable(box.workspace).find("good").enabled
    assert text_of(box).endswith(bad)


@pytest.mark.parametrize("defaults", ["defaults: {timzone: UTC}", "default: {timezone: UTC}"])
def test_a_mistyped_default_zone_stops_the_schedules_that_rely_on_it(box, defaults):
    own = "own: {source: shop, every: 1h, timezone: UTC, enabled: true}"
    box.write(f"{defaults}\nschedules:\n  {own}\n  relies: {{source: shop, cron: '0 9 * * *'}}\n")

    assert list(load_timetable(box.workspace).schedules) == ["own"]


def test_comments_beside_replaced_keys_stay(box):
    box.write(
        "schedules:\n  a:\n    frequency: daily  # one\n    at: '09:00'  # two\n"
        "    tags:\n      - 'x #1'  # three\n"
    )

    change_schedule(box.workspace, "a", {"cron": "0 8 * * *", "tags": ["y"]})

    assert re.findall("#.*", text_of(box)) == ["# one", "# two", "# three"]
