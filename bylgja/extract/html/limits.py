"""Refuses markup that would take too much time or memory, before its tree is built.

The HTML parsing algorithm takes quadratic time on deep pages, and it copies every unclosed
formatting element, such as `<b>`, into each later block. A parse cannot be interrupted. So one
scan clears ordinary pages, and any other page is first parsed in small pieces, in which the
parser itself shows how the tags nest.
"""

import html
import re
from collections.abc import Iterator

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from bylgja.extract.errors import ParseError

MAX_TAGS = 1_000_000
MAX_DEPTH = 10_000
MAX_NAMES = 20_000
MAX_ATTRIBUTES = 5_000

_MAX_STEPS = 1_000_000_000  # tags times their depth; about three seconds
_REOPENING_STEPS = 2_000  # the cost of carrying one open element over to the next piece
_SMALL_PAGE_BYTES = 2_000_000
_COPIES_BYTES = 100_000_000  # the memory that copies of formatting elements may take
_ELEMENT_BYTES = 400
_PIECE_TAGS = 5_000
_BLOCK_BYTES = 8_192

# A formatting tag with attributes that is not closed at once. Without them, or with the same
# ones, a browser keeps no more than three open.
_FORMATTING_TAG = re.compile(
    rb"""<(?=[bcefinstuBCEFINSTU][\simotIMOT])
         (?i: ([bisu]|big|code|em|font|nobr|small|strike|strong|tt) \s [^<>]*+
              (?!>[^<]*+</\1>) )""",
    re.X,
)
_CROWDED_TAG = re.compile(
    rb"""<[a-zA-Z][^\s/<>]*+
         (?>[\s/]*+ [^\s/<>=]++ (?:\s*+=\s*+(?:"[^"]*+"|'[^']*+'|[^\s<>]*+))?){%d}"""
    % (MAX_ATTRIBUTES + 1),
    re.X,
)
_RAW_TEXT = re.compile(
    rb"<!--(?:-?>|.*?(?:-->|\Z))|<(script|style|textarea)[\s>].*?(?:</\1|\Z)", re.I | re.S
)
_TEMPLATE_TAG = re.compile(rb"(</?)template\b", re.I)
# Its text ends a tag that was cut and reopens formatting; a `template` may stand even in a table.
_END_MARKER = b"\"'><template bylgja-end>"


def check_xml_size(markup: str) -> None:
    """Raise ParseError if the tree would take several hundred megabytes."""
    if len(markup) > MAX_TAGS and markup.count("<") - markup.count("</") > MAX_TAGS:
        raise ParseError(f"the page has more than {MAX_TAGS:,} tags")


def check_html_size(markup: bytes, predicts_copies: bool = True) -> None:
    """Raise ParseError if the page is past one of this module's limits.

    The search for formatting tags takes a tenth of the time that an ordinary page needs. A process
    whose memory is capped, and whose failure costs nothing, may turn `predicts_copies` off.
    """
    tags = len(markup) - len(markup.replace(b"<", b""))  # faster than `count`
    long_tags = list(_long_tags(markup))
    copied = {match[0] for match in _FORMATTING_TAG.finditer(markup)} if predicts_copies else set()
    copied.update(tag for tag in long_tags if tag[:3].lower().split() == [b"<a"])
    copy_bytes = sum(_ELEMENT_BYTES + len(tag) for tag in copied)
    if (
        len(markup) <= _SMALL_PAGE_BYTES
        and (tags <= MAX_DEPTH or (tags <= 3 * MAX_DEPTH and _start_tags(markup) <= MAX_DEPTH))
        and tags * copy_bytes <= _COPIES_BYTES
        and not any(map(_CROWDED_TAG.match, long_tags))
    ):
        return
    # A piece must not start inside a script, and the marker is not found inside a template.
    markup = _TEMPLATE_TAG.sub(rb"\1object", _RAW_TEXT.sub(b"", markup))
    if _start_tags(markup) > MAX_TAGS:
        raise _too_many_tags()
    if _CROWDED_TAG.search(markup):
        raise ParseError(f"a tag of the page has more than {MAX_ATTRIBUTES:,} attributes")
    _check_in_pieces(markup, min(_PIECE_TAGS, 10 + _COPIES_BYTES // (copy_bytes + 1)))


def _start_tags(markup: bytes) -> int:
    return markup.count(b"<") - markup.count(b"</")


def _long_tags(markup: bytes) -> Iterator[bytes]:
    """Yield each tag that spans a whole block of the page, without reading every tag."""
    for block in range(_BLOCK_BYTES, len(markup), _BLOCK_BYTES):
        if markup.find(b">", block, block + _BLOCK_BYTES) < 0:
            before = block - _BLOCK_BYTES
            start = markup.rfind(b"<", before, block)
            if start > markup.rfind(b">", before, block):
                end = markup.find(b"<", block)
                yield markup[start : end if end > 0 else None]


def _check_in_pieces(markup: bytes, piece_tags: int) -> None:
    """Parse each piece inside the elements that the piece before it left open."""
    open_tags: list[bytes] = []
    names: set[str | None] = set()
    nodes = value_bytes = steps = 0
    for piece in re.finditer(rb"(?!\Z)[^<]*+(?:<[^<]*+){0,%d}+" % piece_tags, markup):
        tree = LexborHTMLParser(
            b"".join((*open_tags, piece[0], _END_MARKER)), options=LexborDocumentOptions.WO_EVENTS
        )
        for element in tree.css("*")[len(open_tags) :]:
            attributes = element.attributes
            nodes += 1 + len(attributes)
            value_bytes += len("".join(filter(None, attributes.values())))
            names.update(attributes, (element.tag,))
        if marker := tree.css_first("template[bylgja-end]"):
            open_tags = _start_tags_above(marker)
        names.update(*(each.attributes for each in tree.css("html, body")))
        steps += len(open_tags) * (len(open_tags) + piece[0].count(b"<") + _REOPENING_STEPS)
        if len(open_tags) > MAX_DEPTH:
            raise ParseError(f"the page's elements are nested more than {MAX_DEPTH:,} deep")
        if steps > _MAX_STEPS:
            raise ParseError("the page has too many tags that are nested thousands deep")
        if nodes > MAX_TAGS or value_bytes > len(markup) + _COPIES_BYTES:
            raise _too_many_tags()
        if len(names) > MAX_NAMES:
            raise ParseError(f"the page has more than {MAX_NAMES:,} names of tags and attributes")


def _start_tags_above(node: LexborNode) -> list[bytes]:
    tags = []
    while (parent := node.parent) is not None and parent.is_element_node:
        node = parent
        pairs = (f' {name}="{html.escape(text or "")}"' for name, text in node.attributes.items())
        tags.append(f"<{node.tag}{''.join(pairs)}>".encode())
    return tags[::-1]


def _too_many_tags() -> ParseError:
    return ParseError(
        f"the page has more than {MAX_TAGS:,} tags and attributes, counting those that a browser "
        "repeats because they are not closed"
    )
