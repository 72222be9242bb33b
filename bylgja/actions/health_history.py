"""Gathers what the rules of health need: configs, schedules and recent runs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from bylgja.actions.schedule_list import standings
from bylgja.config.workspace import Workspace
from bylgja.crawl.endings import crashed
from bylgja.model.runs import Mode
from bylgja.model.schedules import Cron, Schedule
from bylgja.monitor.advice import RUNS_MEASURED
from bylgja.monitor.history import BASELINE_RUNS, Expectations, History, Plan
from bylgja.store.store import Store

_MODES: tuple[Mode, ...] = ("full", "incremental", "shallow", "library")
_LATEST_RUNS = 5


def histories(
    store: Store, expected: Mapping[str, Expectations], plans: Mapping[str, Sequence[Plan]]
) -> list[History]:
    """One for each source in `expected`."""
    with store.snapshot():
        incidents = store.alerts.incidents()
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
                ),
            )
            for name, expectations in expected.items()
        ]


def plans_by_source(
    workspace: Workspace, store: Store, schedules: Iterable[Schedule], sources: Iterable[str]
) -> dict[str, list[Plan]]:
    """The enabled schedules that crawl each of `sources`."""
    wanted = set(sources)
    relevant = [each for each in schedules if each.enabled and each.source in (None, *wanted)]
    busy = {run.schedule for run in store.runs.running()}
    plans = defaultdict(list)
    for standing in standings(workspace, relevant):
        schedule = standing.schedule
        # An `every` schedule waits for its own run, however long that takes.
        is_waiting = schedule.name in busy and not isinstance(schedule.timing, Cron)
        for source in wanted.intersection(standing.sources):
            order = schedule.order(source)
            plans[source].append(
                Plan(
                    name=schedule.name,
                    mode=order.mode if order.tags is None else "library",
                    max_items=order.max_items,
                    interval_seconds=standing.interval_seconds,
                    next_run_at=next(iter(standing.next_runs), None),
                    overdue_since=None if is_waiting else standing.overdue_since,
                )
            )
    return plans


def _history(store: Store, known: History) -> History:
    name, running = known.source, known.running
    limit = max(RUNS_MEASURED, known.expected.rules.alert_after)
    runs = store.runs.recent(name, _LATEST_RUNS)
    for mode in _MODES:
        runs += (newest := store.runs.outcomes(name, mode, limit))
        if known.bad_since and len(newest) == limit:
            runs += store.runs.outcomes(name, mode, BASELINE_RUNS, before=known.bad_since)
    # A user who may only read cannot mark a crash, but must be told of it.
    if running and not store.is_writable and not store.locks.is_held(name):
        runs.append(crashed(running))
        running = None
    counted = {
        run.run_id: run
        for run in runs
        if run.status not in ("running", "skipped") and run.mode != "retry"
    }
    successes = store.runs.recent(name, 1, status="success")
    return replace(
        known,
        runs=tuple(sorted(counted.values(), key=lambda run: run.started_at, reverse=True)),
        running=running,
        last_success_at=successes[0].finished_at if successes else None,
    )
