"""Mends the selectors that find a listing's items and its next page."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from bylgja.authoring import lists, paging
from bylgja.authoring.findings import Doubt, Mend
from bylgja.authoring.jsontext import Edit
from bylgja.authoring.lists import Members
from bylgja.authoring.matches import attributes, texts
from bylgja.authoring.stored import Stored
from bylgja.authoring.survey import folder_of, is_frame, lineage
from bylgja.authoring.visitor import Miss, Visitor, scope_of
from bylgja.config.source import Listing, Source
from bylgja.extract.document import Scope
from bylgja.extract.html.tree import Element
from bylgja.extract.jsondata import as_text
from bylgja.model.extraction import Step
from bylgja.model.fetching import Page
from bylgja.model.records import Record, is_filled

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
    if not (old and scope and scope.element is not None) or paging.leads_to(old, scope):
        return None
    where = f"sources[{step.origin}].pagination.next_selector"
    here = {record.key for record in _listed(source, scope, stored)}
    if len(here) == len(stored.records):
        return None
    for url, links in list(paging.next_links(scope).items())[:2]:
        following = visitor.listing(url, page.is_public)
        second = None if isinstance(following, Miss) else scope_of(following, source)
        there = {record.key for record in _listed(source, second, stored)} if second else set()
        new = second and there - here and paging.next_selector(links, scope, second)
        if new and second:
            edits = tuple(
                Edit(("sources", index, "pagination"), {"next_selector": new})
                for index, origin in enumerate(source.origins)
                if origin.pagination.next_selector == old
            )
            shown = len(lists.find_boxes(source.listing, second)) if source.listing else 1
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


def shown_records(source: Source, scope: Scope, stored: Stored) -> dict[Element, Record]:
    """The elements of one list that each show the value by which a stored record can be told."""
    best: dict[Element, Record] = {}
    for by_text in _identities(source, stored):
        found = {}
        for element, text in texts(scope).items():
            said = (text, *(value for _, value in attributes(element)))
            if known := next((each for each in said if each in by_text), None):
                found[element] = known
        for group in lists.by_role(found):
            if len(set(group.values())) > len({record.key for record in best.values()}):
                best = {element: by_text[text] for element, text in group.items()}
    return best


def _identities(source: Source, stored: Stored) -> Iterator[dict[str, Record]]:
    """For each field that mostly differs between records: the records by its text."""
    for name in dict.fromkeys((*source.key, *source.field_names)):
        values = [(r, r.values.get(name)) for r in stored.records if is_filled(r.values.get(name))]
        spelled = [(record, as_text(value)) for record, value in values]
        counts = Counter(text for _, text in spelled)
        is_text = name in source.key or all(isinstance(value, str) for _, value in values)
        if is_text and len(counts) >= 0.8 * len(stored.records):
            yield {text: record for record, text in spelled if counts[text] == 1}


def _listed(source: Source, scope: Scope, stored: Stored) -> list[Record]:
    if source.listing and source.listing.link_selector:
        links = lists.links_of(lists.find_boxes(source.listing, scope))
        urls = set(map(stored.url_of, links))
        return [record for record in stored.records if record.url in urls]
    return list(shown_records(source, scope, stored).values())


def _mend_links(listing: Listing, scope: Scope, stored: Stored) -> Mend | Doubt | None:
    links = lists.page_links(scope, listing.link_prefix)
    known = {url for url in set(links.values()) if stored.has(url)}
    found = set(lists.links_of(lists.find_boxes(listing, scope)))

    def weight(group: Members) -> tuple[int, bool]:
        return len(known.intersection(group.values())), any(texts(scope)[each] for each in group)

    groups = sorted(lists.by_role(links), key=weight, reverse=True)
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
    now = set(lists.links_of(lists.find_boxes(new, scope)))
    return _listing_mend(listing, new, len(now & known), len(now))


def _without_strangers(links: Members, scope: Scope, known: set[str], stored: Stored) -> Members:
    """A link that is not stored may be a new item, unless it leads where no item ever was."""
    folders = {folder_of(record.url) for record in stored.records}
    is_one_folder = len(folders) == 1 and len(stored.records) > 2
    likely = paging.without_navigation(links, scope)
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
    boxes, holder = set(lists.boxes_of(best).values()), _holder(best)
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
        return lists.box_listing(members, scope, listing)
    return lists.link_listing(members, scope, listing)


def _mend_boxes(
    source: Source, listing: Listing, scope: Scope, stored: Stored
) -> Mend | Doubt | None:
    shown = shown_records(source, scope, stored)
    found = [box.scope.element for box in lists.find_boxes(listing, scope)]
    count = len({record.key for record in shown.values()})
    held = Counter(box for element in shown for box in set(found).intersection(lineage(element)))
    if found and (count < 2 or 2 * sum(times == 1 for times in held.values()) > count):
        return None
    if count < 2:
        return Doubt("listing", "the page shows none of the stored records. Check its URL")
    boxes = list(dict.fromkeys(lists.boxes_of({e: r.key for e, r in shown.items()}).values()))
    css = lists.item_selector(boxes, scope)
    if css is None or css == listing.item_selector:
        return None if css else Doubt("listing", _NO_SELECTOR)
    new = replace(listing, item_selector=css)
    return _listing_mend(listing, new, count, len(lists.find_boxes(new, scope)))


def _listing_mend(old: Listing, new: Listing, reproduced: int, sampled: int) -> Mend | None:
    keys = [k for k in ("item_selector", "link_selector") if getattr(old, k) != getattr(new, k)]
    before, after = ({key: getattr(each, key) for key in keys} for each in (old, new))
    if old.probe_selector and old.probe_selector in before.values():
        before["probe_selector"] = old.probe_selector
        after["probe_selector"] = new.item_selector or new.link_selector
    edits = (Edit(("listing",), after),)
    return Mend("listing", before, after, edits, (), reproduced, sampled) if keys else None
