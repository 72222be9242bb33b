"""`bylgja changes`"""

import json
import sys
from collections.abc import Iterable
from datetime import datetime
from itertools import takewhile
from operator import eq

import click

from bylgja.cli.options import Since, current_workspace, json_option, source_option
from bylgja.cli.output import cell_text, say, show
from bylgja.data.changes import change_as_json, list_changes
from bylgja.model.records import Change, Value, is_filled
from bylgja.model.text import shorten

_LATEST_SHOWN = 50
_LONGEST_VALUE = 70
_CONTEXT = 20
_FIELDS_SUMMED_UP = 3


@click.command()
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
def command(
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
        _stream_json(changes)
        return
    shown = 0
    for change in changes:
        _show(change)
        shown += 1
    if not shown:
        say("No changes." if key is None else f"No changes to a record with the key {key!r}.")
    elif shows_latest_only and shown == _LATEST_SHOWN:
        say(f"These are the latest {shown}. For more, use --since, -n or --after 0.")


def _stream_json(changes: Iterable[Change]) -> None:
    is_first = True
    for change in changes:
        sys.stdout.write(("[\n" if is_first else ",\n") + json.dumps(change_as_json(change)))
        is_first = False
    sys.stdout.write("[]\n" if is_first else "\n]\n")


def _show(change: Change) -> None:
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
