"""What the locks say of the queue's entries."""

from bylgja.model.queue import QueueEntry, taker_lock_name
from bylgja.queue.rules import run_that_served
from bylgja.store.store import Store


def is_running(store: Store, entry: QueueEntry) -> bool:
    return entry.taken_at is not None and store.locks.is_held(taker_lock_name(entry.source))


def is_free(store: Store, source: str) -> bool:
    """Whether neither a worker nor any other crawl has the source."""
    return not (store.locks.is_held(taker_lock_name(source)) or store.locks.is_held(source))


def waiting_entries(store: Store) -> dict[str, QueueEntry]:
    """By source, those whose run is still to start, as it is again once its worker has died."""
    return {entry.source: entry for entry in store.queue.entries() if _is_waiting(store, entry)}


def _is_waiting(store: Store, entry: QueueEntry) -> bool:
    if entry.taken_at is None:
        return True
    runs = store.runs.recent(entry.source, since=entry.taken_at)
    return not (is_running(store, entry) or run_that_served(entry, runs))
