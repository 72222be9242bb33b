"""The `new` command."""

import json
from dataclasses import asdict

import click

from bylgja.authoring.new.command import expanded_url, new
from bylgja.cli.options import current_workspace, json_option
from bylgja.cli.output import show, show_json
from bylgja.cli.preview import show_preview
from bylgja.practice.serving import practice_site_for_url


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
@json_option
def command(name: str, url: str, examples: tuple[str, ...], browser: bool, as_json: bool) -> None:
    """Write a config from a listing's URL.

    Finds the items and the paging, and a selector for each example. With no example, the fields
    come from the heading, JSON-LD, microdata and meta tags. Writes configs/NAME.json, unless that
    exists, and ends with a preview.

    \b
    Examples:
      bylgja new lamps https://shop.example/lamps
      bylgja new lamps https://shop.example/lamps --example 'title=Desk Lamp' --example price=19.99
      bylgja new app https://app.example/catalogue --browser
    """
    home = current_workspace()
    with practice_site_for_url(home, expanded_url(home, url)) as workspace:
        written = new(workspace, name, url, examples, browser)
    if as_json:
        config = json.loads(written.text)
        show_json({"file": str(written.file), "config": config, "preview": asdict(written.preview)})
        return
    show(f"Wrote {written.file}:")
    for line in written.text.split("\n"):
        show(line)
    show_preview(written.preview)
    show(f"Next: bylgja crawl --source {written.preview.source}")
