"""Looks on a page for evidence that a field is now being read from the wrong place.

This is slow compared with reading a page, so the guard asks only about values that have changed,
or whose provenance has.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from selectolax.lexbor import LexborNode

from bylgja.extract.fields.provenance.candidates import (
    LONGEST_PRICE_TEXT,
    MOST_CANDIDATES,
    PageElement,
    PageSearch,
    follows_former_word,
)
from bylgja.extract.fields.provenance.forms import (
    Unit,
    amount_of,
    is_availability,
    is_money_name,
    is_sold_out,
    number_in,
)
from bylgja.extract.fields.provenance.places import (
    ASIDE,
    FORMER,
    LINKED,
    STEP,
    STRUCK,
    Provenance,
    holder_of,
    is_aside_name,
    is_former_name,
    sibling_of,
    step_of,
    texts_in,
    unit_beside,
)
from bylgja.extract.html.visible import amount_text, collapse, visible_text
from bylgja.model import urls
from bylgja.model.records import Value, is_filled

_NEARBY_TEXTS = 60
_ANCESTOR_WEIGHTS = (4, 3, 2, 1, 1)  # the parent first
_ITEM_TAGS = ("li", "tr", "option")

_SALE_NAME = re.compile(r"(?<![a-z])(?:sale|special|now|current|final|reduced|new)(?![a-z])", re.I)
_NOT_A_PRICE = re.compile(r"sav(?:e|ing)|\boff\b|ship|deliver|discount|tax|vat|excl|net|%", re.I)
_LABEL = re.compile(r"[^\W\d]+(?: [^\W\d]+){0,3}")


class Clue(NamedTuple):
    """What the page shows about a value.

    `sale` speaks for it. `shadowed` means that another element now gives it, while the old one is
    still there and agrees. The other kinds speak against it.
    """

    kind: Literal["struck_out", "wrong_element", "moved", "sale", "shadowed"]
    is_certain: bool = False  # If not, it takes several pages that show the same.


class Inquiry(PageSearch):
    """Answers one question from a page, or from one box of a listing."""

    def clue(self) -> Clue | None:
        question = self._question
        if not is_filled(question.read):
            return self._moved() if is_filled(question.stored) else None
        found = self._reader.locate(self._scope)
        if found.node is None or self._tracer.reads_json:
            return None
        read, amount = self._read, amount_of(self._read)
        current = PageElement(
            holder_of(found.node, read) if self._tracer.reads_text else found.node,
            Provenance.parse(self._tracer.trace(found, read, self._scope)),
            shows_stored=read == self._stored if amount is None else amount == self._stored_amount,
            is_former=False,
        )
        if self._hides_sale(current, found.text):
            return Clue("struck_out", is_certain=True)
        if not self._before.path:
            return None if current.shows_stored else self._without_provenance(current)
        if current.shows_stored:
            nodes = self._reader.nodes(self._scope)[:MOST_CANDIDATES]
            places = (self._candidate(node, read).provenance.place for node in nodes)
            is_shadowed = self._before.place != current.provenance.place
            return Clue("shadowed") if is_shadowed and self._before.place in places else None
        candidates = [each for each in self._candidates() if self._is_apart(each, current, found)]
        if self._is_sale(current, candidates):
            return Clue("sale")
        if current.provenance.place != self._before.place and any(
            each.provenance.place == self._before.place
            and not each.shows_stored
            and self._shows(each.node, read)
            and each.node not in set(self._ancestors(current.node, 3))
            for each in candidates
        ):
            return Clue("shadowed")
        clues = [self._displaces(current, each) for each in candidates] + [self._in_teaser(current)]
        return max(filter(None, clues), key=lambda each: each.is_certain, default=None)

    # A price that is struck out

    def _hides_sale(self, current: PageElement, text: str) -> bool:
        """Return whether the price read has become a former price, with a lower one beside it."""
        question, before = self._question, self._before
        amount = None if isinstance(question.read, list) else amount_of(self._read)
        if not amount or not self._tracer.reads_text or is_former_name(question.field):
            return False
        marks = current.provenance.marks
        is_struck = STRUCK in marks or self._is_struck_by_style(current.node)
        is_hinted = (
            (FORMER in marks and FORMER not in before.marks)
            or follows_former_word(current.node, text, amount)
            or _has_sale_neighbour(current.node)
        )
        if STRUCK in before.marks or not (is_struck or is_hinted):
            return False
        unit = Unit.parse(current.provenance.unit)
        if not (unit.currency or self._tracer.is_money):
            return False
        lower = set(self._lower_prices(current.node, amount, unit, 4 if is_struck else 2))
        if question.before is None:  # It may always have been struck out.
            return self._stored_amount in lower
        return bool(lower) and lower.isdisjoint(map(amount_of, question.others))

    def _lower_prices(
        self, node: LexborNode, amount: float, unit: Unit, levels: int
    ) -> Iterator[float]:
        *_, around = node, *self._ancestors(node, levels)
        enclosing = set(self._ancestors(node, levels))
        for text_node in islice(texts_in(around), _NEARBY_TEXTS):
            holder = text_node.parent
            if holder is None or node in set(self._ancestors(holder, 3, 0)):
                continue
            # A price that shares its element with the former one is only this piece of its text.
            shown = text_node if holder in enclosing else holder
            text = collapse(shown.text()) if holder in enclosing else amount_text(holder)
            price = number_in(text) if len(text) <= LONGEST_PRICE_TEXT else None
            if not (price and amount / 20 <= price < amount):
                continue
            other = self._candidate(holder, price)
            names = f"{text} {holder.attributes.get('class') or ''}"
            is_ruled_out = other.is_former or self._new_marks(other) & {ASIDE, LINKED}
            if unit_beside(shown, text) == unit and not (
                is_ruled_out or _NOT_A_PRICE.search(names)
            ):
                yield price

    def _is_sale(self, current: PageElement, candidates: list[PageElement]) -> bool:
        """Return whether a lower price has been put beside the stored one, as its successor."""
        old, new = self._stored_amount, amount_of(self._read)
        if not (old and new and new < old) or self._new_marks(current) & {STRUCK, ASIDE, LINKED}:
            return False
        if Unit.parse(current.provenance.unit)[1:] != Unit.parse(self._before.unit)[1:]:
            return False
        is_named = new >= old / 5 and any(map(_is_sale_price, self._ancestors(current.node, 1, 0)))
        return any(
            each.shows_stored and (each.is_former or is_named) and self._is_near(each, current, 4)
            for each in candidates
        )

    # Another element in the value's place

    def _displaces(self, current: PageElement, other: PageElement) -> Clue | None:
        """Return a clue if `other` is more like the element that the field used to read."""
        before, mine, theirs = self._before, current.provenance, other.provenance
        if self._new_marks(other) or (other.is_former and not self._was_former):
            return None
        is_relabelled = bool(before.label) and theirs.label == before.label != mine.label
        if is_relabelled and theirs.path[:STEP] == before.path[:STEP]:
            return Clue("wrong_element", is_certain=other.shows_stored)
        if _are_items_of_a_list(current.node, other.node):
            return None  # A list has gained or lost an item, or its first item has changed.
        if not other.shows_stored:
            is_exact = theirs.place == before.place != mine.place and theirs.unit == before.unit
            return Clue("wrong_element", is_certain=True) if is_exact else None
        if is_availability(self._question.read) and _ancestry(before, mine) == 1:
            return None  # Its class goes with its text, and other items are still in stock.
        if self._is_more_alike(other, current):
            return Clue("wrong_element", is_certain=True)
        is_label = str(self._question.read).endswith(":")
        return Clue("wrong_element", is_label) if self._is_crowded_out(other, current) else None

    def _is_more_alike(self, other: PageElement, current: PageElement) -> bool:
        before, mine, theirs = self._before, current.provenance, other.provenance
        has_same_step = theirs.path[:STEP] == before.path[:STEP]
        my_ancestry, their_ancestry = _ancestry(before, mine), _ancestry(before, theirs)
        if not (has_same_step or their_ancestry >= 0.5):
            return False
        if self._new_marks(current) - {FORMER} or theirs.unit == before.unit != mine.unit:
            return True
        if has_same_step and mine.path[:STEP] != before.path[:STEP]:
            return their_ancestry >= my_ancestry
        return their_ancestry > my_ancestry

    def _is_crowded_out(self, other: PageElement, current: PageElement) -> bool:
        """Return whether the stored price or heading still stands, though the place is the same."""
        old, new = self._stored_amount, amount_of(self._read)
        is_price = bool(Unit.parse(self._before.unit).currency)
        is_twin = other.provenance.place == current.provenance.place
        if is_twin and (is_price or current.node.tag == "h1"):
            return True
        if not self._is_near(other, current, 2):
            return False
        if old is None:
            # A label has taken the value's element, or has been put before it in a twin. If the
            # neighbours are as they were, the value was always the first of several.
            read = str(self._question.read)
            is_new_twin = is_twin and current.provenance.neighbours != self._before.neighbours
            is_wordy = bool(_LABEL.fullmatch(read)) and not is_availability(read)
            return read.endswith(":") or (is_new_twin and is_wordy)
        return is_price and not (new and 0.35 * old <= new < old)

    def _in_teaser(self, current: PageElement) -> Clue | None:
        """Return a clue if the value now comes from another record's teaser, or from a menu."""
        before, mine = self._before, current.provenance
        if _ancestry(before, mine) > 0.7 or self._scope.is_box:
            return None
        marks = self._new_marks(current)
        links = [each for each in self._ancestors(current.node, 8, 0) if each.tag == "a"]
        is_aside = ASIDE in marks and any(
            map(self._is_off_topic, self._ancestors(current.node, 8, 0))
        )
        if is_aside or (LINKED in marks and any(map(self._leads_away, links))):
            return Clue("wrong_element", is_certain=is_filled(self._stored))
        for card in self._ancestors(current.node, 2):
            if card.css_first("h1") is None and any(map(self._leads_away, card.css("a")[:5])):
                is_same_step = mine.path[:STEP] == before.path[:STEP]
                return Clue("wrong_element", is_certain=is_same_step and is_filled(self._stored))
        return None

    def _is_off_topic(self, node: LexborNode) -> bool:
        """Return whether the element is a menu, a banner or a teaser, and no part of the item.

        Shops also put the item's own price in an `aside`, beside the button that buys it.
        """
        if node.tag != "aside" or is_aside_name(node.attributes.get("class") or ""):
            return ASIDE in step_of(node)[1]
        has_button = node.css_first("button, form, input") is not None
        return not has_button or any(map(self._leads_away, node.css("a")[:5]))

    def _without_provenance(self, current: PageElement) -> Clue | None:
        """Return a clue if a teaser comes first, and a plain later match shows the stored value."""
        if not self._new_marks(current) & {ASIDE, LINKED} or self._question.before:
            return None
        nodes = self._reader.nodes(self._scope)[1:MOST_CANDIDATES]
        later = (self._candidate(node, self._stored) for node in nodes)
        is_plain = any(each.shows_stored and not each.provenance.marks for each in later)
        return Clue("wrong_element") if is_plain else None

    def _leads_away(self, link: LexborNode) -> bool:
        """Return whether the link leads to the home page, or to another page like this one."""
        document = self._scope.document
        target = urls.resolve(link.attributes.get("href") or "", document.base_url)
        here, there = urlsplit(document.url), urlsplit(target or document.url)
        if here.netloc != there.netloc or here.path == there.path:
            return False
        mine, theirs = here.path.strip("/").split("/"), there.path.strip("/").split("/")
        return theirs == [""] or (len(mine) == len(theirs) > 1 and mine[0] == theirs[0])

    # A value that has moved

    def _moved(self) -> Clue | None:
        stored, before = self._stored, self._before
        for other in self._question.others:  # A sale ends, and the former price is the price again.
            if other == stored or (self._stored_amount and amount_of(other) == self._stored_amount):
                return None
        if isinstance(stored, bool | dict | list):
            return None
        is_distinctive = bool(Unit.parse(before.unit).currency) or (
            len(str(stored)) >= 4 and not is_availability(stored)
        )
        if not isinstance(self._scope.node, LexborNode):
            is_there = is_distinctive and stored in _leaves(self._scope.data)
            return Clue("moved") if is_there else None
        places = [
            each.provenance
            for each in self._candidates()
            if each.shows_stored
            and not self._new_marks(each)
            and (self._was_former or not each.is_former)
            and (not before.unit or each.provenance.unit in (before.unit, ""))
        ]
        if self._is_behind_another_match():
            return Clue("moved", is_certain=True)
        if any(before.label and each.label == before.label for each in places):
            return Clue("moved", is_certain=True)
        if before.path and any(_ancestry(before, each) >= 0.5 for each in places):
            return Clue("moved", is_certain=is_distinctive)
        if not is_distinctive or is_sold_out(visible_text(self._top)):
            return None
        return Clue("moved") if places or self._is_in_an_attribute() else None

    def _is_behind_another_match(self) -> bool:
        """Return whether the selector now hits a label first, and the old element after it."""
        later = self._reader.nodes(self._scope)[1:MOST_CANDIDATES]
        return self._stored_amount is not None and any(
            (amount := amount_of(amount_text(node))) is not None
            and (found := self._candidate(node, amount).provenance).path == self._before.path
            and found.unit == self._before.unit
            for node in later
        )

    def _is_in_an_attribute(self) -> bool:
        if self._stored_amount is not None:  # as when a script now fills the price in
            return any(
                amount_of(value) == self._stored_amount and is_money_name(name)
                for element in self._reader.nodes(self._scope)[:1]
                for name, value in element.attributes.items()
            )
        if not self._reader.field.attr or not isinstance(self._stored, str):
            return False
        return any(
            value and len(value) >= 4 and self._stored.endswith(value) and "." in value
            for element in self._top.css(f"[{self._reader.field.attr}], img, a, meta")
            for value in element.attributes.values()
        )


def _ancestry(before: Provenance, now: Provenance) -> float:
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


def _are_items_of_a_list(one: LexborNode, other: LexborNode) -> bool:
    """Return whether the elements lie in two items of one list, or in two rows of one table."""

    def items_around(node: LexborNode | None) -> dict[LexborNode | None, LexborNode]:
        items = {}
        for _ in range(5):
            if node is not None:
                if node.tag in _ITEM_TAGS:
                    items[node.parent] = node
                node = node.parent
        return items

    mine, theirs = items_around(one), items_around(other)
    return any(mine[list_].mem_id != theirs[list_].mem_id for list_ in mine.keys() & theirs.keys())


def _is_sale_price(node: LexborNode) -> bool:
    return node.tag == "ins" or bool(_SALE_NAME.search(node.attributes.get("class") or ""))


def _has_sale_neighbour(node: LexborNode) -> bool:
    siblings = (sibling_of(node, is_next) for is_next in (False, True))
    return not _is_sale_price(node) and any(
        each is not None
        and each.is_element_node
        and _is_sale_price(each)
        and STRUCK not in step_of(each)[1]
        and amount_of(visible_text(each)) is not None
        for each in siblings
    )


def _leaves(data: Value) -> Iterator[Value]:
    stack = [data]
    while stack:
        part = stack.pop()
        if isinstance(part, dict | list):
            stack.extend(part.values() if isinstance(part, dict) else part)
        else:
            yield part
