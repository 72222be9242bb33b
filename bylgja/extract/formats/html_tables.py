"""Reads an HTML table into an object for each row, by column heading."""

import re
from collections.abc import Iterator, Set
from itertools import groupby, takewhile
from typing import NamedTuple

from bylgja.extract.errors import ParseError
from bylgja.extract.formats.headings import column_names
from bylgja.extract.html.cents import with_cents_of
from bylgja.extract.html.tree import Node, attribute_of, contents
from bylgja.extract.html.visible import amount_text, visible_text
from bylgja.model.records import Value

MAX_CELLS = 2_000_000
_MAX_COLSPAN = 1000  # as in a browser
_SECTIONS = ("thead", "tbody", "tfoot")
_SPAN = re.compile(r"\s*\+?0*([0-9]{1,9})")


class _Cell(NamedTuple):
    text: str
    is_heading: bool
    number: int  # the same in every place that the cell spans


_Row = list[_Cell]
_NO_CELL = _Cell("", False, -1)


def table_objects(table: Node, skipped: Set[Node] = frozenset()) -> list[Value]:
    """Return an object for each row of data. Raises ParseError or TableError."""
    grid = _Grid(skipped)
    sections: dict[str, list[_Row]] = {name: [] for name in _SECTIONS}
    for name, elements in _sections(table):
        sections[name] += (row for row in grid.rows(elements) if any(cell.text for cell in row))
    head, body = sections["thead"], sections["tbody"] + sections["tfoot"]
    width = max(map(len, head + body), default=0)
    _check_size(width * (len(head) + len(body)))
    head, body = _split(head, body, width)
    names = column_names([_heading(head, column) for column in range(width)])
    repeats = {_texts(row) for row in head}  # long tables show their headings again
    return [
        dict.fromkeys(names) | {n: cell.text or None for n, cell in zip(names, row, strict=False)}
        for row in body
        if _texts(row) not in repeats
    ]


def _sections(table: Node) -> Iterator[tuple[str, list[Node]]]:
    """Yield the table's own groups of rows. In XML, a row may stand outside any group."""
    for tag, children in groupby(_children(table, "tr", *_SECTIONS), lambda child: str(child.tag)):
        if tag == "tr":
            yield "tbody", list(children)
        else:
            yield from ((tag, _children(section, "tr")) for section in children)


def _children(node: Node, *tags: str) -> list[Node]:
    return [each for each in contents(node) if not isinstance(each, str) and each.tag in tags]


class _Grid:
    """Repeats each cell in every row and column that it spans."""

    def __init__(self, skipped: Set[Node]) -> None:
        self._skipped = skipped
        self._size = 0

    def rows(self, elements: list[Node]) -> Iterator[_Row]:
        above: dict[int, tuple[_Cell, int]] = {}  # by column: a cell, and the last row it spans
        for number, element in enumerate(elements):
            above = {column: held for column, held in above.items() if held[1] >= number}
            column = 0
            for node in _children(element, "td", "th"):
                while column in above:
                    column += 1
                cell = _Cell(self._text(node), node.tag == "th", self._size)
                last = number + (_span(node, "rowspan") or len(elements)) - 1
                columns = range(column, column + min(_span(node, "colspan") or 1, _MAX_COLSPAN))
                above.update(dict.fromkeys(columns, (cell, last)))
                self._size += 1
                _check_size(column := columns.stop)
            width = max(above, default=-1) + 1
            self._size += width
            _check_size(self._size // 2)
            if element not in self._skipped:
                yield [above[each][0] if each in above else _NO_CELL for each in range(width)]

    def _text(self, cell: Node) -> str:
        text = "" if cell in self._skipped else visible_text(cell, self._skipped)
        may_have_cents = re.search(r"\d ?\d\d", text)
        return with_cents_of(amount_text(cell, self._skipped), text) if may_have_cents else text


def _span(cell: Node, name: str) -> int:
    written = _SPAN.match(attribute_of(cell, name) or "")
    return int(written[1]) if written else 1


def _check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise ParseError(f"the table has more than {MAX_CELLS:,} cells, counting those spanned")


def _split(head: list[_Row], body: list[_Row], width: int) -> tuple[list[_Row], list[_Row]]:
    """Return the rows of headings and the rows of data, without a title above them."""

    def is_title(row: _Row) -> bool:
        return width > 1 and len({cell.number for cell in row}) == 1

    if head := [row for row in head if not is_title(row)]:
        return head, body
    body = body[len(list(takewhile(is_title, body))) :]
    marked = takewhile(lambda row: _is_all_headings(row) and not is_title(row), body)
    if head := list(marked):
        # A label whose value is empty looks like a row of headings.
        is_label = width == 2 and len([cell for cell in head[0] if cell.is_heading]) == 1
        if not (is_label and head[0][0].is_heading):
            return head, body[len(head) :]
    if all(row[0].is_heading for row in body) and not any(map(_has_two_headings, body[:1])):
        return [], body  # Each row is a label and its values.
    return body[:1], body[1:]


def _is_all_headings(row: _Row) -> bool:
    return all(cell.is_heading for cell in row if cell.text)


def _has_two_headings(row: _Row) -> bool:
    return len(row) > 1 and row[1].is_heading and row[1].number != row[0].number


def _heading(head: list[_Row], column: int) -> str:
    parts = (row[column].text for row in head if column < len(row))
    return " ".join(dict.fromkeys(filter(None, parts)))


def _texts(row: _Row) -> tuple[str, ...]:
    return tuple(cell.text for cell in row)
