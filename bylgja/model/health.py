"""How a source, or a part of the machine, is doing."""

from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

from bylgja.model.runs import Cause, Run

State = Literal["failing", "stuck", "overdue", "warning", "never_run", "ok"]

STATES: tuple[State, ...] = get_args(State)  # the worst first
BAD_STATES: tuple[State, ...] = ("failing", "stuck", "overdue")
USUAL_SHARE = 0.8  # of a source's records, that must fill a field for it to be usual


@dataclass(frozen=True, slots=True)
class HealthRules:
    min_items: int | None = None
    required_fields: tuple[str, ...] = ()
    max_loss: float = 0.5
    alert_after: int = 1


@dataclass(frozen=True, slots=True)
class Finding:
    state: State
    cause: Cause | None = None
    detail: str | None = None  # the evidence
    next_step: str | None = None
    run: Run | None = None  # the finished run that shows it, if one does

    @property
    def is_bad(self) -> bool:
        return self.state in BAD_STATES


@dataclass(frozen=True, slots=True)
class Check:
    """One part of the machine, such as `disk`."""

    check: str
    state: State  # failing, warning or ok
    detail: str
    next_step: str | None = None

    @property
    def is_bad(self) -> bool:
        return self.state in BAD_STATES

    def as_json(self) -> dict[str, Any]:
        return asdict(self)
