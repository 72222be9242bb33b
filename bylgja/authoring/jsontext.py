"""JSON as a person writes it: laid out tidily, and edited so that all else stays byte for byte."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bylgja.config.keypath import KeyPath
from bylgja.model.records import Value

_SPACE = re.compile(r"\s*")
_SEPARATOR = re.compile(r"\s*[,:]?\s*")
_LINE_WIDTH = 100
_DECODER = json.JSONDecoder()


@dataclass(frozen=True, slots=True)
class Edit:
    """New values for some keys of one object. None removes a key."""

    path: KeyPath
    values: Mapping[str, Value]


@dataclass(frozen=True, slots=True)
class _Member:
    start: int  # of its key, or in a list of its value
    key_end: int
    value_start: int
    end: int


def tidy_json(value: Any, indent: int = 0, taken: int = 0) -> str:
    """JSON as a person lays it out: on one line where it holds no object and fits."""
    flat = _spelled(value)
    parts = list(value.values()) if isinstance(value, dict) else value
    if not isinstance(parts, list) or not parts:
        return flat
    is_leaf = not any(isinstance(part, dict) for part in parts)
    if indent and (is_leaf or len(parts) == 1) and indent + taken + len(flat) < _LINE_WIDTH:
        return flat
    leads = (
        [f"{_spelled(key)}: " for key in value] if isinstance(value, dict) else [""] * len(parts)
    )
    lines = (
        " " * (indent + 2) + lead + tidy_json(part, indent + 2, len(lead))
        for lead, part in zip(leads, parts, strict=True)
    )
    return f"{flat[0]}\n" + ",\n".join(lines) + f"\n{' ' * indent}{flat[-1]}"


def apply_edit(text: str, edit: Edit) -> str:
    """A key that comes takes the place of one that goes, as `xpath` does of `selector`."""
    members = _members_at(text, edit.path)
    going = [key for key, value in edit.values.items() if value is None and key in members]
    last = None
    for key, value in edit.values.items():
        if value is None:
            continue
        members = _members_at(text, edit.path)
        if key in members or going:
            old = members[key if key in members else going.pop(0)]
            colon = text[old.key_end : old.value_start]
            text = text[: old.start] + _spelled(key) + colon + _spelled(value) + text[old.end :]
        else:
            before = members[last] if last else list(members.values())[-1]
            text = _inserted(text, before, key, value)
        last = key
    for key in going:
        text = _without(text, list(_members_at(text, edit.path).items()), key)
    return text


def _inserted(text: str, before: _Member, key: str, value: Value) -> str:
    gap = text[len(text[: before.start].rstrip()) : before.start]
    colon = text[before.key_end : before.value_start]
    member = f",{gap or colon.partition(':')[2]}{_spelled(key)}{colon}{_spelled(value)}"
    return text[: before.end] + member + text[before.end :]


def _without(text: str, members: list[tuple[str | int, _Member]], key: str) -> str:
    place = [name for name, _ in members].index(key)
    member = members[place][1]
    if place:
        return text[: members[place - 1][1].end] + text[member.end :]
    return text[: member.start] + text[members[1][1].start if members[1:] else member.end :]


def _members_at(text: str, path: KeyPath) -> dict[str | int, _Member]:
    members = _members(text, text.index("{"))
    for step in path:
        members = _members(text, members[step].value_start)
    return members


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


def _spelled(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
