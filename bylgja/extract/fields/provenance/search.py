"""Finds the elements of a page that a field may have been read from before."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Literal, NamedTuple

from selectolax.lexbor import LexborNode, SelectolaxError

from bylgja.extract.document import Scope
from bylgja.extract.fields.field import Located
from bylgja.extract.fields.provenance.forms import (
    Unit,
    amount_of,
    is_money_name,
    number_in,
    spelling_of,
    unit_in,
)
from bylgja.extract.fields.provenance.places import (
    FORMER,
    STEP,
    STRUCK,
    Provenance,
    holder_of,
    is_former_name,
    label_of,
    sibling_of,
    texts_in,
)
from bylgja.extract.fields.provenance.tracing import Tracer
from bylgja.extract.html.cents import LOWERED
from bylgja.extract.html.visible import amount_text, collapse, is_hidden, visible_text
from bylgja.extract.jsondata import first_of
from bylgja.extract.types.conversion import convert
from bylgja.model.records import Value, is_filled

MOST_CANDIDATES = 100
LONGEST_PRICE_TEXT = 80

_ANCESTOR_WEIGHTS = (4, 3, 2, 1, 1)  # the parent first

_STRIKING_RULE = re.compile(r"(?:^|[{}])([^{}@]{1,300})\{(?=[^{}]{0,500}line-through)")
_FORMER_WORD = re.compile(
    r"(?:\b(?:was|rrp|msrp|uvp|pvp|statt|vorher|avant|antes|prima|previously|originally|before|"
    r"compare at|(?:old|list|regular|original)(?: price)?|reg\.|"
    r"30[- ](?:day|tage|jour|d[ií]as)\D{0,12}))\W{0,6}(?:[A-Z]{3}\W{0,2})?$",
    re.I,
)
# An amount from which something applies, as in "Free delivery over $50".
_THRESHOLD = re.compile(r"\b(?:over|above|spend|orders? of|versand\w* ab|dès)\W{1,3}\d", re.I)


@dataclass(frozen=True, slots=True)
class Question:
    """One field of one record, as it is stored and as it has just been read."""

    field: str
    rule: str
    stored: Value  # None for a new record
    read: Value
    before: Provenance | None  # for a new record, what is usual in its source
    others: Sequence[Value]  # what the record's other fields have just read


class Clue(NamedTuple):
    """What the page shows about a value.

    `sale` speaks for it. `shadowed` means that another element now gives it, while the old one is
    still there and agrees. The other kinds speak against it.
    """

    kind: Literal["struck_out", "wrong_element", "moved", "sale", "shadowed"]
    is_certain: bool = False  # If not, it takes several pages that show the same.


class PageElement(NamedTuple):
    """An element that may be the one that the field used to read."""

    node: LexborNode
    provenance: Provenance
    shows_stored: bool
    is_former: bool  # It is presented as a price that no longer applies.


class PageSearch:
    """Finds and describes the elements of a page or a box that bear on one question."""

    def __init__(self, tracer: Tracer, scope: Scope, question: Question) -> None:
        self.tracer, self.reader, self.scope = tracer, tracer.reader, scope
        self.question = question
        self.stored = first_of(question.stored)
        self.stored_amount = amount_of(self.stored)
        self.before = question.before or Provenance(tracer.rule)
        self.read = first_of(question.read)
        is_price = self.stored_amount is not None and Unit.parse(self.before.unit).currency
        if is_price and isinstance(self.read, str) and unit_in(self.read).currency:
            # A price that is stored as text is judged by its amount, whatever words it has gained.
            self.read = number_in(self.read[:200]) or self.read

    @property
    def top(self) -> LexborNode:
        assert isinstance(self.scope.node, LexborNode)
        return self.scope.node

    @property
    def was_former(self) -> bool:
        return STRUCK in self.before.marks or is_former_name(self.question.field)

    def candidates(self) -> Iterator[PageElement]:
        """Yield the selector's matches, and the elements that show the stored value."""
        matches = self.reader.nodes(self.scope)[:MOST_CANDIDATES]
        showing = list(islice(self._showing_stored(), MOST_CANDIDATES))
        for node in dict.fromkeys((*matches, *showing)):
            yield self.candidate(node, self.stored)

    def _showing_stored(self) -> Iterator[LexborNode]:
        if self.reader.field.attr or not is_filled(self.stored):
            return
        amount = self.stored_amount
        start = str(self.stored) if amount is None else str(int(abs(amount)))
        for text in texts_in(self.top):
            shown = collapse(text.text_content or "")
            if amount is None:
                may_show = start.startswith(shown[:20]) or shown.endswith(f": {start}")
            else:
                may_show = len(shown) <= LONGEST_PRICE_TEXT and start in re.sub(r"\D", "", shown)
            if may_show and text.parent is not None:
                showing = filter(self._shows_stored, self.ancestors(text.parent, 2, 0))
                node = next(showing, None)
                if node is not None and not any(map(is_hidden, self.ancestors(node, 8, 0))):
                    yield node

    def _shows_stored(self, node: LexborNode) -> bool:
        return self.shows(node, self.stored)

    def shows(self, node: LexborNode, wanted: Value) -> bool:
        if not is_filled(wanted):
            return False
        field, document = self.reader.field, self.scope.document
        if not field.attr and (amount := amount_of(wanted)) is not None:
            text = amount_text(node).translate(LOWERED)
            return len(text) <= LONGEST_PRICE_TEXT and bool(spelling_of(amount).search(text))
        raw = self.reader.value_in(node, self.scope)
        value = first_of(convert(raw, field, document.base_url, document.language)[0])
        return value == wanted or str(value).endswith(f": {wanted}")

    def candidate(self, node: LexborNode, value: Value) -> PageElement:
        amount = amount_of(value) if self.tracer.reads_text else None
        holder = node if amount is None else holder_of(node, amount)
        text = visible_text(node)[:200]
        # The element may hold several amounts, so the unit is read around this one.
        spelled = amount is not None and spelling_of(amount).search(text)
        around = re.sub(r".*\d\S*", "", text[: spelled.start()]) if spelled else ""
        around = around + text[spelled.start() :] if spelled else text
        provenance = Provenance.parse(
            self.tracer.trace(Located(value, node, around), value, self.scope)
        )
        is_former = amount is not None and (
            STRUCK in provenance.marks
            or (FORMER in provenance.marks and FORMER not in self.before.marks)
            or self.is_struck_by_style(holder)
            or follows_former_word(holder, text, amount)
        )
        is_coincidence = amount is not None and self._is_no_price(provenance, text)
        return PageElement(
            holder, provenance, not is_coincidence and self._shows_stored(node), is_former
        )

    def _is_no_price(self, found: Provenance, text: str) -> bool:
        """Return whether the field is a price and this number is not, as in a model's name."""
        had_currency = Unit.parse(self.before.unit).currency
        if not (had_currency or self.tracer.is_money):
            return False
        if found.path[:STEP] == self.before.path[:STEP]:
            return False
        if Unit.parse(found.unit).currency or is_money_name(text):
            return bool(_THRESHOLD.search(text))
        return any(map(str.isalpha, text)) or bool(had_currency and len(text) < 4)

    def is_apart(self, other: PageElement, found: Located) -> bool:
        """Return whether `other` is neither the element that was read, nor in or around it."""
        if self.stored_amount is not None and other.shows_stored:
            return True
        assert found.node is not None
        inner, outer = self.ancestors(other.node, 20, 0), self.ancestors(found.node, 20, 0)
        return found.node not in set(inner) and other.node not in set(outer)

    def is_near(self, other: PageElement, current: PageElement, levels: int) -> bool:
        mine = set(self.ancestors(current.node, levels, 0))
        return not mine.isdisjoint(self.ancestors(other.node, levels, 0))

    def new_marks(self, candidate: PageElement) -> set[str]:
        """Return the marks that the element has, and the field's old element did not."""
        return set(candidate.provenance.marks) - set(self.before.marks)

    def ancestors(self, node: LexborNode, highest: int, lowest: int = 1) -> Iterator[LexborNode]:
        """Yield the elements from `lowest` to `highest` levels above `node`, within the scope."""
        current: LexborNode | None = node
        for level in range(highest + 1):
            if current is None or current.tag == "html":
                return
            if level >= lowest:
                yield current
            current = None if current.mem_id == self.top.mem_id else current.parent

    def is_struck_by_style(self, node: LexborNode) -> bool:
        document, tree = self.scope.document, self.scope.document.html
        assert tree is not None
        struck = document.once(_struck_by_style, lambda: _struck_by_style(tree.root))
        return not struck.isdisjoint(self.ancestors(node, 3, 0))


def _struck_by_style(root: LexborNode) -> set[LexborNode]:
    """Return the elements that the page's own style sheets strike out. No linked one is fetched."""
    struck: set[LexborNode] = set()
    sheets = (style.text() for style in root.css("style"))
    rules = (r for s in sheets if "line-through" in s for r in _STRIKING_RULE.findall(s))
    for selector in islice(rules, MOST_CANDIDATES):
        with suppress(SelectolaxError):
            # Each further step can multiply the time that lexbor takes on a deep page.
            parts = [part for part in selector.split(",") if len(part.split()) <= 3]
            struck.update(root.css(",".join(parts)) if parts else ())
    return struck


def follows_former_word(node: LexborNode, text: str, amount: float) -> bool:
    """Return whether a word such as "was" stands before the amount."""
    spelled = spelling_of(amount).search(text)
    earlier = sibling_of(node, is_next=False)
    lead = label_of(node) or (earlier.text()[-40:] if earlier else "")
    return bool(_FORMER_WORD.search(f"{lead} {text[: spelled.start()] if spelled else ''}"))


def ancestry_likeness(before: Provenance, now: Provenance) -> float:
    """Return how alike two elements' ancestors are, from 0 to 1. A shifted one counts less."""
    old, new = (re.findall("." * STEP, each.path) for each in (before, now))
    weighted = list(zip(range(1, len(old)), _ANCESTOR_WEIGHTS, strict=False))
    if not weighted:
        return 1 if len(new) <= 1 else 0.6
    score = sum(
        weight * (1 if new[level : level + 1] == [old[level]] else 0.6 * (old[level] in new))
        for level, weight in weighted
    )
    return score / sum(weight for _, weight in weighted)
