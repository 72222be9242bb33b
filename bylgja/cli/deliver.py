"""The `deliver` command."""

import sys

import click

from bylgja.cli.options import current_workspace, json_option, source_option
from bylgja.cli.output import say, show_json, show_rows, warn
from bylgja.health.deliveries import DestinationState
from bylgja.model.errors import ConfigError
from bylgja.model.text import count_of
from bylgja.webhooks.commands import deliver, list_destinations

_NONE = 'No config has a destination. Add one, as in "deliver": [{"webhook": "${CRM_URL}"}]'


@click.command("deliver")
@source_option
@click.option(
    "--to", multiple=True, metavar="NAME", help="Send only to this destination. Can be repeated."
)
@click.option(
    "--after",
    type=click.IntRange(min=0),
    metavar="ID",
    help="Send the events after this id again. 0 sends the whole history.",
)
@click.option("--list", "is_list", is_flag=True, help="Show the destinations, and send nothing.")
@json_option
def deliver_command(
    sources: tuple[str, ...], to: tuple[str, ...], after: int | None, is_list: bool, as_json: bool
) -> None:
    """Send the waiting changes to the webhooks in the configs' `deliver`.

    Runs and the watchdog do this by themselves. Use this command to try a destination again at
    once, or to replay. Exits with 1 if a destination did not take its changes.

    \b
    Examples:
      bylgja deliver
      bylgja deliver --list
      bylgja deliver --source shop --to CRM_URL --after 1200
    """
    if is_list:
        if to or after is not None:
            raise click.UsageError("--list sends nothing. Leave --to and --after out.")
        _list(list_destinations(current_workspace(), sources), as_json)
        return
    report = deliver(current_workspace(), sources, to, after)
    results = [
        state.as_json() | {"sent": each.sent, "error": each.error or each.webhook.error}
        for each, state in zip(report.deliveries, report.states, strict=False)
    ]
    if as_json:
        show_json(results)
    elif results:
        columns = ("source", "destination", "sent", "waiting", "cursor")
        show_rows([{name: result[name] for name in columns} for result in results])
    elif not report.problems:
        say(_NONE)
    for each in report.deliveries:
        name = f"{each.source}: {each.webhook.name}"
        if each.truncated:
            events = count_of(each.truncated, "event")
            warn(f"{name}: sent {events} without values, as the receiver found them too large.")
        if error := each.error or each.webhook.error:
            say(f"{name}: {error} No change is lost; the watchdog tries again.")
    if report.problems:
        raise ConfigError(report.problems)
    sys.exit(int(any(result["error"] for result in results)))


def _list(states: list[DestinationState], as_json: bool) -> None:
    if as_json:
        show_json([state.as_json() for state in states])
    elif states:
        show_rows([_row(state) for state in states])
    else:
        say(_NONE)


def _row(state: DestinationState) -> dict[str, object]:
    return {
        "source": state.source,
        "destination": state.destination,
        "state": state.state,
        "cursor": state.cursor,
        "waiting": state.waiting,
        "last delivery": state.delivered_at,
        "next try": state.retry_at,
        "error": state.error,
    }
