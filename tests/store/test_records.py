import random

import pytest

from bylgja.model.errors import StorageError
from bylgja.model.fetching import Validators
from bylgja.model.library import LibraryUrl
from bylgja.model.records import Tally, Write
from bylgja.store.checkpoints import CheckpointRow
from tests.store.making import add, adding, change, day, keys, record, remove


def test_a_record_comes_back_as_it_was_written(store):
    new = record(
        "a",
        {"title": "Þórsmörk", "tags": ["x"], "specs": {"a": 1.5}, "none": None, "ok": True},
        removed_at=day(2),
        from_detail=frozenset({"title"}),
        key_spec="url",
        has_page=True,
        is_public=True,
        validators=Validators('"v1"', "yesterday"),
        signal="s",
        fingerprint="f",
        times_unlisted=1,
    )
    [record_id] = store.records.write([Write(None, new)])
    assert store.records.find("shop", "a") == new._replace(id=record_id)
    assert store.records.find("other", "a") is None


def test_text_and_numbers_that_databases_refuse_are_stored(store):
    values = {"lone": "a\ud800b", "nul": "a\x00b", "huge": 2**64, "vast": 10**400, "k\x00": 1}
    add(store, {"odd\ud800\x00": values, "nan": {"price": float("nan")}})
    assert store.records.find("shop", "odd\ud800\x00").values == values
    assert store.records.find("shop", "nan").values == {"price": None}
    assert len(keys(store, where=f"huge={2**64}")) == 1
    assert keys(store, where=f"huge={2**64 + 1}") == []
    assert store.checker.faults() == []


def test_the_order_of_keys_and_the_spelling_of_numbers_are_kept(store):
    values = {"zz": 1.0, "a": {"yy": 1e300, "b": -0.0}, "m": [1e-7, 10**30], "path": "C:\\u0000"}
    add(store, {"a": values})
    [added] = store.changes.select()
    assert repr(store.records.find("shop", "a").values) == repr(values)
    assert repr({name: new for name, (_, new) in added.fields.items()}) == repr(values)


def test_a_key_a_url_and_a_text_may_be_longer_than_an_index_takes(store):
    key = "\\" + random.Random(1).randbytes(5000).hex()
    add(store, {key: {"text": " ".join(f"word{n}" for n in range(70_000)), "one": key}, "b": {}})
    add(store, {key: {"text": "word5"}}, source="jobs")
    assert store.records.linked("shop", f"https://shop.example/{key}")[0].key == key
    assert keys(store, "word69999") == keys(store, key) == [key]
    assert keys(store, where=f"_key={key}") == [key, key]
    assert keys(store, "word70000") == []
    leftover = CheckpointRow(key, day(1), {})
    store.checkpoints.replace("shop", [], [leftover])
    store.checkpoints.replace("shop", [key], [leftover])
    assert store.checkpoints.of("shop") == [leftover]
    store.library.add([LibraryUrl(f"https://shop.example/{key[1:]}", tags=("a",))], day(1))
    assert store.library.tag_counts() == {"a": 1, "domain:shop.example": 1}


def test_records_that_share_a_page_are_found_by_its_url(store):
    add(store, {"b": {"n": 1}, "a": {"n": 2}}, url="https://shop.example/page")
    add(store, {"c": {"n": 3}})
    assert [r.key for r in store.records.linked("shop", "https://shop.example/page")] == ["b", "a"]


def test_a_scan_is_in_id_order_and_may_write_as_it_goes(store):
    ids = add(store, {f"k{999 - n}": {"n": n} for n in range(450)})
    remove(store, "k999")
    seen = []
    for old in store.records.scan("shop"):
        seen.append(old.id)
        store.records.write([Write(old, old._replace(times_unlisted=1))])
    assert seen == ids[1:]
    assert [r.id for r in store.records.scan("shop", include_removed=True)] == ids


def test_unlisted_records_are_the_live_ones_that_were_not_listed(store):
    listed, *_ = add(store, {"listed": {}, "unlisted": {}, "removed": {}})
    add(store, {"elsewhere": {}}, source="jobs")
    remove(store, "removed")
    assert [r.key for r in store.records.unlisted("shop", {listed})] == ["unlisted"]


def test_the_tally_follows_every_write(store):
    add(store, {"a": {"title": "A", "price": 1}, "b": {"title": "B", "price": None}})
    store.records.write([Write(None, record("c", {"title": "C"})._replace(crawled_at=None))])
    assert store.records.tally("shop") == Tally(3, 0, 2, {"title": 3, "price": 1})
    change(store, "b", {"price": 2})
    remove(store, "a")
    assert store.records.tally("shop") == Tally(2, 1, 1, {"title": 2, "price": 1})
    assert store.records.tally("other") == Tally()


def test_the_index_forgets_old_values_even_if_the_caller_holds_a_stale_record(store):
    add(store, {"a": {"title": "first", "price": 1}})
    stale = store.records.find("shop", "a")
    change(store, "a", {"title": "second", "price": 2})
    store.records.write([Write(stale, stale._replace(values={"title": "third", "price": True}))])
    assert keys(store, "third", where="price=true") == ["a"]
    assert store.checker.faults() == []


def test_a_failed_write_stores_no_record_event_or_count(store):
    add(store, {"a": {"n": 1}})
    with pytest.raises(StorageError):
        store.records.write([adding(record("b", {"n": 2})), adding(record("a", {"n": 3}))])
    assert keys(store) == ["a"]
    assert len(list(store.changes.select())) == store.records.tally("shop").live == 1


def test_writes_join_an_open_transaction(store):
    with pytest.raises(KeyboardInterrupt), store.transaction():
        add(store, {"a": {"title": "lamp"}})
        raise KeyboardInterrupt
    add(store, {"b": {"colour": "red"}})
    assert keys(store) == ["b"]
    assert store.checker.faults() == []


def test_records_may_swap_keys_and_their_history_goes_with_them(store):
    add(store, {"a": {"n": 1}, "b": {"n": 2}}, key_spec="old")
    first, second = store.records.scan("shop")
    assert store.records.key_specs("shop") == {"old"}
    store.records.write(
        [
            Write(first, first._replace(key="b", key_spec="new")),
            Write(second, second._replace(key="a", key_spec="new")),
        ]
    )
    [history] = store.changes.select(key="b")
    assert (history.key, history.fields) == ("b", {"n": (None, 1)})
    assert store.records.key_specs("shop") == {"new"}


def test_describing_a_source_orders_its_fields_and_moves_its_records(store):
    add(store, {"a": {"old": 1, "price": 2, "title": "A"}})
    store.records.describe("shop", "lamps", ["title", "price", "never"])
    store.records.describe("shop", "lamps", ["title", "price", "new"])
    assert store.catalog.field_names(["shop"]) == ["title", "price", "new", "old"]
    assert store.records.find("shop", "a").vertical == "lamps"
    assert (keys(store, verticals=("lamps",)), keys(store, verticals=("retail",))) == (["a"], [])


def test_many_keys_are_found_at_once(store):
    add(store, {f"k{n}": {"n": n} for n in range(250)} | {"odd\x00": {}})
    add(store, {"theirs": {}}, source="jobs")
    known = [*(f"k{n}" for n in range(250)), "odd\x00"]
    found = store.records.find_all("shop", ["theirs", *known, "k1"])
    assert found == {key: store.records.find("shop", key) for key in known}
    assert store.records.find_all("shop", []) == {}


def test_a_record_that_is_crawled_again_keeps_whatever_else_is_new(store):
    add(store, {key: {"n": 1} for key in ("same", "true", "twice")})
    store.records.write([Write(None, record("shallow", {"n": 1})._replace(crawled_at=None))])
    old = {each.key: each for each in store.records.scan("shop")}
    new = {key: each._replace(crawled_at=day(2)) for key, each in old.items()}
    new["true"] = new["true"]._replace(values={"n": True})
    overtaken = Write(old["twice"], old["twice"]._replace(values={"n": 2}))
    store.records.write([overtaken, *(Write(old[key], new[key]) for key in old)])
    assert list(store.records.scan("shop")) == list(new.values())
    assert keys(store, where="n=true") == ["true"]
    assert store.checker.faults() == []
