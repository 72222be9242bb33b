"""Turns each finished visit into a record to store, a suspect to quarantine, a note or an error."""

from dataclasses import replace

from bylgja.crawl.corrections import Corrections
from bylgja.crawl.guard.exclusions import Exclusions
from bylgja.crawl.guard.likeness import Likeness
from bylgja.crawl.guard.quarantine import PendingRecord, Quarantine
from bylgja.crawl.identity import Identities
from bylgja.crawl.parsing import Parser
from bylgja.crawl.records import RecordMaker
from bylgja.crawl.stats import RunStats, Topic
from bylgja.crawl.visits import (
    AsListed,
    Completion,
    Fetched,
    LeftOut,
    Misdirected,
    Skipped,
    Visit,
    all_values,
)
from bylgja.crawl.writer import Writer
from bylgja.extract.gone import Gone
from bylgja.model import clock
from bylgja.model.extraction import Item, Reading, Unreadable
from bylgja.model.fetching import Failed, NotModified, Refused
from bylgja.model.records import Record, Values
from bylgja.store.scratch import ScratchMap

_MOST_PAGES_EXAMINED = 10
_UNREAD = -1  # In place of a hash, which is never -1.
_PASTED_AND_PRIVATE = (
    "it was added on the web, and leads to a private address. To allow that, add it again with "
    "`bylgja urls add`, or start `bylgja web --allow-private` and add it again there"
)


class Pipeline:
    def __init__(
        self,
        parser: Parser,
        identities: Identities,
        quarantine: Quarantine,
        exclusions: Exclusions,
        writer: Writer,
        stats: RunStats,
        corrections: Corrections,
    ) -> None:
        self._source = identities.source
        self._parser = parser
        self._identities = identities
        self._records = RecordMaker(identities)
        self._corrections = corrections
        self._likeness = Likeness(identities.source)
        self._unread_pages = 0
        self._quarantine = quarantine
        self._exclusions = exclusions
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
        if visit.completion and not isinstance(visit.result, Misdirected):
            self._process_completed(visit, visit.completion)
        else:
            self._process_result(visit)

    def _process_result(self, visit: Visit) -> None:
        match visit.result:
            case Fetched(reading=Reading() as reading):
                self._process_item(visit, self._parser.item(visit.entry, reading))
            case AsListed(lacks_further=False) if visit.entry.is_whole:
                self._process_item(visit, visit.listed)
            case NotModified() if self._source.transform:
                self._confirm_made(visit)
            case LeftOut(empty):
                self._leave_out(visit, empty)
            case AsListed() | NotModified():
                self._process_entry(visit)
            case Skipped():
                self._stats.skipped += sum(map(self._leave_unchanged, self._visits_of_made(visit)))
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

    def _process_completed(self, visit: Visit, completion: Completion) -> None:
        """Handle a visit that has been through further requests, the filter or the transform."""
        made = completion.made
        if completion.stays_due and visit.entry.is_whole and visit.listing:
            self._checkpoint.add_failure(visit.listing.step)  # A retry must read the box again.
        if made is None:
            self._writer.note_url_result(visit.entry, "failed", "a further request has failed")
            self._keep_unread(visit)
        elif isinstance(made, LeftOut):
            self._leave_out(visit, made.empty)
        elif isinstance(made, Unreadable):
            self._fail(visit, made.kind, made.message)
        elif isinstance(made, Item) and not self._source.transform:
            self._process_item(visit, made)
        else:
            self._process_made(visit, completion, made)

    # The records of a transform

    def _process_made(
        self, visit: Visit, completion: Completion, made: Item | tuple[Item, ...]
    ) -> None:
        dropped = {each.id: each for each in self._identities.made_with(visit)}
        for item in made if isinstance(made, tuple) else (made,):
            values = all_values(item)
            key, spec = self._identities.key_of_made(visit, values, isinstance(made, tuple))
            if key is None:
                completion.stays_due = True
                self._fail_for_key(visit, values)
                continue
            if not self._claim(key, item):
                continue
            known = self._identities.find(key, visit.link, values)
            if known and known.key != key and self._writer.is_listed(known):
                known = None
            dropped.pop(known.id if known else None, None)
            own = replace(visit, key=None, known=known)
            record = self._records.full(own, key, item)._replace(key_spec=spec)
            if isinstance(made, tuple) and visit.link is None:
                record = record._replace(signal="")  # Nothing would lead from it to the others.
            self._quarantine.submit(PendingRecord(own, record, self._quarantine.loss(own, record)))
        self._exclusions.drop(dropped.values(), completion=completion)

    def _confirm_made(self, visit: Visit) -> None:
        """The page answered 304, so the transform would make the same records of it."""
        now = clock.now()
        for each in self._visits_of_made(visit):
            if (known := each.known) and self._claim(known.key, None):
                record = self._records.confirmed(each, known, Item({}, frozenset()), now)
                self._quarantine.submit(PendingRecord(each, record))

    def _visits_of_made(self, visit: Visit) -> list[Visit]:
        """Return a visit for each record that the item gave last time. Most items give one."""
        if not (self._source.transform and visit.known):
            return [visit]
        return [replace(visit, known=each) for each in self._identities.made_with(visit)]

    # Visits that give a record

    def _process_item(self, visit: Visit, item: Item | Unreadable) -> None:
        """Handle a full set of values, from a detail page or from a box that is a whole record."""
        if isinstance(item, Unreadable):
            self._fail(visit, item.kind, item.message)
            return
        values = all_values(item)
        key = visit.key or self._identities.key(visit.link, values)
        if key is None:
            self._fail_for_key(visit, values)
            return
        self._stats.count_unconverted(item.unconverted)
        # Compare with the link's record first, because the key on a block page means nothing.
        record = self._corrections.apply(visit, self._records.full(visit, key, item))
        linked = visit.known
        loss = self._quarantine.loss(visit, record)
        if loss and loss.is_severe:
            if not loss.looks_blocked:
                self._note_new_design(visit)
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
        record = self._corrections.apply(visit, self._records.full(visit, key, item))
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
                record = self._records.confirmed(visit, known, listed, clock.now())
            else:
                record = self._records.shallow(visit, key, listed)
            record = self._corrections.apply(visit, record)
            loss = self._quarantine.loss(visit, record)
            self._quarantine.submit(PendingRecord(visit, record, loss))

    def reconsider(self, visit: Visit) -> None:
        """Take back a skip, because the record's page will be fetched after all."""
        self._quarantine.count_earlier_losses(visit.known, step=-1)
        for known in self._identities.made_with(visit):
            self._stats.skipped -= 1
            self._claimed.discard(known.key)

    def _record_to_continue(self, key: str, visit: Visit, values: Values) -> Record | None:
        """Return the stored record that this key continues, or None if the item is new."""
        known = visit.known
        if visit.key is None and not (known and known.key == key):
            known = self._identities.find(key, visit.link, values)
        is_taken = known and known.key != key and self._writer.is_listed(known)
        return None if is_taken else known or self._corrections.under_former_key(visit, key)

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

    def _leave_out(self, visit: Visit, empty: frozenset[str]) -> None:
        page = visit.page
        if page and (empty or visit.known) and self._parser.looks_blocked(page):
            self._fail(visit, "blocked", "it would have been filtered out")
            return
        self._checkpoint.clear_failure(visit)
        self._exclusions.leave_out(visit, empty, self._identities.made_with(visit))

    def _process_gone(self, visit: Visit, topic: Topic, message: str) -> None:
        self._stats.note(topic, visit.link or visit.entry.page_url)
        self._writer.note_url_result(visit.entry, "gone", message)
        if visit.known and not visit.known.removed_at:
            for known in self._identities.made_with(visit):
                if not known.removed_at:
                    self._writer.mark_listed(known)
                    self._gone.append((replace(visit, result=None), known))
            self._checkpoint.add_failure(visit)  # It stays due until its removal is stored.
        else:
            self._checkpoint.clear_failure(visit)

    def _process_unfetched(self, visit: Visit, outcome: Refused | Failed) -> None:
        if isinstance(outcome, Refused) and self._stats.note_refusal(outcome):
            self._writer.note_url_result(visit.entry, "refused", outcome.message)
            for each in self._visits_of_made(visit):
                self._leave_unchanged(each)
            self._checkpoint.clear_failure(visit)
        elif (
            outcome.kind == "private_address"
            and visit.entry.is_from_library
            and visit.entry.is_public
        ):
            self._fail(visit, outcome.kind, _PASTED_AND_PRIVATE)
        else:
            self._fail(visit, outcome.kind, outcome.message)

    def _fail_for_key(self, visit: Visit, values: Values) -> None:
        names = ", ".join(self._identities.missing(values))
        self._fail(visit, "key", f"the key field {names} is empty")

    def _fail(self, visit: Visit, kind: str, message: str) -> None:
        page = visit.page
        if page and self._parser.looks_blocked(page):
            kind, message = "blocked", f"the answer looks like a block page: {message}"
        elif kind in ("no_fields", "required"):
            self._note_new_design(visit)
        message += self._stats.save_failed_page(visit.entry, page)
        error = self._stats.error(visit.entry.link or visit.entry.page_url, kind, message)
        self._writer.note_url_result(visit.entry, "failed", error.message)
        self._keep_unread(visit)

    def _note_new_design(self, visit: Visit) -> None:
        """Note a page that still names its item, which an error page would not do."""
        self._unread_pages += 1
        if visit.page and visit.link and self._unread_pages <= _MOST_PAGES_EXAMINED:
            stored = visit.known.values if visit.known else {}
            if self._likeness.is_named_in(self._parser.headings(visit.page), visit.entry, stored):
                self._stats.note("new_design", visit.link)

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
