"""Reads a config into a Source, and finds all that is wrong with it in one go."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from bylgja.config import catalog
from bylgja.config.jsonfile import read_json
from bylgja.config.keypath import is_within, spell
from bylgja.config.schema import shipped_schema
from bylgja.config.source import Source
from bylgja.config.source.build import build_source
from bylgja.config.source.credentials import find_secrets
from bylgja.config.source.field_rules import field_problems
from bylgja.config.source.listing_rules import listing_problems
from bylgja.config.source.request_rules import request_problems
from bylgja.config.source.salvage import salvage
from bylgja.config.source.watch_rules import watch_problems
from bylgja.config.variables import fill_variables
from bylgja.config.workspace import Workspace
from bylgja.model.errors import ConfigError, Problem
from bylgja.model.secrets import Secrets


@dataclass(frozen=True, slots=True)
class Draft:
    """A config, read as far as it makes sense. Only one with no errors may be crawled."""

    source: Source  # without the keys that break the schema
    problems: tuple[Problem, ...] = ()  # errors and warnings

    def adding(self, problems: Iterable[Problem]) -> "Draft":
        """With further problems, but for those at a place that has an error already."""
        taken = {problem.where for problem in self.problems if not problem.is_warning}
        new = (problem for problem in problems if problem.where not in taken)
        return replace(self, problems=(*self.problems, *_masked(new, self.source.secrets)))

    def finished(self) -> Source:
        """Raises ConfigError with every error."""
        if errors := [problem for problem in self.problems if not problem.is_warning]:
            raise ConfigError(errors)
        return self.source


def find_config(workspace: Workspace, name: str) -> Path:
    """Raises NotFoundError, which offers the nearest name."""
    if name not in catalog.source_names(workspace):
        raise catalog.unknown_source(workspace, name)
    return catalog.config_file(workspace, name)


def read_draft(workspace: Workspace, path: Path) -> Draft:
    """Never raises: whatever is wrong is among the draft's problems."""
    misnamed = [Problem(path, "", fault) for fault in [catalog.name_fault(path.stem)] if fault]
    try:
        filled = fill_variables(read_json(path), workspace.variables)
    except ConfigError as error:
        return Draft(Source(path.stem, path), (*misnamed, *error.problems))
    secrets = find_secrets(filled)
    document = filled.document
    faults, gaps = salvage(document, shipped_schema("source"))
    source = build_source(document, path, workspace.home, secrets)
    unset = (Problem(path, spell(at), message) for at, message in filled.faults)
    by_rule = (
        *listing_problems(source, document),
        *field_problems(source),
        *request_problems(source, document),
        *watch_problems(source),
    )
    return (
        Draft(source, (*misnamed, *unset))
        .adding(Problem(path, spell(fault.path), fault.message) for fault in faults)
        .adding(each for each in by_rule if not any(is_within(each.where, gap) for gap in gaps))
    )


def _masked(problems: Iterable[Problem], secrets: Secrets) -> Iterable[Problem]:
    return (replace(problem, message=secrets.mask(problem.message)) for problem in problems)
