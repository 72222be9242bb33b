"""The `stats` and `runs` commands, and the report on runs that have just finished or queued."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, get_args

import click

from bylgja.cli.options import Since, current_workspace, json_option, limit_option, source_option
from bylgja.cli.output import brief_text, cell_text, say, show, show_json, show_rows, show_table
from bylgja.model.clock import format_duration
from bylgja.model.runs import Run, Status
from bylgja.model.text import count_of, one_line

if TYPE_CHECKING:
    from bylgja.data.stats import SourceStats
    from bylgja.model.schedules import Receipt

_SHORT_ID = 8


@click.command("stats")
@source_option
@json_option
def stats_command(sources: tuple[str, ...], as_json: bool) -> None:
    """Count each source's records.

    `filled` is the share of fields that have a value, and `changing` the share of records that a
    run finds added, changed or removed. With --source, each field is listed. A new interval is
    suggested if a source's runs take longer than its interval, or happen far more or less often
    than its data changes.

    \b
    Examples:
      bylgja stats
      bylgja stats --source shop
      bylgja stats --json
    """
    from bylgja.data.stats import stats

    rows = stats(current_workspace(), sources)
    if as_json:
        show_json([row.as_json() for row in rows])
        return
    if not rows:
        say("There are no sources yet. Make a workspace with: bylgja init")
        return
    show_rows([_stats_row(row) for row in rows])
    for row in rows:
        if sources and row.coverage:
            show()
            shares = ((name, _percent(share)) for name, share in row.coverage.items())
            show_table((f"field of {row.source}", "filled"), shares)
    for row in rows:
        if row.advice:
            show()
            show(f"{row.source}: {row.advice.reason} Suggested interval: {row.advice.interval}.")
    total = count_of(sum(row.records for row in rows), "record")
    say(f"{total} in {count_of(len(rows), 'source')}.")


def _stats_row(row: "SourceStats") -> dict[str, object]:
    shares = row.coverage.values()
    return {
        "source": row.source,
        "vertical": row.vertical,
        "records": row.records,
        "removed": row.removed,
        "filled": _percent(sum(shares) / len(shares) if shares else None),
        "changing": _percent(row.change_rate),
        "last run": row.last_run.status if row.last_run else "never",
        "last success": row.last_success_at,
    }


def _percent(share: float | None) -> str | None:
    """Format a fraction, never rounding it to 0% or 100%."""
    if share is None:
        return None
    return f"{min(max(share, 0.01), 0.99) if 0 < share < 1 else share:.0%}"


@click.command("runs")
@click.argument("run_id", required=False)
@source_option
@click.option(
    "--status",
    multiple=True,
    type=click.Choice(get_args(Status)),
    help="Only runs with this status. Can be repeated.",
)
@click.option("--since", type=Since(), help="Only runs started since this time.")
@limit_option("The number of runs to show.", default=20)
@json_option
def runs_command(
    run_id: str | None,
    sources: tuple[str, ...],
    status: tuple[Status, ...],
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
        has_filtered = any(run.records_filtered for run in runs)
        show_rows([_run_row(run, has_filtered) for run in runs])
    else:
        say("No runs.")


def _run_row(run: Run, with_filtered: bool) -> dict[str, object]:
    return {
        "run": run.run_id[:_SHORT_ID],
        "started": run.started_at,
        "source": run.source,
        "mode": run.mode,
        "status": run.status,
        "took": _took(run),
        "added": run.records_added,
        "changed": run.records_changed,
        **({"filtered": run.records_filtered} if with_filtered else {}),
        "errors": run.error_count,
        "cause": run.cause or run.stopped_by,
    }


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
        "Listings": None
        if run.mode == "undo"
        else f"{'' if run.complete else 'not '}read to their end",
        "Requests": run.requests,
        "Records": (
            f"{run.records_added:,} added, {run.records_updated:,} updated "
            f"({run.records_changed:,} changed), {run.records_skipped:,} skipped, "
            f"{run.records_removed:,} removed, {run.records_held:,} held"
            + (f", {run.records_filtered:,} filtered out" if run.records_filtered else "")
        ),
        "Filled": ", ".join(f"{name} {share:.0%}" for name, share in run.coverage.items()) or None,
    }
    lines = [*facts.items(), *(("Warning", text) for text in run.warnings)]
    for label, value in (*lines, ("Next step", run.next_step)):
        if value is not None:
            show(f"{label:<12}{cell_text(value)}")
    if run.suspects:
        show()
        show("Suspect values, which were held and not stored")
        for line in _suspect_lines(run):
            show(line)
    if run.errors:
        show()
        kept = f", the first {len(run.errors)}" if run.error_count > len(run.errors) else ""
        show(f"Errors ({run.error_count:,}{kept})")
        for error in run.errors:
            show("  " + "  ".join(filter(None, (error.kind, error.url, error.message))))


def _suspect_lines(run: Run) -> Iterator[str]:
    """Yield lines that have no line break, whatever the site's text holds."""
    for suspect in run.suspects:
        yield one_line(f"  {suspect.field}: {suspect.kind}, in {count_of(suspect.count, 'record')}")
        for each in suspect.examples:
            values = f"stored {brief_text(each.stored)}, read {brief_text(each.read)}"
            yield one_line(f"    {each.url}: {values}")


def show_runs(runs: Sequence[Run]) -> None:
    counts: tuple[str, ...] = ("added", "updated", "changed", "skipped", "removed", "held")
    counts += ("filtered",) if any(run.records_filtered for run in runs) else ()
    rows = []
    for run in runs:
        records = (getattr(run, f"records_{name}") for name in counts)
        took = format_duration(run.duration_seconds or 0)
        rows.append((run.source, run.status, *records, run.error_count, run.requests, took))
    show_table(("source", "status", *counts, "errors", "requests", "time"), rows)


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
        for line in _suspect_lines(run):
            say(line)
        if run.next_step:
            say(f"  Next: {run.next_step}")
        if run.error_count > 1:
            say(f"  All errors: bylgja runs {run.run_id}")


def show_receipts(receipts: Iterable["Receipt"]) -> None:
    rows = (
        (each.entry.source, "queued" if each.is_new else "already waiting", each.entry.priority)
        for each in receipts
    )
    show_table(("source", "status", "priority"), rows)
