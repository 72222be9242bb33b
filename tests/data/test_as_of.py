import random
from dataclasses import replace

import pytest

from bylgja.crawl.history import History
from bylgja.model import clock
from bylgja.store.search import past
from tests.store.making import add, change, day, query, record
from tests.support.shop import FIELDS, Shop, product

QUERIES = [
    query(),
    query(include_removed=True),
    query("brass"),
    query("b*", include_removed=True),
    query("lamp", where="price<4"),
    query(where="price=null"),
    query(where=["price>=2", "title~oak"], sort="price"),
    query(where="tags=new", sort="-price"),
    query(where="_removed_at!=null", sort="-_removed_at"),
    query(where="_key=k3"),
    query(where="_changed_at>2026-01-02", sort="_changed_at"),
    query(since=day(2), include_removed=True),
    query(sources=("toys",), sort="-tags"),
    query(sort="-_vertical"),
    query(sort="-_first_seen_at"),
]


def crawl_at_random(store, chance, at):
    history = History("run", frozenset())
    for source in ("shop", "toys"):
        for key in (f"k{number}" for number in chance.sample(range(30), 12)):
            old = store.records.find(source, key)
            values = {
                "title": f"{chance.choice(['brass', 'oak'])} {chance.choice(['lamp', 'bed'])}",
                "price": chance.choice([None, "ask", 1, 2, 3, 5]),
                "tags": chance.sample(["new", "sale", "last"], chance.randrange(3)),
            }
            new = record(key, values, source, at, vertical=source)._replace(crawled_at=None)
            if old:
                new = old._replace(values=values, filled=new.filled)
            is_gone = old and not old.removed_at and chance.random() < 0.3
            store.records.write(
                [history.remove(old, at) if is_gone else history.revise(old, new, at)]
            )


@pytest.mark.parametrize("most_held", [0, 1000])
def test_any_query_gives_what_it_gave_at_that_time(store, monkeypatch, most_held):
    monkeypatch.setattr(past, "_MOST_IDS_HELD", most_held)
    chance, answers = random.Random(7), {day(0): [[] for _ in QUERIES]}
    for number in range(1, 7):
        crawl_at_random(store, chance, day(number))
        answers[day(number)] = [list(store.search.find(each)) for each in QUERIES]
    assert all(answers[day(4)])
    for at, expected in answers.items():
        for each, records in zip(QUERIES, expected, strict=True):
            with store.snapshot():
                assert list(store.search.find(replace(each, as_of=at))) == records, (at, each)
                assert list(store.search.find(replace(each, as_of=at), 3)) == records[3:]


def test_an_export_shows_the_records_before_a_crawl_and_before_its_undo(each_store, site, home):
    shop = Shop(site, home)

    def snapshot():
        records = home.records("--include-removed")
        return clock.iso(clock.now()), [each | {"_crawled_at": None} for each in records]

    shop.crawl()
    first = snapshot()
    shop.items[1]["price"] = 12.5
    shop.items[11] = product(11)
    del shop.items[3]
    run_id = shop.crawl().run_id
    second = snapshot()
    home.cli("undo", run_id)
    shop.crawl()
    for at, records in (first, second):
        found = home.records("--include-removed", "--as-of", at)
        assert [each | {"_crawled_at": None} for each in found] == records
    found = home.json("search", "lamp", "--as-of", first[0], "--where", "price=11")
    assert [(each["title"], each["_crawled_at"]) for each in found] == [("Lamp 1", None)]
    assert home.records("--as-of", "1d") == []
    assert home.records("--as-of", "2999-01-01") == home.records()


def test_a_field_that_the_config_has_since_dropped_is_still_there(site, home):
    shop = Shop(site, home, count=1)
    shop.crawl()
    at = clock.iso(clock.now())
    shop.configure(fields={name: FIELDS[name] for name in ("title", "sku", "colour")})
    shop.crawl()
    lines = home.cli("export", "--as-of", at, "--format", "csv", "--where", "price<20").stdout
    assert [line.split(",")[3] for line in lines.splitlines()] == ["price", "11"]


def test_a_comparison_is_judged_on_the_kind_of_value_of_that_time(store, home):
    add(store, {"a": {"price": 5}})
    change(store, "a", {"price": "ask"}, at=day(3))
    assert home.json("search", "--where", "price<9", "--as-of", "2026-01-02")[0]["price"] == 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("export", "--as-of", "1d", "--to", "mongodb://127.0.0.1:1/x"), "collection"),
        (("search", "--as-of", "1d", "--sort", "-_crawled_at"), "_crawled_at"),
        (("export", "--as-of", "1d", "--where", "_crawled_at>2026-01-01"), "_crawled_at"),
        (("search", "--as-of", "7d", "--since", "1d"), "later than"),
        (("search", "--as-of", "yesterday"), "2027-01-31"),
    ],
)
def test_what_cannot_work_is_refused(home, arguments, message):
    assert message in home.cli(*arguments, code=2).stderr
