"""How a record's numbers move: by how much, and whether to a new low."""

import math
from collections.abc import Iterator
from functools import cached_property

from bylgja.model.differences import Difference, differences_at
from bylgja.model.records import Change, Value
from bylgja.model.terms import as_number
from bylgja.store.store import Store


def percent_moved(old: Value, new: Value) -> float | None:
    before, after = as_number(old), as_number(new)
    if not before or after is None:
        return None
    percent = 100 * (after - before) / abs(before)
    return percent if math.isfinite(percent) else None


class Lows:
    """Compares a source's new values with the histories of their records."""

    def __init__(self, store: Store, source: str) -> None:
        self._store, self._source = store, source

    def is_new_low(self, change: Change, part: Difference) -> bool:
        """Return whether the part fell below every earlier value. A first value is no new low."""
        old, new = as_number(part.old), as_number(part.new)
        if new is None or (old is not None and new >= old):
            return False
        earlier = (as_number(value) for value in self._earlier_values(change, part))
        lowest = min((each for each in (old, *earlier) if each is not None), default=None)
        return lowest is not None and new < lowest

    def _earlier_values(self, change: Change, part: Difference) -> Iterator[Value]:
        """Yield each value as the next event replaced it, unless an undo took it back."""
        stands = True
        for event in self._store.changes.select([self._source], key=change.key):
            if (event.id or 0) >= (change.id or 0):
                return
            is_from_site = event.run_id not in self._void_runs
            for each in differences_at(event, part.path, with_elements=True):
                if each.label == part.label:
                    if stands:
                        yield each.old
                    stands = is_from_site
            # A record that returns has been read again, so the site has shown all its values.
            stands |= is_from_site and event.kind == "returned"

    @cached_property
    def _void_runs(self) -> set[str]:
        """The undos, and the runs that they took back."""
        runs = self._store.runs
        return runs.undo_ids(self._source) | runs.undone_ids(self._source)
