"""Records, events and runs for the store's tests."""

import os
import sqlite3
import uuid
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from bylgja.model.query import Query, Sort, parse_condition
from bylgja.model.records import Change, Record, Write, is_filled
from bylgja.model.runs import Run
from bylgja.store.store import open_store

DAY_ONE = datetime(2026, 1, 1, 12, tzinfo=UTC)
NOBODY = 65534

on_sqlite = pytest.mark.parametrize("each_store", ["sqlite"], indirect=True)
on_postgresql = pytest.mark.parametrize("each_store", ["postgres"], indirect=True)


def day(number):
    return DAY_ONE + timedelta(days=number - 1)


def filled(values):
    return frozenset(name for name, value in values.items() if is_filled(value))


def record(key, values, source="shop", at=DAY_ONE, vertical="retail", **others):
    url = others.pop("url", f"https://shop.example/{key}")
    return Record(source, key, vertical, url, values, at, at, at, filled=filled(values), **others)


def event(subject, kind, fields, at):
    return Change(at, "run", subject.source, subject.key, subject.url, kind, fields)


def adding(new):
    fields = {name: (None, value) for name, value in new.values.items()}
    return Write(None, new, event(new, "added", fields, new.first_seen_at))


def add(store, by_key, **options):
    return store.records.write([adding(record(k, v, **options)) for k, v in by_key.items()])


def change(store, key, values, source="shop", at=DAY_ONE):
    old = store.records.find(source, key)
    merged = {**old.values, **values}
    new = old._replace(values=merged, filled=filled(merged), changed_at=at)
    fields = {name: (old.values.get(name), value) for name, value in values.items()}
    store.records.write([Write(old, new, event(new, "changed", fields, at))])


def remove(store, key, source="shop", at=DAY_ONE):
    old = store.records.find(source, key)
    store.records.write([Write(old, old._replace(removed_at=at), event(old, "removed", {}, at))])


def run(source="shop", at=DAY_ONE, status="success", **others):
    others.setdefault("run_id", str(uuid.uuid4()))
    others.setdefault("mode", "full")
    finished_at = None if status == "running" else at + timedelta(seconds=3)
    return Run(source=source, started_at=at, finished_at=finished_at, status=status, **others)


def query(text="", where=(), sort=None, **others):
    conditions = tuple(map(parse_condition, [where] if isinstance(where, str) else where))
    return Query(text, conditions, sort=sort and Sort.parse(sort), **others)


def keys(store, *args, **options):
    return [each["_key"] for each in store.search.find(query(*args, **options))]


def crawl_alone(workspace, source, start):
    start.wait()
    with open_store(workspace) as store:
        store.records.describe(source, "retail", ["title"])
        for batch in range(10):
            with store.transaction():
                live = store.records.tally(source).live
                add(store, {f"k{live + n}": {"title": "lamp"} for n in range(10)}, source=source)
            store.runs.save(run(source, run_id=source, requests=batch))


def sql(home, statement, *parameters):
    """What a user with their own SQLite client does."""
    with closing(sqlite3.connect(home.workspace.database)) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


@contextmanager
def as_nobody():
    os.seteuid(NOBODY)
    try:
        yield
    finally:
        os.seteuid(0)
