"""The signals that ask a process to stop: SIGTERM, Ctrl-C and a hang-up."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def on_stop_signals(handle: Callable[[int], None]) -> Iterator[None]:
    """Within the block, they call `handle` with their number. Only the main thread hears them."""
    numbers = [signal.SIGTERM, signal.SIGINT]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # not under nohup
        numbers.append(signal.SIGHUP)
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    before = {each: signal.signal(each, lambda number, _: handle(number)) for each in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def deferred_stop_signals() -> Iterator[list[int]]:
    """Collect them, and after the block pass them to the handlers that the caller had installed."""
    caught: list[int] = []
    with on_stop_signals(caught.append):
        yield caught
    for number in dict.fromkeys(caught):
        handler = signal.getsignal(number)
        if callable(handler) and handler is not signal.default_int_handler:
            handler(number, None)
