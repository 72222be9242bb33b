"""The page that lists schedules, its buttons, and the form that creates or edits a schedule."""

from collections.abc import Mapping
from functools import cache
from zoneinfo import available_timezones

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import Conflict

from bylgja.config.catalog import headings
from bylgja.config.schedule.loader import load_timetable
from bylgja.health.report import system_health
from bylgja.model.clock import format_duration, parse_duration
from bylgja.model.errors import UsageError
from bylgja.model.health import Check
from bylgja.model.schedules import Schedule
from bylgja.schedule.edits import remove_schedule, set_enabled
from bylgja.schedule.status import statuses_of, when_in_words
from bylgja.web.context import workspace
from bylgja.web.errors import explain
from bylgja.web.schedules import CUSTOM, ScheduleKeys, keys_of, save_changes, save_new, triggers

pages = Blueprint("schedules", __name__, url_prefix="/schedules")

_BLANK = {
    **dict.fromkeys(("name", "cron", "timezone", "target", "workflow", "tags", "incremental"), ""),
    "frequency": "daily",
    "time": "09:00",
    "minute": "0",
    "weekday": "mon",
    "monthday": "1",
    "every": "15m",
}

_LONGEST_VALUE = 4000
# For each choice of frequency: the keys that it needs, and the fields that hold them.
_WHEN = {
    "hourly": {"frequency": "frequency", "at": "minute"},
    "daily": {"frequency": "frequency", "at": "time"},
    "weekly": {"frequency": "frequency", "at": "time", "day": "weekday"},
    "monthly": {"frequency": "frequency", "at": "time", "day": "monthday"},
    CUSTOM: {"frequency": "frequency", "cron": "cron"},
    "every": {"every": "every"},
}


@pages.get("")
def listing() -> str:
    # Read this first, so that the page reloads once more if a run ends while it is being built.
    running = triggers().running()
    timetable = load_timetable(workspace())
    return render_template(
        "schedules.html",
        statuses=statuses_of(workspace(), timetable.schedules.values()),
        problems=timetable.errors,
        running=running,
        cron_problem=_cron_problem(),
        when_in_words=when_in_words,
    )


@pages.route("/new", methods=["GET", "POST"])
def new() -> ResponseReturnValue:
    if request.method != "POST":
        return _form(_BLANK)
    fields = _typed_fields(request.form)
    try:
        schedule = save_new(workspace(), fields["name"], _keys_from(fields))
    except (UsageError, Conflict) as error:
        status, message = explain(error)
        return _form(fields, error=message), status
    return _done(f"Created {schedule.name}: {when_in_words(schedule)}.")


@pages.route("/<name>/edit", methods=["GET", "POST"])
def edit(name: str) -> ResponseReturnValue:
    schedule = load_timetable(workspace()).find(name)
    if request.method != "POST":
        return _form(_fields_of(schedule), name)
    fields, first_shown = _typed_fields(request.form), _typed_fields(request.form, "was_")
    try:
        schedule = save_changes(workspace(), name, _changed_keys(fields, first_shown))
    except UsageError as error:
        status, message = explain(error)
        return _form(fields, name, message, first_shown), status
    return _done(f"Saved {name}: {when_in_words(schedule)}.")


@pages.post("/<name>/run")
def run(name: str) -> ResponseReturnValue:
    [status] = statuses_of(workspace(), [load_timetable(workspace()).find(name)])
    if not status.sources:
        return _done(f"{name} has nothing to crawl, so it was not started.", "warning")
    triggers().start(workspace(), name)
    return _done(f"Started {name}.")


@pages.post("/<name>/switch")
def switch(name: str) -> ResponseReturnValue:
    schedule = set_enabled(workspace(), name, request.form["enabled"] == "true")
    return _done(f"Switched {name} {'on' if schedule.enabled else 'off'}.")


@pages.post("/<name>/delete")
def delete(name: str) -> ResponseReturnValue:
    remove_schedule(workspace(), name)
    return _done(f"Deleted {name}. Its runs and records stay.")


def _cron_problem() -> Check | None:
    """Return the worst problem that may keep schedules from starting on time, if any."""
    checks = (each for each in system_health(workspace()) if each.check in ("cron", "watchdog"))
    return next((each for each in checks if each.state != "ok"), None)


def _done(message: str, tone: str = "message") -> ResponseReturnValue:
    flash(message, tone)
    return redirect(url_for(".listing"), 303)


def _form(
    fields: Mapping[str, str],
    name: str | None = None,
    error: str | None = None,
    first_shown: Mapping[str, str] | None = None,
) -> str:
    configs = headings(workspace())
    # Offer the schedule's vertical even if no config has it yet. Otherwise the browser would select
    # the first option, the library.
    kind, _, target = fields["target"].partition(":")
    verticals = {each.vertical for each in configs} | {target if kind == "vertical" else None}
    place = load_timetable(workspace()).paths.get(name, ()) if name else ("schedules",)
    return render_template(
        "schedule_form.html",
        fields=fields,
        first_shown=first_shown or fields,
        name=name,
        error=error,
        sources=[each.name for each in configs],
        several=target if kind == "source" and "," in target else None,
        verticals=sorted(filter(None, verticals)),
        zones=_zones(),
        # A schedule written in a config or under `verticals` always crawls that target.
        has_fixed_target=place[:1] != ("schedules",),
    )


@cache
def _zones() -> list[str]:
    return ["UTC", *sorted(name for name in available_timezones() if "/" in name)]


def _fields_of(schedule: Schedule) -> dict[str, str]:
    """Return the form's fields for an existing schedule."""
    keys = keys_of(schedule)
    keys["source"] = ", ".join(schedule.sources)
    frequency = keys["frequency"] or "every"
    when = {field: str(keys[key]) for key, field in _WHEN[frequency].items()}
    if frequency == "hourly":
        when["minute"] = keys["at"][-2:]
    elif frequency == "every" and parse_duration(format_duration(keys["every"])) == keys["every"]:
        when["every"] = format_duration(keys["every"])
    target = next((f"{key}:{keys[key]}" for key in ("source", "vertical") if keys[key]), "")
    return {
        **_BLANK,
        **when,
        "name": schedule.name,
        "frequency": frequency,
        "timezone": schedule.timezone,
        "target": target,
        "workflow": keys["workflow"] or "",
        "tags": ", ".join(keys["tags"]),
        "incremental": "on" if schedule.incremental else "",
    }


def _typed_fields(form: Mapping[str, str], prefix: str = "") -> dict[str, str]:
    return {field: form.get(prefix + field, "").strip() for field in _BLANK}


def _changed_keys(fields: Mapping[str, str], first_shown: Mapping[str, str]) -> ScheduleKeys:
    """Return only the keys that the user changed, so that edits made elsewhere are kept."""
    before = _keys_from(first_shown)
    return dict(pair for pair in _keys_from(fields).items() if pair not in before.items())


def _keys_from(fields: Mapping[str, str]) -> ScheduleKeys:
    """Convert the form to schedule.yaml keys, ignoring fields that the form has hidden."""
    for field, text in fields.items():
        if len(text) > _LONGEST_VALUE or "\0" in text:
            raise UsageError(f"{field}: must be up to {_LONGEST_VALUE:,} plain characters.")
    if fields["frequency"] not in _WHEN:
        raise UsageError(f"frequency: must be one of {', '.join(_WHEN)}.")
    needed = _WHEN[fields["frequency"]]
    if blank := [field for field in needed.values() if not fields[field]]:
        raise UsageError(f"{blank[0]}: is empty, and this frequency needs it. Fill it in.")
    when = {key: fields[field] for key, field in needed.items()}
    how = {"timezone": fields["timezone"] or None, "incremental": bool(fields["incremental"])}
    return _target(fields) | when | how


def _target(fields: Mapping[str, str]) -> ScheduleKeys:
    keys: ScheduleKeys = {"source": None, "vertical": None, "tags": [], "workflow": None}
    kind, _, name = fields["target"].partition(":")
    if kind == "source" and "," in name:
        return keys | {kind: [each.strip() for each in name.split(",")]}
    if kind in ("source", "vertical"):
        return keys | {kind: name}
    if kind:
        raise UsageError("target: must be the URL library, a source or a vertical.")
    tags = [tag.strip() for tag in fields["tags"].split(",") if tag.strip()]
    return keys | {"tags": tags, "workflow": fields["workflow"] or None}
