"""How a record's numbers move: which parts changed, by how much, and whether to a new low."""

import math
import re
from collections.abc import Iterator
from functools import cached_property

from bylgja.model.differences import Difference, differences
from bylgja.model.paths import field_of, is_part_of, picked
from bylgja.model.records import Change, Value, is_filled
from bylgja.model.terms import number_in
from bylgja.store.store import Store

# An undo's `detail` names the run that it took back, even if it found no value left to restore.
_UNDONE_RUN = re.compile(r"\brun ([0-9a-f-]{36})")


def changed_parts(change: Change, path: str, *, with_elements: bool = False) -> list[Difference]:
    """Return what the event changed at the path.

    `with_elements` includes the values there of a list's elements that came or went.
    """
    if (name := field_of(path, change.fields)) is None:
        return []
    parts = differences(name, *change.fields[name])
    return [each for part in parts for each in _at_path(part, path, with_elements)]


def _at_path(part: Difference, path: str, with_elements: bool) -> Iterator[Difference]:
    """Yield the part if it is within the path, or what it changed there if it contains the path."""
    if is_part_of(part.path, path):
        yield part
    elif (part.kind == "changed" or with_elements) and is_part_of(path, part.path):
        rest = path[len(part.path) + 1 :]
        old, new = picked(part.old, rest), picked(part.new, rest)
        if old != new and (is_filled(old) or is_filled(new)):
            yield Difference(path, f"{part.label}.{rest}", old, new)


def percent_moved(old: Value, new: Value) -> float | None:
    before, after = _number(old), _number(new)
    if not before or after is None:
        return None
    percent = 100 * (after - before) / abs(before)
    return percent if math.isfinite(percent) else None


def _number(value: Value) -> float | None:
    number = number_in(value) if isinstance(value, str) else value
    if isinstance(number, bool) or not isinstance(number, int | float):
        return None
    return float(number) if abs(number) < 1e300 else None


class Lows:
    """Compares a source's new values with the histories of their records."""

    def __init__(self, store: Store, source: str) -> None:
        self._store, self._source = store, source

    def is_new_low(self, change: Change, part: Difference) -> bool:
        """Return whether the part fell below every earlier value. A first value is no new low."""
        old, new = _number(part.old), _number(part.new)
        if new is None or (old is not None and new >= old):
            return False
        earlier = (_number(value) for value in self._earlier_values(change, part))
        lowest = min((each for each in (old, *earlier) if each is not None), default=None)
        return lowest is not None and new < lowest

    def _earlier_values(self, change: Change, part: Difference) -> Iterator[Value]:
        """Yield each value as the next event replaced it, unless an undo took it back."""
        stands = True
        for event in self._store.changes.select([self._source], key=change.key):
            if (event.id or 0) >= (change.id or 0):
                return
            is_from_site = event.run_id not in self._void_runs
            for each in changed_parts(event, part.path, with_elements=True):
                if each.label == part.label:
                    if stands:
                        yield each.old
                    stands = is_from_site
            # A record that returns has been read again, so the site has shown all its values.
            stands |= is_from_site and event.kind == "returned"

    @cached_property
    def _void_runs(self) -> set[str]:
        """The undos, and the runs that they took back. An undo can itself be taken back."""
        ids = self._store.runs.undo_ids(self._source)
        undos = filter(None, map(self._store.runs.get, ids))
        undone: set[str] = set()
        for undo in sorted(undos, key=lambda run: -run.sequence):
            if undo.run_id not in undone:
                undone.update(_UNDONE_RUN.findall(undo.detail or ""))
        return ids | undone
