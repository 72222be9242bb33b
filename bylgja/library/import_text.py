"""The rows of a list of URLs in text: one a line, or CSV with any usual separator."""

import codecs
import csv
import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from bylgja.config.textfile import file_error, plain_lines
from bylgja.library.import_rows import HEAD_ROWS, Row, find_header

_SEPARATORS = ",;\t|"
_LONGEST_ROW_LINES = 200
_BAD_QUOTES = 'a quote is never closed. Close it, and write a quote inside a cell as "".'


def decode(path: Path, raw: bytes, encoding: str | None, notes: list[str]) -> str:
    """Raises ConfigError. Bytes that are not Unicode are what Excel writes in Western Europe."""
    chosen = encoding or json.detect_encoding(raw)
    try:
        text = raw.decode(chosen)
    except LookupError:
        raise file_error(path, f"{encoding!r} is no encoding. Name one such as cp1251.") from None
    except UnicodeError as error:
        if encoding or chosen != "utf-8":
            raise file_error(path, f"is not valid {chosen}. Save it as CSV UTF-8.") from None
        start = error.start if isinstance(error, UnicodeDecodeError) else 0
        line = raw.count(b"\n", 0, start) + 1
        notes.append(
            f"Line {line} is not UTF-8, so such lines were read as Windows-1252. If that garbles "
            "any letters, name the file's encoding with --encoding."
        )
        text = "".join(map(_decode_line, raw.splitlines(keepends=True)))
    return plain_lines(path, text, "CSV or xlsx")


def text_rows(path: Path, text: str) -> list[Row]:
    """Raises ConfigError if there is no telling whether the lines have columns."""
    lines = text.split("\n")
    filled = [line for line in lines if line.strip(f' "{_SEPARATORS}')]
    widths = {mark: _header_width(filled[: 4 * HEAD_ROWS], mark) for mark in _SEPARATORS}
    separator = max(widths, key=widths.__getitem__)
    if widths[separator] > 1:
        return list(_csv_rows(lines, separator))
    if not widths[separator]:
        _refuse_columns(path, [line for line in filled if not line.lstrip().startswith("#")])
    return [
        Row(number, [line.strip().strip(_SEPARATORS)]) for number, line in enumerate(lines, start=1)
    ]


def _decode_line(raw: bytes) -> str:
    """Line by line, because files of both kinds get joined."""
    try:
        return raw.removeprefix(codecs.BOM_UTF8).decode()
    except UnicodeDecodeError:
        return raw.decode("cp1252", "replace")


def _header_width(lines: list[str], separator: str) -> int:
    rows = list(islice(_csv_rows(lines, separator), HEAD_ROWS))
    header = find_header(rows)
    return len(header.cells) if header else 0


def _refuse_columns(path: Path, lines: list[str]) -> None:
    for mark in _SEPARATORS:
        if 2 * sum(mark in line.strip().strip(_SEPARATORS) for line in lines) > len(lines):
            raise file_error(
                path,
                f"most lines hold {mark!r}, but no header names a column `url`. Add a first line "
                f"such as {f'url{mark}tags'!r}, or just 'url' if each line is one whole URL.",
            )


def _csv_rows(lines: list[str], separator: str) -> Iterator[Row]:
    """A stray quote costs its own line, and does not swallow those that follow."""
    at = 0
    while at < len(lines):
        line, taken = lines[at], 1
        if '"' not in line:
            yield Row(at + 1, line.split(separator))
        elif whole := _quoted_row(lines, at, separator):
            yield Row(at + 1, whole[0])
            taken = whole[1]
        elif line.count('"') % 2 or len(line) >= csv.field_size_limit():
            yield Row(at + 1, [line], _BAD_QUOTES if line.count('"') % 2 else "is too long.")
        else:
            yield Row(at + 1, next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
        at += taken


def _quoted_row(lines: list[str], at: int, separator: str) -> tuple[list[str], int] | None:
    """The cells and the number of lines of a well-formed row."""
    coming = (f"{lines[n]}\n" for n in range(at, min(at + _LONGEST_ROW_LINES, len(lines))))
    reader = csv.reader(coming, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return next(reader), reader.line_num
    except csv.Error:
        return None
