"""Commits a run's records, their change events, its counts and its checkpoint together."""

import time
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from bylgja.crawl.checkpoint import Checkpoint
from bylgja.crawl.history import History
from bylgja.crawl.job import Job
from bylgja.crawl.stats import RunStats
from bylgja.crawl.visits import AsListed, Visit
from bylgja.model import clock
from bylgja.model.extraction import Entry
from bylgja.model.library import UrlOutcome, UrlResult
from bylgja.model.records import Record, Write
from bylgja.model.runs import Run
from bylgja.store.scratch import IdBitmap
from bylgja.store.store import Store

_COMMIT_SECONDS = 0.4
_WRITTEN_AT_ONCE = 1000


class Writer:
    """Collects writes in memory until `commit`, and knows which stored records were listed."""

    def __init__(self, job: Job, store: Store, checkpoint: Checkpoint, stats: RunStats) -> None:
        self._run = job.run
        self._store = store
        self._stats = stats
        self._history = History(job.run.run_id, job.source.volatile_names)
        self._writes: list[Write] = []
        self._bulk: list[Iterator[Write]] = []  # These are made only as they are written.
        self._url_results: list[UrlResult] = []
        self._due = time.monotonic() + _COMMIT_SECONDS
        self._saved_run: Run | None = None
        self.checkpoint = checkpoint
        self.listed_ids = IdBitmap()

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def has_records(self) -> bool:
        """Return whether any record is waiting for the next commit."""
        return bool(self._writes)

    def save(self, visit: Visit, record: Record) -> None:
        """Store a record that the guard has let through, with its change event, and count it."""
        write = self._history.revise(visit.known, record, clock.now())
        self.write(write)
        if visit.completion and visit.completion.stays_due:
            self.checkpoint.add_failure(visit)
        elif not isinstance(visit.result, AsListed):
            self.checkpoint.clear_failure(visit)
        elif self.checkpoint.failed_at(visit):
            self.checkpoint.add_failure(visit)  # Its retry must use today's listing values.
        if visit.known is None:
            self._stats.added += 1
            self.note_url_result(visit.entry, "added")
        else:
            has_changed = bool(write.change and write.change.fields)
            self._stats.updated += 1
            self._stats.changed += has_changed
            self.note_url_result(visit.entry, "changed" if has_changed else "unchanged")

    def remove(self, record: Record) -> None:
        self.write(self._history.remove(record, clock.now()))
        self._stats.removed += 1

    def remove_all(self, ids: Sequence[int]) -> None:
        records, now = self._store.records.load(ids), clock.now()
        self._bulk.append(self._history.remove(record, now) for record in records)
        self._stats.removed += len(ids)

    def note_first_misses(self, ids: Sequence[int]) -> None:
        records = self._store.records.load(ids)
        self._bulk.append(Write(record, record._replace(times_unlisted=1)) for record in records)

    def write(self, write: Write) -> None:
        self._writes.append(write)
        if write.old:
            self.mark_listed(write.old)

    def note_url_result(self, entry: Entry, result: UrlOutcome, message: str | None = None) -> None:
        """For a library URL, store the result that the library shows beside it."""
        if entry.is_from_library:
            run = self._run
            self._url_results.append(
                UrlResult(entry.page_url, clock.now(), run.run_id, run.source, result, message)
            )

    def keep_listed(self, visit: Visit) -> None:
        """Note that the visit's stored record is still listed, although it gets no new values."""
        if known := visit.known:
            self.mark_listed(known)
            if known.times_unlisted:
                visit.known = known._replace(times_unlisted=0)
                self.write(Write(known, visit.known))

    def mark_listed(self, record: Record) -> None:
        assert record.id is not None
        self.listed_ids.add(record.id)

    def is_listed(self, record: Record) -> bool:
        return record.id in self.listed_ids

    def commit(self, run: Run) -> None:
        store = self._store
        has_writes = self._writes or self._bulk or self._url_results
        if has_writes or self.checkpoint.is_dirty or run != self._saved_run:
            with store.transaction():
                ids = store.records.write(self._writes)
                bulk, self._bulk = chain(*self._bulk), []
                while batch := list(islice(bulk, _WRITTEN_AT_ONCE)):
                    store.records.write(batch)
                self.checkpoint.save()
                if self._url_results:
                    store.library.note_results(self._url_results)
                store.runs.save(run)
            self.listed_ids.update(ids)
            self._writes, self._url_results, self._saved_run = [], [], run
        else:
            store.confirm()  # A run that has lost its lock must not go on fetching.
        self._due = time.monotonic() + _COMMIT_SECONDS
