"""The crawl loop, which passes each item through the stages of a run.

    paginator    reads the listing pages, which give an entry for each item
    frontier     queues the entries, and decides which detail pages to request
    downloader   fetches and parses the pages, in threads
    further      makes a record's further requests, and applies the filter and the transform
    unlisted     finds out whether a new link is the new URL of a stored record
    pipeline     builds a record from each entry and its page
    guard        holds wrong pages, quarantines doubtful records, and decides what may be removed
    writer       works out each change, and commits it with its record

`stages.py` builds them, and `conclusion.py` ends the run.

Only the downloader uses threads. Every other stage runs on the main thread.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from bylgja.crawl.conclusion import Conclusion
from bylgja.crawl.frontier import DetailRequest
from bylgja.crawl.guard.quarantine import CONTROLS
from bylgja.crawl.guard.unlisted import UnlistedCheck
from bylgja.crawl.stages import Stages
from bylgja.crawl.stopping import Interrupted
from bylgja.crawl.visits import Fetched, Visit
from bylgja.extract.formats.packing import holds_rows
from bylgja.model.errors import StorageError
from bylgja.model.extraction import Step
from bylgja.model.fetching import Outcome, Page, Request
from bylgja.model.runs import Run

T = TypeVar("T")

_WAIT_SECONDS = 0.1
_LOOK_AHEAD = 128  # The next listing page is requested when fewer entries than this are waiting.


class Crawl:
    """One run's crawl. `on_commit` gets the run so far and the number of items listed so far."""

    def __init__(self, stages: Stages, on_commit: Callable[[Run, int], None]) -> None:
        self._stages, self._on_commit = stages, on_commit
        self._paginator, self._frontier = stages.paginator, stages.frontier
        self._downloader, self._further = stages.downloader, stages.further
        self._unlisted, self._redirects = stages.unlisted, stages.redirects
        self._pipeline, self._quarantine = stages.pipeline, stages.quarantine
        self._parser, self._writer, self._stopper = stages.parser, stages.writer, stages.stopper
        self._conclusion = Conclusion(stages)
        self._in_hand: Sequence[Visit] = ()  # The visits that the main thread is parsing for.
        self._reached_limit = False

    def run(self) -> Run:
        """Crawl the source, and return the finished run, which is already stored."""
        self._stages.prepare()
        self._stopper.before_slow_parse(self._try_commit, only_if=self._writer.has_records)
        try:
            if self._further:
                self._further.load_transform()
            self._visit_items()
            self._process_waiting()
            self._visit_controls()
            self._process_waiting()
            self._quarantine.release(self._frontier.unasked, self._commit_if_due)
            self._conclusion.check_excluded()
            self._check_unlisted()
        except Interrupted:
            self._report_stuck(self._parser.last_url, self._in_hand)
            with suppress(Interrupted):
                self._process_waiting()
            self._quarantine.release(self._frontier.unasked, self._commit_if_due)
        finally:
            self._stages.close()
        return self._finish()

    # The loop

    def _visit_items(self) -> None:
        """Run until every item is visited, `max_items` is reached, or the run must stop."""
        while not self._stopper.reason and (
            self._unlisted.waiting
            or not (self._stages.is_finished or self._stages.items_wanted <= 0)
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
        self._reached_limit = self._stages.items_wanted <= 0 and not self._stages.is_finished
        for wanted, url in self._downloader.stuck_pages():
            self._report_stuck(url, wanted.visits)

    def _visit_controls(self) -> None:
        """Fetch a few skipped pages, if the guard needs them to judge the pages that were due."""
        if not self._stages.is_finished or self._stopper.reason or not self._frontier.unasked:
            return
        names = self._quarantine.fields_to_control()
        for wanted in self._frontier.open_controls(names, int(min(CONTROLS, self._stages.room))):
            self._pipeline.reconsider(wanted.visits[0])
            self._downloader.submit(wanted, wanted.request, is_detail=True)
        self._visit_items()

    def _request_listing_page(self) -> None:
        paginator, frontier = self._paginator, self._frontier
        if frontier.waiting < min(_LOOK_AHEAD, self._stages.room) and (rows := paginator.read_on()):
            frontier.add(rows)
        while frontier.waiting < min(_LOOK_AHEAD, self._stages.room) and (
            step := paginator.next_step()
        ):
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
        for _ in range(int(min(self._frontier.openable, self._stages.room))):
            if not self._downloader.has_room:
                return
            if wanted := self._frontier.open_next():
                # A page that may be a file of rows comes back unparsed.
                is_detail = wanted.request.file_rule is None
                self._downloader.submit(wanted, wanted.request, is_detail=is_detail)

    def _receive_pages(self) -> None:
        has_work = self._frontier.has_finished or (self._further and self._further.has_ready)
        wait_seconds = 0 if has_work else _WAIT_SECONDS
        for wanted, outcome in self._downloader.results(wait_seconds, self._frontier.waiting):
            if isinstance(wanted, DetailRequest):
                self._receive_detail_page(wanted, outcome)
                continue
            assert not isinstance(outcome, Fetched)
            if isinstance(wanted, Step):
                self._frontier.add(self._paginator.receive(wanted, outcome))
            elif isinstance(wanted, UnlistedCheck):
                self._unlisted.receive(wanted, outcome)
            else:
                assert self._further
                self._further.requests.receive(wanted, outcome)

    def _receive_detail_page(self, wanted: DetailRequest, outcome: Outcome | Fetched) -> None:
        if isinstance(outcome, Page) and wanted.request.file_rule and holds_rows(outcome):
            self._paginator.take_over(wanted.visits[0], outcome)
            self._frontier.withdraw(wanted)
            return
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
            is_last = self._stages.is_finished or self._stages.items_wanted <= 0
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
        self._stages.stats.error(url, "stuck", message)
        for visit in visits:
            self._stages.checkpoint.add_failure(visit)

    # Commits

    def _commit_if_due(self) -> None:
        if self._writer.is_due:
            self._process(self._frontier.take_overtaking())
            self._commit()

    def _try_commit(self) -> None:
        with suppress(StorageError):  # The next commit raises it again, between two pages.
            self._commit()

    def _commit(self) -> None:
        self._stages.checkpoint.set_resume_point(self._stages.resume_point())
        self._commit_run(self._stages.stats.applied_to(self._run_so_far()))

    def _commit_run(self, run: Run) -> None:
        self._writer.commit(run)
        self._on_commit(run, self._frontier.listed)

    def _run_so_far(self) -> Run:
        return replace(self._stages.job.run, requests=self._stages.fetcher.requests)

    # The end of the run

    def _check_unlisted(self) -> None:
        """Find out which of the records that the listing did not show have left the site."""
        if self._conclusion.may_check_unlisted:
            self._commit()
            self._stages.removals.check_unlisted(self._paginator, self._fetch_all)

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
        run = self._conclusion.finish(self._run_so_far(), self._reached_limit)
        self._commit_run(run)
        self._stages.tidy(run)
        return run
