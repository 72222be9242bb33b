"""The commands for writing a config: `validate`, `preview`, `new` and `repair`."""

import json
import sys
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bylgja.cli.options import current_workspace, json_option, source_name_option
from bylgja.cli.output import cell_text, show, show_json, show_table
from bylgja.model.errors import ConfigError, Problem, UsageError
from bylgja.model.records import Value, is_filled
from bylgja.model.text import count_of, shorten
from bylgja.practice.serving import practice_site_for_source, practice_site_for_url

if TYPE_CHECKING:
    from bylgja.authoring.preview.pages import FieldView, ListingView, Preview, RecordView
    from bylgja.authoring.repair.command import Repair
    from bylgja.authoring.repair.outcomes import Proposal
    from bylgja.authoring.validate import Verdict

_LINKS_SHOWN = 5
_LONGEST_VALUE = 160


@click.command("validate")
@click.argument("files", nargs=-1, metavar="[FILE]...", type=click.Path(path_type=Path))
@source_name_option("--show", "shown", help="Print this source's merged config, without secrets.")
@json_option
def validate_command(files: tuple[Path, ...], shown: str | None, as_json: bool) -> None:
    """Check configs and schedules without fetching anything.

    Checks keys and values, and compiles selectors, patterns and expressions. A FILE is a config,
    a schedule file, a folder of configs or a source's name; with none, the whole workspace is
    checked. It exits with 2 if there is an error. Warnings do not change the exit code.

    \b
    Examples:
      bylgja validate
      bylgja validate configs/shop.json schedule.yaml
      bylgja validate --json
      bylgja validate --show shop
    """
    from bylgja.authoring.validate import Verdict, validate

    if shown is not None:
        if files:
            raise click.UsageError("--show prints one config. Leave out the FILE arguments.")
        _show_config(shown)
        return
    try:
        verdicts = validate(current_workspace(), files)
    except ConfigError as error:  # `.env` is unreadable, so nothing else can be checked
        verdicts = [Verdict(error.problems[0].file, error.problems)]
    if as_json:
        show_json([_verdict_json(verdict) for verdict in verdicts])
    else:
        _show_verdicts(verdicts)
    if any(verdict.errors for verdict in verdicts):
        sys.exit(ConfigError.exit_code)


def _show_config(name: str) -> None:
    """Print the config even if it is invalid, since that is when people need to see it."""
    from bylgja.authoring.validate import shown_config
    from bylgja.config.jsonedit import tidy_json
    from bylgja.crawl.sources import checked_source

    workspace = current_workspace()
    click.echo(tidy_json(shown_config(workspace, name)))
    checked_source(workspace, name)


def _verdict_json(verdict: "Verdict") -> dict[str, object]:
    def listed(problems: list[Problem]) -> list[dict[str, str]]:
        return [{"where": problem.where, "message": problem.message} for problem in problems]

    return {
        "file": verdict.file,
        "valid": not verdict.errors,
        "errors": listed(verdict.errors),
        "warnings": listed(verdict.warnings),
    }


def _show_verdicts(verdicts: "list[Verdict]") -> None:
    here = Path.cwd()
    for verdict in verdicts:
        file = verdict.file.relative_to(here) if verdict.file.is_relative_to(here) else verdict.file
        if not verdict.errors:
            show(f"ok       {file}")
        for label, problems in (("error", verdict.errors), ("warning", verdict.warnings)):
            for problem in problems:
                show(f"{label:8} {Problem(file, problem.where, problem.message)}")
    errors = count_of(sum(len(verdict.errors) for verdict in verdicts), "error")
    warnings = count_of(sum(len(verdict.warnings) for verdict in verdicts), "warning")
    show(f"{count_of(len(verdicts), 'file')}: {errors}, {warnings}.")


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
        _show_preview(result)
    if not result.is_working:
        sys.exit(1)


def _show_preview(result: "Preview") -> None:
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


@click.command("new")
@click.argument("name")
@click.argument("url")
@click.option(
    "--example",
    "examples",
    multiple=True,
    metavar="FIELD=VALUE",
    help="A field, and its value on one of the first five items. Repeat it for each field.",
)
@click.option("--browser", is_flag=True, help="Build the pages in Chromium, as scripts need.")
@click.option("--page", is_flag=True, help="The URL is one record's own page, such as a product's.")
@click.option("--listing", is_flag=True, help="The URL is a list of items.")
@click.option(
    "--schedule",
    metavar="WHEN",
    help="Crawl it hourly, daily, weekly or monthly, or by a cron expression in quotes (in UTC).",
)
@click.option(
    "--watch",
    multiple=True,
    metavar="FIELD",
    help="Send an alert when this field changes. Repeat it for each field.",
)
@json_option
def new_command(
    name: str,
    url: str,
    examples: tuple[str, ...],
    browser: bool,
    page: bool,
    listing: bool,
    schedule: str | None,
    watch: tuple[str, ...],
    as_json: bool,
) -> None:
    """Write a config from a URL.

    The URL may be a listing, a product's page, a JSON API, a table, a data file, a feed or a
    sitemap. Finds the items and the paging, and a selector for each example. With no example, the
    fields come from what the pages declare, and a shop gets price, sku and availability. Writes
    configs/NAME.json, unless that exists, and ends with a preview and the parts that are doubtful.

    \b
    Examples:
      bylgja new lamps https://shop.example/lamps
      bylgja new lamps https://shop.example/lamps --example 'title=Desk Lamp' --example price=19.99
      bylgja new lamp https://shop.example/p/desk-lamp --schedule daily --watch price
      bylgja new app https://app.example/catalogue --browser
    """
    from bylgja.authoring.new.command import PageKind, expanded_url, new

    if page and listing:
        raise UsageError("A URL is either one page or a listing. Give only --page or --listing.")
    kind: PageKind | None = "page" if page else "listing" if listing else None
    home = current_workspace()
    with practice_site_for_url(home, expanded_url(home, url)) as workspace:
        written = new(
            workspace, name, url, examples, browser, kind=kind, schedule=schedule, watch=watch
        )
    if as_json:
        show_json(
            {
                "file": written.file,
                "config": json.loads(written.text),
                "preview": asdict(written.preview),
                "doubts": list(map(asdict, written.doubts)),
            }
        )
        return
    show(f"Wrote {written.file}:")
    for line in written.text.split("\n"):
        show(line)
    _show_preview(written.preview)
    if written.doubts:
        show("Doubtful, so check these before you rely on the config:")
        for doubt in written.doubts:
            show(f"  {doubt.part}: {doubt.reason}")
        show()
    show(f"Next: bylgja crawl --source {written.preview.source}")
    if schedule:
        show("Then, so that the schedule runs: bylgja install-cron")


@click.command("repair")
@source_name_option("--source", required=True, help="The source to repair.")
@click.option("--apply", is_flag=True, help="Write the new selectors, and keep a copy of the file.")
@json_option
def repair_command(source: str, apply: bool, as_json: bool) -> None:
    """Find new selectors after a redesign.

    Looks for the stored values in a few of today's pages, and shows the change to the config
    that brings them back. Where the evidence is weak or two candidates tie, it proposes nothing.
    Exits with 0 if nothing is broken or every problem has a proposal, 3 if only some have one,
    and 1 if none has.

    \b
    Examples:
      bylgja repair --source shop
      bylgja repair --source shop --apply && bylgja crawl --source shop
    """
    from bylgja.authoring.repair.command import repair

    with practice_site_for_source(current_workspace(), source) as workspace:
        result = repair(workspace, source, apply)
    if as_json:
        show_json(_repair_json(result))
    else:
        _show_repair(result)
    if result.doubts:
        sys.exit(3 if result.proposals else 1)


def _repair_json(result: "Repair") -> dict[str, object]:
    proposals = [
        {
            "where": proposal.where,
            "old": proposal.old,
            "new": proposal.new,
            "reproduced": proposal.reproduced,
            "sampled": proposal.sampled,
            "share": round(proposal.reproduced / proposal.sampled, 4),
        }
        for proposal in result.proposals
    ]
    return {
        "source": result.source,
        "file": result.file,
        "proposals": proposals,
        "unresolved": [{"where": each.where, "reason": each.reason} for each in result.doubts],
        "notes": result.notes,
        "diff": result.diff,
        "applied": result.backup is not None,
        "backup": result.backup,
        "requests": result.requests,
    }


def _show_repair(result: "Repair") -> None:
    if result.proposals:
        show_table(("Where", "Reproduces", "New"), map(_proposal_row, result.proposals))
        show()
        for line in result.diff.split("\n"):
            show(line.expandtabs(4))
        show()
    for doubt in result.doubts:
        show(f"No proposal for {doubt.where}: {doubt.reason}.")
    for note in result.notes:
        show(f"Note: {note}")
    if result.backup:
        show(f"Wrote {result.file}; the old one is {result.backup.name}.")
        show(f"Next: bylgja crawl --source {result.source}")
    elif result.proposals:
        show(f"Nothing was written. To write it: bylgja repair --source {result.source} --apply")
    elif not result.doubts:
        asked = count_of(result.requests, "request")
        show(f"Nothing to repair: the selectors of {result.source} still work ({asked}).")


def _proposal_row(proposal: "Proposal") -> tuple[str, str, str]:
    reproduced, sampled = proposal.reproduced, proposal.sampled
    share = f"{reproduced / sampled:.0%} ({reproduced} of {sampled})"
    return proposal.where, share, json.dumps(proposal.new, ensure_ascii=False)[1:-1]
