"""Decompresses gzip and deflate within a size limit, and notices a stream that ends early."""

import sys
import zlib
from collections.abc import Iterable, Iterator
from io import SEEK_END, BytesIO

CHUNK_BYTES = 65536
_GZIP_MAGIC = b"\x1f\x8b"
_OFFERED = ("gzip", "x-gzip", "deflate")
_NOT_OFFERED = ("br", "zstd", "compress")
_MAX_LAYERS = 3


class BodyError(Exception):
    """The body cannot be decompressed."""


class TruncatedBodyError(BodyError):
    """The compressed stream is damaged or ends early."""


class TooManyMembersError(BodyError):
    """The gzip stream has more members than the caller allows."""


def read_body(
    chunks: Iterable[bytes], content_encoding: str, max_bytes: int, max_members: int = sys.maxsize
) -> bytes:
    """Join and decompress a body. A result longer than `max_bytes` is only the start of it."""
    if content_encoding:
        chunks = decompressed(chunks, content_encoding, max_bytes, max_members)
    # BytesIO copies neither its initial bytes nor its result, and most bodies are a single chunk.
    chunks = iter(chunks)
    body = BytesIO(next(chunks, b""))
    body.seek(0, SEEK_END)
    while body.tell() <= max_bytes and (chunk := next(chunks, None)) is not None:
        body.write(chunk)
    return body.getvalue()


def decompressed(
    chunks: Iterable[bytes], content_encoding: str, max_bytes: int, max_members: int = sys.maxsize
) -> Iterator[bytes]:
    """Return the chunks of a body without its content encoding. The caller counts their size."""
    # Servers also put `utf-8` or `none` in this header. Browsers ignore those, and so do we.
    names = [name.strip() for name in content_encoding.lower().split(",")]
    layers = [name for name in reversed(names) if name in _OFFERED]
    if len(layers) > _MAX_LAYERS or any(name in _NOT_OFFERED for name in names):
        raise BodyError
    for name in layers:
        chunks = _decompress(_limit(chunks, 2 * (max_bytes + CHUNK_BYTES)), name, max_members)
    return iter(chunks)


def _limit(chunks: Iterable[bytes], max_bytes: int) -> Iterator[bytes]:
    """Stop an endless stream that decompresses to nothing."""
    for chunk in chunks:
        max_bytes -= len(chunk)
        if max_bytes < 0:
            raise TruncatedBodyError
        yield chunk


def _decompress(chunks: Iterator[bytes], name: str, max_members: int) -> Iterator[bytes]:
    """Call zlib directly, because urllib3's decoders accept a stream that has lost its end."""
    data = _at_least_two_bytes(b"", chunks)
    if not data or (name != "deflate" and not _GZIP_MAGIC.startswith(data[:2])):
        yield data  # the body is labelled as gzip, but is not compressed
        yield from chunks
        return
    for _ in range(max_members):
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
    raise TooManyMembersError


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
