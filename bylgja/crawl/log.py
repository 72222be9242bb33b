"""A source's log: a line for a run's start, its progress, each error, and its end."""

from dataclasses import replace
from pathlib import Path

from bylgja.model import clock
from bylgja.model.runs import Run, RunError
from bylgja.system.log import append_line, log_line


class RunLog:
    """A log that cannot be written does not stop a run. `end` adds a warning to the run instead."""

    def __init__(self, log_dir: Path, run: Run) -> None:
        self.file = log_dir / f"{run.source}.log"
        self._heading = {"source": run.source, "run": run.run_id}
        self._failure: OSError | None = None

    def start(self, run: Run) -> None:
        timeout = clock.format_duration(run.timeout_seconds)
        self.line(
            "start", mode=run.mode, schedule=run.schedule, max_items=run.max_items, timeout=timeout
        )

    def progress(self, run: Run) -> None:
        self.line("progress", **_counts(run))

    def error(self, error: RunError) -> None:
        self.line("error", kind=error.kind, url=error.url, message=error.message)

    def end(self, run: Run) -> Run:
        for warning in run.warnings:
            self.line("warning", message=warning)
        self.line(
            "end",
            status=run.status,
            stopped_by=run.stopped_by,
            cause=run.cause,
            **_counts(run),
            detail=run.detail,
            next_step=run.next_step,
        )
        if self._failure is None:
            return run
        warning = (
            f"The log {self.file} cannot be written: {self._failure.strerror}. "
            "Mend its folder, or set BYLGJA_LOG_DIR."
        )
        return replace(run, warnings=(*run.warnings, warning))

    def line(self, event: str, **details: object) -> None:
        try:
            append_line(self.file, log_line(event, self._heading | details))
        except OSError as error:
            self._failure = error


def _counts(run: Run) -> dict[str, object]:
    seconds = ((run.finished_at or clock.now()) - run.started_at).total_seconds()
    return {
        "processed": run.records_processed,
        "added": run.records_added,
        "updated": run.records_updated,
        "changed": run.records_changed,
        "skipped": run.records_skipped,
        "removed": run.records_removed,
        "held": run.records_held,
        **({"filtered": run.records_filtered} if run.records_filtered else {}),
        "errors": run.error_count,
        "requests": run.requests,
        "duration": f"{seconds:.1f}s",
    }
