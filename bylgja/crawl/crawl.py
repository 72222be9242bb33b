"""The crawl loop, which passes each item through the stages of a run.

    paginator    reads the listing pages, which give an entry for each item
    frontier     queues the entries, and decides which detail pages to request
    downloader   fetches and parses the pages, in threads
    further      makes a record's further requests, and applies the filter and the transform
    unlisted     finds out whether a new link is the new URL of a stored record
    pipeline     builds a record from each entry and its page
    guard        holds wrong pages, quarantines doubtful records, and decides what may be removed
    writer       works out each change, and commits it with its record

Only the downloader uses threads. Every other stage runs on the main thread.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TypeVar

from bylgja.config.workspace import Workspace
from bylgja.crawl.checkpoint import Checkpoint, ResumePoint
from bylgja.crawl.copies import FileCopies
from bylgja.crawl.downloader import Downloader
from bylgja.crawl.frontier import DetailRequest, Frontier
from bylgja.crawl.further.requests import FurtherRequest
from bylgja.crawl.further.stage import FurtherStage
from bylgja.crawl.guard.baseline import SAMPLE_SIZE
from bylgja.crawl.guard.exclusions import Exclusions
from bylgja.crawl.guard.parts import parts_of
from bylgja.crawl.guard.quarantine import CONTROLS, Quarantine
from bylgja.crawl.guard.redirects import Redirects
from bylgja.crawl.guard.removals import Removals
from bylgja.crawl.guard.rules import Guard, unproven_fields
from bylgja.crawl.guard.shops import judge_for
from bylgja.crawl.guard.unlisted import Unlisted, UnlistedCheck
from bylgja.crawl.identity import Identities
from bylgja.crawl.job import Job
from bylgja.crawl.paginator import Paginator
from bylgja.crawl.parsing import Parser
from bylgja.crawl.pipeline import Pipeline
from bylgja.crawl.stats import RunStats
from bylgja.crawl.stopping import Interrupted, Stopper
from bylgja.crawl.verdict import finished_run, status_of
from bylgja.crawl.visits import Fetched, Visit
from bylgja.crawl.writer import Writer
from bylgja.extract.formats.packing import holds_rows
from bylgja.fetch.fetcher import Fetcher
from bylgja.model.errors import StorageError
from bylgja.model.fetching import Outcome, Page, Request
from bylgja.model.records import Write
from bylgja.model.runs import Run, Stop
from bylgja.model.text import count_of
from bylgja.store.store import Store

T = TypeVar("T")

_WAIT_SECONDS = 0.1
_LOOK_AHEAD = 128  # The next listing page is requested when fewer entries than this are waiting.


class Crawl:
    """One run's crawl. `on_commit` gets the run so far and the number of items listed so far."""

    def __init__(
        self,
        workspace: Workspace,
        job: Job,
        store: Store,
        fetcher: Fetcher,
        copies: FileCopies,
        stopper: Stopper,
        stats: RunStats,
        on_commit: Callable[[Run, int], None],
    ) -> None:
        self._job, self._store, self._fetcher = job, store, fetcher
        self._stopper, self._stats, self._on_commit = stopper, stats, on_commit
        self._copies = copies
        self._parser = parser = Parser(job.source, stopper)
        self._identities = identities = Identities(job.source, store)
        self._checkpoint = checkpoint = Checkpoint(job, store, fetcher.trusts)
        tally = store.records.tally(job.source.name)
        is_judged = job.source.health.check_values or parts_of(job.source)
        sample = store.records.sample(job.source.name, SAMPLE_SIZE) if is_judged else []
        guard = Guard.for_run(job, tally, sample)
        stats.never_filled = unproven_fields(job, tally)
        judge = None
        if guard and job.source.health.check_values:
            judge = judge_for(job.source, identities.fingerprint, parser.rules, sample)

        self._paginator = Paginator(job, parser, checkpoint, copies, stats, job.times(store))
        self._further = further = FurtherStage.if_needed(
            workspace, job, identities.fingerprint, parser, stats
        )
        self._frontier = Frontier(job, parser, identities, checkpoint, stats, further)
        fetch = partial(copies.fetch, fetcher.fetch)
        self._downloader = Downloader(fetch, parser, job.source.request.concurrency)
        self._writer = writer = Writer(job, store, checkpoint, stats)
        self._quarantine = quarantine = Quarantine(job.source, guard, judge, parser, writer, stats)
        self._exclusions = exclusions = Exclusions(job, writer, stats, further and further.left_out)
        self._pipeline = Pipeline(parser, identities, quarantine, exclusions, writer, stats)
        self._redirects = redirects = Redirects(parser, identities, guard, checkpoint)
        self._unlisted = unlisted = Unlisted(job, store, parser, identities, redirects, writer)
        self._removals = Removals(job, store, identities, unlisted, guard, writer, stats)

        self._in_hand: Sequence[Visit] = ()  # The visits that the main thread is parsing for.
        self._reached_limit = False

    def run(self) -> Run:
        """Crawl the source, and return the finished run, which is already stored."""
        self._prepare()
        try:
            if self._further:
                self._further.load_transform()
            self._visit_items()
            self._process_waiting()
            self._visit_controls()
            self._process_waiting()
            self._quarantine.release(self._frontier.unasked, self._commit_if_due)
            self._check_excluded()
            self._check_unlisted()
        except Interrupted:
            self._report_stuck(self._parser.last_url, self._in_hand)
            with suppress(Interrupted):
                self._process_waiting()
            self._quarantine.release(self._frontier.unasked, self._commit_if_due)
        finally:
            self._fetcher.stop()
            self._downloader.close()
            if self._further:
                self._further.close()
        return self._finish()

    def _prepare(self) -> None:
        source = self._job.source
        self._store.records.describe(source.name, source.vertical, source.field_names)
        if rekeyed := self._identities.rekey():
            self._stats.warnings.append(f"Re-keyed {count_of(rekeyed, 'stored record')}.")
        if self._job.run_request.accept and self._store.records.tally(source.name).lost:
            self._forget_losses()
        self._stopper.before_slow_parse(self._try_commit, only_if=self._writer.has_records)

    def _forget_losses(self) -> None:
        """Make what is stored now the level that later losses are counted against."""
        records = self._store.records
        losers = (record for record in records.scan(self._job.source.name) if record.lost)
        while batch := list(islice(losers, 500)):
            records.write([Write(each, each._replace(lost=frozenset())) for each in batch])

    # The loop

    def _visit_items(self) -> None:
        """Run until every item is visited, `max_items` is reached, or the run must stop."""
        while not self._stopper.reason and (
            self._unlisted.waiting or not (self._is_finished or self._items_wanted <= 0)
        ):
            self._request_listing_page()
            self._request_unlisted_pages()
            self._request_further_pages()
            self._request_detail_pages()
            self._receive_pages()
            self._advance_further()
            self._process(self._frontier.take_finished())
            self._process_new_links()
            self._commit_if_due()
        self._reached_limit = self._items_wanted <= 0 and not self._is_finished
        for wanted, url in self._downloader.stuck_pages():
            self._report_stuck(url, wanted.visits)

    def _visit_controls(self) -> None:
        """Fetch a few skipped pages, if the guard needs them to judge the pages that were due."""
        if not self._is_finished or self._stopper.reason or not self._frontier.unasked:
            return
        names = self._quarantine.fields_to_control()
        for wanted in self._frontier.open_controls(names, int(min(CONTROLS, self._room))):
            self._pipeline.reconsider(wanted.visits[0])
            self._downloader.submit(wanted, wanted.request, is_detail=True)
        self._visit_items()

    def _request_listing_page(self) -> None:
        paginator, frontier = self._paginator, self._frontier
        if frontier.waiting < min(_LOOK_AHEAD, self._room) and (rows := paginator.read_on()):
            frontier.add(rows)
        while frontier.waiting < min(_LOOK_AHEAD, self._room) and (step := paginator.next_step()):
            if listed := paginator.as_detail_page(step):
                frontier.add(listed)
            else:
                self._redirects.add_listing(step)
                self._downloader.submit(step, step.request)
        if paginator.is_finished and not frontier.waiting:
            frontier.admit_deferred()

    def _request_unlisted_pages(self) -> None:
        while self._downloader.has_room and (check := self._unlisted.next_check()):
            self._downloader.submit(check, self._unlisted.request(check))

    def _request_further_pages(self) -> None:
        further, downloader = self._further, self._downloader
        while further and downloader.has_room and (wanted := further.requests.next_request()):
            downloader.submit(wanted, wanted.request)

    def _request_detail_pages(self) -> None:
        for _ in range(int(min(self._frontier.openable, self._room))):
            if not self._downloader.has_room:
                return
            if wanted := self._frontier.open_next():
                # A page that may be a file of rows comes back unparsed.
                is_detail = wanted.request.file_rule is None
                self._downloader.submit(wanted, wanted.request, is_detail=is_detail)

    def _receive_pages(self) -> None:
        has_work = self._frontier.has_finished or (self._further and self._further.has_ready)
        for wanted, outcome in self._downloader.results(0 if has_work else _WAIT_SECONDS):
            if self._further and isinstance(wanted, FurtherRequest):
                assert not isinstance(outcome, Fetched)
                self._further.requests.receive(wanted, outcome)
                continue
            if isinstance(wanted, UnlistedCheck):
                assert not isinstance(outcome, Fetched)
                self._unlisted.receive(wanted, outcome)
                continue
            if not isinstance(wanted, DetailRequest):
                assert not isinstance(outcome, Fetched)
                self._frontier.add(self._paginator.receive(wanted, outcome))
                continue
            if isinstance(outcome, Page) and wanted.request.file_rule and holds_rows(outcome):
                self._paginator.take_over(wanted.visits[0], outcome)
                self._frontier.withdraw(wanted)
                continue
            if isinstance(outcome, Page):  # Parsing it may run long, so no thread has done it.
                self._in_hand = wanted.visits
                outcome = Fetched(outcome, self._parser.detail(outcome))
                self._in_hand = ()
            self._frontier.receive(wanted, outcome)

    def _advance_further(self) -> None:
        further = self._further
        while further and not self._stopper.reason and (visit := further.next_ready()):
            self._in_hand = (visit,)
            further.advance(visit)
            self._in_hand = ()
            self._process(self._frontier.take_finished())  # A transform may be slow.
            self._commit_if_due()

    def _process(self, visits: Iterable[Visit]) -> None:
        self._check_redirects(visit for visit in visits if not self._unlisted.keeps(visit))

    def _process_new_links(self) -> None:
        if self._unlisted.waiting:
            is_last = self._is_finished or self._items_wanted <= 0
            self._check_redirects(
                self._unlisted.advance(self._paginator.saw_whole_listing, is_last)
            )

    def _process_waiting(self) -> None:
        """Take every finished visit as far as the quarantine, as no further page will come."""
        self._process(self._frontier.take_all_finished())
        self._check_redirects(self._unlisted.abandon())
        self._build_records(self._redirects.release())

    def _check_redirects(self, visits: Iterable[Visit]) -> None:
        for visit in visits:
            self._in_hand = (visit,)
            self._build_records(self._redirects.screen(visit))
            self._in_hand = ()

    def _build_records(self, visits: Iterable[Visit]) -> None:
        for visit in visits:
            self._in_hand = (visit,)
            self._unlisted.follow(visit)
            self._pipeline.process(visit)
            self._in_hand = ()

    def _report_stuck(self, url: str, visits: Iterable[Visit]) -> None:
        message = "reading it did not end; check the config's patterns and expressions against it"
        self._stats.error(url, "stuck", message)
        for visit in visits:
            self._checkpoint.add_failure(visit)

    @property
    def _is_finished(self) -> bool:
        return self._paginator.is_finished and self._frontier.is_empty

    @property
    def _items_wanted(self) -> float:
        """The number of records that `-n` still allows."""
        limit = self._job.run_request.max_items or float("inf")
        waiting = self._unlisted.waiting + self._redirects.waiting
        return limit - self._stats.processed - waiting - self._quarantine.count_toward_limit

    @property
    def _room(self) -> float:
        """The number of further visits that may be opened without exceeding `-n`."""
        return self._items_wanted - self._frontier.open_count

    # Commits

    def _commit_if_due(self) -> None:
        if self._writer.is_due:
            self._process(self._frontier.take_overtaking())
            self._commit()

    def _try_commit(self) -> None:
        with suppress(StorageError):  # The next commit raises it again, between two pages.
            self._commit()

    def _commit(self) -> None:
        self._checkpoint.set_resume_point(self._resume_point())
        self._commit_run(self._stats.applied_to(self._run_so_far()))

    def _commit_run(self, run: Run) -> None:
        self._writer.commit(run)
        self._on_commit(run, self._frontier.listed)

    def _run_so_far(self) -> Run:
        return replace(self._job.run, requests=self._fetcher.requests)

    def _resume_point(self) -> ResumePoint:
        """Return where the next run should start if this one stops now.

        A pass over the site keeps its start time until all that earlier runs left undone is done.
        """
        unfinished = (
            *self._unlisted.unfinished_listings(),
            *self._frontier.unfinished_listings(),
            *self._paginator.unread(),
        )
        pages = [page for page in dict.fromkeys(unfinished) if page]
        since = self._frontier.defers_since
        if since and (resumed := [page.step for page in pages if page.is_resumed]):
            return ResumePoint(since, resumed)
        return ResumePoint(self._job.run.started_at, [page.step for page in pages])

    # The end of the run

    def _check_excluded(self) -> None:
        """Only a run that has seen every item knows that no other item gives such a record."""
        if further := self._further:
            tested = further.filter.tested_names if further.filter else ()
            excluded = self._exclusions.conclude(further.filled_for_filter, tested)
            if self._is_complete or (self._job.is_library and self._is_finished):
                self._removals.add_excluded(excluded)

    def _check_unlisted(self) -> None:
        """After a complete and sound run, find out which unlisted records have left the site."""
        has_unidentified = self._pipeline.has_unidentified or self._quarantine.has_unidentified
        if self._is_complete and self._may_remove and not (self._has_failed or has_unidentified):
            self._commit()
            self._removals.check_unlisted(self._paginator, self._fetch_all)

    def _fetch_all(self, requests: Iterable[tuple[T, Request]]) -> Iterator[tuple[T, Outcome]]:
        """Yield the outcomes of requests made outside the loop, until the run must stop."""
        waiting, downloader = deque(requests), self._downloader
        while (waiting or downloader.pending) and not self._stopper.reason:
            while waiting and downloader.has_room:
                downloader.submit(*waiting.popleft())
            for tag, outcome in downloader.results(_WAIT_SECONDS):
                assert not isinstance(outcome, Fetched)
                yield tag, outcome
            self._commit_if_due()

    def _finish(self) -> Run:
        """Commit the removals with the final status, so that a run that dies removes nothing."""
        stopped_by = self._stopped_by()
        self._removals.apply(
            self._pipeline.gone,
            may_remove=self._may_remove and stopped_by != "signal",
            is_sample=bool(stopped_by) or self._job.is_library or self._has_failed,
        )
        self._stats.warnings += self._fetcher.warnings
        is_complete = self._is_complete and stopped_by is None
        run = replace(self._run_so_far(), stopped_by=stopped_by, complete=is_complete)
        run = finished_run(run, self._stats, self._job)
        if stopped_by in ("timeout", "signal"):
            self._checkpoint.set_resume_point(self._resume_point())
        else:
            self._checkpoint.end_pass(run)
        self._commit_run(run)
        self._copies.tidy(run.complete)
        return run

    def _stopped_by(self) -> Stop | None:
        if self._reached_limit:
            return "max_items"
        is_asking = self._downloader.pending or self._unlisted.is_asking
        if not self._is_finished or is_asking or self._stats.error_kinds["stuck"]:
            return self._stopper.reason
        return "max_pages" if self._paginator.hit_max_pages else None

    @property
    def _is_complete(self) -> bool:
        return self._is_finished and self._paginator.saw_whole_listing

    @property
    def _may_remove(self) -> bool:
        """A run that stored nothing may remove records only if it had no errors and held none."""
        had_trouble = self._stats.errors or self._stats.held
        return self._job.run_request.mode != "shallow" and not (self._has_failed and had_trouble)

    @property
    def _has_failed(self) -> bool:
        return status_of(self._job.run, self._stats, self._job.source) == "failed"
