"""Judges the combinations of `each` that give nothing, and resumes a run among the combinations."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from bylgja.config.source import Source
from bylgja.model.extraction import Step


class Combinations:
    """A combination with no results is ordinary, unless every one of its origin is like that."""

    def __init__(self, source: Source) -> None:
        self._origins = source.origins
        self._empty: defaultdict[int, set[int]] = defaultdict(set)
        self._missing: defaultdict[int, set[int]] = defaultdict(set)
        self._answered: set[int] = set()
        self._examples: dict[int, tuple[Step, str, str]] = {}

    def is_first_page(self, step: Step) -> bool:
        """Whether it is the first page that a combination's values ask for."""
        origin = self._origins[step.origin]
        if step.number or not origin.each:
            return False
        names = {each.name for each in origin.each}
        requests = (origin.own_placeholders, *(level.placeholders for level in origin.follow))
        return step.depth < len(requests) and not names.isdisjoint(requests[step.depth])

    def add_read(self, step: Step) -> None:
        if self.is_first_page(step):
            self._answered.add(step.origin)

    def add_empty(self, step: Step) -> bool:
        """Note a first page with no items, and return whether all of its origin's were so."""
        self._empty[step.origin].add(step.combination)
        return len(self._empty[step.origin]) == self._origins[step.origin].combination_count

    def add_missing(self, step: Step, kind: str, message: str) -> None:
        """Note a first page that was not found, or whose JSON had no list."""
        self._missing[step.origin].add(step.combination)
        self._examples.setdefault(step.origin, (step, kind, message))

    def failures(self) -> Iterator[tuple[Step, str, str]]:
        """Yield a page, kind and message for each origin in which every combination was missing."""
        for origin, missing in self._missing.items():
            is_every = len(missing) == self._origins[origin].combination_count
            if is_every and origin not in self._answered:
                step, kind, message = self._examples[origin]
                yield step, kind, f"{message}; no combination of `each` gave a listing"
        self._missing.clear()


def resumed_steps(stored: Sequence[Step], first: Sequence[Step], is_cut: bool) -> list[Step]:
    """Return the pages at which to resume, given those that an interrupted run had not finished.

    A listing that was not begun gets this run's dates. If the stored list was cut at its limit, the
    combinations after it follow, or a long list would never be read to its end.
    """
    fresh = {(step.origin, step.combination): step for step in first}
    steps = [
        step if step.number or step.depth else fresh.get((step.origin, step.combination), step)
        for step in stored
    ]
    if is_cut:
        last = stored[-1].origin, stored[-1].combination
        steps += [step for place, step in fresh.items() if place > last]
    return steps
