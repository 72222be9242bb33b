"""Describes each source and the fields of its records."""

from dataclasses import dataclass

from bylgja.config.catalog import config_file, heading, source_names
from bylgja.config.source import Field, Source
from bylgja.config.source.loader import read_draft
from bylgja.config.source.routes import routes_meant
from bylgja.config.workspace import Workspace
from bylgja.data.names import known_sources
from bylgja.store.store import Store, open_store


@dataclass(frozen=True, slots=True)
class SourceSummary:
    source: str
    name: str | None
    description: str | None
    vertical: str | None
    enabled: bool
    has_config: bool  # records outlive their config
    routes: tuple[str, ...]
    records: int
    fields: tuple[str, ...]
    types: dict[str, str]  # of the fields for which the config states one


def list_sources(workspace: Workspace) -> list[SourceSummary]:
    """Describe every source that has a config (even a broken one), records or runs."""
    configured = set(source_names(workspace))
    with open_store(workspace, create=False) as store, store.snapshot():
        return [
            _summary(workspace, store, name, name in configured)
            for name in known_sources(workspace, store)
        ]


def _summary(workspace: Workspace, store: Store, name: str, has_config: bool) -> SourceSummary:
    file, head = config_file(workspace, name), heading(workspace, name)
    source = read_draft(workspace, file).source if has_config else Source(name, file)
    stored = {each.name: each.vertical for each in store.catalog.sources()}
    rules = (*source.listing_fields, *source.fields)
    return SourceSummary(
        source=name,
        name=source.title,
        description=source.description,
        vertical=head.vertical or stored.get(name),
        enabled=has_config and head.enabled,
        has_config=has_config,
        routes=routes_meant(head.routes),
        records=store.records.tally(name).live,
        fields=tuple(dict.fromkeys((*source.field_names, *store.catalog.field_names([name])))),
        types={each.name: kind for each in rules if (kind := _type(each))},
    )


def _type(field: Field) -> str | None:
    if field.is_temporary:
        return None
    return f"list of {field.type or 'text'}" if field.multiple else field.type


def missing_database(workspace: Workspace) -> str | None:
    """Return a message for the user if the workspace has no database yet, or else None."""
    with open_store(workspace, create=False) as store:
        if store.exists:
            return None
    return (
        f"The workspace {workspace.home} has no database yet. Make it with `bylgja crawl --source "
        "all`, or, if this is the wrong workspace, name the right one with --home or BYLGJA_HOME."
    )


def all_sources(workspace: Workspace) -> list[str]:
    """Return the names of the sources that have a config, records or runs."""
    with open_store(workspace, create=False) as store:
        return known_sources(workspace, store)
