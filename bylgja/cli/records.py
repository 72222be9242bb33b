"""The commands that read records: `search`, `stats` and `changes`."""

import json
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime
from functools import wraps
from itertools import takewhile
from operator import eq
from typing import TYPE_CHECKING, Any

import click

from bylgja.cli.options import Since, current_workspace, json_option, source_option
from bylgja.cli.output import cell_text, say, show, show_json, show_table
from bylgja.model.query import META_FIELDS, Flat, Query, Sort, parse_condition, shortcut
from bylgja.model.records import Change, Value, is_filled
from bylgja.model.text import count_of, shorten

if TYPE_CHECKING:
    from bylgja.data.search import SearchResults
    from bylgja.data.stats import SourceStats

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
    click.option(
        "--include-removed", is_flag=True, help="Include records that are gone from the site."
    ),
    click.option("--sort", metavar="[-]FIELD", help="Sort by a field; prefix - for descending."),
    click.option("--fields", metavar="A,B", help="Only these fields, in this order."),
)

_TITLES = ("title", "name")
_DEFAULT_COLUMNS = 4
_LONGEST_CELL = 60

_HEADERS = (
    "source",
    "vertical",
    "records",
    "removed",
    "filled",
    "changing",
    "last run",
    "last success",
)

_LATEST_SHOWN = 50
_LONGEST_VALUE = 70
_CONTEXT = 20
_FIELDS_SUMMED_UP = 3


def with_query(command: Callable[..., None]) -> Callable[..., None]:
    """Add the filter options to a command, and pass their values to it as `query`."""

    @wraps(command)
    def run(
        sources: tuple[str, ...],
        vertical: str | None,
        where: tuple[str, ...],
        since: datetime | None,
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
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(min=1),
    default=20,
    show_default=True,
    help="The number of records to show.",
)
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
    """
    from bylgja.data.search import search

    shortcuts = [shortcut("destination", words) for words in destination]
    shortcuts += [shortcut("service", words) for words in service]
    query = replace(query, text=" ".join(text), conditions=(*query.conditions, *shortcuts))
    found = search(current_workspace(), query, limit, offset)
    if as_json:
        show_json(found.records)
    elif not found.records:
        say(_why_none(query, found))
    else:
        _show_records(query, found)
        more = f" There are more: add --offset {offset + limit}, or raise -n." * found.has_more
        say(f"{count_of(len(found.records), 'record')}.{more}")


def _why_none(query: Query, found: "SearchResults") -> str:
    if query.fields:
        return "No record matches."
    if found.columns == list(META_FIELDS):
        return "No record matches; there are none yet. Fetch some with: bylgja crawl --source all"
    for condition in query.conditions:
        if len(condition.fields) > 1 and not set(condition.fields) & set(found.columns):
            return f"No record matches; none has a field {' or '.join(condition.fields)}."
    return "No record matches."


def _show_records(query: Query, found: "SearchResults") -> None:
    if query.fields:
        show_table(query.fields, ([*record.values()] for record in found.records))
        return
    by_source: dict[object, list[Flat]] = {}
    for record in found.records:
        by_source.setdefault(record["_source"], []).append(record)
    columns = _columns(query, found, by_source)
    show_table(columns, ([_cell(r, name) for name in columns] for r in found.records))


def _columns(
    query: Query, found: "SearchResults", by_source: dict[object, list[Flat]]
) -> list[str]:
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
    chosen = dict.fromkeys([*titles, *(n for n in asked if n in filled or n in META_FIELDS)])
    for name in sorted(filled, key=lambda name: -filled[name]):
        if len(chosen) < _DEFAULT_COLUMNS:
            chosen[name] = None
    first = ["_source"] if len(by_source) > 1 else []
    last = ["_removed_at"] if query.wants_removed else []
    return list(dict.fromkeys([*first, *chosen, *last, "_url"]))


def _cell(record: Flat, name: str) -> object:
    value = record.get(name)
    if name in META_FIELDS or not isinstance(value, (str, list, dict)):
        return value
    return shorten(" ".join(cell_text(value).split()), _LONGEST_CELL) or None


@click.command("stats")
@source_option
@json_option
def stats_command(sources: tuple[str, ...], as_json: bool) -> None:
    """Count each source's records.

    `filled` is the share of fields that have a value, and `changing` the share of records that a
    run finds added, changed or removed. With --source, each field is listed. A new interval is
    suggested if a source's runs take longer than its interval, or happen far more or less often
    than its data changes.

    \b
    Examples:
      bylgja stats
      bylgja stats --source shop
      bylgja stats --json
    """
    from bylgja.data.stats import stats

    rows = stats(current_workspace(), sources)
    if as_json:
        show_json([row.as_json() for row in rows])
        return
    if not rows:
        say("There are no sources yet. Make a workspace with: bylgja init")
        return
    show_table(_HEADERS, map(_cells, rows))
    for row in rows:
        if sources and row.coverage:
            show()
            shares = ((name, _percent(share)) for name, share in row.coverage.items())
            show_table((f"field of {row.source}", "filled"), shares)
    for row in rows:
        if row.advice:
            show()
            show(f"{row.source}: {row.advice.reason} Suggested interval: {row.advice.interval}.")
    total = count_of(sum(row.records for row in rows), "record")
    say(f"{total} in {count_of(len(rows), 'source')}.")


def _cells(row: "SourceStats") -> tuple[object, ...]:
    shares = row.coverage.values()
    return (
        row.source,
        row.vertical,
        row.records,
        row.removed,
        _percent(sum(shares) / len(shares) if shares else None),
        _percent(row.change_rate),
        row.last_run.status if row.last_run else "never",
        row.last_success_at,
    )


def _percent(share: float | None) -> str | None:
    """Format a fraction, never rounding it to 0% or 100%."""
    if share is None:
        return None
    return f"{min(max(share, 0.01), 0.99) if 0 < share < 1 else share:.0%}"


@click.command("changes")
@source_option
@click.option("--since", type=Since(), help="Only events since this time.")
@click.option(
    "--after", type=click.IntRange(min=0), metavar="ID", help="Only events after this id."
)
@click.option("--key", metavar="KEY", help="Only events of the record with this `_key`.")
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(min=1),
    help="Show the latest N events or, with --after, the next N.",
)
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
            show(f"    {name}: {_difference(old, new)}")
        return
    values = ((name, old if new is None else new) for name, (old, new) in change.fields.items())
    summary = [f"{name}: {_brief(cell_text(value))}" for name, value in values if is_filled(value)]
    if summary:
        show("    " + "; ".join(summary[:_FIELDS_SUMMED_UP]))


def _difference(old: Value, new: Value) -> str:
    """Return `old → new`. Long texts are shown from just before their first difference."""
    before, after = (cell_text(value) if is_filled(value) else "(empty)" for value in (old, new))
    if before == after:  # 5 and "5", or null and []
        before, after = (json.dumps(value, ensure_ascii=False) for value in (old, new))
    shared = sum(1 for _ in takewhile(bool, map(eq, before, after)))
    if shared > _CONTEXT and max(len(before), len(after)) > _LONGEST_VALUE:
        before, after = (f"…{text[shared - _CONTEXT :]}" for text in (before, after))
    return f"{_brief(before)} → {_brief(after)}"


def _brief(text: str) -> str:
    return shorten(text, _LONGEST_VALUE)
