"""Writes records as JSON, JSON Lines, CSV or xlsx, a row at a time."""

import codecs
import csv
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

from bylgja.model.errors import MissingExtraError, StorageError, UsageError
from bylgja.model.query import Flat
from bylgja.model.records import Value
from bylgja.model.terms import text_of
from bylgja.store.encoding import storable, to_json

SHEET_ROWS = 1_048_576
SHEET_COLUMNS = 16_384
CELL_CHARACTERS = 32_767

_FORMULA_START = re.compile(r"[\t\r\n]|[\s\ufeff]*[=+\-@＝＋－＠]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9][0-9.,]*")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_LARGEST_EXACT = 10**15  # a spreadsheet rounds longer whole numbers


@dataclass(slots=True)
class ExportCounts:
    records: int = 0
    cells_cut: int = 0  # to the length that xlsx allows
    rows: int | None = None  # if the records were exploded into rows
    merged_from: int | None = None  # if the records were merged, how many there were before


def write_json(file: BinaryIO, _columns: Sequence[str], records: Iterable[Flat]) -> ExportCounts:
    written = ExportCounts()
    for record in records:
        file.write((b",\n" if written.records else b"[\n") + to_json(record).encode())
        written.records += 1
    file.write(b"\n]\n" if written.records else b"[]\n")
    return written


def write_jsonl(file: BinaryIO, _columns: Sequence[str], records: Iterable[Flat]) -> ExportCounts:
    written = ExportCounts()
    for record in records:
        # Some programs treat these characters as line breaks.
        line = to_json(record)
        for separator in "\x85\u2028\u2029":
            line = line.replace(separator, f"\\u{ord(separator):04x}")
        file.write(line.encode() + b"\n")
        written.records += 1
    return written


def write_csv(
    file: BinaryIO, columns: Sequence[str], records: Iterable[Flat], *, is_raw: bool = False
) -> ExportCounts:
    """Unless `is_raw`, text that a spreadsheet would run as a formula gets a leading `'`."""
    written, cell = ExportCounts(), _raw_cell if is_raw else _csv_cell
    writer = csv.writer(codecs.getwriter("utf-8")(file))
    writer.writerow(map(cell, columns))
    for record in records:
        writer.writerow([cell(record.get(name)) for name in columns])
        written.records += 1
    return written


def write_xlsx(file: BinaryIO, columns: Sequence[str], records: Iterable[Flat]) -> ExportCounts:
    """Rows that do not fit in one sheet continue in the next."""
    try:
        from openpyxl import Workbook
        from openpyxl.writer.excel import ExcelWriter
    except ImportError:
        raise MissingExtraError("xlsx", "Exporting to xlsx") from None
    from zipfile import ZIP_DEFLATED, ZipFile

    from lxml.etree import SerialisationError

    if len(columns) > SHEET_COLUMNS:
        raise UsageError(
            f"{len(columns):,} fields do not fit a sheet's {SHEET_COLUMNS:,} columns. "
            "Choose some with --fields, or export as CSV."
        )
    book, written = Workbook(write_only=True), ExportCounts()
    try:
        sheet = _add_sheet(book, columns, written)
        for record in records:
            if written.records and written.records % (SHEET_ROWS - 1) == 0:
                sheet = _add_sheet(book, columns, written)
            sheet.append([_xlsx_cell(sheet, record.get(name), written) for name in columns])
            written.records += 1
        with ZipFile(file, "w", ZIP_DEFLATED) as archive:  # `book.save` leaves it open on a fault
            ExcelWriter(book, archive).write_data()
    except SerialisationError as error:
        raise StorageError(
            f"Cannot write the sheet's temporary file ({error}). Free some space, or set TMPDIR."
        ) from error
    finally:
        _abandon_open_sheets(book)
    return written


FormatWriter = Callable[[BinaryIO, Sequence[str], Iterable[Flat]], ExportCounts]

WRITERS: dict[str, FormatWriter] = {
    "json": write_json,
    "jsonl": write_jsonl,
    "csv": write_csv,
    "xlsx": write_xlsx,
}


def check_csv_options(format_name: str, *, with_bom: bool = False, is_raw: bool = False) -> None:
    if (with_bom or is_raw) and format_name != "csv":
        flag = "--bom" if with_bom else "--raw"
        raise UsageError(f"{flag} is for CSV, not for {format_name}. Add --format csv.")


def xml_text(text: str) -> str:
    """Replace the characters that XML cannot hold."""
    return _NOT_IN_XML.sub("\ufffd", text)


def _raw_cell(value: Value) -> str:
    return storable(_cell_text(value))


def _csv_cell(value: Value) -> str:
    if not isinstance(value, str):
        return _cell_text(value)
    is_formula = _FORMULA_START.match(value) and not _NEGATIVE_NUMBER.fullmatch(value)
    return storable(f"'{value}" if is_formula else value)


def _cell_text(value: Value) -> str:
    if value is None:
        return ""
    return to_json(value) if isinstance(value, (list, dict)) else text_of(value)


def _add_sheet(book: Any, columns: Sequence[str], written: ExportCounts) -> Any:
    number = len(book.sheetnames) + 1
    sheet = book.create_sheet("records" if number == 1 else f"records {number}")
    sheet.freeze_panes = "A2"
    sheet.append([_xlsx_cell(sheet, name, written) for name in columns])
    return sheet


def _abandon_open_sheets(book: Any) -> None:
    """Close unfinished sheets, which would print a traceback when garbage collected."""
    for sheet in book.worksheets:
        for stream in () if sheet.closed else filter(None, (sheet._rows, sheet._writer)):
            with suppress(Exception):
                stream.close()


def _xlsx_cell(sheet: Any, value: Value, written: ExportCounts) -> object:
    if value is None or isinstance(value, float):
        return value
    if isinstance(value, int) and abs(value) < _LARGEST_EXACT:
        return value
    text = xml_text(_cell_text(value))
    # The limit is in UTF-16 units, of which an emoji takes two.
    if len(text) > CELL_CHARACTERS // 2 and len(text.encode("utf-16-le")) > 2 * CELL_CHARACTERS:
        text = text.encode("utf-16-le")[: 2 * CELL_CHARACTERS].decode("utf-16-le", "ignore")
        written.cells_cut += 1
    if not text.startswith(("=", "#")):
        return text
    from openpyxl.cell import WriteOnlyCell

    cell = WriteOnlyCell(sheet, text)
    cell.data_type = "s"  # openpyxl took it for a formula or an error code
    cell.quotePrefix = True
    return cell
