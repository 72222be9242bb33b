"""Refuses a question that names a source, a vertical or a field that does not exist."""

from collections.abc import Sequence

from bylgja.config.workspace import Workspace
from bylgja.model.errors import NotFoundError, UsageError, did_you_mean
from bylgja.model.query import META_FIELDS, Query
from bylgja.model.terms import NUMBER, TIME
from bylgja.store.store import Store

_MOST_LISTED = 30


def known_sources(workspace: Workspace, store: Store) -> list[str]:
    """Those with a config, and those that left records or runs."""
    from bylgja.config.catalog import source_names  # most searches never need the configs

    stored = {source.name for source in store.catalog.sources()}
    return sorted({*source_names(workspace), *stored, *store.runs.sources()})


def checked_sources(workspace: Workspace, store: Store, names: Sequence[str]) -> tuple[str, ...]:
    """The sources that the user named; none if that is `all`."""
    if not set(names) <= {"all", *(source.name for source in store.catalog.sources())}:
        known = known_sources(workspace, store)
        for name in names:
            if name != "all" and name not in known:
                raise NotFoundError(_unknown("source", name, known))
    return () if "all" in names else tuple(dict.fromkeys(names))


def configured_verticals(workspace: Workspace) -> dict[str, str | None]:
    from bylgja.config.catalog import heading, source_names

    return {name: heading(workspace, name).vertical for name in source_names(workspace)}


def check_vertical(workspace: Workspace, store: Store, vertical: str | None) -> None:
    stored = {source.vertical for source in store.catalog.sources()}
    if vertical is not None and vertical not in stored:
        known = sorted(filter(None, {*stored, *configured_verticals(workspace).values()}))
        if vertical not in known:
            raise NotFoundError(_unknown("vertical", vertical, known))


def checked_fields(store: Store, query: Query) -> list[str]:
    """The fields of the sources that the query covers, once all that it names is among them."""
    sources = [s.name for s in store.catalog.sources() if query.covers(s.name, s.vertical)]
    fields = [name for name in store.catalog.field_names(sources) if name not in META_FIELDS]
    known = [*fields, *META_FIELDS]
    # A shortcut such as --destination has two names, neither of which the user typed.
    paths = [condition.fields[0] for condition in query.conditions if len(condition.fields) == 1]
    named = [*query.fields, *(path for path in paths if path.partition(".")[0] not in fields)]
    for name in (*named, *([query.sort.field] if query.sort else ())):
        if fields and name not in known:
            if (whole := name.partition(".")[0]) in fields:
                raise UsageError(
                    f"Only --where looks inside a field, so --sort and --fields cannot take "
                    f"{name!r}. Name the whole field, {whole!r}, or give that value a field of its "
                    "own in the config."
                )
            raise UsageError(_unknown("field", name, known))
    for condition in filter(store.search.is_incomparable, query.conditions):
        kind = {NUMBER: "number", TIME: "date"}.get(condition.term[:1], "text")
        raise UsageError(
            f"No value of the field {condition.fields[0]!r} is a {kind}, so none compares with "
            f"{condition.operand!r}. Write a number as 19.5 and a date as 2027-01-31, or give the "
            "field a `type` in its config."
        )
    return fields


def _unknown(noun: str, name: str, known: Sequence[str]) -> str:
    listed = ", ".join(known[:_MOST_LISTED]) + (", …" if len(known) > _MOST_LISTED else "")
    others = f" The {noun}s are: {listed}." if known else " This workspace has none."
    return f"There is no {noun} {name!r}.{did_you_mean(name, known) or others}"
