"""The tree of a page cut short, where it is sure to be the start of the whole page's tree.

A parse error anywhere has the whole page renested. So an opening must have such an error itself,
or be nested so plainly that libxml2 and renesting cannot differ on it.
"""

import re
from typing import Any

from lxml import etree

from bylgja.extract import htmltree
from bylgja.extract.attributes import AttributeIndex
from bylgja.extract.errors import NeedsWholePageError
from bylgja.extract.htmltree import Element
from bylgja.extract.nesting import BLOCK_TAGS, HEADINGS, RAW_TAGS, VOID_TAGS
from bylgja.extract.wordset import word_set

_MARK = "end-of-opening"
_REACHES_BACK = re.compile(rb"<[bhBH](?i:ase|ody|tml)[\s/>]")
_NAMELESS_END = re.compile(rb"</[\s\d>]")
# Written with an end tag or without, as the author likes.
_SHAPES = word_set("circle ellipse line path polygon polyline rect stop use")
_SHAPE_END = re.compile(f"</(?:{'|'.join(_SHAPES)})>".encode())
# What renesting would not leave inside each, beyond what `is_misnested` looks for.
_CANNOT_HOLD = {
    "p": BLOCK_TAGS,
    "a": {"a"},
    "button": {"button"},
    "template": {"body"},
    "option": {"option", "optgroup"},
    **dict.fromkeys(HEADINGS, HEADINGS),
    **dict.fromkeys(("caption", "colgroup"), word_set("tbody td tfoot th thead tr")),
}
_count_elements: Any = etree.XPath("count(descendant-or-self::*)")


def parse_opening(utf8: bytes, most_bytes: int) -> tuple[Element, list[Element], AttributeIndex]:
    """Its root, the elements that have not ended, and its index. Raises NeedsWholePageError."""
    end = utf8.rfind(b"<", 0, most_bytes)
    if end <= 0 or len(utf8) > htmltree.MAX_TAGS or _REACHES_BACK.search(utf8, end):
        raise NeedsWholePageError
    opening = utf8[:end] + f"<{_MARK}>".encode()
    root, errors = htmltree.parse_as_written(opening)
    if root is None or errors:
        root = htmltree.parse_renested(opening.decode())
    index = AttributeIndex(root)
    if not errors and not _is_plain(root, opening, index):
        raise NeedsWholePageError
    htmltree.imply_tbodies(root)
    return root, _unfinished(root), index


def _unfinished(root: Element) -> list[Element]:
    mark = next(root.iter(_MARK), None)
    if mark is None:  # the cut fell inside a tag, a comment or a script
        raise NeedsWholePageError
    return [mark, *mark.iterancestors()]


def _is_plain(root: Element, opening: bytes, index: AttributeIndex) -> bool:
    return (
        [part.tag for part in root.iterchildren("*")] == ["head", "body"]
        and not htmltree.is_misnested(root)
        and _ended_elements(root) == _end_tags(root, opening)
        and not _NAMELESS_END.search(opening)
        and not any(map(_holds_too_much, filter(len, root.iter(*_CANNOT_HOLD))))
        and all(map(_is_in_table, root.iter("tbody", "tfoot", "thead")))
        and not list(index.holders("</"))
    )


def _ended_elements(root: Element) -> int:
    with_no_end = sum(not len(each) for each in root.iter(*VOID_TAGS, *_SHAPES))
    return int(_count_elements(root)) - with_no_end - len(_unfinished(root))


def _end_tags(root: Element, opening: bytes) -> int:
    raw = (*root.itersiblings(preceding=True), *root.iter(etree.Comment, *RAW_TAGS))
    in_text = sum((each.text or "").count("</") for each in raw)
    has_shapes = next(root.iter(*_SHAPES), None) is not None
    return opening.count(b"</") - in_text - (len(_SHAPE_END.findall(opening)) if has_shapes else 0)


def _holds_too_much(element: Element) -> bool:
    unwanted = _CANNOT_HOLD[str(element.tag)]
    return any(each.tag in unwanted for each in element.iterdescendants())


def _is_in_table(rows: Element) -> bool:
    parent = rows.getparent()
    return parent is not None and parent.tag == "table"
