"""Local entries: the runs that a `schedule run` process carries out itself.

Those of a claimed occurrence are called turns. A turn that no process owns is an orphan: it waits
in the line for a slot, or its process is gone.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import count
from uuid import uuid4

from bylgja.config.catalog import heading
from bylgja.config.workspace import Workspace
from bylgja.crawl.endings import end_outside
from bylgja.crawl.sources import fitted
from bylgja.model import clock
from bylgja.model.causes import skipped
from bylgja.model.runs import Run, RunRequest
from bylgja.model.schedules import Batch, QueueEntry, Schedule
from bylgja.queue.broker import is_queueing
from bylgja.queue.entries import finished_run, new_entry, recover
from bylgja.schedule.state import is_owned, log_missed_turn, remove_entry, serving_run
from bylgja.schedule.targets import plan_of
from bylgja.store.store import Store


@contextmanager
def owner_lock(store: Store, schedule: Schedule) -> Iterator[str]:
    """Hold a lock that shows this process to be alive, and yield its name for its entries."""
    for number in count():
        name = f"schedule:{schedule.name}:{number}"
        if lock := store.locks.acquire(name):
            with lock:
                disown(store, name)
                yield name
            return


def disown(store: Store, lock: str) -> None:
    """Call this on taking a lock. Its name is reused, so earlier entries would seem to be owned."""
    with store.transaction():
        for entry in store.queue.local_entries():
            if entry.lock == lock:
                store.queue.update(replace(entry, lock=None))


def add_local_entries(
    workspace: Workspace,
    store: Store,
    schedule: Schedule,
    sources: Sequence[str],
    lock: str | None,
    *,
    is_claimed: bool,
    delay_seconds: float = 0,
    is_batch_failed: bool = False,
) -> list[QueueEntry]:
    """Store an entry for each source, owned by the holder of `lock`, or by nobody."""
    batch, entries = Batch(str(uuid4()), is_claimed=is_claimed), []
    with store.transaction():
        for source in sources:
            run_request = fitted(workspace, schedule.run_request(source))
            entry = new_entry(workspace, run_request, batch, schedule.retry_policy(), delay_seconds)
            entry = replace(entry, is_local=True, lock=lock, is_batch_failed=is_batch_failed)
            entries.append(store.queue.add(entry))
    return entries


def skip_turn(workspace: Workspace, store: Store, run_request: RunRequest, detail: str) -> Run:
    """Record a skipped run in place of a turn."""
    run = Run.begin(run_request, heading(workspace, run_request.source).vertical)
    return end_outside(
        workspace, store, skipped(run, detail, "See what waits with: bylgja schedule list")
    )


def settle_orphans(
    workspace: Workspace, store: Store, schedule: Schedule, source: str | None = None
) -> list[QueueEntry]:
    """Settle the entries that no process owns, of one source or of all. Return those that wait."""
    waiting: list[QueueEntry] = []
    has_later_turn: set[str] = set()
    # For a vertical, this reads every config, so it is done once and not for each entry.
    crawled = cache(lambda: plan_of(workspace, store, schedule).sources if schedule.enabled else ())
    with store.transaction():
        for entry in reversed(store.queue.local_entries(schedule.name)):
            if source not in (None, entry.source):
                continue
            if not is_owned(store, entry):
                is_replaced = entry.source in has_later_turn
                if not (turn := _settle_orphan(workspace, store, entry, crawled, is_replaced)):
                    continue
                waiting.insert(0, turn)
            if entry.is_turn:
                has_later_turn.add(entry.source)
    return waiting


def orphaned_turns(workspace: Workspace, store: Store, schedule: Schedule) -> list[QueueEntry]:
    """Settle the local entries that no process owns, and return the turns that can start now."""
    return [
        turn
        for turn in settle_orphans(workspace, store, schedule)
        # A restart would be wasted on a source that is busy.
        if turn.due_at <= clock.now() and not _is_busy(workspace, store, turn.source)
    ]


def adopt(
    workspace: Workspace, store: Store, schedule: Schedule, turn: QueueEntry, lock: str
) -> QueueEntry:
    """Give an orphaned turn to the holder of `lock`, with the schedule's present options."""
    run_request = fitted(workspace, schedule.run_request(turn.source))
    turn = replace(turn, run_request=run_request, retry_policy=schedule.retry_policy(), lock=lock)
    store.queue.update(turn)
    return turn


def _settle_orphan(
    workspace: Workspace,
    store: Store,
    entry: QueueEntry,
    crawled: Callable[[], Sequence[str]],
    is_replaced: bool,
) -> QueueEntry | None:
    """Return the entry if it still has to run.

    `crawled` gives the schedule's sources. `is_replaced` says that this one has a later turn.
    """
    if not entry.is_turn:
        store.queue.remove(entry)
        return None
    own_run, served = finished_run(store, entry), serving_run(store, entry)
    # Once a turn has had a run of its own, its retry policy decides whether it is over.
    if served and not (entry.failures or own_run):
        remove_entry(workspace, store, entry, has_failed=served.status != "success")
        if entry.is_new and not is_queueing(workspace):
            detail = "Another run of the schedule crawled the source while this turn waited."
            skip_turn(workspace, store, entry.run_request, detail)
        return None
    if is_replaced:
        why = "its turn never ran; the next occurrence came first"
    elif entry.source not in crawled():
        why = "its turn never ran, and is not started again"
    elif not entry.taken_at:
        return entry
    elif entry.batch.is_started and not store.runs.begun_since(entry.source, entry.taken_at):
        entry = replace(entry, lock=None, taken_at=None)  # no run began, so no restart is used up
        store.queue.update(entry)
        return entry
    else:
        return recover(workspace, store, entry)
    remove_entry(workspace, store, entry, has_failed=not (own_run and own_run.status == "success"))
    if not served:
        log_missed_turn(workspace, entry, why)
    return None


def _is_busy(workspace: Workspace, store: Store, source: str) -> bool:
    is_queued = is_queueing(workspace) and bool(store.queue.of_source(source))
    return is_queued or store.locks.is_held(source)
