"""Decides whether a product can be bought, from its buy button, its notices and its data."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from bylgja.extract.product import words
from bylgja.extract.product.declared import Claim
from bylgja.extract.product.layout import (
    ASIDE,
    BUTTON,
    CHOICE,
    DISABLED,
    HIDDEN,
    LINKED,
    Layout,
    Region,
)
from bylgja.extract.product.state import STATE
from bylgja.extract.product.values import SHOWN

_FARTHEST = 250  # texts from the heading
_FARTHEST_NOTICE = 80
_FARTHEST_LONE_NOTICE = 12
_LONGEST_NOTICE = 110
_SENTENCE_END = re.compile("[.!] ")
_BUY_NAME = re.compile(
    r"add ?(?:to|2) ?(?:cart|bag|basket)|\bbuy (?:button|btn|now)|\bbtn (?:buy|cart)"
)
_STOCK_NAME = re.compile(r"stock|availab|sold ?out|inventory")
_SOLD_OUT_NAME = re.compile(r"out ?of ?stock|sold ?out")
_OTHER_BUTTON = re.compile(r"wish|compare|favou?rite")


@dataclass(slots=True)
class Signs:
    """What the page shows near its heading. Each list holds indexes of the layout's texts."""

    buttons: list[int] = field(default_factory=list)  # that buy, and can be pressed
    dead_buttons: list[int] = field(default_factory=list)
    in_stock: list[int] = field(default_factory=list)
    sold_out: list[int] = field(default_factory=list)
    is_notice_alone: bool = False  # a plain "sold out" stands where the button would be


def signs_in(layout: Layout) -> Signs:
    signs = Signs()
    by_name: list[int] = []
    in_stock_elsewhere: list[int] = []
    first = max(0, layout.heading_start - 40)
    for index, (shown, element) in enumerate(
        layout.texts[first : layout.heading_end + _FARTHEST], first
    ):
        marks = element.marks
        if (
            marks & (ASIDE | HIDDEN)
            or layout.is_heading(index)
            or not 1 < len(shown) <= _LONGEST_NOTICE
        ):
            continue
        text = shown.lower().rstrip(".! ")
        is_near = layout.distance(index) <= _FARTHEST_NOTICE or bool(marks & BUTTON)
        is_notice = is_near and not marks & CHOICE and (marks & BUTTON or not marks & LINKED)
        if is_notice and (notice := _sold_out_notice(text, element)):
            is_other = words.ELSEWHERE.search(notice) or "?" in notice
            if not (is_other or _is_of_a_variant(layout, index)):
                signs.sold_out.append(index)
        elif is_notice and words.IN_STOCK.search(text) and len(text) <= 50:
            (in_stock_elsewhere if words.ELSEWHERE.search(text) else signs.in_stock).append(index)
        elif len(text) <= 40 and (marks & BUTTON or any(e.tag == "a" for e in element.lineage(3))):
            is_named = any(_BUY_NAME.search(each.names) for each in element.lineage(2))
            if words.BUY.search(text):
                (signs.dead_buttons if marks & DISABLED else signs.buttons).append(index)
            elif is_named and not _OTHER_BUTTON.search(text):
                (signs.dead_buttons if marks & DISABLED else by_name).append(index)
    # A theme gives the button that asks for a reminder the classes of the one that buys.
    signs.buttons += () if signs.sold_out else by_name
    signs.in_stock += () if signs.sold_out else in_stock_elsewhere
    if len(signs.sold_out) == 1 and not (signs.buttons or signs.dead_buttons or signs.in_stock):
        shown = layout.words_at(index := signs.sold_out[0])
        is_plain = len(shown) <= 30 and not any(map(str.isdigit, shown))
        signs.is_notice_alone = is_plain and layout.distance(index) <= _FARTHEST_LONE_NOTICE
    return signs


def _sold_out_notice(text: str, element: Region) -> str | None:
    """Return the text up to the end of the sentence that says it has sold out, if it says so."""
    if found := words.SOLD_OUT.search(text):
        return text[: found.end()] + _SENTENCE_END.split(text[found.end() :])[0]
    is_waiting = element.marks & BUTTON and words.WAIT.search(text)
    return text if is_waiting or _SOLD_OUT_NAME.search(element.names) else None


def _is_of_a_variant(layout: Layout, index: int) -> bool:
    """Return whether the text stands in one of several short rows, such as sizes or stores."""
    for row in layout.texts[index].element.lineage(3):
        if row.tag in ("li", "tr") and 1 < row.end - row.start <= 4 and row.parent:
            is_labelled = layout.words_at(row.start).endswith(":") or _STOCK_NAME.search(
                layout.words_at(row.start).lower()
            )
            return not is_labelled and row.parent.end - row.parent.start > row.end - row.start
    return False


def availability(
    layout: Layout, signs: Signs, claims: Sequence[Claim], has_price: bool
) -> tuple[bool, str] | None:
    """Return whether the product can be bought, and what says so.

    A product that has a price, and no sign that it has sold out, is taken to be on offer.
    """
    declared = next((claim for claim in claims if claim.in_stock is not None), None)
    shown = 2.6 * bool(signs.buttons) + 2.0 * bool(signs.in_stock)
    shown -= max((_weight(layout, signs, index) for index in signs.sold_out), default=0)
    if declared:
        # A page holds notices that its style sheet hides, so only plain evidence overrules data.
        stated = (2.2 if declared.in_stock else -2.8) * (0.7 if declared.origin == STATE else 1)
        if (stated + shown > 0) == declared.in_stock:
            return bool(declared.in_stock), declared.origin
    if shown > 0 or shown < -1:
        return shown > 0, SHOWN
    return (True, "a price with no sign that it has sold out") if has_price else None


def _weight(layout: Layout, signs: Signs, index: int) -> float:
    """Return how strongly one notice says that the product has sold out."""
    shown, element = layout.texts[index]
    buttons = signs.buttons + signs.dead_buttons
    if layout.distance(index) > 45 and not any(abs(index - each) < 10 for each in buttons):
        return 1.5 if element.marks & BUTTON else 0.8
    is_named = any(_STOCK_NAME.search(each.names) for each in element.lineage(3))
    is_labelled = ": " in shown or layout.words_at(index - 1).endswith(":")
    is_dead = bool(signs.dead_buttons or element.marks & DISABLED) and not signs.buttons
    is_dead = is_dead or signs.is_notice_alone
    return 1.5 + (is_named or bool(element.marks & BUTTON)) + 2.2 * is_labelled + 1.5 * is_dead
