"""Checks the keys of one schedule, wherever they are written, and builds the Schedule."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from bylgja.config.keypath import KeyPath
from bylgja.config.schedule.times import day_fields, interval_seconds, parse_cron, time_fields, zone
from bylgja.config.schema import schema_faults, shipped_schema
from bylgja.model.clock import parse_duration
from bylgja.model.schedules import Cron, Schedule

_NUMBER = re.compile(r"-?[0-9]{1,18}(\.[0-9]+)?")
WHEN_KEYS = ("cron", "frequency", "every")
TARGET_KEYS = ("source", "vertical")
LIBRARY_KEYS = ("tags", "workflow")
_DURATION_KEYS = ("timeout", "retry_delay", "jitter")
_SWITCHES = dict.fromkeys(("true", "yes", "on", "y"), True)
_SWITCHES |= dict.fromkeys(("false", "no", "off", "n"), False)

Settings = dict[str, Any]


@dataclass(frozen=True, slots=True)
class CheckedSettings:
    settings: Settings  # converted to their types, without keys that are null
    faults: dict[KeyPath, str]


def check_keys(written: object, kind: str) -> CheckedSettings:
    """Check each key alone. `kind` is a schema definition: `schedule`, `block` or `defaults`."""
    if not isinstance(written, dict):
        return CheckedSettings({}, {(): 'must hold keys and values, as in {cron: "0 3 * * *"}.'})
    settings = {key: _typed(key, value) for key, value in written.items() if value is not None}
    definitions = shipped_schema("schedule")["$defs"]
    schema = {**definitions[kind], "$defs": definitions}
    faults = {fault.path: fault.message for fault in schema_faults(settings, schema)}
    for key, value in settings.items():
        if key in _READERS and not any(path[:1] == (key,) for path in faults):
            faults |= reading_fault(key, _READERS[key], value)
    return CheckedSettings(settings, faults)


def check_schedule(written: object, kind: str) -> CheckedSettings:
    """Check each key, and then that the keys agree on when to run and what to crawl."""
    checked = check_keys(written, kind)
    faults = checked.faults or dict(_conflicts(checked.settings))
    if not faults and kind == "schedule" and isinstance(written, dict):
        faults = dict(_target_faults(written))
    return CheckedSettings(checked.settings, faults)


def to_schedule(name: str, file: Path, settings: Mapping[str, Any]) -> Schedule:
    """Build a schedule from settings that have passed the checks."""
    options = {each.name: settings[each.name] for each in fields(Schedule) if each.name in settings}
    for key in settings.keys() & _DURATION_KEYS:
        options[f"{key}_seconds"] = parse_duration(settings[key])
    for key in settings.keys() & ("max_items", "retries"):
        options[key] = int(settings[key])  # JSON may write a whole number as 5.0
    if "retries" in settings:
        options["worker_retries"] = options["retries"]
    if "tags" in settings:
        options["tags"] = _tags(settings["tags"])
    options["sources"] = names_of(settings.get("source"))
    return Schedule(name=name, file=file, timing=_timing(settings), **options)


def names_of(written: str | list[str] | None) -> tuple[str, ...]:
    names = [written] if isinstance(written, str) else written or []
    return tuple(dict.fromkeys(name.strip() for name in names))


def _typed(key: str, value: object) -> object:
    """Convert text to the type that the key takes, where that is possible."""
    rule = shipped_schema("schedule")["$defs"]["schedule"]["properties"].get(key, {})
    if not isinstance(value, str):
        return list(value) if isinstance(value, tuple) else value
    word = value.strip().lower()
    if key == "timezone" and word == "utc":
        return "UTC"
    if "enum" in rule:
        return word
    if rule.get("type") == "boolean":
        return _SWITCHES.get(word, value)
    if rule.get("type") in ("integer", "number") and _NUMBER.fullmatch(word):
        return float(word) if "." in word else int(word)
    return value.strip()


def _conflicts(settings: Settings) -> Iterator[tuple[KeyPath, str]]:
    given = [key for key in WHEN_KEYS if key in settings]
    if not given:
        yield (), f"does not say when to run. Add one of: {', '.join(WHEN_KEYS)}."
    elif len(given) > 1:
        yield (given[1],), f"`{given[0]}` already says when to run. Keep one of them."
    for key, reader in (("at", time_fields), ("day", day_fields)):
        if key in settings and "frequency" not in settings:
            yield (key,), "goes with `frequency`. Add that, or remove this."
        elif key in settings:
            yield from reading_fault(key, reader, settings["frequency"], str(settings[key])).items()


def _target_faults(written: Settings) -> Iterator[tuple[KeyPath, str]]:
    keys = (*TARGET_KEYS, *LIBRARY_KEYS)
    given = [key for key in keys if written.get(key)]
    if len(given) > 1 and given[0] in TARGET_KEYS:
        yield (given[1],), f"`{given[0]}` already says what to crawl. Keep one of them."
    for key in () if given else (*TARGET_KEYS, "tags"):
        if key in written and written[key] is None:
            yield (key,), "is empty. Say what to crawl, or remove it to crawl every library URL."


def _tags(written: str | list[str]) -> tuple[str, ...]:
    from bylgja.config.tags import read_tag_filter  # most wakes need no URL parser

    return read_tag_filter([written] if isinstance(written, str) else written)


def reading_fault(key: str, reader: Callable[..., object], *values: object) -> dict[KeyPath, str]:
    """Return the error that `reader` raises for the key's values, or nothing."""
    try:
        reader(*values)
    except ValueError as error:
        return {(key,): str(error)}
    return {}


def _timing(settings: Mapping[str, Any]) -> Cron | float:
    if "every" in settings:
        return interval_seconds(settings["every"])
    if "cron" in settings:
        return parse_cron(settings["cron"])
    frequency = settings["frequency"]
    at, day = (str(settings[key]) if key in settings else None for key in ("at", "day"))
    return parse_cron(f"{time_fields(frequency, at)} {day_fields(frequency, day)}")


_READERS: dict[str, Callable[..., object]] = {
    "tags": _tags,
    "cron": parse_cron,
    "timezone": zone,
    "every": interval_seconds,
    "timeout": interval_seconds,
    "retry_delay": parse_duration,
    "jitter": parse_duration,
}
