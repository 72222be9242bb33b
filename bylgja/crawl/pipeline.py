"""Settles each visit: a record to store, one to set aside for the guard, a note or an error."""

from bylgja.crawl.drafts import Drafts
from bylgja.crawl.guard.quarantine import Holding
from bylgja.crawl.guard.rules import Loss
from bylgja.crawl.history import History
from bylgja.crawl.parsing import Parsing
from bylgja.crawl.stats import Findings
from bylgja.crawl.visits import AsListed, Fetched, Skipped, Visit, all_values
from bylgja.crawl.writer import Journal
from bylgja.model import clock
from bylgja.model.extraction import Item, Unreadable
from bylgja.model.fetching import Failed, NotModified, Page, Refused, Validators
from bylgja.model.records import Record, Values, Write


class Ledger:
    def __init__(
        self,
        drafts: Drafts,
        parsing: Parsing,
        history: History,
        holding: Holding,
        journal: Journal,
        findings: Findings,
    ) -> None:
        self._drafts = drafts
        self._identities = drafts.identities
        self._parsing = parsing
        self._history = history
        self._holding = holding
        self._journal = journal
        self._findings = findings
        self._keys: dict[str, int | None] = {}  # claimed by a page, with a hash of its values
        self._gone: list[tuple[Visit, Record]] = []
        self._unidentified = 0

    @property
    def taken(self) -> int:
        """What counts towards `-n`."""
        return self._findings.processed + self._holding.taken

    @property
    def has_unidentified(self) -> bool:
        """Whether an item that gave no record may be any of the stored ones."""
        return bool(self._unidentified or self._holding.unidentified)

    @property
    def gone(self) -> list[tuple[Visit, Record]]:
        """Live records whose page answered 404 or 410, and that no other page has shown."""
        return [(visit, record) for visit, record in self._gone if record.key not in self._keys]

    def settle(self, visit: Visit) -> None:
        match visit.result:
            case Fetched(page, Unreadable() as fault):
                self._fail(visit, fault.kind, fault.message, page)
            case Fetched(page, reading) if not isinstance(reading, Unreadable):
                self._read(visit, self._parsing.item(visit.entry, reading), page)
            case AsListed() if visit.entry.is_whole:
                self._read(visit, visit.listed, None)
            case AsListed() | NotModified():
                self._relisted(visit)
            case Skipped():
                self._findings.skipped += self._untouched(visit)
            case Unreadable() as fault:
                self._fail(visit, fault.kind, fault.message, None)
            case Refused() | Failed() as outcome:
                self._not_fetched(visit, outcome)

    def close(self) -> None:
        """Now that the run's pages are all in, hold or store those that were set aside."""
        for visit, record in self._holding.release():
            self._store(visit, record)

    def _read(self, visit: Visit, item: Item | Unreadable, page: Page | None) -> None:
        if isinstance(item, Unreadable):
            self._fail(visit, item.kind, item.message, page)
            return
        values = all_values(item)
        key = visit.key or self._identities.key(visit.link, values)
        if key is None:
            names = ", ".join(self._identities.missing(values))
            self._fail(visit, "key", f"the key field {names} is empty", page)
            return
        self._findings.unconverted(item.unconverted)
        validators = page.validators if page else Validators()
        # It is judged against its link's record first: a block page's key says nothing.
        linked = visit.known
        record = self._drafts.crawled(visit, key, item, validators, clock.now())
        loss = self._holding.loss(linked, record, page)
        if loss and loss.is_hollow:
            self._untouched(visit)
            self._set_aside(visit, record, loss, page)
            return
        if not self._claim(key, item):
            return
        visit.known = self._owner_of(key, visit, values)
        if visit.known is not linked:
            record = self._drafts.crawled(visit, key, item, validators, clock.now())
            loss = self._holding.loss(visit.known, record, page)
            if loss and linked:
                self._journal.mark_listed(linked)
        self._offer(visit, record, loss, page)

    def _owner_of(self, key: str, visit: Visit, values: Values) -> Record | None:
        """The stored record that this key continues."""
        known = visit.known
        if visit.key is None and not (known and known.key == key):
            known = self._identities.find(key, visit.link, values)
        is_taken_over = known and known.key != key and self._journal.is_listed(known)
        return None if is_taken_over else known

    def _relisted(self, visit: Visit) -> None:
        """The listing is all that is new: the page answered 304, or the run is shallow."""
        known, listed = visit.known, visit.listed
        assert isinstance(listed, Item)
        key = known.key if known else visit.key
        if key is None:
            message = "its key is on the detail page, so it needs a run without --no-deep-crawl"
            self._fail(visit, "key", message, None)
        elif known and known.removed_at and isinstance(visit.result, AsListed):
            self._findings.skipped += 1  # only its own page can show that it is back
        elif self._claim(key, None):
            self._findings.unconverted(listed.unconverted)
            if known and isinstance(visit.result, NotModified):
                record = self._drafts.confirmed(visit, known, listed, clock.now())
            else:
                record = self._drafts.shallow(visit, key, listed, clock.now())
            self._offer(visit, record, self._holding.loss(known, record, None), None)

    def _offer(self, visit: Visit, record: Record, loss: Loss | None, page: Page | None) -> None:
        if loss:
            self._keep_listed(visit)
            self._set_aside(visit, record, loss, page)
            return
        self._findings.page(record)
        self._store(visit, record)
        if page:
            self._findings.samples.good(visit.entry, record.key, page)

    def _set_aside(self, visit: Visit, record: Record, loss: Loss, page: Page | None) -> None:
        self._findings.page(record)
        if not isinstance(visit.result, AsListed):
            self._journal.leftovers.fail(visit)
        self._holding.set_aside(visit, record, loss, page)

    def _store(self, visit: Visit, record: Record) -> None:
        write = self._history.revise(visit.known, record, clock.now())
        self._journal.write(write)
        leftovers = self._journal.leftovers
        if not isinstance(visit.result, AsListed):
            leftovers.clear(visit)
        elif leftovers.failed_at(visit):
            leftovers.fail(visit)  # its retry must bring today's listing values
        if visit.known is None:
            self._findings.added += 1
            self._journal.note(visit.entry, "added")
        else:
            is_changed = bool(write.change and write.change.fields)
            self._findings.updated += 1
            self._findings.changed += is_changed
            self._journal.note(visit.entry, "changed" if is_changed else "unchanged")

    def _not_fetched(self, visit: Visit, outcome: Refused | Failed) -> None:
        if isinstance(outcome, Failed) and outcome.is_gone:
            self._findings.note("gone", outcome.url)
            self._journal.note(visit.entry, "gone", outcome.message)
            if visit.known and not visit.known.removed_at:
                self._journal.mark_listed(visit.known)
                self._gone.append((visit, visit.known))
                self._journal.leftovers.fail(visit)  # it stays due until its removal is stored
                return
        elif isinstance(outcome, Refused) and self._findings.note_refusal(outcome):
            self._journal.note(visit.entry, "refused", outcome.message)
            self._untouched(visit)
        else:
            self._fail(visit, outcome.kind, outcome.message, None)
            return
        self._journal.leftovers.clear(visit)

    def _fail(self, visit: Visit, kind: str, message: str, page: Page | None) -> None:
        if page and self._parsing.looks_blocked(page):
            kind, message = "blocked", f"the answer looks like a block page: {message}"
        message += self._findings.saved_as(visit.entry, page)
        error = self._findings.error(visit.entry.link or visit.entry.page_url, kind, message)
        self._journal.note(visit.entry, "failed", error.message)
        self._journal.leftovers.fail(visit)
        self._untouched(visit)
        if visit.key is None:  # then its link speaks for every record that has it
            for record in self._identities.linked(visit.link):
                self._journal.mark_listed(record)
            self._unidentified += visit.link is None

    def _untouched(self, visit: Visit) -> bool:
        """Leave its record as it is. False if an earlier item has claimed that record."""
        if visit.known and not self._claim(visit.known.key, None):
            return False
        self._keep_listed(visit)
        return True

    def _keep_listed(self, visit: Visit) -> None:
        if known := visit.known:
            self._journal.mark_listed(known)
            if known.times_unlisted:
                visit.known = known._replace(times_unlisted=0)
                self._journal.write(Write(known, visit.known))

    def _claim(self, key: str, item: Item | None) -> bool:
        """Of two items with one key, the first wins. Only a key from a page can be a surprise."""
        if not self._identities.key_needs_page:
            return True
        look = hash(repr(item.values)) if item else None
        if key not in self._keys:
            self._keys[key] = look
            return True
        if look is None or self._keys[key] != look:
            self._findings.note("duplicate", key)
        return False
