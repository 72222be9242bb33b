"""The schedule form's fields, to and from the keys of schedule.yaml."""

from collections.abc import Mapping

from bylgja.model.clock import format_duration, parse_duration
from bylgja.model.errors import UsageError
from bylgja.model.schedules import Schedule
from bylgja.web.schedule_keys import CUSTOM, Keys, keys_of

BLANK = {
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


def fields_of(schedule: Schedule) -> dict[str, str]:
    keys = keys_of(schedule)
    frequency = keys["frequency"] or "every"
    when = {field: str(keys[key]) for key, field in _WHEN[frequency].items()}
    if frequency == "hourly":
        when["minute"] = keys["at"][-2:]
    elif frequency == "every" and parse_duration(format_duration(keys["every"])) == keys["every"]:
        when["every"] = format_duration(keys["every"])
    target = next((f"{key}:{keys[key]}" for key in ("source", "vertical") if keys[key]), "")
    return (
        BLANK
        | when
        | {
            "name": schedule.name,
            "frequency": frequency,
            "timezone": schedule.timezone,
            "target": target,
            "workflow": keys["workflow"] or "",
            "tags": ", ".join(keys["tags"]),
            "incremental": "on" if schedule.incremental else "",
        }
    )


def typed_fields(form: Mapping[str, str], prefix: str = "") -> dict[str, str]:
    return {field: form.get(prefix + field, "").strip() for field in BLANK}


def changed_keys(fields: Mapping[str, str], first_shown: Mapping[str, str]) -> Keys:
    """Only what the person changed, so that an edit made since the form was opened stays."""
    before = keys_from(first_shown)
    return dict(pair for pair in keys_from(fields).items() if pair not in before.items())


def keys_from(fields: Mapping[str, str]) -> Keys:
    """Fields that the chosen frequency and target hide are passed over."""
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


def _target(fields: Mapping[str, str]) -> Keys:
    keys: Keys = {"source": None, "vertical": None, "tags": [], "workflow": None}
    kind, _, name = fields["target"].partition(":")
    if kind in ("source", "vertical"):
        return keys | {kind: name}
    if kind:
        raise UsageError("target: must be the URL library, a source or a vertical.")
    tags = [tag.strip() for tag in fields["tags"].split(",") if tag.strip()]
    return keys | {"tags": tags, "workflow": fields["workflow"] or None}
