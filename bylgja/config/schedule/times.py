"""Parses the ways to say when: cron expressions, `frequency`, `every`, and time zones.

Each function raises ValueError with the reason and the fix.
"""

import re
from dataclasses import dataclass
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from bylgja.config.schedule.host_zone import UNNAMED_ZONE, ZONE_FILE
from bylgja.model.clock import parse_duration
from bylgja.model.errors import did_you_mean
from bylgja.model.schedules import Cron
from bylgja.model.text import shorten

WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAYS_IN_MONTH = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_PART = re.compile(
    r"(?:\*|(?P<first>[0-9]{1,4}|[a-z]+)(?:-(?P<last>[0-9]{1,4}|[a-z]+))?)"
    r"(?:/(?P<step>[0-9]{1,4}))?"
)
_DAY_NAMES = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_TIME = re.compile(r"([0-9]{1,2})(?:[:.]([0-5][0-9])(?::00)?)?\s*(?:([ap])\.?m\.?)?")
_MINUTE = re.compile(r"(?:0?0?:)?([0-5]?[0-9])")


@dataclass(frozen=True, slots=True)
class _Field:
    name: str
    lowest: int
    highest: int
    longest_step: int
    words: tuple[str, ...] = ()


_FIELDS = (
    _Field("minute", 0, 59, 59),
    _Field("hour", 0, 23, 24),
    _Field("day of the month", 1, 31, 31),
    _Field("month", 1, 12, 12, _MONTHS),
    _Field("day of the week", 0, 7, 7, WEEKDAYS),
)


def parse_cron(expression: str) -> Cron:
    """Parse strictly: an expression that Debian's cron rejects or misreads is refused."""
    try:
        return _parse(_MACROS.get(expression.strip(), expression).split())
    except ValueError as error:
        raise ValueError(f"in {shorten(expression, 80)!r}, {error}") from None


def _parse(texts: list[str]) -> Cron:
    if texts and texts[0].startswith("@"):
        raise ValueError(f"the name is unknown. Use `every`, or one of {', '.join(_MACROS)}.")
    if len(texts) != len(_FIELDS):
        raise ValueError(
            "five fields are needed: minute, hour, day of the month, month and day of the week. "
            'Write them in quotes, as in "30 9 * * 1-5", or use `frequency` or `every`.'
        )
    minutes, hours, days, months, weekdays = (
        sorted({value for part in text.split(",") for value in _values(part, field)})
        for text, field in zip(texts, _FIELDS, strict=True)
    )
    starred = [text.startswith("*") for text in texts]
    either_day = not (starred[2] or starred[4])
    if not either_day and days[0] > max(_DAYS_IN_MONTH[month - 1] for month in months):
        raise ValueError(f"no chosen month has a day {days[0]}. Choose an earlier day.")
    return Cron(
        text=" ".join(texts),
        minutes=tuple(minutes),
        hours=tuple(hours),
        days=tuple(days),
        months=tuple(months),
        weekdays=tuple(sorted({day % 7 for day in weekdays})),
        either_day=either_day,
        is_wildcard=starred[0] or starred[1],
    )


def _values(part: str, field: _Field) -> range:
    match = _PART.fullmatch(part.lower())
    if not match:
        raise ValueError(
            f"cron cannot read the {field.name} {shorten(part, 20)!r}. Write *, a number, a range "
            "(1-5), a step (*/2) or a list (1,3)."
        )
    first, last, step = field.lowest, field.highest, int(match["step"] or 1)
    if match["first"]:
        first = _number(match["first"], field)
        last = _number(match["last"] or match["first"], field)
        if match["step"] and not match["last"]:
            raise ValueError(f"a step needs a range. Write {first}-{field.highest}/{step}.")
    if last < first:
        fix = f"{first}-{field.highest}"
        if not (field.words is WEEKDAYS and last == 0):
            fix += f",{field.lowest}-{last}"
        raise ValueError(f"cron would skip the backward range {part}. Write {fix}.")
    if not 1 <= step <= field.longest_step:
        raise ValueError(
            f"the step of the {field.name} must be from 1 to {field.longest_step}. "
            "For a longer interval use `every`, as in `every: 90m`."
        )
    return range(first, last + 1, step)


def _number(word: str, field: _Field) -> int:
    if word in field.words:
        return field.lowest + field.words.index(word)
    if word.isdecimal() and field.lowest <= int(word) <= field.highest:
        return int(word)
    names = f", or {field.words[0]} to {field.words[-1]}" if field.words else ""
    raise ValueError(
        f"the {field.name} cannot be {shorten(word, 20)!r}. "
        f"Write {field.lowest} to {field.highest}{names}."
    )


def time_fields(frequency: str, at: str | None) -> str:
    """Return cron's minute and hour fields."""
    if frequency == "hourly":
        if match := _MINUTE.fullmatch((at or "0").strip()):
            return f"{int(match[1])} *"
        raise ValueError(f'{at!r} is not a minute of the hour. Write "00:15" or 15.')
    match = _TIME.fullmatch((at or "00:00").strip().lower())
    if match and (match[2] or match[3]):
        hour, minute = int(match[1]), int(match[2] or 0)
        if match[3] and 1 <= hour <= 12:
            return f"{minute} {hour % 12 + (12 if match[3] == 'p' else 0)}"
        if not match[3] and hour < 24:
            return f"{minute} {hour}"
    raise ValueError(f'{at!r} is not a time of day. Write it as "09:30", from 00:00 to 23:59.')


def day_fields(frequency: str, day: str | None) -> str:
    """Return cron's fields for the day of the month, the month and the day of the week."""
    word = (day or "").strip().lower()
    if frequency == "weekly":
        return f"* * {_weekday(word or 'sunday')}"
    if frequency == "monthly":
        if match := re.fullmatch(r"0?([1-9]|[12][0-9]|3[01])(?:st|nd|rd|th)?", word or "1"):
            return f"{match[1]} * *"
        raise ValueError(f"{day!r} is not a day of the month. Write 1 to 31.")
    if day is not None:
        raise ValueError(f"has no meaning with {frequency}. Remove it, or use weekly or monthly.")
    return "* * *"


def interval_seconds(value: str | float) -> float:
    seconds = parse_duration(value)
    if seconds < 1:
        raise ValueError(f"{value!r} is too short. Write 1s or more.")
    return seconds


@cache
def zone(name: str) -> ZoneInfo:
    try:
        if name != UNNAMED_ZONE:
            return ZoneInfo(name)
        with ZONE_FILE.open("rb") as file:
            return ZoneInfo.from_file(file, key=name)
    except (KeyError, ValueError, OSError):
        name = shorten(name, 80)
        known = sorted(available_timezones())
        cities = [each for each in known if each.lower().endswith(f"/{name.lower()}")]
        advice = f" Did you mean '{cities[0]}'?" if cities else did_you_mean(name, known)
        raise ValueError(
            f"{name!r} is not a time zone. Write a name such as Europe/Berlin or UTC.{advice}"
        ) from None


def _weekday(word: str) -> int:
    if re.fullmatch("[0-7]", word):
        return int(word) % 7
    for number, name in enumerate(_DAY_NAMES):
        if len(word) >= 3 and f"{name}s".startswith(word):
            return number
    raise ValueError(f"{word!r} is not a day of the week. Write mon to sun; for several, use cron.")
