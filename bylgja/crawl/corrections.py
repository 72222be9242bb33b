"""Keeps an upgrade from looking like a change on the site.

Some pages are read differently than release 1.0.0 read them. If that release's rules still give
the stored value from today's page, the site has not changed, and the value is corrected with no
event. The guard then compares the page with the corrected record.
"""

from collections.abc import Sequence
from dataclasses import replace

from bylgja.crawl.history import differences
from bylgja.crawl.identity import Identities
from bylgja.crawl.parsing import Parser
from bylgja.crawl.stats import RunStats
from bylgja.crawl.visits import Visit, all_values
from bylgja.crawl.writer import Writer
from bylgja.extract.former import reading_formerly
from bylgja.model.extraction import Entry, Item, ListingPage, Reading
from bylgja.model.fetching import Page
from bylgja.model.records import Record, Values, Write


class Corrections:
    def __init__(
        self,
        parser: Parser,
        identities: Identities,
        writer: Writer,
        stats: RunStats,
        sample: Sequence[Record],
    ) -> None:
        self._parser, self._identities = parser, identities
        self._writer, self._stats = writer, stats
        self._source = identities.source
        self._has_former_records = any(each.is_former for each in sample)
        # The last page of each kind, since the items that share one usually come together.
        self._listing: tuple[Page, dict[tuple[str | None, int | None], Entry]] | None = None
        self._detail: tuple[str, Reading] | None = None

    def under_former_key(self, visit: Visit, key: str) -> Record | None:
        """Return the record that 1.0.0 stored for this item, if it read the key differently."""
        has_key_of_values = self._source.key or visit.link is None
        may_be_former = self._has_former_records or (visit.known and visit.known.is_former)
        if not (has_key_of_values and may_be_former and (item := self._former_item(visit))):
            return None
        values = all_values(item)
        former_key = self._identities.key(visit.link, values)
        if former_key in (None, key):
            return None
        found = self._identities.find(former_key, visit.link, values)
        if not (found and found.is_former):
            return None
        if visit.known and visit.known.id == found.id:
            return visit.known  # It has its corrections already.
        return None if self._writer.is_listed(found) else found

    def apply(self, visit: Visit, new: Record) -> Record:
        """Correct `visit.known` where only the reading differs, and return the record to store."""
        known = visit.known
        if not (known and known.is_former):
            return new
        changed = differences(known.values, new.values, self._source.volatile_names)
        # A listing's values are read anew even if the page answers 304, and get their provenance.
        names = changed.keys() - known.provenance.keys()
        if not (names and (item := self._former_item(visit))):
            return new
        names = (names & item.values.keys()) - differences(known.values, item.values).keys()
        lost = names & (known.filled - new.filled)
        for name in sorted(names):
            self._stats.note("unreadable" if name in lost else "corrected", f"{name} of {new.url}")
        if corrected := names - lost:
            visit.known = _with_values_of(new, known, corrected)
            self._writer.write(Write(known, visit.known))
        if lost:
            # It stays a record of 1.0.0, so that the next run asks the same question.
            return _with_values_of(known, new, lost)._replace(validators_url=None)
        return new

    def _former_item(self, visit: Visit) -> Item | None:
        if visit.completion:  # It takes config keys that 1.0.0 did not have.
            return None
        with reading_formerly():
            entry = self._former_entry(visit.entry)
            reading = self._former_reading(visit.page) if visit.page else None
            if entry is None or (visit.page and reading is None):
                return None
            item = self._parser.unmasked_item(entry, reading)
        if not isinstance(item, Item):
            return None
        secrets = self._source.secrets.former or self._source.secrets

        def masked(values: Values) -> Values:
            return {name: secrets.mask_data(value) for name, value in values.items()}

        return replace(item, values=masked(item.values), temporary=masked(item.temporary))

    def _former_entry(self, entry: Entry) -> Entry | None:
        if (position := entry.position) is None or not entry.values:
            return entry
        if self._listing is None or self._listing[0] is not position.page:
            listing = self._parser.listing(position.step, position.page)
            entries: dict[tuple[str | None, int | None], Entry] = {}
            for each in listing.entries if isinstance(listing, ListingPage) else ():
                if each.position:
                    entries[each.link, each.position.index] = each
                if each.link:
                    entries.setdefault((each.link, None), each)
            self._listing = position.page, entries
        entries = self._listing[1]
        return entries.get((entry.link, position.index)) or entries.get((entry.link, None))

    def _former_reading(self, page: Page) -> Reading | None:
        """A page that several items share keeps its body only for the first."""
        if page.body and isinstance(reading := self._parser.detail(page), Reading):
            self._detail = page.url, reading
        return self._detail[1] if self._detail and self._detail[0] == page.url else None


def _with_values_of(other: Record, record: Record, names: set[str]) -> Record:
    values = {**record.values, **{name: other.values.get(name) for name in names}}
    return record._replace(values=values, filled=record.filled | (other.filled & names))
