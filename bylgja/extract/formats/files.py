"""Reads a CSV, xlsx, JSON Lines or PDF file as JSON items, one at a time."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from io import BytesIO
from itertools import chain, islice

from bylgja.config.source import FileOptions
from bylgja.extract.decoding import declared_encoding, encoding_named
from bylgja.extract.errors import NoReaderError, ParseError
from bylgja.extract.formats.headings import BadRow, Columns, objects, split_rows
from bylgja.extract.formats.packing import DataFile, data_files, matches_glob
from bylgja.extract.formats.pdf import read_pdf
from bylgja.extract.formats.tables import TableError, file_lines, sheets_of
from bylgja.model.errors import MissingExtraError
from bylgja.model.fetching import Page
from bylgja.model.records import Value
from bylgja.model.text import shorten

MOST_WHOLE_BYTES = 200_000_000  # of a PDF or a workbook, which are not streamed

Items = Iterator[Value | BadRow]


@dataclass(frozen=True, slots=True)
class FileReader:
    """Reads the files of one response."""

    options: FileOptions = FileOptions()
    encoding: str | None = None  # the config's
    columns: Columns = Columns()

    def whole(self, page: Page, max_bytes: int) -> Value:
        """Return the list of all rows, or a PDF's text. Raises ParseError, also for a bad row."""
        files = data_files(page, self.options, max_bytes)
        items: list[Value] = []
        for item in chain.from_iterable(self.items(file, page) for file in files):
            if isinstance(item, BadRow):
                raise ParseError(item.message)
            items.append(item)
        return items[0] if is_one_document(files) else items

    def items(self, file: DataFile, page: Page) -> Items:
        """Yield the file's rows, or a PDF as one item. Raises ParseError."""
        try:
            for item in self._items(file, page):
                if isinstance(item, BadRow):
                    yield replace(item, message=f"in {file.title}, {item.message}")
                elif file.member and isinstance(item, dict):
                    yield {**item, "_member": file.member}
                else:
                    yield item
        except MissingExtraError as error:
            raise NoReaderError(f"{file.title} cannot be read. {error}") from None
        except TableError as error:
            raise ParseError(f"{file.title} {error}") from None
        except ParseError as error:
            raise type(error)(f"{file.title} {error}") from None

    def _items(self, file: DataFile, page: Page) -> Items:
        if file.format == "pdf":
            yield read_pdf(_in_memory(file))
        elif file.format == "xlsx":
            yield from self._workbook_rows(BytesIO(_in_memory(file)))
        else:
            with file.open() as stream:
                lines = file_lines(stream, self._codec(file, page, stream.read(4)))
                if file.format == "jsonl":
                    yield from _json_lines(lines)
                else:
                    yield from objects(
                        split_rows(lines, self.columns), self.columns, file.ends_line
                    )

    def _codec(self, file: DataFile, page: Page, start: bytes) -> str | None:
        """Return the codec that is named, or None to leave the choice to the table reader."""
        if declared_encoding(start):  # a byte-order mark
            return None
        if self.encoding:
            return encoding_named(self.encoding)
        named = None if file.member else declared_encoding(b"", page.content_type)
        return None if named == "utf-8" else named  # Servers say so of every file.

    def _workbook_rows(self, workbook: BytesIO) -> Items:
        """Read the sheets that `sheet` names, or else the first that has the columns."""
        glob, names, errors = self.options.sheet, [], []
        for name, rows in sheets_of(workbook):
            names.append(name)
            if glob and not matches_glob(name, glob):
                continue
            items = objects(rows, self.columns)
            try:
                first = list(islice(items, 1))
            except TableError as error:
                errors.append(TableError(f"has the sheet {name!r}, which {error}"))
                if glob:
                    raise errors[-1] from None
                continue
            for item in chain(first, items):
                if isinstance(item, BadRow):
                    yield replace(item, message=f"on the sheet {name!r}, {item.message}")
                else:
                    yield {**item, "_sheet": name} if glob else item
            if first and not glob:
                return
        if errors:
            raise errors[0]
        if glob and not any(matches_glob(name, glob) for name in names):
            sheets = shorten(", ".join(names), 300)
            raise TableError(f"has no sheet that matches {glob!r}. Its sheets are: {sheets}")


def is_one_document(files: list[DataFile]) -> bool:
    """Return whether the response is a PDF, which is one object and not a list of items."""
    return len(files) == 1 and files[0].format == "pdf" and files[0].member is None


def _in_memory(file: DataFile) -> bytes:
    if file.size > MOST_WHOLE_BYTES:
        limit = f"{MOST_WHOLE_BYTES:,} bytes"
        raise TableError(f"is larger than the limit of {limit} for {file.format}")
    with file.open() as stream:
        return stream.read()


def _json_lines(lines: Iterator[str]) -> Items:
    decoder = json.JSONDecoder(strict=False)
    for number, line in enumerate(lines, start=1):
        try:
            if line.strip():
                yield decoder.decode(line)
        except (ValueError, RecursionError):
            yield BadRow(f"line {number:,} is not JSON: {shorten(line, 60)!r}")
