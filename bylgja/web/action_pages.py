"""The dashboard's pages that add a source, review a run, and show alerts and tasks."""

from collections.abc import Mapping
from typing import get_args

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import Conflict, TooManyRequests

from bylgja.alerts.commands import list_alerts
from bylgja.authoring.new.command import PageKind
from bylgja.data.runs import get_run
from bylgja.health.report import system_health
from bylgja.model.alerts import SETTING
from bylgja.model.errors import UsageError
from bylgja.notify.destinations import destinations
from bylgja.web.actions import adding, alerts, reviews
from bylgja.web.actions.drafts import FREQUENCIES, DraftRequest, SourceChoices, usual_choices
from bylgja.web.actions.tasks import WebTask, tasks
from bylgja.web.context import workspace
from bylgja.web.errors import explain
from bylgja.web.parameters import page_from, read_parameters
from bylgja.webhooks.commands import list_destinations

_WAITING_SHOWN = 200
_REFUSALS = (UsageError, Conflict, TooManyRequests)

pages = Blueprint("actions", __name__)


@pages.get("/tasks/<task_id>")
def task(task_id: str) -> ResponseReturnValue:
    """Show a task's progress, and then its outcome at the same address."""
    if _is_lost_draft(task_id):
        return _start_again()
    found = tasks().find(task_id)
    if found.status == "running":
        return render_template("task.html", task=found)
    if found.kind == "draft":
        return _draft_outcome(found)
    if found.kind == "repair" and found.result:
        return render_template("repair.html", task=found, offer=found.result)
    checks = system_health(workspace()) if found.kind == "crawl" else []
    system = [each for each in checks if each.state != "ok"]
    return render_template("task.html", task=found, system=system)


@pages.post("/tasks/<task_id>/stop")
def stop_task(task_id: str) -> ResponseReturnValue:
    found = tasks().find(task_id)
    found.stop.set()
    return _to_task(found)


@pages.get("/sources/new")
def new_source() -> str:
    return _url_form(DraftRequest(""))


@pages.post("/sources/new")
def draft_source() -> ResponseReturnValue:
    form = request.form
    kind = next((each for each in get_args(PageKind) if each == form.get("kind")), None)
    asked = DraftRequest(form.get("url", ""), _new_field(), kind, "browser" in form)
    try:
        return _to_task(adding.start_draft(asked))
    except _REFUSALS as error:
        status, message = explain(error)
        return _url_form(asked, message), status


@pages.get("/drafts/<draft_id>")
def draft(draft_id: str) -> ResponseReturnValue:
    """A refused form is shown at this address, and the browser may return to it."""
    return task(draft_id)


@pages.post("/drafts/<draft_id>")
def save_source(draft_id: str) -> ResponseReturnValue:
    """Save the draft. If a value has been typed, correct the draft first and show it again."""
    if _is_lost_draft(draft_id):
        return _start_again()
    form, names = request.form, adding.find_draft(draft_id).field_names
    kept = [name for name in names if f"keep.{name}" in form]
    renamed = {name: form.get(f"name.{name}", name).strip() for name in kept}
    choices = SourceChoices(
        form.get("name", "").strip(),
        form.get("frequency", ""),
        rename={name: new for name, new in renamed.items() if new != name},
        drop=tuple(name for name in names if name not in kept),
        watch=tuple(name for name in kept if f"watch.{name}" in form),
        watch_added="watch_added" in form,
        watch_removed="watch_removed" in form,
    )
    typed = {name: form.get(f"value.{name}", "").strip() for name in kept}
    values = {name: value for name, value in typed.items() if value} | _new_field()
    try:
        if values:
            return _to_task(adding.start_correction(draft_id, values, choices))
        if "correct" in form:
            raise UsageError("Type the right value of a field first, as the page shows it.")
        _, crawl = adding.add_source(draft_id, choices)
    except _REFUSALS as error:
        status, message = explain(error)
        return _draft_form(draft_id, choices, values, message), status
    return _to_crawl(crawl, f"Saved configs/{choices.name}.json.")


@pages.get("/runs/<run_id>/review")
def review(run_id: str) -> str:
    found = reviews.review_of(workspace(), get_run(workspace(), run_id))
    values, fault = reviews.held_values(workspace(), found)
    return render_template("review.html", review=found, run=found.run, values=values, fault=fault)


@pages.route("/runs/<run_id>/accept", methods=["GET", "POST"])
def accept(run_id: str) -> ResponseReturnValue:
    run = get_run(workspace(), run_id)
    if request.method == "POST":
        return _to_task(reviews.accept(workspace(), run, _confirmation()))
    found = reviews.review_of(workspace(), run)
    if not found.can_accept:
        return redirect(url_for(".review", run_id=run.run_id), 303)
    return render_template("accept.html", review=found, run=run)


@pages.post("/runs/<run_id>/repair")
def repair(run_id: str) -> ResponseReturnValue:
    return _to_task(reviews.start_repair(workspace(), get_run(workspace(), run_id)))


@pages.post("/repairs/<task_id>/apply")
def apply_repair(task_id: str) -> ResponseReturnValue:
    crawl = reviews.apply_repair(workspace(), task_id, _confirmation())
    return _to_crawl(crawl, "The repair is written.")


@pages.route("/runs/<run_id>/undo", methods=["GET", "POST"])
def undo(run_id: str) -> ResponseReturnValue:
    run = get_run(workspace(), run_id)
    if request.method == "POST":
        done = reviews.confirmed_undo(workspace(), run, _confirmation())
        return redirect(url_for("pages.run", run_id=(done.run or run).run_id), 303)
    plan, confirmation = reviews.plan_undo(workspace(), run)
    return render_template("undo.html", run=run, plan=plan, confirmation=confirmation)


@pages.get("/alerts", endpoint="alerts")
def alert_list() -> str:
    params = read_parameters("limit", "offset")
    waiting = list_alerts(workspace(), _WAITING_SHOWN + 1, only_undelivered=True)
    latest = list_alerts(workspace(), params["offset"] + params["limit"] + 1)
    return render_template(
        "alerts.html",
        waiting=waiting[:_WAITING_SHOWN],
        has_more_waiting=len(waiting) > _WAITING_SHOWN,
        page=page_from(latest[params["offset"] :], params),
        webhooks=list_destinations(workspace()),
        unset=_unset_setting(),
    )


@pages.post("/alerts/test")
def test_alerts() -> ResponseReturnValue:
    return _to_task(alerts.start_test(workspace()))


@pages.post("/deliveries")
def deliver() -> ResponseReturnValue:
    return _to_task(alerts.start_delivery(workspace(), request.form.get("source", "")))


def _draft_outcome(found: WebTask) -> str:
    asked: adding.Drafting = found.asked
    if not found.error:
        return _draft_form(found.id, asked.choices, {})
    if asked.earlier_id:
        return _draft_form(asked.earlier_id, asked.choices, asked.request.examples, found.error)
    return _url_form(asked.request, found.error)


def _is_lost_draft(task_id: str) -> bool:
    """A draft's address holds the URL that it was made from, so that it can be made again."""
    return "url" in request.args and task_id not in tasks()


def _start_again() -> ResponseReturnValue:
    return _url_form(DraftRequest(request.args["url"]), is_lost=True), 404


def _url_form(asked: DraftRequest, error: str | None = None, *, is_lost: bool = False) -> str:
    return render_template(
        "source_url.html", asked=asked, error=error, is_lost=is_lost, running=tasks().running()
    )


def _draft_form(
    draft_id: str,
    choices: SourceChoices | None,
    typed: Mapping[str, str],
    error: str | None = None,
) -> str:
    found = adding.find_draft(draft_id)
    return render_template(
        "source_draft.html",
        draft_id=draft_id,
        draft=found,
        choices=choices or usual_choices(found),
        typed=typed,
        added=next((pair for pair in typed.items() if pair[0] not in found.field_names), ("", "")),
        frequencies=FREQUENCIES,
        unset=_unset_setting(),
        error=error,
    )


def _new_field() -> dict[str, str]:
    name, value = (request.form.get(key, "").strip() for key in ("new_name", "new_value"))
    return {name: value} if name or value else {}


def _unset_setting() -> str | None:
    """Return the name of the setting for the alerts' destinations, if it has none."""
    return None if destinations(workspace()) else SETTING


def _confirmation() -> str:
    return request.form.get("confirmation", "")


def _to_task(found: WebTask) -> ResponseReturnValue:
    url = found.subject if found.kind == "draft" else None
    return redirect(url_for(".task", task_id=found.id, url=url), 303)


def _to_crawl(crawl: WebTask | None, done: str) -> ResponseReturnValue:
    if crawl:
        return _to_task(crawl)
    flash(f"{done} No crawl was started, because too many tasks are running.", "warning")
    return redirect(url_for("pages.overview"), 303)
