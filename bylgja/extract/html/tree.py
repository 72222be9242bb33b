"""HTML text to the tree that a browser would build, as nearly as lxml allows."""

from contextlib import suppress
from itertools import groupby
from typing import TypeAlias

from lxml import etree

from bylgja.extract.errors import ParseError
from bylgja.extract.nesting import DISGUISE, HEAD_TAGS, has_more_nodes, renest
from bylgja.extract.wordset import word_set

Element: TypeAlias = etree._Element

MAX_TAGS = 1_000_000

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


def parse_html(markup: str, utf8: bytes | None = None) -> Element:
    """The `html` element, even of an empty or broken page. Raises ParseError past a limit.

    `utf8` is the same markup, for a caller that has it at hand.
    """
    check_size(markup)
    if has_more_nodes(markup, MAX_TAGS):  # an attribute takes as much memory as an element
        raise ParseError(f"the page has more than {MAX_TAGS:,} tags and attributes")
    root, errors = parse_as_written(utf8 or markup.encode(errors="replace"))
    if root is None or errors or is_misnested(root):
        root = parse_renested(markup)
    imply_tbodies(root)
    return root


def check_size(markup: str) -> None:
    """Refuse markup whose tree would take several hundred megabytes."""
    if len(markup) > MAX_TAGS and markup.count("<") - markup.count("</") > MAX_TAGS:
        raise ParseError(f"the page has more than {MAX_TAGS:,} tags")


def parse_as_written(utf8: bytes) -> tuple[Element | None, list[etree._LogEntry]]:
    # A parser is made for each page, so that threads share no error log.
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True, collect_ids=False)
    try:
        root = etree.fromstring(utf8, parser)
    except etree.XMLSyntaxError:
        root = None
    errors = list(parser.error_log)
    if any(error.type_name == "ERR_NO_MEMORY" for error in errors):
        raise MemoryError
    return root, errors


def parse_renested(markup: str) -> Element:
    root, errors = parse_as_written(renest(markup).encode(errors="replace"))
    fatal = [error.message for error in errors if error.level_name == "FATAL"]
    if root is None or fatal:
        raise ParseError(f"the HTML cannot be read to its end: {' '.join(fatal[:1])}")
    for element in root.iter(etree.Element):
        with suppress(ValueError):  # a name that lxml will not set is one that no selector asks for
            element.tag = str(element.tag).removeprefix(DISGUISE)
    return root


def is_misnested(root: Element) -> bool:
    """Whether libxml2 departed from a browser in one of the ways that it does not log."""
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
    """Whether an item, a row or a cell lies inside the one that it should follow."""
    for tag, (right, wrong) in _PLACES.items():
        for parent in set(map(Element.getparent, root.iter(tag))):
            if parent is not None and parent.tag not in right:
                nearest = next(parent.iterancestors(*right, *wrong), parent)
                if parent.tag in wrong or nearest.tag in wrong:
                    return True
    return False


def imply_tbodies(root: Element) -> None:
    for table in list(root.iter("table")):
        _imply_tbody(table)


def _imply_tbody(table: Element) -> None:
    for is_row, run in groupby(list(table.iterchildren(etree.Element)), lambda e: e.tag == "tr"):
        if is_row:
            rows = list(run)
            tbody = table.makeelement("tbody")
            rows[0].addprevious(tbody)
            tbody.extend(rows)
