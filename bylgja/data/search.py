"""Finds records by words and field values."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice

from bylgja.config.workspace import Workspace
from bylgja.data.names import check_vertical, checked_sources
from bylgja.data.search_fields import checked_fields
from bylgja.model.query import META_FIELDS, Flat, Query
from bylgja.store.store import open_store


@dataclass(frozen=True, slots=True)
class Matches:
    columns: list[str]  # every key that a record may have, in order
    records: Iterator[Flat]


@dataclass(frozen=True, slots=True)
class Found:
    columns: list[str]
    records: list[Flat]
    has_more: bool


@contextmanager
def matching(workspace: Workspace, query: Query, offset: int = 0) -> Iterator[Matches]:
    """All that the query finds, from one state of the database, to be read within the block."""
    with open_store(workspace, create=False) as store, store.snapshot():
        query = replace(query, sources=checked_sources(workspace, store, query.sources))
        check_vertical(workspace, store, query.vertical)
        fields = checked_fields(store, query)
        columns = list(query.fields) or [*fields, *META_FIELDS]
        yield Matches(columns, map(query.shown, store.search.find(query, offset)))


def search(workspace: Workspace, query: Query, limit: int = 20, offset: int = 0) -> Found:
    with matching(workspace, query, min(offset, sys.maxsize)) as matches:
        records = list(islice(matches.records, min(limit + 1, sys.maxsize)))
    return Found(matches.columns, records[:limit], has_more=len(records) > limit)
