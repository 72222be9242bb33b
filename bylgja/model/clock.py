"""Reads and formats times and durations, the same way for JSON, the database and the logs."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(r"([0-9]+(?:\.[0-9]+)?|\.[0-9]+)\s*([smhd]?)")
_LONGEST_SECONDS = 36500 * 86400
# How far the clocks of machines that share a database may differ.
TOLERANCE = timedelta(minutes=5)
_stopped: list[datetime] = []


def now() -> datetime:
    """Return the time in UTC, truncated to the milliseconds that `iso` keeps."""
    moment = _stopped[-1] if _stopped else datetime.fromtimestamp(time.time(), UTC)
    return moment.replace(microsecond=moment.microsecond // 1000 * 1000)


def is_ahead(moment: datetime) -> bool:
    """Return whether something that has happened is dated in the future, by a wrong clock."""
    return moment > now() + TOLERANCE


@contextmanager
def stopped_at(moment: datetime) -> Iterator[None]:
    """Make `now` return this moment, and make its offset the local zone, for the whole process."""
    zone = os.environ.get("TZ")
    minutes = (moment.utcoffset() or timedelta()) // timedelta(minutes=1)
    _stopped.append(moment.astimezone(UTC))
    # POSIX counts the hours west of Greenwich.
    os.environ["TZ"] = f"LOCAL{'-' if minutes > 0 else '+'}{abs(minutes) // 60}:{abs(minutes) % 60}"
    time.tzset()
    try:
        yield
    finally:
        _stopped.pop()
        del os.environ["TZ"]
        os.environ.update({} if zone is None else {"TZ": zone})
        time.tzset()


def iso(moment: datetime) -> str:
    """Format a time as fixed-width ISO 8601 in UTC, so that the text sorts chronologically."""
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def iso_seconds(moment: datetime) -> str:
    """Format a time like `iso`, but without milliseconds. This is used for scheduled times."""
    return iso(moment.replace(microsecond=0)).replace(".000Z", "Z")


def parse_time(text: str) -> datetime:
    """Parse an ISO 8601 date or time, assuming UTC if it has no zone. Raises ValueError."""
    moment = datetime.fromisoformat(text)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def parse_duration(value: str | float) -> float:
    """Return the seconds in `30s`, `15m`, `2h`, `7d` or a bare number.

    Raises ValueError with a message that shows the accepted forms.
    """
    match = _DURATION.fullmatch(str(value).strip().lower())
    if not match:
        raise ValueError(f"{value!r} is not a duration; write 30s, 15m, 2h, 7d or seconds")
    seconds = float(match[1]) * _UNIT_SECONDS[match[2] or "s"]
    if seconds > _LONGEST_SECONDS:
        raise ValueError(f"{value!r} is longer than 100 years; write a shorter duration")
    return seconds


def format_duration(seconds: float) -> str:
    """Format a duration in the largest unit that fits: `0.4s`, `12m`, `1.5h`."""
    unit = next((unit for unit in "dhm" if seconds >= _UNIT_SECONDS[unit]), "s")
    return f"{round(seconds / _UNIT_SECONDS[unit], 1):g}{unit}"


def parse_since(text: str, moment: datetime) -> datetime:
    """Parse a date, a time, or a duration before `moment`.

    Raises ValueError with a message that shows the accepted forms.
    """
    try:
        return parse_time(text.strip())
    except (ValueError, OverflowError):
        # A bare 2027 could be a year or a number of seconds, so it is refused.
        is_year = re.fullmatch(r"(19|20)[0-9]{2}", text.strip())
        if is_year or not _DURATION.fullmatch(text.strip().lower()):
            raise ValueError(
                f"{text!r} is neither a duration nor a date; write 7d, 2027-01-31 or "
                "2027-01-31T09:00:00Z"
            ) from None
    return moment - timedelta(seconds=parse_duration(text))
