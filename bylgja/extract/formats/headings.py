"""Finds the header of a table, and turns the rows below it into objects by heading."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from statistics import median_high

from bylgja.config.textfile import normalize_text
from bylgja.extract.formats.tables import SEPARATORS, TableError, TableRow, csv_rows
from bylgja.model.records import Value

_HEAD_ROWS = 50  # the header must be among this many rows that are not blank
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\W*', re.IGNORECASE)  # Excel's way to name it


def csv_objects(text: str) -> list[Value]:
    """Return an object for each row of a CSV text. An empty cell is null. Raises TableError."""
    return list(objects(split_rows(normalize_text(text).split("\n"))))


def split_rows(lines: Iterable[str]) -> Iterator[TableRow]:
    """Split the lines of a CSV file at the separator that fits its first rows best."""
    lines = iter(lines)
    head = list(islice(lines, 4 * _HEAD_ROWS))
    if head and (named := _SEPARATOR_LINE.fullmatch(head[0])):
        return csv_rows(chain([""], head[1:], lines), named[1])
    separator = max(SEPARATORS, key=lambda mark: _fit(head, mark))
    return csv_rows(chain(head, lines), separator)


def objects(rows: Iterable[TableRow]) -> Iterator[dict[str, Value]]:
    """Yield an object for each row below the header. Raises TableError."""
    filled = (row for row in rows if any(map(str.strip, row.cells)))
    if not (head := list(islice(filled, _HEAD_ROWS))):
        return
    at = _header_position(head)
    names = _names(head[at].cells)
    for row in chain(head[at + 1 :], filled):
        if row.fault:
            raise TableError(f"line {row.line:,}: {row.fault}")
        if any(map(str.strip, row.cells[len(names) :])):
            raise TableError(f"line {row.line:,}: has more cells than the header's {len(names)}.")
        values = dict.fromkeys(names)
        yield values | {name: c.strip() or None for name, c in zip(names, row.cells, strict=False)}


def _fit(lines: Sequence[str], separator: str) -> tuple[int, int]:
    """Return how many rows have the usual number of cells, if that is above one, and the number."""
    widths = [len(row.cells) for row in csv_rows(lines, separator) if any(row.cells)]
    usual = median_high(widths or [1])
    return (widths.count(usual) if usual > 1 else 0), usual


def _header_position(head: Sequence[TableRow]) -> int:
    """A title above the header fills fewer columns than the rows of the table do."""
    filled = [[n for n, cell in enumerate(row.cells, start=1) if cell.strip()] for row in head]
    usual = median_high(columns[-1] for columns in filled)
    for at, columns in enumerate(filled):
        is_as_wide = columns[-1] >= usual and 2 * len(columns) >= usual
        if is_as_wide or len(columns) > max(2, usual / 2):
            return at
    return 0


def _names(cells: Collection[str]) -> list[str]:
    names: dict[str, None] = {}
    for number, cell in enumerate(cells, start=1):
        name = " ".join(cell.split()) or f"column_{number}"
        while name in names:
            name = f"{name}_{number}"
        names[name] = None
    return list(names)
