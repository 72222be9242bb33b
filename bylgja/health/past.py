"""Judges each of a source's recent runs as `health` judged it when it was the latest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bylgja.config.schedule.loader import load_timetable
from bylgja.config.workspace import Workspace
from bylgja.health.diagnosis import run_finding
from bylgja.health.expectations import expectations
from bylgja.health.history import BASELINE_RUNS, SourceHistory, histories, is_trial
from bylgja.model.health import Finding
from bylgja.model.runs import Run
from bylgja.store.store import open_store


@dataclass(frozen=True, slots=True)
class JudgedRun:
    run: Run
    finding: Finding | None

    @property
    def verdict(self) -> str:
        """The run's status, or the state that it gave its source if that is worse."""
        if self.finding and self.finding.is_bad and self.run.status != "failed":
            return self.finding.state
        return "warning" if self.finding and self.run.status == "success" else self.run.status


def judged_runs(
    workspace: Workspace, sources: Sequence[str], limit: int
) -> dict[str, list[JudgedRun]]:
    """Return up to `limit` crawls of each source, newest first. The sources must have configs."""
    expected = expectations(workspace, load_timetable(workspace), sources)
    judged = {}
    with open_store(workspace, create=False) as store:
        for history in histories(store, expected, {}):
            # The oldest of the runs need a baseline too.
            recent = store.runs.recent(history.source, limit + BASELINE_RUNS)
            findings = dict(_findings(history, recent))
            judged[history.source] = [
                JudgedRun(run, findings.get(run.run_id)) for run in recent[:limit]
            ]
    return judged


def _findings(history: SourceHistory, recent: Sequence[Run]) -> Iterator[tuple[str, Finding]]:
    """Replay the runs, oldest first, so that a spell of bad ones never becomes the baseline."""
    ended = (run for run in recent if run.status not in ("running", "skipped"))
    known = {run.sequence: run for run in (*history.runs, *ended) if run.mode != "retry"}
    earlier: tuple[Run, ...] = ()
    bad_from = None
    for sequence, run in sorted(known.items()):
        earlier = (run, *earlier)
        if history.bad_from and history.bad_from <= sequence:
            bad_from = history.bad_from
        finding = run_finding(replace(history, runs=earlier, bad_from=bad_from), run)
        if finding:
            yield run.run_id, finding
        if not is_trial(run):
            bad_from = (bad_from or sequence) if finding and finding.is_bad else None
