"""A real HTTP server on loopback, whose pages a test declares and whose visits it can read."""

import hashlib
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Reply:
    body: str | bytes = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0


@dataclass
class Raw:
    """Bytes for the socket exactly as given: an iterable of chunks. The connection then closes."""

    chunks: object


@dataclass
class Visit:
    method: str
    path: str
    headers: Message
    body: bytes
    at: float
    status: int | None = None


class Site:
    """`site["/path?query"]` is text, bytes, a Reply, a Raw, or a function of a Visit giving one.

    Other paths go to `fallback`, a 404. With `etags` on, it answers 304 where it can.
    """

    def __init__(self, host="127.0.0.1", tls=None):
        self.pages = {}
        self.fallback = Reply("not found", 404)
        self.visits = []
        self.etags = False
        self._server = _Server((host, 0), _Handler)
        self._server.site = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.base = f"{'https' if tls else 'http'}://{host}:{self.port}"
        self._is_open = True
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def __setitem__(self, path, page):
        self.pages[path] = page

    def __delitem__(self, path):
        del self.pages[path]

    def url(self, path):
        return self.base + path

    def paths(self):
        """The paths asked for, in order."""
        return [visit.path for visit in self.visits]

    def close(self):
        if self._is_open:
            self._is_open = False
            self._server.socket.shutdown(socket.SHUT_RDWR)  # This wakes the thread.
            self._thread.join()
            self._server.server_close()

    def _serve(self):
        """Unlike `serve_forever`, this sleeps until it is needed and ends at once."""
        while self._is_open:
            self._server.handle_request()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128
    block_on_close = False


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):  # the crawler may hang up
            super().handle()

    def answer(self):
        site = self.server.site
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        visit = Visit(self.command, self.path, self.headers, body, time.monotonic())
        site.visits.append(visit)
        page = site.pages.get(self.path, site.fallback)
        if callable(page):
            page = page(visit)
        if isinstance(page, Raw):
            self.close_connection = True
            for chunk in page.chunks:
                self.wfile.write(chunk)
        else:
            self.send_reply(page if isinstance(page, Reply) else Reply(page), visit)

    do_GET = do_POST = do_PUT = do_HEAD = answer

    def send_reply(self, reply, visit):
        if reply.delay:
            time.sleep(reply.delay)
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        headers = {"Content-Type": "text/html; charset=utf-8", **reply.headers}
        visit.status = reply.status
        if self.server.site.etags and reply.status == 200:
            headers["ETag"] = f'"{hashlib.sha1(body).hexdigest()}"'
            if self.headers.get("If-None-Match") == headers["ETag"]:
                visit.status, body = 304, b""
        self.send_response(visit.status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
