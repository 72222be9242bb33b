"""The rows of a workbook's visible sheets, with the links behind their cells."""

import posixpath
import re
import warnings
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, time
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from lxml import etree

from bylgja.config.textfile import file_error
from bylgja.library.import_rows import MOST_COLUMNS, Row
from bylgja.model.errors import MissingExtraError

MOST_UNPACKED_BYTES = 500_000_000

_MOST_LINES = 1_048_576  # in Excel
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

Links = dict[int, dict[int, str]]  # by line, then by column


def sheet_rows(path: Path, raw: bytes) -> dict[str, list[Row]]:
    """By the sheet's name. Raises ConfigError or MissingExtraError."""
    try:
        with ZipFile(BytesIO(raw)) as archive, warnings.catch_warnings(action="ignore"):
            _check(path, archive)
            return _read(archive, raw)
    except _DAMAGE as error:
        raise file_error(path, f"is damaged ({error}). Save it again, as xlsx or CSV.") from None


def _check(path: Path, archive: ZipFile) -> None:
    if _WORKBOOK not in archive.namelist() or any(f.flag_bits & 1 for f in archive.infolist()):
        raise file_error(path, "is a zip file, but no xlsx workbook. Save it as xlsx or CSV.")
    if sum(each.file_size for each in archive.infolist()) > MOST_UNPACKED_BYTES:
        limit = f"{MOST_UNPACKED_BYTES:,}"
        raise file_error(path, f"unpacks to more than the limit of {limit} bytes. Split it.")


def _read(archive: ZipFile, raw: bytes) -> dict[str, list[Row]]:
    try:
        from openpyxl import load_workbook
    except ImportError:
        raise MissingExtraError("xlsx", "Importing an xlsx file") from None
    targets = _targets(archive, _WORKBOOK)
    parts = {
        sheet.get("name"): posixpath.join("/xl", targets[_relation(sheet)]).lstrip("/")
        for sheet in _elements(archive.read(_WORKBOOK), "sheet")
    }
    with closing(load_workbook(BytesIO(raw), read_only=True, data_only=True)) as book:
        return {
            sheet.title: list(_rows(sheet, archive, parts[sheet.title]))
            for sheet in book.worksheets
            if sheet.sheet_state == "visible"
        }


def _rows(sheet: Any, archive: ZipFile, part: str) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs state a size that is too small
    lines = {}
    for line, values in enumerate(sheet.iter_rows(values_only=True), start=1):
        if line > _MOST_LINES:
            raise ValueError(f"the sheet {sheet.title} has more rows than Excel allows")
        cells = [_text(value) for value in values[: MOST_COLUMNS + 1]]
        while cells and not cells[-1]:
            cells.pop()
        lines[line] = cells
    links = _links(archive, part, len(lines))
    for line, cells in lines.items():
        if cells or line in links:
            yield Row(line, cells or [""], links=links.get(line, {}))


def _text(value: object) -> str:
    if isinstance(value, datetime):
        return (value.date() if value.time() == time() else value).isoformat()
    return "" if value is None else str(value)


def _links(archive: ZipFile, part: str, last_line: int) -> Links:
    """Read here, because openpyxl has links only if it holds every cell, and is then too slow."""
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
    """What each of a part's relations points to."""
    folder, name = posixpath.split(part)
    if (relations := f"{folder}/_rels/{name}.rels") not in archive.namelist():
        return {}
    found = _elements(archive.read(relations), "Relationship")
    return {each.attrib["Id"]: each.attrib["Target"] for each in found}


def _relation(element: etree._Element) -> str:
    return next((value for name, value in element.items() if name.endswith("}id")), "")


def _elements(xml: bytes, *names: str) -> Iterator[etree._Element]:
    """Each is good until the next is asked for."""
    tags = [f"{{*}}{name}" for name in (*names, "row")]
    for _, element in etree.iterparse(BytesIO(xml), tag=tags, resolve_entities=False):
        if etree.QName(element).localname in names:
            yield element
        element.clear()
