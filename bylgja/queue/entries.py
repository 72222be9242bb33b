"""Puts runs in the queue, lists them, and takes them out again."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from uuid import uuid4

from bylgja.config.catalog import heading
from bylgja.config.workspace import Workspace
from bylgja.model import clock
from bylgja.model.queue import QueueEntry, Receipt, Terms
from bylgja.model.runs import RunRequest
from bylgja.queue.broker import Broker, BrokerError
from bylgja.queue.rules import rank_of
from bylgja.queue.state import is_running, waiting_entries
from bylgja.schedule.log import log_event
from bylgja.schedule.pings import ping_schedule
from bylgja.store.store import Store, open_store


@dataclass(frozen=True, slots=True)
class Queued:
    receipts: tuple[Receipt, ...]
    has_workers: bool


def enqueue(workspace: Workspace, run_requests: Sequence[RunRequest]) -> Queued:
    """Hand the orders to the workers. If a server is down at the outset, nothing is queued."""
    has_workers = bool(Broker.of(workspace).workers())
    with open_store(workspace) as store:
        receipts = add_entries(workspace, store, run_requests, Terms(str(uuid4())))
    wake_workers(workspace, receipts)
    return Queued(tuple(receipts), has_workers)


def add_entries(
    workspace: Workspace,
    store: Store,
    run_requests: Sequence[RunRequest],
    terms: Terms,
    *,
    is_batch_failed: bool = False,
) -> list[Receipt]:
    """A source that is waiting gets no second entry, but the higher of the two priorities."""
    receipts, now = [], clock.now()
    with store.transaction():
        waiting = waiting_entries(store)
        for run_request in run_requests:
            source = heading(workspace, run_request.source)
            priority = run_request.priority or source.priority
            if first := waiting.get(run_request.source):
                entry = replace(first, priority=min(first.priority, priority, key=rank_of))
                store.queue.update(entry)
            else:
                entry = QueueEntry(run_request, terms, priority, source.org or None, now, now)
                entry = store.queue.add(replace(entry, is_batch_failed=is_batch_failed))
            waiting[run_request.source] = entry
            receipts.append(Receipt(entry, is_new=first is None))
    return receipts


def wake_workers(workspace: Workspace, receipts: Iterable[Receipt]) -> None:
    try:
        Broker.of(workspace).wake(sum(receipt.is_new for receipt in receipts))
    except BrokerError as error:
        raise BrokerError(f"{error} The runs stay queued, and start once it is back.") from None


def list_entries(workspace: Workspace) -> list[QueueEntry]:
    """The oldest first. One whose worker has died is shown as waiting, which it is."""
    with open_store(workspace, create=False) as store:
        return [
            entry if is_running(store, entry) else replace(entry, worker=None, taken_at=None)
            for entry in store.queue.entries()
        ]


def clear_queue(workspace: Workspace) -> list[QueueEntry]:
    """Remove every entry that no worker is running, and return those."""
    with open_store(workspace, create=False) as store:
        if not store.exists:
            return []
        with store.transaction():
            entries = [entry for entry in store.queue.entries() if not is_running(store, entry)]
            verdicts = [drop(workspace, store, entry, "the queue was cleared") for entry in entries]
    for entry, verdict in zip(entries, verdicts, strict=True):
        tell_verdict(workspace, entry, verdict)
    return entries


def drop(workspace: Workspace, store: Store, entry: QueueEntry, why: str) -> bool | None:
    """Give it up, with a trace. Returns its batch's verdict, if it was the last."""
    log_event(workspace, "dropped", entry.source, schedule=entry.run_request.schedule, detail=why)
    return store.queue.remove(entry, has_failed=True)


def tell_verdict(workspace: Workspace, entry: QueueEntry, verdict: bool | None) -> None:
    """Ping for a batch that is over. It may take seconds, so call it outside a transaction."""
    if verdict is not None and (schedule := entry.run_request.schedule):
        ping_schedule(workspace, schedule, entry.terms.ping_url, "success" if verdict else "fail")
