"""When a cron expression fires in a zone, by the rules of Debian's cron.

croniter gets clock changes and some day fields wrong, so it is given plain lists and naive times,
and the step to UTC is made here.
"""

import heapq
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from zoneinfo import ZoneInfo

from bylgja.model.schedules import Cron

_MINUTE = timedelta(minutes=1)
_LONGEST_CLOCK_CHANGE = timedelta(hours=3)


def occurrences(cron: Cron, zone: ZoneInfo, after: datetime) -> Iterator[datetime]:
    """Every occurrence later than `after`, in UTC, in order and without end."""
    early = (after - _LONGEST_CLOCK_CHANGE).astimezone(zone)
    late = (after + _LONGEST_CLOCK_CHANGE).astimezone(zone)
    start = after.astimezone(zone) if early.utcoffset() == late.utcoffset() else early
    for moment in _moments(cron, zone, start.replace(tzinfo=None, second=0, microsecond=0)):
        if moment > after:
            yield moment
            after = moment


def newest_between(cron: Cron, zone: ZoneInfo, after: datetime, until: datetime) -> datetime | None:
    """The last occurrence in (after, until]. It searches back, so a long outage costs little."""
    start, span = until, _MINUTE
    while start > after:
        start, span = max(after, until - span), span * 8
        if found := list(takewhile(lambda each: each <= until, occurrences(cron, zone, start))):
            return found[-1]
    return None


def _moments(cron: Cron, zone: ZoneInfo, start: datetime) -> Iterator[datetime]:
    repeats: list[datetime] = []  # second passes through an hour that the clock repeats
    for wall in _wall_times(cron, start):
        if not _exists(wall, zone):
            if cron.is_wildcard:
                continue
            while not _exists(wall, zone):
                wall += _MINUTE
        first, second = (wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
        while repeats and repeats[0] < first:
            yield repeats.pop(0)
        yield first
        if cron.is_wildcard and second > first and second not in repeats:
            repeats.append(second)


def _exists(wall: datetime, zone: ZoneInfo) -> bool:
    return wall.replace(tzinfo=zone).astimezone(UTC).astimezone(zone).replace(tzinfo=None) == wall


def _wall_times(cron: Cron, after: datetime) -> Iterator[datetime]:
    """In order; a time that both day fields match may come twice."""
    fields = (cron.minutes, cron.hours, cron.days, cron.months, cron.weekdays)
    minutes, hours, days, months, weekdays = (
        "*" if len(values) == size else ",".join(map(str, values))  # croniter reads lists slowly
        for values, size in zip(fields, (60, 24, 31, 12, 7), strict=True)
    )
    pairs = [(days, "*"), ("*", weekdays)] if cron.either_day else [(days, weekdays)]
    return heapq.merge(
        *(_matches(f"{minutes} {hours} {day} {months} {weekday}", after) for day, weekday in pairs)
    )


def _matches(expression: str, after: datetime) -> Iterator[datetime]:
    from croniter import croniter  # a workspace with no cron times never needs it

    # With a limit given, croniter ends quietly on a day that never comes, such as 30 February.
    times = croniter(expression, after, day_or=False, max_years_between_matches=50)
    matches: Iterator[datetime] = times.all_next(datetime)
    return matches
