"""Counts each source's records, and summarizes its runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise
from typing import Any

from bylgja.config.workspace import Workspace
from bylgja.crawl.endings import settle_crashes
from bylgja.data.names import checked_sources, configured_verticals, known_sources
from bylgja.health.advice import FEWEST_OVERRUNS, Advice
from bylgja.model.clock import iso
from bylgja.model.runs import Run
from bylgja.store.store import Store, open_store

_RUNS_MEASURED = 10


@dataclass(frozen=True, slots=True)
class SourceStats:
    source: str
    vertical: str | None
    records: int
    removed: int
    coverage: Mapping[str, float]  # the share of live records in which each field is filled
    last_run: Run | None
    last_success_at: datetime | None
    change_rate: float | None
    advice: Advice | None = None

    @property
    def suggested_interval(self) -> str | None:
        return self.advice.interval if self.advice else None

    def as_json(self) -> dict[str, Any]:
        return {
            "source": self.source,
            "vertical": self.vertical,
            "records": self.records,
            "removed": self.removed,
            "coverage": dict(self.coverage),
            "last_run": self.last_run.as_json() if self.last_run else None,
            "last_success_at": iso(self.last_success_at) if self.last_success_at else None,
            "change_rate": self.change_rate,
            "suggested_interval": self.suggested_interval,
        }


def stats(workspace: Workspace, sources: Sequence[str] = ()) -> list[SourceStats]:
    """Return a row for each named source, or else for each with a config, records or runs."""
    with open_store(workspace, create=False) as store:
        settle_crashes(workspace, store)
        with store.snapshot():
            names = checked_sources(workspace, store, sources) or known_sources(workspace, store)
            verticals = {source.name: source.vertical for source in store.catalog.sources()}
            if not set(names) <= set(verticals):
                verticals = configured_verticals(workspace) | verticals
            rows = [_stats_of(store, name, verticals.get(name)) for name in names]
        advice = _advice(workspace, store, names)
    return [replace(row, advice=advice.get(row.source)) for row in rows]


def _change_rate(successes: Sequence[Run]) -> float | None:
    """Return the fraction of the records seen by these runs that were added, changed or removed.

    `successes` is newest first. A run counts only if the run before it had the same `max_items`, so
    that the two are comparable. Return None if no run counts.
    """
    whole = [run for run in successes if run.mode not in ("shallow", "retry")]
    counted = [run for run, before in pairwise(whole) if run.max_items == before.max_items]
    seen = sum(run.records_processed + run.records_skipped + run.records_removed for run in counted)
    moved = sum(run.records_added + run.records_changed + run.records_removed for run in counted)
    return round(moved / seen, 4) if seen else None


def _advice(workspace: Workspace, store: Store, names: Sequence[str]) -> dict[str, Advice | None]:
    measured = [n for n in names if len(store.runs.recent(n, FEWEST_OVERRUNS)) == FEWEST_OVERRUNS]
    if not measured:
        return {}
    from bylgja.data.stats_advice import advice_by_source  # slow to import

    return advice_by_source(workspace, store, measured)


def _stats_of(store: Store, source: str, vertical: str | None) -> SourceStats:
    live = store.catalog.total(source, "live")
    filled = store.catalog.counts(source, "filled")
    fields = store.catalog.field_names([source]) if live else []
    successes = store.runs.recent(source, _RUNS_MEASURED + 1, status="success")
    return SourceStats(
        source=source,
        vertical=vertical,
        records=live,
        removed=store.catalog.total(source, "removed"),
        coverage={name: round(filled.get(name, 0) / live, 4) for name in fields},
        last_run=next(iter(store.runs.recent(source, 1)), None),
        last_success_at=successes[0].finished_at if successes else None,
        change_rate=_change_rate(successes),
    )
