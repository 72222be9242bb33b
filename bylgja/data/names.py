"""Checks the names of sources and verticals that a user asks for, and words the errors."""

import re
from collections.abc import Sequence

from bylgja.config.workspace import Workspace
from bylgja.model.errors import ConfigError, NotFoundError, did_you_mean
from bylgja.store.store import Store

_MOST_LISTED = 30
# The first branch passes over a suggested command, whose flags must stay as they are.
_READING_FLAG = (
    r"bylgja [^.`\n]*|(?<![\w'\"-])--(as-of|bom|explode|fields?|format|merge-by|raw|since|sort|"
    r"source|system|where)(?![\w-])"
)


def known_sources(workspace: Workspace, store: Store) -> list[str]:
    """Return the sources that have a config, records or runs."""
    from bylgja.config.catalog import source_names  # most searches never need the configs

    stored = {source.name for source in store.catalog.sources()}
    return sorted({*source_names(workspace), *stored, *store.runs.sources()})


def checked_sources(workspace: Workspace, store: Store, names: Sequence[str]) -> tuple[str, ...]:
    """Return the named sources, or an empty tuple for `all`. Raise NotFoundError."""
    if not set(names) <= {"all", *(source.name for source in store.catalog.sources())}:
        known = known_sources(workspace, store)
        for name in names:
            if name != "all" and name not in known:
                raise NotFoundError(unknown("source", name, known))
    return () if "all" in names else tuple(dict.fromkeys(names))


def configured_verticals(workspace: Workspace) -> dict[str, str | None]:
    from bylgja.config.catalog import heading, source_names

    return {name: heading(workspace, name).vertical for name in source_names(workspace)}


def check_vertical(workspace: Workspace, store: Store, vertical: str) -> None:
    stored = {source.vertical for source in store.catalog.sources()}
    if vertical not in stored:
        known = sorted(filter(None, {*stored, *configured_verticals(workspace).values()}))
        if vertical not in known:
            raise NotFoundError(unknown("vertical", vertical, known))


def unknown(noun: str, name: str, known: Sequence[str]) -> str:
    """Return the message for an unknown name, with the closest known name or else a list of all."""
    listed = ", ".join(known[:_MOST_LISTED]) + (", …" if len(known) > _MOST_LISTED else "")
    others = f" The {noun}s are: {listed}." if known else " This workspace has none."
    return f"There is no {noun} {name!r}.{did_you_mean(name, known) or others}"


def message_without_flags(error: Exception) -> str:
    """Return the error's message with each reading flag named as in MCP and the API: `as_of`."""
    if isinstance(error, ConfigError):
        return str(error)

    def as_parameter(match: re.Match[str]) -> str:
        return f"`{match[1].replace('-', '_')}`" if match[1] else match[0]

    return re.sub(_READING_FLAG, as_parameter, str(error))
