"""Refuses markup that would take too much time or memory, before its tree is built.

The HTML parsing algorithm takes quadratic time on deep pages, and it copies every unclosed
formatting element, such as `<b>`, into each later block. A parse cannot be interrupted. So one
scan clears ordinary pages, and any other page is first parsed in small pieces, in which the
parser itself shows how the tags nest.
"""

import html
import re

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from bylgja.extract.errors import ParseError

MAX_TAGS = 1_000_000
MAX_DEPTH = 10_000
MAX_NAMES = 20_000
MAX_ATTRIBUTES = 5_000

_MAX_STEPS = 1_000_000_000  # tags times their depth; about three seconds
_SMALL_PAGE_BYTES = 2_000_000
_COPIES_BYTES = 100_000_000  # the memory that copies of formatting elements may take
_ELEMENT_BYTES = 400
_PIECE_TAGS = 5_000
_LONG_TAG_BYTES = 3 * MAX_ATTRIBUTES

# A formatting tag with attributes that is not closed at once, or a very long tag of any kind.
_COSTLY_TAG = re.compile(
    rb"""<(?: (?: [biusBIUS] | (?=[bcefnstBCEFNST])(?i:big|code|em|font|nobr|small|strike|strong|tt)
              ) \s [^<>]*+ (?!>[^<]*+</(?i:[bius]|em|font|small|strong|code)>)
            | [a-zA-Z][^<>]{%d}[^<>]*+ )"""
    % _LONG_TAG_BYTES,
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


def check_html_size(markup: bytes) -> None:
    """Raise ParseError if the page is past one of this module's limits."""
    tags = len(markup) - len(markup.replace(b"<", b""))  # faster than `count`
    costly = set(_COSTLY_TAG.findall(markup))
    copy_bytes = sum(_ELEMENT_BYTES + len(tag) for tag in costly)
    if (
        len(markup) <= _SMALL_PAGE_BYTES
        and tags <= MAX_DEPTH
        and tags * copy_bytes <= _COPIES_BYTES
        and not any(_CROWDED_TAG.match(tag) for tag in costly if len(tag) > _LONG_TAG_BYTES)
    ):
        return
    # A piece must not start inside a script, and the marker is not found inside a template.
    markup = _TEMPLATE_TAG.sub(rb"\1object", _RAW_TEXT.sub(b"", markup))
    if markup.count(b"<") - markup.count(b"</") > MAX_TAGS:
        raise _too_many_tags()
    if _CROWDED_TAG.search(markup):
        raise ParseError(f"a tag of the page has more than {MAX_ATTRIBUTES:,} attributes")
    _check_in_pieces(markup, min(_PIECE_TAGS, 10 + _COPIES_BYTES // (copy_bytes + 1)))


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
        steps += len(open_tags) * (len(open_tags) + piece[0].count(b"<"))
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
