"""The `runs` command, and the report on the runs that a command has just finished or queued."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import get_args

import click

from bylgja.cli.options import Since, current_workspace, json_option, source_option
from bylgja.cli.output import cell_text, say, show, show_json, show_table
from bylgja.model.clock import format_duration
from bylgja.model.runs import Run, Status
from bylgja.model.schedules import Receipt

_SHORT_ID = 8
_HEADERS = (
    "run",
    "started",
    "source",
    "mode",
    "status",
    "took",
    "added",
    "changed",
    "errors",
    "cause",
)


@click.command("runs")
@click.argument("run_id", required=False)
@source_option
@click.option("--status", type=click.Choice(get_args(Status)), help="Only runs with this status.")
@click.option("--since", type=Since(), help="Only runs started since this time.")
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(min=1),
    default=20,
    show_default=True,
    help="The number of runs to show.",
)
@json_option
def runs_command(
    run_id: str | None,
    sources: tuple[str, ...],
    status: Status | None,
    since: datetime | None,
    limit: int,
    as_json: bool,
) -> None:
    """List runs, newest first, or show one with its errors.

    The first few characters of RUN_ID are enough.

    \b
    Examples:
      bylgja runs
      bylgja runs --source shop --status failed --since 7d
      bylgja runs 3f2a9c1e
    """
    from bylgja.data.runs import get_run, list_runs

    if run_id is not None:
        run = get_run(current_workspace(), run_id)
        show_json(run.as_json()) if as_json else _show_run(run)
        return
    runs = list_runs(current_workspace(), sources, status=status, since=since, limit=limit)
    if as_json:
        show_json([run.as_json() for run in runs])
    elif runs:
        show_table(_HEADERS, map(_cells, runs))
    else:
        say("No runs.")


def _cells(run: Run) -> tuple[object, ...]:
    return (
        run.run_id[:_SHORT_ID],
        run.started_at,
        run.source,
        run.mode,
        run.status,
        _took(run),
        run.records_added,
        run.records_changed,
        run.error_count,
        run.cause or run.stopped_by,
    )


def _took(run: Run) -> str | None:
    return None if run.duration_seconds is None else format_duration(run.duration_seconds)


def _show_run(run: Run) -> None:
    facts = {
        "Run": run.run_id,
        "Source": run.source,
        "Mode": run.mode,
        "Schedule": run.schedule,
        "Started": run.started_at,
        "Took": _took(run),
        "Status": run.status,
        "Stopped by": run.stopped_by,
        "Cause": run.cause,
        "Detail": run.detail,
        "Listings": "read to their end" if run.complete else "not read to their end",
        "Requests": run.requests,
        "Records": (
            f"{run.records_added:,} added, {run.records_updated:,} updated "
            f"({run.records_changed:,} changed), {run.records_skipped:,} skipped, "
            f"{run.records_removed:,} removed, {run.records_held:,} held"
        ),
        "Filled": ", ".join(f"{name} {share:.0%}" for name, share in run.coverage.items()) or None,
    }
    lines = [*facts.items(), *(("Warning", text) for text in run.warnings)]
    for label, value in (*lines, ("Next step", run.next_step)):
        if value is not None:
            show(f"{label:<12}{cell_text(value)}")
    if run.errors:
        show()
        kept = f", the first {len(run.errors)}" if run.error_count > len(run.errors) else ""
        show(f"Errors ({run.error_count:,}{kept})")
        for error in run.errors:
            show("  " + "  ".join(filter(None, (error.kind, error.url, error.message))))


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
