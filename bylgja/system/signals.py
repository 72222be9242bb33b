"""Handles the signals that ask a process to stop: SIGTERM, SIGINT (Ctrl-C) and SIGHUP."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

_POLL_SECONDS = 0.2


def handle_stop_signals(handle: Callable[[int], None]) -> dict[signal.Signals, Any]:
    """Call `handle` with each signal's number from now on, and return the previous handlers.

    Outside the main thread, this does nothing.
    """
    numbers = [signal.SIGTERM, signal.SIGINT]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # not under nohup
        numbers.append(signal.SIGHUP)
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    return {each: signal.signal(each, lambda number, _: handle(number)) for each in numbers}


@contextmanager
def on_stop_signals(handle: Callable[[int], None]) -> Iterator[None]:
    """Call `handle` with each signal's number during the block."""
    before = handle_stop_signals(handle)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def deferred_stop_signals() -> Iterator[list[int]]:
    """Collect the signals in a list, and pass them to the previous handlers after the block."""
    caught: list[int] = []
    with on_stop_signals(caught.append):
        yield caught
    for number in dict.fromkeys(caught):
        handler = signal.getsignal(number)
        if callable(handler) and handler is not signal.default_int_handler:
            handler(number, None)


def interrupt_on_signals() -> AbstractContextManager[None]:
    """Raise KeyboardInterrupt for each of the signals, as Python does for Ctrl-C."""
    return on_stop_signals(lambda number: signal.default_int_handler(number, None))


@contextmanager
def exit_on_signals() -> Iterator[None]:
    """Raise SystemExit for a signal that would kill the process at once, so that clean-up runs.

    A handler that the program has installed is left in charge.
    """
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGTERM, signal.SIGHUP) if is_main else ()
    fatal = [each for each in numbers if signal.getsignal(each) == signal.SIG_DFL]

    def leave(number: int, _frame: object) -> None:
        for each in fatal:
            signal.signal(each, signal.SIG_IGN)  # a second one must not cut the clean-up short
        raise SystemExit(128 + number)

    try:
        for each in fatal:
            signal.signal(each, leave)
        yield
    finally:
        for each in fatal:
            signal.signal(each, signal.SIG_DFL)


class Shutdown:
    """A flag that tells a waiting process to finish cleanly."""

    def __init__(self) -> None:
        self.is_requested = False

    def pause(self, seconds: float) -> None:
        """Sleep for `seconds`, or until a shutdown is requested."""
        deadline = time.monotonic() + seconds
        while not self.is_requested and (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, _POLL_SECONDS))


@contextmanager
def shutdown_on_signals() -> Iterator[Shutdown]:
    """Yield a flag that any of the signals sets."""
    shutdown = Shutdown()

    def request(_number: int) -> None:
        shutdown.is_requested = True

    with on_stop_signals(request):
        yield shutdown
