"""What each config expects of its source, and whether it is broken."""

from collections.abc import Iterable
from dataclasses import replace

from bylgja.actions.sources import checked_draft
from bylgja.config.catalog import config_file
from bylgja.config.schedules import Timetable
from bylgja.config.workspace import Workspace
from bylgja.model.errors import Problem
from bylgja.monitor.history import Expectations


def expectations(
    workspace: Workspace, timetable: Timetable, names: Iterable[str]
) -> dict[str, Expectations]:
    found = {name: _read(workspace, name) for name in names}
    for problem in timetable.errors:
        name = problem.file.stem
        if problem.file == config_file(workspace, name) and name in found and not found[name].fault:
            found[name] = replace(found[name], fault=_fault([problem]))
    return found


def _read(workspace: Workspace, name: str) -> Expectations:
    draft = checked_draft(workspace, config_file(workspace, name))
    source = draft.source
    return Expectations(
        rules=source.health,
        changeable_names=source.optional_names | source.volatile_names,
        page_names=frozenset(source.page_names),
        is_enabled=source.enabled,
        is_watched=bool(source.watch),
        fault=_fault([problem for problem in draft.problems if not problem.is_warning]),
    )


def _fault(errors: list[Problem]) -> str | None:
    if not errors:
        return None
    first = replace(errors[0], file=errors[0].file.relative_to(errors[0].file.parents[1]))
    return f"{first} And {len(errors) - 1} more." if len(errors) > 1 else str(first)
