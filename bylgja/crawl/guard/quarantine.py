"""The pages that the guard doubts: held at once, or set aside until the run's pages are all in."""

from collections import Counter
from dataclasses import dataclass, replace

from bylgja.crawl.guard.rules import Guard, Loss
from bylgja.crawl.parsing import Parsing
from bylgja.crawl.stats import Findings
from bylgja.crawl.visits import Visit
from bylgja.crawl.writer import Journal
from bylgja.model.fetching import Page
from bylgja.model.records import Record

# Past these, held pages count towards `-n`, so that a capped run never crawls a whole blocked site.
_HELD_FOR_FREE = 10


@dataclass(frozen=True, slots=True)
class _Aside:
    visit: Visit
    record: Record
    loss: Loss
    saved_as: str


class Holding:
    """With no guard, as under `--accept`, nothing is doubted."""

    def __init__(
        self, guard: Guard | None, parsing: Parsing, journal: Journal, findings: Findings
    ) -> None:
        self._guard = guard
        self._parsing = parsing
        self._journal = journal
        self._findings = findings
        self._aside: list[_Aside] = []
        self._hollow = 0
        self.unidentified = 0  # held boxes that may be any stored record

    @property
    def taken(self) -> int:
        """What counts towards `-n`. A page set aside may yet be stored, so it does."""
        return len(self._aside) + max(0, self._hollow - _HELD_FOR_FREE)

    def loss(self, old: Record | None, new: Record, page: Page | None) -> Loss | None:
        if self._guard is None:
            return None
        loss = self._guard.loss(old, new)
        doubted = loss.fields if loss else self._guard.suspect_fields(old, new)
        if doubted and page and self._parsing.looks_blocked(page):
            return Loss(doubted, is_hollow=True, looks_blocked=True)
        return loss

    def set_aside(self, visit: Visit, record: Record, loss: Loss, page: Page | None) -> None:
        saved_as = self._findings.saved_as(visit.entry, page)
        without_page = replace(visit, result=None) if page else visit
        aside = _Aside(without_page, record, loss, saved_as)
        if loss.is_hollow:
            self._hollow += 1
            self._hold(aside)
        else:
            self._aside.append(aside)

    def release(self) -> list[tuple[Visit, Record]]:
        """Hold those whose loss has turned out to be widespread, and return the rest."""
        asides, self._aside = self._aside, []
        if self._guard is None:
            return []
        findings = self._findings
        lacking = findings.held_fields + Counter(n for each in asides for n in each.loss.fields)
        widespread = self._guard.widespread(lacking, findings.pages)
        for aside in asides:
            if aside.loss.fields & widespread:
                self._hold(aside)
        return [(each.visit, each.record) for each in asides if not each.loss.fields & widespread]

    def _hold(self, aside: _Aside) -> None:
        findings, visit = self._findings, aside.visit
        self._journal.note(visit.entry, "held", f"it lacks {', '.join(sorted(aside.loss.fields))}")
        findings.held_pages += 1
        findings.held_sample = findings.held_sample or aside.saved_as
        findings.held_blocked += aside.loss.looks_blocked
        findings.held_fields.update(aside.loss.fields)
        self.unidentified += not (visit.known or visit.link)
