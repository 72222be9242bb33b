"""The `alerts` commands."""

import sys
from dataclasses import asdict

import click

from bylgja.alerts.commands import list_alerts, send_test
from bylgja.cli.options import current_workspace, json_option
from bylgja.cli.output import say, show, show_json, show_table
from bylgja.model.alerts import Alert


@click.group("alerts")
def command() -> None:
    """List the alerts, or send a test message.

    \b
    Examples:
      bylgja alerts list
      bylgja alerts test
    """


@command.command("list")
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(1, 10**6),
    default=20,
    show_default=True,
    help="Show at most this many alerts.",
)
@click.option("--undelivered", is_flag=True, help="Show only alerts that are not yet delivered.")
@click.option("--full", is_flag=True, help="Also print the text of each alert.")
@json_option
def list_command(limit: int, undelivered: bool, full: bool, as_json: bool) -> None:
    """List the alerts, newest first.

    \b
    Examples:
      bylgja alerts list
      bylgja alerts list -n 1 --full
      bylgja alerts list --undelivered --json
    """
    alerts = list_alerts(current_workspace(), limit, only_undelivered=undelivered)
    if as_json:
        show_json([alert.as_json() for alert in alerts])
        return
    if not alerts:
        say("No alert is waiting." if undelivered else "There have been no alerts.")
        return
    rows = ((a.id, a.at, a.message.kind, a.message.title, _delivery(a)) for a in alerts)
    show_table(("id", "raised", "kind", "title", "delivery"), rows)
    for alert in alerts if full else ():
        for line in ("", f"{alert.id}. {alert.message.title}", *alert.message.body.split("\n")):
            show(line)


@command.command("test")
@json_option
def test_command(as_json: bool) -> None:
    """Send a test message to each URL in BYLGJA_ALERT_URLS.

    Exits with 1 if the message could not be delivered to one of them.

    \b
    Examples:
      bylgja alerts test
      BYLGJA_ALERT_URLS=jsons://example.org/hook bylgja alerts test
    """
    results = send_test(current_workspace())
    if as_json:
        show_json([asdict(result) | {"delivered": not result.error} for result in results])
    else:
        for result in results:
            show(f"{result.destination} {result.error or 'took the message'}.")
    sys.exit(int(any(result.error for result in results)))


def _delivery(alert: Alert) -> str:
    if alert.delivered_at:
        return "delivered" if alert.reached else "logged"
    return f"waiting: {alert.last_error}" if alert.last_error else "waiting"
