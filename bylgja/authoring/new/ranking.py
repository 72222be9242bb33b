"""Finds the lists on a page, and scores each by how much it looks like the page's main list."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise, takewhile
from statistics import mean
from urllib.parse import parse_qsl, urlsplit

from bylgja.authoring.analysis.elements import (
    HEADINGS,
    children,
    classes,
    folder_of,
    self_and_ancestors,
    tag_path,
)
from bylgja.authoring.analysis.listings import ItemElements, boxes_of, by_role, page_links
from bylgja.authoring.analysis.pagers import is_in_pager, number_in_url, page_number
from bylgja.authoring.analysis.paging import next_links, without_navigation
from bylgja.authoring.analysis.values import texts
from bylgja.authoring.new.evidence import declared_links
from bylgja.authoring.new.guesses import CURRENCY, normalized
from bylgja.authoring.new.outline import IN_MENU, Outline
from bylgja.extract.document import Scope
from bylgja.extract.html.tree import Element
from bylgja.model.urls import domain_of

RICH_BOX = 80  # A box of this mass shows more than a menu's entry does.
_LISTS_KEPT = 8
_BOXES_MEASURED = 40
_NEAR = 250  # characters
_FOR_AN_EXAMPLE = 5

_PRICE = re.compile(rf"{CURRENCY} ?\d|\d ?(?:{CURRENCY}|руб|грн|円|元)|\d[.,](?:\d\d|-)(?![\d.])")
_DATE = re.compile(r"\b(?:19|20)\d\d\b|\d:\d\d|\bago\b")
_ACTION = re.compile(
    r"[/?&=;](?:add[_-]?to[_-]?\w+|cart|basket|wish_?list|(?:product_)?compare|log_?in|sign_?in"
    r"|register|share|buy_now|quick_?view|reply(?:tocom)?|vote|print|lastpost|newpost)(?![\w-])"
    r"|\.(?:jpe?g|png|gif|webp|zip|ics)(?:$|\?)",
    re.I,
)
_INDEX = re.compile(
    r"[/?&](?:tags?|label|categor(?:y|ies|ia)|authors?|users?|u|members?|memberlist|profile"
    r"|brands?|manufacturers?(?:_id)?)(?:[/=]|\.php)[^/]*/?(?:index\.html)?$|/\d{4}/\d\d/?$",
    re.I,
)
_SITE_PAGE = re.compile(
    r"/(?:about|contact|home|index|log-?in|sign-?(?:in|up)|register|privacy|terms|imprint|legal"
    r"|impressum|kontakt|help|faq|search|cart|account|feed|rss|sitemap|blog|news|shop|archives?)"
    r"(?:-us|-policy)?(?:\.\w+|/)?$",
    re.I,
)


@dataclass(frozen=True, slots=True)
class ItemList:
    """One list on the page. `parts` are its groups of alike links or boxes, the largest first."""

    parts: tuple[ItemElements, ...]
    has_links: bool
    boxes: tuple[Element, ...]  # of the first part
    score: float
    mass: float  # how much a box shows, in characters or their like
    weight: float  # less than 1 in a widget or a menu
    is_paged: bool  # a pager stands next to it
    examples: int = 0  # how many of the examples it shows

    @property
    def urls(self) -> set[str]:
        return {url for part in self.parts for url in part.values()} if self.has_links else set()

    @property
    def count(self) -> int:
        return len(self.urls or self.boxes)

    @property
    def is_menu(self) -> bool:
        return self.weight <= IN_MENU and self.mass < RICH_BOX


class PageLists:
    """The lists of one HTML page. `ranked` has those that may be the listing, best first."""

    def __init__(self, scope: Scope, examples: Sequence[str] = ()) -> None:
        self.scope, self.outline = scope, Outline(scope)
        self._shown = texts(scope)
        self._wanted = [normalized(example) for example in examples]
        site, links = domain_of(scope.document.url), page_links(scope)
        self.links = {link: url for link, url in links.items() if domain_of(url) == site}
        self._declared = declared_links(scope)
        pagers = [e for e in self.links if page_number(e) and self._is_page_link(e)]
        self.has_page_numbers = bool(pagers)
        pagers += (e for found in islice(next_links(scope).values(), 2) for e in found)
        self._pagers = [self.outline.extents[e].start for e in pagers if e.tag == "a"]
        self.roles = by_role(self.links)
        variants = (*self.roles, *self._interleaved(), *chain(*map(_by_shape, self.roles)))
        groups = (self._cleaned(group) for group in variants if len(group) > 1)
        linked = [self._scored(group, True) for group in groups if self._is_list(group)]
        linked.sort(key=lambda each: -each.score)
        plain = (self._behind_links(self._scored(g, False), linked) for g in self._plain_groups())
        found = sorted((*linked, *plain), key=lambda each: -each.score)
        showing = sorted((e for e in found if e.examples), key=lambda each: -each.examples)
        kept = (*islice(_distinct(found), _LISTS_KEPT), *showing[:2])
        self.ranked = list(_distinct(kept))

    def _interleaved(self) -> Iterator[ItemElements]:
        """Join the groups that take turns, as the columns of a grid and striped rows do."""
        order = {link: place for place, link in enumerate(self.links)}
        kinds: dict[object, list[ItemElements]] = defaultdict(list)
        for group in self.roles:
            link, url = next(iter(group.items()))
            kinds[tag_path(link), tuple(classes(link)[:1]), url_shape(url)[1:]].append(group)
        for groups in kinds.values():
            first = max(groups, key=len)
            start, end = order[next(iter(first))], order[next(reversed(first))]
            urls, joined = set(first.values()), dict(first)
            for group in groups:
                is_among = any(start < order[link] < end for link in group)
                if is_among and urls.isdisjoint(group.values()) and 3 * len(group) >= len(first):
                    joined |= group
            if len(joined) > len(first) > 1:
                yield {link: url for link, url in self.links.items() if link in joined}

    def _is_page_link(self, link: Element) -> bool:
        url = self.links[link]
        is_here = urlsplit(url).path == urlsplit(self.scope.document.url).path
        ends_in_it = re.search(rf"\D{page_number(link)}(?:/|\.html?)?$", url)
        is_numbered = bool(ends_in_it) or number_in_url(url) == page_number(link)
        return is_here or is_numbered or is_in_pager(link)

    def _cleaned(self, group: ItemElements) -> ItemElements:
        """Drop the links of a pager, and such as `/about` if the others lead into one folder."""
        links = without_navigation(group, self.scope)
        [(usual, count)] = Counter(map(folder_of, links.values())).most_common(1)
        if count < 3 or 2 * count <= len(links):
            return links
        return {e: u for e, u in links.items() if folder_of(u) == usual or not _SITE_PAGE.search(u)}

    def _is_list(self, group: ItemElements) -> bool:
        if len(set(group.values())) < 2:
            return False
        shown = self._shown
        numbers = sum(len(text := shown[each]) < 4 and text.isdecimal() for each in group)
        return 2 * numbers < len(group) or any(
            shown[link] != shown[box] for link, box in boxes_of(group).items()
        )

    def _plain_groups(self) -> list[ItemElements]:
        """Return the groups of repeated boxes that have several parts, such as table rows."""
        shown = self._shown
        parted = {
            element: str(number)
            for number, (element, text) in enumerate(shown.items())
            if text and _has_parts(element, shown)
        }
        groups = [group for group in by_role(parted) if len(group) > 1]
        if self._wanted:
            return [group for group in groups if self._count_examples(group)]
        return [group for group in groups if len(group) > 2]

    def _scored(self, group: ItemElements, has_links: bool) -> ItemList:
        box_of = boxes_of(group) if has_links else {each: each for each in group}
        boxes, extents = tuple(dict.fromkeys(box_of.values())), self.outline.extents
        box_of = _own_boxes(group) if has_links else box_of
        count, members = len(set(group.values())), set(box_of.values())
        step = 1 + len(box_of) // _BOXES_MEASURED
        sampled = list(box_of.items())[::step]
        mass = mean(self._mass(link, box, members) for link, box in sampled)
        parents = (box.getparent() for box in boxes[::step])
        weight = max(self.outline.weight(each) for each in parents if each is not None)
        start, end = extents[boxes[0]].start, extents[boxes[-1]].end
        reach = _NEAR + (end - start) // len(boxes)
        is_paged = any(0 <= at - end < reach or 0 <= start - at < _NEAR for at in self._pagers)
        score = min(count, 80) ** 0.7 * min(1, count / 5) * mass * weight * (2 if is_paged else 1)
        if (heading := self.outline.heading) is not None:
            gap = start - extents[heading].end
            score *= 0.6 if end <= extents[heading].start else 1.4 if gap < _NEAR else 1
        if has_links:
            score *= self._link_quality(group, sampled)
            score *= 3 if 2 * len(self._declared.intersection(group.values())) > count else 1
        else:
            score *= 0.45
        examples = self._count_examples(boxes)
        is_named = has_links and any(normalized(self._shown[e]) in self._wanted for e in group)
        score *= _FOR_AN_EXAMPLE**examples * (2 if is_named else 1)
        return ItemList((group,), has_links, boxes, score, mass, weight, is_paged, examples)

    def _mass(self, link: Element, box: Element, boxes: set[Element]) -> float:
        """Weigh what an item shows. Without a box of its own, that stands after its heading."""
        following = islice(box.itersiblings("*"), 6)
        rest = list(takewhile(lambda each: each not in boxes, following))
        is_bounded = len(rest) < 6 and (rest[-1] if rest else box).getnext() in boxes
        parts = [box, *(e for e in rest if is_bounded and e.tag != box.tag)]
        extents = [self.outline.extents[each] for each in parts]
        plain = sum(each.plain for each in extents) + len((box.tail or "").strip())
        own = (e for e in islice(box.iter("a"), 12) if self.links.get(e) == self.links.get(link))
        title = max(map(self.outline.size, own), default=0) if link.tag == "a" else 0
        text = self._shown[box][:600]
        return (
            4
            + min(title + plain, 100)
            + min(max(0, title + plain - 100), 300) / 3
            + 25 * any(each.images for each in extents)
            + 25 * any(each.headings for each in extents)
            + 50 * bool(_PRICE.search(text))
            + 20 * bool(plain and _DATE.search(text))
        )

    def _link_quality(self, group: ItemElements, sampled: list[tuple[Element, Element]]) -> float:
        """Return about 1 for the links that name their items, and less for their other links."""

        def quality(link: Element, box: Element) -> float:
            url, size = group[link], self.outline.size
            inside = [each for each in islice(box.iter("a"), 30) if each in self.links]
            alike = [each for each in inside if self.links[each] == url] or [link]
            longest = max(map(size, inside), default=0)
            value = 0.45 + 0.55 * (1 + max(map(size, alike))) / (1 + longest)
            value *= 1.3 if any(map(is_heading, alike)) else 1
            value *= (1.15 if len(alike) > 1 else 1) * (1.02 if is_heading(link) else 1)
            value *= (1 if size(link) else 0.95) * (0.8 if "#" in link.get("href", "") else 1)
            return value * (0.15 if _ACTION.search(url) else 0.45 if _INDEX.search(url) else 1)

        count = len(set(group.values()))
        variety = len({self._shown[link] for link, _ in sampled}) / len(sampled)
        boxes = len(set(boxes_of(group).values()))
        return mean(quality(*pair) for pair in sampled) * count / boxes * (0.95 + variety / 20)

    def _behind_links(self, plain: ItemList, linked: Sequence[ItemList]) -> ItemList:
        """Boxes that each link to a page of their own are better described by those links."""
        boxes = set(plain.boxes)
        for other in linked[:_LISTS_KEPT]:
            [links] = other.parts
            inside = sum(not boxes.isdisjoint(self_and_ancestors(link)) for link in links)
            is_same = min(inside, other.count) >= 0.7 * len(boxes)
            if is_same and other.examples >= plain.examples and other.score > plain.score / 3:
                return replace(plain, score=min(plain.score, 0.5 * other.score))
        return plain

    def _count_examples(self, boxes: Iterable[Element]) -> int:
        """Count the examples that are the whole text of an element in the boxes."""
        if not self._wanted:
            return 0
        inside = (self._shown[each] for box in boxes for each in box.iter("*"))
        said = {normalized(text) for text in inside if len(text) < 2000}
        return sum(example in said for example in self._wanted if not example.isdecimal())


def may_be_item(url: str) -> bool:
    return not (_ACTION.search(url) or _INDEX.search(url) or _SITE_PAGE.search(url))


def url_shape(url: str) -> tuple[object, ...]:
    """Return what the URLs of one kind of page share: their depth, ending and parameters."""
    parts = urlsplit(url)
    *folders, last = parts.path.strip("/").split("/")
    first = re.sub(r"\d+", "0", folders[0]) if folders else ""
    script = last if parts.query and "." in last else ""
    keys = frozenset(key for key, _ in parse_qsl(parts.query))
    return first, len(folders), script, last.rpartition(".")[2] if "." in last[-6:] else "", keys


def _by_shape(group: ItemElements) -> list[ItemElements]:
    """Split links that look alike but lead to two kinds of page, such as topics and authors."""
    parts: dict[object, ItemElements] = defaultdict(dict)
    for link, url in group.items() if len(group) > 5 else ():
        parts[url_shape(url)][link] = url
    large = [part for part in parts.values() if 4 * len(part) >= len(group)]
    if len(large) < 2:
        return []
    # Such links come in pairs, whereas a list of several sections has them in any order.
    order = [url_shape(url) for url in group.values()]
    changes = sum(one != other for one, other in pairwise(order))
    return large if changes >= 0.85 * (len(order) - 1) else []


def _own_boxes(group: ItemElements) -> dict[Element, Element]:
    """Return each link's largest ancestor that holds no other item, however deep that is."""
    owners: dict[Element, str | None] = {}
    for link, url in group.items():
        for each in link.iterancestors():
            if each in owners and owners[each] in (url, None):
                break
            owners[each] = None if each in owners else url
    return {
        link: [link, *takewhile(lambda each: owners[each] is not None, link.iterancestors())][-1]
        for link in group
    }


def _distinct(lists: Iterable[ItemList]) -> Iterator[ItemList]:
    seen: set[frozenset[object]] = set()
    for each in lists:
        identity = frozenset[object](each.urls or each.boxes)
        if identity not in seen:
            seen.add(identity)
            yield each


def is_heading(link: Element) -> bool:
    near = (*islice(link.iterancestors(), 2), *islice(link.iterdescendants("*"), 8))
    return any(each.tag in HEADINGS for each in near)


def styling_of(link: Element) -> tuple[object, ...] | None:
    """Return the tags and classes of a link and its parent, or None if they say nothing."""
    pair = list(islice(self_and_ancestors(link), 2))
    if names := classes(link):
        return (names[0], is_heading(link))
    names = classes(pair[-1])
    return (pair[-1].tag, *names[:1]) if names or pair[-1].tag in HEADINGS else None


def _has_parts(element: Element, shown: dict[Element, str]) -> bool:
    parts = [child for child in children(element) if shown[child] and child.tag != "th"]
    return len(parts) > 1 and element.tag not in ("p", "a", "ul", "ol", "tbody", "table", "pre")
