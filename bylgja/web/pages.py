"""The dashboard's pages for health, runs, records and changes."""

from collections import Counter
from functools import partial
from typing import get_args
from urllib.parse import urlencode

from flask import Blueprint, render_template, request, send_file
from flask.typing import ResponseReturnValue
from werkzeug.utils import secure_filename

from bylgja.config.catalog import source_names
from bylgja.data.changes import latest_changes, record_history, values_now
from bylgja.data.runs import get_run, list_runs, run_log
from bylgja.data.search import count_matches, search
from bylgja.data.sources import all_sources
from bylgja.health.past import judged_runs
from bylgja.health.report import health, system_health
from bylgja.model import clock
from bylgja.model.errors import NotFoundError, UsageError
from bylgja.model.query import META_FIELDS
from bylgja.model.records import ChangeKind
from bylgja.model.runs import Status
from bylgja.schedule.pending import pending_by_source
from bylgja.web.charts import RUNS_CHARTED, history_lines, run_bars
from bylgja.web.context import workspace
from bylgja.web.display import is_digest, title_of
from bylgja.web.errors import explain
from bylgja.web.parameters import (
    ONE_RECORD,
    page_from,
    query_of,
    read_parameters,
    record_named,
    window,
)

_SEARCH = ("q", "source", "where", "sort", "as_of", "include_removed", "limit", "offset")

_MATCHES_COUNTED = 10_000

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
    params = read_parameters("source", "status", "limit", "offset")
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
        params = read_parameters(*_SEARCH)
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
    params = read_parameters(**ONE_RECORD)
    history = record_history(workspace(), *record_named(params), params["as_of"])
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
    params = read_parameters("source", "kind", "limit", "offset")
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
