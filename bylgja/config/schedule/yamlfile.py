"""Reads YAML so that an error affects only its own entry, and records the line of each key.

Every scalar is returned as text or None. The key then decides what `9:30` or `off` means, which
would otherwise depend on the version of YAML.
"""

import re
import textwrap
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from bylgja.config.keypath import KeyPath
from bylgja.config.textfile import FENCE_ADVICE, is_code_fence

MOST_CHARACTERS = 200_000
_MOST_VALUES = 100_000  # counted with aliases expanded
_DEEPEST_NESTING = 20
_MOST_REPAIRS = 10
_MERGE_TAG = "tag:yaml.org,2002:merge"
_NULL_TAG = "tag:yaml.org,2002:null"
_OPENS_BLOCK = re.compile(r"[^#]*:\s*(&\S+\s*)?(#.*)?")
_OPENS_ENTRY = re.compile(r"[^#:{]*:\s*(&\S+\s*)?([{#].*)?")
_NEEDS_QUOTES = re.compile(r"(\w+):\s+((?:\*[/ ]|@)(?:[^,}#]|,(?=\S))*)")


@dataclass(frozen=True, slots=True)
class Flaw:
    path: KeyPath  # the part that is affected; empty for the whole file
    line: int
    message: str
    rows: range = range(0)  # the rows of an entry that cannot be parsed


@dataclass
class ParsedYaml:
    data: Any = None
    lines: dict[KeyPath, int] = field(default_factory=dict)
    flaws: list[Flaw] = field(default_factory=list)

    def line_of(self, path: KeyPath) -> int:
        """Return the line of the key, or of its nearest parent that is in the file."""
        above = (path[:length] for length in range(len(path), 0, -1))
        return next((self.lines[each] for each in above if each in self.lines), 1)


@dataclass(frozen=True, slots=True)
class _YamlEntry:
    """One schedule or default, found by its indentation alone."""

    path: KeyPath
    rows: range
    is_aligned: bool


class _UnreadableError(Exception):
    def __init__(self, message: str, row: int = 0, is_alias: bool = False) -> None:
        self.message, self.row, self.is_alias = message, row, is_alias


def read_yaml(text: str) -> ParsedYaml:
    """Never raise. What cannot be read is left out of `data` and listed in `flaws`."""
    document = ParsedYaml()
    try:
        if len(text) > MOST_CHARACTERS:
            raise _UnreadableError(f"is longer than the limit of {MOST_CHARACTERS:,} characters.")
        if root := _compose_valid_entries(text.split("\n"), document.flaws):
            document.data = _plain(root, (), document, iter(range(_MOST_VALUES)))
    except _UnreadableError as error:
        document.flaws.append(Flaw((), error.row + 1, error.message))
    return document


def compose(text: str) -> Node | None:
    """Return the node tree, which has the position of each node. Raise YAMLError."""
    text = text.replace("\xa0", " ")  # no-break spaces come with text copied from a web page
    with warnings.catch_warnings(action="ignore"):
        root: Node | None = YAML(typ="safe", pure=True).compose(text)
    return root


def _compose_rows(rows: list[str]) -> Node | None:
    for row, line in enumerate(rows):  # the parser would take seconds to refuse this
        if sum(map(line.count, "[{")) - sum(map(line.count, "]}")) > _DEEPEST_NESTING:
            raise _UnreadableError("is nested too deeply. Simplify it.", row)
    text = "\n".join(rows)
    try:
        return compose(text)
    except (RecursionError, AssertionError, ValueError):
        raise _UnreadableError("is nested too deeply, or is not plain YAML. Simplify it.") from None
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or "it holds a control character"
        if "stream" in problem or "':'" in problem:  # point to where the unfinished part began
            mark = getattr(error, "context_mark", None) or mark
        row = text.count("\n", 0, mark.index if mark else getattr(error, "position", 0))
        message = f"not valid YAML: {_syntax_hint(rows[row], problem)}"
        raise _UnreadableError(message, row, "undefined alias" in problem) from None


def _syntax_hint(line: str, problem: str) -> str:
    if match := _NEEDS_QUOTES.search(line):
        return (
            f'a value that starts with * or @ needs quotes. Write {match[1]}: "{match[2].strip()}"'
        )
    if is_code_fence(line):
        return FENCE_ADVICE
    if "\t" in line:
        return "YAML does not allow tabs here. Use spaces."
    if "${" in line:
        return "a value with ${NAME} needs quotes inside { and }."
    if "another document" in problem:
        return "a second document starts here. Remove the ---."
    return f"{problem}. Check the indentation, quotes and brackets here."


def _compose_valid_entries(rows: list[str], flaws: list[Flaw]) -> Node | None:
    """Blank out the entries that cannot be parsed, so that other lines keep their numbers."""

    def drop(entry: _YamlEntry, row: int, message: str) -> None:
        flaws.append(Flaw(entry.path, row + 1, message, entry.rows))
        rows[entry.rows.start : entry.rows.stop] = [""] * len(entry.rows)

    try:
        return _compose_rows(rows)
    except _UnreadableError:
        rows[:] = ["" if row.lstrip().startswith("#") else row for row in rows]
        entries = list(_entries(rows, range(len(rows)), ()))
    # An open quote or bracket swallows its neighbours, so each entry is first tried alone.
    for entry in entries:
        if error := _error_alone(entry, rows):
            drop(entry, entry.rows.start + error.row, error.message)
    for _ in range(_MOST_REPAIRS):
        try:
            return _compose_rows(rows)
        except _UnreadableError as error:
            culprit = next((entry for entry in entries if error.row in entry.rows), None)
            if not culprit or (len(culprit.path) < 2 and culprit.path != ("summary",)):
                raise
            drop(culprit, error.row, error.message)
    return _compose_rows(rows)


def _error_alone(entry: _YamlEntry, rows: list[str]) -> _UnreadableError | None:
    if rows[entry.rows.start].startswith("%"):  # a directive cannot be parsed alone
        return None
    own = rows[entry.rows.start : entry.rows.stop]
    if "\t" in own[0].removesuffix(own[0].lstrip()):
        return _UnreadableError("not valid YAML: it is indented with a tab. Use spaces.")
    try:
        _compose_rows(textwrap.dedent("\n".join(own)).split("\n"))
    except _UnreadableError as error:
        return None if error.is_alias else error
    if not entry.is_aligned:
        return _UnreadableError("is not indented like its neighbours. Line it up with them.")
    return None


def _entries(rows: list[str], within: range, path: KeyPath) -> Iterator[_YamlEntry]:
    is_last_level = len(path) == (2 if path[:1] == ("verticals",) else 1)
    starts: list[int] = []
    for row in within:
        text = rows[row].strip()
        if not text or text.startswith("#") or (starts and text.startswith(("}", "]", "- "))):
            continue
        is_deeper = bool(starts) and _indent(rows[row]) > _indent(rows[starts[-1]])
        if not is_deeper or (is_last_level and _is_misplaced_entry(rows, row, starts[-1])):
            starts.append(row)
    usual = [indent for indent, _ in Counter(_indent(rows[row]) for row in starts).most_common(1)]
    for start, stop in zip(starts, [*starts[1:], within.stop], strict=False):
        inner = (*path, rows[start].partition(":")[0].strip().strip("'\""))
        if not is_last_level and _OPENS_BLOCK.fullmatch(rows[start]):
            yield from _entries(rows, range(start + 1, stop), inner)
        else:
            yield _YamlEntry(inner, range(start, stop), _indent(rows[start]) in usual)


def _is_misplaced_entry(rows: list[str], row: int, previous: int) -> bool:
    """No setting holds a mapping, so a line that opens one is an entry indented too far."""
    is_setting_deep = _indent(rows[row]) >= 2 * _indent(rows[previous])
    return bool(_OPENS_ENTRY.fullmatch(rows[row])) and not is_setting_deep


def _indent(line: str) -> int:
    line = line.expandtabs(2)
    return len(line) - len(line.lstrip())


def _plain(node: Node, path: KeyPath, document: ParsedYaml, budget: Iterator[int]) -> Any:
    if len(path) > _DEEPEST_NESTING or next(budget, None) is None:
        raise _UnreadableError("is nested too deeply, or its aliases repeat too much. Simplify it.")
    if isinstance(node, ScalarNode):
        return None if node.tag == _NULL_TAG else node.value
    if not isinstance(node, MappingNode):
        return [_plain(each, (*path, at), document, budget) for at, each in enumerate(node.value)]
    merged: dict[str, Any] = {}
    own: dict[str, Any] = {}
    for key, value in node.value:
        line = key.start_mark.line + 1
        if not isinstance(key, ScalarNode):
            document.flaws.append(Flaw(path, line, "a key must be a plain name."))
        elif key.tag == _MERGE_TAG:
            parents = _plain(value, (*path, "<<"), document, budget)
            for parent in parents if isinstance(parents, list) else [parents]:
                merged = (parent if isinstance(parent, dict) else {"<<": parent}) | merged
        elif key.value in own:
            first = document.lines[*path, key.value]
            message = f"is written twice, here and on line {first}. Remove or rename one."
            document.flaws.append(Flaw((*path, key.value), line, message))
        else:
            document.lines[*path, key.value] = line
            own[key.value] = _plain(value, (*path, key.value), document, budget)
    return merged | own
