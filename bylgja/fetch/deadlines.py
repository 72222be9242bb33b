"""Ends requests at their deadline, and all requests and waits when the run stops.

A socket's timeout limits only silence, so a server that sends a byte now and then would outlast it.
Instead, one thread checks the requests in flight and shuts down the socket of any that is late.
"""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

TICK_SECONDS = 0.05


class StoppedError(Exception):
    """The run is ending."""


class Exchange:
    """The state of one request in flight, shared by its connection and the deadline thread."""

    is_aborted = False  # a socket that was shut down can look like a normal end of the body
    is_sent = False
    is_reused = False  # the connection had already carried a request
    is_public = False  # the server's address is on the public internet
    sock: socket.socket | None = None
    on_abort: Callable[[], None] | None = None

    def __init__(self, seconds: float, from_public: bool, is_wanted: Callable[[], bool]) -> None:
        self.deadline = time.monotonic() + seconds
        self.from_public = from_public
        self.is_wanted = is_wanted

    def abort(self) -> None:
        self.is_aborted = True
        if on_abort := self.on_abort:
            on_abort()
        if sock := self.sock:
            with suppress(OSError):
                # A TLS socket's own method would discard its state while another thread reads.
                socket.socket.shutdown(sock, socket.SHUT_RDWR)


class Deadlines:
    """Aborts the exchanges of one run that are late or no longer wanted."""

    def __init__(self) -> None:
        self.is_stopped = False
        self._exchanges: set[Exchange] = set()
        threading.Thread(target=self._abort_late, name="deadlines", daemon=True).start()

    def add(self, exchange: Exchange) -> None:
        self._exchanges.add(exchange)
        self.raise_if_stopped()

    def remove(self, exchange: Exchange) -> None:
        self._exchanges.discard(exchange)
        exchange.sock = None

    def raise_if_stopped(self) -> None:
        if self.is_stopped:
            raise StoppedError

    def sleep(self, seconds: float) -> None:
        """Sleep, but raise StoppedError as soon as the run stops."""
        end = time.monotonic() + seconds
        # A timed wait on an event would be simpler, but it stalls under libfaketime.
        while not self.is_stopped and (left := end - time.monotonic()) > 0:
            time.sleep(min(left, TICK_SECONDS))
        self.raise_if_stopped()

    def stop(self) -> None:
        """Abort every exchange. This takes no lock, so a signal handler may call it."""
        self.is_stopped = True
        for exchange in self._exchanges.copy():
            exchange.abort()

    def _abort_late(self) -> None:
        while not self.is_stopped:
            time.sleep(TICK_SECONDS)
            now = time.monotonic()
            for exchange in self._exchanges.copy():
                if now >= exchange.deadline or not exchange.is_wanted():
                    exchange.abort()
