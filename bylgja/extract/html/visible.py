"""The text that an element shows a reader, and the markup inside it."""

import html
import re
from itertools import groupby
from operator import itemgetter

from lxml import etree
from selectolax.lexbor import LexborNode

from bylgja.extract.html.tree import LxmlCopy, Node, contents, from_lxml, is_inside, is_same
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
_ZERO_WIDTH = re.compile("[\xad\u200b\ufeff]")
_SUP_MARK = "\ue000"  # a private-use character that marks where a `sup` starts
_SUP_DIGITS = re.compile(rf"(?<=\d){_SUP_MARK}\d+")
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


def collapse(text: str) -> str:
    """Return the text with one space for each run of white space, and none at the ends."""
    return " ".join((text if text.isascii() else _ZERO_WIDTH.sub("", text)).split())


def visible_text(node: Node) -> str:
    """Return its text with blocks apart. The node itself is read even if it is hidden."""
    return _text(node, sup_mark="")


def remove_invisible(root: LexborNode) -> None:
    """Take the parts that `visible_text` leaves out from the tree below `root`."""
    for node in root.css(", ".join((*_INVISIBLE, "[hidden]", "[style*=none i]"))):
        if not is_same(node, root) and (node.tag in _INVISIBLE or is_hidden(node)):
            node.decompose(recursive=False)


def amount_text(node: Node) -> str:
    """Return its visible text, with `49<sup>99</sup>` as `49⁹⁹` so that the digits stay apart."""
    text = _text(node, _SUP_MARK)
    return _SUP_DIGITS.sub(lambda digits: digits[0].translate(_RAISED), text).replace(_SUP_MARK, "")


def own_text(node: Node) -> str:
    """Return its text without that of its children."""
    return collapse(" ".join(part for part in contents(node) if isinstance(part, str)))


def inner_html(node: Node) -> str:
    """Return the markup inside it as lxml spells it: another spelling would change records."""
    element = LxmlCopy(node).root if isinstance(node, LexborNode) else node
    text = element.text or ""
    children = (etree.tostring(child, encoding="unicode", method="html") for child in element)
    start = text if element.tag in _CODE else html.escape(text, quote=False)
    return from_lxml(start + "".join(children))


def _text(node: Node, sup_mark: str) -> str:
    if isinstance(node, LexborNode) and (child := node.first_child) and child.next is None:
        # Most fields are one line of text, which reads the same inside and outside a `pre`.
        text = child.text_content
        if text is not None and collapse(text) == text:
            return text
    is_verbatim = node.tag in _VERBATIM or is_inside(node, "pre")
    runs = (
        (_trim if verbatim else collapse)("".join(map(itemgetter(0), run)))
        for verbatim, run in groupby(_pieces(node, is_verbatim, sup_mark), key=itemgetter(1))
    )
    return " ".join(filter(None, runs))


def _trim(text: str) -> str:
    return text.lstrip("\r\n").rstrip()


def _pieces(node: Node, is_verbatim: bool, sup_mark: str) -> list[tuple[str, bool]]:
    """List each stretch of text, and whether its white space is kept."""
    pieces = []
    stack = [(contents(node), is_verbatim, "")]  # pages nest too deep for recursion
    while stack:
        parts, verbatim, gap_after = stack[-1]
        for part in parts:
            if isinstance(part, str):
                pieces.append((part, verbatim))
            elif (tag := part.tag) not in _INVISIBLE and not is_hidden(part):
                gap = ("\n" if verbatim else " ") if tag in _SEPARATED else ""
                pieces.append((sup_mark if tag == "sup" else "" if tag == "br" else gap, verbatim))
                stack.append((contents(part), verbatim or tag == "pre", gap))
                break
        else:
            stack.pop()
            if stack:
                pieces.append((gap_after, stack[-1][1]))
    return pieces


def is_hidden(node: Node) -> bool:
    attributes = node.attributes if isinstance(node, LexborNode) else node.attrib
    style = attributes.get("style")
    return "hidden" in attributes or bool(style and _HIDING_STYLE.search(style))
