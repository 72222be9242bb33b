"""Lists a workspace's configs, including broken ones. Cron wakes use it: keep imports light."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from bylgja.config.inheritance import MOST_BASES, bases_of, inheritable_keys, read_config
from bylgja.config.jsonfile import read_json
from bylgja.config.textfile import read_text
from bylgja.config.variables import fill_vars
from bylgja.config.workspace import Workspace
from bylgja.model.errors import ConfigError, NotFoundError, UsageError, did_you_mean
from bylgja.model.runs import Priority

_LONGEST_NAME = 100
_QUOTED = r""""[^"\n]*"|'[^'\n]*'"""
_NOTIFY_OR_NESTING = (
    rf"""["']notify["']\s*:\s*(?P<urls>\[(?:\s|,|{_QUOTED})*\]?|{_QUOTED})"""
    r"""|"(?:[^"\\\n]|\\.)*"|[][]"""
)


@dataclass(frozen=True, slots=True)
class Heading:
    """The keys that select and order a source. They are known even if its config is broken."""

    name: str
    file: Path
    vertical: str | None = None
    enabled: bool = True
    org: str | None = None
    priority: Priority = "normal"
    routes: tuple[str, ...] = ()  # as written
    is_library_only: bool = False  # it has `routes` but no `sources`
    needs_browser: bool = False  # for every run, unlike `render_mode: auto`
    delivers: bool = False  # it has a `deliver` list
    is_retired: bool = False  # it is then not enabled


def source_names(workspace: Workspace) -> list[str]:
    """Return the sorted names of `configs/*.json`, without subfolders and hidden files."""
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


def refuse_if_extended(workspace: Workspace, name: str) -> None:
    """Raise UsageError if an edit of the source's config would change other sources too."""
    file, names = config_file(workspace, name), source_names(workspace)
    if users := [each for each in names if file in bases_of(config_file(workspace, each))]:
        raise UsageError(
            f"{file.name} is also the base of {', '.join(users)}, so it is left alone. Move what "
            f"they share to configs/base/{file.name}, let them all extend that, and try again."
        )


def name_fault(name: str) -> str | None:
    """Return why `name` is not a valid source name, or None if it is.

    The rules are strict because the name goes into file names, cron lines and logs.
    """
    if name == "all":
        return "a source cannot be called 'all', which means every source. Rename the file."
    if not re.fullmatch(r"\w[\w.-]*", name) or len(name.encode()) > _LONGEST_NAME:
        return (
            f"{name!r} cannot name a source. Rename the file, with up to {_LONGEST_NAME} letters, "
            "digits, '_', '-' or '.', and a letter or digit first."
        )
    return None


def heading(workspace: Workspace, name: str) -> Heading:
    """Return as much of the config's heading as can be read. Never raise."""
    file = config_file(workspace, name)
    return heading_of(file, readable_document(file)[0])


def readable_document(file: Path) -> tuple[dict[str, Any], bool]:
    """Return what can be read of a source's merged config, and whether that is all of it."""
    try:
        return read_config(file).document, True
    except ConfigError:
        return fill_vars(_readable_keys(file, file.parent, set())).document, False


def headings(workspace: Workspace) -> list[Heading]:
    return [heading(workspace, name) for name in source_names(workspace)]


def heading_of(file: Path, document: dict[str, Any]) -> Heading:
    vertical, org, schedule = (document.get(key) for key in ("vertical", "org", "schedule"))
    priority: Any = schedule.get("priority") if isinstance(schedule, dict) else None
    is_retired = document.get("retired") is True
    routes = document.get("routes") or []
    routes = routes if isinstance(routes, list) else [routes]
    return Heading(
        name=file.stem,
        file=file,
        vertical=vertical.strip() if isinstance(vertical, str) else None,
        enabled=document.get("enabled") is not False and not is_retired,
        org=org.strip() if isinstance(org, str) else None,
        priority=priority if priority in get_args(Priority) else "normal",
        routes=tuple(route for route in routes if isinstance(route, str)),
        is_library_only=bool(routes) and not document.get("sources"),
        needs_browser=document.get("render_mode") == "playwright",
        delivers=bool(document.get("deliver")),
        is_retired=is_retired,
    )


def _readable_keys(file: Path, folder: Path, seen: set[Path]) -> dict[str, Any]:
    """Return the top-level keys that can be read of a broken config and of its bases."""
    if file in seen or len(seen) > MOST_BASES:
        return {}
    seen.add(file)
    try:
        own = read_json(file)
    except ConfigError:
        own = _keys_of_invalid_json(file)
    bases, keys = own.get("extends"), dict[str, Any]()
    for base in bases if isinstance(bases, list) else [bases]:
        if isinstance(base, str):
            keys |= inheritable_keys(
                _readable_keys(folder / base, folder, seen), folder / base, folder
            )
    return keys | own


def _keys_of_invalid_json(file: Path) -> dict[str, Any]:
    """Find the vertical, org, bases, routes and `notify` in a file that is not valid JSON.

    The source is then still selected, so it fails visibly instead of being left out.
    """
    try:
        text = read_text(file)
    except ConfigError:
        return {}
    pairs = re.findall(r"""["'](vertical|org)["']\s*:\s*["']([^"'\n]+)["']""", text)
    keys: dict[str, Any] = dict(reversed(pairs))
    if bases := re.search(r"""["']extends["']\s*:\s*(\[[^]]*|[^,\n]*)""", text):
        keys["extends"] = re.findall(r"""["']([^"'\n]+)["']""", bases[1])
    if notify := _own_notify(text):
        keys["notify"] = notify
    if routes := re.search(r"""["']routes["']\s*:\s*\[([^]]*)""", text):
        keys["routes"] = re.findall(r"""["']([^"'\n]+)["']""", routes[1])
        keys["sources"] = bool(re.search(r"""["']sources["']\s*:""", text))
    return keys


def _own_notify(text: str) -> list[str]:
    """Find the top-level `notify`. A watch rule's `notify` is inside a list, and is skipped."""
    depth = 0
    for token in re.finditer(_NOTIFY_OR_NESTING, text):
        depth = max(depth + (token[0] == "[") - (token[0] == "]"), 0)
        texts = re.findall(_QUOTED, token["urls"] or "") if depth == 0 else []
        if urls := [each[1:-1] for each in texts if "://" in each or "${" in each]:
            return urls
    return []
