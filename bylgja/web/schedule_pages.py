"""The page that lists schedules, its buttons, and the form that creates or edits a schedule."""

from collections.abc import Mapping, Sequence
from functools import cache
from zoneinfo import available_timezones

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import Conflict

from bylgja.config.catalog import heading, headings
from bylgja.config.schedule.keys import LIBRARY_KEYS, TARGET_KEYS
from bylgja.config.schedule.loader import load_timetable
from bylgja.crawl.endings import end_outside
from bylgja.health.report import system_health
from bylgja.model.causes import skipped
from bylgja.model.errors import UsageError
from bylgja.model.health import Check
from bylgja.model.runs import Run
from bylgja.model.schedules import Schedule
from bylgja.queue.broker import is_queueing
from bylgja.schedule.edits import WrittenSchedule, remove_schedule, set_enabled, written_schedule
from bylgja.schedule.status import statuses_of, when_in_words
from bylgja.store.store import open_store
from bylgja.web.context import workspace
from bylgja.web.errors import explain
from bylgja.web.schedule_form import (
    BLANK,
    KEYS_IN_FORM,
    changed_keys,
    fields_of,
    keys_from,
    split_names,
    typed_fields,
    written_fields,
)
from bylgja.web.schedules import save_changes, save_new
from bylgja.web.triggers import triggers

pages = Blueprint("schedules", __name__, url_prefix="/schedules")

_MOST_NAMED = 5


@pages.get("")
def listing() -> str:
    # Read this first, so that the page reloads once more if a run ends while it is being built.
    running = triggers().running()
    timetable = load_timetable(workspace())
    shown_with_schedule = [each for own in timetable.broken.values() for each in own]
    return render_template(
        "schedules.html",
        statuses=statuses_of(workspace(), timetable.schedules.values()),
        broken=timetable.broken,
        problems=[each for each in timetable.errors if each not in shown_with_schedule],
        running=running,
        cron_problem=_cron_problem(),
        when_in_words=when_in_words,
    )


@pages.route("/new", methods=["GET", "POST"])
def new() -> ResponseReturnValue:
    if request.method != "POST":
        return _form(BLANK)
    fields = typed_fields(request.form)
    try:
        schedule = save_new(workspace(), fields["name"], keys_from(fields))
    except (UsageError, Conflict) as error:
        status, message = explain(error)
        return _form(fields, error=message), status
    return _done(f"Created {schedule.name}: {when_in_words(schedule)}.")


@pages.route("/<name>/edit", methods=["GET", "POST"])
def edit(name: str) -> ResponseReturnValue:
    timetable = load_timetable(workspace())
    if name in timetable.broken:
        return _edit_broken(name, "\n".join(map(str, timetable.broken[name])))
    schedule = timetable.find(name)
    if request.method != "POST":
        return _form(fields_of(schedule), name)
    fields, first_shown = typed_fields(request.form), typed_fields(request.form, "was_")
    try:
        schedule = save_changes(workspace(), name, changed_keys(fields, first_shown))
    except UsageError as error:
        status, message = explain(error)
        return _form(fields, name, message, first_shown), status
    return _done(f"Saved {name}: {when_in_words(schedule)}.")


def _edit_broken(name: str, problems: str) -> ResponseReturnValue:
    """Write every field of the form, and remove the faulty keys that the form has no field for."""
    written = written_schedule(workspace(), name)
    dropped = [key for key in written.faulty_keys if key not in KEYS_IN_FORM]
    if request.method != "POST":
        return _form(written_fields(written), name, problems, broken=written, dropped=dropped)
    fields = typed_fields(request.form)
    try:
        keys = keys_from(fields) | dict.fromkeys(dropped)
        if written.path[0] != "schedules":
            keys |= dict.fromkeys((*TARGET_KEYS, *LIBRARY_KEYS))
        keys = dict.fromkeys(("at", "day")) | keys
        schedule = save_changes(workspace(), name, keys)
    except UsageError as error:
        status, message = explain(error)
        return _form(fields, name, message, broken=written, dropped=dropped), status
    return _done(f"Saved {name}: {when_in_words(schedule)}.")


@pages.post("/<name>/run")
def run(name: str) -> ResponseReturnValue:
    [status] = statuses_of(workspace(), [load_timetable(workspace()).find(name)])
    if not status.sources:
        return _done(f"{name} has nothing to crawl, so it was not started.", "warning")
    with open_store(workspace(), create=False) as store:
        holders = {
            source: store.locks.holder(source) or "another run"
            for source in status.sources
            if store.locks.is_held(source)
        }
    why = " ".join(
        f"{source} is being crawled by {holder}."
        for source, holder in list(holders.items())[:_MOST_NAMED]
    )
    waits = status.schedule.overlap == "wait" or is_queueing(workspace())
    if len(holders) == len(status.sources) and not waits:
        _record_skips(status.schedule, holders)
        return _done(f"{name} was skipped. {why}", "warning")
    triggers().start(workspace(), name)
    if holders:
        outcome = "waits for" if waits else "skips"
        return _done(f"Started {name}, but it {outcome} what is busy. {why}", "warning")
    return _done(f"Started {name}.")


def _record_skips(schedule: Schedule, holders: Mapping[str, str]) -> None:
    with open_store(workspace()) as store:
        for source, holder in holders.items():
            begun = Run.begin(schedule.run_request(source), heading(workspace(), source).vertical)
            detail = f"The source is being crawled by {holder}."
            end_outside(workspace(), store, skipped(begun, detail, "Run it when that has ended."))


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
    *,
    broken: WrittenSchedule | None = None,
    dropped: Sequence[str] = (),
) -> str:
    configs = headings(workspace())
    # Offer what the schedule names even if no config has it. Otherwise the browser would select
    # the first option, the library.
    kind, _, target = fields["target"].partition(":")
    verticals = {each.vertical for each in configs} | {target if kind == "vertical" else None}
    place = load_timetable(workspace()).paths.get(name, ()) if name else ("schedules",)
    place = broken.path if broken else place
    ticked = split_names(fields["sources"])
    named = (*ticked, target if kind == "source" else "", fields["workflow"])
    return render_template(
        "schedule_form.html",
        fields=fields,
        first_shown=first_shown or fields,
        name=name,
        error=error,
        broken=broken,
        dropped=dropped,
        sources=sorted({*(each.name for each in configs), *filter(None, named)}),
        ticked=ticked,
        verticals=sorted(filter(None, verticals)),
        zones=_zones(),
        # A schedule written in a config or under `verticals` always crawls that target.
        has_fixed_target=place[:1] != ("schedules",),
    )


@cache
def _zones() -> list[str]:
    return ["UTC", *sorted(name for name in available_timezones() if "/" in name)]
