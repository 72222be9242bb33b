"""Commits a run's work as it goes: records, their events, its counts and its place, together."""

import time
from collections.abc import Callable
from datetime import datetime

from bylgja.crawl.checkpoint import Leftovers
from bylgja.model import clock
from bylgja.model.extraction import Entry
from bylgja.model.library import Result, UrlResult
from bylgja.model.records import Record, Write
from bylgja.model.runs import Run
from bylgja.store.store import Store

_COMMIT_SECONDS = 0.4


class Journal:
    def __init__(self, store: Store, leftovers: Leftovers, on_commit: Callable[[Run], None]):
        self._store = store
        self._on_commit = on_commit
        self._writes: list[Write] = []
        self._results: list[tuple[str, Result, str | None, datetime]] = []
        self._due = time.monotonic() + _COMMIT_SECONDS
        self._saved: Run | None = None
        self.leftovers = leftovers
        self.listed_ids: set[int] = set()

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def write(self, write: Write) -> None:
        """Store the record of a listed item with the next commit."""
        self._writes.append(write)
        if write.old:
            self.mark_listed(write.old)

    def note(self, entry: Entry, result: Result, message: str | None = None) -> None:
        """What came of it, which the library shows beside its URL."""
        if entry.is_from_library:
            self._results.append((entry.page_url, result, message, clock.now()))

    def mark_listed(self, record: Record) -> None:
        assert record.id is not None
        self.listed_ids.add(record.id)

    def is_listed(self, record: Record) -> bool:
        return record.id in self.listed_ids

    def commit(self, run: Run) -> None:
        if self._writes or self._results or self.leftovers.has_news or run != self._saved:
            with self._store.transaction():
                ids = self._store.records.write(self._writes)
                self.leftovers.save()
                self._save_results(run)
                self._store.runs.save(run)
            self.listed_ids.update(ids)
            self._writes, self._results, self._saved = [], [], run
        else:
            self._store.confirm()  # a run that has lost its lock must not go on fetching
        self._due = time.monotonic() + _COMMIT_SECONDS
        self._on_commit(run)

    def _save_results(self, run: Run) -> None:
        results = [
            UrlResult(url, at, run.run_id, run.source, result, message)
            for url, result, message, at in self._results
        ]
        if results:
            self._store.library.note_results(results)
