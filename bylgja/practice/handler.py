"""Speaks HTTP for the practice site: one request a connection, with ETags."""

import hashlib
import json
import socket
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl

from bylgja.practice.look import Look
from bylgja.practice.pages import Visit
from bylgja.practice.site import answer

_MOST_BODY_BYTES = 100_000


class Handler(BaseHTTPRequestHandler):
    """Making one answers the request on `connection`."""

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
        reply = answer(Visit(self._base, path, self._look, self.command, values, cookies))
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
        """Silent, because the site shares a terminal, or cron's mail, with a crawl."""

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
