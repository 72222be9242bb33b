"""Keeps the schedules as they were last read, so that a wake need not load YAML and JSON Schema.

Only a timetable without errors is kept, and it is kept without its warnings. Like a queue entry,
it holds a `ping_url` as written, with no variable filled in.
"""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from bylgja.config.schedule.loader import Timetable
from bylgja.config.workspace import Workspace
from bylgja.model.schedules import Cron, Schedule
from bylgja.system import cache


def cached_timetable(workspace: Workspace, digest: str) -> Timetable | None:
    """Return the timetable that was stored for this digest of the files, if there is one."""
    stored = cache.read(_file(workspace), f"{digest} {workspace.home}")
    try:
        return Timetable({keys["name"]: _from_json(keys) for keys in stored})
    except (TypeError, KeyError, AttributeError):  # there is none, or it has another shape
        return None


def cache_timetable(workspace: Workspace, digest: str, timetable: Timetable) -> None:
    schedules = timetable.schedules.values()
    if workspace.data_dir.is_dir() and not (timetable.errors or timetable.unreadable_configs):
        stored = [asdict(each) | {"file": str(each.file)} for each in schedules]
        cache.write(_file(workspace), stored, f"{digest} {workspace.home}")


def _from_json(keys: dict[str, Any]) -> Schedule:
    keys = _with_tuples(keys) | {"file": Path(keys["file"])}
    if isinstance(keys["timing"], dict):
        keys["timing"] = Cron(**_with_tuples(keys["timing"]))
    return Schedule(**keys)


def _with_tuples(keys: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(each) if isinstance(each, list) else each for name, each in keys.items()}


def _file(workspace: Workspace) -> Path:
    return workspace.data_dir / "wakes" / "timetable"
