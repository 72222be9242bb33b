"""Shows the runs that a command has finished or queued."""

from collections.abc import Iterable, Sequence

from bylgja.cli.output import say, show_table
from bylgja.model.clock import format_duration
from bylgja.model.runs import Run
from bylgja.model.schedules import Receipt


def show_runs(runs: Sequence[Run]) -> None:
    show_table(
        "source status added updated changed skipped removed held errors requests time".split(),  # noqa: SIM905
        (
            (
                run.source,
                run.status,
                run.records_added,
                run.records_updated,
                run.records_changed,
                run.records_skipped,
                run.records_removed,
                run.records_held,
                run.error_count,
                run.requests,
                format_duration(run.duration_seconds or 0),
            )
            for run in runs
        ),
    )


def explain_runs(runs: Sequence[Run]) -> None:
    """Print each run's warnings, its error and the next step to stderr."""
    for run in runs:
        if run.stopped_by == "max_pages":
            say(f"{run.source}: stopped at pagination.max_pages; the listing goes on.")
        for warning in run.warnings:
            say(f"{run.source}: warning: {warning}")
        if run.detail:
            cause = f" ({run.cause})" if run.cause else ""
            say(f"{run.source}: {run.status}{cause}: {run.detail}")
        if run.next_step:
            say(f"  Next: {run.next_step}")
        if run.error_count > 1:
            say(f"  All errors: bylgja runs {run.run_id}")


def show_receipts(receipts: Iterable[Receipt]) -> None:
    rows = (
        (each.entry.source, "queued" if each.is_new else "already waiting", each.entry.priority)
        for each in receipts
    )
    show_table(("source", "status", "priority"), rows)
