"""An HTTP response: its decompressed body, and the headers that steer a crawl."""

import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from io import SEEK_END, BytesIO
from urllib.parse import quote

from urllib3 import HTTPHeaderDict

from bylgja.model.fetching import Validators

CHUNK_BYTES = 65536
_GZIP_MAGIC = b"\x1f\x8b"
_OFFERED = ("gzip", "x-gzip", "deflate")
_NOT_OFFERED = ("br", "zstd", "compress")
_MAX_LAYERS = 3

_SECONDS = re.compile(r"[0-9]+(\.[0-9]+)?")
_LINK = re.compile(r'<([^<>]*)>((?:"[^"]*"|[^<"])*)')
_PARAMETER = re.compile(r';\s*([\w*-]+)\s*=\s*(?:"([^"]*)"|([^\s;,]*))')
_PRINTABLE = "".join(map(chr, range(0x20, 0x7F)))
_SENDABLE = re.compile(r"[\x20-\x7e\x80-\xff]{1,1000}")


@dataclass(frozen=True, slots=True)
class HttpResponse:
    """A complete response of any status. `body` is empty unless the request needed it."""

    status: int
    headers: HTTPHeaderDict
    body: bytes
    is_public: bool
    seconds: float

    @property
    def content_type(self) -> str:
        return next(reversed(self.headers.getlist("content-type")), "")

    @property
    def location(self) -> str | None:
        value = self._first("location")
        return _escape(value) if value.strip() else None

    @property
    def next_link(self) -> str | None:
        """The target of `Link: <…>; rel="next"`."""
        for target, parameters in _LINK.findall(", ".join(self.headers.getlist("link"))):
            for name, quoted, bare in _PARAMETER.findall(parameters):
                if name.lower() == "rel" and "next" in (quoted or bare).lower().strip("'").split():
                    return _escape(target.strip())
        return None

    @property
    def validators(self) -> Validators:
        """The ETag and Last-Modified, each only if it is safe to send back in a header."""
        etag, last_modified = self._first("etag"), self._first("last-modified")
        return Validators(
            etag if _SENDABLE.fullmatch(etag) else None,
            last_modified if _SENDABLE.fullmatch(last_modified) else None,
        )

    def retry_after_seconds(self, now: float) -> float | None:
        """Return None if the header is missing or malformed. A date is by the server's clock."""
        text = self._first("retry-after").strip()
        if _SECONDS.fullmatch(text):
            return float(text)
        until = _timestamp(text)
        return None if until is None else max(0, until - (_timestamp(self._first("date")) or now))

    def _first(self, name: str) -> str:
        return values[0] if (values := self.headers.getlist(name)) else ""


def _timestamp(text: str) -> float | None:
    try:
        moment = parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


def _escape(url: str) -> str:
    """Percent-encode the bytes outside ASCII as they were sent, whatever their encoding."""
    return quote(url.encode("latin-1", "replace"), safe=_PRINTABLE)


class BodyError(Exception):
    """The body cannot be decompressed."""


class TruncatedBodyError(BodyError):
    """The compressed stream is damaged or ends early."""


def read_body(chunks: Iterable[bytes], content_encoding: str, max_bytes: int) -> bytes:
    """Join and decompress a body. A result longer than `max_bytes` is only the start of it."""
    if content_encoding:
        # Servers also put `utf-8` or `none` in this header. Browsers ignore those, and so do we.
        names = [name.strip() for name in content_encoding.lower().split(",")]
        layers = [name for name in reversed(names) if name in _OFFERED]
        if len(layers) > _MAX_LAYERS or any(name in _NOT_OFFERED for name in names):
            raise BodyError
        for name in layers:
            chunks = _decompress(_limit(chunks, 2 * (max_bytes + CHUNK_BYTES)), name)
    # BytesIO copies neither its initial bytes nor its result, and most bodies are a single chunk.
    chunks = iter(chunks)
    body = BytesIO(next(chunks, b""))
    body.seek(0, SEEK_END)
    while body.tell() <= max_bytes and (chunk := next(chunks, None)) is not None:
        body.write(chunk)
    return body.getvalue()


def _limit(chunks: Iterable[bytes], max_bytes: int) -> Iterator[bytes]:
    """Stop an endless stream that decompresses to nothing."""
    for chunk in chunks:
        max_bytes -= len(chunk)
        if max_bytes < 0:
            raise TruncatedBodyError
        yield chunk


def _decompress(chunks: Iterator[bytes], name: str) -> Iterator[bytes]:
    """Call zlib directly, because urllib3's decoders accept a stream that has lost its end."""
    data = _at_least_two_bytes(b"", chunks)
    if not data or (name != "deflate" and not _GZIP_MAGIC.startswith(data[:2])):
        yield data  # the body is labelled as gzip, but is not compressed
        yield from chunks
        return
    while True:
        stream = zlib.decompressobj(_window_bits(data))
        while not stream.eof:
            try:
                piece = stream.decompress(data, CHUNK_BYTES)
            except zlib.error:
                raise TruncatedBodyError from None
            yield piece
            data = stream.unconsumed_tail
            if not (piece or data or stream.eof or (data := next(filter(None, chunks), b""))):
                raise TruncatedBodyError
        data = _at_least_two_bytes(stream.unused_data, chunks)
        if not data.startswith(_GZIP_MAGIC):  # gzip may come in several members
            return


def _at_least_two_bytes(data: bytes, chunks: Iterator[bytes]) -> bytes:
    while len(data) < 2 and (more := next(chunks, None)) is not None:
        data += more
    return data


def _window_bits(start: bytes) -> int:
    """Tell gzip from `deflate`, which servers send with or without zlib's wrapper."""
    if start.startswith(_GZIP_MAGIC):
        return 16 + zlib.MAX_WBITS
    is_wrapped = start[0] & 0x0F == 8 and int.from_bytes(start[:2]) % 31 == 0
    return zlib.MAX_WBITS if is_wrapped else -zlib.MAX_WBITS
