"""`export --to`, against a real MongoDB."""

import json
import sys

import pytest
from pymongo import MongoClient

from bylgja.model.records import Write
from bylgja.store import mongodb
from tests.store.making import add, change, day, on_sqlite, remove
from tests.support.ports import free_port
from tests.support.servers import mongodb_server


@pytest.fixture(scope="session")
def server():
    with mongodb_server() as url:
        yield url


@pytest.fixture
def database(server):
    with MongoClient(server) as client:
        yield client.scraped
        client.drop_database("scraped")


@pytest.fixture
def export(cli, server, database):
    """Exports, and returns how many documents were added, updated and unchanged."""

    def run(*args):
        counts = json.loads(cli("export", "--to", f"{server}/scraped", "--json", *args).stdout)
        return counts["added"], counts["updated"], counts["unchanged"]

    return run


def column(collection, name):
    return {document["_key"]: document[name] for document in collection.find()}


def test_a_record_has_one_document_through_changes_removals_and_returns(
    store, cli, export, database, monkeypatch
):
    monkeypatch.setattr(mongodb, "_BATCH_DOCUMENTS", 2)
    add(store, {"a": {"price": 1}, "b": {"price": 2}})
    add(store, {"a": {"tags": ["x"]}}, source="jobs")
    assert (export(), export()) == ((3, 0, 0), (0, 0, 3))
    change(store, "a", {"price": 5})
    remove(store, "b", at=day(2))
    assert export() == (0, 2, 1)
    documents = list(database.records.find({}, {"_id": False}))
    assert documents == json.loads(cli("export", "--include-removed").stdout)
    gone = store.records.find("shop", "b")
    store.records.write([Write(gone, gone._replace(removed_at=None, changed_at=day(3)))])
    assert export("--since", "2026-01-03") == (0, 1, 0)
    assert database.records.count_documents({"_removed_at": None}) == 3


@on_sqlite
def test_filters_choose_what_is_added_and_what_was_added_stays_true(store, export, database):
    add(store, {key: {"price": price, "n": 0} for key, price in {"a": 1, "b": 9, "c": 2}.items()})
    add(store, {"d": {"price": 1}}, source="jobs")
    remove(store, "c")
    cheap = ("--source", "shop", "--where", "price<5", "--fields", "price", "--collection", "cheap")
    assert export(*cheap) == (1, 0, 0)
    assert set(database.cheap.find_one()) == {"_id", "price", "_source", "_key", "_removed_at"}
    change(store, "a", {"price": 7})
    assert export(*cheap, "--include-removed") == (1, 1, 0)
    assert column(database.cheap, "price") == {"a": 7, "c": 2}
    assert export("--where", "_source=none") == (0, 0, 0)


@on_sqlite
def test_a_record_with_a_new_key_is_not_doubled(store, export, database):
    add(store, {"old": {}, "same": {}})
    export()
    old = store.records.find("shop", "old")
    store.records.write([Write(old, old._replace(key="new"))])
    assert (export(), export()) == ((1, 1, 1), (0, 0, 2))
    removed_at = column(database.records, "_removed_at")
    assert {key for key, at in removed_at.items() if not at} == {"new", "same"}


@on_sqlite
def test_odd_names_and_values_stay_data(store, export, database):
    deep = "end"
    for _ in range(200):
        deep = [deep]
    names = {"$x": "%24x", "a.b": "a%2Eb", "a%2Eb": "a%252Eb", "_id": "%5Fid", "5% off": "5% off"}
    values = {"huge": -(2**64), "text": "$a\x00\ud800", "in": {"$set": 1, "n\x00": 2**62}}
    add(store, {"$key.": {name: name for name in names} | values | {"deep": deep}})
    assert (export(), export()) == ((1, 0, 0), (0, 0, 1))
    document = database.records.find_one({"_id": {"source": "shop", "key": "$key."}})
    assert [document[stored] for stored in names.values()] == list(names)
    assert (document["huge"], document["text"]) == (str(-(2**64)), "$a\\u0000\\ud800")
    assert document["in"] == {"%24set": 1, "n%00": 2**62}
    assert str(document["deep"]).count("[") == 200


@on_sqlite
def test_a_record_too_large_is_named_and_the_others_go(store, cli, server, database, monkeypatch):
    monkeypatch.setattr(mongodb, "_LARGEST_DOCUMENT_BYTES", 1000)
    add(store, {"large": {"text": "x" * 1000}, "small": {}})
    assert "'large' of shop" in cli("export", "--to", f"{server}/scraped", code=3).stderr
    assert list(column(database.records, "_key")) == ["small"]


@on_sqlite
def test_a_write_that_the_server_refuses_fails_the_export(store, cli, server, database):
    add(store, {"a": {"n": 1}, "b": {"n": 1}})
    database.records.create_index("n", unique=True)
    assert "duplicate key" in cli("export", "--to", f"{server}/scraped", code=1).stderr


@pytest.mark.parametrize(
    ("rest", "code", "cause"),
    [
        ("hunter2@{closed}/x?serverSelectionTimeoutMS=200", 1, "refused. Check that the server"),
        ("hunter2@{open}/x", 1, "Authentication failed. Check the user"),
        ("hunter2@{open}", 2, "names no database"),
        ("hunter2@{open}/x?w=0", 2, "would not say"),
        ("hunter2%zz@{open}/x", 2, "% as %25"),
        ("hunter2/a@{open}/x", 2, "/ as %2F"),
        ("a@{open}/x?tls=hunter2", 2, "check any options"),
    ],
)
def test_a_server_that_cannot_be_used_is_named_without_its_password(cli, server, rest, code, cause):
    places = {"closed": f"127.0.0.1:{free_port()}", "open": server.partition("://")[2]}
    message = cli("export", "--to", f"mongodb://me:{rest.format(**places)}", code=code).output
    assert (cause in message, "hunter2" in message) == (True, False), message


def test_options_that_would_do_nothing_are_refused(cli, monkeypatch):
    to = ("--to", f"mongodb://127.0.0.1:{free_port()}/x")
    for args in ([*to, "-o", "r.json"], [*to, "--sort", "n"], ["--collection", "c"], ["--to", "r"]):
        cli("export", *args, code=2)
    monkeypatch.delitem(sys.modules, "bylgja.store.mongodb")
    monkeypatch.setitem(sys.modules, "bson", None)
    assert "[mongo]" in cli("export", *to, code=1).stderr


@on_sqlite
def test_a_record_that_grew_too_large_is_still_marked_as_removed(
    store, export, database, monkeypatch
):
    monkeypatch.setattr(mongodb, "_LARGEST_DOCUMENT_BYTES", 1000)
    add(store, {"a": {"text": "short"}})
    export()
    change(store, "a", {"text": "long " * 300})
    remove(store, "a", at=day(2))
    export()
    assert column(database.records, "_removed_at")["a"].startswith("2026-01-02")


def test_a_collection_in_the_url_is_not_passed_over(cli, server):
    assert "--collection" in cli("export", "--to", f"{server}/scraped.products", code=2).stderr
