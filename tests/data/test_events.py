"""`changes` for other programs: with records, by field, and in each format."""

import csv
import io
import json
import random

import pytest
from lxml import etree

from bylgja.store import scratch
from bylgja.store.store import open_store
from tests.store.making import add, change, day, remove

ATOM = {"a": "http://www.w3.org/2005/Atom"}


@pytest.fixture
def store(each_store, home):
    with open_store(home.workspace) as store:
        yield store


@pytest.fixture
def history(store):
    add(store, {"lamp": {"title": "Lamp", "price": 10}, "desk": {"title": "Desk", "price": 90}})
    change(store, "lamp", {"price": 8}, at=day(2))
    change(store, "lamp", {"title": "Brass lamp", "price": 7}, at=day(3))
    change(store, "desk", {"title": "Oak desk"}, at=day(3))
    remove(store, "lamp", at=day(4))


def rows(home, *args):
    text = home.cli("changes", "--format", "csv", *args).stdout_bytes.decode()
    return list(csv.DictReader(io.StringIO(text, newline="")))


def test_an_event_s_record_is_as_the_event_left_it(home, history):
    events = home.json("changes", "--key", "lamp", "--with-record")
    records = [each["record"] for each in events]
    assert [(r["title"], r["price"], bool(r["_removed_at"])) for r in records] == [
        ("Lamp", 10, False),
        ("Lamp", 8, False),
        ("Brass lamp", 7, False),
        ("Brass lamp", 7, True),
    ]
    assert [r["_changed_at"] for r in records] == [each["at"] for each in events]
    assert "record" not in home.json("changes")[0]


def test_records_are_right_wherever_a_long_history_is_entered(home, store, monkeypatch):
    monkeypatch.setattr(scratch, "BYTES_IN_MEMORY", 500)
    monkeypatch.setattr("bylgja.store.replay.PAGE_ROWS", 7)
    chance, now = random.Random(1), {key: {"a": 0, "b": 0} for key in "vwxyz"}
    add(store, now)
    expected = list(now.values())
    for number in range(1, 60):
        key, values = chance.choice("vwxyz"), {chance.choice("ab"): number}
        change(store, key, values)  # all at one time, so only the ids give the order
        expected.append(now[key] | values)
        now[key] = expected[-1]
    for after in (0, 3, 31, 63):
        events = home.json("changes", "--after", after, "--with-record")
        assert [{name: e["record"][name] for name in "ab"} for e in events] == expected[after:]


def test_a_price_history_is_one_command(home, history):
    found = rows(home, "--field", "price", "--key", "lamp")
    assert list(found[0]) == ["at", "source", "key", "url", "kind", "field", "old", "new"]
    assert [(r["kind"], r["field"], r["old"], r["new"]) for r in found] == [
        ("added", "price", "", "10"),
        ("changed", "price", "10", "8"),
        ("changed", "price", "8", "7"),
    ]
    assert [(r["kind"], r["field"]) for r in rows(home)][-1] == ("removed", "")
    lines = home.cli("changes", "--field", "price", "-n", 2, "--with-record", "--format", "jsonl")
    events = list(map(json.loads, lines.stdout.splitlines()))
    assert [(list(e["fields"]), e["record"]["title"]) for e in events] == [
        (["price"], "Lamp"),
        (["price"], "Brass lamp"),
    ]


def test_a_path_gives_a_row_for_each_element_in_which_it_changed(home, store):
    small, medium = {"size": "S", "price": 5, "stock": 1}, {"size": "M", "price": 6, "stock": 1}
    add(store, {"shirt": {"variants": [small], "specs": {"kg": 1, "cm": 2}}})
    change(store, "shirt", {"variants": [medium, small | {"price": 4}]})
    change(store, "shirt", {"variants": [medium | {"stock": 0}, small | {"price": 4}]})
    change(store, "shirt", {"specs": {"kg": 3, "cm": 9}})
    found = rows(home, "--field", "variants.price", "--field", "specs.kg")
    assert [(r["field"], r["old"], r["new"]) for r in found] == [
        ("variants[S].price", "", "5"),
        ("specs.kg", "", "1"),
        ("variants[M].price", "", "6"),
        ("variants[S].price", "5", "4"),
        ("specs.kg", "1", "3"),
    ]
    assert "'variants.price'?" in home.cli("changes", "--field", "variants.prise").stderr
    wrong = home.cli("changes", "--field", "spex", "--format", "csv", code=2)
    assert (wrong.stdout, "'specs'?" in wrong.stderr) == ("", True)


def test_a_site_s_text_stays_text_in_csv_and_atom(home, store):
    title = '=1+1 <b>&amp;</b> ]]> "x",\n\x0b'
    add(store, {"k": {"title": title}}, url="javascript:alert(1)")
    assert rows(home)[0]["new"] == f"'{title}"
    assert rows(home, "--raw")[0]["new"] == title
    feed = etree.fromstring(home.cli("changes", "--format", "atom").stdout_bytes)
    [entry] = feed.findall("a:entry", ATOM)
    shown = entry.find("a:title", ATOM)
    assert (shown.get("type"), shown.text) == ("text", 'Added: =1+1 <b>&amp;</b> ]]> "x",')
    assert entry.find("a:link", ATOM) is None


@pytest.mark.parametrize("args", [("--json", "--format", "csv"), ("--raw",)])
def test_flags_that_contradict_each_other_are_refused(home, args):
    assert "--format" in home.cli("changes", *args, code=2).stderr
