"""Reads a request's JSON, and refuses what the API does not take."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

from flask import request

from bylgja.config.keypath import spell
from bylgja.config.schema import schema_faults
from bylgja.model.errors import UsageError

_DEEPEST = 10
_MOST_KEYS = 100
_MOST_FAULTS_NAMED = 20
_TOO_DEEP = f"The body is nested deeper than the limit of {_DEEPEST} levels."
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


def read_object() -> dict[str, Any]:
    """The body, whatever its Content-Type says, since `curl -d` sends another."""
    data = request.get_data()
    if not data.strip():
        raise UsageError("The body is empty. Send a JSON object.")
    try:
        body = json.loads(data)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise UsageError(f"The body is not valid JSON: {error.msg}, at {place}.") from None
    except UnicodeDecodeError:
        raise UsageError("The body is not UTF-8 text. Send JSON in UTF-8.") from None
    except RecursionError:
        raise UsageError(_TOO_DEEP) from None
    except ValueError:
        raise UsageError("The body holds a number with thousands of digits.") from None
    if not isinstance(body, dict):
        raise UsageError("The body must be one JSON object, in { and }.")
    _check_value(body, 1)
    return body


def check_against(body: Mapping[str, Any], schema: Mapping[str, Any]) -> None:
    """Raises UsageError with a line for each fault."""
    if faults := schema_faults(body, schema)[:_MOST_FAULTS_NAMED]:
        raise UsageError("\n".join(f"{spell(f.path) or 'The body'}: {f.message}" for f in faults))


def _check_value(value: object, depth: int) -> None:
    """For what Python's parser lets pass."""
    if isinstance(value, dict | list):
        if depth > _DEEPEST:
            raise UsageError(_TOO_DEEP)
        if isinstance(value, dict) and len(value) > _MOST_KEYS:
            raise UsageError(f"An object has more keys than the limit of {_MOST_KEYS}.")
        for each in (*value, *value.values()) if isinstance(value, dict) else value:
            _check_value(each, depth + 1)
    elif isinstance(value, float) and not math.isfinite(value):
        raise UsageError(f"The body holds {value}, which is not a number that JSON allows.")
    elif isinstance(value, str) and _NOT_TEXT.search(value):
        raise UsageError("The body holds \\u0000 or half of a surrogate pair, which is not text.")
