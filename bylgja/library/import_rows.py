"""Finds the header among a table's rows, and makes each row below it a library URL."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from bylgja.config.tags import is_url, own_tags, read_tags, read_url, shown, tidy
from bylgja.model.library import LibraryUrl, Rejected

HEAD_ROWS = 50  # filled rows, among which the header must be
MOST_COLUMNS = 200

_URL_NAMES = ("url", "urls", "link", "links", "uri", "href", "website", "address", "site", "page")
_URL_WORD = re.compile(r"(?:^|_)(?:url|link)s?(?:_|$)")
_TAG_NAMES = ("tags", "tag", "tag_s")
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # a spreadsheet's #REF! is a fault, not a comment
_HAS_SCHEME = re.compile(r"https?://", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: Sequence[str]
    fault: str | None = None
    links: Mapping[int, str] = field(default_factory=dict)  # behind the cells, by column

    @property
    def is_blank(self) -> bool:
        return not (self.links or any(map(tidy, self.cells)))

    @property
    def has_url(self) -> bool:
        return any(map(is_url, (*self.cells[:MOST_COLUMNS], *self.links.values())))


@dataclass(frozen=True, slots=True)
class Columns:
    names: Sequence[str]
    url: int

    @classmethod
    def of(cls, header: Row) -> "Columns":
        names: list[str] = []
        for number, cell in enumerate(header.cells, start=1):
            name = _name(cell) or f"column_{number}"
            is_taken = name in names and name not in _TAG_NAMES
            names.append(f"{name}_{number}" if is_taken else name)
        return cls(names, _url_column(header) or 0)


def find_header(rows: Sequence[Row]) -> Row | None:
    """Of filled rows, the one that names the column of URLs. A title may stand above it."""
    head = [row for row in rows[:HEAD_ROWS] if not row.fault]
    named = [row for row in head if _url_column(row) is not None and not row.has_url]
    first_data = min((row.line for row in head if row.has_url), default=None)
    above = [row for row in named if first_data is None or row.line < first_data]
    exact = [row for row in above or named if "url" in map(_name, row.cells[:MOST_COLUMNS])]
    # Of a title and a header that both name it, the header is the fuller, or else the lower.
    return max(exact or above, key=lambda row: (_filled(row), row.line * bool(above)), default=None)


def read_rows(rows: Sequence[Row], header: Row | None) -> Iterator[LibraryUrl | Rejected]:
    """`rows` are the filled ones. With no header, each has one cell that is filled."""
    columns = header and Columns.of(header)
    for row in rows:
        if header and row.line <= header.line:
            if row.has_url:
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


def _entry(row: Row, columns: Columns, text: str) -> LibraryUrl:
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


def _url_text(row: Row, column: int) -> str:
    """A whole URL that is shown wins over its link, which a copied cell often leaves stale."""
    text = tidy(row.cells[column]) if column < len(row.cells) else ""
    is_whole = _HAS_SCHEME.match(text) and not text.endswith(("...", "…"))
    return text if is_whole else row.links.get(column, text)


def _lone_column(row: Row) -> Columns:
    filled = (number for number, cell in enumerate(row.cells) if tidy(cell) or number in row.links)
    column = next(filled, 0)
    return Columns(("url",) * (column + 1), column)


def _url_column(row: Row) -> int | None:
    """A column called `url`, or the like, or else the only one with such a word in its name."""
    names = [_name(cell) for cell in row.cells[:MOST_COLUMNS]]
    worded = [name for name in names if _URL_WORD.search(name)]
    order = (*_URL_NAMES[:6], *(worded if len(worded) == 1 else ()), *_URL_NAMES[6:])
    return next((names.index(name) for name in order if name in names), None)


def _name(cell: str) -> str:
    """`Product Name` is `product_name`, which a search can name without quotes."""
    text = unicodedata.normalize("NFKC", tidy(cell)[:200]).lower()
    kept = (
        each if each.isalnum() or unicodedata.category(each)[0] == "M" else " " for each in text
    )
    return "_".join("".join(kept).split())


def _filled(row: Row) -> int:
    return sum(bool(tidy(cell)) for cell in row.cells)
