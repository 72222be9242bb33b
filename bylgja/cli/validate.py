"""The `validate` command."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bylgja.cli.options import current_workspace, json_option, source_name_option, source_option
from bylgja.cli.output import show, show_json
from bylgja.config.catalog import config_file, source_names, unknown_source
from bylgja.config.workspace import Workspace
from bylgja.model.errors import ConfigError, Problem
from bylgja.model.text import count_of

if TYPE_CHECKING:
    from bylgja.authoring.validate import Verdict


@click.command("validate")
@click.argument("files", nargs=-1, metavar="[FILE]...", type=click.Path(path_type=Path))
@source_option
@source_name_option("--show", "shown", help="Print this source's merged config, without secrets.")
@json_option
def validate_command(
    files: tuple[Path, ...], sources: tuple[str, ...], shown: str | None, as_json: bool
) -> None:
    """Check configs and schedules without fetching anything.

    Checks keys and values, and compiles selectors, patterns and expressions. A FILE is a config,
    a schedule file, a folder of configs or a source's name; with none, the whole workspace is
    checked. It exits with 2 if there is an error. Warnings do not change the exit code.

    \b
    Examples:
      bylgja validate
      bylgja validate configs/shop.json schedule.yaml
      bylgja validate --source shop --json
      bylgja validate --show shop
    """
    from bylgja.authoring.validate import Verdict, validate

    if shown is not None:
        if files or sources:
            raise click.UsageError("--show prints one config. Leave FILE and --source out.")
        _show_config(shown)
        return
    try:
        workspace = current_workspace()
        verdicts = validate(workspace, (*files, *(_file_of(workspace, name) for name in sources)))
    except ConfigError as error:  # `.env` is unreadable, so nothing else can be checked
        verdicts = [Verdict(error.problems[0].file, error.problems)]
    if as_json:
        show_json([_verdict_json(verdict) for verdict in verdicts])
    else:
        _show_verdicts(verdicts)
    if any(verdict.errors for verdict in verdicts):
        sys.exit(ConfigError.exit_code)


def _file_of(workspace: Workspace, source: str) -> Path:
    if source not in source_names(workspace):
        raise unknown_source(workspace, source)
    return config_file(workspace, source)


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
