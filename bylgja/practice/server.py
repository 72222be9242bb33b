"""Serves the practice site from threads of this process, so that nothing can outlive it."""

import select
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from bylgja.practice.handler import Handler
from bylgja.practice.look import Look
from bylgja.practice.port import PracticeError, Share, hand_over, take_share

_FAREWELL_SECONDS = 2


@contextmanager
def serving(port: int, look: Callable[[], Look], is_demo: bool = False) -> Iterator[None]:
    """The site is up inside the block. `look` is asked at each request. Raises PracticeError.

    While a `demo` runs, the site is the one that it shows.
    """
    share = take_share(port, look())
    with closing(share):
        if is_demo and share.demo_look:
            raise PracticeError(
                f"Another `bylgja demo` is serving http://127.0.0.1:{port}/ already. "
                "To change the look of its workspace, add --no-serve."
            )
        server = _Server(share, lambda: share.demo_look or look(), is_demo)
        try:
            yield
        finally:
            server.stop()


class _Server:
    def __init__(self, share: Share, look: Callable[[], Look], is_demo: bool) -> None:
        self._share, self._look, self._is_demo = share, look, is_demo
        self._bell, self._bell_rope = socket.socketpair()
        self._answering: list[threading.Thread] = []
        self._accepting = threading.Thread(target=self._accept, daemon=True)
        self._accepting.start()

    def stop(self) -> None:
        """Finishes the requests in hand, which may be another process's."""
        self._bell_rope.shutdown(socket.SHUT_WR)
        self._accepting.join()
        self._bell.close()
        self._bell_rope.close()
        deadline = time.monotonic() + _FAREWELL_SECONDS
        while any(each.is_alive() for each in self._answering) and time.monotonic() < deadline:
            time.sleep(0.005)

    def _accept(self) -> None:
        watched = [self._share.web, self._share.door, self._bell]
        while self._bell not in (ready := select.select(watched, [], [])[0]):
            self._answering = [thread for thread in self._answering if thread.is_alive()]
            for listener in ready:
                with suppress(OSError):  # another process took the connection first
                    arguments = (listener, listener.accept()[0])
                    thread = threading.Thread(target=self._answer, args=arguments, daemon=True)
                    thread.start()
                    self._answering.append(thread)

    def _answer(self, listener: socket.socket, connection: socket.socket) -> None:
        with connection:
            if listener is self._share.web:
                Handler(connection, self._look())
            else:
                hand_over(self._share, connection, self._look(), self._is_demo)
