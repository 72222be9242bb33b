"""Writes JSON for people: lays out a new file, or changes keys and leaves all else as it is."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bylgja.config.keypath import KeyPath

_SPACE = re.compile(r"\s*")
_SEPARATOR = re.compile(r"\s*[,:]?\s*")
_DECODER = json.JSONDecoder()
_LINE_WIDTH = 100
NULL = object()  # As a value of an `Edit`, it writes a null.


@dataclass(frozen=True, slots=True)
class Edit:
    """New values for some keys of the object at `path`. A value of None removes the key."""

    path: KeyPath
    values: Mapping[str, object]


@dataclass(frozen=True, slots=True)
class _Member:
    start: int  # where its key starts; in a list, where its value starts
    key_end: int
    value_start: int
    end: int


def apply_edit(text: str, edit: Edit) -> str:
    """Return the edited text. `text` must be valid JSON, and have an object at the edit's path.

    A new key takes the position of a removed one, as when `xpath` replaces `selector`.
    """
    members = _members_at(text, edit.path)
    removed = [key for key, value in edit.values.items() if value is None and key in members]
    last = None
    for key, value in edit.values.items():
        if value is None:
            continue
        members = _members_at(text, edit.path)
        if key in members or removed:
            old = members[key if key in members else removed.pop(0)]
            colon = text[old.key_end : old.value_start]
            written = _rewritten(text[old.value_start : old.end], value)
            text = text[: old.start] + _dumps(key) + colon + written + text[old.end :]
        elif members:
            before = list(members.values())[-1] if last is None else members[last]
            text = _inserted(text, before, key, value)
        else:
            inside = _start_of(text, edit.path) + 1
            text = f"{text[:inside]}{_dumps(key)}: {_dumps(value)}{text[inside:]}"
        last = key
    for key in removed:
        text = _without(text, list(_members_at(text, edit.path).items()), key)
    return text


def rename_key(text: str, path: KeyPath, old: str, new: str) -> str:
    """Rename a key of the object at `path`, and leave its value as it is written."""
    member = _members_at(text, path)[old]
    return text[: member.start] + _dumps(new) + text[member.key_end :]


def _rewritten(old: str, value: object) -> str:
    """Return the JSON of `value`. It keeps the layout of `old` if it has the same members."""
    if _dumps(json.loads(old)) == (flat := _dumps(value)):
        return old
    if not (old[0] == flat[0] and isinstance(value, dict | list)):
        return flat
    members, parts = _members(old, 0), value if isinstance(value, dict) else dict(enumerate(value))
    if list(members) != list(parts):
        return flat
    pieces, position = [], 0
    for key, member in members.items():
        pieces.append(old[position : member.value_start])
        pieces.append(_rewritten(old[member.value_start : member.end], parts[key]))
        position = member.end
    return "".join(pieces) + old[position:]


def _inserted(text: str, before: _Member, key: str, value: object) -> str:
    gap = text[len(text[: before.start].rstrip()) : before.start]
    colon = text[before.key_end : before.value_start]
    member = f",{gap or colon.partition(':')[2]}{_dumps(key)}{colon}{_dumps(value)}"
    return text[: before.end] + member + text[before.end :]


def _without(text: str, members: list[tuple[str | int, _Member]], key: str) -> str:
    place = [name for name, _ in members].index(key)
    member = members[place][1]
    if place:
        return text[: members[place - 1][1].end] + text[member.end :]
    return text[: member.start] + text[members[1][1].start if members[1:] else member.end :]


def _members_at(text: str, path: KeyPath) -> dict[str | int, _Member]:
    return _members(text, _start_of(text, path))


def _start_of(text: str, path: KeyPath) -> int:
    start = text.index("{")
    for step in path:
        start = _members(text, start)[step].value_start
    return start


def _members(text: str, opening: int) -> dict[str | int, _Member]:
    members: dict[str | int, _Member] = {}
    position = _past(_SPACE, text, opening + 1)
    while text[position] not in "]}":
        key: str | int = len(members)
        key_end = value_start = position
        if text[opening] == "{":
            key, key_end = _DECODER.raw_decode(text, position)
            value_start = _past(_SEPARATOR, text, key_end)
        end = _DECODER.raw_decode(text, value_start)[1]
        members[key] = _Member(position, key_end, value_start, end)
        position = _past(_SEPARATOR, text, end)
    return members


def _past(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _dumps(value: object) -> str:
    return json.dumps(None if value is NULL else value, ensure_ascii=False)


def tidy_json(value: Any, indent: int = 0, key_width: int = 0) -> str:
    """Return indented JSON in which a short list or object with no nested object takes one line.

    `key_width` is the length of the key that stands before the value on its line.
    """
    flat = _dumps(value)
    parts = list(value.values()) if isinstance(value, dict) else value
    if not isinstance(parts, list) or not parts:
        return flat
    is_leaf = not any(isinstance(part, dict) for part in parts)
    if indent and (is_leaf or len(parts) == 1) and indent + key_width + len(flat) < _LINE_WIDTH:
        return flat
    leads = [f"{_dumps(key)}: " for key in value] if isinstance(value, dict) else [""] * len(parts)
    lines = (
        " " * (indent + 2) + lead + tidy_json(part, indent + 2, len(lead))
        for lead, part in zip(leads, parts, strict=True)
    )
    return f"{flat[0]}\n" + ",\n".join(lines) + f"\n{' ' * indent}{flat[-1]}"
