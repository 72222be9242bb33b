"""The list of changes that can happen to a site. `faults` and `honest` add to it."""

import random
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.guard.sites import DoesNotApply, Page, Site

# The dice are seeded alike for every page of a scenario, so a choice holds for the whole site.
Edit = Callable[[Page, random.Random], None]

# The share of the pages that a change reaches on each day of a scenario.
REACHES = {
    "all": (1.0,),
    "half": (0.5,),
    "third": (1 / 3,),
    "one": (0.001,),
    "growing": (0.1, 0.2, 0.3, 0.4, 0.5, 0.6),
    "ending": (1.0, 1.0, 0.0),
    "new": (0.0,),  # only the day's new items, of which there are many
}


@dataclass(frozen=True)
class Change:
    """One spelling of one kind of fault or honest change."""

    kind: str
    edit: Edit
    is_fault: bool
    reaches: tuple[str, ...]

    def applies_to(self, site: Site) -> bool:
        items = site.first_items()
        try:
            self.edit(Page(site, items[1], items), random.Random(0))
        except DoesNotApply:
            return False
        return True


def adder(changes: list[Change], *, is_fault: bool, usual: tuple[str, ...]):
    """Return a decorator that takes a kind and its reaches, and adds an edit to `changes`."""

    def of_kind(kind: str, *reaches: str) -> Callable[[Edit], Edit]:
        def add(edit: Edit) -> Edit:
            changes.append(Change(kind, edit, is_fault, reaches or usual))
            return edit

        return add

    return of_kind
