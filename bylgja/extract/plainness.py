"""Whether markup is nested so plainly that libxml2 and renesting build the same tree of it."""

import re
from typing import Any

from lxml import etree

from bylgja.extract.attributes import AttributeIndex
from bylgja.extract.html.tree import Element, is_misnested
from bylgja.extract.nesting import BLOCK_TAGS, HEADINGS, RAW_TAGS, VOID_TAGS
from bylgja.extract.wordset import word_set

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


def is_plain(
    root: Element, markup: bytes, unfinished: list[Element], index: AttributeIndex
) -> bool:
    """Every element but the `unfinished` has its own end tag, and stands where it may."""
    return (
        [part.tag for part in root.iterchildren("*")] == ["head", "body"]
        and not is_misnested(root)
        and _elements_with_an_end(root) - len(unfinished) == _end_tags(root, markup)
        and not _NAMELESS_END.search(markup)
        and not any(map(_holds_too_much, filter(len, root.iter(*_CANNOT_HOLD))))
        and all(map(_is_in_table, root.iter("tbody", "tfoot", "thead")))
        and not list(index.holders("</"))
    )


def _elements_with_an_end(root: Element) -> int:
    with_no_end = sum(not len(each) for each in root.iter(*VOID_TAGS, *_SHAPES))
    return int(_count_elements(root)) - with_no_end


def _end_tags(root: Element, markup: bytes) -> int:
    raw = (*root.itersiblings(preceding=True), *root.iter(etree.Comment, *RAW_TAGS))
    in_text = sum((each.text or "").count("</") for each in raw)
    has_shapes = next(root.iter(*_SHAPES), None) is not None
    return markup.count(b"</") - in_text - (len(_SHAPE_END.findall(markup)) if has_shapes else 0)


def _holds_too_much(element: Element) -> bool:
    unwanted = _CANNOT_HOLD[str(element.tag)]
    return any(each.tag in unwanted for each in element.iterdescendants())


def _is_in_table(rows: Element) -> bool:
    parent = rows.getparent()
    return parent is not None and parent.tag == "table"
