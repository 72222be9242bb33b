"""Reads the friendlier ways to say when: `frequency` with `at` and `day`, `every`, and zones.

Each function raises ValueError with the fix.
"""

import re
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from bylgja.config.schedule.host_zone import UNNAMED_ZONE, ZONE_FILE
from bylgja.model.clock import parse_duration
from bylgja.model.errors import did_you_mean
from bylgja.model.text import shorten

_WEEKDAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_TIME = re.compile(r"([0-9]{1,2})(?:[:.]([0-5][0-9])(?::00)?)?\s*(?:([ap])\.?m\.?)?")
_MINUTE = re.compile(r"(?:0?0?:)?([0-5]?[0-9])")


def time_fields(frequency: str, at: str | None) -> str:
    """Cron's minute and hour."""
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
    """Cron's day of the month, month and day of the week."""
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
    for number, name in enumerate(_WEEKDAYS):
        if len(word) >= 3 and f"{name}s".startswith(word):
            return number
    raise ValueError(f"{word!r} is not a day of the week. Write mon to sun; for several, use cron.")
