"""Turns a data file into a series of small JSON pages, which are read as any JSON listing is.

So a file of any size takes little memory, and the guard and the saved pages need nothing special.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace

from bylgja.config.source import Field, Listing, Origin, Source
from bylgja.extract.errors import TooLargeError
from bylgja.extract.formats.files import FileReader, Items, is_one_document
from bylgja.extract.formats.headings import BadRow, Columns
from bylgja.extract.formats.packing import DataFile, data_files, is_data_file
from bylgja.extract.jsondata import JsonPath, PathTree
from bylgja.model.fetching import Page
from bylgja.model.files import DOCUMENT_TYPE, ROWS_TYPE

ROWS_A_PAGE = 500

_CHARACTERS_A_PAGE = 500_000
_ADDED_KEYS = ("_member", "_sheet")
_PROJECTIONS = ("projection", "filter_projection", "value_projection", "flatten")
_ITSELF = ("current", "identity")
_as_json = json.JSONEncoder(ensure_ascii=False).encode


@dataclass(frozen=True, slots=True)
class RowPage:
    page: Page
    bad_rows: tuple[str, ...]  # why each row that was left out cannot be read
    is_last: bool


class RowFile:
    """One response that is a data file, checked as far as that can be done before it is read."""

    def __init__(
        self, page: Page, files: list[DataFile], reader: FileReader, whole_bytes: int | None
    ) -> None:
        self._page, self._files, self._reader = page, files, reader
        self._whole_bytes = whole_bytes  # a limit, if all rows must be on one page
        self.size = sum(each.size for each in files)
        # Only plain text can lose its end unnoticed.
        is_text = len(files) == 1 and files[0].format == "csv" and not files[0].member
        self.ends_line = files[0].ends_line if is_text else None

    def pages(self, distrust_last: str | None = None) -> Iterator[RowPage]:
        """Yield at least one page. Raises ParseError.

        With `distrust_last`, the last row is a bad row with that message.
        """
        if is_one_document(self._files):
            [document] = self._items()
            yield RowPage(self._as_page(_as_json(document), DOCUMENT_TYPE), (), True)
            return
        rows: list[str] = []
        bad: list[str] = []
        size, item = 0, None
        for item in self._items():
            is_full = len(rows) + len(bad) >= ROWS_A_PAGE or size >= _CHARACTERS_A_PAGE
            if is_full and self._whole_bytes is None:
                yield self._row_page(rows, bad, is_last=False)
                rows, bad, size = [], [], 0
            if isinstance(item, BadRow):
                bad.append(item.message)
            else:
                rows.append(_as_json(item))
                size += len(rows[-1])
            self._check_size(size + 200 * len(bad))
        if distrust_last and rows and not isinstance(item, BadRow):
            rows, bad = rows[:-1], [*bad, distrust_last]
        yield self._row_page(rows, bad, is_last=True)

    def _items(self) -> Items:
        for file in self._files:
            yield from self._reader.items(file, self._page)

    def _check_size(self, size: int) -> None:
        if self._whole_bytes is not None and size > self._whole_bytes:
            raise TooLargeError(
                "listing.items_path needs all rows at once, and they take more than "
                f"{self._whole_bytes:,} bytes (request.max_bytes). `@` and a filter such as "
                "[?price] are read row by row"
            )

    def _row_page(self, rows: list[str], bad: list[str], is_last: bool) -> RowPage:
        text = "[" + ",\n".join(rows) + "]"
        return RowPage(self._as_page(text, ROWS_TYPE), tuple(bad), is_last)

    def _as_page(self, text: str, content_type: str) -> Page:
        # The byte-order mark overrides `request.encoding`, which is that of the file.
        body = text.encode("utf-8-sig", "replace")
        return replace(self._page, body=body, content_type=content_type, spool=None)


class RowFiles:
    """Opens the data files of one of a config's `sources`. Raises RuleError."""

    def __init__(self, source: Source, origin: Origin, needs_columns: bool = True) -> None:
        listing = source.listing or Listing()
        self._options, self._is_declared = source.request, origin.file.is_set
        items = JsonPath(listing.items_path or "@").tree
        self._is_rowwise = _is_rowwise(items) and not listing.within
        keeps_rows = _keeps_rows(items) and not listing.within
        columns = _columns(source, listing, items) if keeps_rows else Columns()
        columns = columns if needs_columns else replace(columns, needed=())
        self._reader = FileReader(origin.file, source.request.encoding, columns)

    def open(self, page: Page) -> RowFile | None:
        """Return None if the page is no data file. Raises ParseError."""
        if page.content_type in (ROWS_TYPE, DOCUMENT_TYPE):
            return None
        if not (self._is_declared or is_data_file(page)):
            return None
        files = data_files(page, self._reader.options, self._options.max_file_bytes)
        whole_bytes = None if self._is_rowwise else self._options.max_bytes
        return RowFile(page, files, self._reader, whole_bytes)


def _columns(source: Source, listing: Listing, items: PathTree) -> Columns:
    """Return the headings that the config reads in a row."""
    has_details = listing.has_links and listing.follow_links and source.page_names
    fields = (*listing.fields, *(() if has_details else source.fields))
    paths = [(_path_in_row(each), each.optional) for each in fields] + [(listing.link_path, False)]
    keys = [(_first_keys(JsonPath(path).tree), may_lack) for path, may_lack in paths if path]
    if items["type"] == "filter_projection":
        keys += [([name], False) for name in _first_keys(items["children"][2])]
    read = (name for names, _ in keys for name in names)
    # In `a || b`, either column may be missing.
    needed = (names[0] for names, may_lack in keys if len(names) == 1 and not may_lack)
    return Columns(
        tuple(dict.fromkeys(read)),
        tuple(name for name in dict.fromkeys(needed) if name not in _ADDED_KEYS),
    )


def _path_in_row(field: Field) -> str | None:
    if field.page or field.retrieve == "jsonld":
        return None
    return field.within[0].path if field.within else field.path


def _first_keys(tree: PathTree) -> list[str]:
    """Return the keys that a path looks up in the object that it is given."""
    if tree["type"] == "field":
        return [tree["value"]]
    children = [each for each in tree["children"] if isinstance(each, dict)]
    if tree["type"] == "expref":
        return []
    if tree["type"] in (*_PROJECTIONS, "subexpression", "index_expression", "pipe"):
        children = children[:1]
    return [key for each in children for key in _first_keys(each)]


def _is_rowwise(tree: PathTree) -> bool:
    """Return whether a path gives the same items for a list as for its parts, one by one."""
    if tree["type"] in _PROJECTIONS:
        return tree["type"] != "value_projection" and _is_rowwise(tree["children"][0])
    return tree["type"] in _ITSELF


def _keeps_rows(tree: PathTree) -> bool:
    """Return whether the items that a path gives are rows of the list, as they are."""
    if tree["type"] in _PROJECTIONS:
        return all(map(_keeps_rows, tree["children"][:2]))
    return tree["type"] in _ITSELF
