"""A run that is due and has not finished, whether it runs here or on a worker."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from bylgja.model.clock import iso
from bylgja.model.runs import Priority, RunRequest

WORKER_RETRIES = 3
RETRY_DELAY_SECONDS = 60.0


@dataclass(frozen=True, slots=True)
class RetryPolicy:
    """How often a failed run is tried again, and after how long."""

    retries: int = WORKER_RETRIES
    delay_seconds: float = RETRY_DELAY_SECONDS


@dataclass(frozen=True, slots=True)
class Batch:
    """The entries that one command or one occurrence of a schedule added together."""

    id: str
    ping_url: str | None = field(default=None, repr=False)  # `${NAME}` is not filled in
    is_claimed: bool = False  # it belongs to an occurrence, so disabling the schedule cancels it


@dataclass(frozen=True, slots=True)
class QueueEntry:
    """One source's pending run. It is stored until the last attempt at it has ended.

    A worker may take any entry that is not local. A local entry is run by a `schedule run`
    process, and is called a *turn* if it was claimed for an occurrence. An entry that has
    `taken_at` but whose `lock` is free was *lost*: its process died during an attempt.
    """

    run_request: RunRequest
    batch: Batch
    retry_policy: RetryPolicy
    priority: Priority
    org: str | None
    queued_at: datetime
    due_at: datetime  # later than `queued_at` while it waits for a retry
    id: int = 0  # assigned by the store, in rising order
    is_local: bool = False
    failures: int = 0
    losses: int = 0
    is_batch_failed: bool = False
    lock: str | None = None  # the lock that the process in charge of the entry holds
    worker: str | None = None
    taken_at: datetime | None = None  # when the current attempt began

    @property
    def source(self) -> str:
        return self.run_request.source

    @property
    def is_turn(self) -> bool:
        return self.is_local and self.batch.is_claimed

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
    """The result of queueing a run request: a new entry, or the one that was already waiting."""

    entry: QueueEntry
    is_new: bool

    def as_json(self) -> dict[str, Any]:
        return self.entry.as_json() | {"already_queued": not self.is_new}
