"""Describes each schedule: in words, and by its last run, its next runs and any overdue one."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from bylgja.config.workspace import Workspace
from bylgja.crawl.endings import settle_crashes
from bylgja.model import clock
from bylgja.model.runs import Run
from bylgja.model.schedules import Cron, QueueEntry, Schedule, held_back_in_words
from bylgja.model.text import count_of
from bylgja.schedule.due import (
    held_back_until,
    overdue_occurrence,
    typical_interval_seconds,
    upcoming,
)
from bylgja.schedule.pending import PendingRun, pending_runs
from bylgja.schedule.state import is_owned, watermark_for
from bylgja.schedule.targets import plan_of
from bylgja.store.store import Store, open_store

_RUNS_SEARCHED = 50
_YEARS = range(1971, 3000)
_WORST_FIRST = ("failed", "partial", "running", "success")

_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))


@dataclass(frozen=True, slots=True)
class ScheduleStatus:
    schedule: Schedule
    sources: tuple[str, ...]
    next_runs: tuple[datetime, ...]
    last_runs: tuple[Run, ...]  # the last that was not skipped, of each of its sources
    overdue_since: datetime | None  # an occurrence that has not started after 20 minutes
    interval_seconds: float  # the typical time between runs
    unrouted: int = 0  # library URLs that no config takes
    warnings: tuple[str, ...] = ()  # why it would crawl less than it is asked to
    waiting: tuple[QueueEntry, ...] = ()  # its turns that no process has taken
    pending: tuple[PendingRun, ...] = ()
    skips: tuple[Run, ...] = ()  # of the sources whose latest turn was skipped

    @property
    def last_run(self) -> Run | None:
        """The worst of `last_runs`, so that one source's success hides no other's failure."""
        return min(
            self.last_runs,
            key=lambda run: (_WORST_FIRST.index(run.status), -run.sequence),
            default=None,
        )

    @property
    def last_run_at(self) -> datetime | None:
        newest = max(self.last_runs, key=lambda run: run.sequence, default=None)
        return newest.started_at if newest else None

    @property
    def retry_at(self) -> datetime | None:
        retries = (each.due_at for each in self.pending if each.activity == "retrying")
        return min(retries, default=None)

    @property
    def waiting_since(self) -> datetime | None:
        return min((turn.queued_at for turn in self.waiting), default=None)

    def as_json(self) -> dict[str, object]:
        schedule, last = self.schedule, self.last_run
        timing = schedule.timing
        return {
            "name": schedule.name,
            "cron": timing.text if isinstance(timing, Cron) else None,
            "timezone": schedule.timezone,
            "enabled": schedule.enabled,
            "next_runs": [clock.iso_seconds(moment) for moment in self.next_runs],
            "last_run_at": clock.iso(self.last_run_at) if self.last_run_at else None,
            "last_status": last.status if last else None,
            "overdue_since": clock.iso_seconds(self.overdue_since) if self.overdue_since else None,
            "waiting": [turn.source for turn in self.waiting],
            "waiting_since": clock.iso(self.waiting_since) if self.waiting_since else None,
            "description": when_in_words(schedule),
            "frequency": schedule.frequency,
            "every_seconds": None if isinstance(timing, Cron) else timing,
            "interval_seconds": self.interval_seconds,
            "source": schedule.source,
            "vertical": schedule.vertical,
            "tags": list(schedule.tags),
            "workflow": schedule.workflow,
            "sources": list(self.sources),
            "unrouted": self.unrouted,
            "warnings": list(self.warnings),
            "incremental": schedule.incremental,
            "file": str(schedule.file),
        }


def parse_start(text: str) -> datetime:
    """Parse the time after which runs are listed. Raises ValueError with a message for the user."""
    with suppress(ValueError, OverflowError):
        if (moment := clock.parse_time(text.strip())).year in _YEARS:
            return moment
    raise ValueError(f"{text!r} is not a time from 1971 to 2999; write 2027-01-31T09:00Z")


def statuses_of(
    workspace: Workspace,
    schedules: Iterable[Schedule],
    after: datetime | None = None,
    count: int = 1,
) -> list[ScheduleStatus]:
    """Return each schedule's status, with the `count` runs that follow `after` (default: now)."""
    now = clock.now()
    found = []
    with open_store(workspace, create=False) as store:
        settle_crashes(workspace, store)
        watermarks, pending = store.claims.marks(), pending_runs(store)
        for schedule in schedules:
            watermark = watermark_for(schedule, watermarks.get(schedule.name), now)
            plan = plan_of(workspace, store, schedule)
            until = held_back_until(schedule, watermark, now)
            start = after or (watermark.at if watermark and until else now)
            entries = store.queue.local_entries(schedule.name)
            # An `every` schedule waits for its own turn, however long that takes.
            is_behind = not isinstance(schedule.timing, Cron) and any(
                each.is_turn for each in entries
            )
            last_runs, skips = _latest_runs(store, schedule, plan.sources)
            found.append(
                ScheduleStatus(
                    schedule=schedule,
                    sources=plan.sources,
                    next_runs=tuple(islice(upcoming(schedule, watermark, start), count)),
                    last_runs=last_runs,
                    skips=skips,
                    pending=tuple(each for each in pending if each.schedule == schedule.name),
                    overdue_since=None
                    if is_behind
                    else overdue_occurrence(schedule, watermark, now),
                    waiting=tuple(
                        each for each in entries if each.is_turn and not is_owned(store, each)
                    ),
                    interval_seconds=typical_interval_seconds(schedule, now),
                    unrouted=plan.unrouted,
                    warnings=(*plan.warnings, *([held_back_in_words(until)] if until else ())),
                )
            )
    return found


def _latest_runs(
    store: Store, schedule: Schedule, sources: Iterable[str | None]
) -> tuple[tuple[Run, ...], tuple[Run, ...]]:
    """Return each source's last run that was not skipped, and the skips that came after those.

    If the schedule has crawled none of these sources, its last run of any other is used.
    """
    ran: list[Run] = []
    skips: list[Run] = []
    for source in (*sources, None):
        if source is None and (ran or skips):
            break
        runs = store.runs.recent(source, 1, schedule.name)
        if runs and runs[0].status == "skipped":
            if not runs[0].awaits_browser:
                skips.append(runs[0])
            runs = store.runs.recent(source, _RUNS_SEARCHED, schedule.name)
        ran += islice((run for run in runs if run.status != "skipped"), 1)
    return tuple(ran), tuple(skips)


def when_in_words(schedule: Schedule) -> str:
    """Return text such as `At 03:00, every day (Europe/Berlin)` or `Every 5 seconds`."""
    if isinstance(schedule.timing, Cron):
        return f"{_cron_in_words(schedule.timing)} ({schedule.timezone})"
    for unit, seconds in _UNITS:
        if schedule.timing % seconds == 0:
            return f"Every {count_of(int(schedule.timing // seconds), unit).removeprefix('1 ')}"
    return "Every second" if schedule.timing == 1 else f"Every {schedule.timing:.10g} seconds"


def what_in_words(schedule: Schedule) -> str:
    target = schedule.target_in_words
    return f"{target}, incremental" if schedule.incremental else target


def _cron_in_words(cron: Cron) -> str:
    from cron_descriptor import FormatError, Options, get_description

    options = Options()
    options.locale_code = "en_US"
    options.use_24hour_time_format = True
    try:
        words = get_description(cron.text, options)
    except FormatError:
        return f"At {cron.text}"
    is_daily = cron.text.endswith(" * * *") and not cron.is_wildcard
    return f"{words}, every day" if is_daily else words
