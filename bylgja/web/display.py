"""Formats values and lays out charts for the templates, which do the escaping and draw the SVG."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from bylgja.config.schedule.times import zone
from bylgja.model import clock
from bylgja.model.differences import Difference, differences
from bylgja.model.query import META_FIELDS, Flat
from bylgja.model.records import Change, Value, is_filled
from bylgja.model.runs import Run
from bylgja.model.terms import number_in
from bylgja.model.text import count_of, one_line, shorten

_WEB_ADDRESS = re.compile(r"https?://[^\s\x00-\x1f]+", re.IGNORECASE)
_TITLE_FIELDS = ("title", "name", "headline", "link_text")
# Matches text in backticks, or a bylgja command from the start of the text or a colon up to the end
# of its sentence.
_COMMAND = re.compile(r"`([^`]+)`|(?:^|(?<=: ))((?:sudo )?bylgja .+?)(?=[.,;](?: |$)|$)")
_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))

RUNS_CHARTED = 20

_SHORTEST_BAR = 0.15  # a failed run has no records, but its bar must still be visible
_LARGEST = 1e300
_LONGEST_NUMBER = 40
_LEFT, _RIGHT, _TOP, _BOTTOM = 2.0, 98.0, 12.0, 88.0  # percent of the picture


def is_web_address(value: object) -> bool:
    """Return whether the value may become a link. `javascript:` and `data:` URLs may not."""
    return isinstance(value, str) and bool(_WEB_ADDRESS.fullmatch(value))


def as_text(value: Value) -> str:
    if isinstance(value, list):
        return ", ".join(map(as_text, value))
    if isinstance(value, dict):
        return "; ".join(f"{name}: {as_text(each)}" for name, each in value.items())
    if isinstance(value, bool):
        return str(value).lower()
    lines = re.split("\r?\n", "" if value is None else str(value).replace("\t", " "))
    return "\n".join(map(one_line, lines))


def title_of(record: Flat) -> str:
    """Return the record's title or name, or else its first text field, or else its key."""
    fields = [name for name in record if name not in META_FIELDS]
    named = (name for word in _TITLE_FIELDS for name in fields if name.lower() == word)
    texts = (record[name] for name in (*named, *fields))
    best = next((text for text in texts if isinstance(text, str) and text.strip()), record["_key"])
    return shorten(as_text(best), 140)


def other_fields(record: Flat) -> list[tuple[str, Value]]:
    """Return the filled fields, except the one that serves as the title."""
    title = title_of(record)
    return [
        (name, value)
        for name, value in record.items()
        if name not in META_FIELDS and is_filled(value) and as_text(value) != title
    ]


def changed_parts(change: Change) -> list[Difference]:
    return [part for name, pair in change.fields.items() for part in differences(name, *pair)]


def prose_and_code(advice: str) -> list[str]:
    """Split one of our own messages into pieces that alternate between prose and commands."""
    return _COMMAND.sub(lambda match: f"`{match[1] or match[2]}`", advice).split("`")


def relative(moment: datetime) -> str:
    seconds = (moment - clock.now()).total_seconds()
    for unit, size in _UNITS:
        if abs(seconds) >= size:
            span = count_of(round(abs(seconds) / size), unit)
            return f"in {span}" if seconds > 0 else f"{span} ago"
    return "within a minute" if seconds > 0 else "just now"


def local_time(moment: datetime, zone_name: str | None = None) -> str:
    """Format a time in the named zone, or else in the machine's zone."""
    there = moment.astimezone(zone(zone_name) if zone_name else None)
    return there.strftime("%a %-d %b %Y, %H:%M %Z")


FILTERS: dict[str, Callable[..., Any]] = {
    "as_text": as_text,
    "changed_parts": changed_parts,
    "count_of": count_of,
    "duration": clock.format_duration,
    "is_web_address": is_web_address,
    "iso": clock.iso,
    "local_time": local_time,
    "number": "{:,}".format,
    "other_fields": other_fields,
    "parse_time": clock.parse_time,
    "prose_and_code": prose_and_code,
    "relative": relative,
    "shorten": shorten,
    "title_of": title_of,
    "words": lambda name: name.replace("_", " "),
}


@dataclass(frozen=True, slots=True)
class Bar:
    run: Run
    records: int
    slot: int  # its position among RUNS_CHARTED slots; the newest run is last
    height: float  # from 0 to 1


@dataclass(frozen=True, slots=True)
class Point:
    at: datetime
    value: Value
    x: float
    y: float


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
        first, *later = self.points
        return f"M{first.x} {first.y}{''.join(f'H{p.x}V{p.y}' for p in later)}H{_RIGHT}"


def run_bars(newest_first: Sequence[Run]) -> list[Bar]:
    """Return a bar for each run, scaled to the records that it stored, confirmed or skipped."""
    sizes = [run.records_processed + run.records_skipped for run in newest_first]
    most = max([1, *sizes])
    return [
        Bar(run, size, RUNS_CHARTED - 1 - age, round(max(size / most, _SHORTEST_BAR), 3))
        for age, (run, size) in enumerate(zip(newest_first, sizes, strict=True))
    ]


def history_lines(record: Flat, newest_first: Sequence[Change]) -> Iterator[LineChart]:
    """Yield a chart for each field that has had at least two different numeric values."""
    last_seen = clock.parse_time(str(record["_crawled_at"] or record["_changed_at"]))
    for field in record:
        readings = [
            (change.at, value, number)
            for change in reversed(newest_first)
            if field in change.fields
            and (number := _number_of(value := change.fields[field][1])) is not None
        ]
        if field not in META_FIELDS and len({number for _, _, number in readings}) > 1:
            yield _line(field, readings, last_seen)


def _line(
    field: str, readings: list[tuple[datetime, Value, float]], last_seen: datetime
) -> LineChart:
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
    return LineChart(field, points, lowest, highest, end)


def _number_of(value: Value) -> float | None:
    """Read a value as a number in the way that search does, so that `$19.90` counts."""
    if isinstance(value, str) and len(value) <= _LONGEST_NUMBER:
        value = number_in(value.strip())
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if abs(value) < _LARGEST else None
