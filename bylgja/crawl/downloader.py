"""Threads that only fetch. Everything else in a run happens on its main thread."""

import os
import select
import threading
from collections import deque
from collections.abc import Callable, Iterator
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
        self, wait_seconds: float, also: int | None = None
    ) -> Iterator[tuple[Ticket, Outcome]]:
        """What has arrived, after waiting at most this long for it or for descriptor `also`."""
        self._is_waiting = True
        if wait_seconds and not self._done:
            self._wait(wait_seconds, also)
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

    def _wait(self, seconds: float, also: int | None) -> None:
        bell, poll = self._bell.fileno(), select.poll()
        for descriptor in (bell,) if also is None else (bell, also):
            poll.register(descriptor, select.POLLIN)
        if bell in dict(poll.poll(seconds * 1000)):
            os.eventfd_read(bell)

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
                self._is_waiting = False  # one ring is enough
                os.eventfd_write(self._bell.fileno(), 1)
