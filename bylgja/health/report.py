"""Reports the health of the sources and of the machine, as values or as Prometheus metrics."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from bylgja.config.catalog import source_names, unknown_source
from bylgja.config.schedule.loader import Timetable, load_timetable
from bylgja.config.workspace import Workspace
from bylgja.crawl.crashes import settle_crashes
from bylgja.health.diagnosis import diagnose
from bylgja.health.expectations import expectations, plans_by_source
from bylgja.health.history import SourceHistory, histories
from bylgja.model import clock
from bylgja.model.causes import step_for
from bylgja.model.errors import StorageError
from bylgja.model.health import BAD_STATES, STATES, Check, State
from bylgja.model.runs import Cause
from bylgja.model.text import one_line
from bylgja.store.store import open_store

MetricSample = tuple[Mapping[str, str], float]


@dataclass(frozen=True, slots=True)
class Health:
    """One source's row in the health report."""

    source: str
    state: State
    cause: Cause | None
    detail: str | None
    next_step: str | None
    last_success_at: datetime | None
    next_run_at: datetime | None

    @property
    def is_bad(self) -> bool:
        return self.state in BAD_STATES

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {
            "last_success_at": self.last_success_at and clock.iso(self.last_success_at),
            "next_run_at": self.next_run_at and clock.iso_seconds(self.next_run_at),
        }


def health(
    workspace: Workspace, sources: Sequence[str] = (), timetable: Timetable | None = None
) -> list[Health]:
    """Return the health of the named sources, or of all that have a config, worst first.

    Raises NotFoundError for an unknown name. If the database cannot be read, every source is
    reported as failing.
    """
    names = _select_sources(workspace, sources)
    timetable = timetable or load_timetable(workspace)
    try:
        with open_store(workspace, create=False) as store:
            settle_crashes(workspace, store)
            plans = plans_by_source(workspace, store, timetable.schedules.values(), names)
            found = histories(store, expectations(workspace, timetable, names), plans)
    except StorageError as error:
        return [
            Health(name, "failing", "storage", str(error), step_for("storage", name), None, None)
            for name in names
        ]
    now = clock.now()
    rows = (_health_of(history, now) for history in found)
    return sorted(rows, key=lambda row: (STATES.index(row.state), row.source))


def system_health(
    workspace: Workspace, timetable: Timetable | None = None, *, is_thorough: bool = False
) -> list[Check]:
    """Return the checks of the machine, worst first. `is_thorough` reads the whole database."""
    from bylgja.health.system import system_checks  # slow to import, and not always needed

    checks = system_checks(workspace, timetable or load_timetable(workspace), is_thorough)
    return sorted(checks, key=lambda each: STATES.index(each.state))


def _health_of(history: SourceHistory, now: datetime) -> Health:
    finding = diagnose(history, now)
    coming = (plan.next_run_at for plan in history.plans if plan.next_run_at)
    return Health(
        source=history.source,
        state=finding.state,
        cause=finding.cause,
        detail=finding.detail,
        next_step=finding.next_step,
        last_success_at=history.last_success_at,
        next_run_at=min(coming, default=None),
    )


def _select_sources(workspace: Workspace, sources: Sequence[str]) -> list[str]:
    known = source_names(workspace)
    for name in sources:
        if name not in (*known, "all"):
            raise unknown_source(workspace, name)
    return known if not sources or "all" in sources else list(dict.fromkeys(sources))


def prometheus_text(sources: Sequence[Health], checks: Sequence[Check], now: datetime) -> str:
    """Return the report in Prometheus's text exposition format."""
    families: dict[str, tuple[str, Iterable[MetricSample]]] = {
        "source_up": (
            "0 if the source is failing, stuck or overdue, else 1.",
            (({"source": each.source}, int(not each.is_bad)) for each in sources),
        ),
        "source_state": (
            "1 for the state that the source is in.",
            (
                ({"source": each.source, "state": state}, int(each.state == state))
                for each in sources
                for state in STATES
            ),
        ),
        "source_cause": (
            "1 for the cause of the source's problem.",
            (({"source": each.source, "cause": each.cause}, 1) for each in sources if each.cause),
        ),
        "source_last_success_timestamp_seconds": (
            "When the source's last successful run ended.",
            _times((each.source, each.last_success_at) for each in sources),
        ),
        "source_next_run_timestamp_seconds": (
            "When the source's next scheduled run is due.",
            _times((each.source, each.next_run_at) for each in sources),
        ),
        "system_ok": (
            "1 if this check of the machine found no problem, else 0.",
            (({"check": each.check}, int(each.state == "ok")) for each in checks),
        ),
        "health_timestamp_seconds": (
            "When the metrics were collected.",
            [({}, int(now.timestamp()))],
        ),
    }
    return "".join(
        f"{line}\n" for name, family in families.items() for line in _lines(name, *family)
    )


def _times(pairs: Iterable[tuple[str, datetime | None]]) -> Iterator[MetricSample]:
    return (({"source": source}, int(at.timestamp())) for source, at in pairs if at)


def _lines(name: str, meaning: str, samples: Iterable[MetricSample]) -> Iterator[str]:
    yield f"# HELP bylgja_{name} {meaning}"
    yield f"# TYPE bylgja_{name} gauge"
    for labels, value in samples:
        pairs = ",".join(f'{label}="{_escaped(text)}"' for label, text in labels.items())
        yield f"bylgja_{name}{{{pairs}}} {value}" if pairs else f"bylgja_{name} {value}"


def _escaped(text: str) -> str:
    return one_line(text).replace("\\", "\\\\").replace('"', '\\"')
