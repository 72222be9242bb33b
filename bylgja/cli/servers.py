"""The commands that keep running: `scheduler`, `worker`, `web` and `serve`."""

import os
import socket
import sys
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec

import click

from bylgja.cli.options import current_workspace, json_option
from bylgja.cli.output import say, show, show_json, show_table, warn
from bylgja.config.workspace import Workspace
from bylgja.model.errors import MissingExtraError
from bylgja.model.text import count_of
from bylgja.system.log import log_line
from bylgja.system.signals import interrupt_on_signals, shutdown_on_signals


@click.command("scheduler")
def scheduler_command() -> None:
    """Run the schedules in the foreground, without cron.

    \b
    Examples:
      bylgja scheduler
      bylgja --home /srv/scrapers scheduler

    Edits take effect without a restart. On SIGTERM or Ctrl-C it stops its runs and exits 0.
    """
    from bylgja.runner.scheduler import run_scheduler

    with shutdown_on_signals() as shutdown:
        run_scheduler(current_workspace(), shutdown, lambda event, more: say(log_line(event, more)))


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
def worker_command(concurrency: int | None, is_list: bool, clear: bool, as_json: bool) -> None:
    """Carry out queued runs, on this or another machine.

    A worker needs BYLGJA_BROKER, the configs, and the same database as the machine that queues
    the runs. It logs to stderr. SIGTERM or Ctrl-C stops its runs and puts them back in the queue.

    \b
    Examples:
      bylgja worker
      bylgja worker --concurrency 8
      bylgja worker --list
    """
    from bylgja.queue.broker import Broker
    from bylgja.queue.entries import clear_queue, list_entries

    if is_list + clear + (concurrency is not None) > 1:
        raise click.UsageError("Choose one of --list, --clear and --concurrency.")
    if as_json and not (is_list or clear):
        raise click.UsageError("--json goes with --list or --clear.")
    workspace = current_workspace()
    if not (is_list or clear):
        broker, parallel = Broker.of(workspace), workspace.parallel
        from bylgja.practice.serving import SERVICES
        from bylgja.runner.worker import Worker  # only once Celery is known to be there

        name = f"bylgja-{os.getpid()}@{socket.gethostname()}"
        sys.exit(Worker(workspace, broker, name, concurrency or parallel, _log, SERVICES).run())
    entries = clear_queue(workspace) if clear else list_entries(workspace)
    if as_json:
        show_json([entry.as_json() for entry in entries])
    elif clear:
        show(f"Removed {count_of(len(entries), 'waiting run')}.")
    elif entries:
        rows = (
            (e.source, e.run_request.schedule, e.priority, e.org, e.due_at, e.failures, e.worker)
            for e in entries
        )
        show_table(("source", "schedule", "priority", "org", "due", "failures", "worker"), rows)
    else:
        show("The queue is empty.")


def _log(event: str, details: Mapping[str, object]) -> None:
    with suppress(OSError):  # a closed stderr must not stop a run
        say(log_line(event, details))


@click.command("web")
@click.option(
    "--host",
    metavar="ADDRESS",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on.",
)
@click.option(
    "--port",
    metavar="N",
    type=click.IntRange(0, 65535),
    default=8600,
    show_default=True,
    help="The port to listen on. Use 0 for any free port.",
)
@click.option(
    "--allow-private",
    is_flag=True,
    help="Let the sources and URLs that are added here lead to private addresses, such as the LAN.",
)
def web_command(host: str, port: int, allow_private: bool) -> None:
    """Serve the dashboard and the HTTP API.

    Both require the key in BYLGJA_API_KEY. Schedules do not depend on this server. With
    BYLGJA_FEED_TOKEN set, /changes.atom?token=TOKEN is a feed of the changes.

    \b
    Examples:
      echo "BYLGJA_API_KEY=$(openssl rand -hex 24)" >> .env
      bylgja web
      curl -H "Authorization: Bearer $KEY" http://127.0.0.1:8600/api/v1/health
    """
    if not (find_spec("flask") and find_spec("waitress")):
        raise MissingExtraError("web", "The dashboard")
    from bylgja.web.access import check_key
    from bylgja.web.app import address_of, create_app, is_local, listen, serve

    workspace = current_workspace()
    warnings = check_key(workspace)
    app = create_app(lambda: Workspace.at(workspace.home), allow_private)
    with listen(host, port) as listener, interrupt_on_signals():
        if not is_local(listener):
            warnings.append("Other machines can connect, without encryption. Use an HTTPS proxy.")
        warn(*warnings)
        address = address_of(listener)
        say(f"The dashboard is at {address} and the API at {address}/api/v1. Ctrl-C stops it.")
        serve(app, listener)


@click.command("serve")
@click.option("--allow-crawl", is_flag=True, help="Also offer the tools `crawl` and `preview`.")
def serve_command(allow_crawl: bool) -> None:
    """Serve the data to an AI assistant (MCP over stdio).

    An MCP client starts this command itself. The tools are read-only unless you add --allow-crawl.

    \b
    Examples:
      bylgja --home /srv/scrapers serve
      bylgja serve --allow-crawl
    """
    workspace = current_workspace()
    try:
        from bylgja.mcp.server import serve
    except ImportError as error:
        if (error.name or "").startswith("bylgja"):
            raise
        raise MissingExtraError("mcp", "`bylgja serve`") from None
    if sys.stdin.isatty():
        say("Waiting for an MCP client on stdin. See docs/mcp.md to set one up. Ctrl-C stops it.")
    serve(workspace.home, allow_crawl)
