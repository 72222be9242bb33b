"""A second process to parse detail pages in, for a run that one core cannot keep up with."""

import os
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Generic, TypeVar

from bylgja.config.source import Source
from bylgja.extract.extractor import Extractor
from bylgja.model.extraction import Reading, Unreadable
from bylgja.model.fetching import Page
from bylgja.model.processes import Peer, connect_to_parent

Ticket = TypeVar("Ticket")

_WORTH_AFTER_SECONDS = 0.3  # of parsing, which must also be this share of the run's time:
_WORTH_FROM_SHARE = 0.25
_MOST_PENDING = 32
_LARGEST_PAGE_BYTES = 1_000_000
_PATIENCE_SECONDS = 3


class SecondParser(Generic[Ticket]):
    """It only ever helps: a page that it is slow with, or dies on, is handed back unread."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._peer: Peer | None = None
        self._may_start = len(os.sched_getaffinity(0)) > 1
        self._is_ready = False
        self._began = self._heard_at = time.monotonic()
        self._parsing_seconds = 0.0
        self._outbox: SimpleQueue[Source | Page | None] = SimpleQueue()
        self._pending: deque[tuple[Ticket, Page]] = deque()

    @property
    def connections(self) -> list[Connection]:
        """What to wait on for its answers."""
        return [self._peer.connection] if self._peer and self._pending else []

    def count_parsing(self, seconds: float) -> None:
        """Tell it of time that the run's own process spent parsing."""
        self._parsing_seconds += seconds
        enough = max(_WORTH_AFTER_SECONDS, _WORTH_FROM_SHARE * (time.monotonic() - self._began))
        if self._may_start and self._parsing_seconds > enough:
            self._may_start = False
            try:
                self._peer = peer = Peer(__name__, self._source.name)
                self._outbox.put(self._source)
                threading.Thread(target=self._send, args=(peer.connection,), daemon=True).start()
            except (OSError, RuntimeError):  # no memory for a process or a thread
                self.close()

    def take(self, ticket: Ticket, page: Page) -> bool:
        """False if the caller must parse the page itself."""
        has_room = len(self._pending) < _MOST_PENDING and len(page.body) <= _LARGEST_PAGE_BYTES
        if not (self._is_ready and has_room):
            return False
        if not self._pending:
            self._heard_at = time.monotonic()
        self._pending.append((ticket, page))
        self._outbox.put(page)
        return True

    def results(self) -> Iterator[tuple[Ticket, Page, Reading | Unreadable | None]]:
        """The pages that it has read, and with None those that it never will."""
        try:
            while self._peer and self._peer.connection.poll():
                reading, self._heard_at = self._peer.connection.recv(), time.monotonic()
                if self._is_ready:
                    yield *self._pending.popleft(), reading
                self._is_ready = True
        except (EOFError, OSError):
            self.close()
        if self._pending and time.monotonic() - self._heard_at > _PATIENCE_SECONDS:
            self.close()
        while self._pending and not self._peer:
            yield *self._pending.popleft(), None

    def close(self) -> None:
        self._may_start = self._is_ready = False
        if self._peer:
            self._outbox.put(None)
            self._peer.process.kill()
            self._peer.process.wait()
            self._peer = None

    def _send(self, connection: Connection) -> None:
        """On a thread, since a send blocks for as long as the process is stuck."""
        with suppress(OSError):
            while message := self._outbox.get():
                connection.send(message)


def main() -> None:
    with suppress(EOFError, OSError), connect_to_parent() as parent:
        extractor = Extractor(parent.recv())
        parent.send(None)
        while True:
            parent.send(extractor.read_detail(parent.recv()))
