"""The `search` command, and the filter options that it shares with `export`."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from bylgja.cli.options import Since, current_workspace, json_option, limit_option, source_option
from bylgja.cli.output import cell_text, say, show_json, show_table, warn
from bylgja.data.search import SearchResults, misspelt_parts, search
from bylgja.model.paths import picked
from bylgja.model.query import META_FIELDS, Flat, Query, parse_query
from bylgja.model.records import is_filled
from bylgja.model.text import count_of, shorten

_FILTER_OPTIONS = (
    source_option,
    click.option(
        "--vertical",
        "verticals",
        multiple=True,
        metavar="NAME",
        help="Only the sources of this vertical. Can be repeated.",
    ),
    click.option(
        "--where",
        multiple=True,
        metavar="CONDITION",
        help="A field, one of = != < <= > >= ~ and a value: 'price<100'. Can be repeated.",
    ),
    click.option(
        "--since", type=Since(), help="Only records added, changed or removed since this time."
    ),
    click.option("--as-of", type=Since(), help="The records as they stood at this time."),
    click.option(
        "--include-removed", is_flag=True, help="Include records that are gone from the site."
    ),
    click.option("--sort", metavar="[-]FIELD", help="Sort by a field; prefix - for descending."),
    click.option(
        "--fields", multiple=True, metavar="A,B", help="Only these fields, in this order."
    ),
)

_TITLES = ("title", "name")
_QUERY_OPTIONS = (
    *("destination", "service", "sources", "verticals", "where", "since", "as_of"),
    *("include_removed", "sort", "fields"),
)
_DEFAULT_COLUMNS = 4
_LONGEST_CELL = 60


def with_query(command: Callable[..., None]) -> Callable[..., None]:
    """Add the filter options to a command, and pass their values to it as `query`.

    The words and shortcuts of `search` become a part of the query too.
    """

    @wraps(command)
    def run(text: tuple[str, ...] = (), **values: Any) -> None:
        filters = {name: values.pop(name) for name in _QUERY_OPTIONS if name in values}
        command(query=parse_query(" ".join(text), **filters), **values)

    for option in reversed(_FILTER_OPTIONS):
        option(run)
    return run


@click.command("search")
@click.argument("text", nargs=-1)
@click.option(
    "--destination",
    multiple=True,
    metavar="WORDS",
    help="Match words in the `destination(s)` field.",
)
@click.option(
    "--service", multiple=True, metavar="WORDS", help="Match words in the `service(s)` field."
)
@with_query
@limit_option("The number of records to show.", default=20)
@click.option(
    "--offset",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    help="The number of records to skip.",
)
@json_option
def search_command(query: Query, limit: int, offset: int, as_json: bool) -> None:
    """Find records by words and field values.

    A record must contain every word of TEXT. Case and accents are ignored. End a word with * to
    match every word that starts with it.

    \b
    Examples:
      bylgja search brass lamp
      bylgja search --destination Greece --service "Luxury Travel"
      bylgja search --source shop --where 'price<100' --sort -price
      bylgja search 'engineer*' --since 7d --fields title,salary,_url --json
      bylgja search --source shop --where 'price<100' --as-of 7d
    """
    found = search(current_workspace(), query, limit, offset)
    if not found.records:
        warn(*misspelt_parts(current_workspace(), query))
    if as_json:
        show_json(found.records)
    elif not found.records:
        say(_why_none(query, found))
    else:
        _show_records(query, found)
        more = f" There are more: add --offset {offset + limit}, or raise -n." * found.has_more
        say(f"{count_of(len(found.records), 'record')}.{more}")


def _why_none(query: Query, found: SearchResults) -> str:
    if query.fields:
        return "No record matches."
    if found.columns == list(META_FIELDS):
        return "No record matches; there are none yet. Fetch some with: bylgja crawl --source all"
    for condition in query.conditions:
        if len(condition.fields) > 1 and not set(condition.fields) & set(found.columns):
            return f"No record matches; none has a field {' or '.join(condition.fields)}."
    return "No record matches."


def _show_records(query: Query, found: SearchResults) -> None:
    if query.fields:
        show_table(query.fields, ([*record.values()] for record in found.records))
        return
    by_source: dict[object, list[Flat]] = {}
    for record in found.records:
        by_source.setdefault(record["_source"], []).append(record)
    columns = _columns(query, found, by_source)
    show_table(columns, ([_cell(r, name) for name in columns] for r in found.records))


def _columns(query: Query, found: SearchResults, by_source: dict[object, list[Flat]]) -> list[str]:
    """Choose the columns: the titles, the fields in the query, then the most often filled."""
    filled = {
        name: count
        for name in found.columns
        if name not in META_FIELDS
        and (count := sum(is_filled(record.get(name)) for record in found.records))
    }
    titles = [
        name
        for records in by_source.values()
        for name in [n for n in (*_TITLES, *filled) if any(r.get(n) for r in records)][:1]
    ]
    asked = [name for condition in query.conditions for name in condition.fields]
    asked += [query.sort.field] if query.sort else []
    shown = (
        n for n in asked if n in META_FIELDS or any(is_filled(picked(r, n)) for r in found.records)
    )
    chosen = dict.fromkeys([*titles, *shown])
    for name in sorted(filled, key=lambda name: -filled[name]):
        if len(chosen) < _DEFAULT_COLUMNS:
            chosen[name] = None
    first = ["_source"] if len(by_source) > 1 else []
    last = ["_removed_at"] if query.wants_removed else []
    return list(dict.fromkeys([*first, *chosen, *last, "_url"]))


def _cell(record: Flat, name: str) -> object:
    value = picked(record, name)
    if name in META_FIELDS or not isinstance(value, (str, list, dict)):
        return value
    return shorten(" ".join(cell_text(value).split()), _LONGEST_CELL) or None
