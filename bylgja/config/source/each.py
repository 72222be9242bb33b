"""Reads the lists of a source's `each`: written out, as a range, or from a file."""

import csv
import io
import json
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from bylgja.config.source import EachList, Source
from bylgja.config.textfile import is_code_fence, read_text
from bylgja.model.errors import ConfigError, Problem
from bylgja.model.records import Value
from bylgja.model.text import shorten

_MOST_COMBINATIONS = 50_000
_SEPARATORS = ",;\t|"
_WORKBOOK_ENDINGS = (".xlsx", ".xlsm", ".xls", ".ods")
_FORMS = 'Write a list, a range such as {"from": 1, "to": 9}, or {"file": "terms.txt"}.'


class _ListError(ValueError):
    """A list cannot be read. The message says why, and what to do."""


def with_each(
    source: Source, document: Mapping[str, Any], home: Path
) -> tuple[Source, list[Problem]]:
    """Return the source with its lists read, and their problems. A faulty list is left empty."""
    origins, problems = [], []
    parts = zip(source.origins, document.get("sources", ()), strict=True)
    for number, (origin, part) in enumerate(parts):
        lists, where = [], f"sources[{number}].each"
        for name, written in part.get("each", {}).items():
            try:
                lists.append(EachList(name, _values(written, (home, source.file.parent))))
            except _ListError as error:
                lists.append(EachList(name, ()))
                problems.append(Problem(source.file, f"{where}.{name}", str(error)))
        if (count := math.prod(len(each.values) for each in lists)) > _MOST_COMBINATIONS:
            problems.append(Problem(source.file, where, _too_many(count)))
            lists = [EachList(each.name, ()) for each in lists]
        origins.append(replace(origin, each=tuple(lists)))
    return replace(source, origins=tuple(origins)), problems


def _too_many(count: int) -> str:
    return (
        f"gives {count:,} combinations, and the limit is {_MOST_COMBINATIONS:,}. "
        "Shorten the lists, or share them out among several configs."
    )


def _values(written: Any, folders: tuple[Path, ...]) -> tuple[Value, ...]:
    if isinstance(written, list):
        values = written
    elif written.keys() - {"step"} == {"from", "to"}:
        values = _range(*(int(written.get(key, 1)) for key in ("from", "to", "step")))
    elif written.keys() - {"column"} == {"file"}:
        values = _from_file(_find(written["file"], folders), written.get("column"))
    else:
        raise _ListError(f"is neither a whole range nor a file. {_FORMS}")
    return tuple({json.dumps(value): value for value in values}.values())


def _range(first: int, last: int, step: int) -> list[Value]:
    count = (last - first) // step + 1
    if count < 1:
        raise _ListError(f'never gets from {first} to {last}. Swap them, or set "step": {-step}.')
    if count > _MOST_COMBINATIONS:
        raise _ListError(_too_many(count))
    return [first + index * step for index in range(count)]


def _find(name: str, folders: tuple[Path, ...]) -> Path:
    """Refuse hidden files such as `.env`, and files elsewhere: the lines are sent to a site."""
    paths = []
    for folder in folders:
        parts = Path(os.path.relpath(folder / name, folder)).parts if "\0" not in name else ()
        if parts and not any(part.startswith(".") for part in parts):
            paths.append(folder.joinpath(*parts))
    if not paths:
        raise _ListError(f"{name!r} is hidden or outside the workspace. Put it in {folders[0]}.")
    return next((path for path in paths if os.path.lexists(path)), paths[0])


def _from_file(path: Path, column: str | None) -> list[Value]:
    if path.suffix.lower() in _WORKBOOK_ENDINGS:
        raise _ListError(f"{path.name} is a workbook. Save it as CSV UTF-8, and name that file.")
    if column is None and path.suffix.lower() in (".csv", ".tsv"):
        raise _ListError(f'{path.name} is a table. Add "column" with the heading of its values.')
    try:
        text = read_text(path)
    except ConfigError as error:
        [problem] = error.problems
        place = f", {problem.where}" if problem.where else ""
        raise _ListError(f"{path}{place}: {problem.message}") from None
    lines = [line for line in text.split("\n") if not is_code_fence(line)]
    cells = lines if column is None else _column("\n".join(lines), column, path)
    values: list[Value] = [value for cell in cells if (value := cell.strip().strip("\ufeff\u200b"))]
    if not values:
        raise _ListError(f"{path} holds no values. Write one on each line.")
    return values


def _column(text: str, heading: str, path: Path) -> Iterator[str]:
    """Yield the cells below the heading. The separator is the one that splits its row most."""
    wanted, tables = heading.strip().casefold(), []
    for separator in _SEPARATORS:
        try:
            rows = list(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise _ListError(f"{path} is not valid CSV ({error}). Check its quotes.") from None
        for number, row in enumerate(rows):
            if wanted in (headings := [cell.strip().casefold() for cell in row]):
                tables.append((headings, rows[number + 1 :]))
                break
    if not tables:
        start = shorten(text.strip().partition("\n")[0], 80)
        raise _ListError(f"{path} has no column {heading!r}. It starts with {start!r}.")
    headings, rows = max(tables, key=lambda table: len(table[0]))
    index = headings.index(wanted)
    for row in rows:
        if any(map(str.strip, row[len(headings) :])):
            shown = shorten(" | ".join(row), 80)
            raise _ListError(f"{path} has more cells than headings in {shown!r}. Quote the value.")
        if index < len(row) and row[index].strip().casefold() != wanted:
            if "\n" in row[index].strip():
                shown = shorten(row[index], 80)
                raise _ListError(f"{path} has a line break in {shown!r}. Check its quotes.")
            yield row[index]
