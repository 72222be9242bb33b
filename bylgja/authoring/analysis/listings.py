"""Finds the lists and the pagination of a listing page, and selectors for them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from os.path import commonprefix
from urllib.parse import urlsplit

from bylgja.authoring.analysis.elements import (
    children,
    classes,
    column_of,
    elements_in,
    has_sibling_with_same_tag,
    name_words,
    self_and_ancestors,
    words,
)
from bylgja.authoring.analysis.locators import Locator, compiled, locators, quoted
from bylgja.config.source import Listing
from bylgja.extract.document import Scope
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import own_text, visible_text
from bylgja.extract.links import Links
from bylgja.extract.listing.boxes import Box, MarkupBoxes
from bylgja.model.urls import without_fragment

# Elements with the same role in a list, each mapped to a text or URL that identifies its item.
ItemElements = dict[Element, str]

_ALWAYS_ALIKE = ("html", "body", "li", "tr", "article")
_MOST_LINKS_IN_A_LINE = 3
_MOST_LEFT_OUT = 3

_NEXT = re.compile(
    r"""\W*(?:next|older|more|(?:load|show)\ more|weiter|vor|nächste|suivante?|page\ suivante
      |siguiente|successiva|avanti|próxim[ao]|seguinte|volgende|nästa|næste|neste|næsta|następna
      |další|далее|следующая|вперёд|次へ|次のページ|下一页|下一頁|다음)
      (?:\ (?:page|posts|entries|results|items|seite|\d+))?\W*""",
    re.I | re.X,
)
_ARROWS = (">", "›", "»", "→", "❯", "⟩", "▶", ">>")
_NUMBER = re.compile(r"(\d{1,9})")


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


def link_listing(members: ItemElements, scope: Scope, base: Listing) -> Listing | None:
    """Return `base` with the best `link_selector` that finds exactly these links."""
    wanted = set(members.values())
    options = [*_options(list(members), scope), *_by_href(members)]
    plain = [each.css for each in sorted(options)]
    narrowed = (_without_others(css, wanted, scope) for css in plain)
    listings = (replace(base, link_selector=css) for css in chain(plain, narrowed))
    return next((x for x in listings if set(links_of(find_boxes(x, scope))) == wanted), None)


def box_listing(members: ItemElements, scope: Scope, base: Listing) -> Listing | None:
    """Return `base` with selectors for a box around each link, keeping any that still work."""
    boxes = boxes_of(members)
    wanted = list({box: members[element] for element, box in boxes.items()}.values())
    link, box = next(iter(boxes.items()))
    inside = [each.css for each in locators(link, scope.box(box))]
    if link is box:
        inside.insert(0, "a")
    old_link = [base.link_selector] if base.link_selector else []
    for link_selector in (*old_link, *inside):
        inner = replace(base, item_selector=":scope", link_selector=link_selector)
        found = (
            each
            for box in dict.fromkeys(boxes.values())
            for each in find_boxes(inner, scope.box(box))
        )
        if links_of(found) != wanted:
            continue
        for item_selector in _item_selectors(list(boxes.values()), scope, base):
            listing = replace(inner, item_selector=item_selector)
            if links_of(find_boxes(listing, scope)) == wanted:
                return listing
    return None


def find_item_selector(boxes: Sequence[Element], scope: Scope) -> str | None:
    """Return the best selector that finds all the boxes and nothing of another role."""
    same_tag = dict.fromkeys(elements_in(scope, str(boxes[0].tag)), "")
    same_role = next(group for group in by_role(same_tag) if boxes[0] in group)
    for css in _item_selectors(boxes, scope, Listing()):
        found = compiled(css).elements(scope)
        held = [
            next((each for each in self_and_ancestors(one) if each in same_role), None)
            for one in found
        ]
        if None not in held and len(set(held)) == len(held) and set(held).issuperset(boxes):
            return css
    return None


def _item_selectors(boxes: Sequence[Element], scope: Scope, base: Listing) -> Iterator[str]:
    if base.item_selector:
        yield base.item_selector
    options = _options(boxes, scope)
    # A grid cell has no useful class name, but the card inside it does.
    while all(len(children(box)) == 1 and not own_text(box) for box in boxes):
        boxes = [children(box)[0] for box in boxes]
        if boxes[0].tag != "a":
            options += _options(boxes, scope)
    yield from (each.css for each in sorted(options))


def _options(elements: Sequence[Element], scope: Scope) -> list[Locator]:
    """Return selectors that the first and last element share; no other can match them all."""
    last = {each.css for each in locators(elements[-1], scope)}
    shared = [each for each in locators(elements[0], scope) if each.css in last]
    return [*shared, *_from_container(elements, scope)]


def _from_container(elements: Sequence[Element], scope: Scope) -> Iterator[Locator]:
    """Yield selectors that lead from the elements' common ancestor down to them by tag."""
    first, above_last = elements[0], set(self_and_ancestors(elements[-1]))
    steps = [_step(first)]
    for ancestor in first.iterancestors():
        if ancestor in above_last:
            for each in locators(ancestor, scope):
                if all(step.replace("-", "").partition(":")[0].isalnum() for step in steps):
                    yield Locator(each.cost + 4, " > ".join([each.css, *steps]), each.is_positional)
            return
        steps.insert(0, _step(ancestor))


def _by_href(members: ItemElements) -> Iterator[Locator]:
    hrefs = [element.get("href", "") for element in members]
    start = commonprefix(hrefs)  # noqa: RUF071 (these are texts, not file paths)
    start = start[: max(start.rfind("/"), start.rfind("=")) + 1]
    if start.strip("./") and start.isprintable():
        yield Locator(4.2, f"a[href^={quoted(start)}]")


def _without_others(css: str, wanted: set[str], scope: Scope) -> str:
    """Extend a selector to exclude a few unwanted links, ignoring a final number in each."""
    links = page_links(scope)
    others = [e for e in compiled(css).elements(scope) if e in links and links[e] not in wanted]
    tests: dict[str, None] = {}
    for href in (each.get("href", "") for each in others):
        start = re.split(r"\d+\D*$", href)[0]
        tests[f":not([href{'' if start == href else '^'}={quoted(start)}])"] = None
    is_few = len(tests) <= _MOST_LEFT_OUT and all(test.isprintable() for test in tests)
    return css + "".join(tests) if is_few else css


def _step(element: Element) -> str:
    return f"td:nth-child({column_of(element)})" if element.tag == "td" else str(element.tag)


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
        for place, each in enumerate(family):
            kind: object = max(
                classes(each), key=lambda name: (shared[name], self._popular[name]), default=""
            )
            if each.tag in _ALWAYS_ALIKE:
                kind = ""
            elif each.tag == "td":
                kind = place
            elif len(links) <= _MOST_LINKS_IN_A_LINE and each in links and _is_line(parent):
                kind = links.index(each)
            path = (self._roles[parent], each.tag, kind)
            self._roles[each] = self._numbers.setdefault(path, len(self._numbers))


def _is_line(element: Element | None) -> bool:
    """Return whether the element is one of several rows, so that its links belong to one item."""
    return element is not None and any(
        map(has_sibling_with_same_tag, islice(self_and_ancestors(element), 2))
    )


@dataclass(frozen=True, slots=True)
class Numbering:
    template: str
    start: int  # the first page's number
    step: int

    def url(self, pages_before: int) -> str:
        return self.template.replace("{n}", str(self.start + pages_before * self.step))


def next_links(scope: Scope) -> dict[str, list[Element]]:
    """Return the URLs that may be the next page, likeliest first, with the links to each."""
    targets = page_links(scope)
    links = Links(scope.document)
    for element in elements_in(scope, "link"):
        if element.get("rel") == "next" and (url := links.to_page(element.get("href"))):
            targets[element] = url
    ranked = sorted(targets, key=_next_link_score, reverse=True)
    found: dict[str, list[Element]] = {}
    for element in filter(_next_link_score, ranked):
        found.setdefault(targets[element], []).append(element)
    return found


def without_navigation(links: ItemElements, scope: Scope) -> ItemElements:
    """Drop links to the home page and other listing pages, which may be styled like items."""
    here = urlsplit(scope.document.url).path

    def is_navigation(link: Element) -> bool:
        target, text = urlsplit(links[link]), visible_text(link)
        is_home = target.path == "/" and not target.query
        return is_home or _next_link_score(link) > 0 or (target.path == here and text.isdecimal())

    return {link: url for link, url in links.items() if not is_navigation(link)} or links


def next_selector(links: list[Element], first: Scope, second: Scope) -> str | None:
    """Return the best selector that finds the next link on both pages.

    If the second page is the last one, the selector must find nothing there.
    """
    options = sorted(
        each for link in links for each in _next_locators(link, first) if not each.is_positional
    )
    target = without_fragment(Links(first.document).to_page(links[0].get("href")) or "")
    onward = next((url for url in next_links(second) if url != target), None)
    for option in options:
        if leads_to(option.css, first) == target and leads_to(option.css, second) == onward:
            return option.css
    return None


def leads_to(css: str, scope: Scope) -> str | None:
    """Return the URL that a crawl would take as the next page, or None if there is none."""
    found = Links(scope.document).found_by(compiled(css), scope)
    url = without_fragment(found[0][0]) if found else None
    return None if url == scope.document.url else url


def numberings(scope: Scope, items_a_page: int) -> Iterator[Numbering]:
    """Yield the URL templates that the links to pages 2, 3 and so on suggest."""
    numbered = [
        (int(text), url)
        for link, url in page_links(scope).items()
        if re.fullmatch("[0-9]{1,4}", text := visible_text(link)) and int(text) > 1
    ]
    numbered.sort(key=lambda pair: pair[0])
    for place, (number, url) in enumerate(numbered[:4]):
        parts = _NUMBER.split(url)
        # Digits in the host or the port are never a page number.
        positions = [i for i in range(1, len(parts), 2) if "".join(parts[:i]).count("/") > 2]
        for index in sorted(positions, key=lambda i: (int(parts[i]) != number, -i)):
            before, after = "".join(parts[:index]), "".join(parts[index + 1 :])
            value = int(parts[index])
            steps = [
                (int(middle) - value) // (later - number)
                for later, other in numbered[place + 1 :]
                if later > number and other.startswith(before) and other.endswith(after)
                if (middle := other[len(before) : len(other) - len(after)]).isdecimal()
            ]
            step = steps[0] if steps else 1 if value <= number else min(items_a_page, value)
            start = value - (number - 1) * step
            if step > 0 and start >= 0 and (steps or start <= 1):
                yield Numbering(f"{before}{{n}}{after}", start, step)


def _next_link_score(link: Element) -> float:
    text = visible_text(link)
    said = (text, link.get("aria-label", ""), link.get("title", ""))
    parent = link.getparent()
    named = name_words(link) | (
        name_words(parent) if parent is not None and len(parent) == 1 else set()
    )
    if "last" in named | words(" ".join(said)):
        return 0
    if "next" in link.get("rel", "").split():
        return 4
    if "next" in named:
        return 3
    if any(map(_NEXT.fullmatch, said)):
        return 1.5 if "more" in text.lower() else 2
    return 1 - _ARROWS.index(text) / 10 if text in _ARROWS else 0


def _next_locators(link: Element, scope: Scope) -> Iterator[Locator]:
    """Prefer selectors that say "next": on the last page, others may find the previous link."""
    for each in locators(link, scope):
        is_distinctive = "next" in words(each.css)
        yield Locator(each.cost + (0 if is_distinctive else 4), each.css, each.is_positional)
    for name in ("aria-label", "title"):
        if _NEXT.fullmatch(value := link.get(name, "")) and value.isprintable():
            yield Locator(2.5, f"a[{name}={quoted(value)}]")
    if (text := visible_text(link)) and text.isprintable():
        test = f"a:contains({quoted(text)})"
        yield Locator(4.5, test)
        for ancestor in list(link.iterancestors())[:3]:
            for each in locators(ancestor, scope)[:1]:
                yield Locator(2 + each.cost, f"{each.css} {test}", each.is_positional)
