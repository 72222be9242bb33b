"""The JSON Schemas of the API's requests and responses."""

from typing import Any, get_args

from bylgja.config.schema import shipped_schema
from bylgja.model.alerts import AlertKind
from bylgja.model.health import State
from bylgja.model.library import UrlOutcome
from bylgja.model.records import ChangeKind
from bylgja.model.runs import Cause, Mode, Status, Stop
from bylgja.web.actions.drafts import FREQUENCIES
from bylgja.web.actions.tasks import TaskKind, TaskStatus
from bylgja.web.schedules import CUSTOM, KEYS_BY_API_NAME

Schema = dict[str, Any]

_MOST_URLS = 10_000
_TEXT: Schema = {"type": "string"}
_TIME: Schema = {"type": "string", "format": "date-time"}
_COUNT: Schema = {"type": "integer"}
_NUMBER: Schema = {"type": "number"}
_BOOLEAN: Schema = {"type": "boolean"}
_NULL: Schema = {"type": "null"}
_TEXTS: Schema = {"type": "array", "items": _TEXT}
_TAGS: Schema = {**_TEXTS, "maxItems": 200}
_URLS: Schema = {**_TEXTS, "minItems": 1, "maxItems": _MOST_URLS}
_SHARES: Schema = {"type": "object", "additionalProperties": _NUMBER}


def named(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def page_of(*names: str, warns: bool = False) -> Schema:
    """Return the schema of a page whose items have one of the named schemas."""
    item = {"anyOf": list(map(named, names))} if names[1:] else named(names[0])
    following = {**_or_null(_TEXT), "description": "The path of the next page; null on the last."}
    warnings = {**_TEXTS, "description": "On an empty page, the nested fields that no record has."}
    keys = {"items": _list(item), "next": following}
    return _closed_object(keys | {"warnings": warnings} if warns else keys, *keys)


def _object(**properties: Schema) -> Schema:
    return _closed_object(properties, *properties)


def _closed_object(properties: dict[str, Schema], *required: str) -> Schema:
    closed = {"type": "object", "additionalProperties": False}
    return {**closed, "properties": properties, "required": list(required)}


def _list(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def _one_of(words: object) -> Schema:
    return {"enum": list(get_args(words))}


def _or_null(schema: Schema) -> Schema:
    if "enum" in schema:
        return {**schema, "enum": [*schema["enum"], None]}
    types = [schema["type"]] if isinstance(schema["type"], str) else schema["type"]
    return {**schema, "type": [*types, "null"]}


def _schedule_settings() -> dict[str, Schema]:
    """Return the schemas of schedule.yaml's keys, also allowing null, which removes a key."""
    rules = shipped_schema("schedule")["$defs"]["schedule"]["properties"]
    settings = {name: rules[key] for name, key in KEYS_BY_API_NAME.items()}
    settings["frequency"] = {**rules["frequency"], "enum": [*rules["frequency"]["enum"], CUSTOM]}
    settings["tagFilters"] = {**_TAGS, "description": rules["tags"]["description"]}
    return {name: _or_null(rule) for name, rule in settings.items()} | {"isEnabled": _BOOLEAN}


_SETTINGS = {"name": {**_TEXT, "maxLength": 120}, **_schedule_settings()}
_STATE = {
    name: {**schema, "readOnly": True}
    for name, schema in {
        "id": _TEXT,
        "hasPingUrl": _BOOLEAN,
        "description": _TEXT,
        "sources": _TEXTS,
        "nextRunAt": _or_null(_TIME),
        "nextRuns": _list(_TIME),
        "lastRunAt": _or_null(_TIME),
        "lastStatus": _or_null(_one_of(Status)),
        "retryAt": _or_null(_TIME),
        "waiting": _TEXTS,
        "waitingSince": _or_null(_TIME),
        "skipped": _list(_object(source=_TEXT, detail=_or_null(_TEXT))),
        "overdueSince": _or_null(_TIME),
        "warnings": _TEXTS,
    }.items()
}
_RECORD_COUNTS = (
    "processed",
    "added",
    "updated",
    "changed",
    "skipped",
    "removed",
    "held",
    "filtered",
)
_CHANGE = {
    "id": _COUNT,
    "at": _TIME,
    **dict.fromkeys(("run_id", "source", "key", "url"), _TEXT),
    "kind": _one_of(ChangeKind),
    "fields": {"type": "object", "additionalProperties": _object(old={}, new={})},
}
_TEXTS_BY_NAME: Schema = {"type": "object", "additionalProperties": _TEXT}
_FIELD_NAMES: Schema = {**_TEXTS, "maxItems": 1000}
_REVERSALS = _list(_object(key=_TEXT, url=_TEXT, field=_or_null(_TEXT), before={}, current={}))
_UNDO_COUNTS = ("restored", "brought_back", "removed", "left_alone", "already_undone")
_TASK_RESULTS = (
    *map(named, ("Draft", "Repair", "Run")),
    _list(named("Delivery")),
    _list(_object(destination=_TEXT, error=_or_null(_TEXT))),
    _NULL,
)
_CRAWL = {"anyOf": [named("Task"), _NULL], "description": "Null if too many tasks are running."}

SCHEMAS: dict[str, Schema] = {
    "Error": _object(error=_object(status=_COUNT, message=_TEXT)),
    "Schedule": _object(
        **{name: rule for name, rule in _SETTINGS.items() if not rule.get("writeOnly")}, **_STATE
    ),
    "BrokenSchedule": _object(
        **dict.fromkeys(("id", "name"), _TEXT),
        **dict.fromkeys(("frequency", "cron", "timezone", "workflowId", "nextRunAt"), _NULL),
        isEnabled={"const": False},
        tagFilters={"const": []},
        problems={**_TEXTS, "description": "The errors that keep the schedule from running."},
    ),
    "NewSchedule": _closed_object(_SETTINGS | _STATE, "name"),
    "ScheduleChanges": _closed_object(_SETTINGS | _STATE),
    "Toggle": _object(isEnabled=_BOOLEAN),
    "Triggered": _object(id=_TEXT, status={"const": "started"}),
    "Record": {
        "type": "object",
        "description": "The source's fields, followed by these. `fields` selects from both.",
        "properties": {
            **dict.fromkeys(("_source", "_key", "_url"), _TEXT),
            "_vertical": _or_null(_TEXT),
            **dict.fromkeys(("_first_seen_at", "_changed_at"), _TIME),
            **dict.fromkeys(("_crawled_at", "_removed_at"), _or_null(_TIME)),
            **dict.fromkeys(("_sources", "_urls"), _TEXTS | {"description": "With `merge_by`."}),
        },
    },
    "RecordHistory": _object(
        record=named("Record"), changes=_list(named("Change")), has_more=_BOOLEAN
    ),
    "Change": _closed_object({**_CHANGE, "record": named("Record")}, *_CHANGE),
    "Source": _object(
        source=_TEXT,
        **dict.fromkeys(("name", "description", "vertical"), _or_null(_TEXT)),
        **dict.fromkeys(("enabled", "has_config"), _BOOLEAN),
        **dict.fromkeys(("routes", "fields"), _TEXTS),
        records=_COUNT,
        types=_TEXTS_BY_NAME,
    ),
    "Stats": _object(
        source=_TEXT,
        **dict.fromkeys(("vertical", "suggested_interval"), _or_null(_TEXT)),
        **dict.fromkeys(("records", "removed"), _COUNT),
        coverage=_SHARES,
        last_run={"anyOf": [named("Run"), _NULL]},
        last_success_at=_or_null(_TIME),
        change_rate=_or_null(_NUMBER),
    ),
    "Run": _object(
        run_id=_TEXT,
        source=_TEXT,
        mode=_one_of(Mode),
        **dict.fromkeys(("vertical", "schedule", "detail", "next_step"), _or_null(_TEXT)),
        started_at=_TIME,
        finished_at=_or_null(_TIME),
        duration_seconds=_or_null(_NUMBER),
        status=_one_of(Status),
        stopped_by=_or_null(_one_of(Stop)),
        cause=_or_null(_one_of(Cause)),
        complete=_BOOLEAN,
        requests=_COUNT,
        **{f"records_{name}": _COUNT for name in _RECORD_COUNTS},
        coverage=_SHARES,
        uniform_fields=_TEXTS,
        suspects=_list(named("Suspect")),
        errors=_list(_object(url=_or_null(_TEXT), kind=_TEXT, message=_TEXT)),
        error_count=_COUNT,
        warnings=_TEXTS,
        max_items=_or_null(_COUNT),
        timeout_seconds=_NUMBER,
        accepted=_BOOLEAN,
    ),
    "Suspect": {
        "description": "The records that were held for one kind of wrong value in one field.",
        **_object(
            field=_TEXT,
            kind=_TEXT,
            count=_COUNT,
            examples=_list(_object(url=_TEXT, stored={}, read={})),
        ),
    },
    "Health": _object(
        source=_TEXT,
        state=_one_of(State),
        cause=_or_null(_one_of(Cause)),
        **dict.fromkeys(("detail", "next_step"), _or_null(_TEXT)),
        **dict.fromkeys(("last_success_at", "next_run_at"), _or_null(_TIME)),
    ),
    "Check": _object(check=_TEXT, state=_one_of(State), detail=_TEXT, next_step=_or_null(_TEXT)),
    "Summary": _object(
        since=_TIME,
        **dict.fromkeys(("broken", "warnings"), _list(named("Health"))),
        machine=_list(named("Check")),
        sources=_list(_object(source=_TEXT, added=_COUNT, changed=_COUNT, removed=_COUNT)),
        moves=_list(named("Move")),
    ),
    "Move": _object(
        **dict.fromkeys(("source", "key", "name", "url", "field"), _TEXT),
        old={},
        new={},
        percent=_NUMBER,
    ),
    "Tag": _object(tag=_TEXT, urls=_COUNT),
    "Url": _object(
        url=_TEXT,
        tags=_TEXTS,
        meta={"type": "object"},
        added_at=_TIME,
        route_enabled=_or_null(_BOOLEAN),
        last_result=_or_null(_one_of(UrlOutcome)),
        last_crawled_at=_or_null(_TIME),
        **dict.fromkeys(("route", "last_message", "last_run_id", "last_source"), _or_null(_TEXT)),
    ),
    "NewUrls": _closed_object({"urls": _URLS, "tags": _TAGS}, "urls"),
    "AddedUrls": _object(
        **dict.fromkeys(("added", "known", "repeated"), _COUNT),
        rejected=_list(_object(value=_TEXT, message=_TEXT)),
    ),
    "UrlTags": _object(urls=_URLS, tags=_TAGS),
    "ChangedUrls": _object(count=_COUNT),
    "Task": _object(
        **dict.fromkeys(("id", "subject"), _TEXT),
        kind=_one_of(TaskKind),
        status=_one_of(TaskStatus),
        started_at=_TIME,
        **dict.fromkeys(("progress", "error"), _or_null(_TEXT)),
        result={"anyOf": list(_TASK_RESULTS)},
    ),
    "NewDraft": _closed_object(
        {
            "url": _TEXT,
            "examples": _TEXTS_BY_NAME,
            "kind": {"enum": ["page", "listing"]},
            "browser": _BOOLEAN,
        },
        "url",
    ),
    "Draft": _object(
        name=_TEXT,
        config={"type": "object"},
        fields=_TEXTS,
        records=_list(_object(url=_TEXT, values={"type": "object"}, problem=_or_null(_TEXT))),
        doubts=_list(_object(part=_TEXT, reason=_TEXT)),
        notes=_TEXTS,
    ),
    "Corrections": _object(values={**_TEXTS_BY_NAME, "minProperties": 1}),
    "SourceChoices": _closed_object(
        {
            "name": _TEXT,
            "frequency": {"enum": list(FREQUENCIES)},
            "rename": _TEXTS_BY_NAME,
            **dict.fromkeys(("drop", "watch"), _FIELD_NAMES),
            **dict.fromkeys(("watch_added", "watch_removed"), _BOOLEAN),
        }
    ),
    "SavedSource": _object(source=_TEXT, config={"type": "object"}, crawl=_CRAWL),
    "Review": _object(
        run=named("Run"),
        values=_list(_object(url=_TEXT, field=_TEXT, stored={}, read={}, reason=_TEXT)),
        **dict.fromkeys(("values_error", "later_run_id"), _or_null(_TEXT)),
        records_stored=_COUNT,
        **dict.fromkeys(("can_accept", "can_repair"), _BOOLEAN),
        confirmation=_TEXT,
    ),
    "Confirmation": _object(confirmation=_TEXT),
    "Repair": _object(
        **dict.fromkeys(("source", "diff", "confirmation"), _TEXT),
        proposals=_list(_object(where=_TEXT, reproduced=_COUNT, sampled=_COUNT)),
        unresolved=_list(_object(where=_TEXT, reason=_TEXT)),
        notes=_TEXTS,
        **dict.fromkeys(("disproof", "refusal"), _or_null(_TEXT)),
        **dict.fromkeys(("is_proven", "can_apply"), _BOOLEAN),
        **dict.fromkeys(("records_stored", "records_held"), _COUNT),
    ),
    "AppliedRepair": _object(crawl=_CRAWL),
    "Undo": _object(
        **dict.fromkeys(("undone_run_id", "source"), _TEXT),
        run={"anyOf": [named("Run"), _NULL]},
        dry_run=_BOOLEAN,
        **dict.fromkeys(("records", "values_restored"), _COUNT),
        **{f"records_{name}": _COUNT for name in _UNDO_COUNTS},
        **dict.fromkeys(("reversed", "left_alone"), _REVERSALS),
        confirmation=_or_null(_TEXT),
    ),
    "Alert": _object(
        **dict.fromkeys(("id", "failed_attempts"), _COUNT),
        at=_TIME,
        kind=_one_of(AlertKind),
        **dict.fromkeys(("sources", "to"), _TEXTS),
        **dict.fromkeys(("title", "body"), _TEXT),
        delivered_at=_or_null(_TIME),
        last_error=_or_null(_TEXT),
    ),
    "Delivery": _object(
        **dict.fromkeys(("source", "destination"), _TEXT),
        state=_one_of(State),
        cursor=_or_null(_COUNT),
        **dict.fromkeys(("waiting", "failures"), _COUNT),
        **dict.fromkeys(("delivered_at", "failing_since", "retry_at"), _or_null(_TIME)),
        error=_or_null(_TEXT),
    ),
    "SourceName": _object(source=_TEXT),
}
SCHEDULE_LIST = _list({"oneOf": [named("Schedule"), named("BrokenSchedule")]})
