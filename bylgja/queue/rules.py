"""Decides which entry starts next, and what becomes of one after a run."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from typing import get_args

from bylgja.model.queue import QueueEntry
from bylgja.model.runs import Priority, Run

MOST_LOSSES = 3  # a run that takes its worker down must not do so for ever


def rank_of(priority: Priority) -> int:
    """The lowest starts first."""
    return get_args(Priority).index(priority)


def in_line(
    entries: Iterable[QueueEntry], turns: Mapping[tuple[str, str | None], int], now: datetime
) -> list[QueueEntry]:
    """Those that are due: by priority, then the org whose last start is longest ago, then age."""

    def place(entry: QueueEntry) -> tuple[int, int, int]:
        return rank_of(entry.priority), turns.get((entry.priority, entry.org), 0), entry.id

    return sorted((entry for entry in entries if entry.due_at <= now), key=place)


def after_run(entry: QueueEntry, run: Run | None, now: datetime) -> QueueEntry | None:
    """The entry as it waits again, or None if it is over. `run` is None if none was started."""
    waiting = replace(entry, worker=None, taken_at=None, due_at=now)
    if run is None or run.status == "skipped" or run.stopped_by == "signal":
        return waiting
    if not run.is_worth_retrying or entry.failures >= entry.terms.retries:
        return None
    delay = timedelta(seconds=entry.terms.retry_delay_seconds)
    return replace(waiting, failures=entry.failures + 1, due_at=now + delay)


def run_that_served(entry: QueueEntry, runs: Iterable[Run]) -> Run | None:
    """Of the source's runs, one that did the entry's work although its worker never said so."""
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
