"""Adds, changes and removes schedules in the files where they are written.

Each edit holds a lock, is checked before it is saved, and replaces its file atomically.
"""

import fcntl
import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml.error import YAMLError

from bylgja.config.catalog import config_file
from bylgja.config.inheritance import read_config
from bylgja.config.jsonedit import Edit
from bylgja.config.keypath import spell
from bylgja.config.overrides import apply_override
from bylgja.config.schedule.keys import (
    LIBRARY_KEYS,
    TARGET_KEYS,
    WHEN_KEYS,
    check_keys,
    check_schedule,
)
from bylgja.config.schedule.loader import Timetable, load_timetable
from bylgja.config.schedule.yamlfile import Flaw, read_yaml
from bylgja.config.textfile import read_text, save_text
from bylgja.config.workspace import Workspace
from bylgja.model.errors import ConfigError, Problem, StorageError, UsageError
from bylgja.model.runs import retired_in_words
from bylgja.model.schedules import Schedule
from bylgja.schedule import splice
from bylgja.schedule.state import start_counting, stop_counting
from bylgja.store.store import open_store
from bylgja.system.files import open_shared

_BLOCK = ("schedule",)


@dataclass(frozen=True, slots=True)
class WrittenSchedule:
    """A schedule as its file has it, whether or not it is valid."""

    path: tuple[str, ...]
    keys: Mapping[str, Any]  # empty if it is not valid YAML
    faulty_keys: tuple[str, ...]  # those that are unknown or have a wrong value


def written_schedule(workspace: Workspace, name: str) -> WrittenSchedule:
    path = _path_of(workspace, load_timetable(workspace), name)
    written: Any
    if path == _BLOCK:
        written = read_config(config_file(workspace, name)).document
    else:
        written = read_yaml(read_text(workspace.schedule_file)).data
    for step in path:
        written = written.get(step) if isinstance(written, dict) else None
    written = {"cron": written} if isinstance(written, str) else written
    checked = check_keys(written, "schedule" if path[0] == "schedules" else "block")
    faulty = dict.fromkeys(str(at[0]) for at in checked.faults if at)
    return WrittenSchedule(path, checked.settings, tuple(faulty))


def add_schedule(workspace: Workspace, name: str, keys: Mapping[str, object]) -> Schedule:
    """Add a schedule to schedule.yaml, with the keys that are not None. Raise UsageError."""
    with _editing(workspace) as before:
        if name in before.paths or name in before.broken:
            raise UsageError(f"There is a schedule {name!r} already. Remove it, or choose a name.")
        written = {key: value for key, value in keys.items() if value is not None}
        if faults := check_schedule(written, "schedule").faults:
            raise UsageError("\n".join(f"{spell(at, name)}: {why}" for at, why in faults.items()))
        _edit_yaml(
            workspace,
            before,
            name,
            lambda text: splice.set_yaml(text, ("schedules", name), written),
        )
        return _reload_and_start(workspace, name)


def change_schedule(workspace: Workspace, name: str, changes: Mapping[str, object]) -> Schedule:
    """Set keys, or remove those set to None. A new timing or target replaces the old one."""
    changes = {**changes, **{key: None for key in _replaced_keys(changes) if key not in changes}}
    with _editing(workspace) as before:
        path = _path_of(workspace, before, name)
        if path == _BLOCK:
            _change_block(config_file(workspace, name), changes)
        else:
            _edit_yaml(workspace, before, name, lambda text: _changed_yaml(text, path, changes))
        return _reload_and_start(workspace, name)


def set_enabled(workspace: Workspace, name: str, enabled: bool) -> Schedule:
    timetable = load_timetable(workspace)
    schedule = timetable.find(name)
    if enabled and (retired := timetable.only_retired(schedule)):
        raise UsageError(retired_in_words(retired[0]))
    if schedule.enabled == enabled:
        return schedule
    return change_schedule(workspace, name, {"enabled": enabled})


def remove_schedule(workspace: Workspace, name: str) -> Path:
    """Remove the schedule, and return the file that it was in."""
    with _editing(workspace) as before:
        path, file = _path_of(workspace, before, name), workspace.schedule_file
        if path == _BLOCK:
            file = config_file(workspace, name)
            save_text(file, _overridden(file, Edit((), {"schedule": None})))
        else:
            _edit_yaml(workspace, before, name, lambda text: splice.remove_yaml(text, path), True)
        with suppress(StorageError), open_store(workspace) as store:
            stop_counting(workspace, store, name)
        return file


def rename_source_in_yaml(workspace: Workspace, old: str, new: str, dry_run: bool) -> list[str]:
    """Rename a source wherever schedule.yaml names it, and return the names of those schedules."""
    file = workspace.schedule_file
    if not file.exists():
        return []
    with nullcontext() if dry_run else _editing(workspace):
        text, names = splice.with_source_renamed(read_text(file), old, new)
        if names and not dry_run:
            save_text(file, text)
    return names


@contextmanager
def _editing(workspace: Workspace) -> Iterator[Timetable]:
    """Yield the timetable, and block other edits until the `with` block ends."""
    descriptor = open_shared(workspace.data_dir / "schedule-edits.lock", os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield load_timetable(workspace)
    finally:
        os.close(descriptor)


def _path_of(workspace: Workspace, timetable: Timetable, name: str) -> tuple[str, ...]:
    """Return the schedule's key path. A broken one has one too, so it can be fixed or removed."""
    if flaw := _syntax_flaw(workspace, timetable, name):
        return tuple(map(str, flaw.path))
    if name not in timetable.paths:
        timetable.find(name)
    return tuple(map(str, timetable.paths[name]))


def _syntax_flaw(workspace: Workspace, timetable: Timetable, name: str) -> Flaw | None:
    """Return the flaw of a schedule whose lines are not valid YAML."""
    if name in timetable.paths or name not in timetable.broken:
        return None
    depths = {"schedules": 2, "verticals": 3}
    for flaw in read_yaml(read_text(workspace.schedule_file)).flaws:
        path = list(map(str, flaw.path))
        if flaw.rows and path and depths.get(path[0]) == len(path) and "-".join(path[1:]) == name:
            return flaw
    return None


def _replaced_keys(changes: Mapping[str, object]) -> Iterator[str]:
    given = {key for key, value in changes.items() if value is not None}
    for group in (WHEN_KEYS, TARGET_KEYS):
        if given.intersection(group):
            yield from group
    if given.intersection(TARGET_KEYS):
        yield from LIBRARY_KEYS
    elif any(changes.get(key) for key in LIBRARY_KEYS):
        yield from TARGET_KEYS
    if given & {"cron", "every"}:
        yield from ("at", "day")
    elif changes.get("frequency") in ("hourly", "daily"):
        yield "day"


def _changed_yaml(text: str, path: tuple[str, ...], changes: Mapping[str, object]) -> str:
    written = read_yaml(text).data
    for step in path:
        written = written.get(step) if isinstance(written, dict) else None
    if isinstance(written, str):  # the short form of a vertical's schedule
        text = splice.set_yaml(text, path, {"cron": written})
    # Keys are removed last, so that the schedule is never empty on the way.
    for key, value in sorted(changes.items(), key=lambda pair: pair[1] is None):
        at = (*path, key)
        text = splice.remove_yaml(text, at) if value is None else splice.set_yaml(text, at, value)
    return text


def _change_block(file: Path, changes: Mapping[str, object]) -> None:
    text = _overridden(file, Edit(_BLOCK, changes))
    config = read_config(file, own=json.loads(text))
    if faults := check_schedule(config.document["schedule"], "block").faults:
        problems = (Problem(file, spell(at, "schedule"), why) for at, why in faults.items())
        raise ConfigError(map(config.located, problems))
    save_text(file, text)


def _overridden(file: Path, edit: Edit) -> str:
    return apply_override(read_text(file), read_config(file).inherited, edit)


def _edit_yaml(
    workspace: Workspace,
    before: Timetable,
    name: str,
    edit: Callable[[str], str],
    is_removal: bool = False,
) -> None:
    file = workspace.schedule_file
    text = read_text(file) if file.exists() else ""
    if flaw := _syntax_flaw(workspace, before, name):
        text = splice.without_entry(text, flaw.rows, keeps_a_copy=not is_removal)
    try:
        text = splice.around_flaws(text, edit)
    except (YAMLError, RecursionError):
        if before.errors:
            raise ConfigError(before.errors) from None
        raise _manual_edit_error(file, name) from None
    after = load_timetable(workspace, text)
    if name in after.broken and not is_removal:
        raise ConfigError(after.broken[name])
    is_in_yaml = after.paths.get(name, _BLOCK) != _BLOCK
    if is_in_yaml == is_removal or _apart_from(name, after) != _apart_from(name, before):
        raise ConfigError(before.errors) if before.errors else _manual_edit_error(file, name)
    save_text(file, text)


def _apart_from(name: str, timetable: Timetable) -> object:
    others = {key: each for key, each in timetable.schedules.items() if key != name}
    return others, timetable.broken.keys() - {name}, timetable.user, timetable.mailto


def _manual_edit_error(file: Path, name: str) -> UsageError:
    return UsageError(
        f"{file}: {name!r} cannot be changed alone, as happens when schedules share an anchor. "
        "Nothing was saved. Edit the file by hand."
    )


def _reload_and_start(workspace: Workspace, name: str) -> Schedule:
    schedule = load_timetable(workspace).find(name)
    # If the watermark cannot be saved now, the next wake moves it to the time of this edit.
    with suppress(StorageError), open_store(workspace) as store:
        start_counting(workspace, store, schedule)
    return schedule
