"""The `export` command."""

import sys
from dataclasses import asdict
from pathlib import Path

import click

from bylgja.cli.options import current_workspace, output_option, raw_option
from bylgja.cli.output import binary_output, say, show_json, warn
from bylgja.cli.records import with_query
from bylgja.data.export import DEFAULT_COLLECTION, export, export_to_mongodb, format_for
from bylgja.data.formats import CELL_CHARACTERS, WRITERS
from bylgja.data.search import misspelt_parts
from bylgja.model.errors import UsageError
from bylgja.model.query import Query
from bylgja.model.text import count_of

_PARTIAL = 3


@click.command("export")
@output_option
@click.option(
    "--format",
    "format_name",
    type=click.Choice(list(WRITERS), case_sensitive=False),
    help="Default: the file's extension, or json.",
)
@click.option("--bom", is_flag=True, help="Start CSV with a byte-order mark, as Excel needs.")
@raw_option
@click.option("--explode", metavar="FIELD", help="Write a row for each element of this list.")
@click.option("--merge-by", metavar="FIELD", help="Write one record for each value of this field.")
@click.option("--to", "url", metavar="URL", help="Upsert into mongodb://HOST/DATABASE instead.")
@click.option("--collection", metavar="NAME", help=f"With --to. Default: {DEFAULT_COLLECTION}.")
@with_query
@click.option("--json", "as_json", is_flag=True, help="With -o or --to, report as JSON.")
def export_command(
    output: Path | None,
    format_name: str | None,
    bom: bool,
    raw: bool,
    explode: str | None,
    merge_by: str | None,
    url: str | None,
    collection: str | None,
    query: Query,
    as_json: bool,
) -> None:
    """Write records as JSON, JSON Lines, CSV or xlsx, or into MongoDB.

    A file is replaced only once the new one is complete, and its folder is created if needed.
    In MongoDB each record is one document, which later exports update or mark as removed. A
    ${NAME} in the URL is read from the workspace's .env.

    \b
    Examples:
      bylgja export -o output/records.json
      bylgja export --source shop --where 'price<100' --bom -o cheap.csv
      bylgja export --since 1d --include-removed --format jsonl | gzip > today.jsonl.gz
      bylgja export --source shop --as-of 2027-01-31 -o january.csv
      bylgja export --source shop --explode variants -o variants.csv
      bylgja export --vertical travel --merge-by email --raw -o companies.csv
      bylgja export --to mongodb://localhost/scraped
    """
    if url is not None:
        if output or format_name or bom or raw:
            raise UsageError("--to writes no file. Leave -o, --format, --bom and --raw out.")
        if explode is not None or merge_by is not None:
            flag = "--merge-by" if explode is None else "--explode"
            raise UsageError(f"--to keeps one document for each record. Leave {flag} out.")
        _to_mongodb(query, url, collection or DEFAULT_COLLECTION, as_json)
        return
    if collection:
        raise UsageError("--collection is for MongoDB. Add --to mongodb://HOST/DATABASE.")
    format_name = format_name or (format_for(current_workspace(), output) if output else "json")
    if as_json and not output and format_name != "json":
        raise UsageError(f"--json cannot share standard output with {format_name}. Add -o FILE.")
    if format_name == "xlsx" and not output and sys.stdout.isatty():
        raise UsageError("xlsx cannot be shown in a terminal. Add -o FILE.xlsx.")
    written = export(
        current_workspace(),
        query,
        output or binary_output(),
        format_name,
        with_bom=bom,
        is_raw=raw,
        explode=explode,
        merge_by=merge_by,
    )
    if not written.records:
        warn(*misspelt_parts(current_workspace(), query))
    if written.cells_cut:
        warn(
            f"cut {count_of(written.cells_cut, 'cell')} to the {CELL_CHARACTERS:,} "
            "characters that xlsx allows. JSON and CSV keep everything."
        )
    if output and as_json:
        counts = {
            "records": written.records,
            "rows": written.rows,
            "merged_from": written.merged_from,
        }
        known = {name: count for name, count in counts.items() if count is not None}
        show_json({"file": str(output), "format": format_name, **known})
    elif output:
        as_rows = "" if written.rows is None else f" as {count_of(written.rows, 'row')}"
        merged = f", merged from {written.merged_from:,}," if written.merged_from else ""
        say(f"Wrote {count_of(written.records, 'record')}{as_rows}{merged} to {output}")


def _to_mongodb(query: Query, url: str, collection: str, as_json: bool) -> None:
    target, counts = export_to_mongodb(current_workspace(), query, url, collection)
    if as_json:
        show_json({"to": target, "collection": collection, **asdict(counts)})
    else:
        say(
            f"Added {count_of(counts.added, 'document')} to {collection} in {target}; "
            f"{counts.updated:,} updated, {counts.unchanged:,} unchanged."
        )
    if counts.too_large:
        say(
            f"Left out {count_of(counts.too_large, 'record')} over MongoDB's 16 MB, first "
            f"{counts.first_too_large}. Choose smaller fields with --fields."
        )
        sys.exit(_PARTIAL)
