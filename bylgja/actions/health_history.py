"""Gathers what the rules of health need: configs, schedules and recent runs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from bylgja.actions.schedule_state import edited_at
from bylgja.actions.schedule_targets import plan_of
from bylgja.config.workspace import Workspace
from bylgja.crawl.endings import crashed
from bylgja.model import clock
from bylgja.model.health import Finding
from bylgja.model.runs import Mode, Run
from bylgja.model.schedules import Cron, Schedule
from bylgja.monitor.advice import RUNS_MEASURED
from bylgja.monitor.history import BASELINE_RUNS, Expectations, History, Plan, is_trial
from bylgja.schedule.due import (
    mark_in_force,
    overdue_occurrence,
    typical_interval_seconds,
    upcoming,
)
from bylgja.store.store import Store

_MODES: tuple[Mode, ...] = ("full", "incremental", "shallow", "library")


def histories(
    store: Store, expected: Mapping[str, Expectations], plans: Mapping[str, Sequence[Plan]]
) -> list[History]:
    """One for each source in `expected`."""
    with store.snapshot():
        incidents, late = store.alerts.incidents(), _untaken(store)
        running = {run.source: run for run in store.runs.running()}
        return [
            _history(
                store,
                History(
                    name,
                    expected=expectations,
                    plans=tuple(plans.get(name, ())),
                    running=running.get(name),
                    bad_since=incidents[name].since if name in incidents else None,
                    untaken=late.get(name),
                ),
            )
            for name, expectations in expected.items()
        ]


def plans_by_source(
    workspace: Workspace, store: Store, schedules: Iterable[Schedule], sources: Iterable[str]
) -> dict[str, list[Plan]]:
    """The enabled schedules that crawl each of `sources`."""
    wanted, now, marks = set(sources), clock.now(), store.claims.marks()
    busy = {run.schedule for run in store.runs.running()}
    interval_of = cache(lambda timed: typical_interval_seconds(timed, now))
    plans = defaultdict(list)
    for schedule in (each for each in schedules if each.enabled):
        mark = mark_in_force(
            schedule, marks.get(schedule.name), now, edited_at(schedule.file) or now
        )
        # An `every` schedule waits for its own run, however long that takes.
        is_waiting = schedule.name in busy and not isinstance(schedule.timing, Cron)
        if not (crawled := wanted.intersection(plan_of(workspace, store, schedule).sources)):
            continue
        plan = Plan(
            name=schedule.name,
            mode=_mode_of(schedule),
            max_items=schedule.max_items,
            interval_seconds=interval_of(_rhythm(schedule)),
            next_run_at=next(upcoming(schedule, mark, now)),
            overdue_since=None if is_waiting else overdue_occurrence(schedule, mark, now),
        )
        for source in crawled:
            plans[source].append(plan)
    return plans


def _untaken(store: Store) -> dict[str, Finding]:
    if not store.queue.entries():
        return {}
    from bylgja.actions.queue_health import untaken  # most workspaces have no queue

    return untaken(store)


def _mode_of(schedule: Schedule) -> Mode:
    if schedule.is_library:
        return "library"
    return "incremental" if schedule.incremental else "full"


def _rhythm(schedule: Schedule) -> Schedule:
    """Its timing alone, moved to midnight, so that staggered schedules are measured only once."""
    timing = schedule.timing
    if isinstance(timing, Cron):
        minutes = tuple(minute - timing.minutes[0] for minute in timing.minutes)
        hours = tuple(hour - timing.hours[0] for hour in timing.hours)
        timing = replace(timing, minutes=minutes, hours=hours)
    return Schedule("", Path(), timing)


def _history(store: Store, known: History) -> History:
    name, running = known.source, known.running
    runs = _runs_needed(store, known)
    # A user who may only read cannot mark a crash, but must be told of it.
    if running and not store.is_writable and not store.locks.is_held(name):
        runs.append(crashed(running))
        running = None
    by_id = {run.run_id: run for run in runs if run.status not in ("running", "skipped")}
    ended = sorted(by_id.values(), key=lambda run: run.started_at, reverse=True)
    successes = [run for run in runs[:RUNS_MEASURED] if run.status == "success"]
    successes = successes or store.runs.recent(name, 1, status="success")
    return replace(
        known,
        runs=tuple(run for run in ended if run.mode != "retry"),
        running=running,
        last_attempt=next(iter(ended), None),
        last_success_at=successes[0].finished_at if successes else None,
    )


def _runs_needed(store: Store, known: History) -> list[Run]:
    """The latest runs of any kind, and older ones for each mode that has too few among them."""
    name, limit = known.source, max(RUNS_MEASURED, known.expected.rules.alert_after)
    runs = store.runs.recent(name, limit)
    if len(runs) < limit:
        return runs
    oldest = runs[-1].started_at
    ended = (run for run in runs if run.status not in ("running", "skipped"))
    have = Counter(run.mode for run in ended if not is_trial(run))
    commonest = max(_MODES, key=lambda mode: have[mode])
    for mode in _MODES:
        if (lacking := (limit if mode == commonest else BASELINE_RUNS + 1) - have[mode]) > 0:
            runs += store.runs.outcomes(name, mode, lacking, before=oldest)
        if known.bad_since:
            runs += store.runs.outcomes(name, mode, BASELINE_RUNS, before=known.bad_since)
    return runs
