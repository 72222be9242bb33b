"""Measures a page once: how much each element shows, where it stands, and in what kind of part."""

import re
from dataclasses import dataclass
from functools import cache

from bylgja.authoring.analysis.elements import (
    HEADINGS,
    RELATED_ITEM_WORDS,
    elements_in,
    region_words,
    self_and_ancestors,
)
from bylgja.extract.document import Scope
from bylgja.extract.html.tree import Element
from bylgja.extract.wordset import word_set

# What a list's score is multiplied by in such a part of the page.
IN_MENU = 0.08
IN_WIDGET = 0.3

_UNSEEN = word_set("script style noscript template select head svg textarea")
_MENU_TAGS = word_set("nav aside footer")
_MENU_ROLES = word_set("navigation complementary contentinfo banner menu menubar")
_MENU_WORDS = word_set(
    "nav navbar navi navigation menu megamenu submenu mainmenu topmenu topnav dropdown breadcrumb "
    "crumb sidebar sphinxsidebar sidenav aside footer pagination pager"
)
_WIDGET_WORDS = RELATED_ITEM_WORDS | word_set(
    "widget side secondary popular trending bestseller viewed slider slide slideshow carousel "
    "swiper ticker banner promo filter facet refine layered tagcloud cloud blogroll social share "
    "partner sponsor header masthead modal popup minicart calendar"
)
_HIDING = re.compile(r"display\s*:\s*none", re.I)
_MOST_OF_THE_TEXT = 0.6
_ALL_OF_THE_TEXT = 0.9


@dataclass(slots=True)
class Extent:
    """What an element holds. `start` and `end` count the characters on the page before it."""

    start: int
    end: int = 0
    plain: int = 0  # characters outside links
    images: int = 0
    headings: int = 0


class Outline:
    def __init__(self, scope: Scope) -> None:
        root = scope.element
        assert root is not None
        self.extents = _measure(root)
        self._plain = self.extents[root].plain
        everything = elements_in(scope)
        self._main = next((e for e in everything if e.tag == "main" or _role(e) == "main"), None)
        self._own_weight = cache(self._weigh)
        shown = (e for e in elements_in(scope, "h1") if self.size(e) and e.find(".//a") is None)
        self.heading = next((each for each in shown if self.weight(each) == 1), None)

    def size(self, element: Element) -> int:
        return self.extents[element].end - self.extents[element].start

    def weight(self, element: Element) -> float:
        """Return 1 for the page's own content, and less for a widget or a menu."""
        around = list(self_and_ancestors(element))
        weight = min(map(self._own_weight, around))
        is_outside = self._main is not None and self._main not in around and self.size(self._main)
        return min(weight, IN_WIDGET) if is_outside else weight

    def _weigh(self, element: Element) -> float:
        if element.tag in ("html", "body", "main", "article"):
            return 1
        if element.tag in ("template", "noscript"):
            return IN_MENU
        # A wrapper such as `.page.sidebar-left`, or a tag that was never closed, holds the content.
        named = region_words(element)
        is_plainly_aside = element.tag in _MENU_TAGS or named in ({"sidebar"}, {"footer"})
        share = _ALL_OF_THE_TEXT if is_plainly_aside else _MOST_OF_THE_TEXT
        if self.extents[element].plain > max(200, share * self._plain):
            return 1
        if self._main is not None and element in self._main.iterancestors():
            return 1
        if element.tag in _MENU_TAGS or _role(element) in _MENU_ROLES or named & _MENU_WORDS:
            return IN_MENU
        is_hidden = element.get("hidden") is not None or _HIDING.search(element.get("style", ""))
        return IN_WIDGET if element.tag == "header" or is_hidden or named & _WIDGET_WORDS else 1


def _role(element: Element) -> str:
    return element.get("role", "").lower()


def _measure(root: Element) -> dict[Element, Extent]:
    extents: dict[Element, Extent] = {}
    position = 0
    stack = [(root, False, False, False)]
    while stack:
        element, is_closing, is_linked, is_unseen = stack.pop()
        is_inner_linked = is_linked or (element.tag == "a" and element.get("href") is not None)
        is_inner_unseen = is_unseen or element.tag in _UNSEEN or not isinstance(element.tag, str)
        if not is_closing:
            length = 0 if is_inner_unseen else _length(element.text)
            is_image = element.tag == "img" or "background-image" in (element.get("style") or "")
            plain = 0 if is_inner_linked else length
            extents[element] = Extent(position, 0, plain, is_image, element.tag in HEADINGS)
            position += length
            stack.append((element, True, is_linked, is_unseen))
            stack += ((each, False, is_inner_linked, is_inner_unseen) for each in reversed(element))
            continue
        own, parent = extents[element], element.getparent()
        own.end = position
        if parent is not None and element is not root:
            tail = 0 if is_unseen else _length(element.tail)
            position += tail
            above = extents[parent]
            above.plain += own.plain + (0 if is_linked else tail)
            above.images += own.images
            above.headings += own.headings
    return extents


def _length(text: str | None) -> int:
    return len(" ".join(text.split())) if text else 0
