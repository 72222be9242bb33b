"""The tree that release 1.0.0 built from HTML with libxml2, and the amounts that it read there."""

import re
from contextlib import suppress
from copy import deepcopy
from itertools import groupby

from lxml import etree

from bylgja.extract.errors import ParseError
from bylgja.extract.former.nesting import DISGUISE, HEAD_TAGS, renest
from bylgja.extract.html.limits import check_html_size
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import visible_text
from bylgja.extract.wordset import word_set

_SUP = "\ue000"  # of private use, so it can mark where a `sup` starts
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
# Elements newer than libxml2's rules: it lets the first kind hold content, and a `p` the second.
_NEW_VOIDS = word_set("embed keygen source track wbr")
_NEW_BLOCKS = word_set("article aside details figure footer header main nav section")
# With an end tag left out, libxml2 may nest one of these in the one before it. For each:
# what it belongs in, and what it cannot be in without one of those between.
_PLACES = {
    "li": (("ul", "ol", "menu"), ("li",)),
    "optgroup": (("select",), ("optgroup",)),
    "tr": (("tbody", "table", "thead", "tfoot"), ("tr", "td", "th")),
    **dict.fromkeys(("td", "th"), (("tr",), ("td", "th", "tbody", "table"))),
    **dict.fromkeys(("dd", "dt"), (("dl",), ("dd", "dt"))),
}


def former_tree(utf8: bytes) -> Element:
    """Return the `html` element. Raises ParseError."""
    check_html_size(utf8)
    root, has_errors = _parse(utf8)
    if root is None or has_errors or _is_misnested(root):
        root, _ = _parse(renest(utf8.decode(errors="replace")).encode())
        if root is None:
            raise ParseError("the HTML cannot be read")
        for element in root.iter(etree.Element):
            with suppress(ValueError):  # no selector asks for a name that lxml will not set
                element.tag = str(element.tag).removeprefix(DISGUISE)
    for table in list(root.iter("table")):
        _imply_tbody(table)
    return root


def former_amount_text(element: Element) -> str:
    """Return its visible text, with only the digits in a `sup` set apart as cents."""
    marked = deepcopy(element)
    for sup in marked.iterdescendants("sup"):
        sup.text = _SUP + (sup.text or "")
    text = re.sub(rf"(?<=\d){_SUP}\d+", lambda run: run[0].translate(_RAISED), visible_text(marked))
    return text.replace(_SUP, "")


def _parse(utf8: bytes) -> tuple[Element | None, bool]:
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True, collect_ids=False)
    try:
        return etree.fromstring(utf8, parser), bool(len(parser.error_log))
    except etree.XMLSyntaxError:
        return None, True


def _is_misnested(root: Element) -> bool:
    """Return whether libxml2 departed from a browser in one of the ways that it does not log."""
    if next(root.itersiblings(etree.Element), None) is not None:
        return True
    for part in root.iterchildren(etree.Element):
        if part.tag not in ("head", "body") or (part.tail or "").strip():
            return True
        if part.tag == "head" and any(
            child.tag not in HEAD_TAGS for child in part.iterchildren(etree.Element)
        ):
            return True
    return any(map(_is_misplaced, root.iter(*_NEW_VOIDS, *_NEW_BLOCKS))) or _has_swallowed(root)


def _is_misplaced(element: Element) -> bool:
    if element.tag in _NEW_VOIDS:
        return bool(element.text) or len(element) > 0
    parent = element.getparent()
    return parent is not None and parent.tag == "p"


def _has_swallowed(root: Element) -> bool:
    """Return whether an item, a row or a cell lies inside the one that it should follow."""
    for tag, (right, wrong) in _PLACES.items():
        for parent in set(map(Element.getparent, root.iter(tag))):
            if parent is not None and parent.tag not in right:
                nearest = next(parent.iterancestors(*right, *wrong), parent)
                if parent.tag in wrong or nearest.tag in wrong:
                    return True
    return False


def _imply_tbody(table: Element) -> None:
    for is_row, run in groupby(list(table.iterchildren(etree.Element)), lambda e: e.tag == "tr"):
        if is_row:
            rows = list(run)
            tbody = table.makeelement("tbody")
            rows[0].addprevious(tbody)
            tbody.extend(rows)
