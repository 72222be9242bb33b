"""The dashboard's pages for health, runs, records, changes and the URL library."""

from collections import Counter
from functools import partial
from typing import get_args

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from bylgja.data.changes import latest_changes, record_history, values_now
from bylgja.data.runs import get_run, list_runs, recent_runs, run_log
from bylgja.data.search import search
from bylgja.data.sources import all_sources
from bylgja.health.report import health, system_health
from bylgja.library import urls as library
from bylgja.model.errors import UsageError
from bylgja.model.query import META_FIELDS
from bylgja.model.records import ChangeKind
from bylgja.model.runs import Status
from bylgja.model.text import count_of
from bylgja.web.context import page_from, query_of, read_parameters, window, workspace
from bylgja.web.display import RUNS_CHARTED, history_lines, run_bars, title_of
from bylgja.web.errors import explain

_SEARCH = ("q", "source", "where", "sort", "include_removed", "limit", "offset")

_TAGS_OFFERED = 500
_REJECTIONS_NAMED = 20

pages = Blueprint("pages", __name__)


@pages.get("/")
def overview() -> str:
    sources = health(workspace())
    latest = recent_runs(workspace(), (each.source for each in sources), RUNS_CHARTED)
    return render_template(
        "overview.html",
        sources=sources,
        states=Counter(each.state for each in sources),
        system=[each for each in system_health(workspace()) if each.state != "ok"],
        bars={source: run_bars(recent) for source, recent in latest.items()},
        slots=RUNS_CHARTED,
    )


@pages.get("/runs")
def runs() -> str:
    params = read_parameters(("source", "status", "limit", "offset"))
    found = list_runs(workspace(), params["source"], status=params["status"], **window(params))
    return render_template(
        "runs.html",
        page=page_from(found, params),
        sources=all_sources(workspace()),
        statuses=get_args(Status),
    )


@pages.get("/runs/<run_id>")
def run(run_id: str) -> str:
    found = get_run(workspace(), run_id)
    return render_template("run.html", run=found, log=run_log(workspace(), found))


@pages.get("/records")
def records() -> ResponseReturnValue:
    render = partial(render_template, "records.html", sources=all_sources(workspace()))
    try:
        params = read_parameters(_SEARCH)
        query = query_of(params)
        found = search(workspace(), query, **window(params))
    except UsageError as error:
        status, message = explain(error)
        return render(page=None, error=message), status
    # The fields that the query filters or sorts by are shown first.
    named = [each.fields[0] for each in query.conditions]
    named += [query.sort.field] if query.sort else []
    return render(page=page_from(found.records, params), named=named)


@pages.get("/record")
def record() -> str:
    params = read_parameters(("source", "key"))
    if len(params["source"]) != 1 or params["key"] is None:
        raise UsageError("A record's address needs one source and a key. Find it under Records.")
    history = record_history(workspace(), params["source"][0], params["key"])
    values = history.record
    return render_template(
        "record.html",
        record=values,
        fields={name: value for name, value in values.items() if name not in META_FIELDS},
        history=history,
        lines=list(history_lines(values, history.changes)),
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


@pages.get("/urls")
def urls(error: str | None = None, unsaved: str = "") -> str:
    params = read_parameters(("tag", "limit", "offset"))
    counts = library.list_tags(workspace())
    return render_template(
        "urls.html",
        page=page_from(library.list_urls(workspace(), params["tag"], **window(params)), params),
        total=library.count_urls(workspace(), params["tag"]),
        tags=sorted(sorted(counts, key=lambda tag: -counts[tag])[:_TAGS_OFFERED]),
        error=error,
        unsaved=unsaved,
    )


@pages.post("/urls")
def edit_urls() -> ResponseReturnValue:
    """Apply a form. If it is refused, show the page again with the unsaved text."""
    try:
        return _add_urls() if "urls" in request.form else _edit_selected()
    except UsageError as error:
        status, message = explain(error)
        return urls(message, request.form.get("urls", "")), status


def _add_urls() -> ResponseReturnValue:
    lines = [line for line in request.form["urls"].splitlines() if line.strip()]
    if not lines:
        raise UsageError("There is no URL to add. Write one on each line.")
    result = library.add_urls(workspace(), lines, _typed_tags())
    if result.added or result.known:
        known = f" The library had {result.known:,} already." if result.known else ""
        flash(f"Added {count_of(result.added, 'URL')}.{known}")
    if not result.rejected:
        return redirect(url_for(".urls"), 303)
    reasons = "\n".join(map(str, result.rejected[:_REJECTIONS_NAMED]))
    _, message = explain(
        UsageError(f"Left out {count_of(len(result.rejected), 'line')}:\n{reasons}")
    )
    return urls(message, "\n".join(each.value for each in result.rejected)), 400


def _edit_selected() -> ResponseReturnValue:
    chosen, verb = request.form.getlist("url"), request.form.get("verb")
    if not chosen:
        raise UsageError("No URL is ticked. Tick the URLs that you want to change.")
    if verb == "remove":
        done, count = "Removed", library.remove_urls(workspace(), chosen)
    elif verb == "untag":
        done, count = "Untagged", library.untag_urls(workspace(), chosen, _typed_tags())
    else:
        done, count = "Tagged", library.tag_urls(workspace(), chosen, _typed_tags())
    flash(f"{done} {count_of(count, 'URL')}.")
    return redirect(url_for(".urls", tag=request.args.getlist("tag")), 303)


def _typed_tags() -> list[str]:
    return [text for text in request.form.getlist("tags") if text.strip()]
