import json

from bylgja.data.changes import latest_changes
from tests.store.making import add, change, day, remove


def ids(cli, *args):
    return [each["id"] for each in json.loads(cli("changes", "--json", *args).stdout)]


def test_a_value_that_goes_and_comes_back_is_two_events(store, cli):
    add(store, {"a": {"price": 5}})
    change(store, "a", {"price": 4}, at=day(2))
    change(store, "a", {"price": 5}, at=day(3))
    _, down, up = json.loads(cli("changes", "--json").stdout)
    assert down == {
        "id": 2,
        "at": "2026-01-02T12:00:00.000Z",
        "run_id": "run",
        "source": "shop",
        "key": "a",
        "url": "https://shop.example/a",
        "kind": "changed",
        "fields": {"price": {"old": 5, "new": 4}},
    }
    assert up["fields"] == {"price": {"old": 4, "new": 5}}
    assert "price: 5 → 4" in cli("changes").stdout


def test_events_are_narrowed_by_source_key_time_and_cursor(store, cli):
    add(store, {"a": {}, "b": {}})
    add(store, {"a": {}}, source="jobs", at=day(5))
    add(store, {"c": {}}, source="news", at=day(2))
    remove(store, "a", at=day(6))
    assert ids(cli, "--source", "jobs") == [3]
    assert ids(cli, "--source", "jobs", "--source", "news") == [3, 4]
    assert ids(cli, "--key", "a") == [1, 3, 5]
    assert ids(cli, "--key", "a", "--source", "shop") == [1, 5]
    assert ids(cli, "--since", "2026-01-03") == [3, 5]
    assert ids(cli, "--since", "2030-01-01") == ids(cli, "--after", 10**30) == []
    assert ids(cli, "--after", 1, "-n", 2) == [2, 3]
    assert ids(cli, "-n", 2) == [4, 5]


def test_the_latest_events_of_one_kind_are_paged(store, home):
    add(store, {"a": {"n": 0}, "b": {"n": 0}, "c": {"n": 0}})
    for key in "abc":
        change(store, key, {"n": 1})
        remove(store, key)
    found = latest_changes(home.workspace, ("shop",), kind="changed", limit=5, offset=1)
    assert [event.id for event in found] == [6, 4]


def test_json_has_every_event_and_a_glance_the_latest(store, cli):
    add(store, {f"k{n}": {} for n in range(450)})
    assert ids(cli) == list(range(1, 451))
    assert ids(cli, "-n", 300) == list(range(151, 451))
    glance = cli("changes")
    assert glance.stdout.startswith("401 ")
    assert "latest 50" in glance.stderr


def test_a_long_text_is_shown_where_it_differs(store, cli):
    add(store, {"a": {"text": "word " * 100 + "red\n"}})
    change(store, "a", {"text": "word " * 100 + "blue"})
    assert "word red\\n → …word word word word blue" in cli("changes", "--key", "a").stdout
