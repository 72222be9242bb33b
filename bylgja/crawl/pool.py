"""Threads that only fetch. Everything else in a run happens on its main thread."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, wait
from queue import SimpleQueue
from typing import Generic, TypeVar

from bylgja.model.fetching import Outcome, Request

Ticket = TypeVar("Ticket")


class FetchPool(Generic[Ticket]):
    def __init__(self, fetch: Callable[[Request], Outcome], size: int) -> None:
        self._fetch = fetch
        self._size = size
        self._threads = 0
        self._jobs: SimpleQueue[tuple[Ticket, Request] | None] = SimpleQueue()
        self._done: deque[tuple[Ticket, Outcome | Exception]] = deque()
        self._is_waiting = False
        # A file, so that it closes only when the last thread has let go of the pool.
        self._bell = os.fdopen(os.eventfd(0), "rb", buffering=0)
        self.pending = 0

    @property
    def has_room(self) -> bool:
        """A second job waits behind each thread, so that none idles while a page is parsed."""
        return self.pending < 2 * self._size

    def submit(self, ticket: Ticket, request: Request) -> None:
        self.pending += 1
        if self._threads < min(self.pending, self._size):
            self._add_thread()
        self._jobs.put((ticket, request))

    def results(
        self, wait_seconds: float, also: Sequence[Connection] = ()
    ) -> Iterator[tuple[Ticket, Outcome]]:
        """What has arrived, after waiting at most this long for it or for those in `also`."""
        bell, self._is_waiting = self._bell.fileno(), True
        if not self._done and bell in wait([bell, *also], wait_seconds):
            os.eventfd_read(bell)
        self._is_waiting = False
        for _ in range(len(self._done)):
            ticket, outcome = self._done.popleft()
            self.pending -= 1
            if isinstance(outcome, Exception):
                raise outcome
            yield ticket, outcome

    def close(self) -> None:
        for _ in range(self._threads):
            self._jobs.put(None)

    def _add_thread(self) -> None:
        try:
            threading.Thread(target=self._work, daemon=True).start()
            self._threads += 1
        except RuntimeError:  # no memory for another, so go on with those there are
            if not self._threads:
                raise
            self._size = self._threads

    def _work(self) -> None:
        while job := self._jobs.get():
            try:
                self._done.append((job[0], self._fetch(job[1])))
            except Exception as error:
                self._done.append((job[0], error))
            if self._is_waiting:
                os.eventfd_write(self._bell.fileno(), 1)
