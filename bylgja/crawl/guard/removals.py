"""Finds the records that have left the site, and decides whether to mark them as removed."""

from collections.abc import Sequence

from bylgja.crawl.guard.rules import Guard
from bylgja.crawl.guard.unlisted import Unlisted
from bylgja.crawl.identity import Identities
from bylgja.crawl.job import Job
from bylgja.crawl.paginator import FetchAll, Paginator
from bylgja.crawl.stats import RunStats
from bylgja.crawl.visits import Visit
from bylgja.crawl.writer import Writer
from bylgja.model.extraction import Step
from bylgja.model.records import Record, Write
from bylgja.store.store import Store


class Removals:
    """A record is removed if its page is gone, or if two complete runs in a row did not list it."""

    def __init__(
        self,
        job: Job,
        store: Store,
        identities: Identities,
        unlisted: Unlisted,
        guard: Guard | None,
        writer: Writer,
        stats: RunStats,
    ) -> None:
        self._job = job
        self._store = store
        self._identities = identities
        self._unlisted = unlisted
        self._guard = guard
        self._writer = writer
        self._checkpoint = writer.checkpoint
        self._stats = stats
        self._live_at_start = store.records.tally(job.source.name).live
        self._leaving: list[Record] = []
        self._first_misses: list[Write] = []

    def check_unlisted(self, paginator: Paginator, fetch_all: FetchAll) -> None:
        """After a complete run, work out which of the records that it did not list have left."""
        records = self._store.records.unlisted(self._job.source.name, self._writer.listed_ids)
        unlisted = list(filter(self._is_removable, records))
        missed_twice = [record for record in unlisted if record.times_unlisted]
        is_doubtful = self._has_newly_empty_page(paginator.empty_pages, bool(unlisted))
        is_doubtful |= self._has_emptied_list(paginator.blank_urls, unlisted)
        # The listing is the only evidence against these, so make sure that it had really ended.
        if missed_twice and self._guard and not paginator.confirm_ends(fetch_all):
            return
        if is_doubtful:
            self._stats.held_for_empty_page = len(missed_twice)
        else:
            self._leaving += missed_twice
        self._request_pages([each for each in unlisted if not each.times_unlisted], fetch_all)

    def apply(
        self, gone: Sequence[tuple[Visit, Record]], *, may_remove: bool, is_sample: bool
    ) -> None:
        """Remove the unlisted records that have left, and the listed ones whose pages are `gone`.

        If they are too many, all are held instead. If the run saw only a sample of the source,
        the percentage counts only the records that it reached.
        """
        leaving = []
        if may_remove:
            leaving = [record for _, record in gone if self._is_removable(record)] + self._leaving
        among = len(self._writer.listed_ids) if is_sample else self._live_at_start
        if self._guard and self._guard.holds_removal(len(leaving), among):
            self._stats.held_removals, leaving = len(leaving), []
        for write in self._first_misses:
            self._writer.write(write)
        for record in leaving:
            self._writer.remove(record)
        for visit, record in gone:
            if leaving or not self._is_removable(record):
                self._checkpoint.clear_failure(visit)

    def _is_removable(self, record: Record) -> bool:
        """Only a library run may remove a record whose URL is in the library."""
        is_ours = self._job.is_library or not self._identities.is_in_library(record.url)
        return self._job.source.track_removals and is_ours

    def _has_newly_empty_page(self, empty_pages: list[Step], are_records_missing: bool) -> bool:
        """Return whether a listing page has lost all its items, as it would in a redesign."""
        origins = {step.origin for step in empty_pages}
        usual = self._checkpoint.usually_empty_origins()
        if not (are_records_missing and self._guard) or usual is None or origins <= usual:
            self._checkpoint.set_usually_empty_origins(origins)
            return False
        for step in empty_pages:
            self._stats.note("bare_end", step.request.url)
        return True

    def _has_emptied_list(self, blank_urls: set[str], unlisted: list[Record]) -> bool:
        """Return whether a numbered page that is a record of lists is still there, but empty."""
        source = self._job.source
        if source.listing or not (self._guard and all(each.multiple for each in source.fields)):
            return False
        emptied = set(map(self._identities.stored_url, blank_urls)) & {r.url for r in unlisted}
        for url in sorted(emptied):
            self._stats.note("bare_end", url)
        return bool(emptied)

    def _request_pages(self, records: list[Record], fetch_all: FetchAll) -> None:
        """Request the page of each newly unlisted record, to see whether it is gone.

        If the run is stopped meanwhile, the rest are left for the next run.
        """
        for record in records:
            if not record.has_page:
                self._note_first_miss(record)
        unlisted = self._unlisted
        checks = [unlisted.check_of(record) for record in records if record.has_page]
        requests = ((check, unlisted.request(check)) for check in checks if not check.is_answered)
        for check, outcome in fetch_all(requests):
            unlisted.receive(check, outcome)
        for check in checks:
            if check.is_answered:
                missed = self._note_first_miss(check.record)
                self._leaving += [missed] if unlisted.is_gone(check) else []

    def _note_first_miss(self, record: Record) -> Record:
        missed = record._replace(times_unlisted=1)
        self._first_misses.append(Write(record, missed))
        return missed
