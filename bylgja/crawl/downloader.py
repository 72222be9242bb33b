"""The threads that fetch pages and parse detail pages."""

import os
import select
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from typing import Any

from bylgja.crawl.parsing import Parser
from bylgja.crawl.second_parser import SecondParser
from bylgja.crawl.stopping import STUCK_SECONDS
from bylgja.crawl.visits import Fetched
from bylgja.model.fetching import Outcome, Page, Request

_LONGEST_TURN_SECONDS = 0.5


class Downloader:
    """Sends requests from up to `size` threads. Each result comes back with its request's tag.

    The thread that fetched a detail page offers it to the second parser, and otherwise parses it.
    If that may run long, the page comes back unparsed: only the main thread can be interrupted.
    """

    def __init__(self, fetch: Callable[[Request], Outcome], parser: Parser, size: int) -> None:
        self._fetch = fetch
        self._parser = parser
        self._size = size
        self._threads = 0
        self._requests: SimpleQueue[tuple[Any, Request, bool] | None] = SimpleQueue()
        self._results: deque[tuple[Any, Outcome | Fetched | Exception]] = deque()
        # Two threads would only compete for the interpreter, each with a page's tree in memory.
        self._parse_lock = threading.Lock()
        self._parsing: dict[Any, tuple[str, float]] = {}  # By tag: the URL, and when it began.
        self._is_waiting = False
        # As a file object, it is closed only when the last thread has finished with it.
        self._wake_up = os.fdopen(os.eventfd(0), "rb", buffering=0)
        self._poll = select.poll()
        self._poll.register(self._wake_up, select.POLLIN)
        self._second_parser = SecondParser(parser.source, self._poll)
        self.pending = 0

    @property
    def has_room(self) -> bool:
        """One more request is queued for each thread, so that none waits for the main thread."""
        return self.pending < max(2 * self._size, self._second_parser.pages_ahead)

    def submit(self, tag: Any, request: Request, is_detail: bool = False) -> None:
        self.pending += 1
        if self._threads < min(self.pending, self._size):
            self._add_thread()
        self._requests.put((tag, request, is_detail))

    def results(
        self, wait_seconds: float, backlog: int = 0
    ) -> Iterator[tuple[Any, Outcome | Fetched]]:
        """Yield the results that have arrived. If none has, wait at most `wait_seconds`."""
        self._is_waiting = True
        events = self._poll.poll(wait_seconds * 1000 if self.pending and not self._results else 0)
        self._is_waiting = False
        ready = {descriptor for descriptor, _ in events}
        if self._wake_up.fileno() in ready:
            os.eventfd_read(self._wake_up.fileno())
        for tag, page, reading in self._second_parser.collect(ready, backlog):
            self._results.append((tag, Fetched(page, reading) if reading else page))
        for _ in range(len(self._results)):
            tag, result = self._results.popleft()
            self.pending -= 1
            if isinstance(result, Exception):
                raise result
            yield tag, result

    def stuck_pages(self) -> list[tuple[Any, str]]:
        """Return the tag and the URL of each page that a thread has been parsing for too long."""
        limit = time.monotonic() - STUCK_SECONDS
        return [(tag, url) for tag, (url, began) in self._parsing.copy().items() if began < limit]

    def close(self) -> None:
        self._second_parser.close()
        for _ in range(self._threads):
            self._requests.put(None)

    def _add_thread(self) -> None:
        try:
            threading.Thread(target=self._work, daemon=True).start()
            self._threads += 1
        except RuntimeError:  # There is no memory for another thread, so go on with fewer.
            if not self._threads:
                raise
            self._size = self._threads

    def _work(self) -> None:
        while queued := self._requests.get():
            if (result := self._download(*queued)) is None:
                continue  # The second parser has the page.
            self._results.append((queued[0], result))
            del result  # An idle thread must not keep a page in memory.
            if self._is_waiting:
                self._is_waiting = False
                os.eventfd_write(self._wake_up.fileno(), 1)

    def _download(
        self, tag: Any, request: Request, is_detail: bool
    ) -> Outcome | Fetched | Exception | None:
        try:
            outcome = self._fetch(request)
            return self._parse(tag, outcome) if is_detail and isinstance(outcome, Page) else outcome
        except Exception as error:
            return error

    def _parse(self, tag: Any, page: Page) -> Page | Fetched | None:
        may_run_long = self._parser.may_run_long
        # One thread at a time helps out. More would starve the threads that feed the process.
        helps_out = self._second_parser.is_busy and not (self._parsing or may_run_long)
        if not helps_out and self._second_parser.offer(tag, page):
            return None
        if may_run_long:
            return page
        # A page that is stuck must not hold up the others.
        has_turn = self._parse_lock.acquire(timeout=_LONGEST_TURN_SECONDS)
        self._parsing[tag] = page.url, time.monotonic()
        try:
            return Fetched(page, self._parser.detail_in_thread(page))
        finally:
            del self._parsing[tag]
            if has_turn:
                self._parse_lock.release()
