"""Serves the practice site from threads of this process, so that nothing can outlive it."""

import hashlib
import json
import select
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl

from bylgja.practice.pages import Look, SiteRequest
from bylgja.practice.port import PracticeError, Share, hand_over, take_share
from bylgja.practice.site import answer

_MOST_BODY_BYTES = 100_000
_DRAIN_SECONDS = 2


@contextmanager
def serving(port: int, look: Callable[[], Look], is_demo: bool = False) -> Iterator[None]:
    """Serve the site during the block, calling `look` for each request. Raises PracticeError.

    While a `demo` is running, its look is the one that is served.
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
        self._stop_receiver, self._stop_sender = socket.socketpair()
        self._answering: list[threading.Thread] = []
        self._accepting = threading.Thread(target=self._accept, daemon=True)
        self._accepting.start()

    def stop(self) -> None:
        """Stop accepting, and finish the open requests, which may come from other processes."""
        self._stop_sender.shutdown(socket.SHUT_WR)
        self._accepting.join()
        self._stop_receiver.close()
        self._stop_sender.close()
        deadline = time.monotonic() + _DRAIN_SECONDS
        while any(each.is_alive() for each in self._answering) and time.monotonic() < deadline:
            time.sleep(0.005)

    def _accept(self) -> None:
        watched = [self._share.web, self._share.control, self._stop_receiver]
        while self._stop_receiver not in (ready := select.select(watched, [], [])[0]):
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
                _Handler(connection, self._look())
            else:
                hand_over(self._share, connection, self._look(), self._is_demo)


class _Handler(BaseHTTPRequestHandler):
    """Creating a handler answers one request on `connection`, with an ETag."""

    timeout = 10
    server_version = "bylgja-practice"

    def __init__(self, connection: socket.socket, look: Look) -> None:
        self._look = look
        self._base = "http://{}:{}".format(*connection.getsockname())
        with suppress(OSError):  # the client may hang up
            super().__init__(connection, connection.getpeername(), None)  # type: ignore[arg-type]

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        try:
            values = dict(parse_qsl(query)) | self._posted_values()
        except (ValueError, RecursionError):
            self.send_error(400, "The body must be a small form or JSON object")
            return
        cookies = self.headers.get("Cookie", "")
        reply = answer(SiteRequest(self._base, path, self._look, self.command, values, cookies))
        body, status, headers = reply.body.encode(), reply.status, dict(reply.headers)
        if status == 200 and self.command != "POST":
            headers["ETag"] = f'"{hashlib.sha256(body).hexdigest()[:16]}"'
            if headers["ETag"] in self.headers.get("If-None-Match", ""):
                status = 304
        if status != 304:
            headers["Content-Type"] = f"{reply.content_type}; charset=utf-8"
            headers["Content-Length"] = str(len(body))
        self.send_response(status)
        for name, value in {**headers, "Cache-Control": "no-cache"}.items():
            self.send_header(name, value)
        self.end_headers()
        if status != 304 and self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_POST = do_GET

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing, because the site shares a terminal, or cron's mail, with a crawl."""

    def _posted_values(self) -> dict[str, str]:
        length = int(self.headers.get("Content-Length", 0))
        if not 0 <= length <= _MOST_BODY_BYTES:
            raise ValueError(length)
        text = self.rfile.read(length).decode()
        if not (text and self.headers.get_content_type() == "application/json"):
            return dict(parse_qsl(text))
        posted = json.loads(text)
        if not isinstance(posted, dict):
            raise ValueError(posted)
        return {name: str(value) for name, value in posted.items()}
