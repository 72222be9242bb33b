"""Reads one record's history, and the latest events of all records, newest first."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from bylgja.config.workspace import Workspace
from bylgja.data.events import Event
from bylgja.data.names import checked_sources
from bylgja.data.search import search
from bylgja.model.clock import iso
from bylgja.model.errors import NotFoundError
from bylgja.model.query import Condition, Flat, Query
from bylgja.model.records import Change, ChangeKind, Values
from bylgja.store.store import open_store

EVENTS_SHOWN = 500


@dataclass(frozen=True, slots=True)
class RecordHistory:
    record: Flat
    changes: list[Change]  # the latest EVENTS_SHOWN, newest first
    is_whole: bool

    def as_json(self, most_events: int = EVENTS_SHOWN) -> dict[str, Any]:
        return {
            "record": self.record,
            "changes": [Event(each).as_json() for each in self.changes[:most_events]],
            "has_more": not self.is_whole or len(self.changes) > most_events,
        }


def latest_changes(
    workspace: Workspace,
    sources: tuple[str, ...] = (),
    *,
    key: str | None = None,
    kind: ChangeKind | None = None,
    limit: int,
    offset: int = 0,
) -> list[Change]:
    """Return events, newest first."""
    with open_store(workspace, create=False) as store, store.snapshot():
        names = checked_sources(workspace, store, sources)
        changes = store.changes.select(names, key=key, kind=kind, newest_first=True)
        return list(islice(changes, offset, offset + limit))


def values_now(workspace: Workspace, changes: Iterable[Change]) -> list[Values]:
    """Return the current values of each event's record."""
    with open_store(workspace, create=False) as store, store.snapshot():
        records = (store.records.find(change.source, change.key) for change in changes)
        return [record.values if record else {} for record in records]


def record_history(
    workspace: Workspace, source: str, key: str, as_of: datetime | None = None
) -> RecordHistory:
    """Return a live or removed record with its latest events, now or then. Raise NotFoundError."""
    has_key = Condition(("_key",), "=", key, is_literal=True)
    query = Query(conditions=(has_key,), sources=(source,), include_removed=True, as_of=as_of)
    found = search(workspace, query, limit=1).records
    if not found and as_of:
        raise NotFoundError(f"{source} had no record with the key {key!r} at {iso(as_of)}.")
    if not found:
        raise NotFoundError(f"{source} has no record with the key {key!r}. Search for it by words.")
    with open_store(workspace, create=False) as store, store.snapshot():
        events = store.changes.select((source,), key=key, newest_first=True)
        past = (each for each in events if not as_of or each.at <= as_of)
        changes = list(islice(past, EVENTS_SHOWN + 1))
    return RecordHistory(found[0], changes[:EVENTS_SHOWN], len(changes) <= EVENTS_SHOWN)
