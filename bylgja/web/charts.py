"""Where the marks of the charts go. Templates draw them as SVG."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from bylgja.model.clock import parse_time
from bylgja.model.query import META_FIELDS, Flat
from bylgja.model.records import Change, Value
from bylgja.model.runs import Run
from bylgja.model.terms import number_in

RUNS_CHARTED = 20

_SHORTEST_BAR = 0.15  # a failed run has no records, and must still be seen
_LARGEST = 1e300
_LONGEST_NUMBER = 40
_LEFT, _RIGHT, _TOP, _BOTTOM = 2.0, 98.0, 12.0, 88.0  # percent of the picture


@dataclass(frozen=True, slots=True)
class Bar:
    run: Run
    records: int
    slot: int  # of RUNS_CHARTED; the newest run has the last
    height: float  # from 0 to 1


@dataclass(frozen=True, slots=True)
class Point:
    at: datetime
    value: Value
    x: float
    y: float


@dataclass(frozen=True, slots=True)
class Line:
    """A field's values over time. Each holds until the next, and the last until `end`."""

    field: str
    points: list[Point]
    lowest: Value
    highest: Value
    end: datetime

    @property
    def path(self) -> str:
        first, *later = self.points
        return f"M{first.x} {first.y}{''.join(f'H{p.x}V{p.y}' for p in later)}H{_RIGHT}"


def run_bars(newest_first: Sequence[Run]) -> list[Bar]:
    """As high as the records that each run stored, confirmed or found fresh."""
    sizes = [run.records_processed + run.records_skipped for run in newest_first]
    most = max([1, *sizes])
    return [
        Bar(run, size, RUNS_CHARTED - 1 - age, round(max(size / most, _SHORTEST_BAR), 3))
        for age, (run, size) in enumerate(zip(newest_first, sizes, strict=True))
    ]


def history_lines(record: Flat, newest_first: Sequence[Change]) -> Iterator[Line]:
    """A line for each field that has had two different numbers."""
    last_seen = parse_time(str(record["_crawled_at"] or record["_changed_at"]))
    for field in record:
        readings = [
            (change.at, value, number)
            for change in reversed(newest_first)
            if field in change.fields
            and (number := _number_of(value := change.fields[field][1])) is not None
        ]
        if field not in META_FIELDS and len({number for _, _, number in readings}) > 1:
            yield _line(field, readings, last_seen)


def _line(field: str, readings: list[tuple[datetime, Value, float]], last_seen: datetime) -> Line:
    times = [at for at, _, _ in readings]
    start, end = min(times), max(*times, last_seen)
    seconds = (end - start).total_seconds() or 1
    _, lowest, low = min(readings, key=lambda reading: reading[2])
    _, highest, high = max(readings, key=lambda reading: reading[2])
    points = [
        Point(
            at,
            value,
            x=round(_LEFT + (at - start).total_seconds() / seconds * (_RIGHT - _LEFT), 2),
            y=round(_BOTTOM - (number - low) / (high - low) * (_BOTTOM - _TOP), 2),
        )
        for at, value, number in readings
    ]
    return Line(field, points, lowest, highest, end)


def _number_of(value: Value) -> float | None:
    """As a search reads it, so that `$19.90` counts."""
    if isinstance(value, str) and len(value) <= _LONGEST_NUMBER:
        value = number_in(value.strip())
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if abs(value) < _LARGEST else None
