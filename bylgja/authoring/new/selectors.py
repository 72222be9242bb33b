"""Writes the selectors that find a list's items, on its first page and on its second."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, takewhile
from os.path import commonprefix

from bylgja.authoring.analysis.elements import (
    children,
    classes,
    elements_in,
    is_generated,
    is_plain,
    self_and_ancestors,
)
from bylgja.authoring.analysis.listings import (
    ItemElements,
    boxes_of,
    by_role,
    common_ancestor,
    find_boxes,
    id_start,
    links_of,
)
from bylgja.authoring.analysis.locators import Locator, compiled, locators, quoted, tag_step
from bylgja.authoring.analysis.paging import without_navigation
from bylgja.config.source import Listing
from bylgja.extract.document import Scope
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import own_text
from bylgja.extract.links import Links
from bylgja.model.urls import without_fragment

_MOST_OPTIONS = 120
_MOST_COMPARED = 8
_MOST_PAGER_TESTS = 3


class LinkSelectors:
    """Finds a `link_selector` on one page. `second` is the listing's next page, if it has one."""

    def __init__(self, scope: Scope, second: Scope | None = None) -> None:
        self._scope, self._second = scope, second
        self._links = _targets(scope)
        self._later = _targets(second) if second else {}

    def listing(self, parts: Sequence[ItemElements]) -> Listing | None:
        """Return a listing that finds all the links, and as few others as it can.

        Several selectors are joined if no one of them fits every part.
        """
        wanted = {url for part in parts for url in part.values()}
        chosen: list[str] = []
        missing = set(wanted)
        for part in parts:
            if missing.intersection(part.values()) and (css := self._best(part, wanted, chosen)):
                chosen.append(css)
                missing -= self._found(css)
            elif not chosen:
                return None
        return Listing(link_selector=", ".join(chosen))

    def _best(self, part: ItemElements, wanted: set[str], chosen: list[str]) -> str | None:
        """Only the list's first part may bring in links that are not wanted."""
        own = set(part.values())
        exact: list[tuple[str, set[str]]] = []
        loose: list[tuple[int, str]] = []
        for css in self._options(part):
            found = self._found(css)
            if found >= own and found <= wanted:
                exact.append((css, found))
                is_settled = found == wanted and self._second is None
                if is_settled or len(exact) >= _MOST_COMPARED:
                    break
            elif found >= own:
                loose.append((len(found - wanted), css))
        if exact:
            return max(exact, key=lambda pair: (self._reach(pair[0], wanted), len(pair[1])))[0]
        if chosen or not loose:
            return None
        return self._without_pager(min(loose, key=lambda pair: pair[0])[1], wanted)

    def _reach(self, css: str, wanted: set[str]) -> int:
        """Count the items on the second page, up to as many as the first has."""
        if self._second is None:
            return 0
        found = {self._later.get(each) for each in compiled(css).elements(self._second)} - {None}
        return min(len(found), 2 * len(wanted) + 2 - len(found), len(wanted))

    def _found(self, css: str) -> set[str]:
        elements = compiled(css).elements(self._scope)
        return {self._links[each] for each in elements if each in self._links}

    def _options(self, part: ItemElements) -> Iterator[str]:
        options = sorted(_options(list(part), self._scope))[:_MOST_OPTIONS]
        tests = list(_href_tests(part))
        narrowed = [Locator(e.cost + 3.5, e.css + test) for e in options[:12] for test in tests]
        by_href = [Locator(4.2, f"a{test}") for test in tests]
        ordered = sorted((*options, *narrowed, *by_href))
        yield from dict.fromkeys(each.css for each in ordered)

    def _without_pager(self, css: str, wanted: set[str]) -> str:
        """Exclude the links to the home page and to other pages of the listing, and no others."""
        links = {e: self._links[e] for e in compiled(css).elements(self._scope) if e in self._links}
        items = without_navigation(links, self._scope)
        own = [link.get("href", "") for link in items]
        tests: dict[str, None] = {}
        for link in (e for e, url in links.items() if e not in items and url not in wanted):
            href = link.get("href", "")
            start = re.split(r"\d+\D*$", href)[0]
            if start == href:
                tests[f":not([href={quoted(href)}])"] = None
            elif not any(each.startswith(start) for each in own):
                tests[f":not([href^={quoted(start)}])"] = None
        is_few = len(tests) <= _MOST_PAGER_TESTS and all(test.isprintable() for test in tests)
        return css + "".join(tests) if is_few else css


def _targets(scope: Scope) -> ItemElements:
    """Return every link's page. A crawl also takes a link to a place on this page for an item."""
    links = Links(scope.document)
    found = ((each, links.resolved(each.get("href", ""))) for each in elements_in(scope, "a"))
    return {link: without_fragment(url) for link, url in found if url}


def box_listing(parts: Sequence[ItemElements], scope: Scope) -> Listing | None:
    """Return a listing with a box around each link, or None if it would lose one of them."""
    found = [_box_listing(parts[0], scope, {url for part in parts for url in part.values()})]
    for part in parts[1:]:
        if found[0] and not set(part.values()) <= set(links_of(find_boxes(found[0], scope))):
            found.append(_box_listing(part, scope, set(part.values()), parts[0]))
    if None in found:
        return None
    items = dict.fromkeys(each.item_selector or "" for each in found if each)
    links = dict.fromkeys(each.link_selector or "" for each in found if each)
    return Listing(item_selector=", ".join(items), link_selector=", ".join(links))


def _box_listing(
    members: ItemElements, scope: Scope, allowed: set[str], beside: ItemElements | None = None
) -> Listing | None:
    boxes = boxes_of(members)
    if beside and len(set(members.values())) == 1:  # Its box ends where the other items begin.
        shared = set(self_and_ancestors(next(iter(beside))))
        boxes = {
            link: list(takewhile(lambda each: each not in shared, self_and_ancestors(link)))[-1]
            for link in members
        }
    wanted = list({box: members[element] for element, box in boxes.items()}.values())
    link, box = next(iter(boxes.items()))
    inside = [each.css for each in locators(link, scope.box(box))]
    if link is box:
        inside.insert(0, "a")

    def fits(link_selector: str) -> bool:
        inner = Listing(item_selector=":scope", link_selector=link_selector)
        found = (
            e for box in dict.fromkeys(boxes.values()) for e in find_boxes(inner, scope.box(box))
        )
        return links_of(found) == wanted

    # Selectors that find the same elements fare alike, so only the first of them is tried.
    item_selectors: dict[tuple[Element, ...], str] = {}
    for css in islice(_item_selectors(list(boxes.values()), scope), 40):
        item_selectors.setdefault(tuple(compiled(css).elements(scope)), css)
    for link_selector in islice(filter(fits, inside[:30]), 3):
        for item_selector in item_selectors.values():
            listing = Listing(item_selector=item_selector, link_selector=link_selector)
            found = links_of(find_boxes(listing, scope))
            own = set(wanted)
            if [url for url in found if url in own] == wanted and allowed.issuperset(found):
                return listing
    return None


def find_item_selector(boxes: Sequence[Element], scope: Scope) -> str | None:
    """Return the best selector that finds all the boxes and nothing of another role."""
    same_tag = dict.fromkeys(elements_in(scope, str(boxes[0].tag)), "")
    same_role = next(group for group in by_role(same_tag) if boxes[0] in group)
    for css in islice(_item_selectors(boxes, scope), _MOST_OPTIONS):
        found = compiled(css).elements(scope)
        held = [
            next((each for each in self_and_ancestors(one) if each in same_role), None)
            for one in found
        ]
        if None not in held and len(set(held)) == len(held) and set(held).issuperset(boxes):
            return css
    return None


def selector_of(element: Element, scope: Scope) -> str | None:
    """Return the best selector that finds this element alone."""
    options = (each.css for each in locators(element, scope))
    return next((css for css in options if compiled(css).elements(scope) == [element]), None)


def _item_selectors(boxes: Sequence[Element], scope: Scope) -> Iterator[str]:
    options = _options(boxes, scope)
    # A grid cell has no useful class name, but the card inside it does.
    while all(len(children(box)) == 1 and not own_text(box) for box in boxes):
        boxes = [children(box)[0] for box in boxes]
        if boxes[0].tag != "a":
            options += _options(boxes, scope)
    yield from dict.fromkeys(each.css for each in sorted(options))


def _options(elements: Sequence[Element], scope: Scope) -> list[Locator]:
    """Return selectors that the first and last element share; no other can match them all."""
    last = {each.css for each in locators(elements[-1], scope)}
    shared = [each for each in locators(elements[0], scope) if each.css in last]
    if start := id_start(elements[0]):
        shared.append(Locator(2.0, f"{elements[0].tag!s}[id^={quoted(start)}]"))
    return [*shared, *_from_container(elements, scope, sorted(shared)[:3])]


def _from_container(
    elements: Sequence[Element], scope: Scope, inner: Sequence[Locator]
) -> Iterator[Locator]:
    """Yield selectors that lead from the elements' common ancestor down to them."""
    container = common_ancestor(elements)
    first, last = (
        list(takewhile(lambda each: each is not container, self_and_ancestors(end)))[::-1]
        for end in (elements[0], elements[-1])
    )
    if not all(is_plain(str(each.tag)) for each in first):
        return
    bare = " > ".join(map(tag_step, first))
    named = " > ".join(tag_step(a) + _shared_class(a, b) for a, b in zip(first, last, strict=False))
    in_any_column = " > ".join(str(each.tag) for each in first)
    anchors = locators(container, scope)
    fixed = [each for each in anchors if not each.is_positional][:12]
    for each in (*fixed, *[each for each in anchors if each.is_positional][:6]):
        yield replace(each, cost=each.cost + 4, css=f"{each.css} > {bare}")
        yield replace(each, cost=each.cost + 4.5, css=f"{each.css} > {named}")
        yield replace(each, cost=each.cost + 5, css=f"{each.css} > {in_any_column}")
        yield replace(each, cost=each.cost + 6, css=f"{each.css} > {bare}:first-of-type")
    for holder in first[:-1]:
        for name in filter(None, [_shared_class(holder, holder)]):
            yield Locator(3.4, f"{name} {first[-2].tag!s} > {first[-1].tag!s}")
    for each in fixed[:4]:
        yield from (Locator(each.cost + one.cost + 1, f"{each.css} {one.css}") for one in inner)


def _shared_class(one: Element, other: Element) -> str:
    names = (n for n in classes(one) if n in classes(other) and is_plain(n) and not is_generated(n))
    return next((f".{name}" for name in names), "")


def _href_tests(members: ItemElements) -> Iterator[str]:
    """Yield tests for the folder or the parameter that all the links have."""
    hrefs = [element.get("href", "") for element in members]
    start = commonprefix(hrefs)  # noqa: RUF071 (these are texts, not file paths)
    # A number in it may be a year, which older items do not share.
    host = re.match(r"(?:\w+:)?//[^/]*|", start)
    path = re.split(r"\d", start[host.end() if host else 0 :])[0]
    path = path[: max(map(path.rfind, "/=")) + 1]
    if path.strip("./") and path.isprintable():
        yield f"[href{'^' if start.startswith(path) else '*'}={quoted(path)}]"
    for key in re.findall(r"(?<=[?&])\w+=", hrefs[0])[:3]:
        if all(key in href for href in hrefs):
            yield f"[href*={quoted(key)}]"
