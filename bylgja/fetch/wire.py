"""A request as bytes, and bytes as an answer, by RFC 9112, where `http.client` falls short.

It takes a connection that ends among the headers for their end, and 103 Early Hints for the answer.
Its e-mail parser drops every header that follows a malformed one. With urllib3's wrapper around it,
it also costs more than all the rest of an exchange.
"""

import http.client
import re
from collections.abc import Iterator, Mapping
from io import BufferedReader
from typing import Any

_LONGEST_LINE_BYTES = 65536
_MOST_LINES = 200
_SENDABLE = re.compile(r"[!-~]+ [!-~]+ HTTP/1\.1(?:\r\n[!-9;-~]+: [^\r\n\0]*)*")
_STATUS = re.compile(rb"\s*HTTP/([0-9.]+) +([1-9][0-9]{2})\b")
_LENGTH = re.compile(r"(?:^|,) *([0-9]{1,18}) *(?=,|$)")
_CHUNK_SIZE = re.compile(rb"\s*([0-9a-fA-F]{1,16})[ \t]*(?:;.*)?\r?\n")


class CutHeadersError(http.client.HTTPException):
    """The connection ended among the headers."""


class Headers(dict[str, list[str]]):
    """The values of each header, under its name in lower case."""

    def getlist(self, name: str) -> list[str]:
        return self.get(name) or []


def request_bytes(method: str, target: str, headers: Mapping[str, str], body: bytes) -> bytes:
    """Raises ValueError if any part could pass for a further header."""
    head = "\r\n".join([f"{method} {target} HTTP/1.1", *map(": ".join, headers.items())])
    if head.count("\n") != len(headers) or not _SENDABLE.fullmatch(head):
        raise ValueError("the request is malformed")
    return b"".join((head.encode("latin-1"), b"\r\n\r\n", body))


class Response:
    """Stands in for urllib3's response, as far as its pool and the transport use one."""

    version_string = "HTTP/1.1"
    _pool: Any = None  # the pool sets these two
    _connection: Any = None

    def __init__(self, file: BufferedReader, method: str) -> None:
        self._file = file
        status_line, self.headers = _read_head(file)
        self.status = status = int(status_line[2])
        has_body = status >= 200 and status not in (204, 304) and method != "HEAD"
        self._is_chunked = has_body and self._last("transfer-encoding").endswith("chunked")
        self.length_remaining: int | None = None if has_body else 0
        if has_body and not self._is_chunked:
            self.length_remaining = _declared_length(self.headers)
        connection = self._last("connection")
        self._may_reuse = not (
            "close" in connection
            or status == 101
            or (status_line[1] == b"1.0" and "keep-alive" not in connection)
            or (self.length_remaining is None and not self._is_chunked)
        )
        self._is_read = self.length_remaining == 0

    def stream(self, most_bytes: int, decode_content: bool) -> Iterator[bytes]:
        """The body as it was sent. Raises IncompleteRead."""
        if self._is_chunked:
            yield from self._chunks(most_bytes)
        elif self.length_remaining is not None:
            yield from self._exactly(self.length_remaining, most_bytes)
        else:
            yield from iter(lambda: self._file.read(most_bytes), b"")
        self._is_read = True

    def close(self) -> None:
        """Gives the connection back to its pool: open, if it is fit for another request."""
        self._file.close()
        if not (self._is_read and self._may_reuse):
            self._connection.close()
        self._pool._put_conn(self._connection)

    def _last(self, name: str) -> str:
        return values[-1].lower() if (values := self.headers.get(name)) else ""

    def _exactly(self, left: int, most_bytes: int) -> Iterator[bytes]:
        while left:
            if not (piece := self._file.read(min(left, most_bytes))):
                raise http.client.IncompleteRead(b"")
            left -= len(piece)
            yield piece

    def _chunks(self, most_bytes: int) -> Iterator[bytes]:
        while line := _CHUNK_SIZE.fullmatch(self._file.readline(_LONGEST_LINE_BYTES)):
            if not (size := int(line[1], 16)):
                try:
                    _read_headers(self._file)
                except CutHeadersError:  # the body is whole, and trailers are not wanted
                    self._may_reuse = False
                return
            yield from self._exactly(size, most_bytes)
            if self._file.readline(2) not in (b"\r\n", b"\n"):
                break
        raise http.client.IncompleteRead(b"")


def _declared_length(headers: Headers) -> int | None:
    lengths = set(map(int, _LENGTH.findall(",".join(headers.getlist("content-length")))))
    if len(lengths) > 1:
        raise http.client.HTTPException("it declares several lengths")
    return lengths.pop() if lengths else None


def _read_head(file: BufferedReader) -> tuple[re.Match[bytes], Headers]:
    while True:
        first_line = file.readline(_LONGEST_LINE_BYTES)
        if not first_line:
            raise http.client.RemoteDisconnected("no answer")
        if not (status_line := _STATUS.match(first_line)):
            raise http.client.BadStatusLine("")
        headers = _read_headers(file)
        if status_line[2] == b"101" or not status_line[2].startswith(b"1"):
            return status_line, headers


def _read_headers(file: BufferedReader) -> Headers:
    headers = Headers()
    values: list[str] = []
    for _ in range(_MOST_LINES + 1):
        line = file.readline(_LONGEST_LINE_BYTES).decode("latin-1")
        if len(line) == _LONGEST_LINE_BYTES:
            break
        if line[-1:] != "\n":
            raise CutHeadersError
        if not (text := line.rstrip("\r\n").replace("\r", " ")):
            return headers
        name, colon, value = text.partition(":")
        if text[0] in " \t" and values:  # folded
            values[-1] += " " + text.strip(" \t")
        elif colon:
            values = headers.setdefault(name.strip().lower(), [])
            values.append(value.strip(" \t"))
    raise http.client.LineTooLong("headers")
