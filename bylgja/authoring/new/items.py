"""One way of reading a listing, worked out into fields."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter

from bylgja.authoring import lists
from bylgja.authoring.matches import Sample, read, texts
from bylgja.authoring.new import described
from bylgja.authoring.new.examples import MARGIN, Choice, choices, finished
from bylgja.authoring.new.guesses import loosely
from bylgja.authoring.new.layouts import Layout
from bylgja.config.source import Field, Listing
from bylgja.extract.document import Scope
from bylgja.extract.listing.boxes import Box
from bylgja.model.records import is_filled
from bylgja.model.urls import without_fragment

Examples = Mapping[str, Sequence[str]]

FIRST_ITEMS = 5
_OTHER_ITEMS = 3
_BOXES_CHECKED = 24
_MOST_SHAPES = 8
# In the units of a selector's cost.
_ON_ANOTHER_ITEM = MARGIN
_IN_THE_BOX = 1.0  # listings shorten what the item's own page gives whole
_ON_A_SHARED_PAGE = 6.0


@dataclass(frozen=True, slots=True)
class Plan:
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
    items: frozenset[int]  # those that show the example
    cost: float


def plan_listing(
    layout: Layout, scope: Scope, examples: Examples, fetch: Callable[[str], Scope | None]
) -> Plan:
    listing = layout.boxes or layout.links
    assert listing
    boxes = lists.find_boxes(listing, scope)
    telling = _telling(boxes, examples)
    checked = _spread(len(boxes), [*telling, *_of_each_shape(boxes)], _BOXES_CHECKED // 2, 12)
    in_boxes = {i: Sample(boxes[i]) for i in checked}
    pages = _detail_samples(boxes, _spread(len(boxes), telling, FIRST_ITEMS, _OTHER_ITEMS), fetch)
    links = lists.links_of(boxes)
    is_shared = len(set(links)) < len(links)
    box_fields: list[Field] = []
    missing: list[str] = []
    if examples:
        box_fields, page_fields, missing = _from_examples(examples, in_boxes, pages, is_shared)
    else:
        page_fields = described.page_fields(list(pages.values())) if pages else []
        box_fields = [] if links else described.box_fields(list(in_boxes.values()))
    if not box_fields:
        listing = layout.links or listing
    elif not page_fields and listing.item_selector:
        listing = _with_unlinked(listing, scope, box_fields)
    listing = _without_header(replace(listing, fields=tuple(box_fields)), scope)
    needs_key = box_fields and (is_shared or not listing.link_selector)
    key = _key(listing, scope) if needs_key else ()
    searched = (*in_boxes.values(), *pages.values())
    return Plan(listing, tuple(page_fields), key, tuple(missing), searched)


def plan_pages(samples: Sequence[Sample], examples: Examples) -> Plan:
    """For pages that no HTML listing shows: those of a sitemap or a feed, or a lone one."""
    if not examples:
        return Plan(None, tuple(described.page_fields(samples) if samples else ()))
    _, fields, missing = _from_examples(examples, {}, dict(enumerate(samples)), is_shared=False)
    return Plan(None, tuple(fields), missing=tuple(missing), searched=tuple(samples))


def _from_examples(
    examples: Examples, in_boxes: dict[int, Sample], pages: dict[int, Sample], is_shared: bool
) -> tuple[list[Field], list[Field], list[str]]:
    """The fields of the boxes, those of the pages, and the names of those not found."""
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
        return [
            min(
                ((o.cost + _ON_ANOTHER_ITEM * (item not in o.items), o) for o in found),
                key=itemgetter(0),
            )
            for found in options.values()
            if found
        ]

    # Examples are mostly taken from one item, so a match on another may be a coincidence.
    picks = map(best_for, sorted({*in_boxes, *pages}))
    fields: dict[bool, list[Field]] = {True: [], False: []}
    for _, best in min(picks, key=lambda pick: sum(cost for cost, _ in pick), default=[]):
        samples = list((in_boxes if best.is_in_box else pages).values())
        fields[best.is_in_box].append(finished(best.choice, samples))
    return fields[True], fields[False], [name for name, found in options.items() if not found]


def _telling(boxes: Sequence[Box], examples: Examples) -> list[int]:
    """For each example that a box shows, the first such box."""
    wanted = {loosely(value) for values in examples.values() for value in values}
    found = []
    for index, box in enumerate(boxes if wanted else ()):
        if shown := wanted.intersection(map(loosely, texts(box.scope).values())):
            found.append(index)
            wanted -= shown
    return found


def _of_each_shape(boxes: Sequence[Box]) -> list[int]:
    """A box with a part more or less than the others is where a selector goes wrong."""
    first: dict[tuple[object, ...], int] = {}
    for index, box in enumerate(boxes):
        parts = box.scope.element.iter("*") if box.scope.element is not None else ()
        first.setdefault(tuple(each.tag for each in parts), index)
    return list(first.values())[:_MOST_SHAPES]


def _spread(count: int, telling: list[int], first: int, others: int) -> list[int]:
    later = (count - 1 - turn * (count - first) // others for turn in range(others))
    return sorted({*range(min(first, count)), *telling, *(later if count > first else ())})


def _detail_samples(
    boxes: Sequence[Box], indexes: list[int], fetch: Callable[[str], Scope | None]
) -> dict[int, Sample]:
    links = {without_fragment(link): i for i in reversed(indexes) if (link := boxes[i].link)}
    scopes = ((index, fetch(link)) for link, index in sorted(links.items(), key=lambda p: p[1]))
    return {i: Sample(Box(scope)) for i, scope in scopes if scope and scope.element is not None}


def _with_unlinked(listing: Listing, scope: Scope, fields: list[Field]) -> Listing:
    """Without its `link_selector`, if that would pass over boxes that have every field."""
    bare = replace(listing, link_selector=None)
    samples = map(Sample, lists.find_boxes(bare, scope))
    whole = sum(all(is_filled(read(rule, sample)) for rule in fields) for sample in samples)
    return bare if whole > len(lists.find_boxes(listing, scope)) else listing


def _without_header(listing: Listing, scope: Scope) -> Listing:
    """Without a first row that has words in every column of amounts or dates."""
    if listing.link_selector or not listing.item_selector:
        return listing
    first, *rest = map(Sample, lists.find_boxes(listing, scope))
    row = first.scope.element
    typed = [rule for rule in listing.fields if rule.type]
    if row is None or row.tag != "tr" or not typed:
        return listing
    is_header = all(
        is_filled(read(replace(rule, type=None), first)) and not is_filled(read(rule, first))
        for rule in typed
    ) and all(is_filled(read(typed[0], each)) for each in rest[:_BOXES_CHECKED])
    shorter = replace(listing, item_selector=f"{listing.item_selector}:not(:first-child)")
    return shorter if is_header and len(lists.find_boxes(shorter, scope)) == len(rest) else listing


def _key(listing: Listing, scope: Scope) -> tuple[str, ...]:
    """A field that tells all the boxes apart, and is unlikely to change."""
    samples = list(map(Sample, lists.find_boxes(listing, scope)))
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
