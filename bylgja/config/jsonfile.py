"""Reads a config's JSON strictly, and explains syntax errors. Keep imports light."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bylgja.config.keypath import KeyPath, spell
from bylgja.config.textfile import FENCE_ADVICE, file_error, read_text
from bylgja.model.errors import ConfigError, Problem

_DEEPEST_NESTING = 40
_TOO_DEEP = f"is nested deeper than the limit of {_DEEPEST_NESTING} levels. Flatten it."


class _Object(dict[str, Any]):
    """A JSON object that remembers which keys were written twice."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        keys = Counter(key for key, _ in pairs) if len(self) < len(pairs) else {}
        self.repeated = [key for key, times in keys.items() if times > 1]


def read_json(path: Path) -> dict[str, Any]:
    """Return the file's JSON object. Raise ConfigError, which never quotes the file's values."""
    return parse_config(read_text(path), path)


def parse_config(text: str, path: Path) -> dict[str, Any]:
    """Do `read_json` for the text of the file at `path`."""
    if not text.strip():
        raise file_error(path, "is empty. A config is one JSON object, in { and }.")
    try:
        document = json.loads(text, object_pairs_hook=_Object)
    except json.JSONDecodeError as error:
        raise syntax_error(path, error) from None
    except RecursionError:
        raise file_error(path, _TOO_DEEP) from None
    except ValueError:
        raise file_error(path, "holds a number with thousands of digits. Quote it.") from None
    if not isinstance(document, dict):
        raise file_error(path, "must hold one JSON object, in { and }: one source a file.")
    problems: list[Problem] = []
    plain: dict[str, Any] = _plain(document, (), path, problems)
    if problems:
        raise ConfigError(problems)
    return plain


def syntax_error(path: Path, error: json.JSONDecodeError) -> ConfigError:
    where = f"line {error.lineno}, column {error.colno}"
    return file_error(path, f"not valid JSON: {_syntax_hint(error)}", where)


def _plain(value: Any, path: KeyPath, file: Path, problems: list[Problem]) -> Any:
    """Convert `value` to built-in types, and add what `json` wrongly accepts to `problems`."""
    if len(path) > _DEEPEST_NESTING:
        raise file_error(file, _TOO_DEEP, spell(path[:3]))
    problems.extend(Problem(file, spell(at), fault) for at, fault in _faults(value, path))
    if isinstance(value, dict):
        return {key: _plain(each, (*path, key), file, problems) for key, each in value.items()}
    if isinstance(value, list):
        return [_plain(each, (*path, index), file, problems) for index, each in enumerate(value)]
    return value


def _faults(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(value, _Object):
        for key in value.repeated:
            yield (*path, key), "is written twice, and only one could count. Remove one."
        value = "".join(value)
    if isinstance(value, float) and not math.isfinite(value):
        yield path, f"{value} is not a number that JSON allows. Write a finite one."
    elif isinstance(value, str) and re.search("[\0\ud800-\udfff]", value):
        yield path, "holds \\u0000 or half of a surrogate pair, which is not text. Remove it."


def _syntax_hint(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    hints = (
        ("escape" in error.msg, "a backslash must be doubled, as in \\\\d."),
        ("control character" in error.msg, "close the quotes on this line, or write \\n or \\t."),
        ("Unterminated" in error.msg, "the quotes that open here are never closed."),
        (not rest.strip(), "the file ends too early. Close every { and [."),
        (rest.startswith(("//", "/*", "#")), 'JSON has no comments. Use "description".'),
        (
            "trailing comma" in error.msg or (before.endswith(",") and rest.startswith(("}", "]"))),
            "remove the comma before the closing bracket.",
        ),
        (rest.startswith(tuple("'“”„‘’")), 'use straight double quotes (").'),
        (rest.startswith(("True", "False", "None")), "write true, false or null."),
        (rest.startswith("`"), FENCE_ADVICE),
        (rest.startswith("$"), 'put a variable in quotes, as in "${NAME}".'),
        (not rest[:1].isprintable(), f"remove the invisible character {rest[:1]!r}."),
        ("Extra data" in error.msg, "something follows the object's closing }. Remove it."),
        ("','" in error.msg, 'a comma or bracket is missing, or a quote in text needs to be \\".'),
        ("property name" in error.msg, "a key in double quotes should be here."),
    )
    return next((hint for applies, hint in hints if applies), f"{error.msg.lower()}.")
