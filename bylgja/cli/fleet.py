"""The commands for many sources: `source` and `test`."""

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from bylgja.cli.options import current_workspace, json_option, source_argument, source_option
from bylgja.cli.output import say, show, show_json
from bylgja.model.text import count_of

if TYPE_CHECKING:
    from bylgja.authoring.replay.command import ReplayResult
    from bylgja.fleet.editing import EditReport

_LINES_SHOWN = 20

_dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Show the steps, and change nothing."
)


@click.group("source")
def source_command() -> None:
    """Rename or retire a source, or rename a field.

    Each command refuses while the source is being crawled. If one is interrupted, the source does
    not run until you have run the same command again.

    \b
    Examples:
      bylgja source rename shop lamps
      bylgja source rename-field lamps price amount
      bylgja source retire lamps
    """


@source_command.command("rename")
@source_argument("old")
@click.argument("new")
@_dry_run_option
@json_option
def rename(old: str, new: str, dry_run: bool, as_json: bool) -> None:
    """Move a source's config, data, schedules and logs to a new name.

    If its file has been renamed already, everything else follows it.

    \b
    Examples:
      bylgja source rename shop lamps --dry-run
    """
    from bylgja.fleet.rename import rename_source

    _show(rename_source(current_workspace(), old, new, dry_run), f"Renamed {old} to {new}", as_json)


@source_command.command("rename-field")
@source_argument("source")
@click.argument("old")
@click.argument("new")
@_dry_run_option
@json_option
def rename_field(source: str, old: str, new: str, dry_run: bool, as_json: bool) -> None:
    """Rename a field in the config, records and history, with no change event.

    \b
    Examples:
      bylgja source rename-field shop price amount
    """
    from bylgja.fleet import rename_field

    report = rename_field.rename_field(current_workspace(), source, old, new, dry_run)
    _show(report, f"Renamed {old} to {new} in {source}", as_json)


@source_command.command("retire")
@source_argument("name")
@click.option("--purge", is_flag=True, help="Delete its data too, after making a backup.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask before purging.")
@_dry_run_option
@json_option
def retire(name: str, purge: bool, yes: bool, dry_run: bool, as_json: bool) -> None:
    """Stop a source and silence its health, but keep its data.

    \b
    Examples:
      bylgja source retire shop
      bylgja source retire shop --purge --yes
    """
    from bylgja.fleet.retire import purge_source, retire_source

    def confirm(report: "EditReport") -> None:
        question = f"Delete {report.rows_in_words} of {name}?"
        try:
            is_agreed = yes or click.confirm(question, err=True)
        except click.Abort:
            is_agreed = False
        if not is_agreed:
            say("\nNothing was changed. To purge without being asked, add --yes.")
            sys.exit(1)

    if purge:
        _show(purge_source(current_workspace(), name, dry_run, confirm), f"Purged {name}", as_json)
    else:
        _show(retire_source(current_workspace(), name, dry_run), f"Retired {name}", as_json)


def _show(report: "EditReport", done: str, as_json: bool) -> None:
    if as_json:
        show_json(asdict(report))
        return
    if report.steps:
        show("Nothing was changed. These would be the steps:" if report.dry_run else f"{done}:")
    for step in report.steps:
        show(f"  {step}")
    for note in report.notes:
        show(note)


@click.command("test")
@source_option
@click.option("--update", is_flag=True, help="Fetch a few pages, and save them with their records.")
@json_option
def test_command(sources: tuple[str, ...], update: bool, as_json: bool) -> None:
    """Check that configs still give the saved records from the saved pages.

    It needs no network, database, browser or secret. It exits with 1 if a record differs, or if a
    source has no saved test. The tests are in configs/tests/, and are meant to be committed.

    \b
    Examples:
      bylgja test --update --source shop
      bylgja test
    """
    from bylgja.authoring.replay.command import check_test, sources_to_test, update_test
    from bylgja.practice.serving import practice_site_for_source

    home, results = current_workspace(), []
    for name in sources_to_test(home, sources):
        if update:
            with practice_site_for_source(home, name) as workspace:
                results.append(update_test(workspace, name))
        else:
            results.append(check_test(home, name))
        if not as_json:
            _show_result(results[-1])
    failures = sum(not each.is_good for each in results)
    if as_json:
        show_json([asdict(each) for each in results])
    else:
        done = "saved" if update else "passed"
        tally = f"{len(results) - failures} {done}, {failures} not {done}"
        show(f"{count_of(len(results), 'source')}: {tally}.")
    sys.exit(1 if failures else 0)


def _show_result(result: "ReplayResult") -> None:
    show(f"{result.status:9}{result.source}: {result.detail}")
    for line in result.differences[:_LINES_SHOWN]:
        show(f"  {line}")
    if (more := len(result.differences) - _LINES_SHOWN) > 0:
        show(f"  and {more} more, which --json lists")
