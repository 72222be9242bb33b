"""Carries out one run: takes the source's lock, adds the row in `runs`, crawls, and logs."""

import os
import socket
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace

from bylgja.config.inheritance import last_edited_at
from bylgja.config.source import Source
from bylgja.config.workspace import Workspace
from bylgja.crawl.copies import FileCopies
from bylgja.crawl.crawl import Crawl
from bylgja.crawl.endings import crashed, end_outside, save_if_possible
from bylgja.crawl.job import Job
from bylgja.crawl.log import RunLog
from bylgja.crawl.samples import Samples
from bylgja.crawl.slots import NoBrowserSlotError, browser_slot_on_demand
from bylgja.crawl.sources import checked_source
from bylgja.crawl.stages import Stages
from bylgja.crawl.stats import RunStats
from bylgja.crawl.stopping import Stopper
from bylgja.extract.checks import problems
from bylgja.extract.reader import HtmlReader
from bylgja.fetch.fetcher import Fetcher
from bylgja.model import clock
from bylgja.model.causes import failed, skipped
from bylgja.model.errors import BylgjaError, StorageError, UsageError
from bylgja.model.runs import NO_BROWSER_FREE, Progress, Run, retired_in_words
from bylgja.model.urls import host_of
from bylgja.store.store import Store, open_store
from bylgja.store.waiting import waits_limited_by, waits_limited_to

_LOCK_POLL_SECONDS = 0.1
_PROGRESS_LINE_SECONDS = 10


@dataclass(slots=True)
class _Reporter:
    """Reports each commit, and remembers the last one, which is what a broken run has stored."""

    run: Run
    log: RunLog
    on_progress: Callable[[Progress], None]
    next_line: float = 0

    def __call__(self, run: Run, listed: int) -> None:
        self.run = run
        if run.status == "running":
            self.on_progress(Progress(run, listed))
            if listed and time.monotonic() >= self.next_line:
                self.log.progress(run)
                self.next_line = time.monotonic() + _PROGRESS_LINE_SECONDS


def run_source(
    workspace: Workspace,
    job: Job,
    stopper: Stopper,
    on_progress: Callable[[Progress], None],
) -> Run:
    """Run the job, and return a finished and logged run, whatever goes wrong."""
    report = _Reporter(job.run, RunLog(workspace.log_dir, job.run), on_progress)
    try:
        with ExitStack() as stack:
            with waits_limited_to(job.run_request.timeout_seconds):
                store = stack.enter_context(open_store(workspace))
            stack.enter_context(waits_limited_by(stopper.seconds_left))
            try:
                job = _checked(workspace, job)
            except UsageError as error:
                ended = save_if_possible(store, failed(job.run, "config", str(error)))
            else:
                ended = _under_lock(workspace, job, store, stopper, report)
    except (StorageError, OSError) as error:
        ended = failed(report.run, "storage", job.source.secrets.mask(str(error)))
    return report.log.end(ended)


def _checked(workspace: Workspace, job: Job) -> Job:
    """Raise UsageError if a selector or an expression cannot run."""
    if job.is_checked or not problems(job.source):
        return job
    # Reading the config again gives the message that `validate` gives.
    return replace(job, source=checked_source(workspace, job.source.name))


def _under_lock(
    workspace: Workspace,
    job: Job,
    store: Store,
    stopper: Stopper,
    report: _Reporter,
) -> Run:
    source, run_request = job.source, job.run_request
    holder = f"run {report.run.run_id} (pid {os.getpid()} on {socket.gethostname()})"
    while not (lock := store.locks.acquire(source.name, holder)):
        if stopper.reason or not run_request.wait:
            with waits_limited_to(run_request.timeout_seconds):
                return _skipped(store, report.run)
        time.sleep(_LOCK_POLL_SECONDS)
    with lock:
        stopper.start(run_request.timeout_seconds)
        if refused := _refusal(store, source, report.run):
            return save_if_possible(store, refused)
        for orphan in store.runs.running():
            if orphan.source == source.name:
                end_outside(workspace, store, crashed(orphan))
        run = replace(report.run, started_at=clock.now())
        store.runs.save(run)
        if source.deliver:  # before the first event, so that a new destination gets this run's
            store.deliveries.register(source.name, (each.name for each in source.deliver))
        report.log.start(run)
        report(run, 0)
        try:
            with (
                browser_slot_on_demand(workspace, job.browser_limit) as before_browser,
                _fetcher(workspace, job, store, before_browser) as fetcher,
            ):
                stats = RunStats(source, report.log, Samples(workspace, source, run.run_id))
                copies = FileCopies(workspace, source, run_request.refetch)
                stages = Stages(
                    workspace, replace(job, run=run), store, fetcher, copies, stopper, stats
                )
                return Crawl(stages, report).run()
        except NoBrowserSlotError:
            return save_if_possible(store, skipped(report.run, NO_BROWSER_FREE))
        except Exception as error:
            return save_if_possible(store, _broken(source, report, error))


def _refusal(store: Store, source: Source, run: Run) -> Run | None:
    """Return the run as failed if its source is retired, being edited by a command, or renamed."""
    if pending := store.edits.pending(source.name):
        detail = f"`{pending.command}` did not finish, so nothing was crawled."
        return replace(failed(run, "config", detail), next_step=f"Run it again: {pending.command}")
    if source.is_retired:
        # A skipped run would go back into the queue, again and again.
        return replace(failed(run, "config", retired_in_words(source.name)), next_step=None)
    done = store.edits.last_renaming(source.name)
    if not done or (done.field and done.field not in source.field_names):
        return None
    # The run may have loaded its config before the rename, or be on a worker with an old copy.
    if (edited := last_edited_at(source.file)) and edited > done.at:
        return None
    detail = f"This config is older than the rename of {done.field or source.name} to {done.new}."
    step = f"Update the configs on this machine. To use {source.file.name} as it is, save it again."
    return replace(failed(run, "config", detail), next_step=step)


def _fetcher(
    workspace: Workspace, job: Job, store: Store, before_browser: Callable[[], None]
) -> Fetcher:
    source = job.source
    hosts = {host_of(each.url) for each in job.urls}
    trusted = job.trusted_origins()
    reader = HtmlReader(source.request.encoding)
    return Fetcher(
        source,
        workspace,
        store.pace,
        reader,
        hosts,
        trusted_hosts=trusted,
        before_browser=before_browser,
    )


def _skipped(store: Store, run: Run) -> Run:
    holder = store.locks.holder(run.source) or "another run"
    detail = f"The source is being crawled by {holder}."
    run = skipped(run, detail, "Add --wait to run after it instead.")
    store.runs.save(run)
    return run


def _broken(source: Source, report: _Reporter, error: Exception) -> Run:
    if report.run.status != "running":  # Its end is stored, and only the clean-up failed.
        return report.run
    message = source.secrets.mask(str(error))
    if isinstance(error, StorageError | OSError):
        return failed(report.run, "storage", message)
    if isinstance(error, BylgjaError):
        return failed(report.run, "config", message)
    report.log.line("bug", trace=source.secrets.mask("".join(traceback.format_exception(error))))
    detail = f"A fault in bylgja ended it: {type(error).__name__}: {message}"
    return failed(report.run, "crash", detail, stopped_by="crash")
