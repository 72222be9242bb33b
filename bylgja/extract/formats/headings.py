"""Finds the header of a table, and turns the rows below it into objects by heading."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from statistics import median_high

from bylgja.config.textfile import is_code_fence, normalize_text
from bylgja.extract.formats.tables import SEPARATORS, TableError, TableRow, csv_rows
from bylgja.model.records import Value
from bylgja.model.text import shorten

MOST_HEADINGS = 2000

_HEAD_ROWS = 50  # the header must be among this many rows that are not blank
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\W*', re.IGNORECASE)  # Excel's way to name it
# What a spreadsheet shows for a formula that failed. As a number, `#DIV/0!` would read as 0.
_CELL_ERRORS = frozenset(("#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"))
_SPACING = re.compile(r"[\s_.:()\[\]\-\u200b-\u200f\ufeff]+")


@dataclass(frozen=True, slots=True)
class Columns:
    """The headings that a config reads. They match in any case, spacing and punctuation."""

    read: tuple[str, ...] = ()
    needed: tuple[str, ...] = ()  # A table that lacks one of these is refused.

    def count_in(self, row: TableRow) -> int:
        if not self.read:
            return 0
        return len({*map(_folded, self.read)} & {*map(_folded, row.cells[:MOST_HEADINGS])})


@dataclass(frozen=True, slots=True)
class BadRow:
    """A row that cannot be read. The rows around it can."""

    message: str


def csv_objects(text: str) -> list[Value]:
    """Return an object for each row of a CSV text. An empty cell is null. Raises TableError."""
    found: list[Value] = []
    for each in objects(split_rows(normalize_text(text).split("\n"))):
        if isinstance(each, BadRow):
            raise TableError(each.message)
        found.append(each)
    return found


def split_rows(lines: Iterable[str], columns: Columns = Columns()) -> Iterator[TableRow]:
    """Split the lines of a CSV file at the separator that fits its first rows best."""
    lines = iter(lines)
    head = list(islice(lines, 4 * _HEAD_ROWS))
    if head and (named := _SEPARATOR_LINE.fullmatch(head[0])):
        return csv_rows(chain([""], head[1:], lines), named[1])
    separator = max(SEPARATORS, key=lambda mark: _fit(head, mark, columns))
    return csv_rows(chain(head, lines), separator)


def objects(
    rows: Iterable[TableRow], columns: Columns = Columns(), ends_line: bool = True
) -> Iterator[dict[str, Value] | BadRow]:
    """Yield an object for each row below the header. Raises TableError.

    Without `ends_line`, the text stops in its last line, which may have lost its end.
    """
    filled = (
        row
        for row in rows
        if any(map(str.strip, row.cells))
        and (len(row.cells) > 1 or not is_code_fence(row.cells[0]))
    )
    if not (head := list(islice(filled, _HEAD_ROWS))):
        return
    at = _header_position(head, columns)
    header = head[at]
    names = column_names(header.cells, columns)
    width = len(header.cells)
    for row, following in pairwise(chain(head[at + 1 :], filled, [None])):
        assert row is not None
        if row.fault:
            yield BadRow(f"line {row.line:,}: {row.fault}")
        elif not (following or ends_line) and len(row.cells) < width:
            yield BadRow(f"line {row.line:,} stops before its last cell: the file is cut short")
        elif row.values is None and any(map(str.strip, row.cells[len(header.cells) :])):
            yield BadRow(
                f"line {row.line:,} has more cells than the {len(header.cells)} of the header. "
                "A cell that holds the separator needs quotes."
            )
        elif row.cells != header.cells:  # Joined files repeat their header.
            yield _object(row, names)
        width = min(len(row.cells), len(header.cells))


def _object(row: TableRow, names: dict[str, int]) -> dict[str, Value]:
    values = row.values or [cell.strip() or None for cell in row.cells]
    return {
        name: values[at] if at < len(values) and values[at] not in _CELL_ERRORS else None
        for name, at in names.items()
    }


def _fit(lines: Sequence[str], separator: str, columns: Columns) -> tuple[int, int, int]:
    """Rank a separator by the headings that it finds, and then by its rows of the usual width."""
    rows = [row for row in csv_rows(lines, separator) if any(row.cells)]
    widths = [len(row.cells) for row in rows]
    usual = median_high(widths or [1])
    named = max(map(columns.count_in, rows[:_HEAD_ROWS]), default=0)
    return named, (widths.count(usual) if usual > 1 else 0), usual


def _header_position(head: Sequence[TableRow], columns: Columns) -> int:
    """Take the row with the config's headings. A title fills fewer cells than the table does."""
    filled = [[n for n, cell in enumerate(row.cells, start=1) if cell.strip()] for row in head]
    named = [columns.count_in(row) for row in head]
    candidates = [at for at, count in enumerate(named) if count == max(named)]
    usual = median_high(places[-1] for places in filled)
    for at in candidates:
        is_as_wide = filled[at][-1] >= usual and 2 * len(filled[at]) >= usual
        if is_as_wide or len(filled[at]) > max(2, usual / 2):
            return at
    return candidates[0]


def column_names(cells: Sequence[str], columns: Columns = Columns()) -> dict[str, int]:
    """Return each column's position by its heading, and by the config's spelling of that.

    Raises TableError.
    """
    if len(cells) > MOST_HEADINGS:
        raise TableError(f"has more than the limit of {MOST_HEADINGS:,} columns.")
    names: dict[str, int] = {}
    for at, cell in enumerate(cells):
        name = " ".join(cell.split()) or f"column_{at + 1}"
        while name in names:
            name = f"{name}_{at + 1}"
        names[name] = at
    shown = shorten(", ".join(names), 400)
    by_folded = {_folded(name): at for name, at in reversed(names.items())}
    for name in columns.read:
        if (found := by_folded.get(_folded(name))) is not None:
            names.setdefault(name, found)
    if missing := [name for name in columns.needed if name not in names]:
        lacking = " or ".join(map(repr, missing))
        raise TableError(f"has no column {lacking}. Its columns are: {shown}")
    return names


def _folded(heading: str) -> str:
    return _SPACING.sub("", unicodedata.normalize("NFKC", heading[:300]).casefold()) or heading
