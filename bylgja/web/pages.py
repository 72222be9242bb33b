"""The dashboard's pages for health, runs, records, changes and the URL library."""

from collections import Counter
from functools import partial
from typing import get_args
from urllib.parse import urlencode

from flask import Blueprint, flash, redirect, render_template, request, send_file, url_for
from flask.typing import ResponseReturnValue
from werkzeug.utils import secure_filename

from bylgja.config.catalog import source_names
from bylgja.data.changes import latest_changes, record_history, values_now
from bylgja.data.runs import get_run, list_runs, run_log
from bylgja.data.search import count_matches, search
from bylgja.data.sources import all_sources
from bylgja.health.past import judged_runs
from bylgja.health.report import health, system_health
from bylgja.library import urls as library
from bylgja.model import clock
from bylgja.model.errors import NotFoundError, UsageError
from bylgja.model.query import META_FIELDS
from bylgja.model.records import ChangeKind
from bylgja.model.runs import Status
from bylgja.model.text import count_of
from bylgja.schedule.pending import pending_by_source
from bylgja.web.charts import RUNS_CHARTED, history_lines, run_bars
from bylgja.web.context import (
    must_be_public,
    page_from,
    query_of,
    read_parameters,
    window,
    workspace,
)
from bylgja.web.display import is_digest, title_of
from bylgja.web.errors import explain

_SEARCH = ("q", "source", "where", "sort", "as_of", "include_removed", "limit", "offset")

_MATCHES_COUNTED = 10_000
_TAGS_OFFERED = 500
_REJECTIONS_NAMED = 20

pages = Blueprint("pages", __name__)


@pages.get("/")
def overview() -> str:
    sources = health(workspace())
    latest = judged_runs(workspace(), [each.source for each in sources], RUNS_CHARTED)
    return render_template(
        "overview.html",
        sources=sources,
        states=Counter(each.state for each in sources),
        system=[each for each in system_health(workspace()) if each.state != "ok"],
        bars={source: run_bars(recent) for source, recent in latest.items()},
        slots=RUNS_CHARTED,
        pending=pending_by_source(workspace()),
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
    configured = [found.source] if found.source in source_names(workspace()) else []
    recent = judged_runs(workspace(), configured, RUNS_CHARTED).get(found.source, [])
    is_latest = bool(recent) and recent[0].run.run_id == found.run_id
    return render_template(
        "run.html",
        run=found,
        log=run_log(workspace(), found),
        judged=next((each for each in recent if each.run.run_id == found.run_id), None),
        pending=pending_by_source(workspace()).get(found.source) if is_latest else None,
    )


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
    page = page_from(found.records, params)
    if page.items and not page.next:
        total: int | None = page.offset + len(page.items)
    else:
        total = count_matches(workspace(), query, _MATCHES_COUNTED)
    others = {name: request.args.getlist(name) for name in _SEARCH if name != "as_of"}
    return render(
        page=page,
        named=named,
        total=total,
        most_counted=_MATCHES_COUNTED,
        as_of=query.as_of,
        as_of_text=query.as_of and clock.iso(query.as_of),
        present=f"{request.path}?{urlencode(others | {'offset': []}, doseq=True)}",
    )


@pages.get("/record")
def record() -> str:
    params = read_parameters(("source", "key", "as_of"))
    if len(params["source"]) != 1 or params["key"] is None:
        raise UsageError("A record's address needs one source and a key. Find it under Records.")
    history = record_history(workspace(), params["source"][0], params["key"], params["as_of"])
    values = history.record
    return render_template(
        "record.html",
        record=values,
        fields={name: value for name, value in values.items() if name not in META_FIELDS},
        history=history,
        as_of=params["as_of"],
        lines=list(history_lines(values, history.changes)),
    )


@pages.get("/files/<digest>")
def download(digest: str) -> ResponseReturnValue:
    """Send a downloaded file as an attachment of no type, so that a browser never runs it."""
    file = workspace().data_dir / "files" / digest
    if not (is_digest(digest) and file.is_file()):
        raise NotFoundError(
            "This file is not in data/files/ on this machine. It was deleted, or a worker on "
            "another machine saved it."
        )
    name = secure_filename(request.args.get("name", "")[-200:]) or digest
    return send_file(file, "application/octet-stream", as_attachment=True, download_name=name)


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
    params = read_parameters(("q", "tag", "limit", "offset"))
    counts, text = library.list_tags(workspace()), params["q"] or ""
    found = library.list_urls(workspace(), params["tag"], text=text, **window(params))
    return render_template(
        "urls.html",
        page=page_from(found, params),
        records=library.record_keys(workspace(), found),
        total=library.count_urls(workspace(), params["tag"], text),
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
    result = library.add_urls(workspace(), lines, _typed_tags(), public_only=must_be_public)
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
    chosen, verb = _ticked_urls(), request.form.get("verb")
    if not chosen:
        raise UsageError("No URL is ticked. Tick the URLs that you want to change.")
    if verb == "remove":
        done, count = "Removed", library.remove_urls(workspace(), chosen)
    elif verb == "untag":
        done, count = "Untagged", library.untag_urls(workspace(), chosen, _typed_tags())
    else:
        done, count = "Tagged", library.tag_urls(workspace(), chosen, _typed_tags())
    rest = len(set(chosen)) - count
    others = f" {count_of(rest, 'other')} needed no change." if rest else ""
    flash(f"{done} {count_of(count, 'URL')}.{others}")
    return redirect(url_for(".urls", tag=request.args.getlist("tag"), q=request.args.get("q")), 303)


def _ticked_urls() -> list[str]:
    if "every_match" not in request.form:
        return request.form.getlist("url")
    params = read_parameters(("q", "tag"))
    found = library.list_urls(workspace(), params["tag"], text=params["q"] or "")
    if str(len(found)) != request.form["every_match"]:
        raise UsageError("The library has changed since the page was shown. Select the URLs again.")
    return [each.url for each in found]


def _typed_tags() -> list[str]:
    return [text for text in request.form.getlist("tags") if text.strip()]
