"""Gathers the recent runs that the rules of health need."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from bylgja.health.advice import RUNS_MEASURED
from bylgja.health.history import BASELINE_RUNS, Expectations, History, Plan, is_trial
from bylgja.model.health import Finding
from bylgja.model.runs import Mode, Run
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


def _untaken(store: Store) -> dict[str, Finding]:
    if not store.queue.entries():
        return {}
    from bylgja.health.queue import untaken  # most workspaces have no queue

    return untaken(store)


def _history(store: Store, known: History) -> History:
    name, running = known.source, known.running
    runs = _runs_needed(store, known)
    # A user who may only read cannot mark a crash, but must be told of it.
    if running and not store.is_writable and not store.locks.is_held(name):
        from bylgja.crawl.endings import crashed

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
