"""Keeps the records that the guard doubts out of the database until it can decide on them."""

from collections import Counter
from dataclasses import dataclass, replace

from bylgja.crawl.guard.rules import Guard, Loss
from bylgja.crawl.parsing import Parser
from bylgja.crawl.stats import RunStats
from bylgja.crawl.visits import Fetched, Visit
from bylgja.crawl.writer import Writer
from bylgja.model.extraction import Reading
from bylgja.model.records import Record

# Further severe losses count toward `-n`, so that a capped run never crawls a whole blocked site.
_SEVERE_LOSSES_NOT_COUNTED = 10


@dataclass(frozen=True, slots=True)
class Suspect:
    """A record in quarantine. Its page is not kept in memory."""

    visit: Visit
    record: Record
    loss: Loss
    saved_as: str  # The words that name its saved page in a message, if it was saved.


class Quarantine:
    """A record with a severe loss is held at once. Any other suspect waits for `release`.

    With no guard, as under `--accept`, nothing is doubted.
    """

    def __init__(self, guard: Guard | None, parser: Parser, writer: Writer, stats: RunStats):
        self._guard = guard
        self._parser = parser
        self._writer = writer
        self._stats = stats
        self._suspects: list[Suspect] = []
        self._severe_losses = 0
        self.has_unidentified = False  # A box with no link was held. It may be any stored record.

    @property
    def count_toward_limit(self) -> int:
        """The number of records here that count toward `-n`. Suspects do, as they may be stored."""
        return len(self._suspects) + max(0, self._severe_losses - _SEVERE_LOSSES_NOT_COUNTED)

    def inspect(self, visit: Visit, new: Record) -> Loss | None:
        """Return the reason to doubt `new`, or None if it may be stored now."""
        if self._guard is None:
            return None
        old, fetched = visit.known, visit.result
        loss = self._guard.loss(old, new)
        doubted = loss.fields if loss else self._guard.doubtful_fields(old, new)
        if doubted and isinstance(fetched, Fetched) and self._looks_blocked(fetched):
            return Loss(doubted, is_severe=True, looks_blocked=True)
        return loss

    def add(self, visit: Visit, record: Record, loss: Loss) -> None:
        page = visit.page
        saved_as = self._stats.save_failed_page(visit.entry, page)
        suspect = Suspect(replace(visit, result=None) if page else visit, record, loss, saved_as)
        if loss.is_severe:
            self._severe_losses += 1
            self._hold(suspect)
        else:
            self._suspects.append(suspect)

    def release(self) -> None:
        """Once all pages are in, hold the suspects whose loss is widespread, and store the rest."""
        suspects, self._suspects = self._suspects, []
        if self._guard is None:
            return
        lacking = Counter(name for suspect in suspects for name in suspect.loss.fields)
        widespread = self._guard.widespread(self._stats.held_fields + lacking, self._stats.pages)
        for suspect in suspects:
            if suspect.loss.fields & widespread:
                self._hold(suspect)
            else:
                self._writer.save(suspect.visit, suspect.record)

    def _looks_blocked(self, fetched: Fetched) -> bool:
        if isinstance(fetched.reading, Reading) and fetched.reading.looks_blocked is not None:
            return fetched.reading.looks_blocked
        return self._parser.looks_blocked(fetched.page)

    def _hold(self, suspect: Suspect) -> None:
        stats, visit, loss = self._stats, suspect.visit, suspect.loss
        message = f"it lacks {', '.join(sorted(loss.fields))}"
        self._writer.note_url_result(visit.entry, "held", message)
        stats.held_pages += 1
        stats.held_sample = stats.held_sample or suspect.saved_as
        stats.held_blocked += loss.looks_blocked
        stats.held_fields.update(loss.fields)
        self.has_unidentified |= not (visit.known or visit.link)
