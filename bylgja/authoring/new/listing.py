"""Drafts the listing and the fields of a config, for one of a page's lists or for whole pages."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter

from bylgja.authoring.analysis.elements import elements_in
from bylgja.authoring.analysis.listings import by_role, find_boxes, links_of
from bylgja.authoring.analysis.values import Sample, count_distinct, read, texts
from bylgja.authoring.new.detection import detect_box_fields, detect_page_fields, has_headers
from bylgja.authoring.new.fields import MARGIN, Choice, choices, with_refined_type
from bylgja.authoring.new.guesses import normalized
from bylgja.authoring.new.plans import Examples, field_keys, without_blanks
from bylgja.authoring.new.ranking import ItemList
from bylgja.authoring.new.selectors import LinkSelectors, box_listing, find_item_selector
from bylgja.config.source import Field, Listing
from bylgja.extract.document import Scope
from bylgja.extract.listing.boxes import Box
from bylgja.model.records import Value, is_filled
from bylgja.model.urls import without_fragment

_LINE_LISTS_TRIED = 3
_LINES = ("li", "p", "div")
_LONGEST_LINE = 500
FIRST_ITEMS = 5
_OTHER_ITEMS = 3
_BOXES_CHECKED = 24
_MOST_SHAPES = 8
# These weights are added to a selector's cost.
_ON_ANOTHER_ITEM = 3 * MARGIN
_IN_THE_BOX = 1.0  # listings often shorten a value that the detail page gives in full
_ON_A_SHARED_PAGE = 6.0


@dataclass(frozen=True, slots=True)
class ListSelectors:
    """The selectors of one list on the page."""

    links: Listing | None  # finds just the links
    boxes: Listing | None  # finds each item's box, and its link if it has one

    @property
    def listing(self) -> Listing:
        found = self.links or self.boxes
        assert found
        return found


def layout_of(
    items: ItemList, scope: Scope, second: Scope | None = None, with_boxes: bool = False
) -> ListSelectors | None:
    """Return None if no selector finds the list. `second` is the listing's next page."""
    if not items.has_links:
        css = find_item_selector(items.boxes, scope)
        return ListSelectors(None, Listing(item_selector=css)) if css else None
    links = LinkSelectors(scope, second).listing(items.parts)
    boxes = box_listing(items.parts, scope) if with_boxes or not links else None
    return ListSelectors(links, boxes) if links or boxes else None


def line_layouts(scope: Scope, examples: Sequence[str]) -> Iterator[ListSelectors]:
    """Yield lists of plain lines, like `<li>Lamp, $12</li>`, if one line has every example."""
    wanted = [normalized(example) for example in examples]
    shown = texts(scope) if wanted else {}
    lines = {e: t for e, t in shown.items() if e.tag in _LINES and 0 < len(t) < _LONGEST_LINE}
    showing = {e for e, text in lines.items() if all(each in normalized(text) for each in wanted)}
    groups = [group for group in by_role(lines) if len(group) > 2 and showing.intersection(group)]
    for group in groups[:_LINE_LISTS_TRIED]:
        if css := find_item_selector(list(group), scope):
            yield ListSelectors(None, Listing(item_selector=css))


@dataclass(frozen=True, slots=True)
class ConfigDraft:
    """The listing, fields and key proposed for a new config."""

    listing: Listing | None  # with its fields
    fields: tuple[Field, ...] = ()
    key: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()  # the fields whose examples were not found
    boxes: tuple[Sample, ...] = ()  # that were searched
    pages: tuple[Sample, ...] = ()
    is_scattered: bool = False  # no one item shows all the examples

    @property
    def is_whole(self) -> bool:
        return not self.missing and bool(self.fields or (self.listing and self.listing.fields))

    def document(self, within: Value = None) -> dict[str, Value]:
        """Return the config's `listing`, `fields` and `key`."""
        keys, fields = {"within": within}, self.fields
        if listing := self.listing:
            keys["item_selector"] = listing.item_selector
            if listing.link_selector:
                keys |= {
                    "link_selector": listing.link_selector,
                    "fields": field_keys(listing.fields),
                }
            else:
                fields = listing.fields
        return without_blanks(
            {"listing": without_blanks(keys), "fields": field_keys(fields), "key": list(self.key)}
        )


@dataclass(frozen=True, slots=True)
class _Option:
    choice: Choice
    is_in_box: bool
    items: frozenset[int]  # the items that show the example
    cost: float


def draft_listing(
    layout: ListSelectors, scope: Scope, examples: Examples, fetch: Callable[[str], Scope | None]
) -> ConfigDraft:
    listing = layout.boxes or layout.links
    assert listing
    boxes = find_boxes(listing, scope)
    included = _showing_examples(boxes, examples)
    checked = spread(len(boxes), [*included, *_of_each_shape(boxes)], _BOXES_CHECKED // 2, 12)
    in_boxes = {i: Sample(boxes[i]) for i in checked}
    pages = _detail_samples(boxes, spread(len(boxes), included, FIRST_ITEMS, _OTHER_ITEMS), fetch)
    links = links_of(boxes)
    is_shared = len(set(links)) < len(links)
    box_fields: list[Field] = []
    missing: list[str] = []
    is_scattered = False
    if examples:
        found = _from_examples(examples, in_boxes, pages, is_shared, frozenset(links))
        box_fields, page_fields, missing, is_scattered = found
    else:
        page_fields = detect_page_fields(list(pages.values()))
        if not links or (layout.boxes and has_headers(boxes[0].scope)):
            box_fields = detect_box_fields(list(in_boxes.values()), is_followed=bool(links))
            page_fields = [e for e in page_fields if all(e.name != o.name for o in box_fields)]
    if not box_fields:
        listing = layout.links or listing
    elif not page_fields and listing.item_selector:
        listing = _with_unlinked(listing, scope, box_fields)
    listing = _without_header(replace(listing, fields=tuple(box_fields)), scope)
    needs_key = box_fields and (is_shared or not listing.link_selector)
    key = key_of(listing, scope) if needs_key else ()
    searched = tuple(in_boxes.values()), tuple(pages.values())
    return ConfigDraft(listing, tuple(page_fields), key, tuple(missing), *searched, is_scattered)


def draft_pages(samples: Sequence[Sample], examples: Examples) -> ConfigDraft:
    """Draft a config for a single page, or for the pages of a sitemap or a feed."""
    if not examples:
        return ConfigDraft(None, tuple(detect_page_fields(samples)))
    _, fields, missing, _ = _from_examples(examples, {}, dict(enumerate(samples)), is_shared=False)
    return ConfigDraft(None, tuple(fields), missing=tuple(missing), pages=tuple(samples))


def _from_examples(
    examples: Examples,
    in_boxes: dict[int, Sample],
    pages: dict[int, Sample],
    is_shared: bool,
    links: frozenset[str] = frozenset(),
) -> tuple[list[Field], list[Field], list[str], bool]:
    """Return the box fields, the page fields, the names of the examples that were not found,
    and whether the others are on several items. `links` has the URLs of all the items.
    """
    sides = ((True, in_boxes, _IN_THE_BOX), (False, pages, _ON_A_SHARED_PAGE * is_shared))

    def options_for(name: str, item: int | None = None) -> list[_Option]:
        return [
            _Option(each, is_in_box, frozenset(list(side)[i] for i in each.hits), each.cost + extra)
            for is_in_box, side, extra in sides
            if item is None or item in side
            for each in choices(
                name,
                examples[name],
                list(side.values()),
                links,
                None if item is None else side[item],
            )
        ]

    options = {name: options_for(name) for name in examples}

    def best_for(item: int) -> list[tuple[float, _Option]]:
        costed = (
            [(each.cost + _ON_ANOTHER_ITEM * (item not in each.items), each) for each in found]
            for found in options.values()
        )
        return [min(pairs, key=itemgetter(0)) for pairs in costed if pairs]

    def cost_of(item: int) -> float:
        return sum(cost for cost, _ in best_for(item))

    # Examples are mostly taken from one item, so a match on another may be a coincidence.
    items = sorted({*in_boxes, *pages})
    for item in sorted(items, key=cost_of)[:2]:
        if all(item in each.items for _, each in best_for(item)):
            break
        for name, found in options.items():
            if found and not any(item in each.items for each in found):
                found += options_for(name, item)
    item = min(items, key=cost_of, default=0)
    fields: dict[bool, list[Field]] = {True: [], False: []}
    for _, best in best_for(item):
        samples = list((in_boxes if best.is_in_box else pages).values())
        fields[best.is_in_box].append(with_refined_type(best.choice, samples))
    is_scattered = any(item not in each.items for _, each in best_for(item))
    missing = [name for name, found in options.items() if not found]
    return fields[True], fields[False], missing, is_scattered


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


def spread(count: int, included: list[int], first: int, others: int) -> list[int]:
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


def key_of(listing: Listing, scope: Scope) -> tuple[str, ...]:
    """Return a field that is unique among the boxes and unlikely to change, if any."""
    samples = list(map(Sample, find_boxes(listing, scope)))
    columns = {rule: [read(rule, sample) for sample in samples] for rule in listing.fields}
    rows = [i for i in range(len(samples)) if any(is_filled(c[i]) for c in columns.values())]

    def is_identifier(rule: Field) -> bool:
        return rule.name.rpartition("_")[2] in ("id", "sku", "code", "isbn", "ref")

    for rule in sorted(columns, key=is_identifier, reverse=True):
        values = [columns[rule][index] for index in rows]
        is_steady = is_identifier(rule) or rule.type in (None, "url", "date")
        is_unique = count_distinct(values) == len(values) and all(map(is_filled, values))
        if is_steady and is_unique and not rule.multiple:
            return (rule.name,)
    return ()
