"""One run's crawl, from its first request to its verdict."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

from bylgja.crawl.checkpoint import Bookmark, Leftovers
from bylgja.crawl.details import Details
from bylgja.crawl.digests import extraction_fingerprint
from bylgja.crawl.drafts import Drafts
from bylgja.crawl.freshness import Freshness
from bylgja.crawl.frontier import Agenda
from bylgja.crawl.guard.quarantine import Holding
from bylgja.crawl.guard.removals import Removals
from bylgja.crawl.guard.rules import Guard
from bylgja.crawl.history import History
from bylgja.crawl.identity import Identities
from bylgja.crawl.job import Job
from bylgja.crawl.listings import Listings
from bylgja.crawl.loop import Loop
from bylgja.crawl.paginator import Walk
from bylgja.crawl.parsing import Parsing
from bylgja.crawl.pipeline import Ledger
from bylgja.crawl.pool import FetchPool
from bylgja.crawl.stats import Findings
from bylgja.crawl.stopping import Interrupted, Stopper
from bylgja.crawl.verdict import judged, status_of
from bylgja.crawl.writer import Journal
from bylgja.fetch.fetcher import Fetcher
from bylgja.model import clock
from bylgja.model.errors import StorageError
from bylgja.model.runs import Run, Stop
from bylgja.model.text import count_of
from bylgja.store.store import Store


class Crawl:
    """`report` hears of each commit, with the number of items listed so far."""

    def __init__(
        self,
        job: Job,
        store: Store,
        fetcher: Fetcher,
        stopper: Stopper,
        findings: Findings,
        report: Callable[[Run, int], None],
    ) -> None:
        source, run_request, run = job.source, job.run_request, job.run
        self._job, self._source, self._order, self._store = job, source, run_request, store
        self._fetcher, self._stopper, self._findings = fetcher, stopper, findings
        self._pool: FetchPool[Any] = FetchPool(fetcher.fetch, source.request.concurrency)
        self._parsing = parsing = Parsing(source, stopper)
        self._fingerprint = extraction_fingerprint(source)
        self._identities = identities = Identities(source, store, self._fingerprint)
        self._leftovers = leftovers = Leftovers(job, store, fetcher.trusts)
        self._journal = Journal(store, leftovers, lambda run: report(run, self._agenda.listed))
        self._history = History(run.run_id, source.volatile_names)
        tally = store.records.tally(source.name)
        guard = None if run_request.accept else Guard.of(source, tally, job.is_library)
        self._removals = Removals(job, store, identities, guard, self._journal, findings)
        self._keeps_place = run_request.mode in ("full", "incremental")
        self._bookmark = bookmark = leftovers.bookmark() if self._keeps_place else None

        reads_listings = run_request.mode != "retry" and not job.is_library
        first = parsing.first_steps() if reads_listings else leftovers.failed_steps()
        self._walk = Walk(source, first, bookmark.steps if bookmark else ())
        self._listings = Listings(source, self._walk, parsing, leftovers, findings)
        since = bookmark.since if bookmark else None
        self._agenda = agenda = Agenda(identities, parsing.item, leftovers, findings, since)
        freshness = self._freshness()
        drafts = Drafts(source, identities, self._fingerprint)
        holding = Holding(guard, parsing, self._journal, findings)
        self._ledger = Ledger(drafts, parsing, self._history, holding, self._journal, findings)
        is_shallow = run_request.mode == "shallow"
        self._details = Details(
            identities, agenda, freshness, parsing, self._pool.submit, is_shallow
        )
        self._loop = Loop(
            self._listings,
            agenda,
            self._details,
            self._ledger,
            self._pool,
            stopper,
            run_request.max_items,
            is_strict=identities.key_needs_page,
        )

    def run(self) -> Run:
        self._prepare()
        try:
            self._loop.run(self._commit_if_due)
            self._loop.settle_early(is_last_chance=True)
            self._ledger.close()
            self._look_for_absent()
        except Interrupted:
            self._leave_stuck_page()
        finally:
            self._fetcher.stop()
            self._pool.close()
            self._details.second_parser.close()
        return self._finish()

    def _freshness(self) -> Freshness:
        skips = self._order.mode in ("incremental", "retry")
        return Freshness(
            self._fingerprint,
            self._parsing.detail_reads_listing,
            self._job.run.started_at - timedelta(self._order.max_age_days) if skips else None,
            self._leftovers.failed_at,
        )

    def _prepare(self) -> None:
        source = self._source
        self._store.records.describe(source.name, source.vertical, source.field_names)
        if rekeyed := self._identities.rekey():
            self._findings.warnings.append(f"Re-keyed {count_of(rekeyed, 'stored record')}.")
        entries = list(self._job.library_entries())
        if self._order.mode == "retry":
            failed = self._leftovers.failed_entries()
            links = {entry.link for entry in failed}
            entries = [e for e in entries if e.link in links] if self._job.is_library else failed
        self._agenda.add(entries, None)
        self._stopper.while_stuck = self._commit_while_stuck

    def _commit_if_due(self) -> None:
        if self._journal.is_due:
            self._loop.settle_early()
            self._commit()

    def _commit_while_stuck(self) -> None:
        with suppress(StorageError):  # the next commit meets it again, outside the parser
            self._commit()

    def _commit(self) -> None:
        self._mark_place()
        self._journal.commit(self._findings.onto(self._so_far()))

    def _so_far(self) -> Run:
        return replace(self._job.run, requests=self._fetcher.requests)

    def _mark_place(self) -> None:
        """A lap of the site goes on until all that the cut runs left undone is done."""
        if not self._keeps_place:
            return
        legs, since = self._loop.unfinished(), self._agenda.reached_since
        if since and (resumed := [leg for leg in legs if leg.is_resumed]):
            legs = resumed
        else:
            since = self._job.run.started_at
        self._leftovers.set_bookmark(Bookmark(since, [leg.step for leg in legs]))

    def _leave_stuck_page(self) -> None:
        message = "reading it did not end; check the config's patterns and expressions against it"
        self._findings.error(self._parsing.last_url, "stuck", message)
        for visit in self._loop.interrupted:
            self._leftovers.fail(visit)
        with suppress(Interrupted):
            self._loop.settle_early(is_last_chance=True)
        self._ledger.close()

    @property
    def _is_complete(self) -> bool:
        walk = self._walk
        is_whole = self._loop.is_finished and not (walk.has_gaps or walk.hit_max_pages)
        return is_whole and self._order.mode != "retry" and not self._job.is_library

    @property
    def _may_remove(self) -> bool:
        """Of the runs that stored nothing, only one that met no trouble but pages that are gone."""
        met_trouble = self._findings.errors or self._findings.held
        return self._order.mode != "shallow" and not (self._has_failed and met_trouble)

    @property
    def _has_failed(self) -> bool:
        return status_of(self._job.run, self._findings, self._source) == "failed"

    def _look_for_absent(self) -> None:
        is_trusted = self._may_remove and not (self._has_failed or self._ledger.has_unidentified)
        if self._is_complete and is_trusted:
            self._commit()
            ask_all = partial(self._loop.ask_all, between=self._commit_if_due)
            self._removals.look_for_absent(self._listings, ask_all)

    def _remove(self, stopped_by: Stop | None) -> None:
        removals, gone = self._removals, self._ledger.gone
        removing = []
        if self._may_remove and stopped_by != "signal":
            is_sample = bool(stopped_by) or self._job.is_library or self._has_failed
            removing = removals.decide((record for _, record in gone), is_sample)
        for write in (*removals.marks, *(self._history.remove(r, clock.now()) for r in removing)):
            self._journal.write(write)
        self._findings.removed = len(removing)
        for visit, record in gone:
            if removing or not removals.applies_to(record):
                self._leftovers.clear(visit)

    def _stopped_by(self) -> Stop | None:
        if self._loop.was_capped:
            return "max_items"
        if not self._loop.is_finished or self._pool.pending or self._findings.error_kinds["stuck"]:
            return self._stopper.reason
        return "max_pages" if self._walk.hit_max_pages else None

    def _finish(self) -> Run:
        """Removals are stored with the verdict, so a run that dies has removed nothing."""
        stopped_by = self._stopped_by()
        self._remove(stopped_by)
        self._findings.warnings += self._fetcher.warnings
        is_complete = self._is_complete and stopped_by is None
        run = replace(self._so_far(), stopped_by=stopped_by, complete=is_complete)
        run = judged(run, self._findings, self._job)
        if stopped_by in ("timeout", "signal"):
            self._mark_place()
        elif self._keeps_place:
            self._leftovers.set_bookmark(self._bookmark if run.status == "failed" else None)
            if run.complete:
                self._leftovers.forget_unlisted()
        self._journal.commit(run)
        return run
