"""The `preview` command, and the report that `new` also ends with."""

import json
import sys
from contextlib import nullcontext
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from bylgja.cli.options import current_workspace, json_option, source_name_option
from bylgja.cli.output import cell_text, show, show_json, show_table
from bylgja.model.records import Value, is_filled
from bylgja.model.text import count_of, shorten
from bylgja.practice.serving import practice_site_for_source

if TYPE_CHECKING:
    from bylgja.authoring.preview.pages import FieldView, ListingView, Preview, RecordView

_LINKS_SHOWN = 5
_LONGEST_VALUE = 160


@click.command("preview")
@source_name_option("--source", required=True, help="The source to try.")
@click.option("--url", metavar="URL", help="Try this listing or detail page instead.")
@click.option("--saved", is_flag=True, help="Try the saved pages, and fetch nothing.")
@json_option
def preview_command(source: str, url: str | None, saved: bool, as_json: bool) -> None:
    """Try a config on a few pages, and store nothing.

    Shows the links of the first listing page, the next page, and each field of the first three
    items, with the reason for any that is empty. With --saved it also shows how the stored
    records would change. Exits with 1 if the pages give no record.

    \b
    Examples:
      bylgja preview --source shop
      bylgja preview --source shop --url https://shop.example/p/desk-lamp
      bylgja preview --source shop --saved
    """
    from bylgja.authoring.preview.command import preview

    home = current_workspace()
    with nullcontext(home) if saved else practice_site_for_source(home, source) as workspace:
        result = preview(workspace, source, url, saved)
    if as_json:
        show_json(asdict(result))
    else:
        show_preview(result)
    if not result.is_working:
        sys.exit(1)


def show_preview(result: "Preview") -> None:
    for listing in result.listings:
        _show_listing(listing)
    for record in result.records:
        _show_record(record)
    for note in result.notes:
        show(f"Note: {note}")
    if compared := [each for each in result.records if each.differences is not None]:
        differing = sum(bool(each.differences) for each in compared)
        show(f"{differing} of {count_of(len(compared), 'stored record')} would differ.")
    show(f"{count_of(result.requests, 'request')}; no record was stored.")


def _show_listing(listing: "ListingView") -> None:
    show(f"Listing {listing.url}" + (f" (saved as {listing.file})" if listing.file else ""))
    if listing.problem:
        show(f"  Problem: {listing.problem}.")
    else:
        links = listing.links or listing.branches
        found = (listing.items, "item") if listing.items else (len(links), "further page")
        show(f"  {count_of(*found)}{':' if links else ''}")
        for link in links[:_LINKS_SHOWN]:
            show(f"    {link}")
        if len(links) > _LINKS_SHOWN:
            show(f"    and {len(links) - _LINKS_SHOWN:,} more")
        next_page = "a click on the Next button" if listing.is_next_clicked else listing.next
        show(f"  Next page: {next_page or 'none'}")
        if listing.control:
            show(f"  The page has a control that the config does not follow: {listing.control}")
        if listing.total is not None:
            show(f"  The site's own count: {listing.total}")
    show()


def _show_record(record: "RecordView") -> None:
    show(f"Record {record.url}" + (f" (saved as {record.file})" if record.file else ""))
    if record.fields:
        rows = [(f"  {name}", each.matches, _value(each)) for name, each in record.fields.items()]
        show_table(("  Field", "Matches", "Value"), rows)
    for name, each in record.fields.items():
        if each.why:
            show(f"  {name}: {each.why}")
        elif each.origin:
            show(f"  {name}: from {each.origin}")
    for name, change in (record.differences or {}).items():
        show(f"  Would change {name}: {_exact(change['old'])} -> {_exact(change['new'])}")
    for values in record.made or ():
        show(f"  The transform makes: {shorten(json.dumps(values, ensure_ascii=False), 1000)}")
    if record.left_out:
        show(f"  Left out: {record.left_out}.")
    if record.problem:
        show(f"  Not a record: {record.problem}.")
    show()


def _value(field: "FieldView") -> str:
    return shorten(cell_text(field.value), _LONGEST_VALUE) if is_filled(field.value) else "(empty)"


def _exact(value: Value) -> str:
    return shorten(json.dumps(value, ensure_ascii=False), _LONGEST_VALUE)
