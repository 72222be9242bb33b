"""Converts between a schedule's keys and the fields of its form."""

import re
from collections.abc import Mapping

from werkzeug.datastructures import MultiDict

from bylgja.config.schedule.keys import LIBRARY_KEYS, TARGET_KEYS
from bylgja.model.clock import format_duration, parse_duration
from bylgja.model.errors import UsageError
from bylgja.model.schedules import Schedule
from bylgja.schedule.edits import WrittenSchedule
from bylgja.web.schedules import CUSTOM, ScheduleKeys, keys_of

BLANK = {
    **dict.fromkeys(("name", "cron", "timezone", "target", "workflow", "tags", "incremental"), ""),
    "sources": "",
    "frequency": "daily",
    "time": "09:00",
    "minute": "0",
    "weekday": "mon",
    "monthday": "1",
    "every": "15m",
}

_SEVERAL = "sources"  # the target that is a list of sources
KEYS_IN_FORM = (
    *("frequency", "at", "day", "cron", "every", "timezone", "incremental"),
    *TARGET_KEYS,
    *LIBRARY_KEYS,
)
_BARE_NUMBER = re.compile(r"[0-9.]+")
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
    """Return the form's fields for an existing schedule."""
    keys = keys_of(schedule)
    frequency = keys["frequency"] or "every"
    when = {field: str(keys[key]) for key, field in _WHEN[frequency].items()}
    if frequency == "hourly":
        when["minute"] = keys["at"][-2:]
    elif frequency == "every":
        short = format_duration(keys["every"])
        when["every"] = short if parse_duration(short) == keys["every"] else f"{keys['every']}s"
    return {
        **BLANK,
        **when,
        "name": schedule.name,
        "frequency": frequency,
        "timezone": schedule.timezone,
        **_target_fields(keys),
        "incremental": "on" if schedule.incremental else "",
    }


def written_fields(written: WrittenSchedule) -> dict[str, str]:
    """Return the form's fields for a broken schedule, as far as its keys can be made out."""
    texts = {key: _joined(value) for key, value in written.keys.items()}
    frequency = "every" if "every" in texts else CUSTOM if "cron" in texts else None
    frequency = frequency or (texts["frequency"] if texts.get("frequency") in _WHEN else "daily")
    fields = {field: texts[key] for key, field in _WHEN[frequency].items() if key in texts}
    if _BARE_NUMBER.fullmatch(fields.get("every", "")):
        fields["every"] += "s"
    if "time" in fields:
        fields["time"] = fields["time"].zfill(len("09:00"))
    if "weekday" in fields:
        fields["weekday"] = fields["weekday"][:3].lower()
    if written.path[0] == "verticals":
        texts["vertical"] = written.path[1]
    is_incremental = written.keys.get("incremental", written.path[2:] == ("incremental",))
    return {
        **BLANK,
        **fields,
        **_target_fields(texts),
        "frequency": frequency,
        "timezone": texts.get("timezone", ""),
        "incremental": "on" if is_incremental is True else "",
    }


def _target_fields(keys: ScheduleKeys) -> dict[str, str]:
    texts = {key: _joined(keys.get(key)) for key in (*TARGET_KEYS, *LIBRARY_KEYS)}
    target = next((f"{key}:{texts[key]}" for key in TARGET_KEYS if texts[key]), "")
    is_list = "," in texts["source"]
    return {
        "target": _SEVERAL if is_list else target,
        "sources": texts["source"] if is_list else "",
        "workflow": texts["workflow"],
        "tags": texts["tags"],
    }


def _joined(value: object) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value or "")


def split_names(text: str) -> list[str]:
    return [each.strip() for each in text.split(",") if each.strip()]


def typed_fields(form: "MultiDict[str, str]", prefix: str = "") -> dict[str, str]:
    fields = {field: form.get(prefix + field, "").strip() for field in BLANK}
    return fields | {"sources": ", ".join(form.getlist(f"{prefix}sources"))}


def changed_keys(fields: Mapping[str, str], first_shown: Mapping[str, str]) -> ScheduleKeys:
    """Return only the keys that the user changed, so that edits made elsewhere are kept."""
    before = keys_from(first_shown)
    return dict(pair for pair in keys_from(fields).items() if pair not in before.items())


def keys_from(fields: Mapping[str, str]) -> ScheduleKeys:
    """Convert the form to schedule.yaml keys, ignoring fields that the form has hidden."""
    for field, text in fields.items():
        if (len(text) > _LONGEST_VALUE and field != "sources") or "\0" in text:
            raise UsageError(f"{field}: must be up to {_LONGEST_VALUE:,} plain characters.")
    if fields["frequency"] not in _WHEN:
        raise UsageError(f"frequency: must be one of {', '.join(_WHEN)}.")
    needed = _WHEN[fields["frequency"]]
    if blank := [field for field in needed.values() if not fields[field]]:
        raise UsageError(f"{blank[0]}: is empty, and this frequency needs it. Fill it in.")
    when = {key: fields[field] for key, field in needed.items()}
    if _BARE_NUMBER.fullmatch(number := when.get("every", "")):
        raise UsageError(
            f"every: {number} needs a unit. Write {number}s for seconds, {number}m for minutes, "
            f"{number}h for hours or {number}d for days."
        )
    how = {"timezone": fields["timezone"] or None, "incremental": bool(fields["incremental"])}
    return _target(fields) | when | how


def _target(fields: Mapping[str, str]) -> ScheduleKeys:
    keys: ScheduleKeys = {"source": None, "vertical": None, "tags": [], "workflow": None}
    kind, _, name = fields["target"].partition(":")
    if kind == _SEVERAL:
        if not (names := split_names(fields["sources"])):
            raise UsageError("sources: none is ticked. Tick the sources to crawl.")
        return keys | {"source": names if names[1:] else names[0]}
    if kind in ("source", "vertical"):
        return keys | {kind: name}
    if kind:
        raise UsageError("target: must be the URL library, a source or a vertical.")
    return keys | {"tags": split_names(fields["tags"]), "workflow": fields["workflow"] or None}
