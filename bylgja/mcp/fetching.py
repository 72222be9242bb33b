"""The tools that fetch from sites. Each docstring is the description that an assistant reads."""

from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from itertools import count
from pathlib import Path
from typing import Annotated

import anyio
from mcp.server.mcpserver import Context
from pydantic import Field

from bylgja.authoring.preview.command import preview
from bylgja.authoring.preview.pages import Preview
from bylgja.config.workspace import Workspace
from bylgja.crawl.sources import select_mode, select_requests
from bylgja.mcp.reading import Texts, several
from bylgja.mcp.results import BRIEF_CHARACTERS, ToolResult, bounded, fitting
from bylgja.mcp.tasks import Tasks
from bylgja.model.clock import parse_duration
from bylgja.model.errors import BylgjaError, UsageError
from bylgja.model.runs import DEFAULT_MAX_AGE_DAYS, Progress, RunRequest
from bylgja.model.text import count_of
from bylgja.practice.serving import SERVICES, practice_site_for_source
from bylgja.runner.crawl import crawl

_PREVIEW_SECONDS = 300


class FetchingTools:
    def __init__(self, home: Path, tasks: Tasks) -> None:
        self._home, self._tasks = home, tasks

    async def crawl(
        self,
        context: Context,
        source: Annotated[Texts, Field(description="One source, several, or `all`.")] = "",
        vertical: Annotated[str, Field(description="Every enabled source of this vertical.")] = "",
        tag: Annotated[Texts, Field(description="Library URLs with any of these tags.")] = "",
        library: Annotated[bool, Field(description="Every URL in the library.")] = False,
        workflow: Annotated[
            str, Field(description="The source that reads those URLs, whatever their routes.")
        ] = "",
        max_items: Annotated[
            int | None, Field(ge=1, le=10**12, description="Stop each source after N records.")
        ] = None,
        incremental: Annotated[bool, Field(description="Skip the records that are fresh.")] = False,
        max_age_days: Annotated[
            float | None,
            Field(ge=0, le=36500, description="Days a record stays fresh. Implies `incremental`."),
        ] = None,
        no_deep_crawl: Annotated[bool, Field(description="Fetch the listings only.")] = False,
        retry_failed: Annotated[bool, Field(description="Only the pages that failed.")] = False,
        timeout: Annotated[
            str | float, Field(description="End each run after this: `45s`, `10m`, or seconds.")
        ] = "1h",
        wait: Annotated[bool, Field(description="Wait if the source is being crawled.")] = False,
        refetch: Annotated[bool, Field(description="Send no conditional request.")] = False,
    ) -> ToolResult:
        """Fetch fresh data from the sites, store it, and return a run record for each source.

        Give one of `source`, `vertical`, `tag` and `library`. It answers when the runs have ended,
        and a site is usually asked for two pages a second, so prefer `incremental`, a small
        `max_items` or a short `timeout`. What was fetched is kept if it is cut short. Check each
        run's `status`: `skipped` means that the source is already being crawled.
        """
        mode = select_mode(no_deep_crawl, incremental or max_age_days is not None, retry_failed)
        days = DEFAULT_MAX_AGE_DAYS if max_age_days is None else max_age_days
        how = RunRequest("", mode, max_items, days, _seconds(timeout), wait, refetch=refetch)
        workspace = Workspace.at(self._home)
        what = (several(source), vertical or None, several(tag), library, workflow or None)
        run_requests, plan = await anyio.to_thread.run_sync(
            partial(select_requests, workspace, how, *what)
        )
        steps = count(1)  # the protocol wants a number that always rises

        async def report(progress: Progress) -> None:
            done = count_of(progress.run.records_processed, "record")
            await context.report_progress(next(steps), message=f"{progress.run.source}: {done}")

        task = partial(crawl, workspace, run_requests, services=SERVICES)
        runs = await self._tasks.run(task, report)
        shown = fitting([run.as_json() for run in runs])
        statuses = {run.source: run.status for run in runs}
        return {"statuses": statuses, "runs": shown, "warnings": list(plan.warnings)}

    async def preview(
        self,
        source: Annotated[str, Field(description="The source whose config is tried.")],
        url: Annotated[str, Field(description="Try only this page of the source's site.")] = "",
        saved: Annotated[
            bool, Field(description="Use the pages that runs have saved, and fetch nothing.")
        ] = False,
    ) -> ToolResult:
        """Try a source's config on a few pages, and store nothing.

        It gives each field's value, how many elements matched, and why one is empty. Use it to
        find out why a source fails, or to check an edit to its config.
        """
        task = partial(_preview, Workspace.at(self._home), source, url or None, saved)
        with anyio.move_on_after(_PREVIEW_SECONDS):
            found = await self._tasks.run(task)
            result: ToolResult = bounded(asdict(found), BRIEF_CHARACTERS)
            return {"is_working": found.is_working, **result}
        raise BylgjaError(
            f"The preview was stopped after {_PREVIEW_SECONDS} seconds. Try one page, with `url`."
        )


def _preview(home: Workspace, source: str, url: str | None, saved: bool) -> Preview:
    with nullcontext(home) if saved else practice_site_for_source(home, source) as workspace:
        return preview(workspace, source, url, saved)


def _seconds(timeout: str | float) -> float:
    try:
        seconds = parse_duration(timeout)
    except ValueError as error:
        raise UsageError(f"timeout: {error}") from None
    if not seconds:
        raise UsageError(f"timeout: {timeout!r} is no time at all; write 30s, 15m or 2h")
    return seconds
