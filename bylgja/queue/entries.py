"""The life of a queue entry: it is added, taken, attempted, and then retried or removed.

Workers and `schedule run` both go through `take`, `settle` and `recover`.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from datetime import timedelta
from uuid import uuid4

from bylgja.config.catalog import heading
from bylgja.config.workspace import Workspace
from bylgja.model import clock
from bylgja.model.errors import StorageError
from bylgja.model.runs import Run, RunRequest
from bylgja.model.schedules import Batch, QueueEntry, Receipt, RetryPolicy
from bylgja.queue.broker import Broker, BrokerError
from bylgja.queue.rules import after_attempt, is_loss, rank_of, unreported_run
from bylgja.schedule.events import log_event
from bylgja.schedule.state import is_owned, log_missed_turn, remove_entry
from bylgja.store.store import Store, open_store


def enqueue(workspace: Workspace, run_requests: Sequence[RunRequest]) -> tuple[list[Receipt], bool]:
    """Queue the runs, and return their receipts and whether any worker is running.

    If a server is down at the start, nothing is queued.
    """
    has_workers = bool(Broker.of(workspace).workers())
    with open_store(workspace) as store:
        receipts = add_entries(workspace, store, run_requests, Batch(str(uuid4())), RetryPolicy())
    wake_workers(workspace, receipts)
    return receipts, has_workers


def new_entry(
    workspace: Workspace,
    run_request: RunRequest,
    batch: Batch,
    retry_policy: RetryPolicy,
    delay_seconds: float = 0,
) -> QueueEntry:
    """Return an entry that is due after the delay, without storing it."""
    source, now = heading(workspace, run_request.source), clock.now()
    return QueueEntry(
        run_request,
        batch,
        retry_policy,
        priority=run_request.priority or source.priority,
        org=source.org or None,
        queued_at=now,
        due_at=now + timedelta(seconds=delay_seconds),
        needs_browser=source.needs_browser,
    )


def add_entries(
    workspace: Workspace,
    store: Store,
    run_requests: Sequence[RunRequest],
    batch: Batch,
    retry_policy: RetryPolicy,
    *,
    delay_seconds: float = 0,
    is_batch_failed: bool = False,
) -> list[Receipt]:
    """Add entries for the workers. A source that is already waiting only gains priority."""
    receipts = []
    with store.transaction():
        waiting = waiting_entries(store)
        for run_request in run_requests:
            entry = new_entry(workspace, run_request, batch, retry_policy, delay_seconds)
            if first := waiting.get(entry.source):
                entry = replace(first, priority=min(first.priority, entry.priority, key=rank_of))
                store.queue.update(entry)
            else:
                entry = store.queue.add(replace(entry, is_batch_failed=is_batch_failed))
            waiting[entry.source] = entry
            receipts.append(Receipt(entry, is_new=first is None))
    return receipts


def wake_workers(workspace: Workspace, receipts: Iterable[Receipt]) -> None:
    try:
        Broker.of(workspace).wake(sum(receipt.is_new for receipt in receipts))
    except BrokerError as error:
        raise BrokerError(f"{error} The runs stay queued, and start once it is back.") from None


def take(store: Store, entry: QueueEntry, lock: str, worker: str | None = None) -> QueueEntry:
    """Record that the holder of `lock` is beginning an attempt."""
    entry = replace(entry, lock=lock, worker=worker, taken_at=clock.now())
    with _storage_errors(entry):
        store.queue.update(entry)
    return entry


def attempt(
    workspace: Workspace,
    store: Store,
    entries: Sequence[QueueEntry],
    crawl: Callable[[list[RunRequest]], list[Run]],
) -> tuple[list[Run], list[QueueEntry]]:
    """Run taken entries of different sources. Return the runs, and the entries that wait again."""
    runs = crawl([entry.run_request for entry in entries])
    by_source = {run.source: run for run in runs}
    settled = [settle(workspace, store, entry, by_source.get(entry.source)) for entry in entries]
    return runs, [entry for entry in settled if entry]


def recover(workspace: Workspace, store: Store, entry: QueueEntry) -> QueueEntry | None:
    """Settle the attempt of a process that died. Return the entry if it waits again."""
    run = finished_run(store, entry)
    return settle(workspace, store, replace(entry, lock=None), run, has_died=True)


def settle(
    workspace: Workspace,
    store: Store,
    entry: QueueEntry,
    run: Run | None,
    *,
    has_died: bool = False,
) -> QueueEntry | None:
    """Store what `after_attempt` decides. Return the entry if it waits again."""
    again = after_attempt(entry, run, clock.now(), has_died=has_died)
    is_lost = is_loss(entry, run, has_died=has_died)
    with _storage_errors(entry), store.transaction():
        if again and (is_lost or not _has_duplicate(store, entry)):
            store.queue.update(again)
        else:
            has_failed = again is not None or run is None or run.status != "success"
            again = None
            remove_entry(workspace, store, entry, has_failed=has_failed)
    if is_lost and not again and entry.is_turn:
        log_missed_turn(workspace, entry, "its turn never ran, and is not started again")
    elif is_lost and not again and not entry.is_local:
        _log_drop(workspace, entry, f"the worker that ran it was lost {entry.losses + 1} times")
    return again


def _has_duplicate(store: Store, entry: QueueEntry) -> bool:
    """Return whether the same run was queued again while a worker was running this entry."""
    others = () if entry.is_local else store.queue.of_source(entry.source)
    return any(each.id != entry.id and each.run_request == entry.run_request for each in others)


def _storage_errors(entry: QueueEntry) -> AbstractContextManager[None]:
    """Ignore storage errors for a local entry, so that its run goes ahead and is reported.

    The run itself reports a failing database, and `recover` puts the entry right later.
    """
    return suppress(StorageError) if entry.is_local else nullcontext()


def cancel(workspace: Workspace, store: Store, entry: QueueEntry, why: str) -> None:
    """Remove a workers' entry without running it."""
    _log_drop(workspace, entry, why)
    remove_entry(workspace, store, entry, has_failed=True)


def clear_queue(workspace: Workspace) -> list[QueueEntry]:
    """Remove and return the workers' entries that are not running."""
    with open_store(workspace, create=False) as store:
        if not store.exists:
            return []
        with store.transaction():
            entries = [entry for entry in store.queue.entries() if not is_running(store, entry)]
            for entry in entries:
                remove_entry(workspace, store, entry, has_failed=True)
    for entry in entries:
        _log_drop(workspace, entry, "the queue was cleared")
    return entries


def _log_drop(workspace: Workspace, entry: QueueEntry, why: str) -> None:
    log_event(workspace, "dropped", entry.source, schedule=entry.run_request.schedule, detail=why)


def list_entries(workspace: Workspace) -> list[QueueEntry]:
    """Return the workers' entries, oldest first. One whose worker died is shown as waiting."""
    with open_store(workspace, create=False) as store:
        return [
            entry if is_running(store, entry) else replace(entry, worker=None, taken_at=None)
            for entry in store.queue.entries()
        ]


def waiting_entries(store: Store) -> dict[str, QueueEntry]:
    """Return the workers' entries that have yet to run, lost ones included, by source."""
    return {
        entry.source: entry
        for entry in store.queue.entries()
        if not (is_running(store, entry) or finished_run(store, entry))
    }


def finished_run(store: Store, entry: QueueEntry) -> Run | None:
    """Return the run that finished the entry's current attempt, if there is one."""
    if entry.taken_at is None:
        return None
    return unreported_run(entry, store.runs.begun_since(entry.source, entry.taken_at))


def is_running(store: Store, entry: QueueEntry) -> bool:
    return entry.taken_at is not None and is_owned(store, entry)


def is_free(store: Store, source: str) -> bool:
    """Return whether neither a worker nor any other crawl is busy with the source."""
    return not (store.locks.is_held(worker_lock_name(source)) or store.locks.is_held(source))


def worker_lock_name(source: str) -> str:
    """Return the name of the lock that a worker holds while it has an entry of the source."""
    return f"queue:{source}"
