"""Reads a config into a Source, and finds all that is wrong with it in one go."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bylgja.config import catalog
from bylgja.config.jsonfile import read_json
from bylgja.config.keypath import KeyPath, is_within, spell
from bylgja.config.schema import Fault, schema_faults, shipped_schema
from bylgja.config.source import Source
from bylgja.config.source.build import build_source
from bylgja.config.source.credentials import find_secrets
from bylgja.config.source.rules import (
    field_problems,
    listing_problems,
    request_problems,
    watch_problems,
)
from bylgja.config.variables import fill_variables
from bylgja.config.workspace import Workspace
from bylgja.model.errors import ConfigError, Problem
from bylgja.model.secrets import Secrets

# Fields are named in all of these, so losing one upsets the rules of the others.
_ENTWINED = ("fields", "listing", "sources", "batch_fields")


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


def salvage(document: dict[str, Any], schema: Mapping[str, Any]) -> tuple[list[Fault], list[str]]:
    """Changes `document`. A null counts as a key left out, and is no fault.

    Returns the faults, and the key paths at which a rule would only complain of what was cut.
    """
    faults: dict[KeyPath, Fault] = {}
    gaps: list[str] = []
    found = schema_faults(document, schema)
    # A respelled key brings its contents under the schema, so it takes another round.
    while present := [fault for fault in found if not fault.is_missing]:
        faults |= {f.path: f for f in present if not f.is_null and f.path not in faults}
        for fault in sorted(present, key=lambda fault: -len(fault.path)):
            if not _mend(document, fault):
                gaps += _gaps(fault.path)
        found = schema_faults(document, schema)
    missing = [each for each in found if not faults.keys() & {each.path, each.path[:-1]}]
    return [*faults.values(), *missing], gaps


def _mend(document: dict[str, Any], fault: Fault) -> bool:
    """Respell the faulty key or take it out. Returns whether the config means what it meant."""
    *route, key = fault.path
    parent: Any = document
    for step in route:
        parent = parent[step]
    group, value = route[-1] if route else None, parent[key]
    if isinstance(parent, list):  # a stand-in keeps the numbers of the others
        holds_objects = route == ["sources"] or (route[0], route[2:]) == ("sources", ["follow"])
        parent[int(key)] = {} if holds_objects else f"_{key}"
    elif group == "fields" and not isinstance(value, dict) and not fault.is_unknown_key:
        parent[key] = {}  # the name stays known
    else:
        del parent[key]
        if fault.meant_key and fault.meant_key not in parent:
            parent[fault.meant_key] = value
            return True
        return fault.is_null or (fault.is_unknown_key and not route)
    return False


def _gaps(path: KeyPath) -> tuple[str, ...]:
    if path == ("render_mode",):
        return ("listing.scroll", "listing.load_more_selector")
    if len(path) == 1:
        return (*_ENTWINED, "key", "health") if path[0] in _ENTWINED else (spell(path),)
    stands_alone = path[0] == "request" or path[-2] in ("fields", "sources")
    return (spell(path if stands_alone else path[:-1]),)
