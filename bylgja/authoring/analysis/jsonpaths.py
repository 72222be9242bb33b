"""Lists the JMESPaths that lead into a JSON value."""

import json
import re
from collections.abc import Iterator
from itertools import islice

from bylgja.model.records import Value

_MOST_JSON_VALUES = 5000
_DEEPEST_JSON = 10


def json_paths(data: Value) -> Iterator[tuple[str, Value]]:
    """Yield JMESPaths into the data with what they find, the shallowest first."""

    def walk() -> Iterator[tuple[str, Value]]:
        level: list[tuple[str, Value]] = [("", data)]
        for _ in range(_DEEPEST_JSON):
            level = list(islice((s for p, v in level for s in _steps(p, v)), _MOST_JSON_VALUES))
            yield from level

    return islice(walk(), _MOST_JSON_VALUES)


def key_after(start: str, key: str) -> str:
    """Return the path to a key of the object at `start`, with the key quoted if it must be."""
    is_plain = re.fullmatch(r"[A-Za-z_]\w*", key, re.A)
    spelled = key if is_plain else json.dumps(key, ensure_ascii=False)
    return f"{start}.{spelled}" if start else spelled


def _steps(path: str, value: Value) -> Iterator[tuple[str, Value]]:
    if isinstance(value, dict):
        yield from ((key_after(path, key), each) for key, each in value.items())
    elif isinstance(value, list) and value:
        is_projected = "[*]" in path
        rows = [each for each in value if isinstance(each, dict)]
        for key in dict.fromkeys(key for row in rows for key in row):
            column = [row[key] for row in rows if row.get(key) is not None]
            yield key_after(path if is_projected else f"{path}[*]", key), column
        if not is_projected:
            yield f"{path}[0]", value[0]
            # Pairs such as {"name": "Colour", "value": "red"} are found by their name.
            for row in (each for each in rows[:50] if len(each) <= 3):
                for key, label in list(row.items())[:1]:
                    if isinstance(label, str) and re.fullmatch(r"[^\W\d][\w ]*", label):
                        yield f"{path}[?{key_after('', key)}=='{label}'] | [0]", row
