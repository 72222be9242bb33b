"""The pages for searching records, showing one with its history, and listing changes."""

from functools import partial
from typing import get_args

from flask import Blueprint, render_template
from flask.typing import ResponseReturnValue

from bylgja.data.changes import latest_changes, record_history, values_now
from bylgja.data.search import search
from bylgja.data.sources import all_sources
from bylgja.model.errors import UsageError
from bylgja.model.query import META_FIELDS
from bylgja.model.records import ChangeKind
from bylgja.web.context import workspace
from bylgja.web.display import history_lines, title_of
from bylgja.web.errors import explain
from bylgja.web.parameters import page_from, query_of, read_parameters, window

_SEARCH = ("q", "source", "where", "sort", "include_removed", "limit", "offset")

pages = Blueprint("records", __name__)


@pages.get("/records")
def listing() -> ResponseReturnValue:
    render = partial(render_template, "records.html", sources=all_sources(workspace()))
    try:
        params = read_parameters(_SEARCH)
        query = query_of(params)
        found = search(workspace(), query, **window(params))
    except UsageError as error:
        status, message = explain(error)
        return render(page=None, error=message), status
    # The fields that the query filters or sorts by are shown first.
    named = [each.fields[0] for each in query.conditions] + (
        [query.sort.field] if query.sort else []
    )
    return render(page=page_from(found.records, params), named=named)


@pages.get("/record")
def one() -> str:
    params = read_parameters(("source", "key"))
    if len(params["source"]) != 1 or params["key"] is None:
        raise UsageError("A record's address needs one source and a key. Find it under Records.")
    history = record_history(workspace(), params["source"][0], params["key"])
    record = history.record
    return render_template(
        "record.html",
        record=record,
        fields={name: value for name, value in record.items() if name not in META_FIELDS},
        history=history,
        lines=list(history_lines(record, history.changes)),
    )


@pages.get("/changes")
def changes() -> str:
    params = read_parameters(("source", "kind", "limit", "offset"))
    found = latest_changes(workspace(), params["source"], kind=params["kind"], **window(params))
    titles = {
        change.id: title_of({**values, "_key": change.key})
        for change, values in zip(found, values_now(workspace(), found), strict=True)
    }
    return render_template(
        "changes.html",
        titles=titles,
        page=page_from(found, params),
        sources=all_sources(workspace()),
        kinds=get_args(ChangeKind),
    )
