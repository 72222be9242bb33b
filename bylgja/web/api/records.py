"""The API's operations that read and export records and their changes."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, replace
from tempfile import TemporaryFile
from typing import BinaryIO

from flask import Response, send_file

from bylgja.data import events
from bylgja.data.changes import record_history
from bylgja.data.event_formats import EVENT_FORMATS, write_events
from bylgja.data.export import export
from bylgja.data.formats import WRITERS, check_csv_options
from bylgja.data.reshaping import search_reshaped
from bylgja.data.search import misspelt_parts
from bylgja.data.sources import list_sources
from bylgja.web.api.operations import Json, api, json_page
from bylgja.web.api.schemas import named, page_of
from bylgja.web.context import workspace
from bylgja.web.parameters import (
    ONE_RECORD,
    QueryValues,
    address_with,
    choice_parameter,
    event_query_of,
    integer_parameter,
    parameters,
    query_of,
    record_named,
    window,
)

_SEARCH = (
    *("q", "destination", "service", "source", "vertical", "where", "since", "as_of"),
    *("include_removed", "sort", "fields", "explode", "merge_by"),
)
_EVENTS = ("source", "key", "field", "since", "with_record")
_MEDIA_TYPES = {
    "json": "application/json",
    "jsonl": "application/x-ndjson",
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "atom": "application/atom+xml",
}


@api.operation("GET /sources", page_of("Source"), query=parameters("limit", "offset"))
def get_sources(params: QueryValues) -> Json:
    """List the sources, with their fields and their numbers of records."""
    return json_page(map(asdict, list_sources(workspace())[params["offset"] :]), params)


@api.operation(
    "GET /records", page_of("Record", warns=True), query=parameters(*_SEARCH, "limit", "offset")
)
def list_records(params: QueryValues) -> Json:
    """Search the records."""
    query, shape = query_of(params), {name: params[name] for name in ("explode", "merge_by")}
    rows = search_reshaped(workspace(), query, **window(params), **shape).records
    return json_page(rows, params) | _warnings([] if rows else misspelt_parts(workspace(), query))


@api.operation(
    "GET /records/export",
    None,
    query=parameters(
        *_SEARCH, "bom", "raw", format=choice_parameter("The file's format.", [*WRITERS], "json")
    ),
    media_types=[_MEDIA_TYPES[name] for name in WRITERS],
)
def export_records(params: QueryValues) -> Response:
    """Download all matching records as one file."""

    def write(file: BinaryIO) -> None:
        export(
            workspace(),
            query_of(params),
            file,
            params["format"],
            with_bom=params["bom"],
            is_raw=params["raw"],
            explode=params["explode"],
            merge_by=params["merge_by"],
        )

    return _download("records", params["format"], write)


@api.operation("GET /record", named("RecordHistory"), query=ONE_RECORD)
def get_record(params: QueryValues) -> Json:
    """Show one record, even a removed one, with its latest events, newest first."""
    return record_history(workspace(), *record_named(params), params["as_of"]).as_json()


@api.operation(
    "GET /changes", page_of("Change", warns=True), query=parameters(*_EVENTS, "after", "limit")
)
def list_events(params: QueryValues) -> Json:
    """List what was added, changed, removed or returned, oldest first."""
    query = replace(event_query_of(params), limit=params["limit"] + 1)
    found = events.list_events(workspace(), query)
    items = [each.as_json() for each in found[: params["limit"]]]
    following = address_with(after=items[-1]["id"]) if len(found) > len(items) else None
    warnings = events.misspelt_fields(workspace(), query) if query.fields and not items else []
    return {"items": items, "next": following} | _warnings(warnings)


@api.operation(
    "GET /changes/export",
    None,
    query=parameters(
        *_EVENTS,
        "raw",
        after=integer_parameter("Only events with a higher id.", 0, 2**63 - 1, None),
        limit=integer_parameter("The latest N or, with `after`, the next N.", 1, 10**12, None),
        format=choice_parameter("CSV has a row for each changed field.", EVENT_FORMATS, "json"),
    ),
    media_types=[_MEDIA_TYPES[name] for name in EVENT_FORMATS],
)
def export_events(params: QueryValues) -> Response:
    """Download all matching events as one file, oldest first."""
    format_name, with_record, is_raw = params["format"], params["with_record"], params["raw"]
    check_csv_options(format_name, is_raw=is_raw)
    query = replace(event_query_of(params), with_record=with_record or format_name == "atom")

    def write(file: BinaryIO) -> None:
        with events.matching_events(workspace(), query) as found:
            write_events(
                file, found, format_name, query.sources, with_record=with_record, is_raw=is_raw
            )

    return _download("changes", format_name, write)


def _warnings(messages: list[str]) -> Json:
    return {"warnings": messages} if messages else {}


def _download(stem: str, format_name: str, write: Callable[[BinaryIO], None]) -> Response:
    """Write the whole file before any of it is sent.

    A failure then gives an error and not half a file, and a slow client holds no snapshot open.
    """
    with ExitStack() as stack:
        file = stack.enter_context(TemporaryFile())
        write(file)
        size = file.tell()
        file.seek(0)
        name = f"{stem}.{format_name}"
        response = send_file(
            file, _MEDIA_TYPES[format_name], as_attachment=True, download_name=name
        )
        response.content_length = size
        stack.pop_all()  # The response closes the file.
    return response
