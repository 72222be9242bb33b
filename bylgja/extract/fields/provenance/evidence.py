"""Looks on a page for evidence that a field is now being read from the wrong place.

This is slow compared with reading a page, so the guard asks only about values that have changed,
or whose provenance has.
"""

import re
from urllib.parse import urlsplit

from selectolax.lexbor import LexborNode

from bylgja.extract.document import Scope
from bylgja.extract.fields.provenance.forms import Unit, amount_of, is_availability
from bylgja.extract.fields.provenance.moved import find_moved
from bylgja.extract.fields.provenance.places import (
    ASIDE,
    FORMER,
    LINKED,
    STEP,
    Provenance,
    holder_of,
    is_aside_name,
    step_of,
)
from bylgja.extract.fields.provenance.sales import hides_sale, is_sale
from bylgja.extract.fields.provenance.search import (
    MOST_CANDIDATES,
    Clue,
    PageElement,
    PageSearch,
    ancestry_likeness,
)
from bylgja.model import urls
from bylgja.model.records import is_filled

_ITEM_TAGS = ("li", "tr", "option")

_LABEL = re.compile(r"[^\W\d]+(?: [^\W\d]+){0,3}")


def find_clue(search: PageSearch) -> Clue | None:
    """Answer the search's question from its page, or from its box of a listing."""
    question = search.question
    if not is_filled(question.read):
        return find_moved(search) if is_filled(question.stored) else None
    found = search.reader.locate(search.scope)
    if found.node is None or search.tracer.reads_json:
        return None
    read, amount = search.read, amount_of(search.read)
    current = PageElement(
        holder_of(found.node, read) if search.tracer.reads_text else found.node,
        Provenance.parse(search.tracer.trace(found, read, search.scope)),
        shows_stored=read == search.stored if amount is None else amount == search.stored_amount,
        is_former=False,
    )
    if hides_sale(search, current, found.text):
        return Clue("struck_out", is_certain=True)
    if not search.before.path:
        return None if current.shows_stored else _without_provenance(search, current)
    if current.shows_stored:
        nodes = search.reader.nodes(search.scope)[:MOST_CANDIDATES]
        places = (search.candidate(node, read).provenance.place for node in nodes)
        is_shadowed = search.before.place != current.provenance.place
        return Clue("shadowed") if is_shadowed and search.before.place in places else None
    candidates = [each for each in search.candidates() if search.is_apart(each, found)]
    if is_sale(search, current, candidates):
        return Clue("sale")
    if current.provenance.place != search.before.place and any(
        each.provenance.place == search.before.place
        and not each.shows_stored
        and search.shows(each.node, read)
        and each.node not in set(search.ancestors(current.node, 3))
        for each in candidates
    ):
        return Clue("shadowed")
    clues = [_displaces(search, current, each) for each in candidates]
    clues.append(_in_teaser(search, current))
    return max(filter(None, clues), key=lambda each: each.is_certain, default=None)


def _displaces(search: PageSearch, current: PageElement, other: PageElement) -> Clue | None:
    """Return a clue if `other` is more like the element that the field used to read."""
    before, mine, theirs = search.before, current.provenance, other.provenance
    if search.new_marks(other) or (other.is_former and not search.was_former):
        return None
    is_relabelled = bool(before.label) and theirs.label == before.label != mine.label
    if is_relabelled and theirs.path[:STEP] == before.path[:STEP]:
        return Clue("wrong_element", is_certain=other.shows_stored)
    if _are_items_of_a_list(current.node, other.node):
        return None  # A list has gained or lost an item, or its first item has changed.
    if not other.shows_stored:
        is_exact = theirs.place == before.place != mine.place and theirs.unit == before.unit
        return Clue("wrong_element", is_certain=True) if is_exact else None
    if is_availability(search.question.read) and ancestry_likeness(before, mine) == 1:
        return None  # Its class goes with its text, and other items are still in stock.
    if _is_more_alike(search, other, current):
        return Clue("wrong_element", is_certain=True)
    is_label = str(search.question.read).endswith(":")
    return Clue("wrong_element", is_label) if _is_crowded_out(search, other, current) else None


def _is_more_alike(search: PageSearch, other: PageElement, current: PageElement) -> bool:
    before, mine, theirs = search.before, current.provenance, other.provenance
    has_same_step = theirs.path[:STEP] == before.path[:STEP]
    my_ancestry, their_ancestry = ancestry_likeness(before, mine), ancestry_likeness(before, theirs)
    if not (has_same_step or their_ancestry >= 0.5):
        return False
    if search.new_marks(current) - {FORMER} or theirs.unit == before.unit != mine.unit:
        return True
    if has_same_step and mine.path[:STEP] != before.path[:STEP]:
        return their_ancestry >= my_ancestry
    return their_ancestry > my_ancestry


def _is_crowded_out(search: PageSearch, other: PageElement, current: PageElement) -> bool:
    """Return whether the stored price or heading still stands, though the place is the same."""
    old, new = search.stored_amount, amount_of(search.read)
    is_price = bool(Unit.parse(search.before.unit).currency)
    is_twin = other.provenance.place == current.provenance.place
    if is_twin and (is_price or current.node.tag == "h1"):
        return True
    if not search.is_near(other, current, 2):
        return False
    if old is None:
        # A label has taken the value's element, or has been put before it in a twin. If the
        # neighbours are as they were, the value was always the first of several.
        read = str(search.question.read)
        is_new_twin = is_twin and current.provenance.neighbours != search.before.neighbours
        is_wordy = bool(_LABEL.fullmatch(read)) and not is_availability(read)
        return read.endswith(":") or (is_new_twin and is_wordy)
    return is_price and not (new and 0.35 * old <= new < old)


def _in_teaser(search: PageSearch, current: PageElement) -> Clue | None:
    """Return a clue if the value now comes from another record's teaser, or from a menu."""
    before, mine = search.before, current.provenance
    if ancestry_likeness(before, mine) > 0.7 or search.scope.is_box:
        return None
    marks = search.new_marks(current)
    around = list(search.ancestors(current.node, 8, 0))
    links = (each for each in around if each.tag == "a")
    is_aside = ASIDE in marks and any(_is_off_topic(search, each) for each in around)
    if is_aside or (LINKED in marks and any(_leads_away(each, search.scope) for each in links)):
        return Clue("wrong_element", is_certain=is_filled(search.stored))
    for card in search.ancestors(current.node, 2):
        if card.css_first("h1") is None and _has_link_away(card, search.scope):
            is_same_step = mine.path[:STEP] == before.path[:STEP]
            return Clue("wrong_element", is_certain=is_same_step and is_filled(search.stored))
    return None


def _is_off_topic(search: PageSearch, node: LexborNode) -> bool:
    """Return whether the element is a menu, a banner or a teaser, and no part of the item.

    Shops also put the item's own price in an `aside`, beside the button that buys it.
    """
    if node.tag != "aside" or is_aside_name(node.attributes.get("class") or ""):
        return ASIDE in step_of(node)[1]
    has_button = node.css_first("button, form, input") is not None
    return not has_button or _has_link_away(node, search.scope)


def _without_provenance(search: PageSearch, current: PageElement) -> Clue | None:
    """Return a clue if a teaser comes first, and a plain later match shows the stored value."""
    if not search.new_marks(current) & {ASIDE, LINKED} or search.question.before:
        return None
    nodes = search.reader.nodes(search.scope)[1:MOST_CANDIDATES]
    later = (search.candidate(node, search.stored) for node in nodes)
    is_plain = any(each.shows_stored and not each.provenance.marks for each in later)
    return Clue("wrong_element") if is_plain else None


def _has_link_away(node: LexborNode, scope: Scope) -> bool:
    return any(_leads_away(link, scope) for link in node.css("a")[:5])


def _leads_away(link: LexborNode, scope: Scope) -> bool:
    """Return whether the link leads to the home page, or to another page like this one."""
    document = scope.document
    target = urls.resolve(link.attributes.get("href") or "", document.base_url)
    here, there = urlsplit(document.url), urlsplit(target or document.url)
    if here.netloc != there.netloc or here.path == there.path:
        return False
    mine, theirs = here.path.strip("/").split("/"), there.path.strip("/").split("/")
    return theirs == [""] or (len(mine) == len(theirs) > 1 and mine[0] == theirs[0])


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
