"""The API's operations on schedules."""

from bylgja.config.schedule.loader import load_timetable
from bylgja.model.errors import ConfigError, UsageError
from bylgja.model.schedules import Schedule
from bylgja.schedule.edits import remove_schedule
from bylgja.schedule.status import parse_start, statuses_of
from bylgja.web.api.operations import Json, api, check_against, checked_body, read_object
from bylgja.web.api.schemas import SCHEDULE_LIST, SCHEMAS, named
from bylgja.web.context import workspace
from bylgja.web.parameters import QueryValues, integer_parameter, parameters, text_parameter
from bylgja.web.schedules import (
    KEYS_BY_API_NAME,
    ScheduleKeys,
    api_name,
    broken_json,
    save_changes,
    save_new,
    schedule_json,
)
from bylgja.web.triggers import triggers

_COMING_RUNS = parameters(
    after=text_parameter("Give the runs after this time, not now.", parse_start),
    next_runs=integer_parameter("How many runs to give in `nextRuns`.", 1, 1000, 1),
)


@api.operation("GET /schedules", SCHEDULE_LIST, query=_COMING_RUNS)
def list_schedules(params: QueryValues) -> list[Json]:
    """List all schedules. Invalid ones come last."""
    timetable = load_timetable(workspace())
    valid = timetable.schedules
    broken = [broken_json(*each) for each in timetable.broken.items() if each[0] not in valid]
    is_file_read = any(each.file == workspace().schedule_file for each in valid.values())
    if timetable.errors and not (broken or is_file_read):
        raise ConfigError(timetable.errors)  # an unreadable file must not look empty
    found = statuses_of(workspace(), valid.values(), params["after"], params["next_runs"])
    return [*map(schedule_json, found), *broken]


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


def _schedule_reply(schedule: Schedule) -> Json:
    [status] = statuses_of(workspace(), [schedule])
    return schedule_json(status)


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
