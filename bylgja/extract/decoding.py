"""Bytes to text, choosing the encoding in the order that a browser does."""

import codecs
import re
import zlib

import webencodings

from bylgja.extract.errors import ParseError

_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16le"),
    (codecs.BOM_UTF16_BE, "utf-16be"),
)
_SCANNED_BYTES = 65536
_MOST_GZIP_LAYERS = 3
_MOST_GZIP_MEMBERS = 1000
_GZIP_MAGIC = b"\x1f\x8b"

_CHARSET = re.compile(r"""charset\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s;"'][^\s;]*))""", re.I)
_XML_DECLARATION = re.compile(r"""\s*<\?xml[^>]*?encoding\s*=\s*["']([^"'>]*)["']""")
# A comment or a tag. One that is never closed takes the rest, so nothing is scanned twice.
_MARKUP = re.compile(
    r"""<!--.*?(?:-->|\Z)
      | <(/?[a-z][^\s/>]*+) ((?:=\s*+"[^"]*+"?|=\s*+'[^']*+'?|[^>])*+) (>?)""",
    re.I | re.S | re.X,
)
_ATTRIBUTE = re.compile(r"""([^\s/=]+)(?:\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S*)))?""")


def decode(body: bytes, content_type: str = "", override: str | None = None) -> tuple[str, str]:
    """The text, and the Python codec that read it. Invalid bytes become U+FFFD."""
    name = (
        _marked(body)
        or (encoding_named(override) if override else None)
        or declared_encoding(body, content_type)
    )
    if name is None:
        try:
            return body.decode(), "utf-8"
        except UnicodeDecodeError:
            name = "windows-1252"
    # Pages that say GB2312 or GBK use the characters of their superset.
    encoding = webencodings.lookup("gb18030" if name == "gbk" else name) or webencodings.UTF8
    text = encoding.codec_info.decode(body, "replace")[0]
    return text.lstrip("\ufeff"), encoding.codec_info.name


def declared_encoding(body: bytes, content_type: str = "") -> str | None:
    """The WHATWG name given by the byte-order mark, the header or the document itself."""
    return _marked(body) or _charset_in(content_type) or _self_declared(body)


def encoding_named(label: str) -> str | None:
    """The WHATWG name for a label that a user wrote, which may be Python's (`latin-1`)."""
    try:
        return _standard(label) or _standard(codecs.lookup(label).name.replace("_", "-"))
    except (LookupError, ValueError):
        return None


def gunzip(body: bytes, max_bytes: int) -> bytes:
    """`body` without its layers of gzip, if it has any. Raises ParseError."""
    for _ in range(_MOST_GZIP_LAYERS):
        if not body.startswith(_GZIP_MAGIC):
            break
        body = _inflate(body, max_bytes)
    return body


def _inflate(packed: bytes, max_bytes: int) -> bytes:
    plain = bytearray()
    for _ in range(_MOST_GZIP_MEMBERS):
        stream = zlib.decompressobj(wbits=31)
        try:
            plain += stream.decompress(packed, max_bytes + 1 - len(plain))
        except zlib.error as error:
            raise ParseError(f"the gzip file is damaged ({error})") from None
        if len(plain) > max_bytes:
            raise ParseError(
                f"the gzip file holds more than {max_bytes:,} bytes; "
                "raise request.max_bytes if that is expected"
            )
        if not stream.eof:
            raise ParseError("the gzip file is cut short")
        packed = stream.unused_data
        if not packed.startswith(_GZIP_MAGIC):
            return bytes(plain)
    raise ParseError(f"the gzip file has more than {_MOST_GZIP_MEMBERS:,} parts")


def _marked(body: bytes) -> str | None:
    return next((name for mark, name in _MARKS if body.startswith(mark)), None)


def _standard(label: str) -> str | None:
    encoding = webencodings.lookup(label) if label.isascii() else None
    if encoding is None or encoding.name == "replacement":
        return None
    return "windows-1252" if encoding.name == "x-user-defined" else encoding.name


def _charset_in(content_type: str) -> str | None:
    match = _CHARSET.search(content_type)
    return _standard(match[1] or match[2] or match[3] or "") if match else None


def _self_declared(body: bytes) -> str | None:
    head = body[:_SCANNED_BYTES].decode("latin-1")
    if head.lstrip().startswith(("{", "[")):
        return None  # a meta tag inside a JSON string says nothing about the JSON
    declaration = _XML_DECLARATION.match(head)
    name = (_standard(declaration[1]) if declaration else None) or _in_meta_tags(head)
    # A declaration that could be read as ASCII is not in UTF-16.
    return "utf-8" if name and name.startswith("utf-16") else name


def _in_meta_tags(head: str) -> str | None:
    for tag in _MARKUP.finditer(head):
        if tag[3] and tag[1].lower() == "meta" and (name := _in_meta(tag[2])):
            return name
    return None


def _in_meta(attributes: str) -> str | None:
    values: dict[str, str] = {}
    for name, *spellings in _ATTRIBUTE.findall(attributes):
        values.setdefault(name.lower(), "".join(spellings))
    if "charset" in values:
        return _standard(values["charset"].rstrip("/"))
    if values.get("http-equiv", "").lower() == "content-type":
        return _charset_in(values.get("content", ""))
    return None
