"""Turns each finished visit into a record to store, a suspect to quarantine, a note or an error."""

from dataclasses import replace
from datetime import datetime

from bylgja.crawl.conditions import UNCONDITIONAL, last_read
from bylgja.crawl.guard.quarantine import PendingRecord, Quarantine
from bylgja.crawl.history import differences
from bylgja.crawl.identity import Identities
from bylgja.crawl.parsing import Parser
from bylgja.crawl.stats import RunStats, Topic
from bylgja.crawl.visits import AsListed, Fetched, Misdirected, Skipped, Visit, all_values
from bylgja.crawl.writer import Writer
from bylgja.extract.gone import Gone
from bylgja.model import clock
from bylgja.model.extraction import Item, Reading, Unreadable
from bylgja.model.fetching import Failed, NotModified, Refused
from bylgja.model.records import DUE, Record, Values
from bylgja.store.scratch import ScratchMap

_UNREAD = -1  # In place of a hash, which is never -1.


class Pipeline:
    def __init__(
        self,
        parser: Parser,
        identities: Identities,
        quarantine: Quarantine,
        writer: Writer,
        stats: RunStats,
    ) -> None:
        self._source = identities.source
        self._parser = parser
        self._identities = identities
        self._quarantine = quarantine
        self._writer = writer
        self._checkpoint = writer.checkpoint
        self._stats = stats
        self._claimed = ScratchMap()  # Keys from pages, with a hash of their values.
        self._gone: list[tuple[Visit, Record]] = []
        self.has_unidentified = False  # An item with no link failed. It may be any stored record.

    @property
    def gone(self) -> list[tuple[Visit, Record]]:
        """The live records whose page is gone, and that no other page has shown."""
        return [(visit, record) for visit, record in self._gone if record.key not in self._claimed]

    def process(self, visit: Visit) -> None:
        match visit.result:
            case Fetched(reading=Reading() as reading):
                self._process_item(visit, self._parser.item(visit.entry, reading))
            case AsListed() if visit.entry.is_whole:
                self._process_item(visit, visit.listed)
            case AsListed() | NotModified():
                self._process_entry(visit)
            case Skipped():
                self._stats.skipped += self._leave_unchanged(visit)
                self._quarantine.count_earlier_losses(visit.known)
            case Misdirected() as wrong:
                self._quarantine.hold_misdirected(visit, wrong)
                self._keep_unread(visit)
            case Fetched(reading=Gone() as gone):
                self._process_gone(visit, "gone_when", gone.message)
            case Failed(is_gone=True) as missing:
                self._process_gone(visit, "gone", missing.message)
            case Fetched(reading=Unreadable() as fault) | (Unreadable() as fault):
                self._fail(visit, fault.kind, fault.message)
            case Refused() | Failed() as outcome:
                self._process_unfetched(visit, outcome)

    # Visits that give a record

    def _process_item(self, visit: Visit, item: Item | Unreadable) -> None:
        """Handle a full set of values, from a detail page or from a box that is a whole record."""
        if isinstance(item, Unreadable):
            self._fail(visit, item.kind, item.message)
            return
        values = all_values(item)
        key = visit.key or self._identities.key(visit.link, values)
        if key is None:
            names = ", ".join(self._identities.missing(values))
            self._fail(visit, "key", f"the key field {names} is empty")
            return
        self._stats.count_unconverted(item.unconverted)
        # Compare with the link's record first, because the key on a block page means nothing.
        linked = visit.known
        record = self._full_record(visit, key, item)
        loss = self._quarantine.loss(visit, record)
        if loss and loss.is_severe:
            self._leave_unchanged(visit)
            self._quarantine.submit(PendingRecord(visit, record, loss))
            return
        if not self._claim(key, item):
            if linked and linked.key != key and self._quarantine.judges_values:
                self._quarantine.submit_copy(PendingRecord(visit, record), self._source.key[0])
            return
        visit.known = self._record_to_continue(key, visit, values)
        if visit.known is linked:
            self._quarantine.submit(PendingRecord(visit, record, loss))
            return
        record = self._full_record(visit, key, item)
        loss = self._quarantine.loss(visit, record)
        self._quarantine.submit(PendingRecord(visit, record, loss, linked=linked))

    def _process_entry(self, visit: Visit) -> None:
        """Handle the listing's values alone: the page answered 304, or the run is shallow."""
        known, listed = visit.known, visit.listed
        assert isinstance(listed, Item)
        key = known.key if known else visit.key
        if key is None:
            message = "its key is on the detail page, so it needs a run without --no-deep-crawl"
            self._fail(visit, "key", message)
        elif known and known.removed_at and isinstance(visit.result, AsListed):
            self._stats.skipped += 1  # Only its own page can show that it is back.
        elif self._claim(key, None):
            self._stats.count_unconverted(listed.unconverted)
            if known and isinstance(visit.result, NotModified):
                record = self._confirmed_record(visit, known, listed, clock.now())
            else:
                record = self._shallow_record(visit, key, listed)
            loss = self._quarantine.loss(visit, record)
            self._quarantine.submit(PendingRecord(visit, record, loss))

    def reconsider(self, visit: Visit) -> None:
        """Take back a skip, because the record's page will be fetched after all."""
        self._stats.skipped -= 1
        self._quarantine.count_earlier_losses(visit.known, step=-1)
        if visit.known:
            self._claimed.discard(visit.known.key)

    def _record_to_continue(self, key: str, visit: Visit, values: Values) -> Record | None:
        """Return the stored record that this key continues, or None if the item is new."""
        known = visit.known
        if visit.key is None and not (known and known.key == key):
            known = self._identities.find(key, visit.link, values)
        is_taken = known and known.key != key and self._writer.is_listed(known)
        return None if is_taken else known

    def _claim(self, key: str, item: Item | None) -> bool:
        """Return whether this is the first item with this key.

        The frontier has already dropped the repeats of keys that the listing shows.
        """
        if not self._identities.key_needs_page:
            return True
        shown = hash(repr(item.values)) if item else _UNREAD
        if (first := self._claimed.get(key)) is None:
            self._claimed[key] = shown
            return True
        if shown == _UNREAD or first != shown:
            self._stats.note("duplicate", key)
        return False

    # Visits that give no record

    def _process_gone(self, visit: Visit, topic: Topic, message: str) -> None:
        self._stats.note(topic, visit.link or visit.entry.page_url)
        self._writer.note_url_result(visit.entry, "gone", message)
        if visit.known and not visit.known.removed_at:
            self._writer.mark_listed(visit.known)
            self._gone.append((replace(visit, result=None), visit.known))
            self._checkpoint.add_failure(visit)  # It stays due until its removal is stored.
        else:
            self._checkpoint.clear_failure(visit)

    def _process_unfetched(self, visit: Visit, outcome: Refused | Failed) -> None:
        if isinstance(outcome, Refused) and self._stats.note_refusal(outcome):
            self._writer.note_url_result(visit.entry, "refused", outcome.message)
            self._leave_unchanged(visit)
            self._checkpoint.clear_failure(visit)
        else:
            self._fail(visit, outcome.kind, outcome.message)

    def _fail(self, visit: Visit, kind: str, message: str) -> None:
        page = visit.page
        if page and self._parser.looks_blocked(page):
            kind, message = "blocked", f"the answer looks like a block page: {message}"
        message += self._stats.save_failed_page(visit.entry, page)
        error = self._stats.error(visit.entry.link or visit.entry.page_url, kind, message)
        self._writer.note_url_result(visit.entry, "failed", error.message)
        self._keep_unread(visit)

    def _keep_unread(self, visit: Visit) -> None:
        """Keep the record of a page that could not be read, and leave it due."""
        self._checkpoint.add_failure(visit)
        self._leave_unchanged(visit)
        if visit.key is None:  # Any record with this link may be the item, so all count as listed.
            for record in self._identities.linked(visit.link):
                self._writer.mark_listed(record)
            self.has_unidentified |= visit.link is None

    def _leave_unchanged(self, visit: Visit) -> bool:
        """Keep the stored record as it is. Return False if an earlier item has claimed it."""
        if visit.known and not self._claim(visit.known.key, None):
            return False
        self._writer.keep_listed(visit)
        return True

    # The record that a visit would store

    def _full_record(self, visit: Visit, key: str, item: Item) -> Record:
        known, entry, now = visit.known, visit.entry, clock.now()
        item = self._with_retained_values(visit, item)
        validators = visit.page.validators if visit.page else UNCONDITIONAL
        return Record(
            source=self._source.name,
            key=key,
            vertical=self._source.vertical,
            url=visit.link or self._identities.stored_url(entry.page_url),
            values=item.values,
            first_seen_at=known.first_seen_at if known else now,
            changed_at=known.changed_at if known else now,
            crawled_at=now,
            filled=item.filled,
            from_detail=item.from_detail,
            key_spec=self._identities.spec(visit.link),
            has_page=visit.link is not None and not entry.is_whole,
            is_public=entry.is_public,
            validators=validators,
            validators_url=self._identities.target_of(visit),
            read_at=None if validators == UNCONDITIONAL else now,
            signal=_signal(visit),
            fingerprint=self._identities.fingerprint,
            provenance=item.provenance,
            id=known.id if known else None,
        )

    def _shallow_record(self, visit: Visit, key: str, listed: Item) -> Record:
        """Build a record from the listing alone. It keeps its page's values, and is not fresh."""
        if known := visit.known:
            record = _with_listing_values(known, listed)
            # After a change, the stored signal no longer describes the stored values.
            has_changed = differences(known.values, record.values, self._source.volatile_names)
            return record._replace(signal="") if has_changed else record
        if not self._source.listing_fields:
            listed = replace(
                listed,
                values={**listed.values, "link_text": visit.entry.text or None},
                filled=listed.filled | ({"link_text"} if visit.entry.text else set()),
            )
        record = self._full_record(visit, key, listed)
        return record._replace(crawled_at=None, signal="", fingerprint="")

    def _confirmed_record(self, visit: Visit, known: Record, listed: Item, at: datetime) -> Record:
        """Build the record after a 304: the page's stored values, with today's listing values."""
        listed = self._with_retained_values(visit, listed)
        record = _with_listing_values(known, listed)
        return record._replace(crawled_at=at, read_at=last_read(known), signal=_signal(visit))

    def _with_retained_values(self, visit: Visit, item: Item) -> Item:
        """If a page is both listed and in the library, keep the values that the other gave."""
        known, source = visit.known, self._source
        if known is None:
            return item
        if visit.entry.is_from_library:
            names = known.values.keys() & set(source.listing_names) - item.filled
        else:
            names = known.values.keys() - item.values.keys() - set(source.field_names)
            names = names if names and self._identities.is_in_library(known.url) else set()
        if not names:
            return item
        kept = {name: value for name, value in known.values.items() if name in names}
        return replace(
            item, values={**item.values, **kept}, filled=item.filled | known.filled & names
        )


def _signal(visit: Visit) -> str:
    """A library run has not seen the listing, so it keeps the stored signal."""
    known, entry = visit.known, visit.entry
    return known.signal if known and entry.is_from_library and known.signal != DUE else entry.signal


def _with_listing_values(known: Record, listed: Item) -> Record:
    names = set(listed.values) - known.from_detail
    if not (names or known.times_unlisted):
        return known
    return known._replace(
        values={**known.values, **{n: v for n, v in listed.values.items() if n in names}},
        filled=(known.filled - names) | (listed.filled & names),
        provenance={
            name: text
            for name in {**known.values, **listed.values}
            if (text := (listed if name in names else known).provenance.get(name))
        },
        times_unlisted=0,
        read_at=None if known.validators == UNCONDITIONAL else last_read(known),
    )
