"""`export --merge-by` and `--raw`."""

import tracemalloc

import pytest

from bylgja.data.merge import Merger
from bylgja.model.query import META_FIELDS
from bylgja.store.store import open_store
from tests.store.making import add, change, day, remove


@pytest.fixture
def store(each_store, home):
    with open_store(home.workspace) as store:
        yield store


@pytest.fixture
def directories(store):
    old = {"email": "Hi@Sol.example ", "name": "Sol", "phone": "+30 210", "to": ["Crete", "Kos"]}
    new = {"email": "hi@sol.example", "name": "Sol Tours", "phone": " ", "to": ["Kos", "Rhodes"]}
    add(store, {"sol": old, "x": {"email": None, "name": "X"}}, source="a")
    add(store, {"sol": new, "y": {"email": "", "name": "Y"}}, source="b", at=day(2))


def test_records_that_share_a_value_become_one(home, directories):
    sol, x, y = home.records("--merge-by", "email")
    assert (sol["name"], sol["phone"]) == ("Sol Tours", "+30 210")
    assert (sol["to"], sol["_sources"]) == (["Kos", "Rhodes", "Crete"], ["b", "a"])
    assert (sol["_first_seen_at"][:10], sol["_changed_at"][:10]) == ("2026-01-01", "2026-01-02")
    assert [(each["name"], each["_sources"]) for each in (x, y)] == [("X", ["a"]), ("Y", ["b"])]
    report = home.json("export", "--merge-by", "email", "-o", home.path / "out.csv")
    assert (report["records"], report["merged_from"]) == (3, 4)


def test_the_newest_live_record_wins_and_sorting_follows_the_merge(home, store, directories):
    change(store, "sol", {"name": "Zeta"}, source="a", at=day(3))
    shown = ("--merge-by", "email", "--include-removed", "--fields", "name,_sources")
    assert home.records(*shown, "--sort", "name")[-1] == {"name": "Zeta", "_sources": ["a", "b"]}
    remove(store, "sol", source="a", at=day(4))
    assert home.records(*shown)[0]["name"] == "Sol Tours"


def test_lists_link_the_records_that_share_any_value(home, store):
    mails = [["a"], ["b"], ["c"], "D", ["d", "b"], ["b", "A"]]
    add(store, {str(n): {"contact": {"mail": each}, "n": [n]} for n, each in enumerate(mails)})
    merged = home.records("--merge-by", "contact.mail")
    assert [sorted(each["n"]) for each in merged] == [[0, 1, 3, 4, 5], [2]]
    assert "holds objects" in home.cli("export", "--merge-by", "contact", code=2).stderr
    assert "'contact'?" in home.cli("export", "--merge-by", "contakt", code=2).stderr


def test_merging_does_not_hold_the_records_in_memory():
    meta = dict.fromkeys(META_FIELDS) | {"_changed_at": "2026-01-01T00:00:00.000Z"}

    def read():
        return ({"email": str(n % 1500), "text": f"{n:10000}", **meta} for n in range(3000))

    tracemalloc.start()
    try:
        count = sum(1 for _ in Merger("email").merged(read, None))
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert count == 1500
    assert peak_bytes < 3000 * 10000 / 4


def test_raw_csv_leaves_a_phone_number_as_it_is(home, directories):
    args = ("export", "--format", "csv", "--fields", "phone", "--where", "name=Sol")
    assert home.cli(*args).stdout.splitlines() == ["phone", "'+30 210"]
    assert home.cli(*args, "--raw").stdout.splitlines() == ["phone", "+30 210"]
    assert "--raw is for CSV" in home.cli("export", "--raw", code=2).stderr
