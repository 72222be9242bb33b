"""Checks configs and schedules, without fetching anything."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bylgja.alerts.commands import alert_setting_problems
from bylgja.config import catalog
from bylgja.config.inheritance import ConfigJson, bases_of, read_config
from bylgja.config.recipients import notify_lists
from bylgja.config.source.credentials import find_secrets
from bylgja.config.source.destinations import unusable_webhooks
from bylgja.config.source.loader import find_config
from bylgja.config.variables import sole_variable
from bylgja.config.workspace import Workspace, misspelt_settings
from bylgja.crawl.sources import checked_draft
from bylgja.model.errors import Problem, UsageError, errors_in
from bylgja.notify.routing import notify_problems
from bylgja.schedule.checks import schedule_problems

# Whoever knows such an address or key can use it, so all of it is hidden.
_WHOLLY_SECRET = ("notify", "webhook", "secret", "ping_url")
_YAML_ENDINGS = (".yaml", ".yml")
_CONFIG_LIKE_ENDINGS = (".json", ".json.txt", ".jsonc", ".json5", *_YAML_ENDINGS)
# Notepad adds `.txt` to a name that it does not know.
_MISNAMED_FILES = {
    "schedule.yml": "schedule.yaml",
    "schedule.yaml.txt": "schedule.yaml",
    ".env.txt": ".env",
}


@dataclass(frozen=True, slots=True)
class Verdict:
    file: Path
    problems: tuple[Problem, ...]

    @property
    def errors(self) -> list[Problem]:
        return errors_in(self.problems)

    @property
    def warnings(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.is_warning]


def validate(workspace: Workspace, files: Sequence[Path] = ()) -> list[Verdict]:
    """Return a verdict for each file. With no `files`, check the whole workspace.

    An element of `files` may also be a folder of configs or the name of a source.
    """
    named = [file for each in files for file in _files_named(workspace, each)]
    named = list(dict.fromkeys(e for file in named for e in _with_users_of_base(workspace, file)))
    checked = named or _workspace_files(workspace)
    configs = [file for file in checked if file.suffix.lower() not in _YAML_ENDINGS]
    problems = [problem for file in configs for problem in _config_problems(workspace, file)]
    problems += schedule_problems(workspace, named)
    if not named:
        problems += _split_verticals(workspace)
        problems += _unloaded_files(workspace)
        problems += _setting_problems(workspace)
        problems += alert_setting_problems(workspace)
    by_file: dict[Path, list[Problem]] = {file: [] for file in checked}
    for problem in dict.fromkeys(problems):
        by_file.setdefault(problem.file, []).append(problem)
    return [Verdict(file, tuple(found)) for file, found in by_file.items()]


def shown_config(workspace: Workspace, name: str) -> ConfigJson:
    """Return the config with its bases and `vars`. The environment's variables stay as `${NAME}`.

    Raises NotFoundError, or ConfigError if the files cannot be merged.
    """
    config = read_config(find_config(workspace, name))
    secrets = find_secrets(config.filled(workspace.variables))
    names = {value: f"${{{name}}}" for name, value in secrets.values.items()}

    def masked(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {inner: masked(each, inner) for inner, each in value.items()}
        if isinstance(value, list):
            return [masked(each, key) for each in value]
        if not isinstance(value, str):
            return names.get(str(value), value)
        if key in _WHOLLY_SECRET and not sole_variable(value):
            return "***"
        return names.get(value) or secrets.mask(value)

    shown: ConfigJson = masked(config.document, "")
    return shown


def _config_problems(workspace: Workspace, file: Path) -> Iterator[Problem]:
    """A config is not valid if its base is not. The error itself is listed under the base."""
    draft = checked_draft(workspace, file)
    lists = notify_lists(draft.config.document if draft.config else {})
    unusable = (*unusable_webhooks(draft.source), *notify_problems(workspace, file, lists))
    problems = draft.adding(unusable).problems
    yield from problems
    for base in dict.fromkeys(e.file for e in errors_in(problems) if e.file != file):
        yield Problem(file, "extends", f"there is an error in its base {base.name}.")


def _with_users_of_base(workspace: Workspace, file: Path) -> list[Path]:
    """A base is seldom complete, so the sources that extend it are checked in its place."""
    if file.parent == workspace.configs_dir or not file.is_relative_to(workspace.configs_dir):
        return [file]
    configs = (catalog.config_file(workspace, name) for name in catalog.source_names(workspace))
    return [config for config in configs if file in bases_of(config)] or [file]


def _files_named(workspace: Workspace, file: Path) -> list[Path]:
    if file.is_dir():
        if found := sorted(file.absolute().glob("[!.]*.json")):
            return found
        raise UsageError(f"There are no .json files in {file}. Name a config or a schedule file.")
    if not file.exists() and str(file) in catalog.source_names(workspace):
        return [catalog.config_file(workspace, str(file))]
    if not file.exists() and (workspace.home / file).is_file():
        return [workspace.home / file]
    return [file.absolute()]


def _workspace_files(workspace: Workspace) -> list[Path]:
    files = [catalog.config_file(workspace, name) for name in catalog.source_names(workspace)]
    if workspace.schedule_file.exists():
        files.append(workspace.schedule_file)
    if not files:
        raise UsageError(
            f"There is nothing to check in {workspace.home}: no configs/*.json and no "
            "schedule.yaml. Name the workspace with --home, or make one with `bylgja init`."
        )
    return files


def _split_verticals(workspace: Workspace) -> Iterator[Problem]:
    """Warn of verticals that are spelled almost alike, since crawling one misses the other."""
    spellings: dict[str, str] = {}
    for name in catalog.source_names(workspace):
        heading = catalog.heading(workspace, name)
        if vertical := heading.vertical:
            letters = "".join(filter(str.isalnum, vertical.casefold()))
            if (first := spellings.setdefault(letters, vertical)) != vertical:
                message = f"{vertical!r} is a different vertical from {first!r}. Spell them alike."
                yield Problem(heading.file, "vertical", message, is_warning=True)


def _unloaded_files(workspace: Workspace) -> Iterator[Problem]:
    """Warn of files that look like configs or schedules, but are not loaded."""
    for file in sorted(workspace.configs_dir.glob("[!.]*")):
        if file.name.lower().endswith(_CONFIG_LIKE_ENDINGS) and file.suffix != ".json":
            yield Problem(file, "", "is not loaded: a config's name ends in .json.", True)
    for name, meant in _MISNAMED_FILES.items():
        if (file := workspace.home / name).exists():
            yield Problem(file, "", f"is not loaded. Rename it to {meant}.", True)


def _setting_problems(workspace: Workspace) -> Iterator[Problem]:
    for setting in ("parallel", "max_runs", "max_browsers", "user_agent", "backup_interval"):
        try:
            getattr(workspace, setting)
        except UsageError as error:
            yield Problem(workspace.env_file, "", f"{error}.")
    yield from misspelt_settings(workspace)
