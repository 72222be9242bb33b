"""Reads an answer's status line and headers, where `http.client` falls short.

It takes a connection that ends among the headers for their end, and 103 Early Hints for the answer.
Its e-mail parser is slow, and drops every header that follows a malformed one.
"""

import http.client
import re
from collections.abc import Iterator
from io import BufferedReader

_LONGEST_LINE_BYTES = 65536
_MOST_LINES = 200
_STATUS = re.compile(rb"\s*HTTP/([0-9.]+) +([1-9][0-9]{2})\b")
_LENGTH = re.compile(r"([0-9]{1,18}) *(?:,|$)")


class CutHeadersError(http.client.HTTPException):
    """The connection ended among the headers."""


class Response(http.client.HTTPResponse):
    def begin(self) -> None:
        """Sets what the base class's own would, by RFC 9112."""
        status_line, headers = _read_head(self.fp)
        self.version = 10 if status_line[1] == b"1.0" else 11
        self.code = self.status = int(status_line[2])
        self.reason = ""
        self.headers = self.msg = http.client.HTTPMessage()
        for name, value in headers:
            self.headers.set_raw(name, value)
        framing = {name.lower(): value.lower() for name, value in headers}
        has_body = self.status >= 200 and self.status not in (204, 304) and self._method != "HEAD"  # type: ignore[attr-defined]
        self.chunked = has_body and framing.get("transfer-encoding", "").endswith("chunked")
        self.chunk_left = None
        declared = None if self.chunked else _LENGTH.match(framing.get("content-length", ""))
        self.length = (int(declared[1]) if declared else None) if has_body else 0
        connection = framing.get("connection", "")
        self.will_close = (
            "close" in connection
            or (self.version == 10 and "keep-alive" not in connection)
            or (self.length is None and not self.chunked)
        )


def _read_head(file: BufferedReader) -> tuple[re.Match[bytes], list[tuple[str, str]]]:
    while True:
        first_line = file.readline(_LONGEST_LINE_BYTES)
        if not first_line:
            raise http.client.RemoteDisconnected("no answer")
        if not (status_line := _STATUS.match(first_line)):
            raise http.client.BadStatusLine("")
        headers: list[tuple[str, str]] = []
        for line in _header_lines(file):
            name, colon, value = line.partition(":")
            if line[0] in " \t" and headers:  # folded
                name, value = headers.pop()
                headers.append((name, value + " " + line.strip(" \t")))
            elif colon:
                headers.append((name.strip(), value.strip(" \t")))
        if status_line[2] == b"101" or not status_line[2].startswith(b"1"):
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
