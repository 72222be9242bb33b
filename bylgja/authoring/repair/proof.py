"""Tries a repaired config on stored records that the search for it did not see."""

from collections.abc import Iterator, Sequence
from itertools import islice

from bylgja.authoring.analysis.candidates import is_same
from bylgja.authoring.inputs import SiteClient, StoredRecords
from bylgja.authoring.preview.pages import lenient
from bylgja.authoring.repair.outcomes import SHARE, Proposal
from bylgja.config.source import Source
from bylgja.extract.extractor import Extractor
from bylgja.extract.jsondata import as_text
from bylgja.model.extraction import Entry, Item, ListingPage, Reading
from bylgja.model.fetching import Page
from bylgja.model.records import Record, Value, Values, is_filled
from bylgja.model.runs import Run
from bylgja.model.text import count_of, shorten

LEAST_RECORDS = 3
_MOST_RECORDS = 8
_MOST_LISTINGS = 4


class Proof:
    """Withholds every third record from the search, except those that the guard named."""

    def __init__(self, stored: StoredRecords, client: SiteClient, last_run: Run | None) -> None:
        self._stored, self._client = stored, client
        suspects = last_run.suspects if last_run else ()
        named = {example.url for suspect in suspects for example in suspect.examples}
        is_shared = len({record.url for record in stored.records}) < len(stored.records)
        self._records = [r for r in stored.records[2::3] if is_shared or r.url not in named]
        self.withheld = frozenset(record.key for record in self._records)

    def disproof(self, source: Source, proposals: Sequence[Proposal]) -> str | None:
        """Return why the repaired source cannot be trusted, or None if it gives the stored values.

        The repaired fields must be exactly as stored. The others may have changed, but not be lost.
        """
        repaired = {name for proposal in proposals for name in proposal.names}
        if any(name.startswith("_") for name in repaired):
            repaired |= {each.name for each in source.fields_by_route.values() if each.expression}
        extractor = Extractor(lenient(source))
        entries = list(self._entries(extractor, source))
        known = [(self._stored.find(e.link, e.values), e) for e in entries]
        if sum(record is not None for record, _ in known) < SHARE * len(known):
            return "most of the items that the repaired listing finds are not stored"
        # The later pages of the listing were not seen by the search either.
        listed = [(r, entry) for r, entry in reversed(known) if r and r.key in self.withheld]
        pairs = listed if entries else [(record, None) for record in self._records]
        further = {each.name for each in source.fields if each.page}
        confirmed = dict.fromkeys(repaired.intersection(source.field_names), 0)
        for record, entry in pairs[:_MOST_RECORDS]:
            if (values := self._values(extractor, source, record, entry)) is None:
                return f"{record.url} cannot be read"
            for name in sorted(record.filled.intersection(source.field_names) - further):
                value, stored = values.get(name), record.values[name]
                if value != stored and (name in repaired or not is_filled(value)):
                    new, old = (shorten(as_text(each), 60) for each in (value, stored))
                    return f"at {record.url} it reads {name} as {new!r}, but {old!r} is stored"
                if name in confirmed:
                    confirmed[name] += 1
        if (count := min([len(pairs), *confirmed.values()])) < LEAST_RECORDS:
            return f"it could be tried on only {count_of(count, 'other record')}"
        return None

    def _entries(self, extractor: Extractor, source: Source) -> Iterator[Entry]:
        steps = extractor.first_steps()[:1] if source.listing else []
        for step in islice(steps, _MOST_LISTINGS):
            page = self._client.get(step.request)
            listed = extractor.read_listing(step, page) if isinstance(page, Page) else None
            if isinstance(listed, ListingPage):
                yield from listed.entries
                onward = [listed.next] if listed.next and listed.entries else []
                steps += listed.branches[:1] or onward

    def _values(
        self, extractor: Extractor, source: Source, record: Record, entry: Entry | None
    ) -> Values | None:
        if entry and (entry.is_whole or not source.page_names):
            return entry.values
        url = entry.link if entry and entry.link else record.url
        page = self._client.detail(url, record.is_public)
        return (
            page_values(extractor, source, record, page, entry) if isinstance(page, Page) else None
        )


def page_values(
    extractor: Extractor, source: Source, record: Record, page: Page, entry: Entry | None = None
) -> Values:
    """Return what a crawl would read for a record. Without its entry, the stored one stands in."""
    listed = {name: v for name, v in record.values.items() if name not in source.page_names}
    entry = entry or Entry(record.url, record.url, listed, is_whole=False)
    reading = extractor.read_detail(page)
    item = extractor.combine(entry, reading) if isinstance(reading, Reading) else None
    if not isinstance(item, Item):
        return {}
    return {**{name: item.values[name] for name in item.filled}, **item.temporary}


def reproduces(value: Value, wanted: Value) -> bool:
    """Compare with a stored value. Most parts of a table or an object suffice: any may change."""
    if is_same(value, wanted):
        return True
    if isinstance(value, dict) and isinstance(wanted, dict):
        return 2 * sum(value.get(label) == cell for label, cell in wanted.items()) >= len(wanted)
    if isinstance(value, list) and isinstance(wanted, list):
        objects = [each for each in wanted if isinstance(each, dict)]
        found = sum(any(reproduces(one, each) for one in value) for each in objects)
        return 2 * found > len(wanted)
    return False
