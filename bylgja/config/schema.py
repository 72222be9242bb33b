"""Checks a document against a JSON Schema, and describes each violation in plain words.

A schema can influence the messages: `examples` are offered as the fix, a `title` says what a
`pattern` or `not` requires, and the value of a `writeOnly` key is never shown.
"""

import json
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bylgja.config.keypath import KeyPath
from bylgja.model.errors import did_you_mean

if TYPE_CHECKING:
    from jsonschema import ValidationError

_TYPE_WORDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "an object",
    "null": "null",
}
_LONGEST_SHOWN = 200
_BOUNDS = {
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be more than {}",
    "exclusiveMaximum": "must be less than {}",
    "minLength": "must have at least {} characters",
    "maxLength": "must have at most {} characters",
    "minItems": "must have at least {} elements",
    "maxItems": "must have at most {} elements",
    "minProperties": "must have at least {} keys",
    "maxProperties": "must have at most {} keys",
    "uniqueItems": "must not repeat an element",
    "const": "must be {}",
}


@dataclass(frozen=True, slots=True)
class SchemaViolation:
    path: KeyPath
    message: str
    is_unknown_key: bool = False
    meant_key: str | None = None  # the valid key nearest to an unknown one
    is_null: bool = False  # a known key, set to null
    is_missing: bool = False
    rule: Mapping[str, Any] | None = None  # the part of the schema that a wrong value breaks


@cache
def shipped_schema(name: str) -> dict[str, Any]:
    """Return the schema called `source` or `schedule`."""
    file = Path(__file__).with_name(f"{name}.schema.json")
    schema: dict[str, Any] = json.loads(file.read_bytes())
    return schema


def schema_faults(document: Any, schema: Mapping[str, Any]) -> list[SchemaViolation]:
    """Return the violations of `schema`, at most one for each place in `document`."""
    from jsonschema import Draft202012Validator

    errors = Draft202012Validator(dict(schema)).iter_errors(document)
    first_at: dict[KeyPath, SchemaViolation] = {}
    for error in errors:
        for fault in _faults(error, schema):
            first_at.setdefault(fault.path, fault)
    return list(first_at.values())


def _faults(error: "ValidationError", root: Mapping[str, Any]) -> Iterator[SchemaViolation]:
    path: KeyPath = tuple(error.absolute_path)
    rule: Any = error.schema
    value: Any = error.instance
    if error.validator == "additionalProperties":
        yield from _unknown_keys(path, value, rule, root)
    elif error.validator == "required":
        for key in rule["required"]:
            if key not in value:
                example = _example(rule.get("properties", {}).get(key, {}))
                yield SchemaViolation(
                    (*path, key), f"is missing. Add it.{example}", is_missing=True
                )
    elif branch := _branch_of_its_type(error):
        for inner in branch:
            yield from _faults(inner, root)
    elif "propertyNames" in error.absolute_schema_path:
        yield SchemaViolation((*path, value), f"this name {_requirement(error)}.")
    else:
        is_null = value is None and list(error.absolute_schema_path)[-3:-2] == ["properties"]
        yield SchemaViolation(path, _wrong_value(error), is_null=is_null, rule=rule or None)


def _branch_of_its_type(error: "ValidationError") -> list["ValidationError"]:
    """For `anyOf` or `oneOf`, return the errors of the first choice that has the right type."""
    branches: dict[object, list[ValidationError]] = {}
    for inner in error.context or ():
        branches.setdefault(inner.relative_schema_path[0], []).append(inner)
    for errors in branches.values():
        if not any(inner.validator == "type" and not inner.relative_path for inner in errors):
            return errors
    return []


def _unknown_keys(
    path: KeyPath, value: Mapping[Any, Any], rule: Mapping[str, Any], root: Mapping[str, Any]
) -> Iterator[SchemaViolation]:
    known, patterns = rule.get("properties", {}), rule.get("patternProperties", ())
    for key in value:
        if key in known or any(re.search(pattern, str(key)) for pattern in patterns):
            continue
        word = str(key)[:100]
        places = list(dict.fromkeys(_places_of(word, root)))
        near = get_close_matches(word.lower(), known, n=1, cutoff=0.85 if places else 0.6)
        if near:
            advice = f"Did you mean '{near[0]}'?"
        elif places:
            advice = f"It belongs {' or '.join(places[:3])}."
        else:
            advice = f"The keys here are: {', '.join(known)}."
        yield SchemaViolation(
            (*path, str(key)), f"unknown key. {advice}", True, near[0] if near else None
        )


def _places_of(key: str, rule: Any, place: str = "at the top") -> Iterator[str]:
    """Yield a description of each object in the schema where `key` is valid."""
    if not isinstance(rule, Mapping):
        return
    if key in rule.get("properties", ()):
        yield place
    for name, inner in rule.get("properties", {}).items():
        yield from _places_of(key, inner, f"in '{name}'")
    for name, inner in rule.get("$defs", {}).items():
        yield from _places_of(key, inner, f"in a {name}")
    for keyword in ("items", "additionalProperties"):
        yield from _places_of(key, rule.get(keyword), place)


def _wrong_value(error: "ValidationError") -> str:
    rule: Any = error.schema if isinstance(error.schema, Mapping) else {}
    value: Any = error.instance
    if error.validator in ("minLength", "minItems", "minProperties") and not value:
        return f"is empty. Fill it in, or remove it.{_example(rule)}"
    advice = _example(rule)
    if error.validator == "enum":
        advice = did_you_mean(str(value)[:100], map(str, rule["enum"]))
    elif error.validator == "type" and _is_quoted_literal(value, rule["type"]):
        advice = " Remove the quotes."
    if rule.get("writeOnly"):
        return f"{_requirement(error)}.{advice}"
    return f"{_requirement(error)}, but is {_shown(value)}.{advice}"


def _requirement(error: "ValidationError") -> str:
    keyword = str(error.validator)
    wanted: Any = error.validator_value
    rule: Any = error.schema if isinstance(error.schema, Mapping) else {}
    if keyword == "type":
        return f"must be {type_words(wanted)}"
    if keyword == "enum":
        return f"must be one of {', '.join(map(str, wanted))}"
    if keyword in _BOUNDS:
        return _BOUNDS[keyword].format(wanted)
    if "title" in rule:
        return f"must be {rule['title']}"
    if error.context and all(inner.validator == "type" for inner in error.context):
        return "must be " + " or ".join(type_words(each.validator_value) for each in error.context)
    return f"must match {wanted}" if keyword == "pattern" else "must have another form"


def choice_fault(keys: Sequence[str], given: Container[str]) -> str | None:
    """Return a message unless exactly one of `keys` is given. It is clearer than `oneOf`'s."""
    found = [key for key in keys if key in given]
    has = " and ".join(found) or "none"
    return None if len(found) == 1 else f"needs exactly one of {', '.join(keys)}, but has {has}."


def type_words(types: Any) -> str:
    """Return a schema's `type`, which is one name or a list of names, in words."""
    return " or ".join(_TYPE_WORDS[name] for name in ([types] if isinstance(types, str) else types))


def _is_quoted_literal(value: object, types: Any) -> bool:
    if value in ("true", "false"):
        return "boolean" in types
    is_numeral = isinstance(value, str) and bool(re.fullmatch(r"-?\d+(\.\d+)?", value))
    return is_numeral and ("integer" in types or "number" in types)


def _shown(value: object) -> str:
    """Describe a value for a message. Lists and objects are not shown: they may hold secrets."""
    if isinstance(value, Mapping | list):
        return "a list" if isinstance(value, list) else "an object"
    text = json.dumps(value, ensure_ascii=False, default=str)
    # The text is never shortened, because half of a secret could no longer be masked.
    return text if len(text) <= _LONGEST_SHOWN else f"{len(text):,} characters long"


def _example(rule: Mapping[str, Any]) -> str:
    examples = rule.get("examples")
    return f" For example: {json.dumps(examples[0], ensure_ascii=False)}" if examples else ""
