"""Reads the rows of a CSV file or an xlsx workbook, whichever program saved it.

This module knows nothing about what the rows mean. Its functions raise TableError.
"""

import csv
import json
import posixpath
import re
import warnings
import zlib
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import datetime, time
from io import BytesIO, TextIOWrapper
from itertools import chain, islice
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from lxml import etree

from bylgja.config.textfile import normalize_text
from bylgja.model.errors import MissingExtraError
from bylgja.model.records import Value

SEPARATORS = ",;\t|"
MOST_COLUMNS = 200
MOST_UNPACKED_BYTES = 500_000_000
MOST_LINE_CHARACTERS = 10_000_000

_LONGEST_ROW_LINES = 200
_BAD_QUOTES = 'a quote is never closed. Close it, and write a quote inside a cell as "".'
_NOT_TEXT = "holds NUL bytes, so it is not text. Save it as CSV or xlsx."
_MOST_LINES = 1_048_576  # Excel's limit
_WORKBOOK = "xl/workbook.xml"
_LINK_FORMULA = re.compile(r'\s*HYPERLINK\(\s*"([^"]+)"\s*[,;)]', re.IGNORECASE)
_DAMAGE = (
    BadZipFile,
    zlib.error,
    SyntaxError,
    LookupError,
    ValueError,
    TypeError,
    OSError,
    EOFError,
)


class TableError(Exception):
    """The file cannot be read. The message is meant to follow the file's name."""


@dataclass(frozen=True, slots=True)
class TableRow:
    line: int
    cells: Sequence[str]
    fault: str | None = None  # why the row could not be split into cells
    links: Mapping[int, str] = field(default_factory=dict)  # the cells' hyperlinks, by column
    values: Sequence[Value] | None = None  # a sheet's cells, with its numbers as numbers


def text_lines(raw: bytes, encoding: str | None = None) -> tuple[list[str], int | None]:
    """Return the lines of a text file, and the number of the first one read as Windows-1252.

    That is what Excel writes in Western Europe. It is chosen line by line, because people join
    such files to UTF-8 ones.
    """
    chosen, first_legacy_line = encoding or json.detect_encoding(raw), None
    try:
        text = raw.decode(chosen)
    except LookupError:
        raise TableError(f"{encoding!r} is not an encoding. Name one such as cp1251.") from None
    except UnicodeError as error:
        if encoding or chosen != "utf-8" or not isinstance(error, UnicodeDecodeError):
            raise TableError(f"is not valid {chosen}. Save it as CSV UTF-8.") from None
        first_legacy_line = raw.count(b"\n", 0, error.start) + 1
        text = "".join(map(_decode_line, raw.splitlines(keepends=True)))
    if "\0" in text:
        raise TableError(_NOT_TEXT)
    return normalize_text(text).split("\n"), first_legacy_line


def file_lines(file: IO[bytes], encoding: str | None = None) -> Iterator[str]:
    """Yield the lines that `text_lines` would return, without holding the file in memory.

    The file is closed afterwards.
    """
    file.seek(0)
    chosen = encoding or json.detect_encoding(file.read(4))
    file.seek(0)
    is_mixed = not encoding and chosen.startswith("utf-8")
    # Latin-1 keeps each byte, so that a line can be decoded once its end is known.
    with TextIOWrapper(file, "latin-1" if is_mixed else chosen) as text:
        try:
            while line := text.readline(MOST_LINE_CHARACTERS + 1):
                if "\0" in line:
                    raise TableError(_NOT_TEXT)
                if len(line) > MOST_LINE_CHARACTERS:
                    raise TableError(f"has a line of over {MOST_LINE_CHARACTERS:,} characters.")
                if is_mixed and not line.isascii():
                    line = _decode_line(line.encode("latin-1"))
                yield line.lstrip("\ufeff").rstrip("\n\x1a")
        except UnicodeError:
            raise TableError(f"is not valid {chosen}.") from None


def csv_rows(lines: Iterable[str], separator: str) -> Iterator[TableRow]:
    """Split lines into rows. A stray quote spoils its own line and none of the following ones."""
    coming, ahead, number = iter(lines), deque[str](), 1
    while (line := ahead.popleft() if ahead else next(coming, None)) is not None:
        taken = 1
        if '"' not in line:
            yield TableRow(number, line.split(separator))
        elif whole := _quoted_row(chain([line], _peek(ahead, coming)), separator):
            yield TableRow(number, whole[0])
            taken = whole[1]
        elif line.count('"') % 2 or len(line) >= csv.field_size_limit():
            yield TableRow(number, [line], _BAD_QUOTES if line.count('"') % 2 else "is too long.")
        else:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            yield TableRow(number, cells)
        for _ in range(taken - 1):
            ahead.popleft()
        number += taken


def workbook_rows(raw: bytes) -> dict[str, list[TableRow]]:
    """Return the rows of each visible sheet, with their hyperlinks. May raise MissingExtraError."""
    with _refusing_damage(), warnings.catch_warnings(action="ignore"):
        sheets = {name: list(rows) for name, rows in sheets_of(BytesIO(raw), MOST_COLUMNS + 1)}
        with ZipFile(BytesIO(raw)) as archive:
            targets = _targets(archive, _WORKBOOK)
            parts = {
                sheet.get("name"): posixpath.join("/xl", targets[_relation(sheet)]).lstrip("/")
                for sheet in _elements(archive.read(_WORKBOOK), "sheet")
            }
            return {name: _linked(rows, archive, parts[name]) for name, rows in sheets.items()}


def sheets_of(
    file: IO[bytes], most_columns: int | None = None
) -> Iterator[tuple[str, Iterator[TableRow]]]:
    """Yield each visible sheet's name and rows, without hyperlinks. May raise MissingExtraError."""
    with _refusing_damage(), ZipFile(file) as archive:
        _check_archive(archive)
    try:
        from openpyxl import load_workbook
    except ImportError:
        raise MissingExtraError("xlsx", "Reading an xlsx file") from None
    warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
    with _refusing_damage(), closing(load_workbook(file, read_only=True, data_only=True)) as book:
        for sheet in book.worksheets:
            if sheet.sheet_state == "visible":
                yield sheet.title, _sheet_rows(sheet, most_columns)


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise TableError(f"is damaged ({error}). Save it again, as xlsx or CSV.") from None


def _decode_line(raw: bytes) -> str:
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        return raw.decode("cp1252", "replace")


def _peek(ahead: deque[str], coming: Iterator[str]) -> Iterator[str]:
    """Yield the next lines, and keep them in `ahead` so that they can be read again."""
    yield from ahead
    for line in coming:
        ahead.append(line)
        yield line


def _quoted_row(lines: Iterator[str], separator: str) -> tuple[list[str], int] | None:
    """Return the cells of the first row and how many lines it takes, or None if malformed."""
    coming = (f"{line}\n" for line in islice(lines, _LONGEST_ROW_LINES))
    reader = csv.reader(coming, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return next(reader), reader.line_num
    except csv.Error:
        return None


def _check_archive(archive: ZipFile) -> None:
    if _WORKBOOK not in archive.namelist() or any(f.flag_bits & 1 for f in archive.infolist()):
        raise TableError("is a zip file, but no xlsx workbook. Save it as xlsx or CSV.")
    if sum(each.file_size for each in archive.infolist()) > MOST_UNPACKED_BYTES:
        limit = f"{MOST_UNPACKED_BYTES:,}"
        raise TableError(f"unpacks to more than the limit of {limit} bytes. Split it.")


def _sheet_rows(sheet: Any, most_columns: int | None) -> Iterator[TableRow]:
    sheet.reset_dimensions()  # some programs state a size that is too small
    with _refusing_damage():
        for line, row in enumerate(sheet.iter_rows(values_only=True), start=1):
            if line > _MOST_LINES:
                raise ValueError(f"the sheet {sheet.title} has more rows than Excel allows")
            cells = [_text(value) for value in row[:most_columns]]
            while cells and not cells[-1]:
                cells.pop()
            values = [
                value if isinstance(value, int | float) else cell.strip() or None
                for value, cell in zip(row, cells, strict=False)
            ]
            yield TableRow(line, cells, values=values)


def _text(value: object) -> str:
    if isinstance(value, datetime):
        return (value.date() if value.time() == time() else value).isoformat()
    return "" if value is None else str(value)


def _linked(rows: list[TableRow], archive: ZipFile, part: str) -> list[TableRow]:
    """Return the rows that have a cell or a hyperlink, with their hyperlinks."""
    links = _links(archive, part, len(rows))
    return [
        TableRow(row.line, row.cells or [""], links=links.get(row.line, {}))
        for row in rows
        if row.cells or row.line in links
    ]


def _links(archive: ZipFile, part: str, last_line: int) -> dict[int, dict[int, str]]:
    """Return the hyperlinks by line and column.

    openpyxl reads hyperlinks only when it loads every cell into memory, which is too slow.
    """
    from openpyxl.utils import range_boundaries

    xml, links = archive.read(part), defaultdict[int, dict[int, str]](dict)
    if b"hyperlink" not in xml and b"HYPERLINK" not in xml:
        return {}
    targets = _targets(archive, part)
    for element in _elements(xml, "c", "hyperlink"):
        formula = _LINK_FORMULA.match(element.findtext("{*}f") or "")
        target = formula[1] if formula else targets.get(_relation(element))
        if target and (place := element.get("ref") or element.get("r")):
            column, first, _, last = range_boundaries(place)
            for line in range(first or 1, min(last or last_line, last_line) + 1):
                links[line][(column or 1) - 1] = target
    return links


def _targets(archive: ZipFile, part: str) -> dict[str, str]:
    """Return the target of each of a part's relationships, by id."""
    folder, name = posixpath.split(part)
    if (relations := f"{folder}/_rels/{name}.rels") not in archive.namelist():
        return {}
    found = _elements(archive.read(relations), "Relationship")
    return {each.attrib["Id"]: each.attrib["Target"] for each in found}


def _relation(element: etree._Element) -> str:
    return next((value for name, value in element.items() if name.endswith("}id")), "")


def _elements(xml: bytes, *names: str) -> Iterator[etree._Element]:
    """Yield the named elements. Each is cleared when the next is requested."""
    tags = [f"{{*}}{name}" for name in (*names, "row")]
    for _, element in etree.iterparse(BytesIO(xml), tag=tags, resolve_entities=False):
        if etree.QName(element).localname in names:
            yield element
        element.clear()
