"""Options and argument types that several commands share."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from bylgja.config.workspace import Workspace, find_home
from bylgja.model import clock
from bylgja.model.errors import UsageError

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def current_workspace() -> Workspace:
    """Return the workspace of the current command. Raises UsageError if it does not exist."""
    root = click.get_current_context().find_root()
    home = find_home(root.params.get("home"), fallback=root.obj)
    if not home.is_dir():
        raise UsageError(f"The workspace {home} does not exist. Make it with: bylgja init {home}")
    return Workspace.at(home)


def _complete_source(ctx: click.Context, _param: click.Parameter, start: str) -> list[str]:
    home = find_home(ctx.find_root().params.get("home"))
    return sorted(file.stem for file in home.glob("configs/*.json") if file.stem.startswith(start))


class Duration(click.ParamType[float]):
    """A duration greater than zero, converted to seconds."""

    name = "duration"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        try:
            seconds = clock.parse_duration(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)
        if not seconds:
            self.fail(f"{value!r} is no time at all; write 30s, 15m, 2h or 7d", param, ctx)
        return seconds


class Since(click.ParamType[datetime]):
    """A point in time, given as a date, a date and time, or a duration before now."""

    name = "7d|DATE"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> datetime:
        try:
            return clock.parse_since(str(value), clock.now())
        except ValueError as error:
            self.fail(str(error), param, ctx)


def limit_option(help_text: str, default: int | None = None, most: int | None = None) -> Decorator:
    kind = click.IntRange(1, most)
    return click.option(
        "-n", "--limit", type=kind, metavar="N", default=default, show_default=True, help=help_text
    )


def source_name_option(*names: str, **settings: Any) -> Decorator:
    """Return an option whose value is a source's name, which the shell can complete."""
    return click.option(*names, metavar="NAME", shell_complete=_complete_source, **settings)


def source_argument(name: str) -> Decorator:
    return click.argument(name, shell_complete=_complete_source)


json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
output_option = click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    callback=lambda _ctx, _param, path: None if str(path) in ("-", "/dev/stdout") else path,
    help="The file to write; its extension selects the format. Default: standard output.",
)
raw_option = click.option(
    "--raw", is_flag=True, help="In CSV, put no ' before text that looks like a formula."
)
source_option = source_name_option(
    "--source", "sources", multiple=True, help="Include only this source. Can be repeated."
)
