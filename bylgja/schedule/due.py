"""Decides what is due, from a schedule, its mark and the time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import count, islice, pairwise
from statistics import median

from bylgja.config.schedule.times import zone
from bylgja.model.runs import Run
from bylgja.model.schedules import Cron, Schedule, Turn, Watermark
from bylgja.schedule.occurrences import newest_between, occurrences

LOOK_BACK = timedelta(minutes=20)
WATCHDOG_MINUTES = 5
_MINUTE = timedelta(minutes=1)
# How much later than the whole minute cron may take to get a wake going.
_WAKE_SLACK = timedelta(seconds=10)
# A mark further ahead than this was set by a wrong clock, and would silence its schedule.
_FURTHEST_AHEAD = timedelta(days=2)


@dataclass(frozen=True, slots=True)
class Decision:
    mark: Watermark
    occurrence: datetime | None = None  # to start now
    missed: datetime | None = None  # the first of those that will never start


def decide(
    schedule: Schedule, stored: Watermark | None, now: datetime, edited_at: datetime
) -> Decision:
    """`edited_at` is when the schedule's file was last written."""
    mark = mark_in_force(schedule, stored, now, edited_at)
    if not schedule.enabled:
        return Decision(mark or Watermark(schedule.timing_key, now))
    if isinstance(schedule.timing, Cron):
        return _decide_cron(schedule, schedule.timing, mark, now)
    due = next_due(schedule, mark, now)
    if mark and now < due:
        return Decision(mark)
    # Counting from the due time keeps cron's own delay from adding up to a lost minute.
    is_on_time = not is_looping(schedule) and now - due < _WAKE_SLACK
    return Decision(Watermark(schedule.timing_key, due if is_on_time else now), now)


def mark_in_force(
    schedule: Schedule, stored: Watermark | None, now: datetime, edited_at: datetime
) -> Watermark | None:
    """The stored mark, moved to the time of the edit if the timing is not what it was."""
    furthest_ahead = _FURTHEST_AHEAD if isinstance(schedule.timing, Cron) else _MINUTE
    if stored is None or stored.at > now + furthest_ahead:
        return None
    if stored.timing_key == schedule.timing_key:
        return stored
    # The watchdog notices an edit minutes later; an occurrence in between still counts.
    earliest = now - _MINUTE * (WATCHDOG_MINUTES + 1)
    return Watermark(schedule.timing_key, max(stored.at, earliest, min(edited_at, now)))


def next_due(schedule: Schedule, mark: Watermark | None, now: datetime) -> datetime:
    """The first unclaimed occurrence of an enabled schedule, which may be in the past."""
    if isinstance(schedule.timing, Cron):
        after = mark.at if mark else now - LOOK_BACK
        return next(occurrences(schedule.timing, zone(schedule.timezone), after))
    return mark.at + timedelta(seconds=schedule.timing) if mark else now


def upcoming(schedule: Schedule, mark: Watermark | None, after: datetime) -> Iterator[datetime]:
    """The times of the coming runs, without end; none for a disabled schedule."""
    if not schedule.enabled:
        return iter(())
    if isinstance(schedule.timing, Cron):
        return occurrences(schedule.timing, zone(schedule.timezone), after)
    interval = timedelta(seconds=schedule.timing)
    first = max(next_due(schedule, mark, after), after)
    return (first + interval * turn for turn in count())


def overdue_occurrence(
    schedule: Schedule, mark: Watermark | None, now: datetime
) -> datetime | None:
    """The first occurrence that has waited over 20 minutes. With no mark, nothing is owed yet."""
    if not (schedule.enabled and mark):
        return None
    due = next_due(schedule, mark, now)
    return due if now - due > LOOK_BACK else None


def held_back_until(schedule: Schedule, mark: Watermark | None, now: datetime) -> datetime | None:
    """Its next run, if the clock was set back over occurrences that must not start twice."""
    if not (mark and mark.at > now and schedule.enabled and isinstance(schedule.timing, Cron)):
        return None
    due = next_due(schedule, mark, now)
    return due if next(upcoming(schedule, mark, now)) < due else None


def typical_interval_seconds(schedule: Schedule, now: datetime) -> float:
    """The median time between the coming occurrences."""
    if not isinstance(schedule.timing, Cron):
        return schedule.timing
    times = islice(occurrences(schedule.timing, zone(schedule.timezone), now), 15)
    return median((later - earlier).total_seconds() for earlier, later in pairwise(times))


def is_looping(schedule: Schedule) -> bool:
    """Whether its runs come too often for cron, so that one process must stay and start them."""
    return not isinstance(schedule.timing, Cron) and schedule.timing < 60


def patience(schedule: Schedule) -> timedelta:
    """How long a wake stays for a run that is not due yet, because the next wake would be late."""
    if isinstance(schedule.timing, Cron):
        return timedelta(0)
    if is_looping(schedule):
        return timedelta(seconds=schedule.timing) + _MINUTE
    return _MINUTE if schedule.timing % 60 else _WAKE_SLACK


def is_served(turn: Turn, runs: Iterable[Run]) -> bool:
    """Whether one of these runs, of the turn's schedule and source, makes a restart needless.

    A run from the occurrence before counts if it was still going: the turn was skipped for it.
    """
    return any(
        run.finished_at is not None
        and run.finished_at >= turn.claimed_at
        and run.status != "skipped"
        and run.stopped_by not in ("crash", "signal")
        for run in runs
    )


def _decide_cron(schedule: Schedule, cron: Cron, mark: Watermark | None, now: datetime) -> Decision:
    first = next_due(schedule, mark, now)
    if first > now:
        return Decision(mark or Watermark(schedule.timing_key, now))
    after = mark.at if mark else now - LOOK_BACK
    if not schedule.catch_up:
        after = max(after, now - LOOK_BACK)
    newest = newest_between(cron, zone(schedule.timezone), after, now)
    return Decision(Watermark(schedule.timing_key, now), newest, first if first != newest else None)
