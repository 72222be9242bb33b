"""The `demo` command."""

import time
from contextlib import suppress

import click

from bylgja.cli.options import current_workspace
from bylgja.cli.output import show
from bylgja.practice.pages import LAST_DAY
from bylgja.practice.serving import choose_look, demo_site
from bylgja.system.signals import interrupt_on_signals


@click.command("demo")
@click.option(
    "--day",
    type=click.IntRange(1, LAST_DAY),
    metavar="N",
    help="Show the site on this day; 1 is the first. Each day prices move and items come and go.",
)
@click.option(
    "--redesign/--no-redesign",
    default=None,
    help="Rename some of the CSS classes that the configs use, or restore them.",
)
@click.option("--reset", is_flag=True, help="Go back to day 1 and the first design.")
@click.option("--no-serve", is_flag=True, help="Save the day and the design, and exit.")
def command(day: int | None, redesign: bool | None, reset: bool, no_serve: bool) -> None:
    """Serve the practice site, or choose how it looks.

    The site holds invented data and listens on 127.0.0.1, at BYLGJA_PRACTICE_PORT (8471). The
    workspace remembers the day and the design. A crawl starts the site by itself, so you only need
    to serve it to see it in a browser.

    \b
    Examples:
      bylgja demo
      bylgja demo --day 2 --no-serve && bylgja crawl --source shop
      bylgja demo --redesign --no-serve
      bylgja demo --reset --no-serve
    """
    workspace = current_workspace()
    if reset:
        day, redesign = day or 1, bool(redesign)
    look = choose_look(workspace, day, redesign)
    if no_serve:
        show(f"The practice site is now on {look}.")
        return
    with suppress(KeyboardInterrupt), interrupt_on_signals(), demo_site(workspace) as address:
        show(f"The practice site is at {address} on {look}. Ctrl-C stops it.")
        while True:
            time.sleep(3600)
