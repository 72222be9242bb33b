"""Describes a field's element as it was, and tells the decoys from it.

A decoy is an element that holds a stored value but is not the field, such as a struck-out price
or the price of a related product.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from bylgja.authoring.analysis.elements import (
    RELATED_ITEM_WORDS,
    ElementContext,
    are_nested,
    are_similar,
    children,
    column_of,
    is_boilerplate,
    is_in_teaser,
    says_former,
    self_and_ancestors,
    siblings,
    words,
)
from bylgja.authoring.analysis.values import (
    Sample,
    find_matches,
    matched_elements,
    read,
    read_at,
    source_words,
    texts,
    without_location,
)
from bylgja.authoring.repair.sampling import Case
from bylgja.config.source import Field
from bylgja.extract.document import Scope
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import visible_text
from bylgja.extract.listing.boxes import Box
from bylgja.extract.wordset import word_set
from bylgja.model import urls
from bylgja.model.records import Value, is_filled

_VAGUE_WORDS = word_set("a b i p li td th div span item product value text info field data detail")
_PRICE_WORDS = word_set("price cost amount fee preis prix precio prezzo prijs")
_SYNONYMS = (word_set("author byline by writer"), word_set("tag keyword"))
_DEEPEST_CUT = 0.3  # a sale price is at least this share of the former one
_Position = tuple[int, ...]  # an element's place among its siblings, and those of its ancestors
_TELLING_DEPTH = 6
_CARD_DEPTH, _LONGEST_CARD, _MOST_TWINS = 8, 300, 6
_MONEY = re.compile(r"[$€£¥₹] ?\d|\d ?[$€£₽円]|\d[.,]\d\d\b")
_AMOUNT = re.compile(r"\d(?:[\d.,'’ ]*\d)?")


class FieldTraits:
    """What a field's name and selector, and the saved pages where it worked, say of its element."""

    def __init__(self, rule: Field, past: Sequence[Case]) -> None:
        written = re.sub(r":not\(.*?\)", "", rule.selectors[0] if rule.selectors else "")
        subject = re.split(r"[\s>+~]+(?![^\[(]*[\])])", written.strip())[-1]
        quoted = " ".join(re.findall(r"""['"](.*?)['"]""", rule.xpath or ""))
        said = words(f"{rule.name} {subject} {quoted} {(rule.path or '').rpartition('.')[2]}")
        self.is_heading = "h1" in (subject[:2], (rule.xpath or "")[2:4])
        # The field may itself be an old price or be about another item. Those are then no decoys.
        self.is_former = says_former(said | words(written)) or subject == "s"
        self.is_related_item = bool((said | words(written)) & RELATED_ITEM_WORDS)
        self.had_duplicate = False  # something else on the old pages held the same value
        self.paths: set[str] = set()  # its absolute XPaths on the saved pages
        self._positions: set[_Position] = set()
        self._copy_positions: set[_Position] = set()
        beside_lower = 0
        is_priced = bool(said & _PRICE_WORDS)
        context = ElementContext([case.sample.scope for case in past])
        for sample in (case.sample for case in past):
            value = read(rule, sample)
            for element in matched_elements(rule, sample)[:1] if is_filled(value) else ():
                said |= context.words_at(element)
                self.paths.add(path_of(element))
                self.is_heading |= element.tag == "h1"
                beside_lower += is_priced and _has_lower_amount_nearby(element, rule, sample)
                self.is_former |= context.looks_former(element)
                self.is_related_item |= _is_about_another(element, sample.scope, is_priced)
                found = () if rule.multiple else find_matches(without_location(rule), value, sample)
                shown = (m.element for m in found if not m.field.attr)
                copies = [each for each in shown if not are_nested(each, element)]
                self.had_duplicate |= not all(map(is_boilerplate, copies))
                self._positions.add(_position(element))
                self._copy_positions.update(map(_position, copies))
        # It was meant to be the higher of two amounts, such as the one with tax.
        self.is_higher_amount = beside_lower > 1
        self.words = said.union(*(each for each in _SYNONYMS if each & said)) - _VAGUE_WORDS
        self.is_price = bool(self.words & _PRICE_WORDS)

    def stood_at(self, element: Element | None) -> bool:
        """Return whether the field was in this position, deep in a page that has kept its shape."""
        return _is_at(element, self._positions)

    def had_copy_at(self, element: Element | None) -> bool:
        """Return whether the old pages showed the value here too, and the field did not read it."""
        return _is_at(element, self._copy_positions)


def _position(element: Element) -> _Position:
    return tuple(map(column_of, self_and_ancestors(element)))[::-1]


def _is_at(element: Element | None, positions: set[_Position]) -> bool:
    """Return whether the element, or a wrapper or part of it with the same text, is at one."""
    if element is None:
        return False
    text = visible_text(element)
    near = (*islice(element.iterancestors(), 3), *islice(element.iter("*"), 4))
    own = (_position(each) for each in near if each is element or visible_text(each) == text)
    return any(len(each) >= _TELLING_DEPTH and each in positions for each in own)


def traits_of(rule: Field, past: Sequence[Case]) -> FieldTraits:
    """Return the field's traits, which are worked out only once for the same saved pages."""
    if not past:
        return FieldTraits(rule, past)
    key = ("traits", rule, tuple(case.sample.scope for case in past))
    return past[0].sample.scope.document.once(key, lambda: FieldTraits(rule, past))


def _is_about_another(element: Element, scope: Scope, is_price: bool) -> bool:
    """Return whether it is in a teaser. For a price, any row of cards that lead away is one."""
    if is_in_teaser(element, scope):
        return True
    for card in islice(element.iterancestors(), _CARD_DEPTH if is_price else 0):
        if scope.is_box or len(texts(scope).get(card) or "") > _LONGEST_CARD:
            break
        if _is_card(card, scope):
            twins = (each for each in siblings(card) if are_similar(card, each))
            if sum(_is_card(each, scope) for each in islice(twins, _MOST_TWINS)) > 1:
                return True
    return False


def _is_card(element: Element, scope: Scope) -> bool:
    """Return whether it shows an amount and has a link, with a name on it, to another page."""
    shown, document = texts(scope), scope.document
    named = (link for link in element.iter("a") if any(map(str.isalpha, shown.get(link, ""))))
    targets = (urls.resolve(link.get("href", ""), document.base_url) for link in named)
    here = urls.without_fragment(document.url)
    leads_away = any(url and urls.without_fragment(url) != here for url in targets)
    return leads_away and bool(_MONEY.search(shown.get(element, "")))


def is_reduced(amount: Value, former: Value) -> bool:
    """Return whether both are numbers, and the first could be a sale price for the second."""
    if isinstance(amount, int | float) and isinstance(former, int | float):
        return _DEEPEST_CUT * former <= amount < former
    return False


def path_of(element: Element) -> str:
    return element.getroottree().getpath(element)


class Decoys:
    def __init__(self, traits: FieldTraits, context: ElementContext) -> None:
        self._traits = traits
        self._context = context
        self._known: dict[tuple[Element, str | None, str | None], bool] = {}

    def include(self, element: Element | None, rule: Field, sample: Sample) -> bool:
        """Return whether the rule reads another item's value there, or an old value."""
        traits = self._traits
        said = source_words(rule) | words((rule.pattern or "").replace(r"\b", " "))
        if says_former(said) and not traits.is_former:
            return True
        if element is None:
            return bool(said & RELATED_ITEM_WORDS) and not traits.is_related_item
        if (key := (element, rule.attr, rule.pattern)) not in self._known:
            is_other = not traits.is_related_item and _is_about_another(
                element, sample.scope, traits.is_price
            )
            is_former = not traits.is_former and self._is_former(element, rule, sample)
            self._known[key] = is_other or is_former or self._cuts_one_out(element, rule, sample)
        return self._known[key]

    def _cuts_one_out(self, element: Element, rule: Field, sample: Sample) -> bool:
        """Return whether the rule's pattern takes a decoy from the text of a container."""
        if not rule.pattern or rule.attr or rule.stage:
            return False
        plain = replace(without_location(rule), pattern=None, retrieve="plaintext")
        value, box = read_at(rule, element, sample), Sample(Box(sample.scope.box(element)))
        inner = [m.element for m in find_matches(plain, value, box) if m.element is not element]
        if inner and all(self.include(each, plain, sample) for each in inner):
            return True
        is_current_price = self._traits.is_price and not self._traits.is_former
        if not (is_current_price and isinstance(value, int | float)):
            return False
        amounts = re.findall(r"[$€£¥] ?(\d+)|(\d+)[.,]\d\d\b", visible_text(element))
        return any(_DEEPEST_CUT * value <= int(one or other) < value - 1 for one, other in amounts)

    def _is_former(self, element: Element, rule: Field, sample: Sample) -> bool:
        if self._context.looks_former(element):
            return True
        is_shown_price = self._traits.is_price and not (rule.attr or self._traits.is_higher_amount)
        return is_shown_price and _has_lower_amount_nearby(element, rule, sample)


def _has_lower_amount_nearby(element: Element, rule: Field, sample: Sample) -> bool:
    """Return whether a somewhat lower amount in the same format is next to the element."""
    text = visible_text(element)
    currency = _AMOUNT.sub("", text)  # and any other text around the digits
    as_number = Field(rule.name, type="number", decimal_separator=rule.decimal_separator)
    own = read_at(as_number, element, sample)
    if not isinstance(own, int | float):
        return False
    for holder in (element, *islice(element.iterancestors(), 3)):
        parent = holder.getparent()
        if parent is None or visible_text(holder) != text or holder is sample.scope.element:
            break
        if holder.tag == "td":
            break  # the columns of a table are amounts of different kinds
        others = (each for each in children(parent)[:12] if each is not holder)
        alike = (each for each in others if _AMOUNT.sub("", visible_text(each)) == currency)
        if any(is_reduced(read_at(as_number, each, sample), own) for each in alike):
            return True
    return False
