"""The `scheduler` command."""

import click

from bylgja.cli.options import current_workspace
from bylgja.cli.output import say
from bylgja.runner.scheduler import run_scheduler
from bylgja.system.log import log_line
from bylgja.system.shutdown import stop_on_signals


@click.command("scheduler")
def command() -> None:
    """Run the schedules in the foreground, without cron.

    \b
    Examples:
      bylgja scheduler
      bylgja --home /srv/scrapers scheduler

    It sees edits without a restart. SIGTERM or Ctrl-C ends its runs cleanly, and then it exits 0.
    """
    with stop_on_signals() as stop:
        run_scheduler(current_workspace(), stop, lambda event, more: say(log_line(event, more)))
