"""Lists a workspace's configs and reads their JSON. Every cron wake uses it: keep imports light."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from bylgja.config.keypath import KeyPath, spell
from bylgja.config.textfile import file_error, read_text
from bylgja.config.workspace import Workspace
from bylgja.model.errors import ConfigError, NotFoundError, Problem, did_you_mean
from bylgja.model.runs import Priority

DEEPEST_NESTING = 40
_TOO_DEEP = f"is nested deeper than the limit of {DEEPEST_NESTING} levels. Flatten it."
_LONGEST_NAME = 100


@dataclass(frozen=True, slots=True)
class Heading:
    """What selects and orders a source, known even when its config is broken."""

    name: str
    file: Path
    vertical: str | None = None
    enabled: bool = True
    org: str | None = None
    priority: Priority = "normal"
    routes: tuple[str, ...] = ()  # as written
    is_library_only: bool = False  # it has `routes` and no `sources`, so no listing to crawl


class _Object(dict[str, Any]):
    """A JSON object that remembers which keys were written twice."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        keys = Counter(key for key, _ in pairs) if len(self) < len(pairs) else {}
        self.repeated = [key for key, times in keys.items() if times > 1]


def source_names(workspace: Workspace) -> list[str]:
    """The names of `configs/*.json`, sorted. Subfolders and hidden files are not sources."""
    if not workspace.configs_dir.is_dir():
        return []
    return sorted(
        file.stem
        for file in workspace.configs_dir.iterdir()
        if file.suffix == ".json" and not file.name.startswith(".") and not file.is_dir()
    )


def config_file(workspace: Workspace, name: str) -> Path:
    return workspace.configs_dir / f"{name}.json"


def unknown_source(workspace: Workspace, name: str) -> NotFoundError:
    names = source_names(workspace)
    advice = did_you_mean(Path(name).stem, names) or (
        f" The sources are: {', '.join(names)}."
        if names
        else " It holds no configs: name the workspace with --home, or make one with `bylgja init`."
    )
    return NotFoundError(f"There is no source {name!r} in {workspace.configs_dir}.{advice}")


def name_fault(name: str) -> str | None:
    """Why `name` cannot name a source, whose name goes into file names, cron lines and logs."""
    if name == "all":
        return "a source cannot be called 'all', which means every source. Rename the file."
    if not re.fullmatch(r"\w[\w.-]*", name) or len(name.encode()) > _LONGEST_NAME:
        return (
            f"{name!r} cannot name a source. Rename the file, with up to {_LONGEST_NAME} letters, "
            "digits, '_', '-' or '.', and a letter or digit first."
        )
    return None


def heading(workspace: Workspace, name: str) -> Heading:
    """Best effort: never raises, whatever is wrong with the file."""
    file = config_file(workspace, name)
    try:
        document = read_json(file)
    except ConfigError:
        document = _legible_keys(file)
    return heading_of(file, document)


def headings(workspace: Workspace) -> list[Heading]:
    return [heading(workspace, name) for name in source_names(workspace)]


def heading_of(file: Path, document: dict[str, Any]) -> Heading:
    vertical, org, schedule = (document.get(key) for key in ("vertical", "org", "schedule"))
    priority: Any = schedule.get("priority") if isinstance(schedule, dict) else None
    routes = document.get("routes") or []
    routes = routes if isinstance(routes, list) else [routes]
    return Heading(
        name=file.stem,
        file=file,
        vertical=vertical.strip() if isinstance(vertical, str) else None,
        enabled=document.get("enabled") is not False,
        org=org.strip() if isinstance(org, str) else None,
        priority=priority if priority in get_args(Priority) else "normal",
        routes=tuple(route for route in routes if isinstance(route, str)),
        is_library_only=bool(routes) and not document.get("sources"),
    )


def read_json(path: Path) -> dict[str, Any]:
    """The object that the file holds. Raises ConfigError, which never quotes the file's values."""
    text = read_text(path)
    if not text.strip():
        raise file_error(path, "is empty. A config is one JSON object, in { and }.")
    try:
        document = json.loads(text, object_pairs_hook=_Object)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise file_error(path, f"not valid JSON: {_syntax_hint(error)}", where) from None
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


def _plain(value: Any, path: KeyPath, file: Path, problems: list[Problem]) -> Any:
    """`value` in built-in types. What Python's parser lets pass is added to `problems`."""
    if len(path) > DEEPEST_NESTING:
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
        (rest.startswith("`"), "remove the ``` lines around it."),
        (rest.startswith("$"), 'put a variable in quotes, as in "${NAME}".'),
        (not rest[:1].isprintable(), f"remove the invisible character {rest[:1]!r}."),
        ("Extra data" in error.msg, "something follows the object's closing }. Remove it."),
        ("','" in error.msg, 'a comma or bracket is missing, or a quote in text needs to be \\".'),
        ("property name" in error.msg, "a key in double quotes should be here."),
    )
    return next((hint for applies, hint in hints if applies), f"{error.msg.lower()}.")


def _legible_keys(file: Path) -> dict[str, Any]:
    """A file with a stray comma keeps its vertical and routes, to fail there and be noticed."""
    try:
        text = read_text(file)
    except ConfigError:
        return {}
    pairs = re.findall(r"""["'](vertical|org)["']\s*:\s*["']([^"'\n]+)["']""", text)
    keys: dict[str, Any] = dict(reversed(pairs))
    if routes := re.search(r"""["']routes["']\s*:\s*\[([^]]*)""", text):
        keys["routes"] = re.findall(r"""["']([^"'\n]+)["']""", routes[1])
        keys["sources"] = bool(re.search(r"""["']sources["']\s*:""", text))
    return keys
