"""Slots: numbered locks that limit how many scheduled runs, and browsers, are at work at once.

A slot ends with the process that holds it, so neither a kill nor a reboot can leak one.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Literal

from bylgja.config.workspace import Workspace
from bylgja.store.store import Store, open_store

SlotKind = Literal["slot", "browser"]


class NoBrowserSlotError(Exception):
    """The run has turned out to need a browser, and other runs have all of them."""


def take_slot(store: Store, kind: SlotKind, limit: int, held: ExitStack) -> str | None:
    """Hold a slot until `held` is closed. Return its lock's name, or None if none is free."""
    for number in range(limit):
        name = f"{kind}:{number}"
        if lock := store.locks.acquire(name):
            held.enter_context(lock)
            return name
    return None


def has_free_slot(store: Store, kind: SlotKind, limit: int) -> bool:
    return not all(store.locks.is_held(f"{kind}:{number}") for number in range(limit))


def is_run_slot(lock: str | None) -> bool:
    return lock is not None and lock.startswith("slot:")


@contextmanager
def browser_slot_on_demand(workspace: Workspace, limit: int | None) -> Iterator[Callable[[], None]]:
    """Yield a function to call before a browser starts. With a `limit` of None it does nothing.

    The function raises NoBrowserSlotError, or holds a slot until the block ends. Any thread may
    call it, but only one at a time.
    """
    if limit is None:
        yield lambda: None
        return
    from concurrent.futures import ThreadPoolExecutor

    held = ExitStack()

    def take() -> None:
        if not take_slot(held.enter_context(open_store(workspace)), "browser", limit, held):
            raise NoBrowserSlotError

    # A store must be opened and closed in one thread, and the threads that fetch come and go.
    with ThreadPoolExecutor(1) as thread:
        try:
            yield lambda: thread.submit(take).result()
        finally:
            thread.submit(held.close).result()
