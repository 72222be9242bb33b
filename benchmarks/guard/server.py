"""Serves a site's documents on loopback, and notes which were requested."""

import threading
import time
import zlib
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Server(ThreadingHTTPServer):
    block_on_close = False

    def __init__(self, *, has_etags: bool) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.has_etags = has_etags
        self.documents: dict[str, bytes] = {}
        self.requested: set[str] = set()
        self.cpu_seconds: list[float] = []  # of each answer
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def show(self, documents: Mapping[str, str]) -> None:
        self.documents = {path: text.encode() for path, text in documents.items()}

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def handle_one_request(self) -> None:
        started = time.thread_time()
        super().handle_one_request()
        self.server.cpu_seconds.append(time.thread_time() - started)

    def do_GET(self) -> None:
        self.server.requested.add(self.path)
        body = self.server.documents.get(self.path, b"")
        status = 200 if body else 404
        kind = "application/json" if body.startswith(b"{") else "text/html; charset=utf-8"
        headers = {"Content-Type": kind}
        if body and self.server.has_etags:
            headers["ETag"] = f'"{zlib.crc32(body)}"'
            if self.headers.get("If-None-Match") == headers["ETag"]:
                status, body = 304, b""
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass
