"""Fills `${NAME}` and `${NAME:-default}` into a config or a command-line argument."""

import json
import re
from collections.abc import Iterator, Mapping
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
# The environment fills nothing under these keys, so there a default stands in for a missing var.
_ONLY_VARS = ("name", "description", "vertical", "org", "routes", "fields", "listing", "filter")
_LONGEST_VAR = 4000
_MOST_VARS = 200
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
        if not isinstance(value, str) or not _is_filled_part(path):
            return value
        text = _REFERENCE.sub(lambda match: value_of(match, path), value)
        return text if text == value else _typed(text, path)

    return FilledConfig(fill(document, ()), tuple(uses), tuple(dict.fromkeys(faults)))


def sole_variable(text: str) -> str | None:
    """Return the variable's name if the text is `${NAME}` and nothing else."""
    match = _REFERENCE.fullmatch(text.strip())
    return match["name"] if match and match["default"] is None else None


def fill_vars(document: dict[str, Any]) -> FilledConfig:
    """Return a copy of `document` with its own `vars` filled in everywhere, and without that key.

    A var may use other vars. Every other reference is left for `fill_variables`.
    """
    written = {} if document.get("vars") is None else document["vars"]
    if faults := tuple(_var_faults(written)):
        return FilledConfig(document, (), faults)
    own = {name: value for name, value in written.items() if value is not None}
    texts = _var_texts(own)
    if too_long := [name for name, text in texts.items() if len(text) > _LONGEST_VAR]:
        message = f"is over {_LONGEST_VAR:,} characters. Shorten it."
        return FilledConfig(document, (), ((("vars", too_long[0]), message),))
    uses: list[VariableUse] = []

    def value_of(match: re.Match[str], path: KeyPath) -> str:
        if match["name"] in own:
            if _is_filled_part(path):
                uses.append(VariableUse(path, match["name"], texts[match["name"]]))
            return texts[match["name"]]
        has_default = match["default"] is not None and path[0] in _ONLY_VARS
        return match["default"] if has_default and not _is_filled_part(path) else match[0]

    def fill(value: Any, path: KeyPath) -> Any:
        if isinstance(value, dict):
            return {key: fill(each, (*path, key)) for key, each in value.items()}
        if isinstance(value, list):
            return [fill(each, (*path, index)) for index, each in enumerate(value)]
        if not isinstance(value, str):
            return value
        text = _REFERENCE.sub(lambda match: value_of(match, path), value)
        whole = _REFERENCE.fullmatch(value)
        if whole and isinstance(own.get(whole["name"]), int | float):
            return own[whole["name"]]
        return text if text == value else _typed(text, path)

    filled = fill({key: each for key, each in document.items() if key != "vars"}, ())
    return FilledConfig(filled, tuple(uses), ())


def _var_texts(own: dict[str, Any]) -> dict[str, str]:
    """Fill the vars into one another. A var's own name in its value refers to the environment."""
    texts: dict[str, str] = {}

    def text_of(name: str, above: tuple[str, ...]) -> str:
        def inner(match: re.Match[str]) -> str:
            is_own = match["name"] in own and match["name"] not in (*above, name)
            text = text_of(match["name"], (*above, name)) if is_own else match[0]
            return text if len(text) <= _LONGEST_VAR else ""  # It is reported as too long.

        if name not in texts:
            text = own[name] if isinstance(own[name], str) else json.dumps(own[name])
            texts[name] = _REFERENCE.sub(inner, text)
        return texts[name]

    return {name: text_of(name, ()) for name in own}


def _var_faults(written: object) -> Iterator[tuple[KeyPath, str]]:
    if not isinstance(written, dict) or len(written) > _MOST_VARS:
        yield ("vars",), f'must hold up to {_MOST_VARS} names, as in {{"HOST": "a.example"}}.'
        return
    for name, value in written.items():
        if not (name.isascii() and name.isidentifier()):
            yield ("vars", name), "cannot name a variable. Use letters, digits and _, as in HOST."
        elif isinstance(value, list | dict):
            yield ("vars", name), "must be a text, a number, true or false."


def _is_filled_part(path: KeyPath) -> bool:
    return any(path[: len(at)] == at for at in _FILLED_PARTS)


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
