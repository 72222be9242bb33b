"""The health overview and the pages that show runs."""

from collections import Counter
from typing import get_args

from flask import Blueprint, render_template

from bylgja.data.runs import get_run, list_runs, recent_runs, run_log
from bylgja.data.sources import all_sources
from bylgja.health.report import health, system_health
from bylgja.model.runs import Status
from bylgja.web.context import workspace
from bylgja.web.display import RUNS_CHARTED, run_bars
from bylgja.web.parameters import page_from, read_parameters, window

pages = Blueprint("runs", __name__)


@pages.get("/")
def overview() -> str:
    sources = health(workspace())
    runs = recent_runs(workspace(), (each.source for each in sources), RUNS_CHARTED)
    return render_template(
        "overview.html",
        sources=sources,
        states=Counter(each.state for each in sources),
        system=[each for each in system_health(workspace()) if each.state != "ok"],
        bars={source: run_bars(recent) for source, recent in runs.items()},
        slots=RUNS_CHARTED,
    )


@pages.get("/runs")
def listing() -> str:
    params = read_parameters(("source", "status", "limit", "offset"))
    found = list_runs(workspace(), params["source"], status=params["status"], **window(params))
    return render_template(
        "runs.html",
        page=page_from(found, params),
        sources=all_sources(workspace()),
        statuses=get_args(Status),
    )


@pages.get("/runs/<run_id>")
def one(run_id: str) -> str:
    run = get_run(workspace(), run_id)
    return render_template("run.html", run=run, log=run_log(workspace(), run))
