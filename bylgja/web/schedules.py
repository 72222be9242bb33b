"""Converts and saves schedules, for both the API and the dashboard.

The API spells a schedule's keys in camel case, and schedule.yaml spells them in snake case.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from werkzeug.exceptions import Conflict

from bylgja.config.schedule.loader import Timetable, load_timetable
from bylgja.config.schedule.times import WEEKDAYS, day_fields, parse_cron, time_fields
from bylgja.config.schema import shipped_schema
from bylgja.config.workspace import Workspace
from bylgja.fetch.hosts import is_public
from bylgja.model import clock
from bylgja.model.errors import ConfigError, Problem, UsageError
from bylgja.model.schedules import Cron, Schedule
from bylgja.model.urls import host_of, is_web, resolve, without_fragment
from bylgja.schedule.edits import add_schedule, change_schedule
from bylgja.schedule.events import PUBLIC_ONLY
from bylgja.schedule.status import ScheduleStatus
from bylgja.web.context import must_be_public

ScheduleKeys = dict[str, Any]

CUSTOM = "custom"  # the frequency of a schedule that is written as a cron expression

_OWN_NAMES = {"enabled": "isEnabled", "tags": "tagFilters", "workflow": "workflowId"}


def api_name(key: str) -> str:
    first, *rest = key.split("_")
    return _OWN_NAMES.get(key) or first + "".join(map(str.title, rest))


KEYS_BY_API_NAME = {
    api_name(key): key for key in shipped_schema("schedule")["$defs"]["schedule"]["properties"]
}


def schedule_json(status: ScheduleStatus) -> dict[str, Any]:
    schedule = status.schedule
    listed: ScheduleKeys = status.as_json()
    return {
        "id": schedule.name,
        "name": schedule.name,
        **{api_name(key): value for key, value in keys_of(schedule).items()},
        "hasPingUrl": schedule.ping_url is not None,
        "description": listed["description"],
        "sources": listed["sources"],
        "nextRunAt": next(iter(listed["next_runs"]), None),
        "nextRuns": listed["next_runs"],
        "lastRunAt": listed["last_run_at"],
        "lastStatus": listed["last_status"],
        "retryAt": clock.iso(status.retry_at) if status.retry_at else None,
        "waiting": listed["waiting"],
        "waitingSince": listed["waiting_since"],
        "skipped": [{"source": run.source, "detail": run.detail} for run in status.skips],
        "overdueSince": listed["overdue_since"],
        "warnings": listed["warnings"],
    }


def broken_json(name: str, problems: Iterable[Problem]) -> dict[str, Any]:
    """Describe an invalid schedule. It has the usual listing keys, so clients can still show it."""
    return {
        "id": name,
        "name": name,
        **dict.fromkeys(("frequency", "cron", "timezone", "workflowId", "nextRunAt")),
        "isEnabled": False,
        "tagFilters": [],
        "problems": list(map(str, problems)),
    }


def keys_of(schedule: Schedule) -> ScheduleKeys:
    """Return every key with its effective value, except `ping_url`, which is a secret."""
    return {
        **_when(schedule),
        "timezone": schedule.timezone,
        "enabled": schedule.enabled,
        "source": schedule.source,
        "vertical": schedule.vertical,
        "tags": list(schedule.tags),
        "workflow": schedule.workflow,
        "incremental": schedule.incremental,
        "max_age_days": _plain(schedule.max_age_days),
        "max_items": schedule.max_items,
        "timeout": _plain(schedule.timeout_seconds),
        "priority": schedule.priority,
        "overlap": schedule.overlap,
        "catch_up": schedule.catch_up,
        # The default differs between local runs and workers, so an unset value is shown as null.
        "retries": schedule.retries if schedule.retries == schedule.worker_retries else None,
        "retry_delay": _plain(schedule.retry_delay_seconds),
        "jitter": _plain(schedule.jitter_seconds),
    }


def keys_to_write(sent: Mapping[str, Any], now: Schedule | None = None) -> ScheduleKeys:
    """Return the keys to write so that the schedule matches `sent`. None removes a key.

    Values that are already in effect are left out. A client can therefore send back everything it
    received with one value changed, and `defaults` keep applying to the rest.
    """
    current = keys_of(now) if now else {}
    keys = {
        key: value for key, value in sent.items() if key not in current or value != current[key]
    }
    if keys.get("tags") == []:
        keys["tags"] = None
    if keys.get("frequency") == CUSTOM:
        keys |= {"frequency": None, "cron": keys.get("cron") or current.get("cron")}
        if not keys["cron"]:
            raise UsageError('cron: a custom frequency needs an expression, such as "0 3 * * 1-6".')
    elif (frequency := sent.get("frequency")) and frequency != CUSTOM:
        if sent.get("cron") and (same := _as_frequency(frequency, sent["cron"], keys)):
            return keys | same if keys.keys() & {"frequency", "cron"} else keys
        if keys.get("frequency") and keys.get("cron"):
            raise UsageError(
                f"cron: {keys['cron']!r} does not say the same as the frequency {frequency} and "
                f'its `at` and `day`. Send one of the two, or the frequency "{CUSTOM}".'
            )
        if keys.get("frequency") and current.get("at"):
            return _time_under_frequency(current, frequency) | keys
    return keys


def _when(schedule: Schedule) -> ScheduleKeys:
    timing, frequency = schedule.timing, schedule.frequency
    unset = dict.fromkeys(("frequency", "at", "day", "cron", "every"))
    if not isinstance(timing, Cron):
        return unset | {"every": _plain(timing)}
    named = _at_and_day(frequency, timing) if frequency else {}
    return unset | named | {"frequency": frequency or CUSTOM, "cron": timing.text}


def _at_and_day(frequency: str, timing: Cron) -> ScheduleKeys:
    days = {"weekly": WEEKDAYS[timing.weekdays[0]], "monthly": timing.days[0]}
    return {"at": f"{timing.hours[0]:02}:{timing.minutes[0]:02}", "day": days.get(frequency)}


def _as_frequency(frequency: str, cron: str, changes: ScheduleKeys) -> ScheduleKeys | None:
    """Return the keys that express `cron` as this frequency, or None if there are none.

    The result is also None if an `at` or `day` in `changes` contradicts the expression.
    """
    try:
        timing = parse_cron(cron)
    except ValueError as error:
        raise UsageError(f"cron: {error}") from None
    keys = _at_and_day(frequency, timing)
    at, day = (keys[key] if changes.get(key) is None else changes[key] for key in ("at", "day"))
    try:
        minute_and_hour = time_fields(frequency, str(at))
        days = day_fields(frequency, None if day is None else str(day))
    except ValueError:
        return None
    return keys | {"cron": None} if parse_cron(f"{minute_and_hour} {days}") == timing else None


def _time_under_frequency(current: ScheduleKeys, frequency: str) -> ScheduleKeys:
    """Keep the time of day when the frequency changes. To or from hourly, keep only the minute."""
    if "hourly" in (frequency, current["frequency"]):
        return {"day": None, "at": f"00:{current['at'][-2:]}"}
    return {"day": None}


def _plain(number: float) -> float:
    return int(number) if number == int(number) else number


def save_new(workspace: Workspace, name: str, sent: ScheduleKeys) -> Schedule:
    """Add a schedule. Raises Conflict if the name is taken, or UsageError if it is invalid."""
    if not (name := name.strip()):
        raise UsageError("name: is empty. Give the schedule a name.")
    sent = _with_safe_ping_url(sent, None)
    try:
        with _new_problems_as_usage_errors(load_timetable(workspace)):
            return add_schedule(workspace, name, keys_to_write(sent))
    except UsageError:
        if name in load_timetable(workspace).paths:
            raise Conflict(f"There is a schedule {name!r} already. Choose another name.") from None
        raise


def save_changes(workspace: Workspace, name: str, sent: ScheduleKeys) -> Schedule:
    """Change a schedule. This also works on an invalid one, so that it can be fixed."""
    before = load_timetable(workspace)
    now = None if name in before.broken else before.find(name)
    sent = _with_safe_ping_url(sent, now)
    if not (keys := keys_to_write(sent, now)):
        return before.find(name)
    with _new_problems_as_usage_errors(before):
        return change_schedule(workspace, name, keys)


def _with_safe_ping_url(sent: ScheduleKeys, now: Schedule | None) -> ScheduleKeys:
    """Mark a new `ping_url` so that no ping to it reaches a private address.

    Refuse one that names such an address, or holds a `${NAME}`. With a variable, anyone with the
    API key could read all of `.env`, by having a ping send its values to a host of their choice.
    """
    url = sent.get("ping_url") or ""
    if not url or (now and now.ping_url == url):
        return sent
    if "${" in url:
        raise UsageError(
            "pingUrl: a ${NAME} cannot be set over HTTP. Send the URL itself, or write the "
            "variable into the schedule's file."
        )
    address = resolve(url) or ""
    if is_web(address) and not must_be_public(address):
        return sent
    if is_web(address) and not is_public(host_of(address)):
        raise UsageError(
            "pingUrl: is a private address. Write it into the schedule's file, or start "
            "`bylgja web --allow-private`."
        )
    return sent | {"ping_url": without_fragment(url) + PUBLIC_ONLY}


@contextmanager
def _new_problems_as_usage_errors(before: Timetable) -> Iterator[None]:
    """Report problems that the file did not have before as errors in the request.

    Line numbers are dropped, because the edit was never saved.
    """
    try:
        yield
    except ConfigError as error:
        known = {problem.message for problem in before.errors}
        if new := [problem for problem in error.problems if problem.message not in known]:
            lines = (f"{each.where.split(': ', 1)[-1]}: {each.message}" for each in new)
            raise UsageError("\n".join(lines)) from None
        raise
