"""Decides which entry starts next, and what follows an attempt. Every function is pure."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import get_args

from bylgja.model.runs import Priority, Run
from bylgja.model.schedules import QueueEntry

_WORKER_RESTARTS = 3  # a run that kills its worker must not do so forever
_TURN_RESTARTS = 1


def rank_of(priority: Priority) -> int:
    """Return the priority as a number. The lowest starts first."""
    return get_args(Priority).index(priority)


def starting_order(waiting: Sequence[tuple[Priority, str | None]]) -> list[int]:
    """Return the indexes of the (priority, org) pairs by priority, alternating between orgs."""
    seen: Counter[tuple[Priority, str | None]] = Counter()
    ranks = []
    for position, pair in enumerate(waiting):
        ranks.append((rank_of(pair[0]), seen[pair], position))
        seen[pair] += 1
    return [position for *_, position in sorted(ranks)]


def due_in_order(
    entries: Iterable[QueueEntry], last_starts: Mapping[tuple[str, str | None], int], now: datetime
) -> list[QueueEntry]:
    """Sort the due entries by priority, then by their org's last start, then by age."""

    def place(entry: QueueEntry) -> tuple[int, int, int]:
        return rank_of(entry.priority), last_starts.get((entry.priority, entry.org), 0), entry.id

    return sorted((entry for entry in entries if entry.due_at <= now), key=place)


def after_attempt(
    entry: QueueEntry, run: Run | None, now: datetime, *, has_died: bool = False
) -> QueueEntry | None:
    """Return the entry as it waits for its next attempt, or None if there will not be one.

    `run` is None if no run finished. `has_died` says that the entry's process died meanwhile.
    A failure uses up a retry, a loss uses up a restart, and a mere interruption costs nothing.
    """
    waiting = replace(entry, lock=None, worker=None, taken_at=None, due_at=now)
    if run and run.awaits_browser:
        return replace(waiting, due_at=entry.due_at, needs_browser=True)
    policy, has_ended = entry.retry_policy, not _is_interrupted(run)
    if run and has_ended and run.is_worth_retrying and entry.failures < policy.retries:
        return replace(
            waiting,
            failures=entry.failures + 1,
            due_at=now + timedelta(seconds=policy.delay_seconds),
            lock=entry.lock if entry.is_local else None,  # a process may stay for the retry
        )
    if is_loss(entry, run, has_died=has_died):
        restarts = _TURN_RESTARTS if entry.is_turn else 0 if entry.is_local else _WORKER_RESTARTS
        return replace(waiting, losses=entry.losses + 1) if entry.losses < restarts else None
    return None if has_ended else waiting


def is_loss(entry: QueueEntry, run: Run | None, *, has_died: bool) -> bool:
    """Return whether the attempt counts against the entry's restarts.

    On a worker, only the worker's death does. A local entry is restarted by the watchdog, so
    whatever kept its run from finishing does.
    """
    if run and run.awaits_browser:
        return False
    if entry.is_local:
        return _is_interrupted(run) or (run is not None and run.stopped_by == "crash")
    return has_died and run is None


def _is_interrupted(run: Run | None) -> bool:
    return run is None or run.status == "skipped" or run.stopped_by == "signal"


def unreported_run(entry: QueueEntry, runs: Iterable[Run]) -> Run | None:
    """Return the run that finished a lost entry's attempt before its process died, if any did."""
    asked = Run.begin(entry.run_request, None)
    for run in runs:
        is_alike = all(
            getattr(run, name) == getattr(asked, name) for name in ("mode", "schedule", "max_items")
        )
        is_over = run.status not in ("running", "skipped") and run.cause != "storage"
        is_later = entry.taken_at is not None and run.started_at >= entry.taken_at
        if is_alike and is_over and is_later and run.stopped_by not in ("crash", "signal"):
            return run
    return None
