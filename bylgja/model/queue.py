"""A run that waits for a worker, or that a worker has taken."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from bylgja.model.clock import iso
from bylgja.model.runs import Priority, RunRequest

RETRIES = 3
RETRY_DELAY_SECONDS = 60.0


@dataclass(frozen=True, slots=True)
class Terms:
    """What the entries that are queued together share."""

    batch: str  # their common id
    retries: int = RETRIES
    retry_delay_seconds: float = RETRY_DELAY_SECONDS
    ping_url: str | None = field(default=None, repr=False)  # as written: `${NAME}` is not filled
    is_claimed: bool = False  # for an occurrence, so that disabling the schedule withdraws it


@dataclass(frozen=True, slots=True)
class QueueEntry:
    run_request: RunRequest
    terms: Terms
    priority: Priority
    org: str | None
    queued_at: datetime
    due_at: datetime  # later than `queued_at` once it waits for a retry
    id: int = 0  # given by the store, and rising
    failures: int = 0
    losses: int = 0  # of the worker that had it
    is_batch_failed: bool = False
    worker: str | None = None
    taken_at: datetime | None = None

    @property
    def source(self) -> str:
        return self.run_request.source

    def as_json(self) -> dict[str, Any]:
        return {
            "source": self.source,
            "status": "taken" if self.taken_at else "queued",
            "mode": self.run_request.run_mode,
            "schedule": self.run_request.schedule,
            "priority": self.priority,
            "org": self.org,
            "queued_at": iso(self.queued_at),
            "due_at": iso(self.due_at),
            "failures": self.failures,
            "worker": self.worker,
        }


@dataclass(frozen=True, slots=True)
class Receipt:
    """For one order: its new entry, or the one of its source that was there first."""

    entry: QueueEntry
    is_new: bool

    def as_json(self) -> dict[str, Any]:
        return self.entry.as_json() | {"already_queued": not self.is_new}


def taker_lock_name(source: str) -> str:
    """Held by the worker that has taken an entry of the source, for as long as that one lives."""
    return f"queue:{source}"
