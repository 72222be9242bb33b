"""Ranks the lists on a page, and drafts a config for each that may be the listing."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import log
from operator import itemgetter

from bylgja.authoring.analysis.candidates import Sample, read, texts
from bylgja.authoring.analysis.elements import children, elements_in, folder_of, is_boilerplate
from bylgja.authoring.analysis.listings import (
    ItemElements,
    box_listing,
    boxes_of,
    by_role,
    find_boxes,
    find_item_selector,
    link_listing,
    links_of,
    page_links,
    without_navigation,
)
from bylgja.authoring.new.fields import (
    MARGIN,
    Choice,
    choices,
    detect_box_fields,
    detect_page_fields,
    with_refined_type,
)
from bylgja.authoring.new.guesses import normalized
from bylgja.config.source import Field, Listing
from bylgja.extract.document import Scope
from bylgja.extract.html.tree import Element
from bylgja.extract.listing.boxes import Box
from bylgja.model.records import is_filled
from bylgja.model.urls import domain_of, without_fragment

_LISTS_TRIED = 3
_LINES = ("li", "p", "div")
_LONGEST_LINE = 500
FIRST_ITEMS = 5
_OTHER_ITEMS = 3
_BOXES_CHECKED = 24
_MOST_SHAPES = 8
# These weights are added to a selector's cost.
_ON_ANOTHER_ITEM = MARGIN
_IN_THE_BOX = 1.0  # listings often shorten a value that the detail page gives in full
_ON_A_SHARED_PAGE = 6.0

Examples = Mapping[str, Sequence[str]]


@dataclass(frozen=True, slots=True)
class Layout:
    """One list on the page that may be the listing."""

    links: Listing | None  # finds just the links
    boxes: Listing | None  # finds each item's box, and its link if it has one


def layouts(scope: Scope, examples: Sequence[str]) -> Iterator[Layout]:
    """Yield the possible listings: first those that show the most examples, then the largest."""
    wanted = [normalized(example) for example in examples]
    ranked = [(_rank(g, scope, wanted, True), g, True) for g in _link_lists(scope)]
    ranked += [(_rank(g, scope, wanted, False), g, False) for g in _plain_lists(scope, wanted)]
    ranked.sort(key=lambda each: each[0], reverse=True)
    tried: set[frozenset[str]] = set()
    for (held, _), members, has_links in ranked:
        if not held and is_boilerplate(next(iter(members))):
            continue  # a menu can be the listing only if it shows an example
        identity = frozenset(members.values())
        if identity in tried or len(tried) >= _LISTS_TRIED + (not has_links):
            continue
        tried.add(identity)
        if has_links:
            links = link_listing(members, scope, Listing())
            layout = Layout(links, box_listing(members, scope, Listing()))
        else:
            css = find_item_selector(list(members), scope)
            layout = Layout(None, Listing(item_selector=css) if css else None)
        if layout.links or layout.boxes:
            yield layout
    if wanted:
        yield from _line_layouts(scope, wanted)


def _line_layouts(scope: Scope, wanted: list[str]) -> Iterator[Layout]:
    """Yield lists of plain lines, like `<li>Lamp, $12</li>`, if one line has every example."""
    shown = texts(scope)
    lines = {e: t for e, t in shown.items() if e.tag in _LINES and 0 < len(t) < _LONGEST_LINE}
    showing = {e for e, text in lines.items() if all(each in normalized(text) for each in wanted)}
    groups = [group for group in by_role(lines) if len(group) > 2 and showing.intersection(group)]
    for group in groups[:_LISTS_TRIED]:
        if css := find_item_selector(list(group), scope):
            yield Layout(None, Listing(item_selector=css))


def _link_lists(scope: Scope) -> list[ItemElements]:
    site = domain_of(scope.document.url)
    links = {e: url for e, url in page_links(scope).items() if domain_of(url) == site}
    roles = (_without_menu(without_navigation(group, scope)) for group in by_role(links))
    groups = [group for group in roles if len(set(group.values())) > 1]

    def is_pager(group: ItemElements) -> bool:
        numbers = sum(len(text := texts(scope)[each]) < 4 and text.isdecimal() for each in group)
        boxes = boxes_of(group).items()
        is_bare = all(texts(scope)[link] == texts(scope)[box] for link, box in boxes)
        return is_bare and 2 * numbers >= len(group)

    return [group for group in groups if not is_pager(group)]


def _without_menu(links: ItemElements) -> ItemElements:
    """Drop links such as `/about` if most of the links lead into one folder."""
    folders = {link: folder_of(url) for link, url in links.items()}
    [(usual, count)] = Counter(folders.values()).most_common(1)
    if count < 3 or 2 * count <= len(links):
        return links
    # The top folder has no slashes but those of its scheme.
    return {e: url for e, url in links.items() if folders[e] == usual or folders[e].count("/") > 2}


def _plain_lists(scope: Scope, wanted: list[str]) -> list[ItemElements]:
    """Return the groups of repeated boxes that have several parts, such as table rows."""
    shown = texts(scope)
    parted = {
        element: str(number)
        for number, (element, text) in enumerate(shown.items())
        if text and _has_parts(element, shown)
    }
    groups = [group for group in by_role(parted) if len(group) > 1]
    if wanted:
        return [group for group in groups if _count_examples(list(group), scope, wanted)]
    return [group for group in groups if len(group) > 2]


def _has_parts(element: Element, shown: dict[Element, str]) -> bool:
    parts = [child for child in children(element) if shown[child] and child.tag != "th"]
    return len(parts) > 1 and element.tag not in ("p", "a", "ul", "ol", "tbody", "table", "pre")


def _rank(
    group: ItemElements, scope: Scope, wanted: list[str], has_links: bool
) -> tuple[int, float]:
    shown = texts(scope)
    boxes = list(dict.fromkeys(boxes_of(group).values() if has_links else group))
    count = len(set(group.values()))
    characters = sum(min(len(shown[box]), 200) for box in boxes) / len(boxes)
    size = count * log(2 + characters) * (count / len(boxes)) ** 0.5
    if has_links:
        size *= 2 if any(shown[link] for link in group) else 1.9
        # Links into the middle of pages are a table of contents.
        if all("#" in link.get("href", "") for link in group) and count < len(group):
            size /= 4
    size /= 50 if is_boilerplate(next(iter(group))) else 1
    if has_links and any(normalized(shown[link]) in wanted for link in group):
        size *= 3
    return _count_examples(boxes, scope, wanted), size


def _count_examples(boxes: list[Element], scope: Scope, wanted: list[str]) -> int:
    """Count the examples that are the whole text of an element in the boxes."""
    if not wanted:
        return 0
    shown = texts(scope)
    inside = (shown[each] for box in boxes for each in box.iter("*"))
    said = {normalized(text) for text in inside if len(text) < 2000}
    return sum(example in said for example in wanted if not example.isdecimal())


@dataclass(frozen=True, slots=True)
class ConfigDraft:
    """The listing, fields and key proposed for a new config."""

    listing: Listing | None  # with its fields
    fields: tuple[Field, ...] = ()
    key: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()  # the fields whose examples were not found
    searched: tuple[Sample, ...] = ()

    @property
    def is_whole(self) -> bool:
        return not self.missing and bool(self.fields or (self.listing and self.listing.fields))


@dataclass(frozen=True, slots=True)
class _Option:
    choice: Choice
    is_in_box: bool
    items: frozenset[int]  # the items that show the example
    cost: float


def draft_listing(
    layout: Layout, scope: Scope, examples: Examples, fetch: Callable[[str], Scope | None]
) -> ConfigDraft:
    listing = layout.boxes or layout.links
    assert listing
    boxes = find_boxes(listing, scope)
    included = _showing_examples(boxes, examples)
    checked = _spread(len(boxes), [*included, *_of_each_shape(boxes)], _BOXES_CHECKED // 2, 12)
    in_boxes = {i: Sample(boxes[i]) for i in checked}
    pages = _detail_samples(boxes, _spread(len(boxes), included, FIRST_ITEMS, _OTHER_ITEMS), fetch)
    links = links_of(boxes)
    is_shared = len(set(links)) < len(links)
    box_fields: list[Field] = []
    missing: list[str] = []
    if examples:
        box_fields, page_fields, missing = _from_examples(examples, in_boxes, pages, is_shared)
    else:
        page_fields = detect_page_fields(list(pages.values()))
        box_fields = [] if links else detect_box_fields(list(in_boxes.values()))
    if not box_fields:
        listing = layout.links or listing
    elif not page_fields and listing.item_selector:
        listing = _with_unlinked(listing, scope, box_fields)
    listing = _without_header(replace(listing, fields=tuple(box_fields)), scope)
    needs_key = box_fields and (is_shared or not listing.link_selector)
    key = _key(listing, scope) if needs_key else ()
    searched = (*in_boxes.values(), *pages.values())
    return ConfigDraft(listing, tuple(page_fields), key, tuple(missing), searched)


def draft_pages(samples: Sequence[Sample], examples: Examples) -> ConfigDraft:
    """Draft a config for a single page, or for the pages of a sitemap or a feed."""
    if not examples:
        return ConfigDraft(None, tuple(detect_page_fields(samples)))
    _, fields, missing = _from_examples(examples, {}, dict(enumerate(samples)), is_shared=False)
    return ConfigDraft(None, tuple(fields), missing=tuple(missing), searched=tuple(samples))


def _from_examples(
    examples: Examples, in_boxes: dict[int, Sample], pages: dict[int, Sample], is_shared: bool
) -> tuple[list[Field], list[Field], list[str]]:
    """Return the box fields, the page fields, and the names of the examples not found."""
    sides = ((True, in_boxes, _IN_THE_BOX), (False, pages, _ON_A_SHARED_PAGE * is_shared))
    options = {
        name: [
            _Option(each, is_in_box, frozenset(list(side)[i] for i in each.hits), each.cost + extra)
            for is_in_box, side, extra in sides
            for each in choices(name, values, list(side.values()))
        ]
        for name, values in examples.items()
    }

    def best_for(item: int) -> list[tuple[float, _Option]]:
        costed = (
            [(each.cost + _ON_ANOTHER_ITEM * (item not in each.items), each) for each in found]
            for found in options.values()
        )
        return [min(pairs, key=itemgetter(0)) for pairs in costed if pairs]

    # Examples are mostly taken from one item, so a match on another may be a coincidence.
    picks = map(best_for, sorted({*in_boxes, *pages}))
    fields: dict[bool, list[Field]] = {True: [], False: []}
    for _, best in min(picks, key=lambda pick: sum(cost for cost, _ in pick), default=[]):
        samples = list((in_boxes if best.is_in_box else pages).values())
        fields[best.is_in_box].append(with_refined_type(best.choice, samples))
    return fields[True], fields[False], [name for name, found in options.items() if not found]


def _showing_examples(boxes: Sequence[Box], examples: Examples) -> list[int]:
    """Return, for each example that a box shows, the index of the first such box."""
    wanted = {normalized(value) for values in examples.values() for value in values}
    found = []
    for index, box in enumerate(boxes if wanted else ()):
        if shown := wanted.intersection(map(normalized, texts(box.scope).values())):
            found.append(index)
            wanted -= shown
    return found


def _of_each_shape(boxes: Sequence[Box]) -> list[int]:
    """Return one box of each structure, since selectors fail on boxes that differ."""
    first: dict[tuple[object, ...], int] = {}
    for index, box in enumerate(boxes):
        first.setdefault(tuple(each.tag for each in elements_in(box.scope)), index)
    return list(first.values())[:_MOST_SHAPES]


def _spread(count: int, included: list[int], first: int, others: int) -> list[int]:
    """Return `included`, the `first` indexes, and some `others` spaced evenly over the rest."""
    later = (count - 1 - turn * (count - first) // others for turn in range(others))
    return sorted({*range(min(first, count)), *included, *(later if count > first else ())})


def _detail_samples(
    boxes: Sequence[Box], indexes: list[int], fetch: Callable[[str], Scope | None]
) -> dict[int, Sample]:
    links = {without_fragment(link): i for i in reversed(indexes) if (link := boxes[i].link)}
    scopes = ((index, fetch(link)) for link, index in sorted(links.items(), key=lambda p: p[1]))
    return {i: Sample(Box(scope)) for i, scope in scopes if scope and scope.element is not None}


def _with_unlinked(listing: Listing, scope: Scope, fields: list[Field]) -> Listing:
    """Drop the `link_selector` if it would skip boxes that have every field but no link."""
    bare = replace(listing, link_selector=None)
    samples = map(Sample, find_boxes(bare, scope))
    whole = sum(all(is_filled(read(rule, sample)) for rule in fields) for sample in samples)
    return bare if whole > len(find_boxes(listing, scope)) else listing


def _without_header(listing: Listing, scope: Scope) -> Listing:
    """Exclude a header row, which has words in every column of numbers or dates."""
    if listing.link_selector or not listing.item_selector:
        return listing
    first, *rest = map(Sample, find_boxes(listing, scope))
    row = first.scope.element
    typed = [rule for rule in listing.fields if rule.type]
    if row is None or row.tag != "tr" or not typed:
        return listing
    is_header = all(
        is_filled(read(replace(rule, type=None), first)) and not is_filled(read(rule, first))
        for rule in typed
    ) and all(is_filled(read(typed[0], each)) for each in rest[:_BOXES_CHECKED])
    shorter = replace(listing, item_selector=f"{listing.item_selector}:not(:first-child)")
    return shorter if is_header and len(find_boxes(shorter, scope)) == len(rest) else listing


def _key(listing: Listing, scope: Scope) -> tuple[str, ...]:
    """Return a field that is unique among the boxes and unlikely to change, if any."""
    samples = list(map(Sample, find_boxes(listing, scope)))
    columns = {rule: [read(rule, sample) for sample in samples] for rule in listing.fields}
    rows = [i for i in range(len(samples)) if any(is_filled(c[i]) for c in columns.values())]

    def is_identifier(rule: Field) -> bool:
        return rule.name.rpartition("_")[2] in ("id", "sku", "code", "isbn", "ref")

    for rule in sorted(columns, key=is_identifier, reverse=True):
        values = [columns[rule][index] for index in rows]
        is_steady = is_identifier(rule) or rule.type in (None, "url", "date")
        is_unique = len(set(map(repr, values))) == len(values) and all(map(is_filled, values))
        if is_steady and is_unique and not rule.multiple:
            return (rule.name,)
    return ()
