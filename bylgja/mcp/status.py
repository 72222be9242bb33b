"""The tools that say how crawls, alerts, webhooks, schedules and library URLs are doing."""

from typing import Annotated

from pydantic import Field

from bylgja.alerts.commands import list_alerts, make_summary
from bylgja.config.schedule.loader import load_timetable
from bylgja.data.runs import get_run, list_runs
from bylgja.data.stats import stats
from bylgja.data.undo import undo
from bylgja.health.report import health_report
from bylgja.library.urls import list_tags, list_urls
from bylgja.mcp.reading import (
    MOST_ROWS,
    Limit,
    Offset,
    ReadingTools,
    SinceText,
    Sources,
    Texts,
    several,
    time_of,
)
from bylgja.mcp.results import BRIEF_CHARACTERS, MOST_CHARACTERS, ToolResult, bounded, page
from bylgja.model import clock
from bylgja.model.errors import UsageError
from bylgja.model.runs import Run, Status
from bylgja.schedule.status import parse_start, statuses_of
from bylgja.webhooks.commands import list_destinations

_ERRORS_LISTED = 3
_LONGEST_ALERT = 4000


class StatusTools(ReadingTools):
    def stats(
        self, source: Sources = "", limit: Limit = MOST_ROWS, offset: Offset = 0
    ) -> ToolResult:
        """Count each source's records, and give its last run and last success.

        `coverage` is the share of records in which each field is filled. `change_rate` is the
        share of records that a typical run finds added, changed or removed.
        """
        rows = [
            each.as_json() | {"last_run": each.last_run and _brief(each.last_run)}
            for each in stats(self._workspace(), several(source))
        ]
        return self._page_with_note("sources", rows, limit, offset)

    def health(
        self,
        source: Sources = "",
        system: Annotated[
            bool,
            Field(description="Check the machine and the whole database instead of the sources."),
        ] = False,
        limit: Limit = MOST_ROWS,
        offset: Offset = 0,
    ) -> ToolResult:
        """Say whether each source's crawls work, worst first, with the cause and the next step.

        Use it before relying on a source's data. `state` is failing, stuck, overdue, warning, ok
        or never_run. With `system`, the result has `checks` of cron, the disk, backups and so on.
        """
        sources, checks = health_report(self._workspace(), several(source), system=system)
        rows = [each.as_json() for each in sources] + [each.as_json() for each in checks]
        return self._page_with_note("checks" if system else "sources", rows, limit, offset)

    def summary(self, since: SinceText = "1d") -> ToolResult:
        """Report what is broken, how many records changed in each source, and the largest moves.

        It is the quickest answer to "what has happened lately?". A move is the change of one
        number, such as a price, from the start of the period to now.
        """
        start = time_of(since) or clock.parse_since("1d", clock.now())
        found = make_summary(self._workspace_with_database(), start)
        result: ToolResult = bounded(found.as_json(), BRIEF_CHARACTERS)
        return result

    def list_runs(
        self,
        source: Sources = "",
        run_id: Annotated[
            str, Field(description="Return only this run, with its errors. An id prefix is enough.")
        ] = "",
        status: Annotated[
            Status | list[Status] | None, Field(description="Only runs with one of these statuses.")
        ] = None,
        since: SinceText = "",
        limit: Limit = 20,
        offset: Offset = 0,
    ) -> ToolResult:
        """List runs (each a crawl or an undo of one source), newest first, with counts and status.

        If a run went wrong, `cause`, `detail` and `next_step` say why and what to do. `suspects`
        has examples of the wrong values for which records were held and not stored. The list shows
        each run's first three errors. Pass `run_id` to get up to 100.
        """
        workspace = self._workspace_with_database()
        if run_id:
            return page("runs", [get_run(workspace, run_id).as_json()], 1, 0)
        found = list_runs(
            workspace,
            several(source),
            status=tuple(status) if isinstance(status, list) else status,
            since=time_of(since),
            limit=limit + 1,
            offset=offset,
        )
        return page("runs", [_brief(run) for run in found], limit, offset)

    def plan_undo(
        self, run_id: Annotated[str, Field(description="The run's id. A prefix is enough.")]
    ) -> ToolResult:
        """Show what undoing a run would restore and what it would leave alone. Change nothing.

        Only the user can carry it out, with `bylgja undo RUN_ID`.
        """
        plan = undo(self._workspace_with_database(), run_id, dry_run=True)
        result: ToolResult = bounded(plan.as_json(), BRIEF_CHARACTERS)
        return result

    def list_alerts(
        self,
        undelivered: Annotated[
            bool, Field(description="Only the alerts that have not reached the user yet.")
        ] = False,
        limit: Limit = 20,
        offset: Offset = 0,
    ) -> ToolResult:
        """List the alerts about failures and watched changes, newest first, with their text."""
        workspace = self._workspace_with_database()
        found = list_alerts(workspace, offset + limit + 1, only_undelivered=undelivered)
        rows = [each.as_json() for each in found[offset:]]
        return page("alerts", rows, limit, offset, _LONGEST_ALERT)

    def list_deliveries(
        self, source: Sources = "", limit: Limit = MOST_ROWS, offset: Offset = 0
    ) -> ToolResult:
        """List the webhooks that changes are posted to, with the events that wait and any error."""
        rows = [each.as_json() for each in list_destinations(self._workspace(), several(source))]
        return self._page_with_note("deliveries", rows, limit, offset)

    def list_schedules(
        self,
        after: Annotated[
            str, Field(description="List the runs after this ISO 8601 time. Default: now.")
        ] = "",
        next_runs: Annotated[
            int, Field(ge=1, le=MOST_ROWS, description="How many coming runs to list for each.")
        ] = 1,
        limit: Limit = MOST_ROWS,
        offset: Offset = 0,
    ) -> ToolResult:
        """List the schedules, each with its last status and its next runs.

        `waiting` names the sources whose run is due but has not started, as when every slot is
        taken. `problems` has the errors of the schedules that are broken, and so are not listed.
        """
        try:
            start = parse_start(after) if after else None
        except ValueError as error:
            raise UsageError(f"after: {error}") from None
        workspace = self._workspace()
        timetable = load_timetable(workspace)
        found = statuses_of(workspace, timetable.schedules.values(), start, next_runs)
        result = self._page_with_note("schedules", [e.as_json() for e in found], limit, offset)
        problems = list(map(str, timetable.errors))
        return result | {"problems": bounded(problems, BRIEF_CHARACTERS, MOST_CHARACTERS // 10)}

    def list_urls(
        self,
        tag: Annotated[Texts, Field(description="Only the URLs with any of these tags.")] = "",
        limit: Limit = 50,
        offset: Offset = 0,
    ) -> ToolResult:
        """List the URLs in the library, each with the source that reads it and its last result."""
        found = list_urls(self._workspace_with_database(), several(tag), limit + 1, offset)
        return page("urls", [each.as_json() for each in found], limit, offset)

    def list_tags(self, limit: Limit = MOST_ROWS, offset: Offset = 0) -> ToolResult:
        """List the tags of the library, each with its number of URLs."""
        counts = list_tags(self._workspace_with_database())
        rows = [{"tag": tag, "urls": count} for tag, count in counts.items()]
        return page("tags", rows[offset:], limit, offset)


def _brief(run: Run) -> ToolResult:
    whole = run.as_json()
    return whole | {"errors": whole["errors"][:_ERRORS_LISTED]}
