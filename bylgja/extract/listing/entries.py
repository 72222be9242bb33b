"""A box's fields, read into an entry."""

import json
from dataclasses import replace
from hashlib import blake2b

from bylgja.config.source import Source
from bylgja.extract.fields.fieldset import FieldSet, Merged
from bylgja.extract.listing.boxes import Box
from bylgja.model.extraction import Entry, Step
from bylgja.model.fetching import Page
from bylgja.model.records import Values, is_filled

_as_json = json.JSONEncoder(sort_keys=True).encode


def read_box(fields: FieldSet, box: Box, earlier: Merged) -> tuple[Merged, bool]:
    """`earlier` with the box's values, and whether any field matched."""
    if fields.is_empty:
        return earlier, False
    reading, has_match = fields.read(box.scope)
    for twin in box.twins:
        if all(map(is_filled, reading.values.values())):
            break
        more = fields.read(twin)[0].values
        values = {n: v if is_filled(v) else more[n] for n, v in reading.values.items()}
        reading = replace(reading, values=values)
    merged = fields.merge(earlier.values, reading)
    return Merged(merged.values, earlier.unconverted + merged.unconverted), has_match


class EntryMaker:
    def __init__(self, source: Source, listing_fields: FieldSet, page_fields: FieldSet) -> None:
        self._listing_fields = listing_fields
        self._page_fields = page_fields
        self._volatile = source.volatile_names
        self._has_box_fields = bool(source.listing and source.listing.fields)

    def make(self, box: Box, step: Step, page: Page, is_whole: bool) -> Entry | None:
        """None for a box that has neither a link of its own nor any field, like a header row."""
        merged, has_match = read_box(self._listing_fields, box, Merged(step.meta, step.unconverted))
        if is_whole:
            merged, has_more = read_box(self._page_fields, box, merged)
            has_match = has_match or has_more
        if not has_match and not (box.link and box.scope.is_box):
            return None
        return Entry(
            link=box.link,
            page_url=page.url,
            values=merged.values,
            is_whole=is_whole,
            text=box.text,
            signal=self._signal(box, merged.values, is_whole),
            is_public=page.is_public or step.request.from_public,
            unconverted=merged.unconverted,
        )

    def _signal(self, box: Box, values: Values, is_whole: bool) -> str:
        steady = {name: value for name, value in values.items() if name not in self._volatile}
        if is_whole:
            steady = {name: value for name, value in steady.items() if not name.startswith("_")}
        has_fields = self._has_box_fields or (is_whole and self._page_fields.reads_page)
        said = "" if has_fields else box.summary()  # `meta` alone never changes with an item
        return blake2b(_as_json([steady, said]).encode(), digest_size=8).hexdigest()
