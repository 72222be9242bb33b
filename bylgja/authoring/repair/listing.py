"""Repairs the selectors that find a listing's items and its next page."""

from collections import Counter
from dataclasses import replace

from bylgja.authoring.analysis.candidates import texts
from bylgja.authoring.analysis.elements import folder_of, is_boilerplate, self_and_ancestors
from bylgja.authoring.analysis.listings import (
    ItemElements,
    box_listing,
    boxes_of,
    by_role,
    find_boxes,
    find_item_selector,
    leads_to,
    link_listing,
    links_of,
    next_links,
    next_selector,
    page_links,
    without_navigation,
)
from bylgja.authoring.inputs import SiteClient, StoredRecords, scope_of
from bylgja.authoring.repair.evidence import Proposal, Unresolved
from bylgja.authoring.repair.sampling import shown_records
from bylgja.config.jsonedit import Edit
from bylgja.config.source import Listing, Source
from bylgja.extract.document import Scope
from bylgja.extract.html.tree import Element
from bylgja.model.extraction import Step
from bylgja.model.fetching import Page
from bylgja.model.records import Record

_SHARE_KNOWN = 0.3  # this share of a list's items must be stored; the rest may be new
_SHARE_OF_A_RIVAL = 0.75
_NO_SELECTOR = (
    "the stored items are on the page, but no single selector finds only them. Set it by hand"
)


def repair_items(
    source: Source, scope: Scope, stored: StoredRecords
) -> Proposal | Unresolved | None:
    """Repair the source's `item_selector` or `link_selector`. Return None if they work."""
    listing = source.listing or Listing()
    if listing.link_selector:
        return _repair_links(listing, scope, stored)
    return _repair_boxes(source, listing, scope, stored)


def repair_next(
    source: Source, step: Step, page: Page, stored: StoredRecords, client: SiteClient
) -> Proposal | Unresolved | None:
    """Repair `next_selector`. The next page must list stored records that this one does not."""
    old, scope = source.origins[step.origin].pagination.next_selector, scope_of(page, source)
    if not (old and scope and scope.element is not None) or leads_to(old, scope):
        return None
    where = f"sources[{step.origin}].pagination.next_selector"
    here = {record.key for record in _listed(source, scope, stored)}
    if len(here) == len(stored.records):
        return None
    for url, links in list(next_links(scope).items())[:2]:
        second = client.listing_scope(url, page.is_public)
        there = {record.key for record in _listed(source, second, stored)} if second else set()
        if second and there - here and (new := next_selector(links, scope, second)):
            edits = tuple(
                Edit(("sources", index, "pagination"), {"next_selector": new})
                for index, origin in enumerate(source.origins)
                if origin.pagination.next_selector == old
            )
            shown = len(find_boxes(source.listing, second)) if source.listing else 1
            before, after = {"next_selector": old}, {"next_selector": new}
            return Proposal(where, before, after, edits, (), len(there), max(shown, len(there)))
    first, *others = source.origins
    is_only_listing = not (others or first.follow or "{n}" in first.url)
    if is_only_listing and 0 < 1.5 * len(here) < len(stored.records):
        return Unresolved(
            where,
            f"it finds no next page, though only {len(here)} of {len(stored.records)} stored "
            "records are on the first, and no link marked as next leads to more. Set it by hand",
        )
    return None


def _listed(source: Source, scope: Scope, stored: StoredRecords) -> list[Record]:
    if source.listing and source.listing.link_selector:
        links = links_of(find_boxes(source.listing, scope))
        urls = set(map(stored.url_of, links))
        return [record for record in stored.records if record.url in urls]
    return list(shown_records(source, scope, stored).values())


def _repair_links(
    listing: Listing, scope: Scope, stored: StoredRecords
) -> Proposal | Unresolved | None:
    links = page_links(scope, listing.link_prefix)
    known = {url for url in set(links.values()) if stored.has(url)}
    found = set(links_of(find_boxes(listing, scope)))

    def weight(group: ItemElements) -> tuple[int, bool]:
        return len(known.intersection(group.values())), any(texts(scope)[each] for each in group)

    groups = sorted(by_role(links), key=weight, reverse=True)
    groups = [group for group in groups if weight(group)[0]]
    content = [group for group in groups if not is_boilerplate(next(iter(group)))] or groups
    if found and (not content or 2 * len(found & known) > weight(content[0])[0]):
        return None
    if not content:
        reason = (
            "the listing links to none of the stored records. Check its URL; if the items' URLs "
            "have changed, write the config again with `bylgja new`"
        )
        return Unresolved("listing", reason)
    best, count = content[0], weight(content[0])[0]
    urls = set(best.values())
    total = len(stored.records)
    if count < min(2, total) or count < _SHARE_KNOWN * min(len(urls), total):
        reason = f"the evidence is weak: {count} of the {len(urls)} links of its likeliest list"
        return None if found else Unresolved("listing", f"{reason} are stored. Set it by hand")
    for rival in content[1:]:
        is_other = not set(rival.values()) <= urls and _are_separate_lists(best, rival)
        if is_other and weight(rival)[0] >= _SHARE_OF_A_RIVAL * count:
            reason = f"two lists tie, with {count} and {weight(rival)[0]} stored links"
            return None if found else Unresolved("listing", f"{reason}. Pick one by hand")
    items = _without_unrelated_links(best, scope, known, stored)
    items = _with_other_stored_items(items, content[1:], known)
    new = (box_listing if listing.item_selector else link_listing)(items, scope, listing)
    if new is None:
        return Unresolved("listing", _NO_SELECTOR)
    now = set(links_of(find_boxes(new, scope)))
    return _listing_proposal(listing, new, len(now & known), len(now))


def _without_unrelated_links(
    links: ItemElements, scope: Scope, known: set[str], stored: StoredRecords
) -> ItemElements:
    """Drop unknown links that are navigation or lead outside the stored records' folder."""
    folders = {folder_of(record.url) for record in stored.records}
    is_one_folder = len(folders) == 1 and len(stored.records) > 2
    likely = without_navigation(links, scope)
    return {
        link: url
        for link, url in links.items()
        if url in known or (link in likely and (not is_one_folder or folder_of(url) in folders))
    }


def _are_separate_lists(one: ItemElements, other: ItemElements) -> bool:
    holder = _common_ancestor(one)
    return not all(holder in self_and_ancestors(element) for element in other)


def _common_ancestor(members: ItemElements) -> Element:
    above_last = set(self_and_ancestors(next(reversed(members))))
    return next(each for each in self_and_ancestors(next(iter(members))) if each in above_last)


def _with_other_stored_items(
    best: ItemElements, others: list[ItemElements], known: set[str]
) -> ItemElements:
    """Add the stored items that are in the same list but have different markup."""
    boxes, holder = set(boxes_of(best).values()), _common_ancestor(best)
    members, urls = dict(best), set(best.values())
    for group in others:
        for element, url in group.items():
            above = set(self_and_ancestors(element))
            if url in known and url not in urls and holder in above and not above & boxes:
                members[element] = url
                urls.add(url)
    return members


def _repair_boxes(
    source: Source, listing: Listing, scope: Scope, stored: StoredRecords
) -> Proposal | Unresolved | None:
    shown = shown_records(source, scope, stored)
    found = [box.scope.element for box in find_boxes(listing, scope)]
    count = len({record.key for record in shown.values()})
    held = Counter(
        box for element in shown for box in set(found).intersection(self_and_ancestors(element))
    )
    if found and (count < 2 or 2 * sum(times == 1 for times in held.values()) > count):
        return None
    if count < 2:
        return Unresolved("listing", "the page shows none of the stored records. Check its URL")
    boxes = list(dict.fromkeys(boxes_of({e: r.key for e, r in shown.items()}).values()))
    css = find_item_selector(boxes, scope)
    if css is None or css == listing.item_selector:
        return None if css else Unresolved("listing", _NO_SELECTOR)
    new = replace(listing, item_selector=css)
    return _listing_proposal(listing, new, count, len(find_boxes(new, scope)))


def _listing_proposal(old: Listing, new: Listing, reproduced: int, sampled: int) -> Proposal | None:
    keys = [k for k in ("item_selector", "link_selector") if getattr(old, k) != getattr(new, k)]
    before, after = ({key: getattr(each, key) for key in keys} for each in (old, new))
    if old.probe_selector and old.probe_selector in before.values():
        before["probe_selector"] = old.probe_selector
        after["probe_selector"] = new.item_selector or new.link_selector
    edits = (Edit(("listing",), after),)
    return Proposal("listing", before, after, edits, (), reproduced, sampled) if keys else None
