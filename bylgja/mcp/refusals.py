"""Words a call's wrong arguments: which one, what value, and what it should be."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from pydantic import ValidationError

from bylgja.config.keypath import spell
from bylgja.config.schema import schema_faults
from bylgja.model.errors import did_you_mean
from bylgja.model.text import shorten

_LONGEST_SHOWN = 100


def unknown(owner: str, kind: str, name: str, known: Collection[str]) -> str:
    name = shorten(name, _LONGEST_SHOWN)
    advice = did_you_mean(name, known) or f" It has: {', '.join(known)}."
    return f"{owner} has no {kind} {name!r}.{advice}"


def wrong_values(
    error: ValidationError, given: Mapping[str, Any], schema: Mapping[str, Any]
) -> str:
    """A line for each argument that the SDK refused, which takes more than the schema does."""
    faults = {fault.path[0]: fault for fault in reversed(schema_faults(given, schema))}
    lines = []
    for name in dict.fromkeys(str(each["loc"][0]) for each in error.errors()):
        if fault := faults.get(name):
            problem = f"{spell(fault.path)}: {fault.message}"
        else:
            problem = f"{name}: cannot be {shorten(json.dumps(given[name]), _LONGEST_SHOWN)}."
        lines.append(f"{problem} ({schema['properties'][name]['description']})")
    return "\n".join(lines)
