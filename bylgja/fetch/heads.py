"""Reads an answer's status line and headers, where `http.client` falls short.

It takes a connection that ends among the headers for their end, and 103 Early Hints for the answer.
Its e-mail parser is slow, and drops every header that follows a malformed one.
"""

import http.client
import re
from collections.abc import Iterator
from io import BufferedReader, BytesIO

_LONGEST_LINE_BYTES = 65536
_MOST_LINES = 200
_INTERIM = re.compile(rb"HTTP/\S+ +1(?!01)[0-9]{2}\b")
_FRAMING = ("content-length", "transfer-encoding", "connection")


class CutHeadersError(http.client.HTTPException):
    """The connection ended among the headers."""


class Response(http.client.HTTPResponse):
    def begin(self) -> None:
        file = self.fp
        status_line, headers = _read_head(file)
        # The base class needs to see only what tells where the body ends.
        framing = (f"{name}:{value}\r\n" for name, value in headers if name.lower() in _FRAMING)
        self.fp = BytesIO(status_line + "".join(framing).encode("latin-1"))  # type: ignore[assignment]
        try:
            super().begin()
        finally:
            self.fp = file
        for name, value in headers:
            if name.lower() not in _FRAMING:
                self.headers.set_raw(name, value)


def _read_head(file: BufferedReader) -> tuple[bytes, list[tuple[str, str]]]:
    while True:
        status_line = file.readline(_LONGEST_LINE_BYTES)
        if not status_line:
            raise http.client.RemoteDisconnected("no answer")
        if not status_line.startswith(b"HTTP/"):
            raise http.client.BadStatusLine("")
        headers: list[tuple[str, str]] = []
        for line in _header_lines(file):
            name, colon, value = line.partition(":")
            if line[0] in " \t" and headers:  # folded
                name, value = headers.pop()
                headers.append((name, value + " " + line.strip(" \t")))
            elif colon:
                headers.append((name.strip(), value.strip(" \t")))
        if not _INTERIM.match(status_line):
            return status_line, headers


def _header_lines(file: BufferedReader) -> Iterator[str]:
    for _ in range(_MOST_LINES + 1):
        line = file.readline(_LONGEST_LINE_BYTES)
        if len(line) == _LONGEST_LINE_BYTES:
            break
        if not line.endswith(b"\n"):
            raise CutHeadersError
        if not (text := line.rstrip(b"\r\n")):
            return
        yield text.replace(b"\r", b" ").decode("latin-1")
    raise http.client.LineTooLong("headers")
