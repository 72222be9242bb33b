"""The list of schedules, its buttons, and the form for a new or a changed one."""

from collections.abc import Mapping
from functools import cache
from zoneinfo import available_timezones

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import Conflict

from bylgja.config.catalog import headings
from bylgja.config.schedule.loader import load_timetable
from bylgja.health.report import system_health
from bylgja.model.errors import UsageError
from bylgja.model.health import Check
from bylgja.schedule.edits import remove_schedule, set_enabled
from bylgja.schedule.status import standings
from bylgja.schedule.words import when_in_words
from bylgja.web import schedule_saving
from bylgja.web.context import workspace
from bylgja.web.errors import explain
from bylgja.web.pages.schedule_form import BLANK, changed_keys, fields_of, keys_from, typed_fields
from bylgja.web.triggers import triggers

pages = Blueprint("schedules", __name__, url_prefix="/schedules")


@pages.get("")
def listing() -> str:
    running = triggers().running()  # first: a run that ends meanwhile gets one more reload
    timetable = load_timetable(workspace())
    return render_template(
        "schedules.html",
        standings=standings(workspace(), timetable.schedules.values()),
        problems=timetable.errors,
        running=running,
        cron_fault=_cron_fault(),
        when_in_words=when_in_words,
    )


@pages.route("/new", methods=["GET", "POST"])
def new() -> ResponseReturnValue:
    if request.method != "POST":
        return _form(BLANK)
    fields = typed_fields(request.form)
    try:
        keys = keys_from(fields)
        schedule = schedule_saving.create(workspace(), fields["name"], keys)
    except (UsageError, Conflict) as error:
        status, message = explain(error)
        return _form(fields, error=message), status
    return _done(f"Created {schedule.name}: {when_in_words(schedule)}.")


@pages.route("/<name>/edit", methods=["GET", "POST"])
def edit(name: str) -> ResponseReturnValue:
    schedule = load_timetable(workspace()).find(name)
    if request.method != "POST":
        return _form(fields_of(schedule), name)
    fields, first_shown = typed_fields(request.form), typed_fields(request.form, "was_")
    try:
        schedule = schedule_saving.update(workspace(), name, changed_keys(fields, first_shown))
    except UsageError as error:
        status, message = explain(error)
        return _form(fields, name, message, first_shown), status
    return _done(f"Saved {name}: {when_in_words(schedule)}.")


@pages.post("/<name>/run")
def run(name: str) -> ResponseReturnValue:
    [standing] = standings(workspace(), [load_timetable(workspace()).find(name)])
    if not standing.sources:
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


def _cron_fault() -> Check | None:
    """The worst reason why schedules may not start on time."""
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
    # One that no config has yet is offered too, or the browser would choose the library for it.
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
        verticals=sorted(filter(None, verticals)),
        zones=_zones(),
        # In a config or under `verticals`, its place says what it crawls.
        has_fixed_target=place[:1] != ("schedules",),
    )


@cache
def _zones() -> list[str]:
    return ["UTC", *sorted(name for name in available_timezones() if "/" in name)]
