"""The `changes` command."""

import json
import sys
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import chain, takewhile
from operator import eq
from pathlib import Path

import click

from bylgja.cli.options import (
    Since,
    current_workspace,
    json_option,
    limit_option,
    output_option,
    raw_option,
    source_option,
)
from bylgja.cli.output import binary_output, cell_text, say, show, warn
from bylgja.data.event_formats import EVENT_FORMATS, write_events
from bylgja.data.events import Event, EventQuery, matching_events, misspelt_fields
from bylgja.data.export import format_for, writing_to
from bylgja.data.formats import check_csv_options
from bylgja.model.differences import Difference, differences
from bylgja.model.records import Change, Value, is_filled
from bylgja.model.text import shorten
from bylgja.store.store import check_output

_LATEST_SHOWN = 50
_LONGEST_VALUE = 70
_CONTEXT = 20
_FIELDS_SUMMED_UP = 3
_PARTS_SHOWN = 20


@click.command("changes")
@source_option
@click.option("--since", type=Since(), help="Only events since this time.")
@click.option(
    "--after", type=click.IntRange(min=0), metavar="ID", help="Only events after this id."
)
@click.option(
    "--key",
    "keys",
    multiple=True,
    metavar="KEY",
    help="Only events of the record with this `_key`. Can be repeated.",
)
@click.option(
    "--field",
    "fields",
    multiple=True,
    metavar="FIELD",
    help="Only changes to this field, or to a part such as variants.price. Can be repeated.",
)
@click.option("--with-record", is_flag=True, help="Add the record as each event left it.")
@output_option
@click.option(
    "--format",
    "format_name",
    type=click.Choice(("text", *EVENT_FORMATS), case_sensitive=False),
    help="CSV has a row for each changed field. Default: the file's extension, or text.",
)
@raw_option
@limit_option("Show the latest N events or, with --after, the next N.")
@json_option
def changes_command(
    sources: tuple[str, ...],
    since: datetime | None,
    after: int | None,
    keys: tuple[str, ...],
    fields: tuple[str, ...],
    with_record: bool,
    output: Path | None,
    format_name: str | None,
    raw: bool,
    limit: int | None,
    as_json: bool,
) -> None:
    """List what was added, changed, removed or returned, oldest first.

    As text, and without --since, --after, --key or -n, only the latest 50 events are shown. To
    follow changes from a script, pass the last id that it saw to --after.

    \b
    Examples:
      bylgja changes --source shop --since 7d
      bylgja changes --key https://shop.example/p/1
      bylgja changes --after 1200 --with-record --json
      bylgja changes --source shop --field price -o prices.csv
    """
    if as_json and format_name not in (None, "json"):
        raise click.UsageError(f"Choose one of --json and --format {format_name}.")
    format_name = _chosen_format("json" if as_json else format_name, output)
    check_csv_options(format_name, is_raw=raw)
    is_capped = format_name == "text" and not keys and (since, after, limit) == (None, None, None)
    query = EventQuery(
        sources,
        keys=keys,
        since=since,
        after=after,
        limit=_LATEST_SHOWN if is_capped else limit,
        fields=tuple(dict.fromkeys(map(str.strip, fields))),
        with_record=with_record or format_name == "atom",
    )
    with matching_events(current_workspace(), query) as found:
        first = next(found, None)
        events = chain([first] if first else (), found)
        if format_name == "text":
            _show_events(events, keys, is_capped)
        elif format_name == "json" and not output:
            _stream_json(event.as_json() for event in events)
        else:
            with writing_to(output or binary_output()) as file:
                write_events(
                    file, events, format_name, sources, with_record=with_record, is_raw=raw
                )
    if output:
        say(f"Wrote the changes to {output}")
    if fields and not first:
        warn(*misspelt_fields(current_workspace(), query))


def _chosen_format(named: str | None, output: Path | None) -> str:
    if not output:
        return named or "text"
    if named == "text":
        raise click.UsageError(
            f"-o writes one of {', '.join(EVENT_FORMATS)}. Leave --format text out."
        )
    check_output(current_workspace(), output)
    return named or format_for(current_workspace(), output, EVENT_FORMATS)


def _show_events(events: Iterator[Event], keys: tuple[str, ...], is_capped: bool) -> None:
    shown = 0
    for change, record in events:
        _show_change(change)
        if record:
            show(f"    record: {cell_text(record)}")
        shown += 1
    if not shown:
        named = " or ".join(map(repr, keys))
        say(f"No changes to a record with the key {named}." if keys else "No changes.")
    elif is_capped and shown == _LATEST_SHOWN:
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
