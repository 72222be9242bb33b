"""Reads a config into a Source, and reports all of its problems at once."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bylgja.config import catalog
from bylgja.config.inheritance import ConfigJson, MergedConfig, read_config
from bylgja.config.keypath import KeyPath, is_within, spell
from bylgja.config.schema import SchemaViolation, schema_faults, shipped_schema
from bylgja.config.source import Source
from bylgja.config.source.build import build_source
from bylgja.config.source.credentials import find_secrets
from bylgja.config.source.destinations import build_webhooks, webhook_problems
from bylgja.config.source.each import with_each
from bylgja.config.source.field_rules import field_problems
from bylgja.config.source.further import further_problems
from bylgja.config.source.listing_rules import gone_problems, listing_problems
from bylgja.config.source.origin_rules import file_problems, origin_problems, placeholder_problems
from bylgja.config.source.request_rules import login_problems, request_problems
from bylgja.config.source.steps import step_problems
from bylgja.config.source.transform import transform_problems
from bylgja.config.source.watch_rules import watch_problems
from bylgja.config.workspace import Workspace
from bylgja.model.errors import ConfigError, Problem, errors_in
from bylgja.model.secrets import Secrets

# All of these keys define fields, so dropping one causes false errors about the others.
_KEYS_WITH_FIELDS = ("fields", "listing", "sources", "batch_fields", "pages")


@dataclass(frozen=True, slots=True)
class Draft:
    """A config, read as far as possible. It may be crawled only if it has no errors."""

    source: Source  # without the keys that break the schema
    problems: tuple[Problem, ...] = ()  # errors and warnings
    config: MergedConfig | None = None  # None if its files could not be merged

    def adding(self, problems: Iterable[Problem]) -> "Draft":
        """Return a copy with more problems, except those at a place that already has an error."""
        taken = {problem.where for problem in errors_in(self.problems)}
        new = (problem for problem in problems if problem.where not in taken)
        if self.config and self.config.bases:
            new = (self.config.located(problem) for problem in new)
        return replace(self, problems=(*self.problems, *_masked(new, self.source.secrets)))

    def finished(self) -> Source:
        """Return the source, or raise ConfigError with every error."""
        if errors := errors_in(self.problems):
            raise ConfigError(errors)
        return self.source


def find_config(workspace: Workspace, name: str) -> Path:
    """Return the config's path, or raise NotFoundError, which suggests a similar name."""
    if name not in catalog.source_names(workspace):
        raise catalog.unknown_source(workspace, name)
    return catalog.config_file(workspace, name)


def read_draft(workspace: Workspace, path: Path, own: ConfigJson | None = None) -> Draft:
    """Never raise. Whatever is wrong with the file is among the draft's problems.

    `own` stands in for the file's JSON, to try an edit.
    """
    misnamed = [Problem(path, "", fault) for fault in [catalog.name_fault(path.stem)] if fault]
    try:
        config = read_config(path, bases_folder(workspace, path), own)
    except ConfigError as error:
        return Draft(Source(path.stem, path), (*misnamed, *error.problems))
    filled = config.filled(workspace.variables)
    secrets = find_secrets(filled)
    document = filled.document
    faults, gaps = _drop_invalid_keys(document, shipped_schema("source"))
    source = build_source(document, path, workspace.home, secrets)
    source, unread = with_each(source, document, workspace.home)
    if source.has_window and "track_removals" not in document:
        source = replace(source, track_removals=False)
    source = replace(
        source, deliver=build_webhooks(document.get("deliver", ()), workspace.variables)
    )
    unset = (config.located(Problem(path, spell(at), message)) for at, message in filled.faults)
    by_rule = (
        *unread,
        *origin_problems(source, document),
        *listing_problems(source),
        *placeholder_problems(source),
        *field_problems(source),
        *file_problems(source),
        *request_problems(source, document),
        *login_problems(source),
        *gone_problems(source, document),
        *watch_problems(source),
        *webhook_problems(source, document.get("deliver", ())),
        *step_problems(source, document),
        *further_problems(source),
        *transform_problems(source, document.get("transform"), workspace.home),
    )
    return (
        Draft(source, (*misnamed, *unset), config)
        .adding(Problem(path, spell(fault.path), fault.message) for fault in faults)
        .adding(each for each in by_rule if not any(is_within(each.where, gap) for gap in gaps))
    )


def bases_folder(workspace: Workspace, path: Path) -> Path:
    """Return where a config's `extends` starts. A config may belong to another workspace."""
    return path.parent if path.parent.name == "configs" else workspace.configs_dir


def _masked(problems: Iterable[Problem], secrets: Secrets) -> Iterable[Problem]:
    return (replace(problem, message=secrets.mask(problem.message)) for problem in problems)


def _drop_invalid_keys(
    document: dict[str, Any], schema: Mapping[str, Any]
) -> tuple[list[SchemaViolation], list[str]]:
    """Cut `document` down, in place, to what fits the schema, so that the rules can check it.

    Return the violations, and the key paths where a rule would only complain about what was
    dropped. A null counts as a key that is left out, and is not a violation.
    """
    faults: dict[KeyPath, SchemaViolation] = {}
    gaps: list[str] = []
    treated: set[KeyPath] = set()
    found = schema_faults(document, schema)
    # Correcting a key's spelling brings its contents under the schema, so check again.
    while present := [fault for fault in found if not fault.is_missing]:
        faults |= {f.path: f for f in present if not f.is_null and f.path not in faults}
        # If a placeholder does not fit either, the list goes. So every round makes progress.
        places = {
            f.path[:-1] if f.path in treated and isinstance(f.path[-1], int) else f.path: f
            for f in present
        }
        treated.update(places)
        for path, cause in sorted(places.items(), key=lambda pair: -len(pair[0])):
            fault = cause if path == cause.path else SchemaViolation(path, cause.message)
            if not _fix_or_drop(document, fault):
                gaps += _paths_affected(fault.path)
        found = schema_faults(document, schema)
    missing = [each for each in found if not faults.keys() & {each.path, each.path[:-1]}]
    gaps += (gap for each in missing if "within" in each.path for gap in _paths_affected(each.path))
    return [*faults.values(), *missing], gaps


def _fix_or_drop(document: dict[str, Any], fault: SchemaViolation) -> bool:
    """Correct the key's spelling, or drop it. Return whether the config kept its meaning."""
    *route, key = fault.path
    parent: Any = document
    for step in route:
        parent = parent[step]
    group, value = route[-1] if route else None, parent[key]
    if isinstance(parent, list):  # a placeholder keeps the indexes of the other elements
        rule = fault.rule or {}
        is_object = rule.get("type") == "object"
        parent[int(key)] = rule["enum"][0] if "enum" in rule else {} if is_object else f"_{key}"
    elif group == "fields" and not isinstance(value, dict) and not fault.is_unknown_key:
        parent[key] = {}  # the name stays known
    else:
        del parent[key]
        if fault.meant_key and fault.meant_key not in parent:
            parent[fault.meant_key] = value
            return True
        return fault.is_null or (fault.is_unknown_key and not route)
    return False


def _paths_affected(path: KeyPath) -> tuple[str, ...]:
    if path == ("render_mode",):
        return ("listing.scroll", "listing.load_more_selector")
    if len(path) == 1:
        return (
            (*_KEYS_WITH_FIELDS, "key", "health")
            if path[0] in _KEYS_WITH_FIELDS
            else (spell(path),)
        )
    if "within" in path[1:]:  # The keys beside it depend on the format that it gives.
        return (spell(path[: path.index("within", 1)]),)
    stands_alone = path[0] == "request" or path[-2] in ("fields", "sources")
    return (spell(path if stands_alone else path[:-1]),)
