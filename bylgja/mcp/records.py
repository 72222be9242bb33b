"""The tools that read sources, records and their history."""

from dataclasses import asdict, replace
from typing import Annotated

from pydantic import Field

from bylgja.data.changes import record_history
from bylgja.data.events import EventQuery, list_events, misspelt_fields
from bylgja.data.reshaping import search_reshaped
from bylgja.data.search import misspelt_parts
from bylgja.data.sources import list_sources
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
from bylgja.mcp.results import MOST_CHARACTERS, ToolResult, bounded, fitting, page
from bylgja.model.query import parse_query

_EVENTS_OF_A_RECORD = 10
_WHERE = (
    "Conditions that must all hold: a field, one of = != < <= > >= ~ (contains the words), and a "
    "value, as in `price<100`, `title~brass lamp` or `email=null`. A dot leads into a nested "
    "field, as in `variants.price<10`. A list matches if any of its elements does."
)


class RecordTools(ReadingTools):
    def search(
        self,
        text: Annotated[
            str,
            Field(description="Words that must all occur, in any field. `lamp*` is a prefix."),
        ] = "",
        source: Sources = "",
        vertical: Annotated[
            Texts, Field(description="Only the sources in this vertical (group).")
        ] = "",
        where: Annotated[Texts, Field(description=_WHERE)] = "",
        destination: Annotated[
            Texts, Field(description="Words to find in the field `destination` or `destinations`.")
        ] = "",
        service: Annotated[
            Texts, Field(description="Words to find in the field `service` or `services`.")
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
        explode: Annotated[
            str, Field(description="A field that holds a list. Each element gets a row of its own.")
        ] = "",
        merge_by: Annotated[
            str,
            Field(description="Merge the records that share this field's value, such as `email`."),
        ] = "",
        limit: Limit = 20,
        offset: Offset = 0,
    ) -> ToolResult:
        """Find stored records by words and field values. With no arguments, list all records.

        Call list_sources first to learn the field names. `since` selects the records that were
        added, changed or removed since then. `as_of` searches and shows the records as they stood
        at that time. Long values are truncated and marked as such. To get a whole record,
        pass its `_source` and `_key` to get_record.
        """
        query = parse_query(
            text,
            where=several(where),
            destination=several(destination),
            service=several(service),
            sources=several(source),
            verticals=several(vertical),
            since=time_of(since),
            as_of=time_of(as_of, "as_of"),
            include_removed=include_removed,
            sort=sort,
            fields=several(fields),
        )
        if query.fields:
            query = replace(query, fields=tuple(dict.fromkeys((*query.fields, "_source", "_key"))))
        workspace = self._workspace_with_database()
        rows = search_reshaped(
            workspace, query, limit + 1, offset, explode=explode or None, merge_by=merge_by or None
        ).records
        warnings = [] if rows else misspelt_parts(workspace, query)
        return page("records", rows, limit, offset) | _warnings(warnings)

    def get_record(
        self,
        source: Annotated[str, Field(description="The record's `_source`.")],
        key: Annotated[str, Field(description="The record's `_key`, which is often its URL.")],
        as_of: SinceText = "",
    ) -> ToolResult:
        """Get one record in full, even a removed one, with its latest changes, newest first.

        `as_of` gives the record and its changes as they stood at that time. If `has_more` is true,
        call list_changes with the same source and key for its whole history.
        """
        workspace, moment = self._workspace_with_database(), time_of(as_of, "as_of")
        found = record_history(workspace, source, key, moment).as_json(_EVENTS_OF_A_RECORD)
        return found | {
            "record": bounded(found["record"], room=MOST_CHARACTERS * 4 // 5),
            "changes": bounded(found["changes"], 200, MOST_CHARACTERS // 5),
        }

    def list_sources(self, limit: Limit = MOST_ROWS, offset: Offset = 0) -> ToolResult:
        """List the sources (one for each crawled site), with their fields and record counts.

        Start here: the other tools take these source and field names. Every record also has
        `_source`, `_vertical`, `_key`, `_url`, `_first_seen_at`, `_crawled_at`, `_changed_at` and
        `_removed_at`.
        """
        rows = [asdict(each) for each in list_sources(self._workspace())]
        return self._page_with_note("sources", rows, limit, offset)

    def list_changes(
        self,
        source: Sources = "",
        key: Annotated[Texts, Field(description="Only the records with this `_key`.")] = "",
        field: Annotated[
            Texts,
            Field(description="Only changes to this field, or to a part such as `variants.price`."),
        ] = "",
        since: SinceText = "",
        after: Annotated[
            int | None,
            Field(ge=0, description="Only events after this id. Pass 0, then each `next_after`."),
        ] = None,
        with_record: Annotated[
            bool, Field(description="Add the whole record as each event left it.")
        ] = False,
        limit: Limit = 50,
    ) -> ToolResult:
        """List what was added, changed, removed or returned, oldest first, with old and new values.

        With `since`, `key` or `after`, the list starts at the earliest matching event. With none of
        them, it holds the latest events. While `has_more` is true, call again with `after` set to
        `next_after`. For a record's price history, give its `key` and the `field` price.
        """
        workspace, keys = self._workspace_with_database(), several(key)
        is_latest = after is None and not (since or keys)
        query = EventQuery(
            several(source),
            keys=keys,
            since=time_of(since),
            after=None if is_latest else after or 0,
            limit=limit if is_latest else limit + 1,
            fields=several([each.strip() for each in several(field)]),
            with_record=with_record,
        )
        rows = [each.as_json() for each in list_events(workspace, query)]
        kept = fitting(rows[:limit])
        return {
            "changes": kept,
            "next_after": kept[-1]["id"] if kept else after,
            "has_more": len(rows) > len(kept),
        } | _warnings(misspelt_fields(workspace, query) if query.fields and not rows else [])


def _warnings(messages: list[str]) -> ToolResult:
    return {"warnings": fitting(messages)} if messages else {}
