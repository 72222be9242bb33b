"""Reports the health of the sources and of the machine, as values or as Prometheus metrics."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Any

from bylgja.config.catalog import heading, headings, source_names, unknown_source
from bylgja.config.schedule.loader import Timetable, load_timetable
from bylgja.config.source.routes import Router
from bylgja.config.workspace import Workspace
from bylgja.crawl.endings import settle_crashes
from bylgja.health.deliveries import DestinationState, destination_states, troubled_among
from bylgja.health.diagnosis import diagnose
from bylgja.health.expectations import expectations, plans_by_source
from bylgja.health.history import SourceHistory, histories
from bylgja.model import clock
from bylgja.model.causes import step_for
from bylgja.model.errors import StorageError, UsageError
from bylgja.model.health import BAD_STATES, STATES, Check, Finding, State
from bylgja.model.runs import Cause
from bylgja.model.text import one_line
from bylgja.store.store import Store, open_store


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
            unused = _without_urls(workspace, store, found)
            troubled = troubled_among(workspace, destination_states(workspace, store, names))
    except StorageError as error:
        return [
            Health(name, "failing", "storage", str(error), step_for("storage", name), None, None)
            for name in names
        ]
    now = clock.now()
    rows = (_health_of(history, now, history.source in unused) for history in found)
    rows = (_with_deliveries(row, troubled) for row in rows)
    return sorted(rows, key=lambda row: (STATES.index(row.state), row.source))


def system_health(
    workspace: Workspace, timetable: Timetable | None = None, *, is_thorough: bool = False
) -> list[Check]:
    """Return the checks of the machine, worst first. `is_thorough` reads the whole database."""
    from bylgja.health.system import system_checks  # slow to import, and not always needed

    checks = system_checks(workspace, timetable or load_timetable(workspace), is_thorough)
    return sorted(checks, key=lambda each: STATES.index(each.state))


def health_report(
    workspace: Workspace, sources: Sequence[str], *, system: bool, with_machine: bool = False
) -> tuple[list[Health], list[Check]]:
    """Return the sources' health or, with `system`, the thorough checks of the machine.

    `with_machine` adds the quick checks of the machine to the sources' health.
    """
    if system and sources:
        raise UsageError("Choose one of --system and --source.")
    timetable = load_timetable(workspace)
    rows = [] if system else health(workspace, sources, timetable)
    if not (system or with_machine):
        return rows, []
    return rows, system_health(workspace, timetable, is_thorough=system)


def _without_urls(workspace: Workspace, store: Store, found: Sequence[SourceHistory]) -> set[str]:
    """Return the sources that have never run, have only `routes`, and have no URL to read."""
    names = {
        each.source
        for each in found
        if not each.runs and heading(workspace, each.source).is_library_only
    }
    if names and (domains := store.library.domains()):
        names.difference_update(map(Router(headings(workspace)).source_for, domains))
    return names


def _health_of(history: SourceHistory, now: datetime, is_unused: bool) -> Health:
    finding = diagnose(history, now)
    if is_unused and finding.state == "never_run" and not history.is_disabled:
        finding = Finding("ok", detail="No library URL is routed to it yet.")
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


def _with_deliveries(row: Health, troubled: Sequence[DestinationState]) -> Health:
    """A destination that is down is a warning, since the source's own data is still good."""
    own = [each for each in troubled if each.source == row.source]
    if not own or row.is_bad:
        return row
    details = [each.detail for each in own]
    if row.state == "warning":
        return replace(row, detail=" ".join(filter(None, (row.detail, *details))))
    return replace(row, state="warning", detail=" ".join(details), next_step=own[0].next_step)


def _select_sources(workspace: Workspace, sources: Sequence[str]) -> list[str]:
    known = source_names(workspace)
    for name in sources:
        if name not in (*known, "all"):
            raise unknown_source(workspace, name)
    return known if not sources or "all" in sources else list(dict.fromkeys(sources))


def prometheus_text(sources: Sequence[Health], checks: Sequence[Check], now: datetime) -> str:
    """Return the report in Prometheus's text exposition format."""
    lines: list[str] = []

    def gauge(name: str, meaning: str, samples: Iterable[tuple[Mapping[str, str], int]]) -> None:
        lines.extend((f"# HELP bylgja_{name} {meaning}", f"# TYPE bylgja_{name} gauge"))
        for labels, value in samples:
            pairs = ",".join(f'{label}="{_escaped(text)}"' for label, text in labels.items())
            lines.append(f"bylgja_{name}{{{pairs}}} {value}" if pairs else f"bylgja_{name} {value}")

    rows = [({"source": row.source}, row) for row in sources]
    gauge(
        "source_up",
        "0 if the source is failing, stuck or overdue, else 1.",
        ((labels, int(not row.is_bad)) for labels, row in rows),
    )
    gauge(
        "source_state",
        "1 for the state that the source is in.",
        ((labels | {"state": s}, int(row.state == s)) for labels, row in rows for s in STATES),
    )
    gauge(
        "source_cause",
        "1 for the cause of the source's problem.",
        ((labels | {"cause": row.cause}, 1) for labels, row in rows if row.cause),
    )
    gauge(
        "source_last_success_timestamp_seconds",
        "When the source's last successful run ended.",
        ((labels, int(at.timestamp())) for labels, row in rows if (at := row.last_success_at)),
    )
    gauge(
        "source_next_run_timestamp_seconds",
        "When the source's next scheduled run is due.",
        ((labels, int(at.timestamp())) for labels, row in rows if (at := row.next_run_at)),
    )
    gauge(
        "system_ok",
        "1 if this check of the machine found no problem, else 0.",
        (({"check": each.check}, int(each.state == "ok")) for each in checks),
    )
    collected = int(now.timestamp())
    gauge("health_timestamp_seconds", "When the metrics were collected.", [({}, collected)])
    return "".join(f"{line}\n" for line in lines)


def _escaped(text: str) -> str:
    return one_line(text).replace("\\", "\\\\").replace('"', '\\"')
