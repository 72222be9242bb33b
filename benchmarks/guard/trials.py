"""Takes a site through its ordinary days, and then through each scenario from a copy of them."""

import math
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from benchmarks.guard.changes import REACHES, Change
from benchmarks.guard.crawling import Seen, crawl
from benchmarks.guard.judging import Day
from benchmarks.guard.server import Server
from benchmarks.guard.sites import Items, Page, Site, publish
from bylgja.model.runs import Mode

ORDINARY_DAYS: tuple[Mode, ...] = ("full", "incremental", "full", "incremental", "full")
_NEW_RANGE = 8


class Unusable(Exception):
    """The config does not read the truth from the site even on its first day."""


@dataclass(frozen=True)
class Scenario:
    id: str
    change: Change
    reach: str
    mode: Mode


@dataclass
class Result:
    id: str
    kind: str
    is_fault: bool
    is_real: bool
    # False for a fault that misleads no field, and for an honest change that does.
    counts: bool = True
    failures: list[str] = field(default_factory=list)
    held_needlessly: int = 0
    last: Seen | None = None


class Trial:
    """One site on one server. Its workspaces are made in `folder`."""

    def __init__(self, site: Site, server: Server, folder: Path) -> None:
        self._site, self._server, self._folder = site, server, folder

    def run(self, scenarios: Iterable[Scenario], keep: Path | None = None) -> Iterator[Result]:
        """Yield the result of the ordinary days, and then that of each scenario."""
        items, seen, result = self._ordinary_days()
        yield result
        if not result.failures:
            for scenario in scenarios:
                yield self._play(scenario, items, seen, keep)

    def cost(self) -> tuple[float, float]:
        """Return the CPU seconds of full crawls on ordinary days, with the checks on and off."""
        items, dice = self._site.first_items(), Random(self._site.name)
        seconds = {True: 0.0, False: 0.0}
        for day in range(len(ORDINARY_DAYS) + 1):
            self._show([Page(self._site, item, items) for item in items.values()])
            for checks in (True, False) if day % 2 else (False, True):
                home = self._folder / f"checks-{checks}"
                seen = crawl(home, self._site, self._server, "full", checks=checks)
                seconds[checks] += seen.cpu_seconds
            items = self._site.next_day(items, dice, new=1)
        return seconds[True], seconds[False]

    def _show(self, pages: list[Page]) -> Items:
        self._server.show(publish(self._site, pages))
        return {page.truth["id"]: page.truth for page in pages}

    def _ordinary_days(self) -> tuple[Items, Seen, Result]:
        site, dice = self._site, Random(self._site.name)
        items, before = site.first_items(), None
        result = Result(f"{site.name}/ordinary", "ordinary days", False, site.is_real)
        for number, mode in enumerate(ORDINARY_DAYS):
            items = site.next_day(items, dice, new=number % 2) if number else items
            self._show([Page(site, item, items) for item in items.values()])
            seen = result.last = crawl(self._folder / "ordinary", site, self._server, mode)
            day = Day(site, items, before or seen, seen)
            result.failures = [f"day {number + 1}: {each}" for each in day.honest_failures()]
            if before is None and day.misread(seen) and not seen.run.records_held:
                raise Unusable(result.failures[0])
            if result.failures:
                break
            before = seen
        return items, seen, result

    def _play(self, scenario: Scenario, items: Items, before: Seen, keep: Path | None) -> Result:
        site, change, dice = self._site, scenario.change, Random(scenario.id)
        guarded, unguarded = self._copy("guarded"), self._copy("unguarded")
        result = Result(
            scenario.id, change.kind, change.is_fault, site.is_real, not change.is_fault
        )
        order = dice.sample(sorted(items), len(items))
        self._keep(keep, scenario, 0, [Page(site, item, items) for item in items.values()])
        for number, share in enumerate(REACHES[scenario.reach], 1):
            items = site.next_day(items, dice, new=_NEW_RANGE if scenario.reach == "new" else 2)
            reached = _reached(scenario.reach, share, order, sorted(items.keys() - set(order)))
            pages = [Page(site, item, items) for item in items.values()]
            for page in pages:
                if page.truth["id"] in reached:
                    change.edit(page, Random(scenario.id))
            truth = self._show(pages)
            read = crawl(unguarded, site, self._server, scenario.mode, checks=False, accept=True)
            affected = Day(site, truth, before, read).misread(read)
            if affected and not change.is_fault:
                result.counts = False
                break
            after = result.last = crawl(guarded, site, self._server, scenario.mode)
            self._keep(keep, scenario, number, pages)
            day, before = Day(site, truth, before, after), after
            if change.is_fault:
                result.counts |= bool(affected)
                result.held_needlessly += day.held_needlessly(affected, reached)
            failures = day.fault_failures(affected) if change.is_fault else day.honest_failures()
            result.failures = [f"day {number}: {each}" for each in failures]
            if result.failures:
                result.counts = True
                break
        return result

    def _copy(self, name: str) -> Path:
        shutil.rmtree(self._folder / name, ignore_errors=True)
        return shutil.copytree(self._folder / "ordinary", self._folder / name)

    def _keep(self, keep: Path | None, scenario: Scenario, day: int, pages: list[Page]) -> None:
        if keep is None:
            return
        folder = keep / scenario.id
        shutil.copytree(self._folder / "guarded", folder / f"day-{day}/home", dirs_exist_ok=True)
        for path, text in publish(self._site, pages).items():
            name = path.rsplit("/", 1)[1] or "listing"
            (folder / f"day-{day}/{name}.html").write_text(text, encoding="utf-8")


def _reached(reach: str, share: float, known: list[int], new: list[int]) -> set[int]:
    """Return the items that a change reaches: that share of the known ones, and of the new ones."""
    if reach == "new":
        return set(new)
    # From a fifth of the site on, a new item is always among them.
    newcomers = math.ceil(share * len(new)) if share >= 0.2 else 0
    return {*known[: max(int(share * len(known)), share > 0)], *new[:newcomers]}
