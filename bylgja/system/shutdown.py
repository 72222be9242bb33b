"""Lets a process that waits for its next run end cleanly."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from bylgja.system.signals import on_stop_signals

_NAP_SECONDS = 0.2


class Stop:
    def __init__(self) -> None:
        self.is_requested = False

    def pause(self, seconds: float) -> None:
        """Sleep, but no longer than until a stop is requested."""
        deadline = time.monotonic() + seconds
        while not self.is_requested and (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, _NAP_SECONDS))


@contextmanager
def stop_on_signals() -> Iterator[Stop]:
    """For the main thread. Within the block, SIGTERM, Ctrl-C and a hang-up request the stop."""
    stop = Stop()

    def request(_number: int) -> None:
        stop.is_requested = True

    with on_stop_signals(request):
        yield stop
