"""The health states, a config's health rules, and the results of health checks."""

from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

from bylgja.model.runs import Cause, Run

State = Literal["failing", "stuck", "overdue", "warning", "never_run", "ok"]

STATES: tuple[State, ...] = get_args(State)  # the worst first
BAD_STATES: tuple[State, ...] = ("failing", "stuck", "overdue")
USUAL_SHARE = 0.8  # a field is usually filled if at least this share of records has it


@dataclass(frozen=True, slots=True)
class HealthRules:
    min_items: int | None = None
    required_fields: tuple[str, ...] = ()
    max_loss: float = 0.5
    alert_after: int = 1
    check_values: bool = True
    auto_repair: bool = False


@dataclass(frozen=True, slots=True)
class Finding:
    """A state, with the evidence for it and what to do about it."""

    state: State
    cause: Cause | None = None
    detail: str | None = None  # the evidence
    next_step: str | None = None
    run: Run | None = None  # the finished run that the finding is based on, if any

    @property
    def is_bad(self) -> bool:
        return self.state in BAD_STATES


@dataclass(frozen=True, slots=True)
class Check:
    """The result of checking one part of the machine, such as `disk`."""

    check: str
    state: State  # failing, warning or ok
    detail: str
    next_step: str | None = None

    @property
    def is_bad(self) -> bool:
        return self.state in BAD_STATES

    def as_json(self) -> dict[str, Any]:
        return asdict(self)
