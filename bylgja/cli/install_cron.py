"""The `install-cron` command."""

import sys
from pathlib import Path

import click

from bylgja.cli.options import current_workspace, json_option
from bylgja.cli.output import say, show, show_json, warn
from bylgja.cli.schedule_manage import show_statuses
from bylgja.config.workspace import Workspace
from bylgja.cron.install import install_cron, uninstall_cron
from bylgja.cron.plan import CronOptions, check_cron, install_command, plan_cron
from bylgja.cron.warnings import cron_warnings
from bylgja.schedule.status import (
    statuses_of,
)


@click.command("install-cron")
@click.option(
    "--user",
    metavar="NAME",
    help="The user to crawl as. Default: defaults.user, else the workspace's owner.",
)
@click.option(
    "--target",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    metavar="FILE",
    help="Write this file instead of /etc/cron.d/bylgja, and no logrotate file.",
)
@click.option(
    "--log-dir",
    type=click.Path(file_okay=False, readable=False, resolve_path=True, path_type=Path),
    metavar="DIR",
    help="The folder for the logs. Default: BYLGJA_LOG_DIR, else /var/log/scrapers.",
)
@click.option("--dry-run", is_flag=True, help="Print the file and change nothing.")
@click.option("--check", is_flag=True, help="Exit 1 if the installed file is out of date.")
@click.option("--uninstall", is_flag=True, help="Remove the file, but keep logs and data.")
@json_option
def install_cron_command(
    user: str | None,
    target: Path | None,
    log_dir: Path | None,
    dry_run: bool,
    check: bool,
    uninstall: bool,
    as_json: bool,
) -> None:
    """Install the schedules as a cron file, and prepare the logs.

    \b
    Examples:
      sudo "$(command -v bylgja)" install-cron
      sudo "$(command -v bylgja)" install-cron --user scraper
      bylgja install-cron --dry-run
      bylgja install-cron --check

    sudo does not look for programs in a virtual environment. If you run install-cron without sudo,
    it prints the full command to use. It never replaces a file that bylgja did not write, or one
    that belongs to another workspace.
    """
    if dry_run + check + uninstall > 1:
        raise click.UsageError("Choose one of --dry-run, --check and --uninstall.")
    options = CronOptions(user, target.absolute() if target else None, log_dir)
    act = _dry_run if dry_run else _check if check else _uninstall if uninstall else _install
    act(current_workspace(), options, as_json)


def _install(workspace: Workspace, options: CronOptions, as_json: bool) -> None:
    installed, file = install_cron(workspace, options), options.file
    found = statuses_of(workspace, installed.schedules)
    if as_json:
        show_json(
            {
                "file": str(options.file),
                "changed": installed.has_changed,
                "user": installed.user,
                "log_dir": str(installed.log_dir),
                "schedules": [each.as_json() for each in found],
                "warnings": installed.warnings,
            }
        )
    else:
        show(f"Wrote {file}." if installed.has_changed else f"{file} is up to date.")
        show(f"Crawls run as {installed.user} and log to {installed.log_dir}.")
        if found:
            show()
            show_statuses(found)
    warn(*installed.warnings)


def _dry_run(workspace: Workspace, options: CronOptions, as_json: bool) -> None:
    plan = plan_cron(workspace, options)
    warnings = list(cron_warnings(plan))
    if as_json:
        show_json({"file": str(options.file), "text": plan.text, "warnings": warnings})
    else:
        click.echo(plan.text, nl=False)
    warn(*warnings)


def _check(workspace: Workspace, options: CronOptions, as_json: bool) -> None:
    state, options = check_cron(workspace, options)
    if as_json:
        show_json({"file": str(options.file), "state": state})
    else:
        show(f"{options.file} is {state.replace('current', 'up to date').replace('_', ' ')}.")
    if state != "current":
        say(f"Run: {install_command(workspace, options)}")
        sys.exit(1)


def _uninstall(workspace: Workspace, options: CronOptions, as_json: bool) -> None:
    removed = [str(file) for file in uninstall_cron(workspace, options)]
    if as_json:
        show_json({"removed_files": removed})
    elif removed:
        show(f"Removed {' and '.join(removed)}.")
    else:
        show(f"{options.file} is not installed.")
