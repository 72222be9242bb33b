"""Ends a run at its deadline or on a signal, even in the middle of a pattern that never returns."""

import signal
import time
from collections.abc import Callable
from types import FrameType
from typing import Literal, TypeVar

T = TypeVar("T")

_TICK_SECONDS = 0.2
_TICKS_WHEN_STUCK = 3


class Interrupted(BaseException):
    """Raised inside a parser. Not an Exception, so that no library can swallow it."""


class Stopper:
    def __init__(self) -> None:
        self._signalled = False
        self._deadline = float("inf")
        self._parsing = False
        self._ticks = 0
        self.while_stuck: Callable[[], None] = lambda: None

    def listen(self) -> None:
        """Take over the signals of this process."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGALRM):
            signal.signal(number, self._on_signal)
        signal.setitimer(signal.ITIMER_REAL, _TICK_SECONDS, _TICK_SECONDS)

    def start(self, timeout_seconds: float) -> None:
        self._deadline = time.monotonic() + timeout_seconds

    @property
    def reason(self) -> Literal["signal", "timeout"] | None:
        if self._signalled:
            return "signal"
        return "timeout" if time.monotonic() >= self._deadline else None

    def interruptible(self, parse: Callable[..., T], *args: object) -> T:
        """Call a pure function, which raises Interrupted if the run must stop while it is stuck."""
        self._ticks = 0
        self._parsing = True
        try:
            return parse(*args)
        finally:
            self._parsing = False

    def _on_signal(self, number: int, _frame: FrameType | None) -> None:
        if number != signal.SIGALRM:
            self._signalled = True
        elif self._parsing:
            self._parsing = False  # the next tick must not break into this one
            self._ticks += 1
            if self._ticks >= _TICKS_WHEN_STUCK:
                self.while_stuck()
            if self._ticks >= _TICKS_WHEN_STUCK and self.reason:
                raise Interrupted
            self._parsing = True
