"""Crawls sources. The command line, schedules, workers and MCP all start their runs here."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol

from bylgja.config.catalog import heading
from bylgja.config.workspace import Workspace
from bylgja.crawl.endings import end_outside, settle_crashes
from bylgja.crawl.job import Job
from bylgja.crawl.sources import checked_source, outlined_source
from bylgja.crawl.supervisor import Supervisor, head_start, supervise
from bylgja.model.causes import failed
from bylgja.model.errors import BylgjaError, StorageError, UsageError
from bylgja.model.runs import Progress, Run, RunRequest
from bylgja.queue.rules import starting_order
from bylgja.store.store import Store, open_store
from bylgja.store.waiting import waits_limited_to
from bylgja.webhooks.background import BackgroundSenders

if TYPE_CHECKING:
    from bylgja.config.source import Source
    from bylgja.model.library import LibraryUrl


class Service(Protocol):
    """Something that must be running while certain sources are crawled, such as a local server."""

    def is_needed_by(
        self, workspace: Workspace, source: "Source", urls: Sequence["LibraryUrl"]
    ) -> bool: ...

    def running(self, workspace: Workspace) -> AbstractContextManager[Workspace]:
        """Run during the block, and yield the workspace to crawl with. Raises BylgjaError."""


def crawl(
    workspace: Workspace,
    run_requests: Sequence[RunRequest],
    on_progress: Callable[[Progress], None] | None = None,
    services: Sequence[Service] = (),
) -> list[Run]:
    """Return a finished run for each request, in order. After a signal, no further run starts.

    `on_progress` is called as each run proceeds and when it ends. A source gets a failed run if
    its config is broken, or if a service that it needs cannot be started.
    """
    senders = BackgroundSenders()
    try:
        runs = _run_all(workspace, run_requests, on_progress or (lambda _: None), services, senders)
    except StorageError as error:
        from bylgja.alerts.raising import alert_unstored

        alert_unstored(workspace, error)
        raise
    from bylgja.alerts.raising import after_runs  # only now, so that no run waits for it

    after_runs(workspace, runs)
    senders.linger()
    return runs


def _run_all(
    workspace: Workspace,
    run_requests: Sequence[RunRequest],
    on_progress: Callable[[Progress], None],
    services: Sequence[Service],
    senders: BackgroundSenders,
) -> list[Run]:
    headings = [heading(workspace, run_request.source) for run_request in run_requests]
    begun = [
        Run.begin(run_request, each.vertical)
        for run_request, each in zip(run_requests, headings, strict=True)
    ]
    ranks = [(r.priority or h.priority, h.org) for r, h in zip(run_requests, headings, strict=True)]
    jobs: list[Job] = []
    ended: list[Run] = []

    def refuse(run: Run) -> None:
        with waits_limited_to(run.timeout_seconds):
            ended.append(end_outside(workspace, store, run))
        on_progress(Progress(ended[-1], 0))

    def report(progress: Progress) -> None:
        senders.after_run(store, progress.run)
        on_progress(progress)

    positions = starting_order(ranks)
    with ExitStack() as stack:
        early = stack.enter_context(head_start([run_requests[at].source for at in positions]))
        with waits_limited_to(min((each.timeout_seconds for each in run_requests), default=0)):
            store = stack.enter_context(open_store(workspace))
            settle_crashes(workspace, store)
        for position in positions:
            run_request, run = run_requests[position], begun[position]
            try:
                source = checked_source(workspace, run_request.source)
                jobs.append(_completed(workspace, store, Job(source, run_request, run)))
            except UsageError as error:
                refuse(failed(run, "config", str(error)))
        for service in services:
            needing = [job for job in jobs if service.is_needed_by(workspace, job.source, job.urls)]
            try:
                if needing:
                    workspace = stack.enter_context(service.running(workspace))
            except BylgjaError as error:
                for job in needing:
                    jobs.remove(job)
                    refuse(_unserved(job.run, error))
        for job in jobs:
            senders.before_run(workspace, job.source)
        ended += supervise(workspace, store, jobs, early, report)
    places = {run.run_id: place for place, run in enumerate(begun)}
    # The crawl after an automatic repair has an id of its own, and stands for the one that failed.
    sources = [run.source for run in begun]
    return sorted(ended, key=lambda run: places.get(run.run_id, sources.index(run.source)))


class RunPool:
    """Runs that start and end one by one, for a caller that does not know them all beforehand.

    The caller limits their number, handles signals, and says when to raise their alerts.
    """

    def __init__(self, store: Store, services: Sequence[Service]) -> None:
        self._store, self._services = store, services
        self._senders = BackgroundSenders()
        self._supervisor = Supervisor(store, lambda each: self._senders.after_run(store, each.run))
        self._serving: dict[Service, Workspace] = {}
        self._refused: list[Run] = []
        self._stack = ExitStack()

    def __enter__(self) -> "RunPool":
        return self

    def __exit__(self, *_: object) -> None:
        with self._stack:
            self._supervisor.close()
        self._senders.linger()

    def start(
        self, workspace: Workspace, run_request: RunRequest, browser_limit: int | None
    ) -> None:
        run = Run.begin(run_request, heading(workspace, run_request.source).vertical)
        with head_start([run_request.source]) as early:
            try:
                # This process lives as long as the run does, so it leaves the parsers to the run.
                source = outlined_source(workspace, run_request.source)
                job = Job(source, run_request, run, is_checked=False)
                job = _completed(workspace, self._store, job)
            except BylgjaError as error:
                run = failed(
                    run, "storage" if isinstance(error, StorageError) else "config", str(error)
                )
                self._refused.append(end_outside(workspace, self._store, run))
                return
            try:
                workspace = self._with_services(workspace, job)
            except BylgjaError as error:
                self._refused.append(end_outside(workspace, self._store, _unserved(run, error)))
                return
            if job.source.render_mode != "static":
                job = replace(job, browser_limit=browser_limit)
            self._senders.before_run(workspace, job.source)
            self._supervisor.start(workspace, job, early)

    def wait(self, seconds: float) -> list[Run]:
        """Return the runs that have ended, as soon as there is one or the time is up."""
        deadline = time.monotonic() + seconds
        ended, self._refused = self._refused, []
        while not ended and time.monotonic() < deadline:
            ended = self._supervisor.poll()
        return ended

    def stop(self) -> None:
        self._supervisor.stop()

    def raise_alerts(self, workspace: Workspace, runs: Sequence[Run]) -> None:
        from bylgja.alerts.raising import after_runs

        after_runs(workspace, runs)

    def _with_services(self, workspace: Workspace, job: Job) -> Workspace:
        for service in self._services:
            if service.is_needed_by(workspace, job.source, job.urls):
                if service not in self._serving:
                    self._serving[service] = self._stack.enter_context(service.running(workspace))
                workspace = self._serving[service]
        return workspace


def _unserved(run: Run, error: BylgjaError) -> Run:
    return replace(failed(run, "config", str(error)), next_step=None)


def _completed(workspace: Workspace, store: Store, job: Job) -> Job:
    """Return the job with its library URLs, and with automatic repair if that applies."""
    run_request = job.run_request
    if job.source.health.auto_repair and run_request.schedule:
        from bylgja.runner.auto_repair.attempt import run_and_repair

        job = replace(job, runner=run_and_repair)
    if run_request.tags is None:
        return job
    from bylgja.library.planning import urls_for

    return replace(job, urls=urls_for(workspace, store, run_request))
