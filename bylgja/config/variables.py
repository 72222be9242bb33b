"""Fills `${NAME}` and `${NAME:-default}` into a config or a command-line argument."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from bylgja.config.keypath import KeyPath
from bylgja.model.errors import UsageError, did_you_mean

_REFERENCE = re.compile(
    r"""(?P<escape>\$\$\{)
      | \$\{(?P<name>[A-Za-z_][A-Za-z0-9_]*)
            (?::-(?P<default>(?:[^{}$]|\$(?!\{)|\{\w*\})*+))?\}
      | \$\{(?=\s*[A-Za-z_}])""",
    re.VERBOSE,
)
_FILLED_PARTS = (
    ("sources",),
    ("request",),
    ("pages",),
    ("listing", "link_prefix"),
    ("listing", "link_template"),
)
# A variable is always text, so for these keys (listed by parent object) it is parsed as JSON.
_NOT_TEXT = {
    "request": ("rate_limit", "concurrency", "retries", "robots"),
    "pagination": ("start", "step", "max_pages", "next_header"),
}


@dataclass(frozen=True, slots=True)
class VariableUse:
    """One place where a variable was filled in."""

    path: KeyPath
    name: str
    value: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class FilledConfig:
    document: dict[str, Any] = field(repr=False)
    uses: tuple[VariableUse, ...]
    faults: tuple[tuple[KeyPath, str], ...]  # the text at these places is left as written


def fill_variables(document: dict[str, Any], variables: Mapping[str, str]) -> FilledConfig:
    """Return a copy of `document` with its variables filled in.

    An empty variable counts as unset, and `$${` is a literal `${`. A variable's value is not
    searched for further variables.
    """
    uses: list[VariableUse] = []
    faults: list[tuple[KeyPath, str]] = []

    def value_of(match: re.Match[str], path: KeyPath) -> str:
        name = match["name"]
        if match["escape"]:
            return "${"
        if not name:
            faults.append((path, "write ${NAME} or ${NAME:-default}, or $${ for a literal ${."))
            return match[0]
        value = variables[name] if variables.get(name, "").strip() else match["default"]
        if value is None:
            faults.append((path, _unset(name, variables)))
            return match[0]
        uses.append(VariableUse(path, name, value))
        return value

    def fill(value: Any, path: KeyPath) -> Any:
        if isinstance(value, dict):
            return {key: fill(each, (*path, key)) for key, each in value.items()}
        if isinstance(value, list):
            return [fill(each, (*path, index)) for index, each in enumerate(value)]
        if not isinstance(value, str) or not any(path[: len(at)] == at for at in _FILLED_PARTS):
            return value
        text = _REFERENCE.sub(lambda match: value_of(match, path), value)
        return text if text == value else _typed(text, path)

    return FilledConfig(fill(document, ()), tuple(uses), tuple(dict.fromkeys(faults)))


def _typed(text: str, path: KeyPath) -> Any:
    is_literal = re.fullmatch(r"true|false|-?[0-9.]{1,20}", text.strip().lower())
    if is_literal and len(path) > 1 and path[-1] in _NOT_TEXT.get(str(path[-2]), ()):
        with suppress(ValueError):
            return json.loads(text.lower())
    return text


def _unset(name: str, variables: Mapping[str, str]) -> str:
    if name in variables:
        return f"the variable {name} is empty. Give it a value in the workspace's .env."
    alike = (other for other in variables if other[:3].lower() == name[:3].lower())
    return (
        f"the variable {name} is not set. Add {name}=… to the workspace's .env."
        f"{did_you_mean(name, alike)}"
    )


def fill_argument(text: str, variables: Mapping[str, str]) -> str:
    """Fill variables into a URL argument, so that its password stays off the command line.

    The rules are those of a config's `request`. Raise UsageError for a variable that is not set.
    """
    filled = fill_variables({"request": text}, variables)
    if filled.faults:
        raise UsageError(f"In the URL, {filled.faults[0][1]}")
    return str(filled.document["request"]).strip()
