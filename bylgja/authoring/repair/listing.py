"""Repairs the selectors that find a listing's items and its next page."""

from collections import Counter
from dataclasses import replace

from bylgja.authoring.analysis.elements import folder_of, is_frame, lineage
from bylgja.authoring.analysis.listings import (
    Members,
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
from bylgja.authoring.analysis.matches import texts
from bylgja.authoring.client import Miss, Visitor, scope_of
from bylgja.authoring.jsontext import Edit
from bylgja.authoring.repair.evidence import Doubt, Mend
from bylgja.authoring.repair.sampling import shown_records
from bylgja.authoring.stored import Stored
from bylgja.config.source import Listing, Source
from bylgja.extract.document import Scope
from bylgja.extract.html.tree import Element
from bylgja.model.extraction import Step
from bylgja.model.fetching import Page
from bylgja.model.records import Record

_SHARE_KNOWN = 0.3  # of a list's items; the others may be new
_SHARE_OF_A_RIVAL = 0.75
_NO_SELECTOR = (
    "the stored items are on the page, but no one selector finds just them. Set it by hand"
)


def mend_items(source: Source, scope: Scope, stored: Stored) -> Mend | Doubt | None:
    """For a source with an `item_selector` or a `link_selector`."""
    listing = source.listing or Listing()
    if listing.link_selector:
        return _mend_links(listing, scope, stored)
    return _mend_boxes(source, listing, scope, stored)


def mend_next(
    source: Source, step: Step, page: Page, stored: Stored, visitor: Visitor
) -> Mend | Doubt | None:
    """A page is the next one if it lists stored records that this one does not."""
    old, scope = source.origins[step.origin].pagination.next_selector, scope_of(page, source)
    if not (old and scope and scope.element is not None) or leads_to(old, scope):
        return None
    where = f"sources[{step.origin}].pagination.next_selector"
    here = {record.key for record in _listed(source, scope, stored)}
    if len(here) == len(stored.records):
        return None
    for url, links in list(next_links(scope).items())[:2]:
        following = visitor.listing(url, page.is_public)
        second = None if isinstance(following, Miss) else scope_of(following, source)
        there = {record.key for record in _listed(source, second, stored)} if second else set()
        new = second and there - here and next_selector(links, scope, second)
        if new and second:
            edits = tuple(
                Edit(("sources", index, "pagination"), {"next_selector": new})
                for index, origin in enumerate(source.origins)
                if origin.pagination.next_selector == old
            )
            shown = len(find_boxes(source.listing, second)) if source.listing else 1
            before, after = {"next_selector": old}, {"next_selector": new}
            return Mend(where, before, after, edits, (), len(there), max(shown, len(there)))
    is_only_listing = len(source.origins) == 1 and not source.origins[0].follow
    if (
        is_only_listing
        and "{n}" not in source.origins[0].url
        and 0 < 1.5 * len(here) < len(stored.records)
    ):
        return Doubt(
            where,
            f"it finds no next page, though only {len(here)} of {len(stored.records)} stored "
            "records are on the first, and no link marked as the next leads on. Set it by hand",
        )
    return None


def _listed(source: Source, scope: Scope, stored: Stored) -> list[Record]:
    if source.listing and source.listing.link_selector:
        links = links_of(find_boxes(source.listing, scope))
        urls = set(map(stored.url_of, links))
        return [record for record in stored.records if record.url in urls]
    return list(shown_records(source, scope, stored).values())


def _mend_links(listing: Listing, scope: Scope, stored: Stored) -> Mend | Doubt | None:
    links = page_links(scope, listing.link_prefix)
    known = {url for url in set(links.values()) if stored.has(url)}
    found = set(links_of(find_boxes(listing, scope)))

    def weight(group: Members) -> tuple[int, bool]:
        return len(known.intersection(group.values())), any(texts(scope)[each] for each in group)

    groups = sorted(by_role(links), key=weight, reverse=True)
    groups = [group for group in groups if weight(group)[0]]
    content = [group for group in groups if not is_frame(next(iter(group)))] or groups
    if found and (not content or 2 * len(found & known) > weight(content[0])[0]):
        return None
    if not content:
        reason = (
            "the listing links to none of the stored records. Check its URL; if the items' URLs "
            "have changed, write the config anew with `bylgja new`"
        )
        return Doubt("listing", reason)
    best, count = content[0], weight(content[0])[0]
    urls = set(best.values())
    if count < min(2, len(stored.records)) or count < _SHARE_KNOWN * min(
        len(urls), len(stored.records)
    ):
        reason = f"the evidence is weak: {count} of the {len(urls)} links of its likeliest list"
        return None if found else Doubt("listing", f"{reason} are stored. Set it by hand")
    for rival in content[1:]:
        is_other = not set(rival.values()) <= urls
        if is_other and weight(rival)[0] >= _SHARE_OF_A_RIVAL * count and _stand_apart(best, rival):
            reason = f"two lists tie, with {count} and {weight(rival)[0]} stored links"
            return None if found else Doubt("listing", f"{reason}. Pick one by hand")
    items = _without_strangers(best, scope, known, stored)
    new = _for_links(listing, scope, _with_kin(items, content[1:], known))
    if new is None:
        return Doubt("listing", _NO_SELECTOR)
    now = set(links_of(find_boxes(new, scope)))
    return _listing_mend(listing, new, len(now & known), len(now))


def _without_strangers(links: Members, scope: Scope, known: set[str], stored: Stored) -> Members:
    """A link that is not stored may be a new item, unless it leads where no item ever was."""
    folders = {folder_of(record.url) for record in stored.records}
    is_one_folder = len(folders) == 1 and len(stored.records) > 2
    likely = without_navigation(links, scope)
    return {
        link: url
        for link, url in links.items()
        if url in known or (link in likely and (not is_one_folder or folder_of(url) in folders))
    }


def _stand_apart(one: Members, other: Members) -> bool:
    holder = _holder(one)
    return not all(holder in lineage(element) for element in other)


def _holder(members: Members) -> Element:
    first, *_, last = [*members, next(reversed(members))]
    above = set(lineage(last))
    return next(each for each in lineage(first) if each in above)


def _with_kin(best: Members, others: list[Members], known: set[str]) -> Members:
    """With the stored items that stand among them in boxes of another make."""
    boxes, holder = set(boxes_of(best).values()), _holder(best)
    members, urls = dict(best), set(best.values())
    for group in others:
        for element, url in group.items():
            above = set(lineage(element))
            if url in known and url not in urls and holder in above and not above & boxes:
                members[element] = url
                urls.add(url)
    return members


def _for_links(listing: Listing, scope: Scope, members: Members) -> Listing | None:
    if listing.item_selector:
        return box_listing(members, scope, listing)
    return link_listing(members, scope, listing)


def _mend_boxes(
    source: Source, listing: Listing, scope: Scope, stored: Stored
) -> Mend | Doubt | None:
    shown = shown_records(source, scope, stored)
    found = [box.scope.element for box in find_boxes(listing, scope)]
    count = len({record.key for record in shown.values()})
    held = Counter(box for element in shown for box in set(found).intersection(lineage(element)))
    if found and (count < 2 or 2 * sum(times == 1 for times in held.values()) > count):
        return None
    if count < 2:
        return Doubt("listing", "the page shows none of the stored records. Check its URL")
    boxes = list(dict.fromkeys(boxes_of({e: r.key for e, r in shown.items()}).values()))
    css = find_item_selector(boxes, scope)
    if css is None or css == listing.item_selector:
        return None if css else Doubt("listing", _NO_SELECTOR)
    new = replace(listing, item_selector=css)
    return _listing_mend(listing, new, count, len(find_boxes(new, scope)))


def _listing_mend(old: Listing, new: Listing, reproduced: int, sampled: int) -> Mend | None:
    keys = [k for k in ("item_selector", "link_selector") if getattr(old, k) != getattr(new, k)]
    before, after = ({key: getattr(each, key) for key in keys} for each in (old, new))
    if old.probe_selector and old.probe_selector in before.values():
        before["probe_selector"] = old.probe_selector
        after["probe_selector"] = new.item_selector or new.link_selector
    edits = (Edit(("listing",), after),)
    return Mend("listing", before, after, edits, (), reproduced, sampled) if keys else None
