"""The HTTP servers on loopback: one for each site, the alert service and the webhook's receiver."""

import json
import threading
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple


class Reply(NamedTuple):
    status: int  # 0 closes the connection with no answer
    text: str = ""
    headers: Mapping[str, str] = {}
    is_faulty: bool = False


class Server(ThreadingHTTPServer):
    """Answers each request with `answer(path, body)`, for one request at a time."""

    block_on_close = False
    request_queue_size = 64

    def __init__(self, host: str, answer: Callable[[str, bytes], Reply], has_etags: bool) -> None:
        super().__init__((host, 0), _Handler)
        self.origin = f"http://{host}:{self.server_port}"
        self.answer, self.has_etags, self.lock = answer, has_etags, threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def handle(self) -> None:
        with suppress(ConnectionError):  # Its client was killed.
            super().handle()

    def do_GET(self) -> None:
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.lock:
            status, text, headers, _ = self.server.answer(self.path, sent)
        if not status:
            self.close_connection = True
            return
        body, headers = text.encode(), {"Content-Type": "text/html; charset=utf-8", **headers}
        if status == 200 and self.server.has_etags:
            headers["ETag"] = f'"{zlib.crc32(body)}"'
            if self.headers.get("If-None-Match") == headers["ETag"]:
                status, body = 304, b""
        self.send_response_only(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_: object) -> None:
        pass


class Receiver:
    """Takes JSON posts, or answers 503 while it is down."""

    def __init__(self) -> None:
        self.is_down = False
        self.offered: list[Any] = []
        self.received: list[Any] = []
        self.server = Server("127.0.0.1", self._answer, has_etags=False)

    def _answer(self, _path: str, body: bytes) -> Reply:
        with suppress(ValueError):  # Its sender was killed half-way.
            self.offered.append(json.loads(body))
            if not self.is_down:
                self.received.append(self.offered[-1])
                return Reply(200)
        return Reply(503)
