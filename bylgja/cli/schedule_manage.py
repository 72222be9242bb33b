"""The commands that list and edit schedules."""

import sys
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import click

from bylgja.cli.options import current_workspace, json_option, limit_option, source_name_option
from bylgja.cli.output import cell_text, say, show, show_json, show_table, warn
from bylgja.config.schedule.loader import load_timetable
from bylgja.config.schedule.times import zone
from bylgja.config.workspace import Workspace
from bylgja.cron.plan import installed_state
from bylgja.model import clock
from bylgja.model.schedules import Cron, Schedule
from bylgja.queue.line import starting_places
from bylgja.schedule.edits import add_schedule, remove_schedule, set_enabled
from bylgja.schedule.idle import watchdog_seen_at
from bylgja.schedule.status import (
    ScheduleStatus,
    parse_start,
    statuses_of,
    what_in_words,
    when_in_words,
)


def _time(_ctx: click.Context, _param: click.Parameter, text: str | None) -> datetime | None:
    try:
        return None if text is None else parse_start(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


@click.command("list")
@click.option("--after", metavar="TIME", callback=_time, help="Show runs after this time, not now.")
@limit_option("How many upcoming runs to show for each schedule.", default=1, most=1000)
@json_option
def list_command(after: datetime | None, limit: int, as_json: bool) -> None:
    """Show each schedule in words, with its last and next runs.

    \b
    Examples:
      bylgja schedule list
      bylgja schedule list --after 2027-03-27T00:00Z -n 3 --json

    If a schedule is broken, the others are still shown and the exit code is 2.
    """
    workspace = current_workspace()
    timetable = load_timetable(workspace)
    found = statuses_of(workspace, timetable.schedules.values(), after, limit)
    if as_json:
        show_json([each.as_json() for each in found])
    elif found:
        show_statuses(found)
        _show_waiting(found, starting_places(workspace, timetable))
        _print_warnings(workspace, found)
    elif not timetable.errors:
        say(f"There are no schedules. Write one in {workspace.schedule_file}, or `schedule add`.")
    for problems in timetable.unreadable_configs.values():
        warn(problems[0])
    for problem in timetable.errors:
        say(f"Error: {problem}")
    sys.exit(2 if timetable.errors else 0)


@click.command("enable")
@click.argument("name")
@json_option
def enable(name: str, as_json: bool) -> None:
    """Enable a schedule. Earlier runs are not made up.

    \b
    Examples:
      bylgja schedule enable prices
    """
    workspace = current_workspace()
    _report(workspace, "Enabled", set_enabled(workspace, name, True), as_json)


@click.command("disable")
@click.argument("name")
@json_option
def disable(name: str, as_json: bool) -> None:
    """Disable a schedule. A run in progress is not stopped.

    \b
    Examples:
      bylgja schedule disable dmc-incremental
    """
    workspace = current_workspace()
    _report(workspace, "Disabled", set_enabled(workspace, name, False), as_json)


@click.command("add")
@click.argument("name")
@source_name_option("--source", multiple=True, help="A source to crawl. Can be repeated.")
@click.option("--vertical", metavar="NAME", help="Crawl every enabled source of this vertical.")
@click.option(
    "--tag",
    "tags",
    multiple=True,
    metavar="TAG",
    help="Crawl the library URLs with this tag. Can be repeated.",
)
@click.option(
    "--workflow", metavar="NAME", help="Read the library URLs with this config, ignoring routes."
)
@click.option("--cron", metavar="FIELDS", help='A cron expression, such as "0 3 * * 1-6".')
@click.option("--frequency", metavar="WORD", help="Run hourly, daily, weekly or monthly.")
@click.option("--at", metavar="HH:MM", help="The time for --frequency.")
@click.option("--day", metavar="DAY", help="The day for --frequency: mon to sun, or 1 to 31.")
@click.option("--every", metavar="DURATION", help="The time from one start to the next.")
@click.option("--timezone", metavar="ZONE", help="Default: defaults.timezone, else the host's.")
@click.option("--enabled/--disabled", default=None, help="Default: enabled.")
@click.option("--incremental/--full", default=None, help="Skip fresh records. Default: full.")
@click.option("--max-age-days", type=float, metavar="DAYS", help="How long a record stays fresh.")
@click.option("-n", "--max-items", type=int, metavar="N", help="Stop each source after N records.")
@click.option("--timeout", metavar="DURATION", help="End each run after this. Default: 1h.")
@click.option("--priority", metavar="WORD", help="The priority: high, normal or low.")
@click.option("--overlap", metavar="WORD", help="If the source is being crawled: skip or wait.")
@click.option("--catch-up/--no-catch-up", default=None, help="Make up a missed run. Default: yes.")
@click.option(
    "--retries",
    type=int,
    metavar="N",
    help="How many times to retry a failed run. Default: 0, or 3 on workers.",
)
@click.option("--retry-delay", metavar="DURATION", help="The pause before a retry. Default: 60s.")
@click.option(
    "--jitter", metavar="DURATION", help="Delay each start at random, by up to this long."
)
@click.option(
    "--ping-url", metavar="URL", help="A URL to request at each start, success and failure."
)
@json_option
def add(name: str, as_json: bool, **keys: Any) -> None:
    """Add a schedule to schedule.yaml, and keep its comments.

    Say when to run with one of --cron, --frequency and --every. Say what to crawl with one of
    --source, --vertical and --tag; with none of them, every library URL is crawled.

    \b
    Examples:
      bylgja schedule add prices --source shop --frequency daily --at 09:00 --timezone Asia/Tokyo
      bylgja schedule add travel --vertical dmc --cron "0 3 * * 1-6" --incremental
      bylgja schedule add ticker --source jobs --every 30s
      bylgja schedule add gadgets --tag electronics --tag domain:shop.example --frequency weekly
    """
    workspace = current_workspace()
    keys["tags"] = keys["tags"] or None
    sources = list(dict.fromkeys(keys["source"]))
    keys["source"] = sources if sources[1:] else next(iter(sources), None)
    in_order = {str(option.name): keys[option.name] for option in add.params if option.name in keys}
    _report(workspace, "Added", add_schedule(workspace, name, in_order), as_json)


@click.command("remove")
@click.argument("name")
@json_option
def remove(name: str, as_json: bool) -> None:
    """Remove a schedule from the file that it is written in.

    \b
    Examples:
      bylgja schedule remove prices
    """
    workspace = current_workspace()
    file = remove_schedule(workspace, name)
    if as_json:
        show_json({"name": name, "file": str(file)})
    else:
        show(f"Removed {name} from {file}.")
    _print_warnings(workspace, ())


COMMANDS = (list_command, enable, disable, add, remove)


def _report(workspace: Workspace, verb: str, schedule: Schedule, as_json: bool) -> None:
    [status] = statuses_of(workspace, [schedule])
    if as_json:
        show_json(status.as_json())
    else:
        coming = "".join(f" Next: {_local_time(schedule, at)}." for at in status.next_runs)
        show(f"{verb} {schedule.name} in {schedule.file}: {when_in_words(schedule)}.{coming}")
    if schedule.enabled:
        _print_warnings(workspace, [status])


def _print_warnings(workspace: Workspace, found: Sequence[ScheduleStatus]) -> None:
    (state, install), seen_at = installed_state(workspace), watchdog_seen_at(workspace)
    for each in found:
        for warning in each.warnings if each.schedule.enabled else ():
            warn(f"{each.schedule.name}: {warning}")
        if each.overdue_since:
            warn(
                f"{each.schedule.name} was due at {cell_text(each.overdue_since)}. "
                f"Is cron running? Its watchdog was last seen: {cell_text(seen_at or 'never')}."
            )
    if state in ("out_of_date", "missing"):
        say(f"The cron file is {state.replace('_', ' ')}. Run: {install}")
    elif found and not (state or seen_at):
        say(f"Nothing runs schedules yet. Run `bylgja scheduler`, or: {install}")


def show_statuses(found: Sequence[ScheduleStatus]) -> None:
    """Print a row for each schedule, and another for each of its further runs."""
    rows: list[tuple[str | None, ...]] = []
    for status in found:
        schedule, run = status.schedule, status.last_run
        first, *later = [_local_time(schedule, at) for at in status.next_runs] or ["disabled"]
        last = f"{_local_time(schedule, run.started_at)}, {run.status}" if run else None
        rows.append((schedule.name, first, last, when_in_words(schedule), what_in_words(schedule)))
        rows += [("", time, "", "", "") for time in later]
    show_table(("name", "next run", "last run", "when", "what"), rows)


def _show_waiting(found: Sequence[ScheduleStatus], places: Mapping[int, int]) -> None:
    """Print the turns in the order in which they would start. The delayed ones come last."""
    turns = [(status, turn) for status in found for turn in status.waiting]
    turns.sort(key=lambda pair: (places.get(pair[1].id, len(places)), pair[1].due_at))
    rows = [
        (
            status.schedule.name,
            turn.source,
            turn.priority,
            _local_time(status.schedule, turn.queued_at),
            f"its delay, until {_local_time(status.schedule, turn.due_at)}"
            if turn.due_at > clock.now()
            else f"a slot{' with a browser' if turn.needs_browser else ''}",
        )
        for status, turn in turns
    ]
    if rows:
        show()
        show_table(("waiting", "source", "priority", "since", "for"), rows)


def _local_time(schedule: Schedule, moment: datetime) -> str:
    """Format the time in the schedule's own time zone."""
    time = "%H:%M" if isinstance(schedule.timing, Cron) else "%H:%M:%S"
    return moment.astimezone(zone(schedule.timezone)).strftime(f"%a %Y-%m-%d {time} %Z")
