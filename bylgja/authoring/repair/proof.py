"""Tries a repaired config on stored records that the search for it did not see."""

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import islice

from bylgja.authoring.analysis.values import is_same
from bylgja.authoring.inputs import SiteClient, StoredRecords, scope_of
from bylgja.authoring.preview.pages import lenient
from bylgja.authoring.repair.churn import Churn, looks_misread
from bylgja.authoring.repair.files import listing_page
from bylgja.authoring.repair.outcomes import SHARE, Proposal
from bylgja.authoring.repair.sampling import Case, alternating, box_cases, case_of
from bylgja.config.source import Source
from bylgja.extract.extractor import Extractor
from bylgja.extract.jsondata import as_text
from bylgja.extract.listing.boxes import Box
from bylgja.model.extraction import Entry, Item, ListingPage, Reading
from bylgja.model.fetching import Page
from bylgja.model.records import Record, Value, Values, is_filled
from bylgja.model.text import count_of, shorten

_LEAST_RECORDS = 3
_USUAL_RECORDS, _MOST_RECORDS = 10, 20
_MOST_LISTINGS = 4


class Proof:
    """Withholds every third record from the search: of those that failed, and of each shape."""

    def __init__(
        self, stored: StoredRecords, failed_urls: Set[str], churn: Churn, is_partial: bool
    ) -> None:
        self._is_partial = is_partial  # The last run could still read some of the pages.
        self._stored, self._failed_urls, self._churn = stored, failed_urls, churn
        ordered = sorted(stored.records, key=lambda r: (r.url not in failed_urls, sorted(r.filled)))
        self._records = ordered[2::3]
        self._counterexample: Record | None = None

    @property
    def withheld(self) -> Set[str]:
        return {record.key for record in self._records}

    def disclose(self) -> Record | None:
        """Return the record that disproved the last repair, if any, and stop withholding it."""
        record, self._counterexample = self._counterexample, None
        self._records = [each for each in self._records if each is not record]
        return record

    def disproof(
        self,
        source: Source,
        proposals: Sequence[Proposal],
        client: SiteClient,
        past: tuple[Sequence[Case], Sequence[Case]],
    ) -> str | None:
        """Return why the repaired source cannot be trusted, or None if it gives the stored values.

        A few values may differ, if each looks like a real change. The records that the search saw
        are judged too, but confirm nothing. `past` is as `past_cases` returns it.
        """
        repaired = {name for proposal in proposals for name in proposal.names}
        if any(name.startswith("_") for name in repaired):
            repaired |= {each.name for each in source.fields_by_route.values() if each.expression}
        repaired &= set(source.field_names)
        site = _Site(source, self._stored, client)
        if site.known_share < SHARE:
            return "most of the items that the repaired listing finds are not stored"
        withheld = self.withheld
        seen = [r for r in self._stored.records if r.key not in withheld and site.has_read(r)]
        tally = _Tally(source, repaired, self._stored, past)
        for record, is_withheld in self._to_try(site, tally, seen):
            shown = site.show(record)
            if shown and (fault := tally.add(shown, is_withheld, record.url in self._failed_urls)):
                self._counterexample = record
                return fault
        if self._is_partial and (name := tally.unseen_in_new_design()):
            return f"none of the redesigned pages that it tried shows the field {name}"
        return tally.weakness(self._churn)

    def _to_try(
        self, site: "_Site", tally: "_Tally", seen: Sequence[Record]
    ) -> Iterator[tuple[Record, bool]]:
        """After the usual number of withheld records, yield those that a rare field still needs."""
        yield from ((record, False) for record in seen)
        usable = [record for record in self._records if site.can_show(record)]
        tried = 0
        for record in alternating(usable, self._failed_urls):
            if tried < _USUAL_RECORDS or (tried < _MOST_RECORDS and tally.needs(record)):
                tried += 1
                yield record, True


@dataclass(frozen=True, slots=True)
class _Shown:
    """A stored record as the site shows it today."""

    record: Record
    values: Values
    box: Case | None
    page: Case | None
    is_listed: bool


class _Site:
    """Reads the first pages of the listing, and the records' own pages, with the new config."""

    def __init__(self, source: Source, stored: StoredRecords, client: SiteClient) -> None:
        self._source, self._client = source, client
        self._extractor = Extractor(lenient(source))
        self._boxes: dict[str, Case] = {}
        entries: list[Entry] = []
        steps = self._extractor.first_steps()[:1] if source.listing else []
        for step in islice(steps, _MOST_LISTINGS):
            page = listing_page(source, step, client)
            listed = self._extractor.read_listing(step, page) if isinstance(page, Page) else None
            if isinstance(page, Page) and isinstance(listed, ListingPage):
                entries += listed.entries
                self._boxes |= {c.record.key: c for c in box_cases(source, step, page, stored)}
                onward = [listed.next] if listed.next and listed.entries else []
                steps += listed.branches[:1] or onward
        known = [(record, e) for e in entries if (record := stored.find(e.link, e.values))]
        self._entries = {record.key: entry for record, entry in known}
        self.known_share = len(known) / len(entries) if entries else 1

    def can_show(self, record: Record) -> bool:
        has_page = record.has_page or not self._source.listing
        return record.key in self._entries or (has_page and bool(self._source.page_names))

    def has_read(self, record: Record) -> bool:
        """Return whether showing the record takes no further request."""
        url = self._page_url(record)
        return self.can_show(record) and (not url or self._client.has(url, record.is_public))

    def show(self, record: Record) -> _Shown | None:
        """Return None if its page is gone or cannot be read, which says nothing of the repair."""
        entry, box = self._entries.get(record.key), self._boxes.get(record.key)
        if not (url := self._page_url(record)):
            return _Shown(record, self._entries[record.key].values, box, None, is_listed=True)
        page = self._client.detail(url, record.is_public)
        if not (isinstance(page, Page) and (scope := scope_of(page, self._source))):
            return None
        values = page_values(self._extractor, self._source, record, page, entry)
        return _Shown(record, values, box, case_of(record, Box(scope), page), entry is not None)

    def _page_url(self, record: Record) -> str | None:
        entry = self._entries.get(record.key)
        if entry and (entry.is_whole or not self._source.page_names):
            return None
        return entry.link if entry and entry.link else record.url


class _Tally:
    """Compares today's values with the stored ones, and counts the outcomes for each field."""

    def __init__(
        self,
        source: Source,
        repaired: Set[str],
        stored: StoredRecords,
        past: tuple[Sequence[Case], Sequence[Case]],
    ) -> None:
        self._source, self._repaired, self._past = source, repaired, past
        self._rules = {each.name: each for each in (*source.listing_fields, *source.fields)}
        self._names = [n for n in source.field_names if n in self._rules or n in repaired]
        filled = Counter(name for record in stored.records for name in record.filled)
        self._always_filled = {n for n, count in filled.items() if count == len(stored.records)}
        # A field that few records have cannot be confirmed as often.
        self._wanted = {n: max(1, min(_LEAST_RECORDS, filled[n] // 6)) for n in repaired}
        self._wanted |= dict.fromkeys(repaired & self._always_filled, _LEAST_RECORDS)
        self._compared: Counter[str] = Counter()
        self._changed: Counter[str] = Counter()
        self._confirmed: Counter[str] = Counter()
        self._withheld = 0
        self._unseen = {name for name in source.page_names if filled[name]}  # on a failed page
        self._failed: Counter[bool] = Counter()  # records that had failed, by whether withheld

    def needs(self, record: Record) -> bool:
        return any(self._confirmed[n] < self._wanted[n] for n in record.filled & self._repaired)

    def add(self, shown: _Shown, is_withheld: bool, has_failed: bool) -> str | None:
        """Count a record. Return the fault, if one of its values is lost or misread."""
        record = shown.record
        self._withheld += is_withheld
        self._failed[is_withheld] += has_failed
        for name in self._names:
            if not (shown.is_listed or name in self._source.page_names):
                continue
            value, stored = shown.values.get(name), record.values.get(name)
            self._compared[name] += 1
            if has_failed and is_filled(value):
                self._unseen.discard(name)
            if value == stored or not (is_filled(value) or name in record.filled):
                self._confirmed[name] += is_withheld and name in record.filled
            elif name in self._repaired or not is_filled(value):
                self._changed[name] += 1
                if self._is_fault(name, value, shown):
                    new, old = (shorten(as_text(each), 60) for each in (value, stored))
                    return f"at {record.url} it reads {name} as {new!r}, but {old!r} is stored"
        return None

    def _is_fault(self, name: str, value: Value, shown: _Shown) -> bool:
        if not is_filled(value) and name in self._always_filled:
            return True
        is_on_page = bool(shown.page) and name in self._source.page_names
        case = shown.page if is_on_page else shown.box
        rule = self._rules.get(name)
        return bool(rule and case and looks_misread(rule, value, case, self._past[is_on_page]))

    def unseen_in_new_design(self) -> str | None:
        """Return a rare field that a new template, which broke most fields, may lose unnoticed."""
        is_new_template = self._failed.total() and 2 * len(self._repaired) > len(self._names)
        return (
            min(self._unseen.intersection(self._names), default=None) if is_new_template else None
        )

    def weakness(self, churn: Churn) -> str | None:
        if self._withheld < _LEAST_RECORDS:
            return f"it could be tried on only {count_of(self._withheld, 'other record')}"
        if self._failed[False] and not self._failed[True]:
            return "too few pages have failed to try it on one that it was not derived from"
        for name in self._names:
            changed, compared = self._changed[name], self._compared[name]
            if changed > churn.most_changed(name, compared):
                return f"{name} differs in {changed} of {compared} records, more than is usual"
            if (count := self._confirmed[name]) < self._wanted.get(name, 0):
                return f"{name} is confirmed by only {count_of(count, 'other record')}"
        return None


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
