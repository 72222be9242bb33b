"""Looks for a stored value elsewhere on its page, when its field has found nothing."""

from selectolax.lexbor import LexborNode

from bylgja.extract.fields.provenance.forms import (
    Unit,
    amount_of,
    is_availability,
    is_money_name,
    is_sold_out,
)
from bylgja.extract.fields.provenance.search import (
    MOST_CANDIDATES,
    Clue,
    PageSearch,
    ancestry_likeness,
)
from bylgja.extract.html.visible import amount_text, visible_text
from bylgja.extract.jsondata import leaves_of


def find_moved(search: PageSearch) -> Clue | None:
    stored, before = search.stored, search.before
    for other in search.question.others:  # A sale ends, and the former price is the price again.
        if other == stored or (search.stored_amount and amount_of(other) == search.stored_amount):
            return None
    if isinstance(stored, bool | dict | list):
        return None
    is_distinctive = bool(Unit.parse(before.unit).currency) or (
        len(str(stored)) >= 4 and not is_availability(stored)
    )
    if not isinstance(search.scope.node, LexborNode):
        is_there = is_distinctive and stored in leaves_of(search.scope.data)
        return Clue("moved") if is_there else None
    places = [
        each.provenance
        for each in search.candidates()
        if each.shows_stored
        and not search.new_marks(each)
        and (search.was_former or not each.is_former)
        and (not before.unit or each.provenance.unit in (before.unit, ""))
    ]
    if _is_behind_another_match(search):
        return Clue("moved", is_certain=True)
    if any(before.label and each.label == before.label for each in places):
        return Clue("moved", is_certain=True)
    if before.path and any(ancestry_likeness(before, each) >= 0.5 for each in places):
        return Clue("moved", is_certain=is_distinctive)
    if not is_distinctive or is_sold_out(visible_text(search.top)):
        return None
    return Clue("moved") if places or _is_in_an_attribute(search) else None


def _is_behind_another_match(search: PageSearch) -> bool:
    """Return whether the selector now hits a label first, and the old element after it."""
    later = search.reader.nodes(search.scope)[1:MOST_CANDIDATES]
    return search.stored_amount is not None and any(
        (amount := amount_of(amount_text(node))) is not None
        and (found := search.candidate(node, amount).provenance).path == search.before.path
        and found.unit == search.before.unit
        for node in later
    )


def _is_in_an_attribute(search: PageSearch) -> bool:
    if search.stored_amount is not None:  # as when a script now fills the price in
        return any(
            amount_of(value) == search.stored_amount and is_money_name(name)
            for element in search.reader.nodes(search.scope)[:1]
            for name, value in element.attributes.items()
        )
    if not search.reader.field.attr or not isinstance(search.stored, str):
        return False
    return any(
        value and len(value) >= 4 and search.stored.endswith(value) and "." in value
        for element in search.top.css(f"[{search.reader.field.attr}], img, a, meta")
        for value in element.attributes.values()
    )
