"""How commands print: JSON for programs, tables for people, and messages on stderr."""

import io
import json
import os
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, BinaryIO, cast

import click

from bylgja.model.text import one_line, shorten

_GAP = "  "
_NARROWEST_COLUMN = 12
_LONGEST_BRIEF = 80


class _Terminal(io.RawIOBase):
    """Writes to a terminal, making control characters in a site's text harmless."""

    def write(self, content: Any) -> int:
        lines = bytes(content).decode().replace("\r\n", "\n").split("\n")
        sys.stdout.write("\n".join(map(one_line, lines)))
        return len(content)


def binary_output() -> BinaryIO:
    """Return standard output, for a file's content."""
    return cast(BinaryIO, _Terminal()) if sys.stdout.isatty() else sys.stdout.buffer


def say(message: str) -> None:
    """Print a message for the user on stderr."""
    click.echo("\n".join(map(one_line, message.split("\n"))), err=True)


def warn(*warnings: object) -> None:
    for warning in warnings:
        say(f"Warning: {warning}")


def show(line: str = "") -> None:
    """Print one line of a report."""
    click.echo(one_line(line))


def show_json(value: object) -> None:
    """Print `value` as ASCII JSON, which is the same in every locale and safe in a terminal."""
    click.echo(json.dumps(value, indent=2, default=os.fspath))


def show_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns, one line for each row. Wide cells are cut only on a terminal."""
    from rich.cells import cell_len, set_cell_size

    body = list(rows)
    lines = [[one_line(cell_text(cell)) for cell in row] for row in (headers, *body)]
    widths = [max(cell_len(line[column]) for line in lines) for column in range(len(headers))]
    if sys.stdout.isatty():
        _narrow(widths, shutil.get_terminal_size().columns - len(_GAP) * (len(widths) - 1))
    is_numeric = [
        all(row[column] is None or type(row[column]) in (int, float) for row in body)
        for column in range(len(headers))
    ]
    for number, line in enumerate(lines):
        cells = []
        for text, width, to_right in zip(line, widths, is_numeric, strict=True):
            room = width - cell_len(text)
            if room < 0:
                cells.append(set_cell_size(text, width - 1) + "…")
            else:
                cells.append(" " * room + text if to_right else text + " " * room)
        click.secho(_GAP.join(cells).rstrip(), bold=number == 0 or None)


def show_rows(rows: Sequence[Mapping[str, object]]) -> None:
    """Print a table of one or more rows, whose keys are its headers."""
    show_table(list(rows[0]), ([*row.values()] for row in rows))


def cell_text(value: object) -> str:
    """Format a value for people to read. Times are shown in the machine's time zone."""
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, datetime):
        return value.astimezone().strftime("%Y-%m-%d %H:%M %Z")
    if isinstance(value, list | tuple):
        return ", ".join(map(cell_text, value))
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    return str(value)


def brief_text(value: object) -> str:
    """Format a value as short JSON, which tells the text "5" from 5, and "" from null."""
    return shorten(json.dumps(value, ensure_ascii=False), _LONGEST_BRIEF)


def _narrow(widths: list[int], room: int) -> None:
    """Shrink the widest columns, in place, until all of them fit."""
    widths[:] = [min(width, max(room, _NARROWEST_COLUMN)) for width in widths]
    while sum(widths) > room and max(widths) > _NARROWEST_COLUMN:
        widths[widths.index(max(widths))] -= 1
