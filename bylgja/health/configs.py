"""What each config expects of its source, and whether it is broken.

Checking fifty configs takes longer than all the rest of `health`, so what a sound one expects is
noted in a file. A note can only spare work: one that is missing, damaged or stale is passed over.
"""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, replace
from hashlib import blake2b
from pathlib import Path
from typing import Any

from bylgja import __version__
from bylgja.config.catalog import config_file
from bylgja.config.schedule.loader import Timetable
from bylgja.config.textfile import read_text
from bylgja.config.workspace import Workspace
from bylgja.crawl.sources import checked_draft
from bylgja.health.history import Expectations
from bylgja.model.errors import ConfigError, Problem
from bylgja.model.health import HealthRules
from bylgja.system.files import replacing

Notes = dict[str, tuple[str, Expectations]]  # by source, with the digest of its config


def expectations(
    workspace: Workspace, timetable: Timetable, names: Iterable[str]
) -> dict[str, Expectations]:
    notes, fresh, found = _read_notes(workspace), {}, {}
    for name in names:
        digest = _digest(workspace, name)
        if name in notes and notes[name][0] == digest:
            found[name] = notes[name][1]
            continue
        found[name] = _check(workspace, name)
        if digest and not found[name].fault:
            fresh[name] = digest, found[name]
    if fresh and workspace.data_dir.is_dir():
        _write_notes(workspace, notes | fresh)
    for problem in timetable.errors:
        name = problem.file.stem
        if problem.file == config_file(workspace, name) and name in found and not found[name].fault:
            found[name] = replace(found[name], fault=_fault([problem]))
    return found


def _check(workspace: Workspace, name: str) -> Expectations:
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
    first = replace(errors[0], file=Path("configs", errors[0].file.name))
    return f"{first} And {len(errors) - 1} more." if len(errors) > 1 else str(first)


def _digest(workspace: Workspace, name: str) -> str | None:
    try:
        text = read_text(config_file(workspace, name))
    except ConfigError:
        return None
    values = [workspace.variables.get(each) for each in re.findall(r"\$\{(\w+)", text)]
    return blake2b(ascii((__version__, text, values)).encode(), digest_size=16).hexdigest()


def _notes_file(workspace: Workspace) -> Path:
    return workspace.data_dir / "sound-configs.json"


def _read_notes(workspace: Workspace) -> Notes:
    try:
        notes = json.loads(_notes_file(workspace).read_bytes())
        return {name: (digest, _noted(**keys)) for name, (digest, keys) in notes.items()}
    except (OSError, ValueError, TypeError, AttributeError, KeyError):
        return {}


def _noted(
    rules: dict[str, Any], changeable_names: list[str], page_names: list[str], **others: Any
) -> Expectations:
    health = replace(HealthRules(**rules), required_fields=tuple(rules["required_fields"]))
    return Expectations(health, frozenset(changeable_names), frozenset(page_names), **others)


def _write_notes(workspace: Workspace, notes: Notes) -> None:
    plain = {name: (digest, asdict(expected)) for name, (digest, expected) in notes.items()}
    with suppress(OSError), replacing(_notes_file(workspace)) as file:
        file.write(json.dumps(plain, default=sorted).encode())
