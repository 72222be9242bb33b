"""Turns a page's bytes into text, and unpacks gzipped files."""

import codecs
import re

from w3lib import encoding as w3

from bylgja.extract.errors import ParseError
from bylgja.model.compression import CHUNK_BYTES, BodyError, TooManyMembersError, read_body

_SCANNED_BYTES = 65536
_MAX_GZIP_LAYERS = 3
_MAX_GZIP_MEMBERS = 1000
_GZIP_MAGIC = b"\x1f\x8b"

_HEADER_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w:.-]+)""", re.I | re.A)
_MAY_DECLARE = re.compile(rb"<(?i:meta[^<]*?charset|\?xml)")
# A comment or a tag. One that is never closed takes the rest, so nothing is scanned twice.
_TAG = re.compile(
    rb"""<!--.*?(?:-->|\Z) | (?:^<\?|</?)[a-z](?:[^>=]++|=\s*+"[^"]*+"?|=\s*+'[^']*+'?|=)*+>?""",
    re.I | re.S | re.X,
)
_QUOTED_LABEL = re.compile(rb"(?<=charset=)'([\w:.-]+)'", re.I)


def decode(body: bytes, content_type: str = "", override: str | None = None) -> tuple[str, str]:
    """Return the text, and the Python codec that read it. Invalid bytes become U+FFFD."""
    codec = codec_of(body, content_type, override)
    return to_text(body, codec), codec


def to_text(body: bytes, codec: str) -> str:
    return w3.to_unicode(body, codec).lstrip("\ufeff")


def codec_of(body: bytes, content_type: str = "", override: str | None = None) -> str:
    """Return the Python codec for a page, chosen in the order that a browser uses."""
    codec = (
        w3.read_bom(body)[0]
        or (override and encoding_named(override))
        or declared_encoding(body, content_type)
    )
    if not codec:
        # w3lib would guess from the bytes, and could guess differently for two pages of a site.
        try:
            body.decode()
        except UnicodeDecodeError:
            return "cp1252"
    return "gb18030" if codec == "gbk" else codec or "utf-8"


def declared_encoding(body: bytes, content_type: str = "") -> str | None:
    """Return the codec that the byte-order mark, the header or the document itself names."""
    charset = _HEADER_CHARSET.search(content_type)
    if codec := w3.read_bom(body)[0] or (charset and encoding_named(charset[1])):
        return codec
    head = body[:_SCANNED_BYTES].lstrip()
    # A meta tag inside a JSON string says nothing about the JSON.
    if head.startswith((b"{", b"[")) or not _MAY_DECLARE.search(head):
        return None
    # w3lib gets one whole tag at a time: it stops looking early in the body, misses a label in
    # single quotes, and panics on a page that ends in `<meta`.
    for tag in (match[0] for match in _TAG.finditer(head)):
        if tag[:5].lower() in (b"<meta", b"<?xml") and tag.endswith(b">"):
            codec = w3.html_body_declared_encoding(_QUOTED_LABEL.sub(rb"\1", tag))
            if codec and codec != "replacement":
                return codec
    return None


def encoding_named(label: str) -> str | None:
    """Return the codec for a WHATWG label or a Python name such as `latin-1`, if it has one."""
    try:
        codec = w3.resolve_encoding(label) or w3.resolve_encoding(
            codecs.lookup(label).name.replace("_", "-")
        )
    except (LookupError, ValueError):
        return None
    return None if codec == "replacement" else "cp1252" if codec == "x-user-defined" else codec


def gunzip(body: bytes, max_bytes: int) -> bytes:
    """Return `body` without its layers of gzip, if it has any. Raises ParseError."""
    for _ in range(_MAX_GZIP_LAYERS):
        if not body.startswith(_GZIP_MAGIC):
            break
        body = _inflate(body, max_bytes)
    return body


def _inflate(packed: bytes, max_bytes: int) -> bytes:
    chunks = (packed[at : at + CHUNK_BYTES] for at in range(0, len(packed), CHUNK_BYTES))
    try:
        plain = read_body(chunks, "gzip", max_bytes, _MAX_GZIP_MEMBERS)
    except TooManyMembersError:
        raise ParseError(f"the gzip file has more than {_MAX_GZIP_MEMBERS:,} parts") from None
    except BodyError:
        raise ParseError("the gzip file is cut short or damaged") from None
    if len(plain) > max_bytes:
        raise ParseError(
            f"the gzip file holds more than {max_bytes:,} bytes; "
            "raise request.max_bytes if that is expected"
        )
    return plain
