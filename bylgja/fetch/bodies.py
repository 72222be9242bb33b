"""Inflates a body piece by piece, so that its size is capped and a missing end is noticed."""

import zlib
from collections.abc import Iterable, Iterator
from io import BytesIO
from itertools import chain

CHUNK_BYTES = 65536
_GZIP_MARK = b"\x1f\x8b"
_INFLATABLE = ("gzip", "x-gzip", "deflate")
_NOT_OFFERED = ("br", "zstd", "compress")
_MOST_LAYERS = 3


class CutBodyError(Exception):
    """The compressed stream is damaged or stops early."""


class EncodingError(Exception):
    """The body is compressed in a way that was not offered."""


def read_body(chunks: Iterable[bytes], content_encoding: str, max_bytes: int) -> bytes:
    """The inflated body. Reading stops soon after `max_bytes`, so a longer result is not whole."""
    for name in _layers(content_encoding) if content_encoding else ():
        chunks = _inflate(_capped(chunks, max_bytes), name)
    body = BytesIO()  # which hands over its bytes without a second copy
    for chunk in chunks:
        body.write(chunk)
        if body.tell() > max_bytes:
            break
    return body.getvalue()


def _layers(content_encoding: str) -> list[str]:
    """Servers put all sorts here (`utf-8`, `none`); like browsers, pass over what is no coding."""
    names = [name.strip() for name in content_encoding.lower().split(",")]
    layers = [name for name in reversed(names) if name in _INFLATABLE]
    if len(layers) > _MOST_LAYERS or any(name in _NOT_OFFERED for name in names):
        raise EncodingError
    return layers


def _capped(chunks: Iterable[bytes], max_bytes: int) -> Iterator[bytes]:
    """Ends a stream that inflates to nothing. No honest one is much longer than its content."""
    left = 2 * max_bytes + 2 * CHUNK_BYTES
    for chunk in chunks:
        left -= len(chunk)
        if left < 0:
            raise CutBodyError
        yield chunk


def _inflate(chunks: Iterator[bytes], name: str) -> Iterator[bytes]:
    data = _topped_up(b"", chunks)
    if not data or (name != "deflate" and not _GZIP_MARK.startswith(data[:2])):
        yield from chain([data], chunks)  # labelled gzip, but sent plain
        return
    while True:
        stream = zlib.decompressobj(_window_bits(data))
        while not stream.eof:
            try:
                piece = stream.decompress(data, CHUNK_BYTES)
            except zlib.error:
                raise CutBodyError from None
            yield piece
            data = stream.unconsumed_tail
            if not (piece or data or stream.eof or (data := next(filter(None, chunks), b""))):
                raise CutBodyError
        data = _topped_up(stream.unused_data, chunks)
        if not data.startswith(_GZIP_MARK):  # gzip may come in several members
            return


def _topped_up(data: bytes, chunks: Iterator[bytes]) -> bytes:
    """At least the two bytes that tell the format, if there are that many."""
    while len(data) < 2 and (more := next(chunks, None)) is not None:
        data += more
    return data


def _window_bits(start: bytes) -> int:
    """`deflate` is sent both with zlib's wrapper and bare."""
    if start.startswith(_GZIP_MARK):
        return 16 + zlib.MAX_WBITS
    is_wrapped = start[0] & 0x0F == 8 and int.from_bytes(start[:2]) % 31 == 0
    return zlib.MAX_WBITS if is_wrapped else -zlib.MAX_WBITS
