"""A schedule in the API's spelling, and the way back to the keys of schedule.yaml."""

from collections.abc import Mapping
from typing import Any

from bylgja.actions.schedule_list import Standing
from bylgja.config.schedule_cron import parse_cron
from bylgja.config.schedule_settings import schedule_schema
from bylgja.config.schedule_times import day_fields, time_fields
from bylgja.model.errors import UsageError
from bylgja.model.schedules import Cron, Schedule

Keys = dict[str, Any]

CUSTOM = "custom"  # the frequency of a schedule that is written as a cron expression
WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")

_OWN_NAMES = {"enabled": "isEnabled", "tags": "tagFilters", "workflow": "workflowId"}


def api_name(key: str) -> str:
    first, *rest = key.split("_")
    return _OWN_NAMES.get(key) or first + "".join(map(str.title, rest))


KEYS_BY_API_NAME = {
    api_name(key): key for key in schedule_schema()["$defs"]["schedule"]["properties"]
}


def schedule_json(standing: Standing) -> dict[str, Any]:
    schedule = standing.schedule
    listed: Keys = standing.as_json()
    return {
        "id": schedule.name,
        "name": schedule.name,
        **{api_name(key): value for key, value in keys_of(schedule).items()},
        "hasPingUrl": schedule.ping_url is not None,
        "description": listed["description"],
        "sources": listed["sources"],
        "nextRunAt": next(iter(listed["next_runs"]), None),
        "lastRunAt": listed["last_run_at"],
        "lastStatus": listed["last_status"],
        "overdueSince": listed["overdue_since"],
    }


def keys_of(schedule: Schedule) -> Keys:
    """Every key with the value in force, but for `ping_url`, which is a secret."""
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
        "retries": schedule.retries,
        "retry_delay": _plain(schedule.retry_delay_seconds),
        "jitter": _plain(schedule.jitter_seconds),
    }


def keys_to_write(sent: Mapping[str, Any], now: Schedule | None = None) -> Keys:
    """What must be set, or with None removed, for a schedule to be as `sent` says.

    Values that are in force already are left out. So a client can send back all that it was given,
    with one value changed, and `defaults` go on applying to the rest.
    """
    in_force = keys_of(now) if now else {}
    keys = {
        key: value for key, value in sent.items() if key not in in_force or value != in_force[key]
    }
    if keys.get("tags") == []:
        keys["tags"] = None
    if keys.get("frequency") == CUSTOM:
        keys |= {"frequency": None, "cron": keys.get("cron") or in_force.get("cron")}
        if not keys["cron"]:
            raise UsageError('cron: a custom frequency needs an expression, such as "0 3 * * 1-6".')
    elif keys.get("frequency"):
        if now and now.frequency:
            keys = _what_no_longer_fits(keys["frequency"]) | keys
        if keys.get("cron") and _says_the_same(in_force | keys):
            keys["cron"] = None
    return keys


def _when(schedule: Schedule) -> Keys:
    timing, frequency = schedule.timing, schedule.frequency
    unset = dict.fromkeys(("frequency", "at", "day", "cron", "every"))
    if not isinstance(timing, Cron):
        return unset | {"every": _plain(timing)}
    if frequency is None:
        return unset | {"frequency": CUSTOM, "cron": timing.text}
    days = {"weekly": WEEKDAYS[timing.weekdays[0]], "monthly": timing.days[0]}
    at = f"{timing.hours[0]:02}:{timing.minutes[0]:02}"
    return unset | {
        "frequency": frequency,
        "at": at,
        "day": days.get(frequency),
        "cron": timing.text,
    }


def _what_no_longer_fits(frequency: str) -> Keys:
    return {"day": None, "at": None} if frequency == "hourly" else {"day": None}


def _says_the_same(keys: Keys) -> bool:
    """Whether `cron` only repeats `frequency`, as it does in what the API gives out."""
    at, day = (None if keys.get(key) is None else str(keys[key]) for key in ("at", "day"))
    try:
        fields = f"{time_fields(keys['frequency'], at)} {day_fields(keys['frequency'], day)}"
        return parse_cron(fields) == parse_cron(keys["cron"])
    except ValueError:
        return False


def _plain(number: float) -> float:
    return int(number) if number == int(number) else number
