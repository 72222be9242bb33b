"""Gives a query's matches as they are, as a row for each element of a list, or merged."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice

from bylgja.config.workspace import Workspace
from bylgja.data.explode import Explosion
from bylgja.data.merge import MERGE_FIELDS, Merger
from bylgja.data.names import unknown
from bylgja.data.search import (
    SearchResults,
    checked_query,
    matching,
    sample_of,
    search,
    unknown_part,
)
from bylgja.model.errors import UsageError
from bylgja.model.paths import field_of, picked
from bylgja.model.query import META_FIELDS, Flat, Query
from bylgja.store.store import Store, open_store


@dataclass(frozen=True, slots=True)
class Reshaped:
    columns: list[str]
    rows: Iterator[Flat]
    count_records: Callable[[], int] | None = None  # how many stored records gave the rows so far


@contextmanager
def reshaped(
    workspace: Workspace, query: Query, explode: str | None, merge_by: str | None
) -> Iterator[Reshaped]:
    """Yield the rows of one snapshot of the database. Read them inside the block.

    `explode` is the path of a list, each of whose elements gets a row. `merge_by` is the path of
    a value; the records that share it become one.
    """
    if explode is not None and merge_by is not None:
        raise UsageError("Choose one of --explode and --merge-by.")
    if (path := explode if merge_by is None else merge_by) is None:
        with matching(workspace, query) as matches:
            yield Reshaped(matches.columns, matches.records)
        return
    with open_store(workspace, create=False) as store, store.snapshot():
        yield (_exploded if merge_by is None else _merged)(workspace, store, query, path)


def search_reshaped(
    workspace: Workspace,
    query: Query,
    limit: int,
    offset: int,
    *,
    explode: str | None,
    merge_by: str | None,
) -> SearchResults:
    """Return one page of rows. Exploding or merging reads every match, whatever the page."""
    if explode is None and merge_by is None:
        return search(workspace, query, limit, offset)
    with reshaped(workspace, query, explode, merge_by) as found:
        rows = list(islice(found.rows, offset, offset + limit + 1))
    return SearchResults(found.columns, rows[:limit], has_more=len(rows) > limit)


def _exploded(workspace: Workspace, store: Store, query: Query, path: str) -> Reshaped:
    """Raise UsageError unless the path names a list, or something that has no value yet."""
    query, fields = checked_query(workspace, store, query)
    if fields:
        field = _checked_field("--explode", store, query, path, fields)
        values = (picked(record, path) for record in sample_of(store, query, path))
        if {isinstance(value, list | dict) for value in values} == {False}:
            raise UsageError(
                f"--explode takes a list, but {path!r} holds single values. Name a field that has "
                '"multiple": true, or leave --explode out.'
            )
        explosion = Explosion(path, field, query, list(query.fields) or [*fields, *META_FIELDS])
    else:
        explosion = Explosion(path, path, query, [*(query.fields or META_FIELDS), path])
    # The records are read twice, because the columns must be known before the first row.
    columns = explosion.columns(store.search.find(replace(explosion.query, sort=None)))
    rows = explosion.rows(store.search.find(explosion.query), columns)
    return Reshaped(columns, rows, lambda: explosion.records)


def _merged(workspace: Workspace, store: Store, query: Query, path: str) -> Reshaped:
    stored = tuple(name for name in query.fields if name not in MERGE_FIELDS)
    checked, fields = checked_query(workspace, store, replace(query, fields=stored))
    if fields and path not in META_FIELDS:
        _checked_field("--merge-by", store, checked, path, fields)
    merger, whole = Merger(path), replace(checked, sort=None)
    records = merger.merged(lambda: store.search.find(whole), query.sort)
    columns = list(query.fields) or [*fields, *META_FIELDS, *MERGE_FIELDS]
    return Reshaped(columns, map(query.shown, records), lambda: merger.records_read)


def _checked_field(flag: str, store: Store, query: Query, path: str, fields: list[str]) -> str:
    """Return the field that the path is or leads into. Raise UsageError if no record has it."""
    if (field := field_of(path, fields)) is None:
        raise UsageError(f"{flag}: {unknown('field', path, fields)}")
    if field != path and (fault := unknown_part(store, query, field, path)):
        raise UsageError(f"{flag}: {fault}")
    return field
