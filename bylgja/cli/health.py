"""The commands that report problems: `health` and `alerts`."""

import sys
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import click

from bylgja.cli.options import (
    current_workspace,
    json_option,
    limit_option,
    source_name_option,
    source_option,
)
from bylgja.cli.output import say, show, show_json, show_table
from bylgja.health.report import Health, health_report, prometheus_text
from bylgja.model import clock
from bylgja.model.alerts import Alert
from bylgja.model.health import Check
from bylgja.system.files import replacing


@click.command("health")
@source_option
@click.option(
    "--system",
    is_flag=True,
    help="Check the machine and the whole database instead of the sources.",
)
@click.option(
    "--format",
    "form",
    type=click.Choice(("table", "json", "prometheus"), case_sensitive=False),
    help="The output format. Default: table.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="With --format prometheus, replace this file atomically instead of printing.",
)
@json_option
def health_command(
    sources: tuple[str, ...], system: bool, form: str | None, output: Path | None, as_json: bool
) -> None:
    """Show each source's state and how to fix any problem.

    Lists the sources, worst first, and then any problems with the machine. Exits with 1 if a
    source is failing, stuck or overdue. With --system, exits with 1 if a system check is failing.

    \b
    Examples:
      bylgja health
      bylgja health --source shop --json
      bylgja health --system
      bylgja health --format prometheus -o /var/lib/node_exporter/bylgja.prom
    """
    if as_json and form not in (None, "json"):
        raise click.UsageError(f"Choose one of --json and --format {form}.")
    if output and form != "prometheus":
        raise click.UsageError("-o goes with --format prometheus.")
    as_json = as_json or form == "json"
    rows, checks = health_report(
        current_workspace(), sources, system=system, with_machine=not as_json
    )
    results: Sequence[Check | Health] = checks if system else rows
    if as_json:
        show_json([each.as_json() for each in results])
    elif output:
        with replacing(output) as file:
            file.write(prometheus_text(rows, checks, clock.now()).encode())
    elif form == "prometheus":
        click.echo(prometheus_text(rows, checks, clock.now()), nl=False)
    elif system:
        show_table(("check", "state", "detail"), ((c.check, c.state, c.detail) for c in checks))
        _explain_checks(checks)
    else:
        _show_sources(rows, checks)
    sys.exit(int(any(each.is_bad for each in results)))


def _explain_checks(checks: Sequence[Check], prefix: str = "") -> None:
    for check in checks:
        if check.state != "ok":
            _explain(f"{prefix}{check.check}: {check.state}", check)


def _show_sources(rows: Sequence[Health], checks: Sequence[Check]) -> None:
    if not rows:
        say("There are no sources yet. Make a workspace with: bylgja init")
        return
    show_table(
        ("source", "state", "cause", "last success", "next run"),
        ((r.source, r.state, r.cause, _ago(r.last_success_at), r.next_run_at) for r in rows),
    )
    for row in rows:
        if row.next_step and row.state != "never_run":
            cause = f" ({row.cause})" if row.cause else ""
            _explain(f"{row.source}: {row.state}{cause}", row)
    for check in checks:
        if check.check == "slots" and check.state == "ok":
            show(f"\n{check.detail}")
    _explain_checks(checks, "This machine's ")
    counts = Counter(row.state for row in rows)
    say(f"\n{', '.join(f'{count} {state}' for state, count in counts.items())}.")


def _explain(heading: str, about: Check | Health) -> None:
    for line in ("", heading, f"  {about.detail}", f"  Next: {about.next_step}"):
        show(line)


def _ago(moment: datetime | None) -> str:
    if moment is None:
        return "never"
    return f"{clock.format_duration(max((clock.now() - moment).total_seconds(), 0))} ago"


@click.group("alerts")
def alerts_command() -> None:
    """List the alerts, or send a test message.

    \b
    Examples:
      bylgja alerts list
      bylgja alerts test
    """


@alerts_command.command("list")
@limit_option("Show at most this many alerts.", default=20, most=10**6)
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
    from bylgja.alerts.commands import list_alerts

    alerts = list_alerts(current_workspace(), limit, only_undelivered=undelivered)
    if as_json:
        show_json([alert.as_json() for alert in alerts])
        return
    if not alerts:
        say("No alert is waiting." if undelivered else "There have been no alerts.")
        return
    rows = (
        (a.id, a.at, a.message.kind, a.message.title, a.message.audience.names, _delivery(a))
        for a in alerts
    )
    show_table(("id", "raised", "kind", "title", "to", "delivery"), rows)
    for alert in alerts if full else ():
        for line in ("", f"{alert.id}. {alert.message.title}", *alert.message.body.split("\n")):
            show(line)


@alerts_command.command("test")
@source_name_option(
    "--source", "sources", multiple=True, help="Try only this config's URLs. Can be repeated."
)
@json_option
def test_command(sources: tuple[str, ...], as_json: bool) -> None:
    """Send a test message to each URL in BYLGJA_ALERT_URLS and in the configs' `notify` lists.

    Exits with 1 if the message could not be delivered to one of them.

    \b
    Examples:
      bylgja alerts test
      bylgja alerts test --source shop
      BYLGJA_ALERT_URLS=jsons://example.org/hook bylgja alerts test
    """
    from bylgja.alerts.commands import send_test

    errors = send_test(current_workspace(), sources)
    if as_json:
        pairs = errors.items()
        show_json([{"destination": to, "error": why, "delivered": not why} for to, why in pairs])
    else:
        for destination, error in errors.items():
            show(f"{destination} {error or 'took the message'}.")
    sys.exit(int(any(errors.values())))


def _delivery(alert: Alert) -> str:
    if alert.delivered_at:
        return "delivered" if alert.reached else "logged"
    return f"waiting: {alert.last_error}" if alert.last_error else "waiting"
