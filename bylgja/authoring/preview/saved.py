"""A preview of the saved pages, beside what is stored. It makes no request."""

from collections.abc import Iterator
from dataclasses import replace

from bylgja.authoring.preview.pages import Listed, ListingView, Preview, RecordView, Viewer
from bylgja.authoring.stored import Stored
from bylgja.config.source import Source
from bylgja.model.errors import BylgjaError
from bylgja.model.extraction import Entry, Step
from bylgja.model.fetching import Page
from bylgja.model.records import Record, Value, is_filled
from bylgja.store.pages import MOST_BYTES, Pages

_BOXES_A_PAGE = 5


def preview_saved(source: Source, pages: Pages, stored: Stored) -> Preview:
    """Raises BylgjaError if no page is saved."""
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
    viewer = Viewer(source)
    listings: list[ListingView] = []
    records: list[RecordView] = []
    relisted: dict[str, list[Listed]] = {}
    for file, each in saved.items():
        if isinstance(each.about, Step) and _still_fits(each.about, source):
            view, _, listed = viewer.listing(_under_today(each.about, source), each.page)
            listings.append(replace(view, file=str(file)))
            boxes = [one for one in listed if one.entry.is_whole][:_BOXES_A_PAGE]
            records += (_compared(viewer, one, None, str(file), stored) for one in boxes)
            for one in listed if each.role == "listing" else ():
                relisted.setdefault(one.entry.link or "", []).append(one)
    for file, each in saved.items():
        if isinstance(each.about, Entry):
            fresh = relisted.get(each.about.link or "", [])
            listed_as = fresh[0] if len(fresh) == 1 else Listed(_trimmed(each.about, source))
            records.append(_compared(viewer, listed_as, each.page, str(file), stored))
    notes = [f"{file} was cut at {MOST_BYTES:,} bytes." for file, e in saved.items() if e.is_cut]
    return Preview(source.name, tuple(listings), tuple(records), tuple(notes))


def _still_fits(step: Step, source: Source) -> bool:
    return step.origin < len(source.origins)


def _under_today(step: Step, source: Source) -> Step:
    kept = {name: value for name, value in step.meta.items() if name in source.listing_names}
    return replace(step, meta={**kept, **source.origins[step.origin].meta})


def _trimmed(entry: Entry, source: Source) -> Entry:
    values = {name: value for name, value in entry.values.items() if name in source.listing_names}
    return replace(entry, values=values)


def _compared(
    viewer: Viewer, listed: Listed, page: Page | None, file: str, stored: Stored
) -> RecordView:
    view = replace(viewer.record(listed, page), file=file)
    values = {name: each.value for name, each in view.fields.items() if not name.startswith("_")}
    record = stored.find(listed.entry.link, values)
    return replace(view, differences=dict(_differences(record, values)) if record else None)


def _differences(
    record: Record, values: dict[str, Value]
) -> Iterator[tuple[str, dict[str, Value]]]:
    for name in {**values, **record.values}:
        old, new = record.values.get(name), values.get(name)
        if old != new and (is_filled(old) or is_filled(new)):
            yield name, {"old": old, "new": new}
