"""Applies a source's `watch` rules to its new changes, and stores the digests of each run.

A cursor in the database holds the id of the last change that the rules have seen.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import groupby, takewhile

from bylgja.alerts.digests import WatchEvent, digests_of
from bylgja.config.inheritance import last_edited_at
from bylgja.config.source import Source
from bylgja.health.history import is_trial
from bylgja.model import clock
from bylgja.model.alerts import REPAIR_TAKEN_BACK, Message
from bylgja.model.records import Change
from bylgja.model.runs import Run
from bylgja.store.store import Store

_RUNS_SEARCHED = 50


def _first_page_events(change: Change) -> Iterator[WatchEvent]:
    """Yield the events for the first reading of a page whose record a shallow run added.

    Newly filled fields count as an addition, and fields whose values differ count as a change.
    """
    filled = {name: pair for name, pair in change.fields.items() if pair[0] is None}
    yield WatchEvent(change._replace(kind="added", fields=filled), is_first_page_read=True)
    if differing := {name: pair for name, pair in change.fields.items() if None not in pair}:
        yield WatchEvent(change._replace(fields=differing))


def store_digests(store: Store, source: Source) -> Iterator[Message]:
    """Store and yield the digests of each finished run that has a matching change.

    The cursor moves in the same transaction that stores them.
    """
    cursor = store.alerts.cursors().get(source.name)
    if cursor is None:
        cursor = _start_watching(store, source)
    changes = store.changes.select([source.name], after=cursor)
    for run_id, group in groupby(changes, lambda change: change.run_id):
        run = store.runs.get(run_id)
        if run and run.status == "running":
            return
        reader = _EventReader(store, group)
        messages = digests_of(store, source, reader)
        with store.transaction():
            if store.alerts.cursors().get(source.name) != cursor:  # another process got here first
                return
            store.alerts.set_cursor(source.name, cursor := reader.last_id)
            for message in messages:
                store.alerts.add(message, clock.now())
        yield from messages


class _EventReader:
    """Turns changes into watch events, and remembers the id of the last change that it read.

    The additions of a source's initial run are left out. So are the events of an undo, and of a
    repair that was taken back, which are not changes on the site.
    """

    def __init__(self, store: Store, changes: Iterable[Change]) -> None:
        self._store, self._changes = store, changes
        self._run = cache(store.runs.get)
        self._is_initial = cache(lambda run_id: _is_initial_run(store, self._run(run_id)))
        self.last_id = 0

    def __iter__(self) -> Iterator[WatchEvent]:
        for change in self._changes:
            self.last_id = change.id or 0
            run = self._run(change.run_id)
            if run and (run.mode == "undo" or REPAIR_TAKEN_BACK in run.warnings):
                continue
            added_by = self._added_by_shallow_run(change)
            for event in _first_page_events(change) if added_by else [WatchEvent(change)]:
                if event.change.kind != "added" or not self._is_initial(added_by or change.run_id):
                    yield event

    def _added_by_shallow_run(self, change: Change) -> str | None:
        """If this change is the first reading of a record's page, return the id of the shallow run
        that added the record.
        """
        is_filled = any(old is None for old, _ in change.fields.values())
        if change.kind != "changed" or not is_filled or self._is_shallow(change):
            return None
        history = self._store.changes.select([change.source], key=change.key)
        earlier = takewhile(lambda each: (each.id or 0) < self.last_id, history)
        first = next(earlier, None)
        if first and self._is_shallow(first) and all(map(self._is_shallow, earlier)):
            return first.run_id
        return None

    def _is_shallow(self, change: Change) -> bool:
        run = self._run(change.run_id)
        return run is not None and run.mode == "shallow"


def _start_watching(store: Store, source: Source) -> int:
    """Store and return the first cursor of a source.

    New rules apply to the latest run too, unless it finished before the config was last edited.
    """
    runs = (run for run in store.runs.recent(source.name) if run.status != "skipped")
    latest, written_at = next(runs, None), last_edited_at(source.file)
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


def _is_initial_run(store: Store, run: Run | None) -> bool:
    """Return whether this is the source's initial run, whose additions are not reported.

    Earlier failed runs do not count as the initial run. Nor do earlier trial runs, unless `run` is
    a trial too.
    """
    if run is None:
        return False
    earlier = (
        each
        for status in ("success", "partial")
        for each in store.runs.recent(
            run.source, _RUNS_SEARCHED, status=status, before_sequence=run.sequence
        )
    )
    return not any(is_trial(run) or not is_trial(each) for each in earlier)
