"""Groups a page's elements into lists, and finds the box and the link of each item."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from bylgja.authoring.analysis.elements import (
    children,
    classes,
    elements_in,
    has_sibling_with_same_tag,
    self_and_ancestors,
)
from bylgja.config.source import Listing
from bylgja.extract.document import Scope
from bylgja.extract.html.tree import Element
from bylgja.extract.links import Links
from bylgja.extract.listing.boxes import Box, MarkupBoxes
from bylgja.model.urls import without_fragment

# Elements with the same role in a list, each mapped to a text or URL that identifies its item.
ItemElements = dict[Element, str]

_ALWAYS_ALIKE = ("html", "body", "li", "tr", "article")
_SIDES = ("left", "right")  # Items often take these in turn.
_MOST_LINKS_IN_A_LINE = 3
# A few blocks such as `#left` and `#content` are parts of the page, and not the items of a list.
_REGION_ID = re.compile(r"[A-Za-z]+(?:[_-][A-Za-z]+)?")
_MOST_REGIONS = 6


def page_links(scope: Scope, prefix: str | None = None) -> ItemElements:
    """Return each link to another page, with that page's URL."""
    links, here = Links(scope.document), without_fragment(scope.document.url)
    found = {}
    for element in elements_in(scope, "a"):
        url = links.to_page(element.get("href"), prefix)
        if url and without_fragment(url) != here:
            found[element] = without_fragment(url)
    return found


def by_role(members: Mapping[Element, str]) -> list[ItemElements]:
    """Group elements by role, which is their path of tags and classes from the root."""
    roles = _Roles()
    groups: dict[int, ItemElements] = defaultdict(dict)
    for element, identity in members.items():
        groups[roles.of(element)][element] = identity
    return list(groups.values())


def boxes_of(members: ItemElements) -> dict[Element, Element]:
    """Return, for each element of one role, its largest ancestor that holds no other item."""
    boxes = {element: element for element in members}
    is_lone = len(set(members.values())) < 2
    while not is_lone:
        parents = {element: box.getparent() for element, box in boxes.items()}
        owners: dict[Element | None, str] = {}
        for element, parent in parents.items():
            if parent is None or owners.setdefault(parent, members[element]) != members[element]:
                return boxes
        boxes = {element: parent for element, parent in parents.items() if parent is not None}
    return boxes


def find_boxes(listing: Listing, scope: Scope) -> list[Box]:
    """Return the listing's boxes as a crawl would find them."""
    return MarkupBoxes(listing).find(scope, Links(scope.document))


def links_of(boxes: Iterable[Box]) -> list[str]:
    return [without_fragment(box.link) for box in boxes if box.link]


def common_ancestor(elements: Sequence[Element]) -> Element:
    """Return the nearest element around the first and the last, which are in document order."""
    above_last = set(elements[-1].iterancestors())
    return next((each for each in elements[0].iterancestors() if each in above_last), elements[0])


class _Roles:
    """Gives each path from the root a number, so that the items of a list share one."""

    def __init__(self) -> None:
        self._numbers: dict[object, int] = {}
        self._roles: dict[Element | None, int] = {None: -1}
        self._popular: Counter[str] = Counter()

    def of(self, element: Element) -> int:
        for each in reversed(list(self_and_ancestors(element))):
            if each not in self._roles:
                self._number_family(each)
        return self._roles[element]

    def _number_family(self, element: Element) -> None:
        parent = element.getparent()
        if parent is None:
            self._popular.update(name for each in element.iter("*") for name in classes(each))
        family = [element] if parent is None else children(parent)
        shared = Counter(name for each in family for name in classes(each))
        links = [each for each in family if each.tag == "a" and not classes(each)]
        # The title of a long thread is followed by links to its pages.
        links = [each for each in links if not (each.text or "").strip().isdecimal()] or links
        # Only some rows have an icon before their title.
        links = [each for each in links if each.text or each.find("img") is None] or links
        regions = [e for e in family if e.tag == "div" and _REGION_ID.fullmatch(e.get("id", ""))]
        for place, each in enumerate(family):
            kind: object = max(
                classes(each),
                key=lambda name: (shared[name], name not in _SIDES, self._popular[name]),
                default="",
            )
            if each.tag in _ALWAYS_ALIKE:
                kind = ""
            elif each.tag == "td":
                kind = place
            elif not kind and each in regions and len(regions) <= _MOST_REGIONS:
                kind = each.get("id")
            elif each.tag == "a" and not kind and (start := id_start(each)):
                kind = start
            elif len(links) <= _MOST_LINKS_IN_A_LINE and each in links and _is_line(parent):
                kind = links.index(each)
            path = (self._roles[parent], each.tag, kind)
            self._roles[each] = self._numbers.setdefault(path, len(self._numbers))


def id_start(element: Element) -> str | None:
    """Return the words of an id that ends in its item's number, as `thread_title_417` does."""
    match = re.fullmatch(r"([A-Za-z][A-Za-z_-]{3,})\d+", element.get("id", ""))
    return match[1] if match else None


def _is_line(element: Element | None) -> bool:
    """Return whether the element is one of several rows, so that its links belong to one item."""
    return element is not None and any(
        map(has_sibling_with_same_tag, islice(self_and_ancestors(element), 2))
    )
