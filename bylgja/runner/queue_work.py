"""A worker's task: takes the next entry, runs it, and settles what follows."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

from bylgja.alerts.raising import after_runs
from bylgja.config.catalog import heading, source_names
from bylgja.config.workspace import Workspace
from bylgja.crawl.crashes import settle_crashes
from bylgja.crawl.endings import end_outside
from bylgja.model import clock
from bylgja.model.causes import failed
from bylgja.model.errors import UsageError
from bylgja.model.queue import QueueEntry, taker_lock_name
from bylgja.model.runs import Run
from bylgja.model.schedules import OFF
from bylgja.queue.entries import drop, tell_verdict
from bylgja.queue.rules import MOST_LOSSES, after_run, in_line, run_that_served
from bylgja.queue.state import is_free
from bylgja.runner.crawl import crawl
from bylgja.store.store import Store, open_store

OnStart = Callable[[QueueEntry], None]


def count_ready(workspace: Workspace, most: int) -> int:
    """How many entries could start now, up to `most`."""
    ready, now = 0, clock.now()
    with open_store(workspace, create=False) as store:
        for source in {entry.source for entry in store.queue.entries() if entry.due_at <= now}:
            if ready == most:
                break
            ready += is_free(store, source)
    return ready


def run_next(workspace: Workspace, worker: str, on_start: OnStart = lambda _: None) -> Run | None:
    """The run of the entry whose turn it is; None if none could start.

    The entry stays in the queue meanwhile. If this process dies, so does its lock on the entry.
    """
    with open_store(workspace) as store, ExitStack() as held:
        while taken := _take(store, worker, held):
            found, entry = taken
            if not _is_settled_unrun(workspace, store, found):
                on_start(entry)
                run = _run(workspace, store, entry)
                _settle(workspace, store, entry, run)
                return run
            held.close()
    return None


def _take(store: Store, worker: str, held: ExitStack) -> tuple[QueueEntry, QueueEntry] | None:
    """The next entry, as it was found and as it is now. Its lock goes into `held`."""
    with store.transaction():
        now = clock.now()
        for found in in_line(store.queue.entries(), store.queue.turns(), now):
            if store.locks.is_held(found.source):
                continue
            if lock := store.locks.acquire(taker_lock_name(found.source), f"worker {worker}"):
                held.enter_context(lock)
                losses = found.losses + (found.taken_at is not None)
                entry = replace(found, worker=worker, taken_at=now, losses=losses)
                store.queue.update(entry)
                store.queue.note_turn(entry)
                return found, entry
    return None


def _is_settled_unrun(workspace: Workspace, store: Store, entry: QueueEntry) -> bool:
    """Deal with an entry that needs no run now, and say whether it was one."""
    if entry.taken_at:
        settle_crashes(workspace, store)
        if run := run_that_served(entry, store.runs.recent(entry.source, since=entry.taken_at)):
            _settle(workspace, store, entry, run)
            return True
    mark = store.claims.marks().get(entry.run_request.schedule or "")
    if entry.terms.is_claimed and mark and mark.timing_key == OFF:
        why = "its schedule was disabled or removed"
    elif entry.taken_at and entry.losses >= MOST_LOSSES:
        why = f"the worker that ran it was lost {entry.losses + 1} times"
    else:
        return False
    tell_verdict(workspace, entry, drop(workspace, store, entry, why))
    return True


def _run(workspace: Workspace, store: Store, entry: QueueEntry) -> Run | None:
    try:
        # It waits for a busy source in the queue, where that costs no worker.
        run = next(iter(crawl(workspace, [replace(entry.run_request, wait=False)])), None)
    except (UsageError, OSError) as error:
        return _fail_unstarted(workspace, store, entry, error)
    if run and run.cause == "config" and entry.source not in source_names(workspace):
        run = replace(
            run,
            detail=f"The worker {entry.worker} has no {entry.source}.json in "
            f"{workspace.configs_dir}.",
            next_step="Copy the config to every worker's workspace, and queue the source again.",
        )
        store.runs.save(run)
    return run


def _fail_unstarted(workspace: Workspace, store: Store, entry: QueueEntry, error: Exception) -> Run:
    """The worker's own fault, such as a bad setting, is a failed run: on record, and retried."""
    begun = Run.begin(entry.run_request, heading(workspace, entry.source).vertical)
    run = failed(begun, "crash", f"The worker {entry.worker} could not run it: {error}")
    run = end_outside(workspace, store, replace(run, next_step="Mend that worker, or stop it."))
    after_runs(workspace, [run])
    return run


def _settle(workspace: Workspace, store: Store, entry: QueueEntry, run: Run | None) -> None:
    with store.transaction():
        again = after_run(entry, run, clock.now())
        others = (each for each in store.queue.of_source(entry.source) if each.id != entry.id)
        # The same order may have been queued while this one ran, and then stands in for it.
        if again and not any(other.run_request == entry.run_request for other in others):
            store.queue.update(again)
            return
        has_failed = again is not None or run is None or run.status != "success"
        verdict = store.queue.remove(entry, has_failed=has_failed)
    tell_verdict(workspace, entry, verdict)
