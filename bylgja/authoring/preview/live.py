"""A preview of today's pages."""

from dataclasses import replace

from bylgja.authoring.preview.pages import Listed, ListingView, Preview, RecordView, Viewer
from bylgja.authoring.visitor import Miss, Visitor
from bylgja.config.source import Source
from bylgja.config.source.field_rules import boxes_are_records
from bylgja.model.errors import UsageError
from bylgja.model.extraction import Entry, Step
from bylgja.model.fetching import Page, Request
from bylgja.model.records import is_filled

RECORDS_SHOWN = 3
_MOST_LISTINGS = 8


def preview_live(source: Source, visitor: Visitor, url: str | None = None) -> Preview:
    """Of the first listing that has items, or of `url`, be that a listing or a detail page."""
    viewer = Viewer(source)
    if url is None and not source.origins:
        raise UsageError(f"{source.name} has no `sources`. Name a page with --url.")
    if url is None:
        listings, listed = descend(viewer, visitor, viewer.extractor.first_steps()[0])
        records = _records(viewer, visitor, listed)
    else:
        listings, records = _at(viewer, visitor, url)
    notes = list(visitor.fetcher.warnings)
    if url is None and len(source.origins) > 1:
        notes.append(f"This is the first of {len(source.origins)} `sources`; --url takes another.")
    if not source.listing and source.origins and source.origins[0].kind.startswith("url"):
        listings = [each for each in listings if each.problem or each.next or each.branches]
    return Preview(
        source.name, tuple(listings), tuple(records), tuple(notes), visitor.fetcher.requests
    )


def descend(
    viewer: Viewer, visitor: Visitor, first: Step
) -> tuple[list[ListingView], list[Listed]]:
    """Down through indexes, to the first page that has items."""
    views: list[ListingView] = []
    steps = [first]
    while steps and len(views) < _MOST_LISTINGS:
        step = steps.pop(0)
        page = visitor.get(step.request)
        if isinstance(page, Miss):
            views.append(ListingView(page.url, problem=page.message))
            if page.is_hopeless:
                break
            continue
        view, read, listed = viewer.listing(step, page)
        views.append(view)
        if listed:
            return views, listed
        steps[:0] = read.branches
        if not (viewer.source.listing or steps) and _is_record_page(viewer.source, step):
            return views[:-1], [Listed(Entry(page.url, page.url, step.meta, is_whole=False))]
    return views, []


def _is_record_page(source: Source, step: Step) -> bool:
    origin = source.origins[step.origin]
    is_last = origin.kind.startswith("url") and step.depth == len(origin.follow)
    return is_last and step.request.method == "GET"


def _records(viewer: Viewer, visitor: Visitor, listed: list[Listed]) -> list[RecordView]:
    records = []
    for each in listed[:RECORDS_SHOWN]:
        entry = each.entry
        page = None
        if entry.link and not entry.is_whole:
            page = visitor.detail(entry.link, entry.is_public)
        if isinstance(page, Miss):
            records.append(RecordView(page.url, {}, page.message))
            if page.is_hopeless:
                break
        else:
            records.append(viewer.record(each, page))
    return records


def _at(viewer: Viewer, visitor: Visitor, url: str) -> tuple[list[ListingView], list[RecordView]]:
    source, starts = viewer.source, viewer.extractor.first_steps()
    for start in starts:
        if start.request.url == url:
            listings, listed = descend(viewer, visitor, start)
            return listings, _records(viewer, visitor, listed)
    # As a detail page, so that `auto` does not start a browser for want of the listing's links.
    page = visitor.detail(url, from_public=False)
    if isinstance(page, Miss):
        return [], [RecordView(page.url, {}, page.message)]
    record = viewer.record(Listed(Entry(url, url, {}, is_whole=False)), page)
    record = replace(record, fields={n: record.fields[n] for n in source.page_names})
    step = _as_listing(viewer, starts, page, url)
    filled = sum(is_filled(each.value) and not each.why for each in record.fields.values())
    has_details = source.page_names and not boxes_are_records(source)
    is_start = any(_address(url) == _address(each.request.url) for each in starts)
    looks_like_detail = has_details and 2 * filled > len(record.fields)
    if step and (
        not looks_like_detail or (is_start and "?" in url and filled < len(record.fields))
    ):
        view, read, listed = viewer.listing(step, page)
        if not listed and read.branches:
            views, listed = descend(viewer, visitor, read.branches[0])
            return [view, *views], _records(viewer, visitor, listed)
        return [view], _records(viewer, visitor, listed)
    if not has_details and starts:
        return [viewer.listing(replace(starts[0], request=Request(url)), page)[0]], []
    if record.problem and set(source.key) - set(source.page_names):
        record = replace(record, problem=None if "key field" in record.problem else record.problem)
    return [], [record]


def _as_listing(viewer: Viewer, starts: list[Step], page: Page, url: str) -> Step | None:
    """The step at which the page shows items or leads to some, if there is one."""
    for start in sorted(starts, key=lambda each: _address(each.request.url) != _address(url))[:20]:
        origin = viewer.source.origins[start.origin]
        if origin.kind.startswith("url") and not viewer.source.listing:
            continue
        for depth in range(len(origin.follow), -1, -1):
            step = replace(start, request=Request(url, "listing"), depth=depth)
            step = replace(step, number=_page_number(viewer.source, step, url))
            if viewer.listing(step, page)[0].problem is None:
                return step
    return None


def _page_number(source: Source, step: Step, url: str) -> int:
    origin = source.origins[step.origin]
    before, _, after = origin.url.partition("{n}")
    value = url.removeprefix(before).removesuffix(after)
    if not (value.isdecimal() and len(value) < 10 and origin.pagination.step):
        return 0
    return max(0, (int(value) - origin.pagination.start) // origin.pagination.step)


def _address(url: str) -> str:
    return url.partition("?")[0]
