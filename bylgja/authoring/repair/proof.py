"""Tries a repaired config on stored records that the search for it did not see."""

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import islice

from bylgja.authoring.analysis.values import find_matches
from bylgja.authoring.inputs import SiteClient, StoredRecords, scope_of
from bylgja.authoring.preview.pages import lenient
from bylgja.authoring.repair.choice import Failures, alternating
from bylgja.authoring.repair.churn import Churn, looks_misread
from bylgja.authoring.repair.designs import has_lost_values
from bylgja.authoring.repair.files import listing_page
from bylgja.authoring.repair.outcomes import SHARE, Proposal
from bylgja.authoring.repair.sampling import Case, box_cases, case_of, is_own_page
from bylgja.authoring.repair.verifying import page_values
from bylgja.authoring.repair.ways import plain_ways
from bylgja.config.source import Source
from bylgja.extract.extractor import Extractor
from bylgja.extract.further.plan import as_stored_on_main_page
from bylgja.extract.jsondata import as_text
from bylgja.extract.listing.boxes import Box
from bylgja.model.extraction import Entry, ListingPage
from bylgja.model.fetching import Page
from bylgja.model.records import Record, Value, Values, is_filled
from bylgja.model.text import count_of, shorten

_LEAST_RECORDS = 3
_USUAL_RECORDS, _MOST_RECORDS = 10, 20
_MOST_LISTINGS = 4


class Proof:
    """Withholds every third record from the search: of those that failed, and of each shape."""

    def __init__(
        self, old: Source, stored: StoredRecords, failures: Failures, churn: Churn
    ) -> None:
        self._old = as_stored_on_main_page(old)
        self._stored, self._failures, self._churn = stored, failures, churn
        failed = failures.urls
        ordered = sorted(stored.records, key=lambda r: (r.url not in failed, sorted(r.filled)))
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
        tally = _Tally(self._old, source, repaired, self._stored, past)
        for record, is_withheld in self._to_try(site, tally, seen):
            shown = site.show(record)
            if shown and (fault := tally.add(shown, is_withheld)):
                self._counterexample = record
                return fault
        if self._failures.is_partial and (name := tally.unseen_in_new_design()):
            return f"none of the redesigned pages that it tried shows the field {name}"
        return tally.weakness(self._churn)

    def _to_try(
        self, site: "_Site", tally: "_Tally", seen: Sequence[Record]
    ) -> Iterator[tuple[Record, bool]]:
        """After the usual number of withheld records, yield those that a field still needs.

        A new design may be on few pages. Any page that the search has not read can confirm it.
        """
        yield from ((record, False) for record in seen)
        usable = [record for record in self._records if site.can_show(record)]
        tried, withheld = 0, self.withheld
        for record in alternating(usable, self._failures.urls):
            if tried < _USUAL_RECORDS or (tried < _MOST_RECORDS and tally.needs(record)):
                tried += 1
                yield record, True
        others = (r for r in self._stored.records if r.key not in withheld and site.can_show(r))
        for record in (each for each in others if not site.has_read(each)):
            if tried < _MOST_RECORDS and record.filled & tally.unproven():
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
        case = case_of(record, Box(scope), page)
        if page.url != url and not is_own_page(case, self._source):
            return None
        values = page_values(self._extractor, self._source, record, page, entry)
        return _Shown(record, values, box, case, entry is not None)

    def _page_url(self, record: Record) -> str | None:
        entry = self._entries.get(record.key)
        if entry and (entry.is_whole or not self._source.page_names):
            return None
        return entry.link if entry and entry.link else record.url


class _Tally:
    """Compares today's values with the stored ones, and counts the outcomes for each field."""

    def __init__(
        self,
        old: Source,
        source: Source,
        repaired: Set[str],
        stored: StoredRecords,
        past: tuple[Sequence[Case], Sequence[Case]],
    ) -> None:
        self._source, self._repaired, self._past = source, repaired, past
        self._rules = {each.name: each for each in (*source.listing_fields, *source.fields)}
        self._old_rules = {each.name: each for each in (*old.listing_fields, *old.fields)}
        known = {*self._rules, *source.page_names, *repaired}
        self._names = [name for name in source.field_names if name in known]
        self._old, self._old_extractor = old, Extractor(lenient(old))
        filled = Counter(name for record in stored.records for name in record.filled)
        self._always_filled = {n for n, count in filled.items() if count == len(stored.records)}
        # A field that few records have cannot be confirmed as often.
        self._wanted = {n: max(1, min(_LEAST_RECORDS, filled[n] // 6)) for n in repaired}
        self._wanted |= dict.fromkeys(repaired & self._always_filled, _LEAST_RECORDS)
        self._compared: Counter[str] = Counter()
        self._changed: Counter[str] = Counter()
        self._confirmed: Counter[str] = Counter()
        self._withheld = 0
        self._unseen = {name for name in source.page_names if filled[name]}  # in a new design
        self._has_new_design = False
        # The pages on which the repair changes what a field reads, by the field, whether the
        # search was kept from the page, and whether the value is confirmed.
        self._mended: Counter[tuple[str, bool, bool]] = Counter()

    def needs(self, record: Record) -> bool:
        names = record.filled & self._repaired
        return any(self._confirmed[n] < self._wanted[n] or n in self.unproven() for n in names)

    def unproven(self) -> set[str]:
        """Return the fields that no withheld page confirms where the repair makes a difference."""
        return {name for name, *_ in self._mended if not self._mended[name, True, True]}

    def add(self, shown: _Shown, is_withheld: bool) -> str | None:
        """Count a record. Return the fault, if one of its values is lost or misread."""
        record = shown.record
        self._withheld += is_withheld
        mended = self._read_differently(shown)
        has_failed = bool(mended and shown.page and has_lost_values(self._old, shown.page))
        self._has_new_design |= has_failed
        for name in self._names:
            if not (shown.is_listed or name in self._source.page_names):
                continue
            value, stored = shown.values.get(name), record.values.get(name)
            self._compared[name] += 1
            if has_failed and is_filled(value):
                self._unseen.discard(name)
            is_confirmed = value == stored or not (is_filled(value) or name in record.filled)
            if is_confirmed:
                self._confirmed[name] += is_withheld and name in record.filled
            elif name in self._repaired or not is_filled(value):
                is_confirmed = self._is_listed_so(name, value, shown)
                if self._is_fault(name, value, shown, is_confirmed):
                    new, old = (shorten(as_text(each), 60) for each in (value, stored))
                    return f"at {record.url} it reads {name} as {new!r}, but {old!r} is stored"
                is_read_as_before = shown.page and name in self._source.page_names
                is_read_as_before = is_read_as_before and is_filled(value) and name not in mended
                self._changed[name] += not (is_confirmed or is_read_as_before)
            if name in mended:
                self._mended[name, is_withheld, is_confirmed] += 1
        return None

    def _read_differently(self, shown: _Shown) -> set[str]:
        """Return the repaired fields with a stored value that the old config reads differently."""
        if not (shown.page and shown.page.page):
            return set()
        before = page_values(self._old_extractor, self._old, shown.record, shown.page.page)
        names = shown.record.filled.intersection(self._repaired, self._source.page_names)
        return {name for name in names if before.get(name) != shown.values.get(name)}

    def _is_listed_so(self, name: str, value: Value, shown: _Shown) -> bool:
        """Return whether the item's box shows the new value in place of the stored one."""
        rule, box = self._rules.get(name), shown.box
        if not (rule and box and shown.page and name in self._source.page_names):
            return False
        if rule.fields or rule.within or not is_filled(value):
            return False
        ways, stored = plain_ways(rule, [box]), shown.record.values.get(name)
        if not (is_filled(stored) and any(find_matches(way, value, box.sample) for way in ways)):
            return False
        return not any(find_matches(way, stored, box.sample) for way in ways)

    def _is_fault(self, name: str, value: Value, shown: _Shown, is_listed: bool) -> bool:
        if not is_filled(value) and name in self._always_filled:
            return True
        is_on_page = bool(shown.page) and name in self._source.page_names
        case = shown.page if is_on_page else shown.box
        rule, past = self._rules.get(name), self._past[is_on_page]
        old = self._old_rules.get(name, rule)
        return bool(
            rule and old and case and looks_misread(rule, old, value, case, past, is_listed)
        )

    def unseen_in_new_design(self) -> str | None:
        """Return a rare field that a new template, which broke most fields, may lose unnoticed."""
        is_new_template = self._has_new_design and 2 * len(self._repaired) > len(self._names)
        return (
            min(self._unseen.intersection(self._names), default=None) if is_new_template else None
        )

    def weakness(self, churn: Churn) -> str | None:
        if self._withheld < _LEAST_RECORDS:
            return f"it could be tried on only {count_of(self._withheld, 'other record')}"
        for name in self._names:
            changed, compared = self._changed[name], self._compared[name]
            if changed > churn.most_changed(name, compared):
                return f"{name} differs in {changed} of {compared} records, more than is usual"
            if (count := self._confirmed[name]) < self._wanted.get(name, 0):
                return f"{name} is confirmed by only {count_of(count, 'other record')}"
        for name in sorted(self.unproven()):
            # The one or two withheld pages in a new design may well have values that have changed.
            changed = self._mended[name, True, False]
            if changed not in (1, 2) or self._mended[name, False, True] <= changed:
                return f"too few pages have failed to confirm {name} on one that it did not see"
        return None
