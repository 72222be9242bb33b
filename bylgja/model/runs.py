"""Run requests, and the records that runs leave."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from datetime import datetime
from typing import Any, Literal

from bylgja.model.clock import iso, now

Mode = Literal["full", "incremental", "shallow", "library", "retry", "undo"]
Status = Literal["running", "success", "partial", "failed", "skipped"]
Stop = Literal["max_items", "max_pages", "timeout", "signal", "crash"]
Priority = Literal["high", "normal", "low"]
Cause = Literal[
    "zero_items",
    "layout_changed",
    "wrong_values",
    "incomplete_listing",
    "few_items",
    "rate_limited",
    "blocked",
    "login_failed",
    "robots",
    "unreachable",
    "timeout",
    "crash",
    "config",
    "storage",
    "slow",
]

DEFAULT_TIMEOUT_SECONDS = 3600.0
DEFAULT_MAX_AGE_DAYS = 30.0
ERRORS_KEPT = 100
# Health looks for these words in a run's warnings.
NEW_DESIGN = "in a design that the config cannot read"
UNPRICED = "is empty on items that have sold out"
NO_BROWSER_FREE = "It needs a browser, and waits in the line until one is free."


def retired_in_words(source: str) -> str:
    return f'{source} is retired. To crawl it again, remove "retired" from configs/{source}.json.'


@dataclass(frozen=True, slots=True)
class RunRequest:
    """A request for one run of one source."""

    source: str
    mode: Mode = "full"
    max_items: int | None = None
    max_age_days: float = DEFAULT_MAX_AGE_DAYS
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
    wait: bool = False
    accept: bool = False
    schedule: str | None = None
    priority: Priority | None = None  # None means the priority in the source's config
    # If this is set, the run crawls library URLs instead of the source's listings: those with any
    # of these tags, or all of them if the tuple is empty.
    tags: tuple[str, ...] | None = None
    is_workflow: bool = False  # this source reads all those URLs, whatever their routes
    refetch: bool = False  # no request is conditional

    @property
    def run_mode(self) -> Mode:
        """The mode that is recorded for the run."""
        return self.mode if self.tags is None or self.mode == "retry" else "library"


@dataclass(frozen=True, slots=True)
class RunError:
    url: str | None
    kind: str
    message: str


@dataclass(frozen=True, slots=True)
class Example:
    url: str
    stored: Any  # None for a new record
    read: Any


@dataclass(frozen=True, slots=True)
class Suspect:
    """The records that the guard held for one kind of wrong value in one field."""

    field: str
    kind: str
    count: int
    examples: tuple[Example, ...]

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"examples": [asdict(each) for each in self.examples]}

    @classmethod
    def from_json(cls, keys: dict[str, Any]) -> "Suspect":
        examples = tuple(Example(**each) for each in keys["examples"])
        return cls(keys["field"], keys["kind"], keys["count"], examples)


@dataclass(frozen=True, slots=True)
class Run:
    run_id: str
    source: str
    mode: Mode
    started_at: datetime
    vertical: str | None = None
    schedule: str | None = None
    finished_at: datetime | None = None
    status: Status = "running"
    stopped_by: Stop | None = None
    cause: Cause | None = None
    detail: str | None = None  # what went wrong, or who held the lock, in a sentence
    next_step: str | None = None
    complete: bool = False
    requests: int = 0
    records_added: int = 0
    records_updated: int = 0
    records_changed: int = 0
    records_skipped: int = 0
    records_removed: int = 0
    records_held: int = 0
    records_filtered: int = 0  # items that the config's `filter` or `transform` left out
    coverage: Mapping[str, float] = field(default_factory=dict)
    uniform_fields: tuple[str, ...] = ()  # fields that have the same value in every record
    suspects: tuple[Suspect, ...] = ()
    errors: tuple[RunError, ...] = ()  # the first ERRORS_KEPT
    error_count: int = 0
    warnings: tuple[str, ...] = ()  # these do not affect the run's status
    max_items: int | None = None
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
    accepted: bool = False  # made with `--accept`, so baselines restart at this run
    # Its place among the stored runs, or 0 if it was not read from the store. Order runs by this,
    # because the clock may have been wrong.
    sequence: int = field(default=0, compare=False)

    @classmethod
    def begin(cls, run_request: RunRequest, vertical: str | None) -> "Run":
        from uuid import uuid4

        return cls(
            run_id=str(uuid4()),
            source=run_request.source,
            mode=run_request.run_mode,
            started_at=now(),
            vertical=vertical,
            schedule=run_request.schedule,
            max_items=run_request.max_items,
            timeout_seconds=run_request.timeout_seconds,
            accepted=run_request.accept,
        )

    @property
    def records_processed(self) -> int:
        return self.records_added + self.records_updated

    @property
    def duration_seconds(self) -> float | None:
        return (self.finished_at - self.started_at).total_seconds() if self.finished_at else None

    @property
    def awaits_browser(self) -> bool:
        """Whether the run gave up its slot because BYLGJA_MAX_BROWSERS was reached."""
        return self.status == "skipped" and self.detail == NO_BROWSER_FREE

    @property
    def is_worth_retrying(self) -> bool:
        return self.status == "failed" and self.cause != "config"

    def as_json(self) -> dict[str, Any]:
        """Return the run record that users see."""
        return {name: getattr(self, name) for name in RUN_KEYS} | {
            "started_at": iso(self.started_at),
            "finished_at": iso(self.finished_at) if self.finished_at else None,
            "duration_seconds": self.duration_seconds,
            "records_processed": self.records_processed,
            "suspects": [suspect.as_json() for suspect in self.suspects],
            "errors": [asdict(error) for error in self.errors],
        }


RUN_KEYS = tuple(each.name for each in fields(Run) if each.name != "sequence")


@dataclass(frozen=True, slots=True)
class Progress:
    run: Run
    listed: int  # the number of items found in the listings so far


def exit_code(runs: Sequence[Run], unstarted: int = 0) -> int:
    """Return 0 if every run succeeded or was skipped, 1 if every run failed, and otherwise 3.

    The code is 2 if the only source has an invalid config. It is never 0 if a signal kept some runs
    from starting; `unstarted` is their number.
    """
    statuses = {run.status for run in runs}
    if statuses <= {"success", "skipped"}:
        return 0 if not unstarted else 3 if runs else 1
    if len(runs) == 1 and not unstarted and runs[0].cause == "config" and not runs[0].requests:
        return 2
    return 1 if statuses == {"failed"} else 3
