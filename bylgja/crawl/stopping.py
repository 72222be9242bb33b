"""Ends a run at its deadline or on a signal, even in the middle of a pattern that never returns.

A pattern that is running blocks every other thread, so only a signal can break into it. The
handlers here only set a flag or raise an exception.
"""

import signal
import time
from collections.abc import Callable
from types import FrameType
from typing import Literal, TypeVar

from bylgja.system.signals import handle_stop_signals

T = TypeVar("T")

_TICK_SECONDS = 0.2
_TICKS_WHEN_STUCK = 3
STUCK_SECONDS = _TICK_SECONDS * _TICKS_WHEN_STUCK


class Interrupted(BaseException):
    """Raised inside a stuck parser. It is not an Exception, so that no library swallows it."""


class _SlowParse(BaseException):
    """Raised inside a slow parser, which is started again once the run has saved its work."""


class Stopper:
    def __init__(self) -> None:
        self._signalled = False
        self._deadline = float("inf")
        self._is_parsing = self._may_restart = False
        self._ticks = 0
        self._save_work: Callable[[], None] = lambda: None
        self._has_work: Callable[[], bool] = lambda: False

    def listen(self) -> None:
        """Install the signal handlers of this process."""
        handle_stop_signals(self._on_stop_signal)
        signal.signal(signal.SIGALRM, self._on_tick)
        signal.setitimer(signal.ITIMER_REAL, _TICK_SECONDS, _TICK_SECONDS)

    def start(self, timeout_seconds: float) -> None:
        self._deadline = time.monotonic() + timeout_seconds

    def before_slow_parse(self, save_work: Callable[[], None], only_if: Callable[[], bool]) -> None:
        """Have `interruptible` call `save_work` when a parser turns out to be slow."""
        self._save_work, self._has_work = save_work, only_if

    def seconds_left(self) -> float:
        return 0 if self._signalled else self._deadline - time.monotonic()

    @property
    def reason(self) -> Literal["signal", "timeout"] | None:
        """Why the run must stop, or None if it may go on."""
        if self._signalled:
            return "signal"
        return "timeout" if time.monotonic() >= self._deadline else None

    def interruptible(self, parse: Callable[..., T], *args: object) -> T:
        """Call a pure function. Raise Interrupted if it is stuck when the run must stop.

        If it is slow while the run has unsaved work, it is abandoned, the work is saved, and it is
        called once more.
        """
        try:
            return self._call(parse, args, may_restart=True)
        except _SlowParse:
            pass
        self._save_work()
        return self._call(parse, args, may_restart=False)

    def interruptible_once(self, parse: Callable[..., T], *args: object) -> T:
        """Do `interruptible` for a function that cannot be called again."""
        return self._call(parse, args, may_restart=False)

    def _call(self, parse: Callable[..., T], args: tuple[object, ...], may_restart: bool) -> T:
        self._ticks, self._may_restart = 0, may_restart
        self._is_parsing = True
        try:
            return parse(*args)
        finally:
            self._is_parsing = False

    def _on_stop_signal(self, _number: int) -> None:
        self._signalled = True

    def _on_tick(self, _number: int, frame: FrameType | None) -> None:
        self._ticks += 1
        if not self._is_parsing or self._ticks < _TICKS_WHEN_STUCK:
            return
        # The flag is cleared here because the exception may land on the line that would clear it.
        if self.reason:
            self._is_parsing = False
            raise Interrupted
        if self._may_restart and self._has_work() and _is_in_own_code(frame):
            self._is_parsing = False
            raise _SlowParse


def _is_in_own_code(frame: FrameType | None) -> bool:
    """A library that is abandoned halfway through an import or a cache may not work again."""
    while frame and frame.f_globals.get("__name__") == "re":
        frame = frame.f_back
    return bool(frame and frame.f_globals.get("__name__", "").startswith("bylgja."))
