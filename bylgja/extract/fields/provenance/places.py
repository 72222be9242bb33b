"""A value's provenance: a few short hashes that say where on its page it was found."""

import re
import zlib
from base64 import b64encode
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from selectolax.lexbor import LexborNode

from bylgja.extract.document import Scope
from bylgja.extract.fields.provenance.forms import Unit, amount_of, unit_in
from bylgja.extract.html.tree import STRUCK_TAGS
from bylgja.extract.wordset import word_set
from bylgja.model.records import Value

STEP = 2  # the characters that stand for one element in `Provenance.path`

# What `Provenance.marks` can say of an element.
STRUCK = "s"  # It is struck out.
FORMER = "f"  # Its class says that it holds a former price.
LINKED = "l"  # It is inside a link.
ASIDE = "a"  # It is outside the page's main content, as a menu or a related item is.

_STEPS_KEPT = 6
_STEPS_MARKED = 9
_STEPS_FORMER = 3
_LONGEST_LABEL = 40
_TEXTS_SEARCHED = 40

_ASIDE_TAGS = word_set("aside dialog footer nav")
_LABEL_TAGS = word_set("dt label td th")
_INLINE_TAGS = word_set("abbr b bdi em i small span strong sub sup")
_STRUCK_NAME = re.compile(r"strike|struck|line-?through|crossed", re.I)
_FORMER_NAME = re.compile(
    r"(?<![a-z])(?:old|was|before|prev(?:ious)?|former|rrp|msrp|uvp|orig(?:inal)?|regular|"
    r"compare|list[-_]?price|price[-_]*list)(?:price)?(?![a-z])"
)
_ASIDE_NAME = re.compile(
    r"related|recommend|similar|up-?sell|cross-?sell|teaser|suggest|also[-_]|recently|"
    r"cookie|consent|newsletter|mini-?cart|logo",
    re.I,
)
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_DIGITS = re.compile(r"\d+")
_WHOLE = re.compile(r"(?<!\d)(?<!\d[.,])\d+(?:[.,'’\s]\d{2,3}(?=[.,]\d{3})|[.,'’\s]\d{3}(?!\d))*")


class Provenance(NamedTuple):
    """Where and in what form a value was found. Only `rule` and `unit` are known outside HTML.

    It is stored as its parts with `|` between them. Later releases must go on reading that.
    """

    rule: str  # a hash of the field's config; provenance from another config says nothing
    unit: str = ""
    path: str = ""  # a hash of the element's tag and names, then one for each ancestor
    marks: str = ""
    label: str = ""  # a hash of the label that stands before it
    neighbours: str = ""  # a hash of the elements before and after it

    @classmethod
    def parse(cls, text: str) -> "Provenance":
        return cls(*text.split("|")[: len(cls._fields)])

    @property
    def place(self) -> tuple[str, str, str]:
        return self.path, self.marks, self.label


def describe(node: LexborNode, text: str, scope: Scope, is_amount: bool) -> str:
    """Return the stored form of an element's path, marks, label and neighbours."""
    before, after = sibling_of(node, False), sibling_of(node, True)
    if is_amount:  # A sale price appears beside a price, often with the same tag.
        beside = _name_of(before) + _name_of(after)
    else:
        beside = f"{before and before.tag} {after and after.tag}"
    head, colon, _ = text[:_LONGEST_LABEL].partition(": ")
    return _spelled(_steps_from(node, scope), head if colon else label_of(node), beside)


@lru_cache(maxsize=1024)
def _spelled(steps: tuple[tuple[str, str], ...], label: str, beside: str) -> str:
    marks = {
        mark
        for level, (_, marked) in enumerate(steps)
        for mark in marked
        if mark != FORMER or level < _STEPS_FORMER
    }
    path = "".join(step for step, _ in steps[:_STEPS_KEPT])
    label = label and short_hash(_DIGITS.sub("", label).lower().rstrip(": "))
    return "|".join((path, "".join(sorted(marks)), label, short_hash(beside)))


def _steps_from(node: LexborNode, scope: Scope) -> tuple[tuple[str, str], ...]:
    """Return the steps of an element and its nearest ancestors, below the box or the body."""
    assert isinstance(scope.node, LexborNode)
    top_id = scope.node.mem_id
    steps: list[tuple[str, str]] = []
    known: dict[int, tuple[str, str]] = scope.document.memo.setdefault(_steps_from, {})
    current: LexborNode | None = node
    while current is not None and (id_ := current.mem_id) != top_id and len(steps) < _STEPS_MARKED:
        if (step := known.get(id_)) is None:
            if current.tag == "body":
                break
            step = known[id_] = step_of(current)
        steps.append(step)
        current = current.parent
    return tuple(steps)


def _name_of(node: LexborNode | None) -> str:
    return step_of(node)[0] if node is not None and node.is_element_node else " "


def step_of(node: LexborNode) -> tuple[str, str]:
    """Return an element's hash and its marks."""
    if not (attributes := node.attributes):
        return _step(node.tag, None, None, None, None)
    get = attributes.get
    return _step(node.tag, get("class"), get("id"), get("itemprop"), get("style"))


@lru_cache(maxsize=4096)
def _step(
    tag: str, classes: str | None, id_: str | None, itemprop: str | None, style: str | None
) -> tuple[str, str]:
    # Digits are left out, because a name such as `product-123` differs from page to page.
    names = sorted(_DIGITS.sub("", f"{classes or ''} {id_ or ''} {itemprop or ''}").split())
    spelled = " ".join(names)
    marks = {
        STRUCK: tag in STRUCK_TAGS or _STRUCK_NAME.search(f"{spelled} {style}"),
        FORMER: is_former_name(spelled),
        LINKED: tag == "a",
        ASIDE: tag in _ASIDE_TAGS or is_aside_name(spelled),
    }
    return short_hash(f"{tag} {spelled}"), "".join(mark for mark, has in marks.items() if has)


def is_former_name(name: str) -> bool:
    """Return whether a class or a field's name speaks of a former price, as `old-price` does."""
    return bool(_FORMER_NAME.search(_CAMEL_HUMP.sub("-", name).lower()))


def is_aside_name(name: str) -> bool:
    return bool(_ASIDE_NAME.search(name))


def short_hash(text: str, length: int = STEP) -> str:
    return b64encode(zlib.crc32(text.encode(errors="replace")).to_bytes(4)).decode()[:length]


def label_of(node: LexborNode) -> str:
    """Return the label before an element, such as a `dt` or "Weight:", or an empty text."""
    current: LexborNode | None = node
    for _ in range(2):
        if current is None:
            break
        if (before := sibling_of(current, is_next=False)) is not None:
            is_labelling = before.tag in _LABEL_TAGS
            if not (is_labelling or before.is_text_node or before.tag in _INLINE_TAGS):
                break
            text = before.text().strip()
            is_label = len(text) <= _LONGEST_LABEL and (is_labelling or text.endswith(":"))
            return text if is_label else ""
        current = current.parent
    return ""


def holder_of(node: LexborNode, value: Value) -> LexborNode:
    """Return the innermost element of `node` that shows the start of an amount, else `node`."""
    child = node.first_child
    if child is None or (child.next is None and child.is_text_node):
        return node
    if (amount := amount_of(value)) is None:
        return node
    start = str(int(abs(amount)))
    for text in islice(texts_in(node), _TEXTS_SEARCHED):
        shown = text.text_content or ""
        digits = "".join(_DIGITS.findall(shown))
        if digits and (start.startswith(digits) or (start in digits and _has_whole(shown, start))):
            return text.parent or node
    return node


def _has_whole(text: str, start: str) -> bool:
    """Return whether a number in the text begins with these digits. 89 does not begin 98.95."""
    return any("".join(_DIGITS.findall(each)).startswith(start) for each in _WHOLE.findall(text))


def unit_beside(node: LexborNode, text: str) -> Unit:
    """Return the unit of the amount in `text`, which may stand in the element's neighbours."""
    before, after = (_word_beside(node, is_next) for is_next in (False, True))
    own = unit_in(text)
    if not (before or after):
        return own
    whole = unit_in(f"{before} {text} {after}")
    # A neighbour may be anything, so it can add to the unit but not overrule it.
    return Unit(*(mine or theirs for mine, theirs in zip(own, whole, strict=True)))


def _word_beside(node: LexborNode, is_next: bool) -> str:
    """Return the short text next to a node. An element that holds only a space may lie between."""
    sibling: LexborNode | None = node
    for _ in range(2):
        sibling = sibling and sibling_of(sibling, is_next)
        if sibling is None or not (sibling.is_text_node or sibling.tag in _INLINE_TAGS):
            break
        if text := sibling.text().strip():
            return text if len(text) <= 16 and not _DIGITS.search(text) else ""
    return ""


def texts_in(node: LexborNode) -> Iterator[LexborNode]:
    """Yield the text nodes inside an element that are not blank, in document order."""
    stack = [node.iter(include_text=True)]
    while stack:
        for child in stack[-1]:
            if child.is_text_node:
                if not child.is_empty_text_node:
                    yield child
            elif child.tag not in ("script", "style", "noscript", "template", "head"):
                stack.append(child.iter(include_text=True))
                break
        else:
            stack.pop()


def sibling_of(node: LexborNode, is_next: bool) -> LexborNode | None:
    """Return the nearest element, or text that is not blank, after or before `node`."""
    sibling = node.next if is_next else node.prev
    while sibling is not None and (sibling.is_empty_text_node or sibling.is_comment_node):
        sibling = sibling.next if is_next else sibling.prev
    return sibling
