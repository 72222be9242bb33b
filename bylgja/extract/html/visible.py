"""What an element shows a reader, and the markup inside it."""

import html
import re
from copy import deepcopy
from itertools import groupby

from lxml import etree

from bylgja.extract.html.tree import Element
from bylgja.extract.nesting import BLOCK_TAGS, TABLE_PARTS
from bylgja.extract.wordset import word_set

_UNSEEN = word_set("head iframe noembed noframes noscript script style template title")
_APART = BLOCK_TAGS | TABLE_PARTS | word_set("br button legend optgroup option textarea")
_CODE = word_set("script style")
_VERBATIM = _CODE | {"pre", "textarea"}
_HIDING_STYLE = re.compile(r"(?:^|[;\s])display\s*:\s*none", re.I)
_ZERO_WIDTH = re.compile("[\xad\u200b\ufeff]")
_SUP = "\ue000"  # of private use, so it can mark where a `sup` starts
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


def collapse(text: str) -> str:
    """One space for each run of white space, and none at the ends."""
    return " ".join((text if text.isascii() else _ZERO_WIDTH.sub("", text)).split())


def visible_text(element: Element) -> str:
    """Its text with blocks apart. The element itself is read even if it is a script or hidden."""
    is_verbatim = element.tag in _VERBATIM or next(element.iterancestors("pre"), None) is not None
    if not len(element):
        return (_trim if is_verbatim else collapse)(element.text or "")
    runs = (
        (_trim if verbatim else collapse)("".join(text for text, _ in run))
        for verbatim, run in groupby(_pieces(element, is_verbatim), key=lambda piece: piece[1])
    )
    return " ".join(filter(None, runs))


def amount_text(element: Element) -> str:
    """Its visible text, but `49<sup>99</sup>` is `49⁹⁹`, so that the digits do not run together."""
    if element.find(".//sup") is None:
        return visible_text(element)
    marked = deepcopy(element)
    for sup in marked.iterdescendants("sup"):
        sup.text = _SUP + (sup.text or "")
    text = re.sub(rf"(?<=\d){_SUP}\d+", lambda run: run[0].translate(_RAISED), visible_text(marked))
    return text.replace(_SUP, "")


def own_text(element: Element) -> str:
    """Its text without that of its children."""
    return collapse(" ".join([element.text or "", *(child.tail or "" for child in element)]))


def inner_html(element: Element) -> str:
    text = element.text or ""
    children = (etree.tostring(child, encoding="unicode", method="html") for child in element)
    return (text if element.tag in _CODE else html.escape(text, quote=False)) + "".join(children)


def _trim(text: str) -> str:
    return text.lstrip("\r\n").rstrip()


def _pieces(element: Element, is_verbatim: bool) -> list[tuple[str, bool]]:
    """Each stretch of text, and whether its white space is kept. Pages nest too deep to recurse."""
    pieces = [(element.text or "", is_verbatim)]
    stack = [(iter(element), is_verbatim, "")]
    while stack:
        children, verbatim, after = stack[-1]
        child = next(children, None)
        if child is None:
            stack.pop()
            if stack:
                pieces.append((after, stack[-1][1]))
        elif _is_unseen(child):
            pieces.append((child.tail or "", verbatim))
        else:
            gap = ("\n" if verbatim else " ") if child.tag in _APART else ""
            inside = verbatim or child.tag == "pre"
            pieces += [("" if child.tag == "br" else gap, verbatim), (child.text or "", inside)]
            stack.append((iter(child), inside, gap + (child.tail or "")))
    return pieces


def _is_unseen(element: Element) -> bool:
    if not isinstance(element.tag, str) or element.tag in _UNSEEN:
        return True
    style = element.get("style")
    return element.get("hidden") is not None or bool(style and _HIDING_STYLE.search(style))
