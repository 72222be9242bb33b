"""A second process that parses detail pages, for a run that one interpreter cannot keep up with.

lexbor releases the GIL while it parses but not while it matches selectors, so threads alone leave
most of a second core idle.
"""

import gc
import os
import threading
import time
from contextlib import suppress

from bylgja.config.source import Source
from bylgja.extract.extractor import Extractor
from bylgja.model.extraction import Reading, Unreadable
from bylgja.model.fetching import Page
from bylgja.system.processes import Peer, connect_to_parent

STARTS_AFTER_PAGES = 50
STARTS_FROM_LOAD = 0.5  # The fraction of a core that the run has used since its first page.
PATIENCE_SECONDS = 3
_MOST_PAGES_SENT = 16
_BUSY_FROM_PAGES = 8
_LARGEST_PAGE_BYTES = 1_000_000


class SecondParser:
    """Any thread may use it. If the process dies or is slow, the run goes on without it."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._peer: Peer | None = None
        self._may_start = len(os.sched_getaffinity(0)) > 1
        self._is_ready = False
        self._pages = 0
        self._began = self._cpu_at_beginning = 0.0
        self._slots = threading.Semaphore(_MOST_PAGES_SENT)
        self._waiting: set[int] = set()  # The threads that are waiting for an answer.
        self._sending = threading.Lock()
        self._last_answer = threading.Lock()  # Held until the last page sent has its answer.

    @property
    def is_busy(self) -> bool:
        """Whether it has enough pages queued to go on while the caller parses one itself."""
        return len(self._waiting) >= _BUSY_FROM_PAGES

    def read(self, page: Page) -> Reading | Unreadable | None:
        """Return what the process read from the page, or None if the caller must parse it."""
        if self._may_start:
            self._start_if_loaded()
        if len(page.body) > _LARGEST_PAGE_BYTES or not self._slots.acquire(blocking=False):
            return None
        self._waiting.add(threading.get_ident())
        try:
            return self._exchange(self._peer, page) if self._peer and self._is_ready else None
        finally:
            self._waiting.discard(threading.get_ident())
            self._slots.release()

    def close(self) -> None:
        self._may_start = False
        if peer := self._peer:
            self._give_up(peer)
            for _ in range(_MOST_PAGES_SENT):  # No thread may still be using the connection.
                self._slots.acquire()
            peer.kill()

    def _start_if_loaded(self) -> None:
        """The process is tied to the calling thread, which must live as long as the run."""
        with self._sending:
            self._pages += 1
            if self._pages == 1:
                self._began, self._cpu_at_beginning = time.monotonic(), time.process_time()
            cpu_seconds = time.process_time() - self._cpu_at_beginning
            is_loaded = cpu_seconds >= STARTS_FROM_LOAD * (time.monotonic() - self._began)
            if not (self._may_start and is_loaded and self._pages >= STARTS_AFTER_PAGES):
                return
            self._may_start = False
        with self._slots, suppress(EOFError, OSError):  # There may be no memory for a process.
            self._peer = Peer(__name__, self._source.name)
            self._peer.connection.send(self._source)
            self._is_ready = self._peer.connection.recv()

    def _exchange(self, peer: Peer, page: Page) -> Reading | Unreadable | None:
        """Answers come in the order of the pages, so each thread waits for the one before it."""
        own_answer = threading.Lock()
        with own_answer:
            with self._sending, suppress(OSError):
                previous_answer, self._last_answer = self._last_answer, own_answer
                peer.connection.send(page)
            with previous_answer:
                with suppress(EOFError, OSError):
                    if self._is_ready and peer.connection.poll(PATIENCE_SECONDS):
                        reading: Reading | Unreadable = peer.connection.recv()
                        return reading
                self._give_up(peer)  # Before the next thread can take a late answer for its own.
                return None

    def _give_up(self, peer: Peer) -> None:
        self._is_ready = False
        peer.process.kill()  # This also wakes every thread that is waiting for it.


def main() -> None:
    with suppress(EOFError, OSError), connect_to_parent() as parent:
        extractor = Extractor(parent.recv())
        gc.freeze()
        parent.send(True)
        while True:
            parent.send(extractor.read_detail(parent.recv()))
