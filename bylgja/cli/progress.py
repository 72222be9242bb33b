"""A progress bar for each running source, on a terminal only."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bylgja.model.runs import Progress


@contextmanager
def progress_bars() -> Iterator[Callable[[Progress], None] | None]:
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
            completed=run.records_processed + run.records_skipped + run.error_count,
            total=min(progress.listed, run.max_items or progress.listed) or None,
            state=f"{run.requests} requests, {run.error_count} errors",
        )

    with bars:
        yield show
