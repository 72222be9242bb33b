"""A second process to parse detail pages in, for a run that one core cannot keep up with."""

import gc
import os
import select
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
from bylgja.system.processes import Peer, connect_to_parent

Ticket = TypeVar("Ticket")

_WORTH_AFTER_PAGES = 50
_WORTH_FROM_SHARE = 0.25  # of a core, spent on parsing since the run began
_PAGES_A_MESSAGE = 8
# Enough to keep it busy while the run commits.
_MOST_PENDING = 128
_MOST_PENDING_BYTES = 4_000_000
_LARGEST_PAGE_BYTES = 1_000_000
_PATIENCE_SECONDS = 3


class SecondParser(Generic[Ticket]):
    """It only ever helps: a page that it is slow with, or dies on, is handed back unread."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._peer: Peer | None = None
        self._answers = select.poll()
        self._may_start = len(os.sched_getaffinity(0)) > 1
        self._is_ready = False
        self._began = self._heard_at = time.monotonic()
        self._parsed_pages, self._parsing_seconds = 0, 0.0
        self._unsent: list[Page] = []
        self._outbox: SimpleQueue[Source | list[Page] | None] = SimpleQueue()
        self._pending: deque[tuple[Ticket, Page]] = deque()
        self._pending_bytes = 0

    @property
    def descriptor(self) -> int | None:
        """What to wait on, while it owes an answer."""
        return self._peer.connection.fileno() if self._peer and self._pending else None

    def count_parsing(self, seconds: float) -> None:
        """Tell it of a page that the run's own process has parsed, in so much CPU time."""
        self._parsed_pages += 1
        self._parsing_seconds += seconds
        if self._may_start and self._parsed_pages >= _WORTH_AFTER_PAGES:
            share = self._parsing_seconds / (time.monotonic() - self._began)
            if share > _WORTH_FROM_SHARE:
                self._start()

    def take(self, ticket: Ticket, page: Page) -> bool:
        """False if the caller must parse the page itself."""
        is_full = len(self._pending) >= _MOST_PENDING or self._pending_bytes >= _MOST_PENDING_BYTES
        if not self._is_ready or is_full or len(page.body) > _LARGEST_PAGE_BYTES:
            return False
        if not self._pending:
            self._heard_at = time.monotonic()
        self._pending.append((ticket, page))
        self._pending_bytes += len(page.body)
        self._unsent.append(page)
        if len(self._unsent) == _PAGES_A_MESSAGE:
            self._flush()
        return True

    def results(self) -> Iterator[tuple[Ticket, Page, Reading | Unreadable | None]]:
        """The pages that it has read, and with None those that it never will."""
        if self._unsent and len(self._pending) - len(self._unsent) < _PAGES_A_MESSAGE:
            self._flush()  # it is running out of work
        try:
            while self._peer and self._answers.poll(0):
                readings = self._peer.connection.recv()
                self._heard_at, self._is_ready = time.monotonic(), True
                for reading in readings:
                    yield *self._oldest(), reading
        except (EOFError, OSError):
            self.close()
        if self._pending and time.monotonic() - self._heard_at > _PATIENCE_SECONDS:
            self.close()
        while self._pending and not self._peer:
            yield *self._oldest(), None

    def close(self) -> None:
        self._may_start = self._is_ready = False
        if self._peer:
            self._outbox.put(None)
            self._peer.process.kill()
            self._peer.process.wait()
            self._peer = None

    def _start(self) -> None:
        self._may_start = False
        try:
            self._peer = peer = Peer(__name__, self._source.name)
            self._answers.register(peer.connection, select.POLLIN)
            self._outbox.put(self._source)
            threading.Thread(target=self._send, args=(peer.connection,), daemon=True).start()
        except (OSError, RuntimeError):  # no memory for a process or a thread
            self.close()

    def _oldest(self) -> tuple[Ticket, Page]:
        ticket, page = self._pending.popleft()
        self._pending_bytes -= len(page.body)
        return ticket, page

    def _flush(self) -> None:
        self._outbox.put(self._unsent)
        self._unsent = []

    def _send(self, connection: Connection) -> None:
        """On a thread, since a send blocks for as long as the process is stuck."""
        with suppress(OSError):
            while message := self._outbox.get():
                connection.send(message)


def main() -> None:
    with suppress(EOFError, OSError), connect_to_parent() as parent:
        extractor = Extractor(parent.recv())
        gc.freeze()
        parent.send([])
        while True:
            parent.send([extractor.read_detail(page) for page in parent.recv()])
