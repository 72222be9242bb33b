"""The API's operations that add a source, review a run, and send alerts and events."""

from dataclasses import asdict

from bylgja.data.runs import get_run
from bylgja.model.clock import iso
from bylgja.web.actions import adding, alerts, reviews
from bylgja.web.actions.drafts import DraftRequest, SourceChoices, usual_choices
from bylgja.web.actions.tasks import WebTask, tasks
from bylgja.web.api.operations import Json, api, checked_body
from bylgja.web.api.schemas import named
from bylgja.web.context import workspace

_TASK = named("Task")


@api.operation("GET /tasks/<id>", _TASK)
def get_task(task_id: str) -> Json:
    """Show a task's progress, and then its result or its error."""
    return _task_json(tasks().find(task_id))


@api.operation("POST /tasks/<id>/stop", _TASK, status=202)
def stop_task(task_id: str) -> Json:
    """Stop a task. A crawl keeps what it has stored."""
    task = tasks().find(task_id)
    task.stop.set()
    return _task_json(task)


@api.operation("POST /drafts", _TASK, status=202, body="NewDraft")
def create_draft() -> Json:
    """Draft a config from a URL, and write nothing. The task's id is the draft's id."""
    body = checked_body("NewDraft")
    examples, with_browser = body.get("examples", {}), body.get("browser", False)
    asked = DraftRequest(body["url"], examples, body.get("kind"), with_browser)
    return _task_json(adding.start_draft(asked))


@api.operation("POST /drafts/<id>/correct", _TASK, status=202, body="Corrections")
def correct_draft(draft_id: str) -> Json:
    """Make a new draft, in which these fields are found from their right values."""
    return _task_json(adding.start_correction(draft_id, checked_body("Corrections")["values"]))


@api.operation("POST /drafts/<id>/save", named("SavedSource"), status=201, body="SourceChoices")
def save_draft(draft_id: str) -> Json:
    """Write the draft's config, and start its first crawl."""
    body, usual = checked_body("SourceChoices"), usual_choices(adding.find_draft(draft_id))
    drop = tuple(body.get("drop", ()))
    choices = SourceChoices(
        body.get("name", usual.name),
        body.get("frequency", usual.frequency),
        body.get("rename", {}),
        drop,
        tuple(body.get("watch", (name for name in usual.watch if name not in drop))),
        body.get("watch_added", usual.watch_added),
        body.get("watch_removed", usual.watch_removed),
    )
    config, crawl = adding.add_source(draft_id, choices)
    return {"source": choices.name, "config": config, "crawl": crawl and _task_json(crawl)}


@api.operation("GET /runs/<id>/review", named("Review"))
def review_run(run_id: str) -> Json:
    """Show what a run held, and what can be done about it."""
    review = reviews.review_of(workspace(), get_run(workspace(), run_id))
    values, fault = reviews.held_values(workspace(), review)
    names = ("later_run_id", "records_stored", "can_accept", "can_repair", "confirmation")
    return {
        "run": review.run.as_json(),
        "values": list(map(asdict, values)),
        "values_error": fault,
        **{name: getattr(review, name) for name in names},
    }


@api.operation("POST /runs/<id>/accept", _TASK, status=202, body="Confirmation")
def accept_run(run_id: str) -> Json:
    """Crawl the source again with the guard off, and store what it reads."""
    confirmation = _confirmation()
    return _task_json(reviews.accept(workspace(), get_run(workspace(), run_id), confirmation))


@api.operation("POST /runs/<id>/repair", _TASK, status=202)
def repair_run(run_id: str) -> Json:
    """Look for new selectors, and write nothing. The task's id is the repair's id."""
    return _task_json(reviews.start_repair(workspace(), get_run(workspace(), run_id)))


@api.operation("POST /repairs/<id>/apply", named("AppliedRepair"), body="Confirmation")
def apply_repair(task_id: str) -> Json:
    """Write a repair into its config, and start a crawl."""
    crawl = reviews.apply_repair(workspace(), task_id, _confirmation())
    return {"crawl": crawl and _task_json(crawl)}


@api.operation("GET /runs/<id>/undo", named("Undo"))
def plan_undo(run_id: str) -> Json:
    """Show what undoing a run would change, and change nothing."""
    plan, confirmation = reviews.plan_undo(workspace(), get_run(workspace(), run_id))
    return plan.as_json() | {"confirmation": confirmation}


@api.operation("POST /runs/<id>/undo", named("Undo"), body="Confirmation")
def undo_run(run_id: str) -> Json:
    """Take back what a run changed."""
    confirmation = _confirmation()
    done = reviews.confirmed_undo(workspace(), get_run(workspace(), run_id), confirmation)
    return done.as_json() | {"confirmation": None}


@api.operation("POST /alerts/test", _TASK, status=202)
def test_alerts() -> Json:
    """Send a test message to each destination of alerts."""
    return _task_json(alerts.start_test(workspace()))


@api.operation("POST /deliveries", _TASK, status=202, body="SourceName")
def send_deliveries() -> Json:
    """Send the events that wait for a source's webhooks now."""
    return _task_json(alerts.start_delivery(workspace(), checked_body("SourceName")["source"]))


def _task_json(task: WebTask) -> Json:
    status = task.status
    return {
        "id": task.id,
        "kind": task.kind,
        "subject": task.subject,
        "status": status,
        "started_at": iso(task.started_at),
        "progress": task.progress if status == "running" else None,
        "error": task.error if status == "failed" else None,
        "result": _result_json(task) if status == "done" else None,
    }


def _result_json(task: WebTask) -> object:
    if task.kind == "test":
        return [{"destination": name, "error": error} for name, error in task.result.items()]
    if task.kind == "delivery":
        return [each.as_json() for each in task.result]
    return list(map(asdict, task.result)) if task.kind == "comparison" else task.result.as_json()


def _confirmation() -> str:
    return str(checked_body("Confirmation")["confirmation"])
