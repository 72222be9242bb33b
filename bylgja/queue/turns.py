"""Local entries: the runs that a `schedule run` process carries out itself.

Those of a claimed occurrence are called turns. If a turn's process is gone, the watchdog starts
another process for it.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from uuid import uuid4

from bylgja.config.workspace import Workspace
from bylgja.crawl.sources import fitted
from bylgja.model import clock
from bylgja.model.schedules import Batch, QueueEntry, Schedule
from bylgja.queue.broker import is_queueing
from bylgja.queue.entries import finished_run, new_entry, recover
from bylgja.schedule.state import has_begun, is_owned, is_served, log_missed_turn
from bylgja.schedule.targets import plan_of
from bylgja.store.store import Store


@contextmanager
def owner_lock(store: Store, schedule: Schedule) -> Iterator[str]:
    """Hold a lock that shows this process to be alive, and yield its name for its entries."""
    for number in count():
        name = f"schedule:{schedule.name}:{number}"
        if lock := store.locks.acquire(name, f"process {os.getpid()}"):
            with lock:
                # Names are reused, so an earlier holder's entries would seem to be owned.
                with store.transaction():
                    for entry in store.queue.local_entries(schedule.name):
                        if entry.lock == name:
                            store.queue.update(replace(entry, lock=None))
                yield name
            return


def add_local_entries(
    workspace: Workspace,
    store: Store,
    schedule: Schedule,
    sources: Sequence[str],
    lock: str,
    *,
    is_claimed: bool,
) -> list[QueueEntry]:
    """Store an entry for each source, owned by the holder of `lock`."""
    batch, entries = Batch(str(uuid4()), is_claimed=is_claimed), []
    with store.transaction():
        blocked = _waiting_sources(store, schedule) if is_claimed else set()
        for source in sources:
            run_request = fitted(workspace, schedule.run_request(source))
            entry = new_entry(workspace, run_request, batch, schedule.retry_policy())
            if source in blocked:  # at most one run waits, so this one gets no turn
                run_request = replace(run_request, wait=False)
                entry = replace(entry, run_request=run_request, batch=Batch(batch.id))
            entries.append(store.queue.add(replace(entry, is_local=True, lock=lock)))
    return entries


def _waiting_sources(store: Store, schedule: Schedule) -> set[str]:
    """Return the sources for which, under `overlap: wait`, an earlier turn is still waiting."""
    earlier = store.queue.local_entries(schedule.name) if schedule.overlap == "wait" else ()
    return {
        entry.source
        for entry in earlier
        if entry.is_turn and is_owned(store, entry) and not has_begun(store, entry)
    }


def orphaned_turns(workspace: Workspace, store: Store, schedule: Schedule) -> list[QueueEntry]:
    """Settle the local entries that no process owns, and return the turns that can start now."""
    ready = []
    with store.transaction():
        entries = store.queue.local_entries(schedule.name)
        newest = {entry.source: entry.id for entry in entries if entry.is_turn}
        for entry in entries:
            if is_owned(store, entry):
                continue
            turn = _settle_orphan(workspace, store, schedule, entry, newest.get(entry.source))
            # A restart would be wasted on a source that is busy.
            if turn and turn.due_at <= clock.now() and not _is_busy(workspace, store, turn.source):
                ready.append(turn)
    return ready


def adopt(
    workspace: Workspace, store: Store, schedule: Schedule, turn: QueueEntry, lock: str
) -> QueueEntry:
    """Give an orphaned turn to the holder of `lock`, with the schedule's present options."""
    run_request = fitted(workspace, schedule.run_request(turn.source))
    turn = replace(turn, run_request=run_request, retry_policy=schedule.retry_policy(), lock=lock)
    store.queue.update(turn)
    return turn


def _settle_orphan(
    workspace: Workspace, store: Store, schedule: Schedule, entry: QueueEntry, newest: int | None
) -> QueueEntry | None:
    """Return the entry if it still has to run. `newest` is the id of its source's latest turn."""
    # Once a turn has had a run of its own, its retry policy decides whether it is over.
    has_run = entry.failures > 0 or finished_run(store, entry) is not None
    if not entry.is_turn or (not has_run and is_served(store, entry)):
        store.queue.remove(entry)
        return None
    if entry.id != newest:
        why = "its turn never ran; the next occurrence came first"
    elif not (schedule.enabled and entry.source in plan_of(workspace, store, schedule).sources):
        why = "its turn never ran, and is not started again"
    else:
        return recover(workspace, store, entry) if entry.taken_at else entry
    store.queue.remove(entry)
    if not is_served(store, entry):
        log_missed_turn(workspace, entry, why)
    return None


def _is_busy(workspace: Workspace, store: Store, source: str) -> bool:
    is_queued = is_queueing(workspace) and bool(store.queue.of_source(source))
    return is_queued or store.locks.is_held(source)
