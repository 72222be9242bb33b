"""The `undo` command."""

from collections.abc import Sequence

import click

from bylgja.cli.options import current_workspace, json_option
from bylgja.cli.output import brief_text, say, show, show_json, show_table, warn
from bylgja.data.undo import EXAMPLES_KEPT, Reversal, undo
from bylgja.webhooks.background import send_events_of


@click.command("undo")
@click.argument("run_id")
@click.option("--dry-run", is_flag=True, help="Show what would be undone, and change nothing.")
@json_option
def undo_command(run_id: str, dry_run: bool, as_json: bool) -> None:
    """Take back what a run changed.

    This restores the values that the run changed, unless a later run changed them again. It brings
    back the records that the run removed, and marks those that it added as removed. The next crawl
    fetches all these records again. The undo is itself a run, and can be undone.

    The first few characters of RUN_ID are enough.

    \b
    Examples:
      bylgja runs --source shop
      bylgja undo 3f2a9c1e --dry-run
      bylgja undo 3f2a9c1e
    """
    report = undo(current_workspace(), run_id, dry_run=dry_run)
    if report.run:
        send_events_of(current_workspace(), report.run)
    if as_json:
        show_json(report.as_json())
        return
    show(report.summary())
    _show_examples("To be undone" if dry_run else "Undone", report.reversed, "from", "back to")
    _show_examples("Left alone", report.left_alone, "now", "before the run")
    if not (run := report.run):
        say("This was a dry run, and nothing was changed.")
        return
    warn(*run.warnings)
    if run.next_step:
        say(f"Next: {run.next_step}")
        say(f"To see every change: bylgja changes --source {run.source}")
        say(f"To take this undo back: bylgja undo {run.run_id}")


def _show_examples(heading: str, examples: Sequence[Reversal], current: str, before: str) -> None:
    if examples:
        show()
        show(
            f"{heading} (the first {EXAMPLES_KEPT})" if len(examples) == EXAMPLES_KEPT else heading
        )
        rows = ((e.key, e.field, brief_text(e.current), brief_text(e.before)) for e in examples)
        show_table(("record", "field", current, before), rows)
