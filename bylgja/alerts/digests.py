"""Turns the changes that a source's watch rules have not seen yet into stored digests."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import groupby

from bylgja.alerts.watch import Event, digest, first_reading
from bylgja.config.source import Source
from bylgja.health.history import is_trial
from bylgja.model import clock
from bylgja.model.alerts import Message
from bylgja.model.records import Change
from bylgja.model.runs import Run
from bylgja.store.store import Store
from bylgja.system.files import edited_at

_RUNS_SEARCHED = 50


def store_digests(store: Store, source: Source) -> Iterator[Message]:
    """One for each ended run with a match. The cursor moves in the transaction that stores it."""
    cursor = store.alerts.cursors().get(source.name)
    if cursor is None:
        cursor = _start_watching(store, source)
    changes = store.changes.select([source.name], after=cursor)
    for run_id, group in groupby(changes, lambda change: change.run_id):
        run = store.runs.get(run_id)
        if run and run.status == "running":
            return
        reader = _Reader(store, group)
        message = digest(source, reader, lambda key: store.records.find(source.name, key))
        with store.transaction():
            if store.alerts.cursors().get(source.name) != cursor:  # another process came first
                return
            store.alerts.set_cursor(source.name, cursor := reader.last_id)
            if message:
                store.alerts.add(message, clock.now())
        if message:
            yield message


class _Reader:
    """Passes on the changes that are news, and remembers the id of the last."""

    def __init__(self, store: Store, changes: Iterable[Change]) -> None:
        self._store, self._changes = store, changes
        self._run = cache(store.runs.get)
        self._is_filling = cache(lambda run_id: _is_first(store, self._run(run_id)))
        self.last_id = 0

    def __iter__(self) -> Iterator[Event]:
        for change in self._changes:
            self.last_id = change.id or 0
            added_by = self._shallow_adder(change)
            for event in first_reading(change) if added_by else [Event(change)]:
                if event.change.kind != "added" or not self._is_filling(added_by or change.run_id):
                    yield event

    def _shallow_adder(self, change: Change) -> str | None:
        """If this is the first reading of the record's page, the id of the run that added it."""
        is_filled = any(old is None for old, _ in change.fields.values())
        if change.kind != "changed" or not is_filled or self._is_shallow(change):
            return None
        history = self._store.changes.select([change.source], key=change.key)
        earlier = [each for each in history if (each.id or 0) < self.last_id]
        return earlier[0].run_id if earlier and all(map(self._is_shallow, earlier)) else None

    def _is_shallow(self, change: Change) -> bool:
        run = self._run(change.run_id)
        return run is not None and run.mode == "shallow"


def _start_watching(store: Store, source: Source) -> int:
    """New rules apply from the latest run, unless that had ended before they were written."""
    runs = (run for run in store.runs.recent(source.name) if run.status != "skipped")
    latest, written_at = next(runs, None), edited_at(source.file)
    if latest and latest.finished_at and written_at and latest.finished_at < written_at:
        latest = None
    earlier = (
        change.id or 0
        for change in store.changes.select([source.name], newest_first=True)
        if not (latest and change.run_id == latest.run_id)
    )
    cursor = next(earlier, 0)
    with store.transaction():
        cursor = store.alerts.cursors().get(source.name, cursor)
        store.alerts.set_cursor(source.name, cursor)
    return cursor


def _is_first(store: Store, run: Run | None) -> bool:
    """Whether it is filling the source, so that its additions are no news.

    Failed runs and tries with `-n` leave that to the next, unless it is such a try too.
    """
    if run is None:
        return False
    stored = (
        *store.runs.recent(run.source, _RUNS_SEARCHED, status="success"),
        *store.runs.recent(run.source, _RUNS_SEARCHED, status="partial"),
    )
    return not any(
        each.started_at < run.started_at and (is_trial(run) or not is_trial(each))
        for each in stored
    )
