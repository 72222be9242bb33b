"""The commands that read records: `search` and `changes`."""

import json
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime
from functools import wraps
from itertools import takewhile
from operator import eq
from typing import Any

import click

from bylgja.cli.options import Since, current_workspace, json_option, limit_option, source_option
from bylgja.cli.output import cell_text, say, show, show_json, show_table, warn
from bylgja.data.search import SearchResults, misspelt_parts, search
from bylgja.model.differences import Difference, differences
from bylgja.model.paths import picked
from bylgja.model.query import META_FIELDS, Flat, Query, Sort, parse_condition, shortcut
from bylgja.model.records import Change, Value, is_filled
from bylgja.model.text import count_of, shorten

_FILTER_OPTIONS = (
    source_option,
    click.option("--vertical", metavar="NAME", help="Only the sources of this vertical."),
    click.option(
        "--where",
        multiple=True,
        metavar="CONDITION",
        help="A field, one of = != < <= > >= ~ and a value: 'price<100'. Repeat it for several.",
    ),
    click.option(
        "--since", type=Since(), help="Only records added, changed or removed since this time."
    ),
    click.option("--as-of", type=Since(), help="The records as they stood at this time."),
    click.option(
        "--include-removed", is_flag=True, help="Include records that are gone from the site."
    ),
    click.option("--sort", metavar="[-]FIELD", help="Sort by a field; prefix - for descending."),
    click.option("--fields", metavar="A,B", help="Only these fields, in this order."),
)

_TITLES = ("title", "name")
_DEFAULT_COLUMNS = 4
_LONGEST_CELL = 60

_LATEST_SHOWN = 50
_LONGEST_VALUE = 70
_CONTEXT = 20
_FIELDS_SUMMED_UP = 3
_PARTS_SHOWN = 20


def with_query(command: Callable[..., None]) -> Callable[..., None]:
    """Add the filter options to a command, and pass their values to it as `query`."""

    @wraps(command)
    def run(
        sources: tuple[str, ...],
        vertical: str | None,
        where: tuple[str, ...],
        since: datetime | None,
        as_of: datetime | None,
        include_removed: bool,
        sort: str | None,
        fields: str | None,
        **others: Any,
    ) -> None:
        names = (name.strip() for name in (fields or "").split(","))
        query = Query(
            conditions=tuple(map(parse_condition, where)),
            sources=sources,
            vertical=vertical,
            since=since,
            as_of=as_of,
            include_removed=include_removed,
            sort=Sort.parse(sort) if sort else None,
            fields=tuple(dict.fromkeys(filter(None, names))),
        )
        command(query=query, **others)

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
    "--offset", type=click.IntRange(min=0), default=0, help="The number of records to skip."
)
@json_option
def search_command(
    text: tuple[str, ...],
    destination: tuple[str, ...],
    service: tuple[str, ...],
    query: Query,
    limit: int,
    offset: int,
    as_json: bool,
) -> None:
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
    shortcuts = [shortcut("destination", words) for words in destination]
    shortcuts += [shortcut("service", words) for words in service]
    query = replace(query, text=" ".join(text), conditions=(*query.conditions, *shortcuts))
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


@click.command("changes")
@source_option
@click.option("--since", type=Since(), help="Only events since this time.")
@click.option(
    "--after", type=click.IntRange(min=0), metavar="ID", help="Only events after this id."
)
@click.option("--key", metavar="KEY", help="Only events of the record with this `_key`.")
@limit_option("Show the latest N events or, with --after, the next N.")
@json_option
def changes_command(
    sources: tuple[str, ...],
    since: datetime | None,
    after: int | None,
    key: str | None,
    limit: int | None,
    as_json: bool,
) -> None:
    """List what was added, changed, removed or returned, oldest first.

    Without --since, --after, --key, -n or --json, only the latest 50 events are shown. To follow
    changes from a script, pass the last id that it saw to --after.

    \b
    Examples:
      bylgja changes --source shop --since 7d
      bylgja changes --key https://shop.example/p/1
      bylgja changes --after 1200 --json
    """
    from bylgja.data.changes import change_as_json, list_changes

    shows_latest_only = not as_json and all(each is None for each in (since, after, key, limit))
    changes = list_changes(
        current_workspace(),
        sources,
        key=key,
        since=since,
        after=after,
        limit=_LATEST_SHOWN if shows_latest_only else limit,
    )
    if as_json:
        _stream_json(map(change_as_json, changes))
        return
    shown = 0
    for change in changes:
        _show_change(change)
        shown += 1
    if not shown:
        say("No changes." if key is None else f"No changes to a record with the key {key!r}.")
    elif shows_latest_only and shown == _LATEST_SHOWN:
        say(f"These are the latest {shown}. For more, use --since, -n or --after 0.")


def _stream_json(values: Iterable[object]) -> None:
    is_first = True
    for value in values:
        sys.stdout.write(("[\n" if is_first else ",\n") + json.dumps(value))
        is_first = False
    sys.stdout.write("[]\n" if is_first else "\n]\n")


def _show_change(change: Change) -> None:
    show(f"{change.id}  {cell_text(change.at)}  {change.source}  {change.kind}  {change.key}")
    if change.kind in ("changed", "returned"):
        for name, (old, new) in change.fields.items():
            parts = differences(name, old, new)
            for part in parts[:_PARTS_SHOWN]:
                show(f"    {part.label}: {_about_part(part)}")
            if (more := len(parts) - _PARTS_SHOWN) > 0:
                show(f"    {name}: and {more:,} more; --json has the whole values")
        return
    values = ((name, old if new is None else new) for name, (old, new) in change.fields.items())
    summary = [f"{name}: {_brief(value)}" for name, value in values if is_filled(value)]
    if summary:
        show("    " + "; ".join(summary[:_FIELDS_SUMMED_UP]))


def _about_part(part: Difference) -> str:
    if part.kind == "changed":
        return _difference(part.old, part.new)
    return part.kind if part.kind == "reordered" else f"{part.kind} {_brief(part.new or part.old)}"


def _difference(old: Value, new: Value) -> str:
    """Return `old → new`. Long texts are shown from just before their first difference."""
    before, after = (cell_text(value) if is_filled(value) else "(empty)" for value in (old, new))
    if before == after:  # 5 and "5", or null and []
        before, after = (json.dumps(value, ensure_ascii=False) for value in (old, new))
    shared = sum(1 for _ in takewhile(bool, map(eq, before, after)))
    if shared > _CONTEXT and max(len(before), len(after)) > _LONGEST_VALUE:
        before, after = (f"…{text[shared - _CONTEXT :]}" for text in (before, after))
    return f"{_brief(before)} → {_brief(after)}"


def _brief(value: Value) -> str:
    return shorten(cell_text(value), _LONGEST_VALUE)
