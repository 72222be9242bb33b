"""A worker's task: takes the next queue entry and runs it."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import islice

from bylgja.alerts.raising import after_runs
from bylgja.config.catalog import heading, source_names
from bylgja.config.workspace import Workspace
from bylgja.crawl.endings import end_outside, settle_crashes
from bylgja.model import clock
from bylgja.model.causes import failed
from bylgja.model.errors import UsageError
from bylgja.model.runs import Run, RunRequest
from bylgja.model.schedules import OFF, QueueEntry
from bylgja.queue.entries import attempt, cancel, is_free, recover, take, worker_lock_name
from bylgja.queue.rules import due_in_order
from bylgja.runner.crawl import Service, crawl
from bylgja.store.store import Store, open_store


def count_ready(workspace: Workspace, most: int) -> int:
    """Return how many entries could start now, up to `most`."""
    now = clock.now()
    with open_store(workspace, create=False) as store:
        due = {entry.source for entry in store.queue.entries() if entry.due_at <= now}
        return len(list(islice((source for source in due if is_free(store, source)), most)))


def run_next(
    workspace: Workspace,
    worker: str,
    on_start: Callable[[QueueEntry], None] = lambda _: None,
    services: Sequence[Service] = (),
) -> Run | None:
    """Run the next entry and return its run, or return None if no entry can start.

    The entry stays in the queue meanwhile, so it is found again if this process dies.
    """
    with open_store(workspace) as store, ExitStack() as held:
        while taken := _take_next(store, worker, held):
            entry, was_lost = taken
            if was_lost:
                settle_crashes(workspace, store)
                recover(workspace, store, entry)
            elif _is_schedule_off(store, entry):
                cancel(workspace, store, entry, "its schedule was disabled or removed")
            else:
                on_start(entry)
                start = partial(_crawl, workspace, store, worker, services)
                runs, _ = attempt(workspace, store, [entry], start)
                return next(iter(runs), None)
            held.close()
    return None


def _take_next(store: Store, worker: str, held: ExitStack) -> tuple[QueueEntry, bool] | None:
    """Lock the next entry in `held`. Return it, and whether another worker had lost it."""
    with store.transaction():
        for entry in due_in_order(store.queue.entries(), store.queue.last_starts(), clock.now()):
            if store.locks.is_held(entry.source):
                continue
            name = worker_lock_name(entry.source)
            if lock := store.locks.acquire(name, f"worker {worker}"):
                held.enter_context(lock)
                if entry.taken_at:
                    return entry, True
                store.queue.record_start(entry)
                return take(store, entry, name, worker), False
    return None


def _is_schedule_off(store: Store, entry: QueueEntry) -> bool:
    watermark = store.claims.marks().get(entry.run_request.schedule or "")
    return entry.batch.is_claimed and watermark is not None and watermark.timing_key == OFF


def _crawl(
    workspace: Workspace,
    store: Store,
    worker: str,
    services: Sequence[Service],
    run_requests: list[RunRequest],
) -> list[Run]:
    """Crawl, and name the worker in any failure that is particular to it."""
    [run_request] = run_requests
    source = run_request.source
    try:
        # If the source is busy, the run waits in the queue, where it does not occupy a worker.
        runs = crawl(workspace, [replace(run_request, wait=False)], services=services)
    except (UsageError, OSError) as error:
        # The worker's own fault, such as a bad setting, is recorded and retried as a failed run.
        run = Run.begin(run_request, heading(workspace, source).vertical)
        run = failed(run, "crash", f"The worker {worker} could not run it: {error}")
        run = end_outside(workspace, store, replace(run, next_step="Fix that worker, or stop it."))
        after_runs(workspace, [run])
        return [run]
    if runs and runs[0].cause == "config" and source not in source_names(workspace):
        runs[0] = replace(
            runs[0],
            detail=f"The worker {worker} has no {source}.json in {workspace.configs_dir}.",
            next_step="Copy the config to every worker's workspace, and queue the source again.",
        )
        store.runs.save(runs[0])
    return runs
