"""Recognises a sale: a stored price that is now struck out, with a lower one beside it."""

import re
from collections.abc import Iterator
from itertools import islice

from selectolax.lexbor import LexborNode

from bylgja.extract.fields.provenance.forms import Unit, amount_of, number_in
from bylgja.extract.fields.provenance.places import (
    ASIDE,
    FORMER,
    LINKED,
    STRUCK,
    is_former_name,
    sibling_of,
    step_of,
    texts_in,
    unit_beside,
)
from bylgja.extract.fields.provenance.search import (
    LONGEST_PRICE_TEXT,
    PageElement,
    PageSearch,
    follows_former_word,
)
from bylgja.extract.html.visible import amount_text, collapse, visible_text

_NEARBY_TEXTS = 60
_SALE_NAME = re.compile(r"(?<![a-z])(?:sale|special|now|current|final|reduced|new)(?![a-z])", re.I)
_NOT_A_PRICE = re.compile(r"sav(?:e|ing)|\boff\b|ship|deliver|discount|tax|vat|excl|net|%", re.I)


def hides_sale(search: PageSearch, current: PageElement, text: str) -> bool:
    """Return whether the price read has become a former price, with a lower one beside it."""
    question, before = search.question, search.before
    amount = None if isinstance(question.read, list) else amount_of(search.read)
    if not amount or not search.tracer.reads_text or is_former_name(question.field):
        return False
    marks = current.provenance.marks
    is_struck = STRUCK in marks or search.is_struck_by_style(current.node)
    is_hinted = (
        (FORMER in marks and FORMER not in before.marks)
        or follows_former_word(current.node, text, amount)
        or _has_sale_neighbour(current.node)
    )
    if STRUCK in before.marks or not (is_struck or is_hinted):
        return False
    unit = Unit.parse(current.provenance.unit)
    if not (unit.currency or search.tracer.is_money):
        return False
    lower = set(_lower_prices(search, current.node, amount, unit, 4 if is_struck else 2))
    if question.before is None:  # It may always have been struck out.
        return search.stored_amount in lower
    return bool(lower) and lower.isdisjoint(map(amount_of, question.others))


def _lower_prices(
    search: PageSearch, node: LexborNode, amount: float, unit: Unit, levels: int
) -> Iterator[float]:
    *_, around = node, *search.ancestors(node, levels)
    enclosing = set(search.ancestors(node, levels))
    for text_node in islice(texts_in(around), _NEARBY_TEXTS):
        holder = text_node.parent
        if holder is None or node in set(search.ancestors(holder, 3, 0)):
            continue
        # A price that shares its element with the former one is only this piece of its text.
        shown = text_node if holder in enclosing else holder
        text = collapse(shown.text()) if holder in enclosing else amount_text(holder)
        price = number_in(text) if len(text) <= LONGEST_PRICE_TEXT else None
        if not (price and amount / 20 <= price < amount):
            continue
        other = search.candidate(holder, price)
        names = f"{text} {holder.attributes.get('class') or ''}"
        is_ruled_out = other.is_former or search.new_marks(other) & {ASIDE, LINKED}
        if unit_beside(shown, text) == unit and not (is_ruled_out or _NOT_A_PRICE.search(names)):
            yield price


def is_sale(search: PageSearch, current: PageElement, candidates: list[PageElement]) -> bool:
    """Return whether a lower price has been put beside the stored one, as its successor."""
    old, new = search.stored_amount, amount_of(search.read)
    if not (old and new and new < old) or search.new_marks(current) & {STRUCK, ASIDE, LINKED}:
        return False
    if Unit.parse(current.provenance.unit)[1:] != Unit.parse(search.before.unit)[1:]:
        return False
    is_named = new >= old / 5 and any(map(_is_sale_price, search.ancestors(current.node, 1, 0)))
    return any(
        each.shows_stored and (each.is_former or is_named) and search.is_near(each, current, 4)
        for each in candidates
    )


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
