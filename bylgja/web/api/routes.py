"""The API's operations. Each view's docstring is its summary in the OpenAPI description."""

from collections.abc import Iterable
from typing import Any

from bylgja.config.schedule.loader import load_timetable
from bylgja.data import runs
from bylgja.data.changes import change_as_json, list_changes
from bylgja.data.search import search
from bylgja.health.report import health
from bylgja.library import urls
from bylgja.model.errors import ConfigError, UsageError
from bylgja.model.schedules import Schedule
from bylgja.schedule.edits import remove_schedule
from bylgja.schedule.status import statuses_of
from bylgja.web.api.operations import Api, check_against, read_object
from bylgja.web.api.schemas import SCHEDULE_LIST, SCHEMAS, named, page_of
from bylgja.web.context import (
    QueryValues,
    address_with,
    must_be_public,
    page_from,
    query_of,
    window,
    workspace,
)
from bylgja.web.schedules import (
    KEYS_BY_API_NAME,
    ScheduleKeys,
    api_name,
    broken_json,
    save_changes,
    save_new,
    schedule_json,
    triggers,
)

Json = dict[str, Any]

_PAGING = ("limit", "offset")
_SEARCH = ("q", "destination", "service", "source", "vertical", "where", "since", "include_removed")

api = Api()


@api.operation("GET /schedules", SCHEDULE_LIST)
def list_schedules() -> list[Json]:
    """List all schedules. Invalid ones come last."""
    timetable = load_timetable(workspace())
    valid = timetable.schedules
    broken = [broken_json(*each) for each in timetable.broken.items() if each[0] not in valid]
    is_file_read = any(each.file == workspace().schedule_file for each in valid.values())
    if timetable.errors and not (broken or is_file_read):
        raise ConfigError(timetable.errors)  # an unreadable file must not look empty
    return [*map(schedule_json, statuses_of(workspace(), valid.values())), *broken]


@api.operation("POST /schedules", named("Schedule"), status=201, body="NewSchedule")
def create_schedule() -> Json:
    """Add a schedule to schedule.yaml."""
    body = _schedule_body("NewSchedule")
    return _schedule_reply(save_new(workspace(), body["name"], _keys_in(body)))


@api.operation("GET /schedules/<id>", named("Schedule"))
def get_schedule(name: str) -> Json:
    """Show a schedule. Its id is its name."""
    return _schedule_reply(load_timetable(workspace()).find(name))


@api.operation("PATCH /schedules/<id>", named("Schedule"), body="ScheduleChanges")
def change_schedule(name: str) -> Json:
    """Change some of a schedule's values. Null resets a value to its default."""
    body = _schedule_body("ScheduleChanges")
    if body.get("name", name) != name:
        raise UsageError(
            "name: is the schedule's id and cannot change. Add a new schedule, and delete this one."
        )
    return _schedule_reply(save_changes(workspace(), name, _keys_in(body)))


@api.operation("DELETE /schedules/<id>", None, status=204)
def delete_schedule(name: str) -> None:
    """Delete a schedule. Its runs and records are kept."""
    remove_schedule(workspace(), name)


@api.operation("POST /schedules/<id>/trigger", named("Triggered"), status=202)
def trigger_schedule(name: str) -> Json:
    """Start a schedule now, even if it is disabled, and respond without waiting for its runs."""
    triggers().start(workspace(), name)
    return {"id": name, "status": "started"}


@api.operation("PATCH /schedules/<id>/toggle", named("Schedule"), body="Toggle")
def toggle_schedule(name: str) -> Json:
    """Enable or disable a schedule."""
    return _schedule_reply(save_changes(workspace(), name, _keys_in(checked_body("Toggle"))))


@api.operation(
    "GET /records", page_of("Record"), query=(*_SEARCH, "as_of", "sort", "fields", *_PAGING)
)
def list_records(params: QueryValues) -> Json:
    """Search the records."""
    return _page(search(workspace(), query_of(params), **window(params)).records, params)


@api.operation(
    "GET /changes", page_of("Change"), query=("source", "key", "since", "after", "limit")
)
def list_events(params: QueryValues) -> Json:
    """List what was added, changed, removed or returned, oldest first."""
    filters = {name: params[name] for name in ("key", "since", "after")}
    found = list_changes(workspace(), params["source"], **filters, limit=params["limit"] + 1)
    events = list(map(change_as_json, found))
    items = events[: params["limit"]]
    following = address_with(after=items[-1]["id"]) if events != items else None
    return {"items": items, "next": following}


@api.operation("GET /runs", page_of("Run"), query=("source", "status", "since", *_PAGING))
def list_runs(params: QueryValues) -> Json:
    """List the runs, newest first."""
    filters = {name: params[name] for name in ("status", "since")}
    found = runs.list_runs(workspace(), params["source"], **filters, **window(params))
    return _page((run.as_json() for run in found), params)


@api.operation("GET /runs/<id>", named("Run"))
def get_run(run_id: str) -> Json:
    """Show a run. A prefix of its id is enough."""
    return runs.get_run(workspace(), run_id).as_json()


@api.operation("GET /health", page_of("Health"), query=("source", *_PAGING))
def list_health(params: QueryValues) -> Json:
    """List the health of each source, worst first."""
    found = health(workspace(), params["source"])[params["offset"] :]
    return _page((each.as_json() for each in found), params)


@api.operation("GET /urls", page_of("Url"), query=("tag", *_PAGING))
def list_urls(params: QueryValues) -> Json:
    """List the library's URLs, each with its route and last result."""
    found = urls.list_urls(workspace(), params["tag"], **window(params))
    return _page((each.as_json() for each in found), params)


@api.operation("POST /urls", named("AddedUrls"), body="NewUrls")
def add_urls() -> Json:
    """Add the valid URLs to the library and list the rest. It is an error if none is valid."""
    body = checked_body("NewUrls")
    tags = body.get("tags", ())
    result = urls.add_urls(workspace(), body["urls"], tags, public_only=must_be_public)
    if not (result.added or result.known):
        raise UsageError("\n".join(map(str, result.rejected)))
    rejected = [{"value": each.value, "message": each.message} for each in result.rejected]
    counts = {"added": result.added, "known": result.known, "repeated": result.repeated}
    return {**counts, "rejected": rejected}


@api.operation("DELETE /urls", named("ChangedUrls"), query=("url", "tag"))
def remove_urls(params: QueryValues) -> Json:
    """Remove URLs from the library, by address or by tag. Their records are kept."""
    return {"count": urls.remove_urls(workspace(), params["url"], params["tag"])}


@api.operation("POST /urls/tag", named("ChangedUrls"), body="UrlTags")
def tag_urls() -> Json:
    """Add tags to URLs."""
    return {"count": urls.tag_urls(workspace(), **checked_body("UrlTags"))}


@api.operation("POST /urls/untag", named("ChangedUrls"), body="UrlTags")
def untag_urls() -> Json:
    """Remove tags from URLs."""
    return {"count": urls.untag_urls(workspace(), **checked_body("UrlTags"))}


@api.operation("GET /openapi.json", {"type": "object"})
def describe() -> Json:
    """Describe this API."""
    return api.description()


def _page(found: Iterable[object], params: QueryValues) -> Json:
    page = page_from(found, params)
    return {"items": page.items, "next": page.next}


def _schedule_reply(schedule: Schedule) -> Json:
    [status] = statuses_of(workspace(), [schedule])
    return schedule_json(status)


def checked_body(schema: str) -> Json:
    body = read_object()
    check_against(body, SCHEMAS[schema])
    return body


def _schedule_body(schema: str) -> Json:
    """Read a schedule from the body, accepting the key names of schedule.yaml too."""
    body = read_object()
    for key in KEYS_BY_API_NAME.values():
        if key in body and (name := api_name(key)) != key:
            if name in body:
                raise UsageError(f"{key}: is another spelling of {name}. Send one of them.")
            body[name] = body.pop(key)
    check_against(body, SCHEMAS[schema])
    return body


def _keys_in(body: Json) -> ScheduleKeys:
    return {KEYS_BY_API_NAME[name]: body[name] for name in body if name in KEYS_BY_API_NAME}
