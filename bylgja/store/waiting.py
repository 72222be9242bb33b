"""How long a statement waits for a database that another connection has locked."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

LONGEST_WAIT_SECONDS = 120.0
# A run that has reached its timeout must still be able to commit behind other runs.
_GRACE_SECONDS = 3.0
_LAST_WAIT_SECONDS = 0.2


@dataclass(slots=True)
class _Limit:
    seconds_left: Callable[[], float]
    has_given_up: bool = False


_limit: ContextVar[_Limit | None] = ContextVar("limit", default=None)


@contextmanager
def waits_limited_by(seconds_left: Callable[[], float]) -> Iterator[None]:
    """End this thread's waits when its time is up. Once one has failed, wait no more."""
    token = _limit.set(_Limit(seconds_left))
    try:
        yield
    finally:
        _limit.reset(token)


def waits_limited_to(seconds: float) -> AbstractContextManager[None]:
    """Do `waits_limited_by` for a time that starts now."""
    deadline = time.monotonic() + seconds
    return waits_limited_by(lambda: deadline - time.monotonic())


@contextmanager
def without_waiting() -> Iterator[None]:
    """Wait only for a moment, because another process has just waited in vain."""
    with waits_limited_to(0):
        note_given_up()
        yield


def longest_wait_seconds() -> float:
    """Return how much longer a statement may wait from now."""
    if not (limit := _limit.get()):
        return LONGEST_WAIT_SECONDS
    if limit.has_given_up:
        return _LAST_WAIT_SECONDS
    return min(LONGEST_WAIT_SECONDS, max(limit.seconds_left(), _GRACE_SECONDS))


def note_given_up() -> None:
    if limit := _limit.get():
        limit.has_given_up = True
