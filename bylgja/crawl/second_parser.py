"""A second process that parses detail pages, for a run that one interpreter cannot keep up with.

lexbor releases the GIL while it parses but not while it matches selectors, so threads alone leave
most of a second core idle.
"""

import gc
import os
import select
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import replace
from multiprocessing.reduction import recv_handle, send_handle
from typing import Any, BinaryIO

from bylgja.config.source import Source
from bylgja.extract.extractor import TOO_BIG, Extractor
from bylgja.model.extraction import Reading, Unreadable
from bylgja.model.fetching import Page
from bylgja.system.processes import Peer, connect_to_parent
from bylgja.system.tuning import cap_memory, confine_threads, current_core, tune_memory

STARTS_AFTER_PAGES = 50
STARTS_AFTER_PAGES_OF_LONG_RUN = 10  # It takes a while to load, so a long run starts it sooner.
LONG_RUN_BACKLOG = 100
STARTS_FROM_LOAD = 0.5  # The fraction of a core that the run has used since its first page.
PATIENCE_SECONDS = 3
_MOST_PAGES_AHEAD = 96
_RING_BYTES = 10_000_000
_PAGES_AN_ANSWER = 8
_LARGEST_PAGE_BYTES = 1_200_000
_MOST_GROWTH_BYTES = 150_000_000


class SecondParser:
    """Any thread may `offer` a page, and the main thread collects the readings.

    If the process dies or is slow, its pages are handed back and the run goes on without it.
    `poller` is made to wake when there is something to collect.
    """

    def __init__(self, source: Source, poller: "select.poll") -> None:
        self._source = source
        self._poller = poller
        self._cores = os.sched_getaffinity(0)
        # A Python that was built against glibc before 2.27 has no `memfd_create`.
        self._may_start = len(self._cores) > 1 and hasattr(os, "memfd_create")
        self._peer: Peer | None = None
        self._is_ready = False
        self._pages = self._bytes = 0
        self._began = self._cpu_at_beginning = self._answered_at = 0.0
        self._sent: deque[tuple[Any, Page]] = deque()
        self._sending = threading.Lock()
        # Bodies go through shared memory. A socket holds too few to keep the process busy.
        self._ring: BinaryIO | None = None
        self._ring_end = 0

    @property
    def is_busy(self) -> bool:
        """Whether it has enough pages queued to go on while the caller parses one itself."""
        return self._is_ready and len(self._sent) >= 0.8 * self.pages_ahead

    @property
    def pages_ahead(self) -> int:
        """How many pages should be under way to keep it busy while the main thread commits."""
        if not self._is_ready:
            return 0
        return min(
            _MOST_PAGES_AHEAD,
            (_RING_BYTES - _LARGEST_PAGE_BYTES) * self._pages // (self._bytes + 1),
        )

    def offer(self, tag: Any, page: Page) -> bool:
        """Send a page to the process. Return False if the caller must parse it."""
        if not self._pages:
            self._began, self._cpu_at_beginning = time.monotonic(), time.process_time()
        self._pages += 1
        self._bytes += len(page.body)
        size = len(page.body)
        with self._sending:
            # With room left for one large page, the ring cannot wrap onto a page that is unread.
            unread = sum(len(each.body) for _, each in self._sent.copy())
            fits = size <= min(_LARGEST_PAGE_BYTES, _RING_BYTES - _LARGEST_PAGE_BYTES - unread)
            has_room = fits and len(self._sent) < _MOST_PAGES_AHEAD
            if not (self._peer and self._ring and self._is_ready and has_room):
                return False
            start = self._ring_end if self._ring_end + size <= _RING_BYTES else 0
            try:
                os.pwrite(self._ring.fileno(), page.body, start)
            except OSError:  # There is no memory for it.
                return False
            self._ring_end = start + size
            if not self._sent:
                self._answered_at = time.monotonic()
            self._sent.append((tag, page))
            with suppress(OSError):  # `collect` notices that it has died.
                self._peer.connection.send((replace(page, body=b""), start, size))
        return True

    def collect(
        self, ready: set[int], backlog: int = 0
    ) -> list[tuple[Any, Page, Reading | Unreadable | None]]:
        """Return offered pages with their readings, or with None if the caller must parse them.

        `ready` holds the descriptors that the poller has just reported, and `backlog` is the
        number of items that are listed and not yet requested.
        """
        if self._peer is None:
            self._start_if_loaded(backlog)
            return []
        if self._peer.connection.fileno() in ready:
            with suppress(EOFError, OSError):
                readings = self._peer.connection.recv()
                self._answered_at = time.monotonic()
                if not self._is_ready:
                    self._take_up_work(self._peer)
                return [(*self._sent.popleft(), reading) for reading in readings]
        elif not self._sent or time.monotonic() - self._answered_at < PATIENCE_SECONDS:
            return []
        self.close()
        unread, self._sent = self._sent, deque()
        return [(tag, page, None) for tag, page in unread]

    def close(self) -> None:
        self._may_start = self._is_ready = False
        if peer := self._peer:
            peer.process.kill()  # This wakes a thread that is waiting to send.
            with self._sending:
                self._poller.unregister(peer.connection)
                peer.kill()
                self._peer = None
            confine_threads(self._cores)
        if self._ring:
            self._ring.close()

    def _start_if_loaded(self, backlog: int) -> None:
        is_long = backlog >= LONG_RUN_BACKLOG
        enough = STARTS_AFTER_PAGES_OF_LONG_RUN if is_long else STARTS_AFTER_PAGES
        if not self._may_start or self._pages < enough:
            return
        cpu_seconds = time.process_time() - self._cpu_at_beginning
        if cpu_seconds >= STARTS_FROM_LOAD * (time.monotonic() - self._began):
            self._may_start = False
            # There may be no memory for a process.
            with suppress(OSError):
                self._ring = memory = os.fdopen(os.memfd_create("pages"), "wb")
                self._peer = Peer(__name__, self._source.name)
                self._poller.register(self._peer.connection, select.POLLIN)
                send_handle(self._peer.connection, memory.fileno(), self._peer.process.pid)
                self._peer.connection.send(self._source)

    def _take_up_work(self, peer: Peer) -> None:
        """Give the run's threads one core: handing the GIL from core to core is costly."""
        self._is_ready = True
        if self._source.render_mode == "static":  # A browser would inherit the one core.
            own = {current_core()}
            with suppress(OSError):  # A container may not allow it.
                os.sched_setaffinity(peer.process.pid, self._cores - own)
                confine_threads(own)


def main() -> None:
    tune_memory()
    gc.set_threshold(10_000)
    with suppress(EOFError, OSError, MemoryError), connect_to_parent() as parent:
        ring = recv_handle(parent)
        extractor = Extractor(parent.recv())
        gc.freeze()
        cap_memory(_MOST_GROWTH_BYTES)
        waiting = select.poll()
        waiting.register(parent, select.POLLIN)
        readings: list[Reading | Unreadable] = []
        while True:
            if len(readings) == _PAGES_AN_ANSWER or not waiting.poll(0):
                parent.send(readings)  # The first answer is empty, and says that it is ready.
                readings = []
            page, start, size = parent.recv()
            page = replace(page, body=os.pread(ring, size, start))
            readings.append(extractor.read_detail(page, predicts_copies=False))
            if readings[-1] is TOO_BIG:
                return  # The run takes its pages back, and checks each before it parses it.
