"""`bylgja stats`"""

import click

from bylgja.cli.options import current_workspace, json_option, source_option
from bylgja.cli.output import say, show, show_json, show_table
from bylgja.data.stats import SourceStats, stats
from bylgja.model.text import count_of

_HEADERS = (
    "source",
    "vertical",
    "records",
    "removed",
    "filled",
    "changing",
    "last run",
    "last success",
)


@click.command()
@source_option
@json_option
def command(sources: tuple[str, ...], as_json: bool) -> None:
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
    rows = stats(current_workspace(), sources)
    if as_json:
        show_json([row.as_json() for row in rows])
        return
    if not rows:
        say("There are no sources yet. Make a workspace with: bylgja init")
        return
    show_table(_HEADERS, map(_cells, rows))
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


def _cells(row: SourceStats) -> tuple[object, ...]:
    shares = row.coverage.values()
    return (
        row.source,
        row.vertical,
        row.records,
        row.removed,
        _percent(sum(shares) / len(shares) if shares else None),
        _percent(row.change_rate),
        row.last_run.status if row.last_run else "never",
        row.last_success_at,
    )


def _percent(share: float | None) -> str | None:
    """Format a fraction, never rounding it to 0% or 100%."""
    if share is None:
        return None
    return f"{min(max(share, 0.01), 0.99) if 0 < share < 1 else share:.0%}"
