"""Reads the history of the records."""

import sys
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import Any

from bylgja.config.workspace import Workspace
from bylgja.data.names import checked_sources
from bylgja.model.clock import iso
from bylgja.model.records import Change
from bylgja.store.changes import change_fields
from bylgja.store.store import open_store


def list_changes(
    workspace: Workspace,
    sources: Sequence[str] = (),
    *,
    key: str | None = None,
    since: datetime | None = None,
    after: int | None = None,
    limit: int | None = None,
) -> Iterator[Change]:
    """Events, oldest first, read as they are asked for.

    To page, pass the last id seen as `after`; 0 is the start. With no `after`, a `limit` keeps
    the latest.
    """
    limit = limit and min(limit, sys.maxsize)
    from_the_end = limit is not None and after is None
    with open_store(workspace, create=False) as store, store.snapshot():
        changes = store.changes.select(
            checked_sources(workspace, store, sources),
            key=key,
            since=since,
            after=min(after or 0, sys.maxsize),
            newest_first=from_the_end,
        )
        some = islice(changes, limit)
        yield from reversed(list(some)) if from_the_end else some


def change_as_json(change: Change) -> dict[str, Any]:
    return {
        "id": change.id,
        "at": iso(change.at),
        "run_id": change.run_id,
        "source": change.source,
        "key": change.key,
        "url": change.url,
        "kind": change.kind,
        "fields": change_fields(change),
    }
