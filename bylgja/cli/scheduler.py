"""The `scheduler` command."""

import click

from bylgja.cli.options import current_workspace
from bylgja.cli.output import say
from bylgja.runner.scheduler import run_scheduler
from bylgja.system.log import log_line
from bylgja.system.signals import shutdown_on_signals


@click.command("scheduler")
def command() -> None:
    """Run the schedules in the foreground, without cron.

    \b
    Examples:
      bylgja scheduler
      bylgja --home /srv/scrapers scheduler

    Edits take effect without a restart. On SIGTERM or Ctrl-C it stops its runs and exits 0.
    """
    with shutdown_on_signals() as shutdown:
        run_scheduler(current_workspace(), shutdown, lambda event, more: say(log_line(event, more)))
