"""The `worker` command."""

import os
import socket
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress

import click

from bylgja.cli.options import current_workspace, json_option
from bylgja.cli.output import say, show, show_json, show_table
from bylgja.config.workspace import Workspace
from bylgja.model.schedules import QueueEntry
from bylgja.model.text import count_of
from bylgja.practice.serving import SERVICES
from bylgja.queue.broker import Broker
from bylgja.queue.entries import clear_queue, list_entries
from bylgja.system.log import log_line


@click.command("worker")
@click.option(
    "-c",
    "--concurrency",
    type=click.IntRange(1, 256),
    metavar="N",
    help="How many sources to crawl at once. Default: BYLGJA_PARALLEL, else 4.",
)
@click.option("--list", "is_list", is_flag=True, help="Show the queue, and exit.")
@click.option("--clear", is_flag=True, help="Remove every waiting run, and exit.")
@json_option
def command(concurrency: int | None, is_list: bool, clear: bool, as_json: bool) -> None:
    """Carry out queued runs, on this or another machine.

    A worker needs BYLGJA_BROKER, the configs, and the same database as the machine that queues
    the runs. It logs to stderr. SIGTERM or Ctrl-C stops its runs and puts them back in the queue.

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
        _show_entries(entries)
    else:
        show("The queue is empty.")


def _work(workspace: Workspace, concurrency: int | None) -> int:
    broker, parallel = Broker.of(workspace), workspace.parallel
    from bylgja.runner.worker import run_worker  # only once Celery is known to be there

    name = f"bylgja-{os.getpid()}@{socket.gethostname()}"
    return run_worker(workspace, broker, name, concurrency or parallel, _log, SERVICES)


def _log(event: str, details: Mapping[str, object]) -> None:
    with suppress(OSError):  # a closed stderr must not stop a run
        say(log_line(event, details))


def _show_entries(entries: Iterable[QueueEntry]) -> None:
    rows = (
        (e.source, e.run_request.schedule, e.priority, e.org, e.due_at, e.failures, e.worker)
        for e in entries
    )
    show_table(("source", "schedule", "priority", "org", "due", "failures", "worker"), rows)
