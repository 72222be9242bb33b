"""`bylgja worker`"""

import os
import socket
import sys
from collections.abc import Mapping
from contextlib import suppress

import click

from bylgja.cli.options import current_workspace, json_option
from bylgja.cli.output import say, show, show_json
from bylgja.cli.queue_output import show_entries
from bylgja.config.workspace import Workspace
from bylgja.model.text import count_of
from bylgja.queue.broker import Broker
from bylgja.queue.entries import clear_queue, list_entries
from bylgja.system.log import log_line


@click.command("worker")
@click.option(
    "-c",
    "--concurrency",
    type=click.IntRange(1, 256),
    metavar="N",
    help="How many sources it crawls at once. Default: BYLGJA_PARALLEL, else 4.",
)
@click.option("--list", "is_list", is_flag=True, help="Show the queue instead.")
@click.option("--clear", is_flag=True, help="Give up every waiting run instead.")
@json_option
def command(concurrency: int | None, is_list: bool, clear: bool, as_json: bool) -> None:
    """Carry out queued runs, on this or another machine.

    It needs BYLGJA_BROKER, the same database as whoever queues, and the configs. It logs to
    stderr. SIGTERM or Ctrl-C ends its runs, which go back into the queue.

    \b
    Examples:
      bylgja worker
      bylgja worker --concurrency 8
      bylgja worker --list
    """
    if is_list + clear + (concurrency is not None) > 1:
        raise click.UsageError("Choose one of --list, --clear and --concurrency.")
    if as_json and not (is_list or clear):
        raise click.UsageError("--json goes with --list or --clear.")
    workspace = current_workspace()
    if not (is_list or clear):
        sys.exit(_work(workspace, concurrency))
    entries = clear_queue(workspace) if clear else list_entries(workspace)
    if as_json:
        show_json([entry.as_json() for entry in entries])
    elif clear:
        show(f"Removed {count_of(len(entries), 'waiting run')}.")
    elif entries:
        show_entries(entries)
    else:
        show("The queue is empty.")


def _work(workspace: Workspace, concurrency: int | None) -> int:
    broker, parallel = Broker.of(workspace), workspace.parallel
    from bylgja.runner.worker import run_worker  # only once Celery is known to be there

    name = f"bylgja-{os.getpid()}@{socket.gethostname()}"
    return run_worker(workspace, broker, name, concurrency or parallel, _tell)


def _tell(event: str, details: Mapping[str, object]) -> None:
    with suppress(OSError):  # a log that nobody reads stops no run
        say(log_line(event, details))
