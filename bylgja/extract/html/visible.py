"""The text that an element shows a reader, and the markup inside it."""

import html
import re
from collections.abc import Iterator, Sequence, Set
from copy import deepcopy
from itertools import groupby
from operator import itemgetter

from lxml import etree
from selectolax.lexbor import LexborNode

from bylgja.extract.html.cents import join_cents, marks_for
from bylgja.extract.html.emails import MASKED_TEXT
from bylgja.extract.html.tree import (
    Element,
    LxmlCopy,
    Node,
    attribute_of,
    contents,
    from_lxml,
    is_inside,
)
from bylgja.extract.wordset import word_set

_INVISIBLE = word_set("head iframe noembed noframes noscript script style template title")
_SEPARATED = word_set(
    "address article aside blockquote br button caption center colgroup dd details dialog dir div "
    "dl dt fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend li "
    "main menu nav ol optgroup option p pre search section summary table tbody td textarea tfoot "
    "th thead tr ul"
)
_CODE = word_set("script style")
_VERBATIM = _CODE | {"pre", "textarea"}
_HIDING_STYLE = re.compile(r"(?:^|[;\s])display\s*:\s*none", re.I)
_NONE: Set[Node] = frozenset()
_LINE_END = "\0"  # no parsed text holds one
_ZERO_WIDTH = re.compile("[\xad\u200b\ufeff]")


def collapse(text: str) -> str:
    """Return the text with one space for each run of white space, and none at the ends."""
    return " ".join((text if text.isascii() else _ZERO_WIDTH.sub("", text)).split())


def visible_text(node: Node, skipped: Set[Node] = _NONE) -> str:
    """Return its text with blocks apart. The node itself is read even if it is hidden."""
    return _text(node, False, skipped)


def visible_texts(elements: Sequence[Element]) -> dict[Element, str]:
    """Return `visible_text` for each element, building it from the texts of its children.

    The elements are of one tree, in document order.
    """
    holders = elements[0].getroottree().iter(*_VERBATIM) if elements else ()
    verbatim = {inner for each in holders for inner in each.iter("*")}
    raw: dict[Node, str] = {}  # with its white space; none for an element that must keep that
    for element in (each for each in reversed(elements) if each not in verbatim):
        parts = []
        for part in contents(element):
            if isinstance(part, str):
                parts.append(part)
            elif part.tag not in _INVISIBLE and not is_hidden(part):
                if part not in raw:
                    break
                gap = " " if part.tag in _SEPARATED else ""
                parts += gap, raw[part], gap
        else:
            raw[element] = "".join(parts)
    return {each: collapse(raw[each]) if each in raw else visible_text(each) for each in elements}


def visible_lines(node: Node, skipped: Set[Node] = _NONE) -> list[str]:
    """Return its text, split at `br`, at blocks, and at the line ends of a `pre`."""
    pieces = _pieces(node, _is_verbatim(node), False, skipped, _LINE_END)
    text = "".join(re.sub(r"\r|\n", _LINE_END, part) if kept else part for part, kept in pieces)
    return list(filter(None, map(collapse, text.split(_LINE_END))))


def shows_more_than(node: LexborNode, characters: int) -> bool:
    """Return whether its visible text is longer than that, without reading all of it."""
    unread = [node]
    while unread and characters >= 0:
        for child in unread.pop().iter(include_text=True, skip_empty=True):
            if child.is_text_node:
                characters -= len(collapse(child.text_content or ""))
            elif child.first_child and child.tag not in _INVISIBLE and not is_hidden(child):
                unread.append(child)
    return characters < 0


def amount_text(node: Node, skipped: Set[Node] = _NONE) -> str:
    """Return its visible text, with cents that have an element of their own raised: `49⁹⁹`."""
    text = _text(node, True, skipped)
    return text if text.isascii() else join_cents(text)


def own_text(node: Node) -> str:
    """Return its text without that of its children."""
    return collapse("".join(map(_own_part, contents(node))))


def _own_part(part: Node | str) -> str:
    if isinstance(part, str):
        return part or " "
    # In a browser, a masked e-mail address becomes a part of the text around it.
    return part.text() if isinstance(part, LexborNode) and MASKED_TEXT in part.attrs else " "


def inner_html(node: Node, skipped: Set[Node] = _NONE) -> str:
    """Return the markup inside it as lxml spells it: another spelling would change records."""
    element = _copy_without(node, skipped)
    text = element.text or ""
    children = (etree.tostring(child, encoding="unicode", method="html") for child in element)
    start = text if element.tag in _CODE else html.escape(text, quote=False)
    return from_lxml(start + "".join(children))


def _copy_without(node: Node, skipped: Set[Node]) -> Element:
    if isinstance(node, LexborNode):
        copy = LxmlCopy(node)
        root, copies = copy.root, [copy.elements[each] for each in copy.elements.keys() & skipped]
    elif skipped:
        root = deepcopy(node)
        copies = [
            twin for each, twin in zip(node.iter(), root.iter(), strict=True) if each in skipped
        ]
    else:
        return node
    for element in copies:
        element.tag = "bylgja-excluded"
    if copies:
        etree.strip_elements(root, "bylgja-excluded", with_tail=False)
    return root


def _is_verbatim(node: Node) -> bool:
    return node.tag in _VERBATIM or is_inside(node, "pre")


def _text(node: Node, is_marked: bool, skipped: Set[Node]) -> str:
    if isinstance(node, LexborNode) and (child := node.first_child) and child.next is None:
        # Most fields are one line of text, which reads the same inside and outside a `pre`.
        text = child.text_content
        if text is not None and collapse(text) == text:
            return text
    pieces = _pieces(node, _is_verbatim(node), is_marked, skipped)
    runs = (
        (_trim if verbatim else collapse)("".join(map(itemgetter(0), run)))
        for verbatim, run in groupby(pieces, key=itemgetter(1))
    )
    return " ".join(filter(None, runs))


def _trim(text: str) -> str:
    return text.lstrip("\r\n").rstrip()


def _pieces(
    node: Node, is_verbatim: bool, is_marked: bool, skipped: Set[Node] = _NONE, space: str = " "
) -> Iterator[tuple[str, bool]]:
    """Yield each stretch of text, and whether its white space is kept."""
    stack = [(contents(node), is_verbatim, "")]  # pages nest too deep for recursion
    while stack:
        parts, verbatim, gap_after = stack[-1]
        for part in parts:
            if isinstance(part, str):
                yield part, verbatim
            elif skipped and part in skipped:
                yield space if part.tag in _SEPARATED else "", verbatim
            elif (tag := part.tag) not in _INVISIBLE and not is_hidden(part):
                gap = ("\n" if verbatim else space) if tag in _SEPARATED else ""
                start = end = ""
                if is_marked:
                    start, end = marks_for(str(tag), attribute_of(part, "class"))
                yield start if tag == "br" else gap + start, verbatim
                stack.append((contents(part), verbatim or tag == "pre", end + gap))
                break
        else:
            stack.pop()
            if stack:
                yield gap_after, stack[-1][1]


def is_hidden(node: Node) -> bool:
    attributes = node.attributes if isinstance(node, LexborNode) else node.attrib
    style = attributes.get("style")
    return "hidden" in attributes or bool(style and _HIDING_STYLE.search(style))
