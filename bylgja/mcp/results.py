"""Keeps a tool's result small enough for an assistant to read, and tells it how to get the rest."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

ToolResult = dict[str, Any]

MOST_CHARACTERS = 50_000  # the size limit of one result, measured as JSON
BRIEF_CHARACTERS = 500  # the length limit of one string in a list of results

_SHORTEST = 20
_IDENTIFIERS = ("_key", "_url", "key", "url")  # not shortened: other tools take these
_LONGEST_IDENTIFIER = 4000


def bounded(value: Any, longest: int = MOST_CHARACTERS, room: int = MOST_CHARACTERS) -> Any:
    """Return `value` with its strings cut to `longest` characters, and its lists cut too.

    The limits shrink until the result fits in `room` characters. Every cut is marked.
    """
    while _size(cut := _cut(value, longest)) > room and longest > _SHORTEST:
        longest //= 2
    return cut


def fitting(rows: Sequence[Any], longest: int = BRIEF_CHARACTERS) -> list[Any]:
    """Return as many of the first rows as fit in one result, and at least one if there are any."""
    kept: list[Any] = []
    room = MOST_CHARACTERS
    for row in rows:
        cut = bounded(row, longest)
        room -= _size(cut)
        if kept and room < 0:
            break
        kept.append(cut)
    return kept


def page(
    name: str, rows: Sequence[Any], limit: int, offset: int, longest: int = BRIEF_CHARACTERS
) -> ToolResult:
    """Return one page of results.

    `rows` starts at `offset`, and has more than `limit` rows if there is another page.
    """
    kept = fitting(rows[:limit], longest)
    return {name: kept, "next_offset": offset + len(kept) if len(rows) > len(kept) else None}


def _size(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False))


def _cut(value: Any, longest: int) -> Any:
    most = max(longest // 5, 3)  # elements
    if isinstance(value, str):
        more = f"… [{len(value) - longest:,} more characters]" if len(value) > longest else ""
        return value[:longest].encode(errors="replace").decode() + more
    if isinstance(value, Mapping):
        cut = {
            _cut(name, BRIEF_CHARACTERS): _cut(each, _room_for(name, each, longest))
            for name, each in list(value.items())[: max(most, 200)]
        }
        return cut | {"…": f"[{len(value) - len(cut):,} more]"} if len(cut) < len(value) else cut
    if isinstance(value, list | tuple):
        rest = [f"… [{len(value) - most:,} more]"] if len(value) > most else []
        return [*(_cut(each, longest) for each in value[:most]), *rest]
    return value


def _room_for(name: str, value: object, longest: int) -> int:
    is_identifier = name in _IDENTIFIERS and isinstance(value, str)
    return max(longest, _LONGEST_IDENTIFIER) if is_identifier else longest
