"""The `preview` command: tries a config on live or saved pages, and stores nothing."""

from dataclasses import replace
from itertools import chain

from bylgja.authoring.inputs import PageError, SiteClient, StoredRecords, open_client
from bylgja.authoring.preview import further
from bylgja.authoring.preview.pages import ListedEntry, ListingView, Preview, Previewer, RecordView
from bylgja.config.source import Source
from bylgja.config.source.request_rules import url_fault
from bylgja.config.workspace import Workspace
from bylgja.crawl.sources import checked_source
from bylgja.model.errors import BylgjaError, UsageError
from bylgja.model.estimates import Estimate
from bylgja.model.extraction import Entry, Step
from bylgja.model.fetching import Page, Request
from bylgja.model.files import format_named
from bylgja.model.records import is_filled
from bylgja.model.steady import without_volatile
from bylgja.model.urls import canonical, resolve
from bylgja.store.pages import MOST_BYTES, Pages

RECORDS_SHOWN = 3
_MOST_LISTINGS = 8
_BOXES_PER_PAGE = 5

_Views = tuple[list[ListingView], list[RecordView]]


def preview(
    workspace: Workspace, name: str, url: str | None = None, from_saved: bool = False
) -> Preview:
    """Preview a source. A page that fails is reported in the result, not raised.

    `url` must be on one of the source's hosts or in the library.
    """
    if url is not None and from_saved:
        raise UsageError("--url fetches a page, and --saved does not. Give only one of them.")
    if url is not None and (fault := url_fault(url)):
        raise UsageError(f"--url: {fault}")
    source = checked_source(workspace, name)
    if from_saved:
        return preview_saved(source, Pages(workspace, name), StoredRecords(workspace, source))
    url = url and resolve(url)
    with open_client(workspace, source, [canonical(url)] if url else []) as client:
        return preview_live(source, client, url)


def preview_live(source: Source, client: SiteClient, url: str | None = None) -> Preview:
    """Preview the first listing that has items, or `url`, which may be a detail page."""
    previewer = Previewer(source, client.fetcher.fetch)
    if url is None and not source.origins:
        raise UsageError(f"{source.name} has no `sources`. Name a page with --url.")
    if url is None:
        starts = [step for step in previewer.extractor.first_steps() if step.origin == 0]
        listings, records = _from_step(previewer, client, *starts[:_MOST_LISTINGS])
    else:
        listings, records = _preview_url(previewer, client, url)
    notes = [*client.fetcher.warnings, *chain(*previewer.file_notes.values())]
    if url is None and (count := source.origins[0].combination_count) > 1:
        notes.append(f"`each` gives {count:,} combinations. This is the first that has items.")
    if url is None and len(source.origins) > 1:
        notes.append(f"This is the first of {len(source.origins)} `sources`; --url takes another.")
    has_items = source.listing or previewer.file_notes
    if not has_items and source.origins and source.origins[0].kind.startswith("url"):
        listings = [each for each in listings if each.problem or each.next or each.branches]
    return Preview(
        source.name, tuple(listings), tuple(records), tuple(notes), client.fetcher.requests
    )


def descend(
    previewer: Previewer, client: SiteClient, *starts: Step
) -> tuple[list[ListingView], list[ListedEntry]]:
    """Follow index pages until a page has items. Return the pages seen, and those items."""
    views: list[ListingView] = []
    steps = list(starts)
    while steps and len(views) < _MOST_LISTINGS:
        step = steps.pop(0)
        page = client.get(step.request)
        if isinstance(page, PageError):
            views.append(ListingView(page.url, problem=page.message))
            if page.is_fatal:
                break
            continue
        view, read, listed = previewer.listing(step, page)
        views.append(view)
        if listed:
            return views, listed
        steps[:0] = read.branches
        has_items = previewer.source.listing or previewer.file_notes
        is_alone = all(other.combination != step.combination for other in steps)
        if not has_items and is_alone and _is_record_page(previewer.source, step):
            return views[:-1], [ListedEntry(Entry(page.url, page.url, step.meta, is_whole=False))]
    return views, []


def _is_record_page(source: Source, step: Step) -> bool:
    origin = source.origins[step.origin]
    is_last = origin.kind.startswith("url") and step.depth == len(origin.follow)
    return is_last and step.request.method == "GET"


def _from_step(previewer: Previewer, client: SiteClient, *steps: Step) -> _Views:
    listings, listed = descend(previewer, client, *steps)
    return listings, _records(previewer, client, listed)


def _records(
    previewer: Previewer, client: SiteClient, listed: list[ListedEntry]
) -> list[RecordView]:
    records = []
    passes = previewer.further.passes if previewer.further else lambda _: True
    # The items that the filter leaves out are shown only if there are too few others.
    for each in sorted(listed, key=lambda each: not passes(each.entry))[:RECORDS_SHOWN]:
        entry = each.entry
        page = None
        if entry.link and not entry.is_whole and passes(entry):
            page = client.detail(entry.link, entry.is_public)
        if isinstance(page, PageError):
            records.append(RecordView(page.url, {}, page.message))
            if page.is_fatal:
                break
        else:
            records.append(previewer.record(each, page))
    return records


def _preview_url(previewer: Previewer, client: SiteClient, url: str) -> _Views:
    source, starts = previewer.source, previewer.extractor.first_steps()
    for start in starts:
        if start.request.url == url:
            return _from_step(previewer, client, start)
    if starts and previewer.extractor.reads_json and format_named(url) not in (None, "pdf"):
        request, depth = Request(url, "file", file_rule="if_named"), len(source.origins[0].follow)
        return _from_step(previewer, client, replace(starts[0], request=request, depth=depth))
    # Fetch it as a detail page, or `auto` would start a browser because no item links are found.
    page = client.detail(url, from_public=False)
    if isinstance(page, PageError):
        return [], [RecordView(page.url, {}, page.message)]
    record = previewer.record(ListedEntry(Entry(url, url, {}, is_whole=False)), page)
    record = replace(
        record, fields={n: record.fields[n] for n in source.page_names if n in record.fields}
    )
    step = _as_listing(previewer, starts, page, url)
    filled = sum(is_filled(each.value) and not each.why for each in record.fields.values())
    has_details = source.page_names and not source.boxes_are_records
    is_start = any(_is_same_path(each, url) for each in starts)
    looks_like_detail = has_details and 2 * filled > len(record.fields)
    looks_like_later_page = is_start and "?" in url and filled < len(record.fields)
    if step and (not looks_like_detail or looks_like_later_page):
        view, read, listed = previewer.listing(step, page)
        if not listed and read.branches:
            views, records = _from_step(previewer, client, read.branches[0])
            return [view, *views], records
        return [view], _records(previewer, client, listed)
    if not has_details and starts:
        return [previewer.listing(replace(starts[0], request=Request(url)), page)[0]], []
    if "key field" in (record.problem or "") and set(source.key) - set(source.page_names):
        record = replace(record, problem=None)  # the key comes from the listing, which was not read
    return [], [record]


def _as_listing(previewer: Previewer, starts: list[Step], page: Page, url: str) -> Step | None:
    """Return the crawl step at which this page lists items or further listings, if any."""
    ranked = sorted(starts, key=lambda each: not _is_same_path(each, url))
    for start in ranked[:20]:
        origin = previewer.source.origins[start.origin]
        if origin.kind.startswith("url") and not previewer.source.listing:
            continue
        for depth in range(len(origin.follow), -1, -1):
            step = replace(start, request=Request(url, "listing"), depth=depth, inputs=None)
            step = replace(step, number=_page_number(previewer.source, step, url))
            if previewer.listing(step, page)[0].problem is None:
                return step
    return None


def _page_number(source: Source, step: Step, url: str) -> int:
    origin = source.origins[step.origin]
    before, _, after = origin.url.partition("{n}")
    value = url.removeprefix(before).removesuffix(after)
    if not (value.isdecimal() and len(value) < 10 and origin.pagination.step):
        return 0
    return max(0, (int(value) - origin.pagination.start) // origin.pagination.step)


def _is_same_path(step: Step, url: str) -> bool:
    return step.request.url.partition("?")[0] == url.partition("?")[0]


def preview_saved(source: Source, pages: Pages, stored: StoredRecords) -> Preview:
    """Compare the saved pages with the stored records. Raise BylgjaError if none is saved."""
    failed = pages.load("failed")
    last_run = list(failed.values())[-1].run_id if failed else None
    saved = {
        **pages.load("listing"),
        **pages.load("good"),
        **{file: each for file, each in failed.items() if each.run_id == last_run},
    }
    if not saved:
        raise BylgjaError(
            f"No page of {source.name} is saved yet. Each run saves a few: crawl it with "
            f"`bylgja crawl --source {source.name}`, or leave out --saved."
        )
    previewer = Previewer(source, further.from_saved(source, pages))
    listings: list[ListingView] = []
    records: list[RecordView] = []
    relisted: dict[str, list[ListedEntry]] = {}
    for file, each in saved.items():
        if isinstance(each.about, Step) and each.about.origin < len(source.origins):
            view, _, listed = previewer.listing(_with_current_meta(each.about, source), each.page)
            listings.append(replace(view, file=str(file)))
            boxes = [one for one in listed if one.entry.is_whole][:_BOXES_PER_PAGE]
            records += (_compared(previewer, one, None, str(file), stored) for one in boxes)
            for one in listed if each.role == "listing" else ():
                relisted.setdefault(one.entry.link or "", []).append(one)
    for file, each in saved.items():
        if isinstance(each.about, Entry):
            fresh = relisted.get(each.about.link or "", [])
            listed_as = fresh[0] if len(fresh) == 1 else ListedEntry(_trimmed(each.about, source))
            records.append(_compared(previewer, listed_as, each.page, str(file), stored))
    notes = [f"{file} was cut at {MOST_BYTES:,} bytes." for file, e in saved.items() if e.is_cut]
    return Preview(source.name, tuple(listings), tuple(records), tuple(notes))


def _with_current_meta(step: Step, source: Source) -> Step:
    kept = {name: value for name, value in step.meta.items() if name in source.listing_names}
    return replace(step, meta={**kept, **source.origins[step.origin].meta})


def _trimmed(entry: Entry, source: Source) -> Entry:
    values = {name: value for name, value in entry.values.items() if name in source.listing_names}
    return replace(entry, values=values)


def _compared(
    previewer: Previewer, listed: ListedEntry, page: Page | None, file: str, stored: StoredRecords
) -> RecordView:
    view = replace(previewer.record(listed, page), file=file)
    values = {name: each.value for name, each in view.fields.items() if not name.startswith("_")}
    if previewer.source.transform:
        if not view.made or len(view.made) > 1 or view.unsure:
            return view
        values = {name: value for name, value in view.made[0].items() if not name.startswith("_")}
    record = stored.find(listed.entry.link, values)
    if record is None or view.left_out:
        return view
    differences = {}
    # A page that was saved days ago gives "2 weeks ago" another date today.
    fields = previewer.source.fields_by_route
    dated = {".".join(route) for route, each in fields.items() if each.date_prefer}
    for name in {**values, **record.values}:
        old, new = record.values.get(name), values.get(name)
        if name in view.unsure or (isinstance(new, Estimate) and is_filled(old)):
            continue
        if without_volatile(old, dated, name) != without_volatile(new, dated, name) and (
            is_filled(old) or is_filled(new)
        ):
            differences[name] = {"old": old, "new": new}
    return replace(view, differences=differences)
