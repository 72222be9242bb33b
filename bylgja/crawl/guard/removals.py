"""Finds the records that have left the site, and which of them may be marked as removed."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from bylgja.crawl.guard.rules import Guard
from bylgja.crawl.identity import Identities
from bylgja.crawl.job import Job
from bylgja.crawl.listings import Listings
from bylgja.crawl.stats import Findings
from bylgja.crawl.writer import Journal
from bylgja.model.extraction import Step
from bylgja.model.fetching import Failed, Outcome, Request
from bylgja.model.records import Record, Write
from bylgja.store.store import Store

AskAll = Callable[[Iterable[tuple[Any, Request]]], Iterator[tuple[Any, Outcome]]]


class Removals:
    def __init__(
        self,
        job: Job,
        store: Store,
        identities: Identities,
        guard: Guard | None,
        journal: Journal,
        findings: Findings,
    ) -> None:
        self._job = job
        self._store = store
        self._identities = identities
        self._guard = guard
        self._journal = journal
        self._findings = findings
        self._live = store.records.tally(job.source.name).live
        self._leaving: list[Record] = []
        self.marks: list[Write] = []  # so that the next complete run counts as the second

    def applies_to(self, record: Record) -> bool:
        """Whether this run is one to remove it."""
        is_ours = self._job.is_library or not self._identities.is_in_library(record.url)
        return self._job.source.track_removals and is_ours

    def look_for_absent(self, listings: Listings, ask_all: AskAll) -> None:
        """After a complete run: sort out the live records that it did not list."""
        records = self._store.records.unlisted(self._job.source.name, self._journal.listed_ids)
        unlisted = list(filter(self.applies_to, records))
        twice = [record for record in unlisted if record.times_unlisted]
        is_doubtful = self._has_turned_bare(listings.walk.bare_ends, bool(unlisted))
        # These would be removed on the listing's word alone, so make sure that it had ended.
        if twice and self._guard and listings.has_hole(ask_all):
            return
        if is_doubtful:
            self._findings.held_at_bare_end = len(twice)
        else:
            self._leaving += twice
        self._ask_after([record for record in unlisted if not record.times_unlisted], ask_all)

    def decide(self, gone: Iterable[Record], is_sample: bool) -> list[Record]:
        """What is removed, of the absent and the listed whose pages are `gone`; the rest is held.

        A run that has seen only a sample must let it speak for the whole source.
        """
        leaving = [*filter(self.applies_to, gone), *self._leaving]
        among = len(self._journal.listed_ids) if is_sample else self._live
        if self._guard and self._guard.holds_removal(len(leaving), among):
            self._findings.held_removals = len(leaving)
            return []
        return leaving

    def _has_turned_bare(self, bare_ends: list[Step], are_records_missing: bool) -> bool:
        """Whether a listing has newly lost all its items, as a redesign of it would look."""
        leftovers, origins = self._journal.leftovers, {step.origin for step in bare_ends}
        usual = leftovers.usual_bare_ends()
        if not (are_records_missing and self._guard) or usual is None or origins <= usual:
            leftovers.set_usual_bare_ends(origins)
            return False
        for step in bare_ends:
            self._findings.note("bare_end", step.request.url)
        return True

    def _ask_after(self, records: list[Record], ask_all: AskAll) -> None:
        """Once for each page. If the run is cut meanwhile, the rest are left for the next."""
        for record in records:
            if not record.has_page:
                self._mark(record)
        requests = ((record, self._request(record)) for record in records if record.has_page)
        for record, outcome in ask_all(requests):
            marked = self._mark(record)
            if isinstance(outcome, Failed) and outcome.is_gone:
                self._leaving.append(marked)

    def _request(self, record: Record) -> Request:
        url = self._journal.leftovers.payloads.unmasked(record.url)
        return Request(url, "file", validators=record.validators, from_public=record.is_public)

    def _mark(self, record: Record) -> Record:
        self.marks.append(Write(record, record._replace(times_unlisted=1)))
        return self.marks[-1].new
