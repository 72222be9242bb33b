"""The commands for getting started: `init`, `demo` and `completion`."""

import shlex
import time
from contextlib import suppress
from pathlib import Path

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

from bylgja.cli.options import current_workspace, json_option
from bylgja.cli.output import show, show_json
from bylgja.config.workspace import find_home
from bylgja.practice.pages import LAST_DAY
from bylgja.practice.workspace import init
from bylgja.system.signals import interrupt_on_signals

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command("init")
@click.argument(
    "folder", required=False, metavar="[DIR]", type=click.Path(file_okay=False, path_type=Path)
)
@json_option
def init_command(folder: Path | None, as_json: bool) -> None:
    """Make a workspace with the practice configs.

    Writes three configs for the practice site, one for any shop's product pages, a schedule.yaml
    and a private .env into DIR, by default the workspace. Existing files are never changed.

    \b
    Examples:
      bylgja init
      bylgja init ~/scrapers
    """
    named = folder or click.get_current_context().find_root().params.get("home")
    home = find_home(named).absolute()
    files = init(home)
    if as_json:
        created = [file for file, is_new in files.items() if is_new]
        kept = [file for file, is_new in files.items() if not is_new]
        show_json({"home": home, "created": created, "kept": kept})
        return
    for file, is_new in files.items():
        show(f"{'created' if is_new else 'kept':8} {file.relative_to(home)}")
    move = "" if home.samefile(Path.cwd()) else f"cd {shlex.quote(str(home))} && "
    show(f"The workspace is ready. Try: {move}bylgja crawl --source all")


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
def demo_command(day: int | None, redesign: bool | None, reset: bool, no_serve: bool) -> None:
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
    from bylgja.practice.serving import choose_look, demo_site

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


@click.command("completion")
@click.argument("shell", type=click.Choice(list(_SHELLS)))
def completion_command(shell: str) -> None:
    """Print the script for shell completion.

    It completes commands, options and the names of sources for the installed `bylgja` command.

    \b
    Examples:
      eval "$(bylgja completion bash)"    # in ~/.bashrc
      eval "$(bylgja completion zsh)"     # in ~/.zshrc
      bylgja completion fish > ~/.config/fish/completions/bylgja.fish
    """
    root = click.get_current_context().find_root().command
    click.echo(_SHELLS[shell](root, {}, "bylgja", "_BYLGJA_COMPLETE").source())
