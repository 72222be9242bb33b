"""Lays out the charts of runs and of a record's numbers. The templates draw the SVG."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from bylgja.health.past import JudgedRun
from bylgja.model import clock
from bylgja.model.query import META_FIELDS, Flat
from bylgja.model.records import Change, Value
from bylgja.model.runs import Run
from bylgja.model.terms import as_number

RUNS_CHARTED = 20

_SHORTEST_BAR = 0.15  # a failed run has no records, but its bar must still be visible
_LEFT, _RIGHT, _TOP, _BOTTOM = 2.0, 98.0, 12.0, 88.0  # percent of the picture
_NARROWEST_GAP = 2.0


@dataclass(frozen=True, slots=True)
class Bar:
    run: Run
    verdict: str
    records: int
    slot: int  # its position among RUNS_CHARTED slots; the newest run is last
    height: float  # from 0 to 1


@dataclass(frozen=True, slots=True)
class Point:
    at: datetime
    value: Value
    x: float
    y: float | None  # None if the field has no number from this time on


@dataclass(frozen=True, slots=True)
class LineChart:
    """A field's values over time. Each lasts until the next, and the last until `end`."""

    field: str
    points: list[Point]
    lowest: Value
    highest: Value
    end: datetime

    @property
    def path(self) -> str:
        steps, is_drawing = [], False
        for point, until in self._spans():
            if point.y is not None:
                steps.append(f"V{point.y}" if is_drawing else f"M{point.x} {point.y}")
                steps.append(f"H{until}")
            is_drawing = point.y is not None
        return "".join(steps)

    @property
    def gaps(self) -> list[tuple[Point, float]]:
        """The points at which the field has no number, each with the width of its gap."""
        return [
            (point, round(max(until - point.x, _NARROWEST_GAP), 2))
            for point, until in self._spans()
            if point.y is None
        ]

    def _spans(self) -> Iterator[tuple[Point, float]]:
        return zip(self.points, [*(each.x for each in self.points[1:]), _RIGHT], strict=True)


def run_bars(newest_first: Sequence[JudgedRun]) -> list[Bar]:
    """Return a bar for each run, scaled to the records that it stored, confirmed or skipped."""
    sizes = [each.run.records_processed + each.run.records_skipped for each in newest_first]
    most = max([1, *sizes])
    return [
        Bar(
            each.run,
            each.verdict,
            size,
            RUNS_CHARTED - 1 - age,
            round(max(size / most, _SHORTEST_BAR), 3),
        )
        for age, (each, size) in enumerate(zip(newest_first, sizes, strict=True))
    ]


def history_lines(record: Flat, newest_first: Sequence[Change]) -> Iterator[LineChart]:
    """Yield a chart for each field whose number has changed, vanished or come back."""
    last_seen = clock.parse_time(str(record["_crawled_at"] or record["_changed_at"]))
    changes = newest_first[::-1]
    for field in dict.fromkeys((*record, *(name for each in changes for name in each.fields))):
        numbers = [as_number(each.fields[field][1]) for each in changes if field in each.fields]
        has_moved = any(old is not None and old != new for old, new in pairwise(numbers))
        if has_moved and field not in META_FIELDS:
            yield _line(field, list(_readings(field, changes)), last_seen)


def _readings(field: str, changes: Sequence[Change]) -> Iterator[tuple[datetime, Value]]:
    """Yield the field's values from its first number on. A removed record has no value."""
    value: Value = None
    has_begun = False
    for change in changes:
        if field in change.fields:
            value = change.fields[field][1]
        elif change.kind == "changed":
            continue
        has_begun = has_begun or as_number(value) is not None
        if has_begun:
            yield change.at, None if change.kind == "removed" else value


def _line(field: str, readings: list[tuple[datetime, Value]], last_seen: datetime) -> LineChart:
    times = [at for at, _ in readings]
    start, end = min(times), max(*times, last_seen)
    seconds = (end - start).total_seconds() or 1
    values = {number: value for _, value in readings if (number := as_number(value)) is not None}
    low, high = min(values, default=0), max(values, default=0)

    def y_of(number: float | None) -> float | None:
        if number is None:
            return None
        share = (number - low) / (high - low) if high > low else 0.5
        return round(_BOTTOM - share * (_BOTTOM - _TOP), 2)

    points = [
        Point(
            at,
            value,
            x=round(_LEFT + (at - start).total_seconds() / seconds * (_RIGHT - _LEFT), 2),
            y=y_of(as_number(value)),
        )
        for at, value in readings
    ]
    return LineChart(field, points, values.get(low), values.get(high), end)
