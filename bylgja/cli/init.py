import shlex
from pathlib import Path

import click

from bylgja.cli.options import json_option
from bylgja.cli.output import show, show_json
from bylgja.config.workspace import find_home
from bylgja.practice.workspace import init


@click.command("init")
@click.argument(
    "folder", required=False, metavar="[DIR]", type=click.Path(file_okay=False, path_type=Path)
)
@json_option
def command(folder: Path | None, as_json: bool) -> None:
    """Make a workspace with the practice configs.

    Writes three configs for the practice site, a schedule.yaml and a private .env into DIR, by
    default the workspace. Existing files are never changed.

    \b
    Examples:
      bylgja init
      bylgja init ~/scrapers
    """
    named = folder or click.get_current_context().find_root().params.get("home")
    home = find_home(named).absolute()
    files = init(home)
    if as_json:
        created = [str(file.path) for file in files if file.is_new]
        kept = [str(file.path) for file in files if not file.is_new]
        show_json({"home": str(home), "created": created, "kept": kept})
        return
    for file in files:
        show(f"{'created' if file.is_new else 'kept':8} {file.path.relative_to(home)}")
    move = "" if home.samefile(Path.cwd()) else f"cd {shlex.quote(str(home))} && "
    show(f"The workspace is ready. Try: {move}bylgja crawl --source all")
