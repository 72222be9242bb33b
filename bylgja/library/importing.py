"""Turns a file of URLs into library URLs: finds the header, and reads each row below it."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from bylgja.config.tags import is_url, own_tags, read_tags, read_url, shown, tidy
from bylgja.config.textfile import file_error, is_code_fence, read_bytes
from bylgja.extract.formats.tables import (
    MOST_COLUMNS,
    SEPARATORS,
    TableError,
    TableRow,
    csv_rows,
    text_lines,
    workbook_rows,
)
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
_HEAD_ROWS = 50  # the header must be among this many non-blank rows

_URL_NAMES = ("url", "urls", "link", "links", "uri", "href", "website", "address", "site", "page")
_URL_WORD = re.compile(r"(?:^|_)(?:url|link)s?(?:_|$)")
_TAG_NAMES = ("tags", "tag", "tag_s")
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # a spreadsheet's #REF! is not a comment
_HAS_SCHEME = re.compile(r"https?://", re.IGNORECASE)


def read_import(
    path: Path, encoding: str | None = None
) -> tuple[list[LibraryUrl | Rejected], list[str]]:
    """Return the URL or the rejection from each row, and notes on how the file was read.

    Raise ConfigError if the file cannot be read at all.
    """
    notes: list[str] = []
    tables = _tables(path, encoding, notes)
    if sum(map(len, tables.values())) > MOST_ROWS:
        raise file_error(path, f"has more than the limit of {MOST_ROWS:,} rows. Split it.")
    headers = {name: _find_header(rows) for name, rows in tables.items()}
    wanted = [name for name in tables if headers[name] or _is_plain_list(tables[name])]
    offered: list[LibraryUrl | Rejected] = []
    for name, rows in tables.items():
        header = headers[name]
        if wanted and name not in wanted:
            notes.append(f"The sheet {name!r} has no column `url`, and was skipped.")
            continue
        _check_shape(path, rows, header)
        sheet = name if len(tables) > 1 else None
        offered += (
            replace(each, sheet=sheet) if isinstance(each, Rejected) else each
            for each in _read_rows(rows, header)
        )
    if not offered:
        raise file_error(path, "holds no URLs. Write one a line, or in a column called `url`.")
    return offered, notes


def _tables(path: Path, encoding: str | None, notes: list[str]) -> dict[str, list[TableRow]]:
    """Return the non-blank rows of each sheet. The format comes from the content, not the name."""
    raw = read_bytes(path, MOST_BYTES)
    for start, message in _OTHER_FORMATS.items():
        if raw.startswith(start):
            raise file_error(path, message)
    is_zip = raw.startswith(b"PK\x03\x04")
    try:
        tables = workbook_rows(raw) if is_zip else _text_table(path, raw, encoding, notes)
    except TableError as error:
        raise file_error(path, str(error)) from None
    filled = {name: [row for row in rows if not _is_blank(row)] for name, rows in tables.items()}
    return {name: rows for name, rows in filled.items() if rows}


def _text_table(
    path: Path, raw: bytes, encoding: str | None, notes: list[str]
) -> dict[str, list[TableRow]]:
    lines, legacy_line = text_lines(raw, encoding)
    if _MARKUP.match("\n".join(lines)):
        raise file_error(path, f"is HTML, XML, RTF or JSON, not a table. {_SAVE_AS}")
    if legacy_line:
        notes.append(
            f"Line {legacy_line} is not UTF-8, so such lines were read as Windows-1252. If that "
            "garbles any letters, name the file's encoding with --encoding."
        )
    return {"": _text_rows(path, ["" if is_code_fence(line) else line for line in lines])}


def _is_blank(row: TableRow) -> bool:
    return not (row.links or any(map(tidy, row.cells)))


def _has_url(row: TableRow) -> bool:
    return any(map(is_url, (*row.cells[:MOST_COLUMNS], *row.links.values())))


def _is_plain_list(rows: list[TableRow]) -> bool:
    head = rows[:_HEAD_ROWS]
    return not _has_columns(head) and 2 * sum(_has_url(row) for row in head) > len(head)


def _has_columns(rows: list[TableRow]) -> bool:
    return 2 * sum(_filled(row) > 1 for row in rows) > len(rows)


def _check_shape(path: Path, rows: list[TableRow], header: TableRow | None) -> None:
    if header and len(header.cells) > MOST_COLUMNS:
        message = f"has more than the limit of {MOST_COLUMNS} columns. Delete some."
        raise file_error(path, message, f"line {header.line}")
    if not header and _has_columns(rows):
        raise file_error(path, "has several columns, and no header calls one `url`. Add that.")


def _text_rows(path: Path, lines: list[str]) -> list[TableRow]:
    """Split at the separator that gives the widest header. With none, each line is one URL."""
    filled = [line for line in lines if line.strip(f' "{SEPARATORS}')]
    widths = {mark: _header_width(filled[: 4 * _HEAD_ROWS], mark) for mark in SEPARATORS}
    separator = max(widths, key=widths.__getitem__)
    if widths[separator] > 1:
        return list(csv_rows(lines, separator))
    if not widths[separator]:
        _refuse_columns(path, [line for line in filled if not line.lstrip().startswith("#")])
    return [
        TableRow(number, [line.strip().strip(SEPARATORS)])
        for number, line in enumerate(lines, start=1)
    ]


def _header_width(lines: list[str], separator: str) -> int:
    rows = list(islice(csv_rows(lines, separator), _HEAD_ROWS))
    header = _find_header(rows)
    return len(header.cells) if header else 0


def _refuse_columns(path: Path, lines: list[str]) -> None:
    for mark in SEPARATORS:
        if 2 * sum(mark in line.strip().strip(SEPARATORS) for line in lines) > len(lines):
            raise file_error(
                path,
                f"most lines hold {mark!r}, but no header names a column `url`. Add a first line "
                f"such as {f'url{mark}tags'!r}, or just 'url' if each line is one whole URL.",
            )


@dataclass(frozen=True, slots=True)
class _Columns:
    names: Sequence[str]
    url: int

    @classmethod
    def of(cls, header: TableRow) -> "_Columns":
        names: list[str] = []
        for number, cell in enumerate(header.cells, start=1):
            name = _name(cell) or f"column_{number}"
            is_taken = name in names and name not in _TAG_NAMES
            names.append(f"{name}_{number}" if is_taken else name)
        return cls(names, _url_column(header) or 0)


def _find_header(rows: Sequence[TableRow]) -> TableRow | None:
    """Return the row that names the URL column, or None. There may be a title above it."""
    head = [row for row in rows[:_HEAD_ROWS] if not row.fault]
    named = [row for row in head if _url_column(row) is not None and not _has_url(row)]
    first_data = min((row.line for row in head if _has_url(row)), default=None)
    above = [row for row in named if first_data is None or row.line < first_data]
    exact = [row for row in above or named if "url" in map(_name, row.cells[:MOST_COLUMNS])]
    # If a title names the column too, the header is the row with more cells, or else the lower.
    return max(exact or above, key=lambda row: (_filled(row), row.line * bool(above)), default=None)


def _read_rows(
    rows: Sequence[TableRow], header: TableRow | None
) -> Iterator[LibraryUrl | Rejected]:
    """`rows` must not be blank. If there is no header, each row has one filled cell."""
    columns = header and _Columns.of(header)
    for row in rows:
        if header and row.line <= header.line:
            if _has_url(row):
                message = f"is above the header on line {header.line}. Move it below."
                yield Rejected(shown(" ".join(row.cells)), message, row.line)
        elif not (header and row.cells == header.cells):
            layout = columns or _lone_column(row)
            text = _url_text(row, layout.url)
            if not _COMMENT.match(text or tidy(row.cells[0])):
                try:
                    yield _entry(row, layout, text)
                except ValueError as error:
                    yield Rejected(shown(text), str(error), row.line)


def _entry(row: TableRow, columns: _Columns, text: str) -> LibraryUrl:
    if row.fault:
        raise ValueError(row.fault)
    if any(map(tidy, row.cells[len(columns.names) :])):
        raise ValueError(
            f"has more cells than the {len(columns.names)} of the header. Put quotes around a "
            "cell that holds the separator."
        )
    if not text:
        raise ValueError(f"the column {columns.names[columns.url]!r} is empty. Fill it in.")
    url, tags, meta = read_url(text), [], {}
    for number, (name, cell) in enumerate(zip(columns.names, row.cells, strict=False)):
        if number == columns.url or not (value := tidy(cell)):
            continue
        if name in _TAG_NAMES:
            tags.append(value)
        else:
            meta[name] = value
    return LibraryUrl(url, meta, own_tags(read_tags(tags), url))


def _url_text(row: TableRow, column: int) -> str:
    """Prefer a complete URL in the cell's text to its link, which is often stale after copying."""
    text = tidy(row.cells[column]) if column < len(row.cells) else ""
    is_whole = _HAS_SCHEME.match(text) and not text.endswith(("...", "…"))
    return text if is_whole else row.links.get(column, text)


def _lone_column(row: TableRow) -> _Columns:
    filled = (number for number, cell in enumerate(row.cells) if tidy(cell) or number in row.links)
    column = next(filled, 0)
    return _Columns(("url",) * (column + 1), column)


def _url_column(row: TableRow) -> int | None:
    """Return the column called `url` or similar, or else the only one with such a word in it."""
    names = [_name(cell) for cell in row.cells[:MOST_COLUMNS]]
    worded = [name for name in names if _URL_WORD.search(name)]
    order = (*_URL_NAMES[:6], *(worded if len(worded) == 1 else ()), *_URL_NAMES[6:])
    return next((names.index(name) for name in order if name in names), None)


def _name(cell: str) -> str:
    """Turn `Product Name` into `product_name`, which a search can use without quotes."""
    text = unicodedata.normalize("NFKC", tidy(cell)[:200]).lower()
    kept = (
        each if each.isalnum() or unicodedata.category(each)[0] == "M" else " " for each in text
    )
    return "_".join("".join(kept).split())


def _filled(row: TableRow) -> int:
    return sum(bool(tidy(cell)) for cell in row.cells)
