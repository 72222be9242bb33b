"""The date placeholders of a request, such as `{today-7d:%d.%m.%Y}`."""

import re
from calendar import monthrange
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

_DATE = re.compile(
    r"(?P<start>today|now|last_success)"
    r"(?:(?P<amount>[+-][0-9]{1,10})(?P<unit>s|m|h|d|w|mo|y))?(?::(?P<format>.*%.*))?"
)
_MEANT_AS_DATE = re.compile(r"(?:today|now|last_success) *[-+:]")
_DIRECTIVE = re.compile(r"%-?.?")
_KNOWN_DIRECTIVE = re.compile(r"%-?[aAbBdDefFGHIjmMpsSTuUVwWyYzZ%]")
_DAY_SECONDS = 86400
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": _DAY_SECONDS, "w": 7 * _DAY_SECONDS}
_UNIT_MONTHS = {"mo": 1, "y": 12}
_MOST_YEARS = 100
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class RunTimes:
    """The moments that a run's date placeholders start from."""

    now: datetime
    last_success: datetime | None = None


def is_date(name: str) -> bool:
    return _DATE.fullmatch(name) is not None


def date_fault(name: str) -> str | None:
    """Return what is wrong with a placeholder that is meant as a date, if anything."""
    if not (parts := _DATE.fullmatch(name)):
        advice = "Write it like {today-7d}, {now-2h} or {today+1mo:%d.%m.%Y}."
        return f"{{{name}}} is not a date. {advice}" if _MEANT_AS_DATE.match(name) else None
    amount, unit = abs(int(parts["amount"] or 0)), parts["unit"]
    if parts["start"] == "today" and unit in ("s", "m", "h"):
        return f"{{{name}}} moves a day by less than a day. Use d, w, mo or y, or start from now."
    days = amount * _UNIT_SECONDS.get(unit, 0) / _DAY_SECONDS
    if days > 366 * _MOST_YEARS or amount * _UNIT_MONTHS.get(unit, 0) > 12 * _MOST_YEARS:
        return f"{{{name}}} is more than {_MOST_YEARS} years away. Write a shorter span."
    for directive in _DIRECTIVE.findall(parts["format"] or ""):
        if not _KNOWN_DIRECTIVE.fullmatch(directive):
            return f"{{{name}}} has the unknown code {directive}. Use codes such as %Y, %m and %d."
    return None


def date_value(name: str, times: RunTimes, timezone: str) -> str | int:
    """Return the value of a date placeholder that has no fault. Seconds (`%s`) are a number."""
    parts = _DATE.fullmatch(name)
    assert parts
    zone = UTC if timezone == "UTC" else ZoneInfo(timezone)
    start = times.last_success if parts["start"] == "last_success" else times.now
    moment = (start or _EPOCH).astimezone(zone)
    if parts["start"] == "today":
        moment = moment.replace(hour=0, minute=0, second=0, microsecond=0)
    if start and parts["unit"]:
        moment = _moved(moment, int(parts["amount"]), parts["unit"])
    if not (written := parts["format"]):
        if parts["start"] == "today":
            return moment.date().isoformat()
        return moment.isoformat(timespec="seconds").replace("+00:00", "Z")
    # The C library's own `%s` would take the moment to be in the machine's zone.
    seconds = str(int(moment.timestamp()))
    text = moment.strftime(_DIRECTIVE.sub(lambda d: seconds if d[0] == "%s" else d[0], written))
    return int(text) if re.fullmatch("%s0*", written) else text


def _moved(moment: datetime, amount: int, unit: str) -> datetime:
    """Days and longer units follow the calendar. Shorter ones ignore a change of the clocks."""
    if unit in _UNIT_MONTHS:
        year, month = divmod(moment.year * 12 + moment.month - 1 + amount * _UNIT_MONTHS[unit], 12)
        day = min(moment.day, monthrange(year, month + 1)[1])
        return moment.replace(year=year, month=month + 1, day=day)
    span = timedelta(seconds=amount * _UNIT_SECONDS[unit])
    if unit in ("d", "w"):
        return moment + span
    return (moment.astimezone(UTC) + span).astimezone(moment.tzinfo)
