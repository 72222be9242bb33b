"""Finds the records that have left the site, and decides whether to mark them as removed."""

from array import array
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
        # A large file can lose a million rows at once, so these records are kept only by id.
        self._leaving_ids = array("q")
        self._first_miss_ids = array("q")
        self._excluded = {False: array("q"), True: array("q")}  # By whether the config was edited.

    def check_unlisted(self, paginator: Paginator, fetch_all: FetchAll) -> None:
        """After a complete run, work out which of the records that it did not list have left."""
        records = self._store.records.unlisted(self._job.source.name, self._writer.listed_ids)
        blank_urls = set(map(self._identities.stored_url, paginator.blank_urls))
        missed_twice, pageless, with_page, emptied = array("q"), array("q"), [], set[str]()
        for record in filter(self._is_removable, records):
            assert record.id is not None
            if record.times_unlisted:
                missed_twice.append(record.id)
            elif record.has_page:
                with_page.append(record)
            else:
                pageless.append(record.id)
            emptied.update(blank_urls & {record.url})
        are_missing = bool(missed_twice or pageless or with_page)
        is_doubtful = self._has_newly_empty_page(paginator.empty_pages, are_missing)
        is_doubtful |= self._has_emptied_list(emptied)
        # The listing is the only evidence against these, so make sure that it had really ended.
        if missed_twice and self._guard and not paginator.confirm_ends(fetch_all):
            return
        if is_doubtful:
            self._stats.held_for_empty_page = len(missed_twice)
        else:
            self._leaving_ids = missed_twice
        self._first_miss_ids = pageless
        self._request_pages(with_page, fetch_all)

    def add_excluded(self, ids: Sequence[int]) -> None:
        """Have `apply` remove records that the filter or the transform now leaves out."""
        for record in filter(self._is_removable, self._store.records.load(ids)):
            assert record.id is not None
            self._excluded[record.fingerprint != self._identities.fingerprint].append(record.id)

    def apply(
        self, gone: Sequence[tuple[Visit, Record]], *, may_remove: bool, is_sample: bool
    ) -> None:
        """Remove the unlisted records that have left, and the listed ones whose pages are `gone`.

        If they are too many, all are held instead. If the run saw only a sample of the source,
        the percentage counts only the records that it reached.
        """
        leaving, leaving_ids = [], array("q")
        if may_remove:
            leaving = [record for _, record in gone if self._is_removable(record)] + self._leaving
            leaving_ids = self._leaving_ids
        count = len(leaving) + len(leaving_ids)
        among = len(self._writer.listed_ids) if is_sample else self._live_at_start
        if self._guard and self._guard.holds_removal(count, among):
            self._stats.held_removals, leaving, leaving_ids = count, [], array("q")
        self._remove_excluded(may_remove)
        for write in self._first_misses:
            self._writer.write(write)
        self._writer.note_first_misses(self._first_miss_ids)
        for record in leaving:
            self._writer.remove(record)
        self._writer.remove_all(leaving_ids)
        for visit, record in gone:
            if leaving or not self._is_removable(record):
                self._checkpoint.clear_failure(visit)

    def _remove_excluded(self, may_remove: bool) -> None:
        """An edit of the config may leave out any number. Else their share of all items counts.

        A filter may pass only a few items of a site, and all of those may rightly fail it one day.
        """
        stats, by_site = self._stats, self._excluded[False] if may_remove else []
        among = max(self._live_at_start, stats.processed + stats.skipped + stats.filtered)
        if self._guard and self._guard.holds_removal(len(by_site), among):
            stats.held_removals += len(by_site)
        else:
            self._writer.remove_all(by_site)
        self._writer.remove_all(self._excluded[True] if may_remove else [])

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

    def _has_emptied_list(self, emptied: set[str]) -> bool:
        """Return whether a numbered page that is a record of lists is still there, but empty."""
        source = self._job.source
        if source.listing or not (self._guard and all(each.multiple for each in source.fields)):
            return False
        for url in sorted(emptied):
            self._stats.note("bare_end", url)
        return bool(emptied)

    def _request_pages(self, records: list[Record], fetch_all: FetchAll) -> None:
        """Request the page of each newly unlisted record, to see whether it is gone.

        If the run is stopped meanwhile, the rest are left for the next run.
        """
        unlisted = self._unlisted
        checks = [unlisted.check_of(record) for record in records]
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
