"""Keeps a stored date when its text has only grown older, as "2 weeks ago" does."""

from collections import defaultdict, deque
from collections.abc import Iterator, Set
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import ceil

from bylgja.model import clock
from bylgja.model.estimates import Estimate
from bylgja.model.records import Record, Value, Values
from bylgja.model.steady import without_volatile

_DAY = 86400
_STALE_PAGE_SECONDS = 300  # A cache may serve a text that was written so long ago.
_READING_SECONDS = 50  # between the reading of a page and the making of its record
_HALF_A_YEAR = timedelta(days=183)


def with_settled_dates(values: Values, known: Record | None, volatile: Set[str]) -> Values:
    """Return the values, with the stored date in place of each estimate that agrees with it."""
    if known is None:
        return values
    ageing = _Ageing(known, clock.now(), volatile)
    return {n: ageing.settled(known.values.get(n), value, n) for n, value in values.items()}


def has_edited_date(listed: Values, known: Record, volatile: Set[str]) -> bool:
    """Return whether a listing's estimate contradicts the stored date that the listing gave."""
    dated = {
        name: without_volatile(value, volatile, name)
        for name, value in listed.items()
        if isinstance(value, Estimate | dict | list)
        and name in known.values
        and name not in known.from_detail
        and name not in volatile
    }
    settled = with_settled_dates(dated, known, volatile) if dated else {}
    return any(
        any(_estimated(value, name))
        and value != without_volatile(known.values[name], volatile, name)
        for name, value in settled.items()
    )


@dataclass(frozen=True, slots=True)
class _Ageing:
    known: Record
    now: datetime
    volatile: Set[str]

    def settled(self, old: Value, new: Value, name: str) -> Value:
        if isinstance(new, Estimate) and isinstance(old, str):
            return old if self._agree(old, new) else new
        if isinstance(new, dict) and isinstance(old, dict):
            return {k: self.settled(old.get(k), each, f"{name}.{k}") for k, each in new.items()}
        if (
            isinstance(new, list)
            and isinstance(old, list)
            and (dated := set(_estimated(new, name)))
        ):
            pairs = _paired(old, new, name, {*dated, *self.volatile})
            return [self.settled(before, each, name) for before, each in pairs]
        return new

    def _agree(self, old: str, new: Estimate) -> bool:
        try:
            stored, read = clock.parse_time(old), clock.parse_time(new)
        except (ValueError, OverflowError):
            return False
        is_day = "T" not in new
        if is_day == ("T" in old):
            return False
        if not new.unit_seconds:  # A day that has just gone by is not yet next year's.
            is_near = new.direction == "past" or self.now - stored < _HALF_A_YEAR
            return old[4:] == new[4:] and stored <= read and is_near
        unit = max(new.unit_seconds, self._unit_ahead(stored, is_day))
        # An age never shrinks, so an estimate cannot move on by more than the time that passed.
        first_seen, gap = self.known.first_seen_at, (read - stored).total_seconds()
        if is_day:
            days, passed = (
                ceil(unit / _DAY),
                self.now.astimezone().date() - first_seen.astimezone().date(),
            )
            return -days <= gap / _DAY <= min(days, passed.days)
        most = unit + _STALE_PAGE_SECONDS
        return -most <= gap <= min(most, (self.now - first_seen).total_seconds() + _READING_SECONDS)

    def _unit_ahead(self, stored: datetime, is_day: bool) -> int:
        """Return the largest unit in which a coming date may have been given, as "in 2 weeks".

        Such a text grows more exact with time, so the stored date is the rougher of the two.
        """
        units = [0]
        for read_at in (self.known.first_seen_at, self.known.changed_at):
            then = read_at.astimezone().date()
            day = stored.date() if is_day else stored.astimezone().date()
            if (days := (day - then).days) >= 28 and day.day == then.day:
                units.append((366 if day.month == then.month else 31) * _DAY)
            elif days > 0:
                units.append(_DAY if days % 7 else 7 * _DAY)
            elif stored - read_at > timedelta(minutes=55):
                units.append(3600)
        return max(units)


def _estimated(value: Value, name: str) -> Iterator[str]:
    """Yield the dotted name of each estimate in the value."""
    if isinstance(value, Estimate):
        yield name
    elif isinstance(value, list):
        for each in value:
            yield from _estimated(each, name)
    elif isinstance(value, dict):
        for key, each in value.items():
            yield from _estimated(each, f"{name}.{key}")


def _paired(
    old: list[Value], new: list[Value], name: str, ignored: Set[str]
) -> Iterator[tuple[Value, Value]]:
    """Pair each element with a stored one that is otherwise equal, or else is in its place."""

    def likeness(element: Value) -> str:
        return repr(without_volatile(element, ignored, name)) if isinstance(element, dict) else ""

    alike: defaultdict[str, deque[Value]] = defaultdict(deque)
    for element in old:
        alike[likeness(element)].append(element)
    for index, element in enumerate(new):
        in_place = old[index] if len(old) == len(new) else None
        waiting = alike[likeness(element)]
        yield waiting.popleft() if waiting else in_place, element
