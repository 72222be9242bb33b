"""`bylgja export`"""

import io
import sys
from pathlib import Path
from typing import Any, BinaryIO, cast

import click

from bylgja.actions.export import export, format_for
from bylgja.actions.formats import CELL_CHARACTERS, WRITERS
from bylgja.cli.filters import with_query
from bylgja.cli.options import current_workspace
from bylgja.cli.output import say, show_json
from bylgja.model.errors import UsageError
from bylgja.model.query import Query
from bylgja.model.text import count_of, one_line


class _Terminal(io.RawIOBase):
    """Standard output, where a site's text must not steer the terminal."""

    def write(self, content: Any) -> int:
        lines = bytes(content).decode().replace("\r\n", "\n").split("\n")
        sys.stdout.write("\n".join(map(one_line, lines)))
        return len(content)


@click.command()
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    help="The file to write; its ending picks the format. Default: standard output.",
)
@click.option(
    "--format",
    "format_name",
    type=click.Choice(list(WRITERS), case_sensitive=False),
    help="Default: by the file's ending, else json.",
)
@click.option("--bom", is_flag=True, help="Start CSV with a byte-order mark, as Excel needs.")
@with_query
@click.option("--json", "as_json", is_flag=True, help="With -o, report what was written as JSON.")
def command(
    output: Path | None, format_name: str | None, bom: bool, query: Query, as_json: bool
) -> None:
    """Write records as JSON, JSON Lines, CSV or xlsx.

    A file is replaced only once the new one is whole, and its folder is made if it is missing.

    \b
    Examples:
      bylgja export -o output/records.json
      bylgja export --source shop --where 'price<100' --bom -o cheap.csv
      bylgja export --since 1d --include-removed --format jsonl | gzip > today.jsonl.gz
    """
    if str(output) in ("-", "/dev/stdout"):
        output = None
    format_name = format_name or (format_for(output) if output else "json")
    if as_json and not output and format_name != "json":
        raise UsageError(f"--json cannot share standard output with {format_name}. Add -o FILE.")
    target = output or _standard_output(format_name)
    written = export(current_workspace(), query, target, format_name, with_bom=bom)
    if written.cells_cut:
        say(
            f"Warning: cut {count_of(written.cells_cut, 'cell')} to the {CELL_CHARACTERS:,} "
            "characters that xlsx allows. JSON and CSV keep everything."
        )
    if output and as_json:
        show_json({"file": str(output), "format": format_name, "records": written.records})
    elif output:
        say(f"Wrote {count_of(written.records, 'record')} to {output}")


def _standard_output(format_name: str) -> BinaryIO:
    if not sys.stdout.isatty():
        return sys.stdout.buffer
    if format_name == "xlsx":
        raise UsageError("xlsx cannot be shown in a terminal. Add -o FILE.xlsx.")
    return cast(BinaryIO, _Terminal())
