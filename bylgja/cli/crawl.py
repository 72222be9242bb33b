"""The `crawl` command."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import click

from bylgja.cli.options import Duration, current_workspace, json_option, source_name_option
from bylgja.cli.output import say, show_json, warn
from bylgja.cli.runs import explain_runs, show_receipts, show_runs
from bylgja.config.workspace import Workspace
from bylgja.crawl.sources import select_mode, select_requests
from bylgja.maintenance.losses import loss_of
from bylgja.model.errors import StorageError
from bylgja.model.runs import DEFAULT_MAX_AGE_DAYS, Progress, RunRequest, exit_code
from bylgja.practice.serving import SERVICES
from bylgja.runner.crawl import crawl
from bylgja.store.store import open_store
from bylgja.store.waiting import without_waiting


@click.command("crawl")
@source_name_option(
    "--source",
    "sources",
    multiple=True,
    help="The source to crawl, or `all` for every enabled one. Can be repeated.",
)
@click.option(
    "--vertical",
    "verticals",
    multiple=True,
    metavar="NAME",
    help="Crawl every enabled source of this vertical. Can be repeated.",
)
@click.option(
    "--tag",
    "tags",
    multiple=True,
    metavar="TAG",
    help="Crawl the library URLs with this tag. Can be repeated.",
)
@click.option("--library", is_flag=True, help="Crawl every URL in the library.")
@source_name_option(
    "--workflow", help="Read the library URLs with this source's config, ignoring their routes."
)
@click.option(
    "-n",
    "--max-items",
    type=click.IntRange(1, 10**12),
    metavar="N",
    help="Stop each source after N records.",
)
@click.option("--no-deep-crawl", is_flag=True, help="Fetch the listings only, no detail pages.")
@click.option("--incremental", is_flag=True, help="Skip fresh records whose listing is unchanged.")
@click.option(
    "--max-age-days",
    type=click.FloatRange(0, 36500),
    metavar="DAYS",
    help="How long a record stays fresh; implies --incremental. Default: 30.",
)
@click.option("--retry-failed", is_flag=True, help="Fetch only the pages that failed last time.")
@click.option(
    "--timeout",
    type=Duration(),
    default="1h",
    show_default=True,
    help="Stop each run after this long.",
)
@click.option("--wait", is_flag=True, help="Wait for a running crawl instead of skipping.")
@click.option("--accept", is_flag=True, help="Store records that the guard would hold back.")
@click.option("--refetch", is_flag=True, help="Fetch pages in full, with no conditional request.")
@click.option("--queue", is_flag=True, help="Hand the runs to the workers, and return at once.")
@json_option
def crawl_command(
    sources: tuple[str, ...],
    verticals: tuple[str, ...],
    tags: tuple[str, ...],
    library: bool,
    workflow: str | None,
    max_items: int | None,
    no_deep_crawl: bool,
    incremental: bool,
    max_age_days: float | None,
    retry_failed: bool,
    timeout: float,
    wait: bool,
    accept: bool,
    refetch: bool,
    queue: bool,
    as_json: bool,
) -> None:
    """Crawl sources and store their records.

    \b
    Examples:
      bylgja crawl --source all
      bylgja crawl --source inside_travel -n 5 --no-deep-crawl
      bylgja crawl --vertical dmc --incremental --timeout 30m
      bylgja crawl --tag electronics --tag domain:shop.example
      bylgja crawl --source all --queue

    Exits 0 if every run succeeded or was skipped, 1 if every run failed, 3 otherwise, and 2 if
    the only source has an invalid config. If a library URL has no route, 0 becomes 3.
    """
    if max_age_days is not None and math.isnan(max_age_days):
        raise click.BadParameter("nan is not a number of days", param_hint="--max-age-days")
    mode = select_mode(no_deep_crawl, incremental or max_age_days is not None, retry_failed)
    workspace = current_workspace()
    max_age_days = DEFAULT_MAX_AGE_DAYS if max_age_days is None else max_age_days
    how = RunRequest("", mode, max_items, max_age_days, timeout, wait, accept, refetch=refetch)
    run_requests: list[RunRequest] = []
    for vertical in dict.fromkeys(verticals or [None]):
        chosen, plan = select_requests(workspace, how, sources, vertical, tags, library, workflow)
        run_requests += chosen
    code = (_queue if queue else _crawl)(workspace, run_requests, as_json)
    warn(*plan.warnings)
    sys.exit(code or (3 if plan.fault else 0))


def _crawl(workspace: Workspace, run_requests: Sequence[RunRequest], as_json: bool) -> int:
    with _progress_bars() as on_progress:
        runs = crawl(workspace, run_requests, on_progress, SERVICES)
    if as_json:
        show_json([run.as_json() for run in runs])
    else:
        show_runs(runs)
    explain_runs(runs)
    with suppress(StorageError), without_waiting(), open_store(workspace, create=False) as store:
        if loss := loss_of(workspace, store):
            warn(f"{loss.detail} {loss.next_step}")
    if unstarted := len(run_requests) - len(runs):
        say(f"Stopped before {unstarted} of the sources had started.")
    return exit_code(runs, unstarted)


def _queue(workspace: Workspace, run_requests: Sequence[RunRequest], as_json: bool) -> int:
    from bylgja.queue.entries import enqueue

    receipts, has_workers = enqueue(workspace, run_requests)
    if as_json:
        show_json([receipt.as_json() for receipt in receipts])
    else:
        show_receipts(receipts)
    if not has_workers:
        warn("No worker is running, so the runs wait. Start one with: bylgja worker")
    return 0


@contextmanager
def _progress_bars() -> Iterator[Callable[[Progress], None] | None]:
    """Yield a callback that draws a bar for each running source, or None off a terminal."""
    if not sys.stderr.isatty():
        yield None
        return

    from rich import progress as rich
    from rich.console import Console

    bars = rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.MofNCompleteColumn(),
        rich.TextColumn("{task.fields[state]}", markup=False),
        rich.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
    )
    tasks: dict[str, rich.TaskID] = {}

    def show(progress: Progress) -> None:
        run = progress.run
        if run.status != "running":
            if run.run_id in tasks:
                bars.remove_task(tasks.pop(run.run_id))
            return
        if run.run_id not in tasks:
            tasks[run.run_id] = bars.add_task(run.source, total=None, state="")
        bars.update(
            tasks[run.run_id],
            completed=run.records_processed
            + run.records_skipped
            + run.records_filtered
            + run.error_count,
            total=min(progress.listed, run.max_items or progress.listed) or None,
            state=f"{run.requests} requests, {run.error_count} errors",
        )

    with bars:
        yield show
