"""The `new` command."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from bylgja.cli.options import current_workspace, json_option
from bylgja.cli.output import show, show_json
from bylgja.cli.preview import show_preview
from bylgja.config.workspace import Workspace
from bylgja.practice.serving import practice_site_for_url

if TYPE_CHECKING:
    pass


@click.command("new")
@click.argument("name")
@click.argument("url")
@click.option(
    "--example",
    "examples",
    multiple=True,
    metavar="FIELD=VALUE",
    help="A field, and its value on one of the first five items. Can be repeated.",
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
    help="Send an alert when this field changes. Can be repeated.",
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
    from bylgja.authoring.new.command import PageKind, expanded_url, propose, save

    if page and listing:
        raise click.UsageError("Choose one of --page and --listing.")
    kind: PageKind | None = "page" if page else "listing" if listing else None
    home = current_workspace()
    with practice_site_for_url(home, expanded_url(home, url)) as workspace:
        written = propose(
            workspace, name, url, examples, browser, kind=kind, schedule=schedule, watch=watch
        )
        save(written)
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
    show_preview(written.preview)
    if written.doubts:
        show("Doubtful, so check these before you rely on the config:")
        for doubt in written.doubts:
            show(f"  {doubt.part}: {doubt.reason}")
        show()
    show(f"Next: bylgja crawl --source {written.preview.source}")
    if schedule:
        _show_how_to_schedule(home)
    if watch:
        _show_how_to_be_alerted(home)


def _show_how_to_schedule(workspace: Workspace) -> None:
    from bylgja.cron.plan import installed_state

    state, install = installed_state(workspace)
    if state != "current":
        without_cron = "" if state else " keep `bylgja scheduler` running, or"
        show(f"Then, so that the schedule runs,{without_cron} run: {install}")


def _show_how_to_be_alerted(workspace: Workspace) -> None:
    from bylgja.model.alerts import SETTING
    from bylgja.notify.destinations import destinations

    if not destinations(workspace):
        show(
            f"Alerts have no destination yet. Set {SETTING} in {workspace.env_file}, "
            "and try it with: bylgja alerts test"
        )
