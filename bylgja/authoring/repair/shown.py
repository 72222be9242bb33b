"""Finds the stored items on a listing's pages.

The stored records say which links are items. A second page says which of those are the listing's
own: a sidebar is the same on both pages, while the list and a featured item are not.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from os.path import commonprefix

from bylgja.authoring.analysis.elements import (
    HEADINGS,
    folder_of,
    is_boilerplate,
    self_and_ancestors,
    tag_path,
)
from bylgja.authoring.analysis.listings import ItemElements, by_role, page_links
from bylgja.authoring.analysis.paging import without_navigation
from bylgja.authoring.analysis.values import texts
from bylgja.authoring.inputs import StoredRecords
from bylgja.authoring.repair.sampling import RecordMatcher
from bylgja.config.source import Listing, Source
from bylgja.extract.document import Scope
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import visible_text
from bylgja.model.records import Record

_MOST_PINNED = 3
_MOST_TWINS = 20


@dataclass(frozen=True, slots=True)
class ShownItems:
    """A page's own items. Each element maps to its item: a link's URL, or a record's key."""

    scope: Scope
    groups: list[ItemElements]  # by role; the main list is the first
    records: dict[str, Record]  # the items that are stored
    same_role: ItemElements  # those elements, and all others of their roles
    repeated: set[Element]  # elements that another page of the listing has too

    @property
    def members(self) -> ItemElements:
        return {element: item for group in self.groups for element, item in group.items()}


def shown_items(source: Source, scopes: Sequence[Scope], stored: StoredRecords) -> list[ShownItems]:
    """Return the items of one or two pages of a listing, without those of menus and sidebars."""
    listing = source.listing or Listing()
    found = [_mentions(source, scope, stored) for scope in scopes]
    marks = [{e: (tag_path(e), item) for e, item in each.items()} for each, _ in found]
    common = set(marks[0].values()) & set(marks[-1].values()) if len(marks) > 1 else set()
    repeated = [{element for element, mark in each.items() if mark in common} for each in marks]
    is_paged = any(o.pagination.next_selector or "{n}" in o.url for o in source.origins)
    ranked = [
        _ranked(by_role(mentions), known, same, is_paged)
        for (mentions, known), same in zip(found, repeated, strict=True)
    ]
    listed = {item for groups in ranked for group in groups[:1] for item in group.values()}
    shown = []
    for scope, (_, known), groups, same in zip(scopes, found, ranked, repeated, strict=True):
        chosen = groups[:1]
        for group in groups[1:]:
            items = known.keys() & group.values()
            is_new = 2 * len(items - listed) > len(items)
            if is_new and _belongs_with(groups[0], group, same, len(scopes) > 1):
                chosen.append(group)
                listed |= items
        same_role = {element: item for group in chosen for element, item in group.items()}
        if listing.link_selector:
            chosen = [_without_unrelated(group, scope, known, stored) for group in chosen]
        records = {item: known[item] for item in same_role.values() if item in known}
        shown.append(ShownItems(scope, chosen, records, same_role, same))
    return shown


def _mentions(
    source: Source, scope: Scope, stored: StoredRecords
) -> tuple[ItemElements, dict[str, Record]]:
    """Return every element that may stand for an item, and the records of the stored items."""
    if source.listing and source.listing.link_selector:
        links = page_links(scope, source.listing.link_prefix)
        return links, {url: record for url in links.values() if (record := stored.at(url))}
    known = RecordMatcher(source, stored).in_markup(scope)
    tags = {element.tag for element in known}
    places = {_place_among_twins(element) for element in known}
    # Where each item has a box of its own, the twins of a known element hold its other values.
    are_apart = len({element.getparent() for element in known}) == len(known)
    alike = {
        e: f"new {n}"
        for n, e in enumerate(texts(scope))
        if e.tag in tags and (not are_apart or _place_among_twins(e) in places)
    }
    keys = {element: record.key for element, record in known.items()}
    return alike | keys, {record.key: record for record in known.values()}


def _place_among_twins(element: Element) -> int:
    """Count the siblings of its tag and class that stand right before it, up to a few."""
    before = islice(element.itersiblings(str(element.tag), preceding=True), _MOST_TWINS)
    return sum(each.get("class") == element.get("class") for each in before)


def _in_heading(element: Element) -> bool:
    around = islice(self_and_ancestors(element), 3)
    return any(each.tag in HEADINGS for each in (*around, *element.iter(*HEADINGS)))


def _ranked(
    groups: list[ItemElements], known: dict[str, Record], repeated: set[Element], is_paged: bool
) -> list[ItemElements]:
    """Return the groups that have a stored item, with the likeliest main list first."""

    def merit(group: ItemElements) -> tuple[int, ...]:
        first = next(iter(group))
        own = {item for element, item in group.items() if element not in repeated} & known.keys()
        is_content = not is_boilerplate(first)
        # With nothing to compare, a sidebar that lists every page's items would win by its size.
        is_trusted = is_content or bool(repeated) or not is_paged
        is_plain = "#" not in first.get("href", "")
        has_text = bool(visible_text(first))
        return is_trusted, len(own), is_content, is_plain, has_text, _in_heading(first)

    with_stored = (group for group in groups if known.keys() & group.values())
    return sorted(with_stored, key=merit, reverse=True)


def _belongs_with(
    main: ItemElements, group: ItemElements, repeated: set[Element], is_compared: bool
) -> bool:
    """Return whether another group is part of the listing, as featured or pinned items are."""
    model, first = next(iter(main)), next(iter(group))
    is_content = is_boilerplate(model) or not is_boilerplate(first)
    if is_compared and not repeated.issuperset(group):
        return is_content or _in_heading(first)
    is_pinned = len(set(group.values())) <= _MOST_PINNED and _in_heading(first)
    return is_content and (is_pinned or not is_compared)


def _without_unrelated(
    links: ItemElements, scope: Scope, known: dict[str, Record], stored: StoredRecords
) -> ItemElements:
    """Drop unknown links that are navigation, or whose URL is unlike the stored ones."""
    likely = without_navigation(links, scope)
    return {
        link: url
        for link, url in links.items()
        if url in known or (link in likely and looks_like_item(url, stored))
    }


def looks_like_item(url: str, stored: StoredRecords) -> bool:
    folders = [f"{folder_of(record.url)}/" for record in stored.records[:200]]
    start = commonprefix(folders).rpartition("/")[0]  # noqa: RUF071 (these are not file paths)
    depths = {folder.count("/") for folder in folders}
    folder = f"{folder_of(url)}/"
    return len(folders) < 3 or (folder.startswith(f"{start}/") and folder.count("/") in depths)
