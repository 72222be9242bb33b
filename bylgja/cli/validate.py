from pathlib import Path

import click

from bylgja.authoring.validate import Verdict, validate
from bylgja.cli.options import current_workspace, json_option
from bylgja.cli.output import show, show_json
from bylgja.model.errors import ConfigError, Problem
from bylgja.model.text import count_of


@click.command("validate")
@click.argument("files", nargs=-1, metavar="[FILE]...", type=click.Path(path_type=Path))
@json_option
def command(files: tuple[Path, ...], as_json: bool) -> None:
    """Check configs and schedules without fetching anything.

    Checks keys and values, and compiles selectors, patterns and expressions. A FILE is a config,
    a schedule file, a folder of configs or a source's name; with none, the whole workspace is
    checked. It exits with 2 if there is an error. Warnings do not change the exit
    code.

    \b
    Examples:
      bylgja validate
      bylgja validate configs/shop.json schedule.yaml
      bylgja validate --json
    """
    try:
        verdicts = validate(current_workspace(), files)
    except ConfigError as error:  # `.env` is unreadable, so nothing else can be checked
        verdicts = [Verdict(error.problems[0].file, error.problems)]
    if as_json:
        show_json([_as_json(verdict) for verdict in verdicts])
    else:
        _report(verdicts)
    if any(verdict.errors for verdict in verdicts):
        click.get_current_context().exit(ConfigError.exit_code)


def _as_json(verdict: Verdict) -> dict[str, object]:
    def listed(problems: list[Problem]) -> list[dict[str, str]]:
        return [{"where": problem.where, "message": problem.message} for problem in problems]

    return {
        "file": str(verdict.file),
        "valid": not verdict.errors,
        "errors": listed(verdict.errors),
        "warnings": listed(verdict.warnings),
    }


def _report(verdicts: list[Verdict]) -> None:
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
