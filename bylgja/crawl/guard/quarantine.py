"""Keeps the records that the guard doubts out of the database until it can decide on them."""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

from bylgja.config.source import Source
from bylgja.crawl.guard.doubts import FAULT_WORDS, Doubt, Weight, broken_rules, stored_value
from bylgja.crawl.guard.judge import Judge
from bylgja.crawl.guard.likeness import Likeness
from bylgja.crawl.guard.parts import parts_of
from bylgja.crawl.guard.rules import Guard, Loss
from bylgja.crawl.guard.shops import ShopJudges, ShopLosses
from bylgja.crawl.parsing import Parser
from bylgja.crawl.stats import RunStats
from bylgja.crawl.visits import AsListed, Fetched, Misdirected, Visit
from bylgja.crawl.writer import Writer
from bylgja.model.extraction import Reading
from bylgja.model.health import HealthRules
from bylgja.model.records import Record
from bylgja.store.scratch import ScratchList

# Further severe losses count toward `-n`, so that a capped run never crawls a whole blocked site.
_SEVERE_LOSSES_NOT_COUNTED = 10
# A changed record waits for this many more changed records, or pages, which may show a pattern.
_WATCHED_RECORDS, _WATCHED_PAGES = 8, 200
_MOST_ODD_RECORDS = 1000
_MOST_PAGES_KEPT = 10
_NEARLY_ALL = 0.9
_USUAL_MAX_LOSS = HealthRules().max_loss
CONTROLS = 5


@dataclass(slots=True)
class PendingRecord:
    """A record that the run would store, with all that speaks against it."""

    visit: Visit
    record: Record
    loss: Loss | None = None
    doubts: list[Doubt] = field(default_factory=list)
    linked: Record | None = None  # What its link led to before, if that was another record.
    saved_as: str = ""  # The words that name its saved page in a message, if it was saved.
    number: int = 0  # How many pages the run had read before it.

    @property
    def weight(self) -> Weight:
        weights = (doubt.weight for doubt in self.doubts)
        return Weight.LIKELY if self.loss else max(weights, default=Weight.WATCHED)


class Quarantine:
    """Stores a sound record at once, and holds one with a severe loss at once.

    A record with a loss or a doubt waits for `release`. One that has merely changed waits for a
    few more records. With no guard, as under `--accept`, nothing is doubted.
    """

    def __init__(
        self,
        source: Source,
        guard: Guard | None,
        judge: Judge | ShopJudges | None,
        parser: Parser,
        writer: Writer,
        stats: RunStats,
    ) -> None:
        self._guard, self._judge = guard, judge
        self._likeness = Likeness(source)
        self._has_transform = source.transform is not None
        self._parser, self._writer, self._stats = parser, writer, stats
        self._ruled = [each for each in (*source.listing_fields, *source.fields) if each.has_rules]
        self._ruled_parts = [part for part in parts_of(source) if part.field.has_rules]
        self._doubted = ScratchList[PendingRecord]()
        self._odd: deque[PendingRecord] = deque()
        self._watched: deque[PendingRecord] = deque()
        self._pages_kept: Counter[bool] = Counter()
        self._shop_losses = ShopLosses(guard) if guard and guard.product_paths else None
        self._severe_losses = 0
        self._lost_earlier: Counter[str] = Counter()  # among the records that this run has met
        self._controls: list[frozenset[str]] = []  # the fields that each control page lacked
        self.has_unidentified = False  # A box with no link was held. It may be any stored record.

    @property
    def count_toward_limit(self) -> int:
        """The number of records here that count toward `-n`. Those that wait may yet be stored."""
        waiting = len(self._doubted) + len(self._odd) + len(self._watched)
        return waiting + max(0, self._severe_losses - _SEVERE_LOSSES_NOT_COUNTED)

    @property
    def judges_values(self) -> bool:
        return self._judge is not None

    # One record

    def loss(self, visit: Visit, new: Record) -> Loss | None:
        """Return the usual fields that `new` lacks, or None if it lacks none."""
        if self._guard is None:
            return None
        old, fetched = visit.known, visit.result
        if completion := visit.completion:
            # A failed request is an error already, and an edited transform may drop any field.
            is_edited = not (old and old.fingerprint == new.fingerprint)
            dropped = self._guard.usual.difference(new.values) if is_edited else ()
            new = new._replace(filled=new.filled.union(completion.unread, dropped))
        loss = self._guard.loss(old, new)
        doubted = loss.fields if loss else self._guard.doubtful_fields(old, new)
        if doubted and isinstance(fetched, Fetched) and self._looks_blocked(fetched):
            return Loss(doubted, is_severe=True, looks_blocked=True)
        return loss

    def _looks_blocked(self, fetched: Fetched) -> bool:
        if isinstance(fetched.reading, Reading) and fetched.reading.looks_blocked is not None:
            return fetched.reading.looks_blocked
        return self._parser.looks_blocked(fetched.page)

    def submit(self, draft: PendingRecord) -> None:
        """Store the record, hold it, or keep it waiting."""
        visit, loss = draft.visit, draft.loss
        draft.number = self._stats.pages
        self._stats.count_page(draft.record)
        if self._shop_losses:
            self._shop_losses.count(draft.record, loss)
        if visit.is_control:
            self._controls.append(loss.fields if loss else frozenset())
        if self._guard:
            if not self._guard.usual <= draft.record.filled:
                self._stats.unpriced.update(self._guard.unpriced(draft.record))
            draft.record = self._guard.with_losses(visit.known, draft.record)
            self.count_earlier_losses(visit.known, draft.record)
            if not (loss and loss.looks_blocked):
                draft.doubts += self._doubts(draft)
        if loss:
            draft.saved_as = self._stats.save_failed_page(visit.entry, draft.visit.page)
        if not (loss or draft.doubts):
            self._store(draft)
        else:
            self._writer.keep_listed(visit)
            self._admit(draft)
        self._store_cleared()

    def submit_copy(self, draft: PendingRecord, key_field: str) -> None:
        """Hold a known record whose page now shows the key of an earlier item of this run."""
        known, values = draft.visit.known, draft.record.values
        assert known is not None
        stored, read = known.values.get(key_field), values.get(key_field)
        draft.doubts.append(Doubt(key_field, "same_page", Weight.CERTAIN, stored, read))
        self.submit(draft)

    def hold_misdirected(self, visit: Visit, wrong: Misdirected) -> None:
        """Count a record as held, because its link leads to a page that is not its own."""
        assert visit.link
        self._severe_losses += 1
        reason = self._stats.count_misdirected(visit.link, wrong.kind, wrong.target)
        self._writer.note_url_result(visit.entry, "held", reason)

    def count_earlier_losses(
        self, old: Record | None, new: Record | None = None, step: int = 1
    ) -> None:
        """Count the fields that a record lost in earlier runs, and has not got back."""
        if old and old.lost:
            self._lost_earlier.update(dict.fromkeys(old.lost & (new or old).lost, step))

    def _doubts(self, draft: PendingRecord) -> list[Doubt]:
        visit, new = draft.visit, draft.record
        old = draft.linked or visit.known
        doubts: list[Doubt] = []
        for each in self._ruled:
            stored = old.values.get(each.name) if old else None
            read = stored_value(new.values, new.filled, each.name)
            doubts += self._parser.interruptible(broken_rules, each, stored, read)
        for part in self._ruled_parts:
            stored = part.filled(old) if old else None
            doubts += self._parser.interruptible(broken_rules, part.field, stored, part.filled(new))
        if self._judge:
            examine = partial(self._parser.examine, visit.entry, draft.visit.page)
            doubts += self._judge.review(old, new, examine)
            if old and old.values != new.values and old.fingerprint == new.fingerprint:
                doubts += self._likeness.doubts(visit.entry, old.values, new.values)
        return doubts

    def _admit(self, draft: PendingRecord) -> None:
        if draft.loss and draft.loss.is_severe:
            self._severe_losses += 1
            self._hold(draft, [d for d in draft.doubts if d.weight == Weight.CERTAIN])
        elif draft.weight >= Weight.LIKELY:
            self._note_failure(draft)
            self._doubted.append(self._lightened(draft))
        elif draft.weight == Weight.ODD:
            self._odd.append(self._lightened(draft))
        elif draft.visit.known is None and self._writer.checkpoint.resume_point:
            self._store(draft)  # A first crawl that is cut again and again must still get on.
        else:
            self._watched.append(draft)

    def _store_cleared(self) -> None:
        """Store the records that have waited long enough, unless the run has come to doubt them."""
        watched, odd, cleared = self._watched, self._odd, []
        while watched and (
            len(watched) > _WATCHED_RECORDS
            or self._stats.pages - watched[0].number > _WATCHED_PAGES
        ):
            cleared.append(watched.popleft())
        while len(odd) > _MOST_ODD_RECORDS:
            cleared.append(odd.popleft())
        for draft in cleared:
            assert self._judge is not None
            if self._judge.may_be_held(draft.doubts):
                self._doubted.append(self._lightened(draft))
            else:
                self._judge.forget(draft.doubts)
                self._store(draft)

    def _lightened(self, draft: PendingRecord) -> PendingRecord:
        """Drop the pages of a record that will wait long, unless they may be wanted as samples."""
        is_doubted = draft.weight >= Weight.LIKELY
        self._pages_kept[is_doubted] += 1
        if self._pages_kept[is_doubted] > _MOST_PAGES_KEPT:
            visit = draft.visit
            result = None if isinstance(visit.result, Fetched) else visit.result
            entry = replace(visit.entry, position=None)
            draft.visit = replace(visit, result=result, entry=entry, listing=None)
        return draft

    # The end of the run

    def fields_to_control(self) -> set[str]:
        """Return the fields that a run should check on a few of the pages that it has skipped.

        The pages that an incremental run fetches are those that changed, so they are no fair
        sample. And if they are all new, the run has no stored value to judge them by.
        """
        if self._guard is None:
            return set()
        names = self._guard.widespread(self._lacking(), self._stats.pages)
        names &= {name for each in self._doubted if each.loss for name in each.loss.fields}
        if self._judge:
            drafts = chain(self._doubted, self._odd)
            names |= self._judge.wanting_controls(d for draft in drafts for d in draft.doubts)
        return set(filter(None, map(self._guard.page_field_of, names)))

    def release(self, unasked: int, commit_if_due: Callable[[], None]) -> None:
        """Once all pages are in, hold the records that the run has shown to be wrong.

        `unasked` is the number of skipped records that have a page of their own.
        """
        doubted = self._doubted
        first = sorted((*doubted.first, *self._odd, *self._watched), key=lambda d: d.number)
        shares = self._widespread(unasked)
        widespread = shares.keys() - self._sell_outs(shares)
        self._doubted, self._odd, self._watched = ScratchList(), deque(), deque()
        doubts = ScratchList(d for draft in chain(first, doubted.rest()) for d in draft.doubts)
        fault_of = self._judge.verdict(doubts) if self._judge else lambda doubt: doubt.kind
        for draft in chain(first, doubted.rest()):
            commit_if_due()
            faults = [
                doubt._replace(kind=kind)
                for doubt in sorted(draft.doubts, key=lambda each: -each.weight)
                if (kind := fault_of(doubt))
            ]
            if draft.loss and not draft.loss.fields & widespread:
                shops = self._shop_losses
                if not (shops and draft.loss.fields & shops.widespread_beside(draft.record)):
                    draft.loss = None
            if faults or draft.loss:
                self._hold(draft, faults)
            else:
                self._store(draft)

    def _lacking(self) -> Counter[str]:
        waiting = Counter(name for each in self._doubted if each.loss for name in each.loss.fields)
        return self._stats.held_fields + waiting

    def _sell_outs(self, widespread: dict[str, float]) -> set[str]:
        """Return the prices that many items, but not nearly all, have lost by selling out."""
        # An owner who has lowered `max_loss` wants such a loss held, whatever its reason.
        if not (self._guard and self._stats.unpriced) or self._guard.max_loss < _USUAL_MAX_LOSS:
            return set()
        losses = ((each.loss.fields, each.record) for each in self._doubted if each.loss)
        explained = Counter(n for lost, new in losses for n in lost & self._guard.unpriced(new))
        lacking = self._lacking()
        return {
            name
            for name, share in widespread.items()
            if share <= _NEARLY_ALL and explained[name] >= _NEARLY_ALL * lacking[name]
        }

    def _widespread(self, unasked: int) -> dict[str, float]:
        """Return the fields that too much of the source lacks, each with the share that does.

        Earlier runs' losses count too.
        """
        if self._guard is None:
            return {}
        lacking, pages, skipped = self._lacking(), self._stats.pages, self._stats.skipped
        widespread = {}
        for name, count in lacking.items():
            if not self._guard.page_field_of(name) or not unasked:
                unseen = 0.0  # The listing shows that the skipped records are as they were.
            elif self._controls:
                unseen = (
                    unasked * sum(name in each for each in self._controls) / len(self._controls)
                )
            else:
                unseen = unasked * count / pages
            total = count + self._lost_earlier[name] + unseen
            if total > self._guard.most_lacking(name, pages + skipped):
                widespread[name] = total / (pages + skipped)
        return widespread

    def _store(self, draft: PendingRecord) -> None:
        self._writer.save(draft.visit, draft.record)
        if draft.visit.page and not draft.saved_as:
            self._stats.samples.good(draft.visit.entry, draft.record.key, draft.visit.page)

    def _hold(self, draft: PendingRecord, faults: Sequence[Doubt]) -> None:
        """Count a record as held. Of a field's faults, the first is the one that is reported."""
        visit, loss, stats = draft.visit, draft.loss, self._stats
        self._note_failure(draft)
        if draft.linked:
            self._writer.mark_listed(draft.linked)
        saved_as = draft.saved_as or (self._save_page(visit) if faults else "")
        stats.count_held(saved_as, has_wrong_values=any(each.kind != "moved" for each in faults))
        for name in dict.fromkeys(each.field for each in faults):
            first = next(each for each in faults if each.field == name)
            stats.count_suspect(name, first.kind, draft.record.url, first.stored, first.read)
        if loss:
            stats.count_loss(loss.fields, loss.looks_blocked)
            reason = f"it lacks {', '.join(sorted(loss.fields))}"
        else:
            reason = f"{faults[0].field} {FAULT_WORDS[faults[0].kind]}"
        self._writer.note_url_result(visit.entry, "held", reason)
        self.has_unidentified |= not (visit.known or visit.link)

    def _save_page(self, visit: Visit) -> str:
        """Save the detail page or, for a record that has none, its listing page."""
        if visit.page is None and (position := visit.entry.position):
            return self._stats.save_failed_page(position.step, position.page)
        return self._stats.save_failed_page(visit.entry, visit.page)

    def _note_failure(self, draft: PendingRecord) -> None:
        if self._has_transform and draft.visit.completion:  # It is shared by the page's records.
            draft.visit.completion.stays_due = True
        if not isinstance(draft.visit.result, AsListed):
            self._writer.checkpoint.add_failure(draft.visit)
