"""Reads a file of URLs, whichever program saved it."""

import re
from dataclasses import replace
from pathlib import Path

from bylgja.config.tags import tidy
from bylgja.config.textfile import file_error
from bylgja.library.import_rows import HEAD_ROWS, MOST_COLUMNS, Row, find_header, read_rows
from bylgja.library.import_text import decode, text_rows
from bylgja.model.library import LibraryUrl, Rejected

MOST_BYTES = 100_000_000
MOST_ROWS = 1_000_000

_SAVE_AS = "Save it as xlsx or CSV."
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": f"is an old .xls workbook, or has a password. {_SAVE_AS}",
    b"\x1f\x8b": "is compressed. Unpack it with gunzip.",
    b"%PDF": f"is a PDF. Copy its URLs into a table. {_SAVE_AS}",
}
_MARKUP = re.compile(r'\s*(?:<(?:[?!]|html|table|meta|urlset)|\[\s*["{]|\{\s*["\\])', re.IGNORECASE)


def read_import(
    path: Path, encoding: str | None = None
) -> tuple[list[LibraryUrl | Rejected], list[str]]:
    """What each row gave, and notes on how the file was read. Raises ConfigError."""
    notes: list[str] = []
    tables = _tables(path, encoding, notes)
    if sum(map(len, tables.values())) > MOST_ROWS:
        raise file_error(path, f"has more than the limit of {MOST_ROWS:,} rows. Split it.")
    headers = {name: find_header(rows) for name, rows in tables.items()}
    wanted = [name for name in tables if headers[name] or _is_plain_list(tables[name])]
    offered: list[LibraryUrl | Rejected] = []
    for name, rows in tables.items():
        header = headers[name]
        if wanted and name not in wanted:
            notes.append(f"The sheet {name!r} has no column `url`, and was passed over.")
            continue
        _check_shape(path, rows, header)
        sheet = name if len(tables) > 1 else None
        offered += (
            replace(each, sheet=sheet) if isinstance(each, Rejected) else each
            for each in read_rows(rows, header)
        )
    if not offered:
        raise file_error(path, "holds no URLs. Write one a line, or in a column called `url`.")
    return offered, notes


def _tables(path: Path, encoding: str | None, notes: list[str]) -> dict[str, list[Row]]:
    """The filled rows of each sheet that has any. The content tells the format, not the name."""
    with path.open("rb") as file:
        raw = file.read(MOST_BYTES + 1)
    if len(raw) > MOST_BYTES:
        raise file_error(path, f"is larger than the limit of {MOST_BYTES:,} bytes. Split it.")
    for start, message in _OTHER_FORMATS.items():
        if raw.startswith(start):
            raise file_error(path, message)
    if raw.startswith(b"PK\x03\x04"):
        from bylgja.library.import_xlsx import sheet_rows

        tables = sheet_rows(path, raw)
    else:
        text = decode(path, raw, encoding, notes)
        if _MARKUP.match(text):
            raise file_error(path, f"is HTML, XML, RTF or JSON, not a table. {_SAVE_AS}")
        tables = {"": text_rows(path, text)}
    filled = {name: [row for row in rows if not row.is_blank] for name, rows in tables.items()}
    return {name: rows for name, rows in filled.items() if rows}


def _is_plain_list(rows: list[Row]) -> bool:
    head = rows[:HEAD_ROWS]
    return not _has_columns(head) and 2 * sum(row.has_url for row in head) > len(head)


def _has_columns(rows: list[Row]) -> bool:
    return 2 * sum(sum(bool(tidy(cell)) for cell in row.cells) > 1 for row in rows) > len(rows)


def _check_shape(path: Path, rows: list[Row], header: Row | None) -> None:
    if header and len(header.cells) > MOST_COLUMNS:
        message = f"has more than the limit of {MOST_COLUMNS} columns. Delete some."
        raise file_error(path, message, f"line {header.line}")
    if not header and _has_columns(rows):
        raise file_error(path, "has several columns, and no header calls one `url`. Add that.")
