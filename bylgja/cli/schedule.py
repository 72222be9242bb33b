"""The `schedule` group, and `schedule run`, which is what cron calls: keep imports light."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from bylgja.cli.options import current_workspace, json_option
from bylgja.cli.output import say, show_json
from bylgja.config.workspace import Workspace
from bylgja.model.errors import StorageError
from bylgja.runner.watchdog import watchdog_pass
from bylgja.schedule.gate import leave_gate
from bylgja.schedule.idle import is_idle

if TYPE_CHECKING:
    from bylgja.model.errors import Problem
    from bylgja.runner.execution import ScheduleResult


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return ["list", "run", "enable", "disable", "add", "remove"]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name != "run":
            from bylgja.cli.schedule_manage import COMMANDS

            self.commands.update({str(each.name): each for each in COMMANDS})
        return super().get_command(ctx, cmd_name)


@click.group("schedule", cls=_Group)
def schedule_command() -> None:
    """List, run and edit schedules.

    \b
    Examples:
      bylgja schedule list
      bylgja schedule add prices --source shop --frequency daily --at 09:00
      bylgja schedule disable prices
      bylgja schedule run prices
    """


@schedule_command.command("run")
@click.argument("name", required=False)
@click.option(
    "--if-due", is_flag=True, help="Run only if it is due, and print nothing unless it fails."
)
@click.option(
    "--foreground", is_flag=True, help="Make the watchdog wait for the runs that it starts."
)
@click.option("--restart-lost", is_flag=True, hidden=True)  # how the watchdog wakes a schedule
@json_option
def run(
    name: str | None, if_due: bool, foreground: bool, restart_lost: bool, as_json: bool
) -> None:
    """Run a schedule now, or if it is due.

    \b
    Examples:
      bylgja schedule run prices
      bylgja schedule run prices --if-due
      bylgja schedule run --if-due

    With no NAME, --if-due is the watchdog: it starts every due schedule in the background.
    In a container, which would end those runs when the watchdog exits, add --foreground.
    With --if-due, a run that finds BYLGJA_MAX_RUNS reached waits in the database for a slot.
    If BYLGJA_BROKER is set, the runs are queued for the workers.
    """
    if name is None and not if_due:
        raise click.UsageError("Name a schedule, or give --if-due to start all that are due.")
    if name is not None and foreground:
        raise click.UsageError(
            "--foreground is for the watchdog. Leave it out, or name no schedule."
        )
    workspace = current_workspace()
    result: ScheduleResult | None = None
    code = 0
    if name is None:
        with _reporting_storage_errors(workspace):
            problems = _watch_in_foreground(workspace) if foreground else watchdog_pass(workspace)
        for problem in problems:
            say(f"Error: {problem}")
            code = 2
    elif not if_due:
        result = _run_now(workspace, name, as_json)
    elif restart_lost or not is_idle(workspace, name):
        with _reporting_storage_errors(workspace):
            result = _run_if_due(workspace, name, restart_lost)
    if as_json:
        show_json(result.as_json() if result else [])
    sys.exit(result.exit_code if result else code)


@contextmanager
def _reporting_storage_errors(workspace: Workspace) -> Iterator[None]:
    """Alert once a day. Cron mails what a wake prints, so repeat it only to a terminal."""
    try:
        yield
    except StorageError as error:
        from bylgja.alerts.raising import alert_unstored
        from bylgja.alerts.stamps import is_first_mail_today

        leave_gate()
        alert_unstored(workspace, error)
        if sys.stderr.isatty() or is_first_mail_today(workspace, error):
            raise
        sys.exit(error.exit_code)


def _watch_in_foreground(workspace: Workspace) -> list["Problem"]:
    from bylgja.runner.processes import awaited_wakes
    from bylgja.system.signals import shutdown_on_signals

    with shutdown_on_signals() as shutdown, awaited_wakes(workspace, shutdown) as wake:
        return watchdog_pass(workspace, wake)


def _run_now(workspace: Workspace, name: str, as_json: bool) -> "ScheduleResult":
    from bylgja.cli.runs import explain_runs, show_receipts, show_runs
    from bylgja.practice.serving import SERVICES
    from bylgja.runner.schedules import run_now
    from bylgja.system.signals import shutdown_on_signals

    with shutdown_on_signals() as shutdown:
        result = run_now(workspace, name, shutdown, SERVICES)
    if not as_json and result.queued:
        show_receipts(result.queued)
    elif not as_json:
        show_runs(result.runs)
    explain_runs(result.runs)
    _say_faults(result)
    return result


def _run_if_due(workspace: Workspace, name: str, restart_lost: bool) -> "ScheduleResult":
    """Return the result of the schedule's last occurrence that ran."""
    from bylgja.practice.serving import SERVICES
    from bylgja.runner.execution import ScheduleResult
    from bylgja.runner.schedules import run_if_due
    from bylgja.system.signals import shutdown_on_signals

    last = ScheduleResult(())
    with shutdown_on_signals() as shutdown:
        for result in run_if_due(
            workspace, name, shutdown, SERVICES, restart_lost=restart_lost, on_claimed=leave_gate
        ):
            # A loop of short intervals reports when it starts to fail, not at every run.
            if result.exit_code and (result.other_schedule or not last.exit_code):
                _say_failure(workspace, result.other_schedule or name, result)
            if not result.other_schedule:
                last = result
    return last


def _say_failure(workspace: Workspace, name: str, result: "ScheduleResult") -> None:
    from bylgja.cli.runs import explain_runs

    say(f"The schedule {name} did not succeed. Its logs are in {workspace.log_dir}.")
    explain_runs([each for each in result.runs if each.status != "success"])
    _say_faults(result)
    if result.pending:
        say(f"These sources wait in the line, and will run later: {', '.join(result.pending)}")


def _say_faults(result: "ScheduleResult") -> None:
    for fault in filter(None, (result.fault, result.broker_fault)):
        say(fault)
