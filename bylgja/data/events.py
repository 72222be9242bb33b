"""Selects change events for other programs: by field, and with their records."""

import heapq
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple

from bylgja.config.workspace import Workspace
from bylgja.data.names import checked_sources, unknown
from bylgja.data.search import unknown_part
from bylgja.model.clock import iso
from bylgja.model.differences import differences_at
from bylgja.model.errors import UsageError
from bylgja.model.paths import field_of
from bylgja.model.query import Flat, Query
from bylgja.model.records import Change, ChangeKind, Value, is_filled
from bylgja.store.changes import change_fields
from bylgja.store.store import Store, open_store


class Event(NamedTuple):
    change: Change
    record: Flat | None = None  # as the change left it

    def as_json(self) -> dict[str, Any]:
        change = self.change
        return {
            "id": change.id,
            "at": iso(change.at),
            "run_id": change.run_id,
            "source": change.source,
            "key": change.key,
            "url": change.url,
            "kind": change.kind,
            "fields": change_fields(change),
            **({"record": self.record} if self.record else {}),
        }


@dataclass(frozen=True, slots=True)
class EventQuery:
    """Without `after`, a `limit` selects the latest events, and with it the next ones."""

    sources: tuple[str, ...] = ()  # empty means all
    keys: tuple[str, ...] = ()  # empty means all
    kind: ChangeKind | None = None
    since: datetime | None = None
    after: int | None = None
    limit: int | None = None
    fields: tuple[str, ...] = ()  # paths; an event keeps only these, and must have one of them
    with_record: bool = False

    def narrowed(self, change: Change) -> Change | None:
        """Return the change with only the wanted fields, or None if it is not wanted."""
        if self.kind not in (None, change.kind):
            return None
        if not self.fields:
            return change
        fields = {name: pair for path in self.fields for name, pair in _at(path, change).items()}
        return change._replace(fields=fields) if fields else None


@contextmanager
def matching_events(workspace: Workspace, query: EventQuery) -> Iterator[Iterator[Event]]:
    """Yield the events of one snapshot, oldest first. Read them inside the block.

    Raise UsageError for an unknown source or field.
    """
    with open_store(workspace, create=False) as store, store.snapshot():
        sources = checked_sources(workspace, store, query.sources)
        known = _field_names(store, sources)
        for path in query.fields:
            if known and not field_of(path, known):
                raise UsageError(f"--field: {unknown('field', path, known)}")
        yield _events(store, query, sources)


def list_events(workspace: Workspace, query: EventQuery) -> list[Event]:
    """Return the events, oldest first. The query should have a `limit`."""
    with matching_events(workspace, query) as events:
        return list(events)


def misspelt_fields(workspace: Workspace, query: EventQuery) -> list[str]:
    """Return a message for each path that no record has. That is no error: one may have had it."""
    with open_store(workspace, create=False) as store, store.snapshot():
        scope = Query(sources=checked_sources(workspace, store, query.sources))
        known = _field_names(store, scope.sources)
        parts = ((field_of(path, known), path) for path in query.fields if path not in known)
        faults = (field and unknown_part(store, scope, field, path) for field, path in parts)
        return list(filter(None, faults))


def _field_names(store: Store, sources: Sequence[str]) -> list[str]:
    names = sources or [source.name for source in store.catalog.sources()]
    return store.catalog.field_names(names, with_former=True)


def _events(store: Store, query: EventQuery, sources: Sequence[str]) -> Iterator[Event]:
    def select(after: int, newest_first: bool = False) -> Iterator[Change]:
        histories = [
            store.changes.select(
                sources, key=key, since=query.since, after=after, newest_first=newest_first
            )
            for key in set(query.keys or [None])
        ]
        return iter(heapq.merge(*histories, key=lambda each: each.id or 0, reverse=newest_first))

    limit, after = query.limit and min(query.limit, sys.maxsize), min(query.after or 0, sys.maxsize)
    if limit and query.after is None:
        # Find where the latest events start, so that they need not be held to be reversed.
        latest = islice(filter(query.narrowed, select(0, newest_first=True)), limit)
        if not (first := min((change.id or 0 for change in latest), default=0)):
            return iter(())
        after = first - 1
    pairs: Iterable[tuple[Change, Flat | None]] = (
        store.with_records(select(after))
        if query.with_record
        else ((change, None) for change in select(after))
    )
    events = (Event(kept, record) for change, record in pairs if (kept := query.narrowed(change)))
    return islice(events, limit)


def _at(path: str, change: Change) -> dict[str, tuple[Value, Value]]:
    """Return what changed at the path. A list's elements are named: `variants[M].price`."""
    if (name := field_of(path, change.fields)) is None:
        return {}
    if name == path:
        return {name: change.fields[name]}
    found: dict[str, tuple[Value, Value]] = {}
    for _, label, old, new, _ in differences_at(change, path, with_elements=True):
        if old != new and (is_filled(old) or is_filled(new)):
            # Two elements may have one name, if nothing tells them apart.
            found[f"{label} #{len(found) + 1}" if label in found else label] = old, new
    return found
