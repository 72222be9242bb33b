"""Repairs `item_selector` and `link_selector`, to find the items that a listing shows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product, takewhile

from bylgja.authoring.analysis.elements import self_and_ancestors
from bylgja.authoring.analysis.listings import find_boxes, links_of, page_links
from bylgja.authoring.analysis.locators import Locator, compiled, locators, own_locators, tag_step
from bylgja.authoring.analysis.values import texts
from bylgja.authoring.inputs import StoredRecords
from bylgja.authoring.repair.outcomes import Proposal, Unresolved
from bylgja.authoring.repair.shown import ShownItems, looks_like_item, shown_items
from bylgja.config.jsonedit import Edit
from bylgja.config.source import Listing, Source
from bylgja.extract.document import Scope
from bylgja.extract.html.tree import Element

_SHARE_KNOWN = 0.3  # this share of a list's items must be stored; the rest may be new
_MOST_JOINED = 3  # selectors in one group, as in `.featured a, .post a`
_LOST_TEXT_COST = 4.0
_MOST_LOST_TEXT = 0.5
_STRAY_COST = 2.0
_PATH_COST = 5.0
_NO_SELECTOR = "the stored items are on the page, but no selector finds only them. Set it by hand"


def repair_items(
    source: Source, scopes: Sequence[Scope], stored: StoredRecords, listed_before: set[str]
) -> Proposal | Unresolved | None:
    """Repair `item_selector` and `link_selector`. Return None if they work.

    `listed_before` has the keys of the records that the saved listing pages showed.
    """
    old = source.listing or Listing()
    pages = [page for page in shown_items(source, scopes, stored) if page.records]
    count = sum(len(page.records) for page in pages)
    total = sum(len(set(page.members.values())) for page in pages)
    has_boxes = bool(find_boxes(old, scopes[0]))
    least = max(min(2, len(stored.records)), _SHARE_KNOWN * min(total, len(stored.records)))
    if count < least:
        return None if has_boxes else Unresolved("listing", _why_unknown(old, count, total))
    if all(_still_works(old, page, stored, listed_before) for page in pages):
        return None
    new = listing_for(old, pages, with_boxes=bool(old.item_selector))
    if new is None:
        return Unresolved("listing", _NO_SELECTOR)
    return listing_proposal(old, new, pages)


def listing_for(old: Listing, pages: Sequence[ShownItems], with_boxes: bool) -> Listing | None:
    """Return the listing with selectors for the pages' items, keeping any that still work."""
    for is_strict in (True, False):
        if not with_boxes:
            if css := _link_selector(old, pages, is_strict):
                return replace(old, link_selector=css)
        elif css := _box_selector(pages, old.item_selector, bool(old.link_selector), is_strict):
            new = replace(old, item_selector=css)
            if not old.link_selector:
                return new
            if link := _link_in_boxes(new, pages):
                return replace(new, link_selector=link)
    return None


def listing_proposal(old: Listing, new: Listing, pages: Sequence[ShownItems]) -> Proposal | None:
    keys = [k for k in ("item_selector", "link_selector") if getattr(old, k) != getattr(new, k)]
    before, after = ({key: getattr(each, key) for key in keys} for each in (old, new))
    if old.probe_selector and old.probe_selector in before.values():
        before["probe_selector"] = old.probe_selector
        after["probe_selector"] = new.item_selector or new.link_selector
    known, found = len(pages[0].records), len(find_boxes(new, pages[0].scope))
    edits = (Edit(("listing",), after),)
    return Proposal("listing", before, after, edits, (), known, max(known, found)) if keys else None


def _why_unknown(listing: Listing, count: int, total: int) -> str:
    if count:
        return (
            f"the evidence is weak: {count} of the {total} items of its likeliest list are stored. "
            "Set it by hand"
        )
    if listing.link_selector:
        return (
            "the listing links to none of the stored records. Check its URL; if the items' URLs "
            "have changed, write the config again with `bylgja new`"
        )
    return "the page shows none of the stored records. Check its URL"


def _still_works(
    listing: Listing, page: ShownItems, stored: StoredRecords, listed_before: set[str]
) -> bool:
    boxes = find_boxes(listing, page.scope)
    if listing.link_selector:
        found = set(links_of(boxes))
        strays = found - set(page.same_role.values())
        if any(not looks_like_item(url, stored) for url in strays):
            return False
    else:
        held = _held_items(page)
        inside = [held.get(box.scope.element, set()) for box in boxes]
        found = {item for items in inside if len(items) == 1 for item in items}
    main, *others = (page.records.keys() & group.values() for group in page.groups)
    # A selector may leave out some of a list on purpose, such as the items that are sold.
    if 2 * len(found & main) <= len(main):
        return False
    missed = [page.records[item] for item in main.union(*others) - found]
    # Items that were never listed here, such as highlights from later pages, are no loss.
    lost = [each for each in missed if each.times_unlisted or each.key in listed_before]
    return not lost or (not others and ":not(" in f"{listing.item_selector}{listing.link_selector}")


def _held_items(page: ShownItems) -> dict[Element | None, set[str]]:
    """Return, for each element, the items that are in it."""
    held: dict[Element | None, set[str]] = {}
    for element, item in page.members.items():
        for each in self_and_ancestors(element):
            held.setdefault(each, set()).add(item)
    return held


# A page's number, and one of its items.
_Listed = tuple[int, str]
# The items that a selector finds, and what its faults cost; None if it finds what it must not.
_Trial = tuple[set[_Listed], float] | None


def _cheapest_cover(
    options: Iterable[Locator], attempt: Callable[[str], _Trial], wanted: set[_Listed]
) -> str | None:
    """Return the best selector that finds all that is wanted, or else a group of selectors."""
    usable: dict[str, tuple[set[_Listed], float]] = {}
    tried, best = set(), float("inf")
    for option in sorted(options):
        if option.cost >= best:
            break
        if option.css not in tried and (trial := attempt(option.css)):
            usable[option.css] = trial[0], option.cost + trial[1]
            best = min(best, option.cost + trial[1]) if trial[0] >= wanted else best
        tried.add(option.css)
    chosen: list[str] = []
    left = set(wanted)
    while left and usable and len(chosen) < _MOST_JOINED:
        chosen.append(min(usable, key=lambda css: (-len(usable[css][0] & left), usable[css][1])))
        left -= usable[chosen[-1]][0]
    joined = ", ".join(chosen)
    return joined if chosen and not left and attempt(joined) else None


def _options(element: Element, scope: Scope) -> Iterator[Locator]:
    """Yield the element's selectors, and its paths of tags for a page that names nothing."""
    yield from locators(element, scope)
    *named, bare = own_locators(element)
    ends = [*named[:2], Locator(1, tag_step(element)), Locator(4, f"{bare.css}:first-of-type")]
    way: list[str] = []
    for above in takewhile(lambda each: str(each.tag).isalnum(), element.iterancestors()):
        for start, end in product([*locators(above, scope)[:2], Locator(3, tag_step(above))], ends):
            css = " > ".join([start.css, *way, end.css])
            yield Locator(_PATH_COST + start.cost + end.cost, css)
        way.insert(0, tag_step(above))


def _samples(pages: Sequence[ShownItems]) -> Iterator[tuple[int, Element]]:
    """Yield a stored item's element for each role on each page, with the page's number."""
    for number, page in enumerate(pages):
        for group in page.groups:
            yield number, next(e for e, item in group.items() if item in page.records)


def _wanted(pages: Sequence[ShownItems], with_new: bool) -> set[_Listed]:
    return {
        (number, item)
        for number, page in enumerate(pages)
        for item in (page.members.values() if with_new else page.records)
    }


def _link_selector(old: Listing, pages: Sequence[ShownItems], is_strict: bool) -> str | None:
    links = [page_links(page.scope, old.link_prefix) for page in pages]

    def attempt(css: str) -> _Trial:
        found, cost = set(), 0.0
        for number, page in enumerate(pages):
            members = page.members
            own = set((members if is_strict else page.same_role).values())
            boxes = find_boxes(replace(old, link_selector=css), page.scope)
            if not own.issuperset(links_of(boxes)):
                return None
            for element in compiled(css).elements(page.scope):
                if element in members:
                    found.add((number, members[element]))
                elif element in page.repeated or "#" in element.get("href", "").rstrip("#"):
                    return None
                elif element in links[number]:
                    cost = _STRAY_COST
        return found, cost

    options = [each for n, element in _samples(pages) for each in _options(element, pages[n].scope)]
    return _cheapest_cover(options, attempt, _wanted(pages, with_new=is_strict))


def _box_selector(
    pages: Sequence[ShownItems], old: str | None, has_links: bool, is_strict: bool
) -> str | None:
    """Return a selector for one box around each item, with as much of the item as possible."""
    held = [_held_items(page) for page in pages]
    around_same_role = [
        {up for element in page.same_role for up in self_and_ancestors(element)} for page in pages
    ]

    def around(number: int, element: Element) -> list[Element]:
        def is_own(each: Element) -> bool:
            is_inner = each is not pages[number].scope.element and each.tag not in ("body", "main")
            return is_inner and len(held[number][each]) == 1

        return list(takewhile(is_own, self_and_ancestors(element)))

    def attempt(css: str) -> _Trial:
        found: set[_Listed] = set()
        lost, has_strays = [], False
        for number, page in enumerate(pages):
            for box in compiled(css).elements(page.scope):
                item, *others = held[number].get(box) or [None]
                if others or (number, item) in found:
                    return None
                if item is not None:
                    found.add((number, item))
                    whole = texts(page.scope)[(around(number, box) or [box])[-1]]
                    lost.append(1 - (1 + len(texts(page.scope)[box])) / (1 + len(whole)))
                    has_strays |= not has_links and item not in page.records
                elif has_links and next(box.iter("a"), None) is None:
                    has_strays = True  # a crawl skips a box that has no link
                elif is_strict or box not in around_same_role[number]:
                    return None
        if is_strict and max(lost, default=0) > _MOST_LOST_TEXT:
            return None
        cost = _LOST_TEXT_COST * max(0, sum(lost)) / max(1, len(lost))
        return found, cost + has_strays * _STRAY_COST

    options = [Locator(-1, old)] if old else []
    for number, element in _samples(pages):
        options += (
            o for box in around(number, element) for o in _options(box, pages[number].scope)
        )
    return _cheapest_cover(options, attempt, _wanted(pages, with_new=has_links and is_strict))


def _link_in_boxes(listing: Listing, pages: Sequence[ShownItems]) -> str | None:
    boxes = [
        (number, page.scope.box(box), item, link)
        for number, page in enumerate(pages)
        for box in compiled(listing.item_selector or "").elements(page.scope)
        for link, item in page.members.items()
        if box in self_and_ancestors(link)
    ]

    def attempt(css: str) -> _Trial:
        found, inner = set(), replace(listing, item_selector=":scope", link_selector=css)
        for number, box, item, _ in boxes:
            for each in find_boxes(inner, box):
                if (each.link or "").partition("#")[0] != item:
                    return None
                found.add((number, item))
        return found, 0

    samples = {element for _, element in _samples(pages)}
    options = [Locator(0, listing.link_selector or "a")]
    for _, box, _, link in boxes:
        if link in samples:
            options += [Locator(1, "a")] if link is box.element else locators(link, box)
    return _cheapest_cover(options, attempt, {(number, item) for number, _, item, _ in boxes})
