"""The read-only tools, and the arguments that tools share.

Each tool's docstring is the description that an assistant sees. An optional text argument defaults
to "" instead of null, because the SDK parses a string as JSON when the argument's type is anything
but `str`.
"""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Annotated

from pydantic import Field

from bylgja.config.workspace import Workspace
from bylgja.data import changes, runs, search, stats
from bylgja.data.sources import list_sources, missing_database
from bylgja.health.report import health
from bylgja.mcp.results import MOST_CHARACTERS, ToolResult, bounded, fitting, page
from bylgja.model import clock
from bylgja.model.errors import NotFoundError, UsageError
from bylgja.model.query import Query, Sort, parse_condition, shortcut
from bylgja.model.runs import Run, Status

MOST_ROWS = 100

Texts = str | list[str]
Sources = Annotated[
    Texts, Field(description="One source name or several, from list_sources. Default: all.")
]
SinceText = Annotated[
    str, Field(description="A duration before now (`30m`, `7d`), or an ISO 8601 date or time.")
]
Limit = Annotated[int, Field(ge=1, le=MOST_ROWS, description="The maximum number of results.")]
Offset = Annotated[
    int, Field(ge=0, le=10**9, description="To get the next page, pass the last `next_offset`.")
]

_ERRORS_LISTED = 3
_EVENTS_OF_A_RECORD = 10
_WHERE = (
    "Conditions that must all hold: a field, one of = != < <= > >= ~ (contains the words), and a "
    "value, as in `price<100`, `title~brass lamp` or `email=null`. A list matches if any of its "
    "elements does."
)


def several(texts: str | Sequence[str]) -> tuple[str, ...]:
    """Return a string or a list of strings as a tuple, without empty strings."""
    return tuple(filter(None, [texts] if isinstance(texts, str) else texts))


def time_of(text: str, argument: str = "since") -> datetime | None:
    try:
        return clock.parse_since(text, clock.now()) if text else None
    except ValueError as error:
        raise UsageError(f"{argument}: {error}") from None


class ReadingTools:
    def __init__(self, home: Path) -> None:
        self._home = home

    def search(
        self,
        text: Annotated[
            str,
            Field(description="Words that must all occur, in any field. `lamp*` is a prefix."),
        ] = "",
        source: Sources = "",
        vertical: Annotated[
            str, Field(description="Only the sources in this vertical (group).")
        ] = "",
        where: Annotated[Texts, Field(description=_WHERE)] = "",
        destination: Annotated[
            str, Field(description="Words to find in the field `destination` or `destinations`.")
        ] = "",
        service: Annotated[
            str, Field(description="Words to find in the field `service` or `services`.")
        ] = "",
        since: SinceText = "",
        as_of: SinceText = "",
        include_removed: Annotated[
            bool, Field(description="Include records that are no longer on their site.")
        ] = False,
        sort: Annotated[
            str, Field(description="The field to sort by. `-price` sorts in descending order.")
        ] = "",
        fields: Annotated[
            Texts, Field(description="Only these fields, plus `_source` and `_key`. Default: all.")
        ] = "",
        limit: Limit = 20,
        offset: Offset = 0,
    ) -> ToolResult:
        """Find stored records by words and field values. With no arguments, list all records.

        Call list_sources first to learn the field names. `since` selects the records that were
        added, changed or removed since then. `as_of` searches and shows the records as they stood
        at that time. Long values are truncated and marked as such. To get a whole record as it is
        now, pass its `_source` and `_key` to get_record.
        """
        shortcuts = [shortcut("destination", words) for words in several(destination)]
        shortcuts += [shortcut("service", words) for words in several(service)]
        names = several([name.strip() for each in several(fields) for name in each.split(",")])
        query = Query(
            text=text,
            conditions=(*map(parse_condition, several(where)), *shortcuts),
            sources=several(source),
            verticals=(vertical,) if vertical else (),
            since=time_of(since),
            as_of=time_of(as_of, "as_of"),
            include_removed=include_removed,
            sort=Sort.parse(sort) if sort else None,
            fields=tuple(dict.fromkeys((*names, "_source", "_key"))) if names else (),
        )
        found = search.search(self._workspace_with_database(), query, limit + 1, offset)
        return page("records", found.records, limit, offset)

    def get_record(
        self,
        source: Annotated[str, Field(description="The record's `_source`.")],
        key: Annotated[str, Field(description="The record's `_key`, which is often its URL.")],
    ) -> ToolResult:
        """Get one record in full, even a removed one, with its latest changes, newest first.

        For its whole history, call list_changes with the same source and key.
        """
        found = changes.record_history(self._workspace_with_database(), source, key)
        events = [changes.change_as_json(each) for each in found.changes[:_EVENTS_OF_A_RECORD]]
        return {
            "record": bounded(found.record, room=MOST_CHARACTERS * 4 // 5),
            "changes": bounded(events, 200, MOST_CHARACTERS // 5),
        }

    def list_sources(self, limit: Limit = MOST_ROWS, offset: Offset = 0) -> ToolResult:
        """List the sources (one for each crawled site), with their fields and record counts.

        Start here: the other tools take these source and field names. Every record also has
        `_source`, `_vertical`, `_key`, `_url`, `_first_seen_at`, `_crawled_at`, `_changed_at` and
        `_removed_at`.
        """
        rows = [asdict(each) for each in list_sources(self._workspace())]
        return self._per_source(rows, limit, offset)

    def stats(
        self, source: Sources = "", limit: Limit = MOST_ROWS, offset: Offset = 0
    ) -> ToolResult:
        """Count each source's records, and give its last run and last success.

        `coverage` is the share of records in which each field is filled. `change_rate` is the
        share of records that a typical run finds added, changed or removed.
        """
        rows = [
            each.as_json() | {"last_run": each.last_run and _brief(each.last_run)}
            for each in stats.stats(self._workspace(), several(source))
        ]
        return self._per_source(rows, limit, offset)

    def health(
        self, source: Sources = "", limit: Limit = MOST_ROWS, offset: Offset = 0
    ) -> ToolResult:
        """Say whether each source's crawls work, worst first, with the cause and the next step.

        Use it before relying on a source's data. `state` is failing, stuck, overdue, warning, ok
        or never_run.
        """
        rows = [each.as_json() for each in health(self._workspace(), several(source))]
        return self._per_source(rows, limit, offset)

    def list_runs(
        self,
        source: Sources = "",
        run_id: Annotated[
            str, Field(description="Return only this run, with its errors. An id prefix is enough.")
        ] = "",
        status: Annotated[Status | None, Field(description="Only runs with this status.")] = None,
        since: SinceText = "",
        limit: Limit = 20,
        offset: Offset = 0,
    ) -> ToolResult:
        """List runs (each a crawl or an undo of one source), newest first, with counts and status.

        If a run went wrong, `cause`, `detail` and `next_step` say why and what to do. The list
        shows each run's first three errors. Pass `run_id` to get up to 100.
        """
        workspace = self._workspace_with_database()
        if run_id:
            return page("runs", [runs.get_run(workspace, run_id).as_json()], 1, 0)
        found = runs.list_runs(
            workspace,
            several(source),
            status=status,
            since=time_of(since),
            limit=limit + 1,
            offset=offset,
        )
        return page("runs", [_brief(run) for run in found], limit, offset)

    def list_changes(
        self,
        source: Sources = "",
        key: Annotated[str, Field(description="Only the record with this `_key`.")] = "",
        since: SinceText = "",
        after: Annotated[
            int | None,
            Field(ge=0, description="Only events after this id. Pass 0, then each `next_after`."),
        ] = None,
        limit: Limit = 50,
    ) -> ToolResult:
        """List what was added, changed, removed or returned, oldest first, with old and new values.

        With `since`, `key` or `after`, the list starts at the earliest matching event. With none of
        them, it holds the latest events. While `has_more` is true, call again with `after` set to
        `next_after`.
        """
        is_latest = after is None and not (since or key)
        found = changes.list_changes(
            self._workspace_with_database(),
            several(source),
            key=key or None,
            since=time_of(since),
            after=None if is_latest else after or 0,
            limit=limit if is_latest else limit + 1,
        )
        rows = [changes.change_as_json(each) for each in found]
        kept = fitting(rows[:limit])
        last = kept[-1]["id"] if kept else after
        return {"changes": kept, "next_after": last, "has_more": len(rows) > len(kept)}

    def _workspace(self) -> Workspace:
        """Load the workspace again for each call, so that editing `.env` needs no restart."""
        return Workspace.at(self._home)

    def _workspace_with_database(self) -> Workspace:
        """Return the workspace, or raise NotFoundError if it has no database yet.

        An empty result would wrongly tell the assistant that nothing matches.
        """
        workspace = self._workspace()
        if missing := missing_database(workspace):
            raise NotFoundError(missing)
        return workspace

    def _per_source(self, rows: list[ToolResult], limit: int, offset: int) -> ToolResult:
        missing = missing_database(self._workspace())
        return page("sources", rows[offset:], limit, offset) | (
            {"note": missing} if missing else {}
        )


def _brief(run: Run) -> ToolResult:
    whole = run.as_json()
    return whole | {"errors": whole["errors"][:_ERRORS_LISTED]}
