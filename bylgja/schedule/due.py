"""Decides what is due, from a schedule, its watermark and the time. Every function is pure."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count, islice, pairwise, takewhile
from statistics import median
from zoneinfo import ZoneInfo

from bylgja.config.schedule.times import zone
from bylgja.model.schedules import Cron, Schedule, Watermark

LOOK_BACK = timedelta(minutes=20)
WATCHDOG_MINUTES = 5
_MINUTE = timedelta(minutes=1)
# How long after the whole minute cron may take to start a wake.
_WAKE_SLACK = timedelta(seconds=10)
# A watermark further ahead than this was set by a wrong clock, and would block its schedule.
_FURTHEST_AHEAD = timedelta(days=2)
_LONGEST_CLOCK_CHANGE = timedelta(hours=3)


@dataclass(frozen=True, slots=True)
class Decision:
    watermark: Watermark
    occurrence: datetime | None = None  # the one to start now
    missed: datetime | None = None  # the first occurrence that will never start


def decide(
    schedule: Schedule, stored: Watermark | None, now: datetime, edited_at: datetime
) -> Decision:
    """Decide what a wake should do. `edited_at` is when the schedule's file was last written."""
    watermark = current_watermark(schedule, stored, now, edited_at)
    if not schedule.enabled:
        return Decision(watermark or Watermark(schedule.timing_key, now))
    if isinstance(schedule.timing, Cron):
        return _decide_cron(schedule, schedule.timing, watermark, now)
    due = next_due(schedule, watermark, now)
    if watermark and now < due:
        return Decision(watermark)
    # Counting from the due time keeps cron's own delay from adding up to a lost minute.
    is_on_time = not is_looping(schedule) and now - due < _WAKE_SLACK
    return Decision(Watermark(schedule.timing_key, due if is_on_time else now), now)


def current_watermark(
    schedule: Schedule, stored: Watermark | None, now: datetime, edited_at: datetime
) -> Watermark | None:
    """Return the stored watermark, moved to the time of the edit if the timing has changed."""
    furthest_ahead = _FURTHEST_AHEAD if isinstance(schedule.timing, Cron) else _MINUTE
    if stored is None or stored.at > now + furthest_ahead:
        return None
    if stored.timing_key == schedule.timing_key:
        return stored
    # The watchdog notices an edit minutes later; an occurrence in between still counts.
    earliest = now - _MINUTE * (WATCHDOG_MINUTES + 1)
    return Watermark(schedule.timing_key, max(stored.at, earliest, min(edited_at, now)))


def next_due(schedule: Schedule, watermark: Watermark | None, now: datetime) -> datetime:
    """Return the first unclaimed occurrence of an enabled schedule, which may be in the past."""
    if isinstance(schedule.timing, Cron):
        after = watermark.at if watermark else now - LOOK_BACK
        return next(occurrences(schedule.timing, zone(schedule.timezone), after))
    return watermark.at + timedelta(seconds=schedule.timing) if watermark else now


def upcoming(
    schedule: Schedule, watermark: Watermark | None, after: datetime
) -> Iterator[datetime]:
    """Return an endless iterator of run times, or an empty one if the schedule is disabled."""
    if not schedule.enabled:
        return iter(())
    if isinstance(schedule.timing, Cron):
        return occurrences(schedule.timing, zone(schedule.timezone), after)
    interval = timedelta(seconds=schedule.timing)
    first = max(next_due(schedule, watermark, after), after)
    return (first + interval * number for number in count())


def overdue_occurrence(
    schedule: Schedule, watermark: Watermark | None, now: datetime
) -> datetime | None:
    """Return the first occurrence that is over 20 minutes late. It needs a watermark to be late."""
    if not (schedule.enabled and watermark):
        return None
    due = next_due(schedule, watermark, now)
    return due if now - due > LOOK_BACK else None


def held_back_until(
    schedule: Schedule, watermark: Watermark | None, now: datetime
) -> datetime | None:
    """Return the next run's time if the clock was set back past occurrences that already ran."""
    if not (
        watermark and watermark.at > now and schedule.enabled and isinstance(schedule.timing, Cron)
    ):
        return None
    due = next_due(schedule, watermark, now)
    return due if next(upcoming(schedule, watermark, now)) < due else None


def typical_interval_seconds(schedule: Schedule, now: datetime) -> float:
    """Return the median time between the coming occurrences."""
    if not isinstance(schedule.timing, Cron):
        return schedule.timing
    times = islice(occurrences(schedule.timing, zone(schedule.timezone), now), 15)
    return median((later - earlier).total_seconds() for earlier, later in pairwise(times))


def is_looping(schedule: Schedule) -> bool:
    """Return whether the runs are too frequent for cron, so that one process starts them all."""
    return not isinstance(schedule.timing, Cron) and schedule.timing < 60


def max_wait(schedule: Schedule) -> timedelta:
    """Return how long a wake waits for a run that the next wake would start too late."""
    if isinstance(schedule.timing, Cron):
        return timedelta(0)
    if is_looping(schedule):
        return timedelta(seconds=schedule.timing) + _MINUTE
    return _MINUTE if schedule.timing % 60 else _WAKE_SLACK


def _decide_cron(
    schedule: Schedule, cron: Cron, watermark: Watermark | None, now: datetime
) -> Decision:
    first = next_due(schedule, watermark, now)
    if first > now:
        return Decision(watermark or Watermark(schedule.timing_key, now))
    after = watermark.at if watermark else now - LOOK_BACK
    if not schedule.catch_up:
        after = max(after, now - LOOK_BACK)
    newest = newest_between(cron, zone(schedule.timezone), after, now)
    return Decision(Watermark(schedule.timing_key, now), newest, first if first != newest else None)


def occurrences(cron: Cron, zone: ZoneInfo, after: datetime) -> Iterator[datetime]:
    """Yield every occurrence after `after`, in UTC and in order, as Debian's cron would run them.

    croniter gets clock changes and some day fields wrong, so it is given plain lists and naive
    times, and the conversion to UTC is done here.
    """
    early = (after - _LONGEST_CLOCK_CHANGE).astimezone(zone)
    late = (after + _LONGEST_CLOCK_CHANGE).astimezone(zone)
    start = after.astimezone(zone) if early.utcoffset() == late.utcoffset() else early
    for moment in _moments(cron, zone, start.replace(tzinfo=None, second=0, microsecond=0)):
        if moment > after:
            yield moment
            after = moment


def newest_between(cron: Cron, zone: ZoneInfo, after: datetime, until: datetime) -> datetime | None:
    """Return the last occurrence in (after, until]. Searching backward makes an outage cheap."""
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
    """Return the matching local times in order. One that both day fields match may repeat."""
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
