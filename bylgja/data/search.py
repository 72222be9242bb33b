"""Finds records by words and field values."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice

from bylgja.config.workspace import Workspace
from bylgja.data.names import check_vertical, checked_sources, unknown
from bylgja.model.clock import iso
from bylgja.model.errors import UsageError
from bylgja.model.paths import field_of, paths_in, values_at
from bylgja.model.query import META_FIELDS, Condition, Flat, Query
from bylgja.model.terms import NUMBER, TIME, parse_words
from bylgja.store.store import Store, open_store

_RECORDS_SAMPLED = 2000


@dataclass(frozen=True, slots=True)
class Matches:
    columns: list[str]  # every key that a record may have, in order
    records: Iterator[Flat]


@dataclass(frozen=True, slots=True)
class SearchResults:
    columns: list[str]
    records: list[Flat]
    has_more: bool


@contextmanager
def matching(workspace: Workspace, query: Query, offset: int = 0) -> Iterator[Matches]:
    """Yield all matches from one snapshot of the database. Read them inside the block."""
    with open_store(workspace, create=False) as store, store.snapshot():
        query, fields = checked_query(workspace, store, query)
        columns = list(query.fields) or [*fields, *META_FIELDS]
        yield Matches(columns, map(query.shown, store.search.find(query, offset)))


def search(workspace: Workspace, query: Query, limit: int = 20, offset: int = 0) -> SearchResults:
    with matching(workspace, query, min(offset, sys.maxsize)) as matches:
        records = list(islice(matches.records, min(limit + 1, sys.maxsize)))
    return SearchResults(matches.columns, records[:limit], has_more=len(records) > limit)


def count_matches(workspace: Workspace, query: Query, most: int) -> int | None:
    """Return the number of matches, or None if that needs more than `most` records to be read."""
    with open_store(workspace, create=False) as store, store.snapshot():
        query, _ = checked_query(workspace, store, query)
        if query.text.strip() or query.conditions or query.since or query.as_of:
            matches = store.search.find(replace(query, sort=None))
            count = sum(1 for _ in islice(matches, most + 1))
            return count if count <= most else None
        covered = (s.name for s in store.catalog.sources() if query.covers(s.name, s.vertical))
        tallies = map(store.records.tally, covered)
        return sum(each.live + (each.removed if query.include_removed else 0) for each in tallies)


def checked_query(workspace: Workspace, store: Store, query: Query) -> tuple[Query, list[str]]:
    """Return the query with its sources checked, and the fields of the sources that it covers.

    Raise UsageError if the query names an unknown source, vertical or field, or compares a field
    with a kind of value that it never has.
    """
    query = replace(query, sources=checked_sources(workspace, store, query.sources))
    for vertical in query.verticals:
        check_vertical(workspace, store, vertical)
    sources = [s.name for s in store.catalog.sources() if query.covers(s.name, s.vertical)]
    names = store.catalog.field_names(sources, with_former=query.as_of is not None)
    fields = [name for name in names if name not in META_FIELDS]
    known = [*fields, *META_FIELDS]
    # A shortcut such as --destination has two names, neither of which the user typed.
    tested = [condition.fields[0] for condition in query.conditions if len(condition.fields) == 1]
    shown = [*query.fields, *([query.sort.field] if query.sort else ())]
    for path in (*shown, *tested):
        if fields and path not in known:
            if (field := field_of(path, fields)) is None:
                raise UsageError(unknown("field", path, known))
            if path in shown and (fault := unknown_part(store, query, field, path)):
                raise UsageError(fault)
    if query.as_of:
        _check_as_of(query, query.as_of)
        return query, fields  # The index knows only the kinds of value that fields have now.
    for condition in filter(store.search.is_incomparable, query.conditions):
        kind = {NUMBER: "number", TIME: "date"}.get(condition.term[:1], "text")
        raise UsageError(
            f"No value of the field {condition.fields[0]!r} is a {kind}, so none compares with "
            f"{condition.operand!r}. Write a number as 19.5 and a date as 2027-01-31, or give the "
            "field a `type` in its config."
        )
    return query, fields


def unknown_part(store: Store, query: Query, field: str, path: str) -> str | None:
    """Return a message if the field has values in the query's sources, but none with this part."""
    known: dict[str, None] = {}
    has_values = False
    for record in sample_of(store, query, field):
        if list(values_at(record, path)):
            return None
        has_values = True
        known.update(dict.fromkeys(paths_in(field, record[field])))
    # Keys are in the word index, which finds a rare one without reading every record.
    key = path[len(field) + 1 :]
    hint = [Condition((field,), "~", key)] if parse_words(key) else []
    if not has_values or next(sample_of(store, query, path, *hint), None):
        return None
    if not known:
        return f"There is no field {path!r}: {field!r} holds no objects. Name {field!r} itself."
    return unknown("field", path, list(known))


def sample_of(store: Store, query: Query, path: str, *tests: Condition) -> Iterator[Flat]:
    """Yield the first records of the query's sources that have a value at the path."""
    having = Query(
        conditions=(Condition((path,), "!=", None), *tests),
        sources=query.sources,
        verticals=query.verticals,
        as_of=query.as_of,
        include_removed=True,
    )
    return islice(store.search.find(having), _RECORDS_SAMPLED)


def misspelt_parts(workspace: Workspace, query: Query) -> list[str]:
    """Return a message for each condition on a part of a field that no record has.

    That is no error, because the keys of an object may come and go with a site's data.
    """
    paths = [each.fields[0] for each in query.conditions if "." in each.fields[0]]
    if not paths:
        return []
    with open_store(workspace, create=False) as store, store.snapshot():
        query, fields = checked_query(workspace, store, query)
        parts = ((field_of(path, fields), path) for path in paths if path not in fields)
        faults = (field and unknown_part(store, query, field, path) for field, path in parts)
        return list(filter(None, faults))


def _check_as_of(query: Query, as_of: datetime) -> None:
    if query.since and query.since > as_of:
        raise UsageError(
            f"--since ({iso(query.since)}) is later than --as-of ({iso(as_of)}), so no record can "
            "match. A duration counts back from now in both."
        )
    is_tested = any("_crawled_at" in condition.fields for condition in query.conditions)
    if is_tested or (query.sort and query.sort.field == "_crawled_at"):
        raise UsageError(
            "Only the time of a record's last fetch is stored, so with --as-of, --where and --sort "
            "cannot use _crawled_at. Use _changed_at or _first_seen_at."
        )
