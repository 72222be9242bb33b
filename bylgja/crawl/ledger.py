"""Settles each visit: a record to store, one to set aside for the guard, a note or an error."""

from dataclasses import dataclass, replace

from bylgja.crawl.drafts import Drafts
from bylgja.crawl.findings import Findings
from bylgja.crawl.guard import Guard, Loss
from bylgja.crawl.history import History
from bylgja.crawl.journal import Journal
from bylgja.crawl.parsing import Parsing
from bylgja.crawl.visits import AsListed, Fetched, Skipped, Visit, all_values
from bylgja.model import clock
from bylgja.model.extraction import Item, Unreadable
from bylgja.model.fetching import Failed, NotModified, Page, Refused, Validators
from bylgja.model.records import Record, Write


@dataclass(frozen=True, slots=True)
class _Aside:
    visit: Visit
    record: Record
    loss: Loss
    looks_blocked: bool
    saved_as: str


class Ledger:
    def __init__(
        self,
        drafts: Drafts,
        parsing: Parsing,
        history: History,
        guard: Guard | None,
        journal: Journal,
        findings: Findings,
    ) -> None:
        self._drafts = drafts
        self._identities = drafts.identities
        self._parsing = parsing
        self._history = history
        self._guard = guard
        self._journal = journal
        self._findings = findings
        self._aside: list[_Aside] = []
        self._keys: dict[str, int | None] = {}  # claimed by a page, with a hash of its values
        self.gone: list[Record] = []
        self.unidentified = 0  # items that may be any stored record

    @property
    def taken(self) -> int:
        """What counts towards `-n`. A page set aside may yet be stored, so it counts too."""
        return self._findings.processed + len(self._aside)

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
        if self._guard is None:
            return
        findings, asides = self._findings, self._aside
        self._aside = []
        verdicts = self._guard.held([aside.loss for aside in asides], findings.pages)
        for aside, is_held in zip(asides, verdicts, strict=True):
            if is_held:
                missing = ", ".join(sorted(aside.loss.fields))
                self._journal.note(aside.visit.entry, "held", f"it lacks {missing}")
                findings.held_pages += 1
                findings.held_sample = findings.held_sample or aside.saved_as
                findings.held_blocked += aside.looks_blocked
                findings.held_fields.update(aside.loss.fields)
                self.unidentified += not (aside.visit.known or aside.visit.link)
            else:
                self._store(aside.visit, aside.record)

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
        if not self._claim(key, item):
            return
        if visit.key is None:
            visit.known = self._identities.find(key, visit.link, values)
        if visit.known and visit.known.key != key and self._journal.is_listed(visit.known):
            visit.known = None  # another item has already taken over this record of an old key
        self._findings.unconverted(item.unconverted)
        validators = page.validators if page else Validators()
        self._offer(visit, self._drafts.crawled(visit, key, item, validators, clock.now()), page)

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
                self._offer(visit, self._drafts.confirmed(visit, known, listed, clock.now()), None)
            else:
                self._offer(visit, self._drafts.shallow(visit, key, listed, clock.now()), None)

    def _offer(self, visit: Visit, record: Record, page: Page | None) -> None:
        self._findings.page(record)
        loss = suspicion = None
        if self._guard:
            loss = self._guard.loss(visit.known, record)
            suspicion = loss or self._guard.overwritten(visit.known, record)
        looks_blocked = bool(suspicion and page and self._parsing.looks_blocked(page))
        if suspicion and looks_blocked:
            loss = replace(suspicion, is_hollow=True)
        if loss is None:
            self._store(visit, record)
            if page:
                self._findings.samples.good(visit.entry, record.key, page)
            return
        self._keep_listed(visit)
        if not isinstance(visit.result, AsListed):
            self._journal.leftovers.fail(visit)
        saved_as = self._findings.saved_as(visit.entry, page)
        without_page = replace(visit, result=None) if page else visit
        self._aside.append(_Aside(without_page, record, loss, looks_blocked, saved_as))

    def _store(self, visit: Visit, record: Record) -> None:
        write = self._history.revise(visit.known, record, clock.now())
        self._journal.write(write)
        if not isinstance(visit.result, AsListed):
            self._journal.leftovers.clear(visit)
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
            if self._untouched(visit) and visit.known and not visit.known.removed_at:
                self.gone.append(visit.known)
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
        self.unidentified += not (visit.key or visit.link)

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
                visit.known = replace(known, times_unlisted=0)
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
