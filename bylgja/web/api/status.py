"""The API's operations that report on runs, health, alerts and webhooks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from flask import Response

from bylgja.alerts.commands import list_alerts, make_summary
from bylgja.data import runs
from bylgja.data.stats import stats
from bylgja.health.report import health_report, prometheus_text
from bylgja.model import clock
from bylgja.web.api.operations import Json, api, json_page
from bylgja.web.api.schemas import named, page_of
from bylgja.web.context import workspace
from bylgja.web.parameters import PARAMETERS, QueryValues, parameters, window
from bylgja.webhooks.commands import list_destinations

_PAGING = ("limit", "offset")
_SINCE = replace(PARAMETERS["since"], description="The start of the period. Default: `1d`.")


@api.operation("GET /runs", page_of("Run"), query=parameters("source", "status", "since", *_PAGING))
def list_runs(params: QueryValues) -> Json:
    """List the runs, newest first."""
    filters = {name: params[name] for name in ("status", "since")}
    found = runs.list_runs(workspace(), params["source"], **filters, **window(params))
    return json_page((run.as_json() for run in found), params)


@api.operation("GET /runs/<id>", named("Run"))
def get_run(run_id: str) -> Json:
    """Show a run. A prefix of its id is enough."""
    return runs.get_run(workspace(), run_id).as_json()


@api.operation("GET /stats", page_of("Stats"), query=parameters("source", *_PAGING))
def list_stats(params: QueryValues) -> Json:
    """Count each source's records, and give its last run."""
    return _page_of_all(stats(workspace(), params["source"]), params)


@api.operation(
    "GET /health", page_of("Health", "Check"), query=parameters("source", "system", *_PAGING)
)
def list_health(params: QueryValues) -> Json:
    """List the health of each source or, with `system`, the checks of the machine, worst first."""
    rows, checks = health_report(workspace(), params["source"], system=params["system"])
    return _page_of_all(checks if params["system"] else rows, params)


@api.operation(
    "GET /health/metrics", None, query=parameters("source", "system"), media_types=["text/plain"]
)
def get_metrics(params: QueryValues) -> Response:
    """Give the health of the sources and the machine in Prometheus's text format."""
    rows, checks = health_report(
        workspace(), params["source"], system=params["system"], with_machine=True
    )
    text = prometheus_text(rows, checks, clock.now())
    return Response(text, content_type="text/plain; version=0.0.4; charset=utf-8")


@api.operation("GET /summary", named("Summary"), query=parameters(since=_SINCE))
def get_summary(params: QueryValues) -> Json:
    """Report what is broken, what changed in each source, and the largest moves."""
    since = params["since"] or clock.parse_since("1d", clock.now())
    return make_summary(workspace(), since).as_json()


@api.operation("GET /alerts", page_of("Alert"), query=parameters("undelivered", *_PAGING))
def get_alerts(params: QueryValues) -> Json:
    """List the alerts, newest first."""
    count = params["offset"] + params["limit"] + 1
    found = list_alerts(workspace(), count, only_undelivered=params["undelivered"])
    return _page_of_all(found, params)


@api.operation("GET /deliveries", page_of("Delivery"), query=parameters("source", *_PAGING))
def get_deliveries(params: QueryValues) -> Json:
    """List each webhook, with the number of events that wait for it and its last error."""
    return _page_of_all(list_destinations(workspace(), params["source"]), params)


def _page_of_all(everything: Sequence[Any], params: QueryValues) -> Json:
    return json_page((each.as_json() for each in everything[params["offset"] :]), params)
