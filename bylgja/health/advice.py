"""Suggests a better crawl interval for a source, based on its recent runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from bylgja.health.history import (
    RUNS_MEASURED,
    WHOLE_MODES,
    SourceHistory,
    SourceSchedule,
    is_good,
    is_trial,
    size_of,
)
from bylgja.model.clock import format_duration, parse_duration
from bylgja.model.runs import Run

FEWEST_OVERRUNS = 3  # also the fewest runs that any advice is based on

_INTERVALS = tuple(map(parse_duration, "10s 30s 1m 5m 15m 30m 1h 3h 6h 12h 1d 3d 7d".split()))  # noqa: SIM905
_FEWEST_RUNS = 10
_RUNS_TIMED = 5
_HEADROOM = 1.5
_TIMES_TOO_OFTEN = 3
_BUSY_SHARE = 0.5
_TIMES_SOONER = 4
# Unscheduled runs that are closer together than this are taken for manual experiments.
_SHORTEST_GAP_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Advice:
    interval_seconds: float
    reason: str
    is_overrun: bool = False

    @property
    def interval(self) -> str:
        return format_duration(self.interval_seconds)

    @property
    def next_step(self) -> str:
        return f"Crawl it every {self.interval}. Its schedules are in: bylgja schedule list"


def advice_for(history: SourceHistory) -> Advice | None:
    """Return a better interval, or None if the current one fits or there are too few runs."""
    runs = [run for run in history.runs if not is_trial(run)]
    for plan in history.plans:
        if advice := _overrun(plan, runs):
            return advice
    good = [run for run in runs if run.mode in WHOLE_MODES and is_good(run)][:RUNS_MEASURED]
    if len(good) < _FEWEST_RUNS:
        return None
    gaps = [(new.started_at - old.started_at).total_seconds() for new, old in pairwise(good)]
    if min(gaps) < 0:  # the clock was set back, so the times say nothing about the site
        return None
    gap = median(gaps)
    intervals = [plan.interval_seconds for plan in history.plans if plan.mode in WHOLE_MODES]
    if not intervals and gap < _SHORTEST_GAP_SECONDS:
        return None
    interval = min(intervals, default=gap)
    return _too_often(good, interval) or _too_seldom(good, gap, interval)


def _overrun(plan: SourceSchedule, runs: Sequence[Run]) -> Advice | None:
    """Suggest a longer interval if the schedule's runs take longer than its interval."""
    alike = (run for run in runs if (run.mode, run.max_items) == (plan.mode, plan.max_items))
    # A crashed run's end time is when the crash was noticed, so its duration is meaningless.
    timed = [run.duration_seconds or 0 for run in alike if run.stopped_by != "crash"][:_RUNS_TIMED]
    if sum(seconds > plan.interval_seconds for seconds in timed) < FEWEST_OVERRUNS:
        return None
    usual = median(timed)
    needed = _HEADROOM * usual
    reason = (
        f"Its runs take {format_duration(usual)}, longer than the "
        f"{format_duration(plan.interval_seconds)} between the runs of the schedule {plan.name}."
    )
    return Advice(next((each for each in _INTERVALS if each >= needed), needed), reason, True)


def _too_often(runs: Sequence[Run], interval: float) -> Advice | None:
    """Suggest a longer interval, at which about every second run would find a change.

    The oldest run only marks the start of the period. Its changes are not counted.
    """
    span = (runs[0].started_at - runs[-1].started_at).total_seconds()
    with_changes = sum(_count_changes(run) > 0 for run in runs[:-1])
    suggested = _round_down(span / max(with_changes, 1) / 2)
    if suggested < _TIMES_TOO_OFTEN * interval:
        return None
    reason = (
        f"It is crawled every {format_duration(interval)}, but {with_changes or 'none'} of its "
        f"last {len(runs) - 1} runs, over {format_duration(span)}, found a change."
    )
    return Advice(suggested, reason)


def _too_seldom(runs: Sequence[Run], gap: float, interval: float) -> Advice | None:
    """Suggest a shorter interval if at least half of the records change between runs."""
    share = median(
        _count_changes(run) / max(1, size_of(run) + run.records_removed) for run in runs[:-1]
    )
    suggested = _round_down(gap / _TIMES_SOONER)
    takes = median(run.duration_seconds or 0 for run in runs)
    if share < _BUSY_SHARE or not max(_HEADROOM * takes, 1) <= suggested <= interval / 2:
        return None
    reason = (
        f"It is crawled every {format_duration(gap)}, and {share:.0%} of its records change in "
        "that time, so some changes are probably missed."
    )
    return Advice(suggested, reason)


def _count_changes(run: Run) -> int:
    return run.records_added + run.records_changed + run.records_removed


def _round_down(seconds: float) -> float:
    return max((each for each in _INTERVALS if each <= seconds), default=0)
