"""A schedule, its watermark, and the runs that are due but unfinished, here or on a worker."""

from dataclasses import astuple, dataclass, field, replace
from datetime import datetime, timedelta
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

from bylgja.model.clock import TOLERANCE, iso
from bylgja.model.runs import DEFAULT_MAX_AGE_DAYS, DEFAULT_TIMEOUT_SECONDS, Priority, RunRequest

WORKER_RETRIES = 3
RETRY_DELAY_SECONDS = 60.0

Frequency = Literal["hourly", "daily", "weekly", "monthly"]

OFF = "off"  # the timing key of a schedule that is disabled or removed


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
    is_started: bool = False  # one of its turns has had a slot, so the `/start` ping was sent


@dataclass(frozen=True, slots=True)
class QueueEntry:
    """One source's pending run. It is stored until the last attempt at it has ended.

    A worker may take any entry that is not local. A local entry is run by a `schedule run`
    process, and is called a *turn* if it was claimed for an occurrence. A turn with no `lock` waits
    in the line for a slot. An entry that has `taken_at` but whose `lock` is free was *lost*: its
    process died during an attempt.
    """

    run_request: RunRequest
    batch: Batch
    retry_policy: RetryPolicy
    priority: Priority
    org: str | None
    queued_at: datetime
    due_at: datetime  # later than `queued_at` while it waits for its jitter or a retry
    id: int = 0  # assigned by the store, in rising order
    is_local: bool = False
    failures: int = 0
    losses: int = 0
    is_batch_failed: bool = False
    lock: str | None = None  # the lock that the process in charge of the entry holds
    worker: str | None = None
    taken_at: datetime | None = None  # when the current attempt began
    needs_browser: bool = False

    @property
    def source(self) -> str:
        return self.run_request.source

    @property
    def is_turn(self) -> bool:
        return self.is_local and self.batch.is_claimed

    def on_clock(self, now: datetime) -> "QueueEntry":
        """Return the entry, made due now if it was queued or delayed while the clock was ahead."""
        latest = now + TOLERANCE
        latest_retry = latest + timedelta(seconds=self.retry_policy.delay_seconds)
        has_run = self.failures or self.losses
        if self.queued_at <= latest and not (has_run and self.due_at > latest_retry):
            return self
        due_at = min(self.due_at, now - TOLERANCE)
        return replace(self, queued_at=min(self.queued_at, due_at), due_at=due_at)

    @property
    def waiting_since(self) -> datetime:
        return max(self.queued_at, self.due_at)

    @property
    def is_new(self) -> bool:
        """Whether it still waits for its first attempt."""
        return not (self.taken_at or self.failures or self.losses)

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


@dataclass(frozen=True, slots=True)
class Cron:
    """Five time fields as Debian's cron reads them. Equivalent expressions compare equal."""

    text: str = field(compare=False)
    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    days: tuple[int, ...]
    months: tuple[int, ...]
    weekdays: tuple[int, ...]  # Sunday is 0
    either_day: bool  # a day needs to match only one of the two day fields
    is_wildcard: bool  # at a clock change, it follows the wall clock instead of running once


@dataclass(frozen=True, slots=True)
class Schedule:
    name: str
    file: Path
    timing: Cron | float  # a number is the seconds of `every`
    timezone: str = "UTC"
    frequency: Frequency | None = None  # set if the timing was written as a frequency
    sources: tuple[str, ...] = ()
    vertical: str | None = None
    tags: tuple[str, ...] = ()  # of library URLs; with no tag, source or vertical, all of them
    workflow: str | None = None  # the source that takes those URLs, wherever they are routed
    enabled: bool = True
    incremental: bool = False
    max_age_days: float = DEFAULT_MAX_AGE_DAYS
    max_items: int | None = None
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
    priority: Priority | None = None
    overlap: Literal["skip", "wait"] = "skip"
    catch_up: bool = True
    retries: int = 0
    worker_retries: int = WORKER_RETRIES  # equal to `retries` if the schedule sets that
    retry_delay_seconds: float = RETRY_DELAY_SECONDS
    jitter_seconds: float = 0.0
    ping_url: str | None = field(default=None, repr=False)  # may hold `${NAME}`

    @property
    def source(self) -> str | list[str] | None:
        """The key `source` as it is written: one name, a list of several, or nothing."""
        return list(self.sources) if self.sources[1:] else next(iter(self.sources), None)

    @property
    def is_library(self) -> bool:
        return not (self.sources or self.vertical)

    @property
    def target_in_words(self) -> str:
        if self.sources:
            return f"source{'s' * (len(self.sources) > 1)} {', '.join(self.sources)}"
        if self.vertical:
            return f"vertical {self.vertical}"
        urls = f"URLs tagged {' or '.join(self.tags)}" if self.tags else "every library URL"
        return f"{urls}, with {self.workflow}" if self.workflow else urls

    @property
    def timing_key(self) -> str:
        """A text that changes if, and only if, the times of the runs change."""
        if not self.enabled:
            return OFF
        if isinstance(self.timing, Cron):
            meaning = sha256(repr(astuple(self.timing)[1:]).encode()).hexdigest()[:16]
            return f"{meaning} {self.timezone}"
        return f"every {self.timing}"

    def retry_policy(self, *, on_workers: bool = False) -> RetryPolicy:
        retries = self.worker_retries if on_workers else self.retries
        return RetryPolicy(retries, self.retry_delay_seconds)

    def random_delay_seconds(self) -> float:
        import random

        return random.uniform(0, self.jitter_seconds)

    def run_request(self, source: str) -> RunRequest:
        return RunRequest(
            source=source,
            mode="incremental" if self.incremental else "full",
            max_items=self.max_items,
            max_age_days=self.max_age_days,
            timeout_seconds=self.timeout_seconds,
            wait=self.overlap == "wait",
            schedule=self.name,
            priority=self.priority,
            tags=self.tags if self.is_library else None,
            is_workflow=self.workflow is not None,
        )


@dataclass(frozen=True, slots=True)
class Watermark:
    """Every occurrence of this timing up to `at` has been claimed or recorded as missed."""

    timing_key: str
    at: datetime


def held_back_in_words(until: datetime) -> str:
    return f"The clock was set back. No occurrence starts twice, so the next is at {iso(until)}."
