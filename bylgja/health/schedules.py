"""What the schedules expect of each source, for the rules of health."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

from bylgja.config.workspace import Workspace
from bylgja.health.history import SourceSchedule
from bylgja.model import clock
from bylgja.model.runs import Mode
from bylgja.model.schedules import Cron, Schedule
from bylgja.schedule.due import (
    current_watermark,
    held_back_until,
    overdue_occurrence,
    typical_interval_seconds,
    upcoming,
)
from bylgja.schedule.targets import plan_of
from bylgja.store.store import Store
from bylgja.system.files import edited_at


def plans_by_source(
    workspace: Workspace, store: Store, schedules: Iterable[Schedule], sources: Iterable[str]
) -> dict[str, list[SourceSchedule]]:
    """Return the enabled schedules that crawl each of `sources`."""
    wanted, now, watermarks = set(sources), clock.now(), store.claims.marks()
    busy = {run.schedule for run in store.runs.running()}
    interval_of = cache(lambda timed: typical_interval_seconds(timed, now))
    plans = defaultdict(list)
    for schedule in (each for each in schedules if each.enabled):
        watermark = current_watermark(
            schedule, watermarks.get(schedule.name), now, edited_at(schedule.file) or now
        )
        # An `every` schedule waits for its own run, however long that takes.
        is_waiting = schedule.name in busy and not isinstance(schedule.timing, Cron)
        if not (crawled := wanted.intersection(plan_of(workspace, store, schedule).sources)):
            continue
        held_until = held_back_until(schedule, watermark, now)
        plan = SourceSchedule(
            name=schedule.name,
            mode=_mode_of(schedule),
            max_items=schedule.max_items,
            interval_seconds=interval_of(_rhythm(schedule)),
            next_run_at=held_until or next(upcoming(schedule, watermark, now)),
            is_held_back=held_until is not None,
            retries=schedule.retries,
            retry_delay_seconds=schedule.retry_delay_seconds,
            overdue_since=None if is_waiting else overdue_occurrence(schedule, watermark, now),
        )
        for source in crawled:
            plans[source].append(plan)
    return plans


def _mode_of(schedule: Schedule) -> Mode:
    if schedule.is_library:
        return "library"
    return "incremental" if schedule.incremental else "full"


def _rhythm(schedule: Schedule) -> Schedule:
    """Return its timing alone, shifted to midnight, so staggered schedules share a cache key."""
    timing = schedule.timing
    if isinstance(timing, Cron):
        minutes = tuple(minute - timing.minutes[0] for minute in timing.minutes)
        hours = tuple(hour - timing.hours[0] for hour in timing.hours)
        timing = replace(timing, minutes=minutes, hours=hours)
    return Schedule("", Path(), timing)
