"""The `summary` command."""

import sys
from datetime import datetime

import click

from bylgja.alerts.commands import make_summary, send_summary
from bylgja.cli.options import Since, current_workspace, json_option
from bylgja.cli.output import say, show, show_json


@click.command("summary")
@click.option(
    "--since", type=Since(), default="1d", show_default=True, help="Report the changes since then."
)
@click.option("--send", is_flag=True, help="Also send it to the URLs in BYLGJA_ALERT_URLS.")
@json_option
def summary_command(since: datetime, send: bool, as_json: bool) -> None:
    """Report what is broken, what changed in each source, and the largest moves.

    To get it each morning, put `summary: "0 8 * * *"` in schedule.yaml. With --send, exits with 1
    if a destination did not take it. The watchdog then tries again.

    \b
    Examples:
      bylgja summary
      bylgja summary --since 7d --json
      bylgja summary --send
    """
    workspace = current_workspace()
    summary = make_summary(workspace, since)
    message = summary.message()
    alert = send_summary(workspace, message) if send else None
    is_sent = bool(alert and alert.delivered_at)
    if as_json:
        show_json(summary.as_json() | {"sent": is_sent})
    else:
        for line in message.body.split("\n"):
            show(line)
    if is_sent:
        say("The summary was sent.")
    elif alert:
        reason = alert.last_error or "Another process is sending to a destination"
        say(f"{reason}. The summary waits. See: bylgja alerts list --undelivered")
        sys.exit(1)
