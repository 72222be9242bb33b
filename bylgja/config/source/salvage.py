"""Cuts a faulty config down to what fits the schema, so that later checks can run on the rest."""

from collections.abc import Mapping
from typing import Any

from bylgja.config.keypath import KeyPath, spell
from bylgja.config.schema import Fault, schema_faults

# Fields are named in all of these, so losing one upsets the rules of the others.
_ENTWINED = ("fields", "listing", "sources", "batch_fields")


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
