"""Ends waits and exchanges: at their deadline, or all at once when the run stops.

A socket's own timeout bounds only silence, so a server that drips bytes would outlast it. Here one
thread looks over all exchanges and shuts the socket of any that is late.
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
    """One request on the wire, as its connection and the watch both see it."""

    def __init__(self, seconds: float, from_public: bool, is_wanted: Callable[[], bool]) -> None:
        self.deadline = time.monotonic() + seconds
        self.from_public = from_public
        self.is_wanted = is_wanted
        self.is_cut = False  # a shut socket can look like a clean end, so this decides
        self.is_sent = False
        self.is_reused = False
        self.is_public = False
        self._socket: socket.socket | None = None
        self._duplicate: socket.socket | None = None

    def use(self, sock: socket.socket) -> None:
        self._socket = sock
        if self.is_cut:
            raise TimeoutError

    def use_new(self, sock: socket.socket) -> None:
        """TLS is about to take the descriptor from `sock`, so hold on to a duplicate."""
        self._duplicate = sock.dup()
        self.use(self._duplicate)

    def cut(self) -> None:
        self.is_cut = True
        if sock := self._socket:
            with suppress(OSError):
                # Not the TLS socket's own method, which would drop its state under the reader.
                socket.socket.shutdown(sock, socket.SHUT_RDWR)

    def end(self) -> None:
        self._socket = None
        if self._duplicate:
            self._duplicate.close()


class Watch:
    def __init__(self) -> None:
        self.is_stopped = False
        self._exchanges: set[Exchange] = set()
        threading.Thread(target=self._patrol, name="deadlines", daemon=True).start()

    def begin(self, exchange: Exchange) -> None:
        self._exchanges.add(exchange)
        self.check()

    def end(self, exchange: Exchange) -> None:
        self._exchanges.discard(exchange)
        exchange.end()

    def check(self) -> None:
        if self.is_stopped:
            raise StoppedError

    def sleep(self, seconds: float) -> None:
        """Raises StoppedError. In slices, since a timed wait on an event stalls under faketime."""
        end = time.monotonic() + seconds
        while not self.is_stopped and (left := end - time.monotonic()) > 0:
            time.sleep(min(left, TICK_SECONDS))
        self.check()

    def stop(self) -> None:
        """Takes no lock, so a signal handler may call it."""
        self.is_stopped = True
        for exchange in self._exchanges.copy():
            exchange.cut()

    def _patrol(self) -> None:
        while not self.is_stopped:
            time.sleep(TICK_SECONDS)
            now = time.monotonic()
            for exchange in self._exchanges.copy():
                if now >= exchange.deadline or not exchange.is_wanted():
                    exchange.cut()
