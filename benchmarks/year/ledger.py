"""What a simulation has counted."""

import logging
from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Fault:
    day: int
    subject: str
    kind: str
    variant: str
    runs_met: int = 0
    first_met: str = ""  # how much of it the first run saw
    alerted_at_run: int | None = None
    has_auto_repair: bool = False
    mended: str | None = None  # automatically, wrongly, by repair or by hand

    def __str__(self) -> str:
        return f"day {self.day}, {self.subject}: {self.kind} ({self.variant}; {self.first_met})"


@dataclass
class Week:
    """The end of a week, and the scheduled runs that it had."""

    rows: int = 0  # records and changes
    disk_bytes: int = 0
    health_seconds: float = 0
    runs: int = 0
    run_seconds: float = 0


@dataclass
class Ledger:
    faults: list[Fault] = field(default_factory=list)
    weeks: list[Week] = field(default_factory=lambda: [Week()])
    counts: Counter[str] = field(default_factory=Counter)
    # Each instance of what should never happen, by its measure.
    failures: dict[str, list[str]] = field(default_factory=dict)
    day: int = 0

    def fail(self, measure: str, what: str) -> None:
        logging.info("%s: day %d, %s", measure, self.day, what)
        self.failures.setdefault(measure, []).append(f"day {self.day}, {what}")

    def count_of(self, measure: str) -> int:
        return len(self.failures.get(measure, ()))
