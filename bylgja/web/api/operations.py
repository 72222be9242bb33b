"""Declares each API operation once, for both Flask and OpenAPI, and reads request bodies."""

import json
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from http import HTTPStatus
from inspect import getdoc
from typing import Any

from flask import Blueprint, jsonify, request
from flask.typing import ResponseReturnValue

from bylgja import __version__
from bylgja.config.keypath import spell
from bylgja.config.schema import schema_faults
from bylgja.model.errors import UsageError
from bylgja.web.api.schemas import SCHEMAS, Schema, named
from bylgja.web.context import API_ROOT
from bylgja.web.parameters import (
    Parameter,
    QueryValues,
    page_from,
    read_parameters,
    refuse_unknown_parameters,
)

View = Callable[..., Any]
Json = dict[str, Any]

_IN_PATH = re.compile(r"<(\w+)>")

_DEEPEST = 10
_MOST_KEYS = 100
_MOST_FAULTS_NAMED = 20
_TOO_DEEP = f"The body is nested deeper than the limit of {_DEEPEST} levels."
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


class Api:
    def __init__(self) -> None:
        self.blueprint = Blueprint("api", __name__, url_prefix=API_ROOT)
        self._paths: dict[str, dict[str, object]] = {}  # as OpenAPI describes them

    def operation(
        self,
        route: str,
        reply: Schema | None,
        *,
        status: int = 200,
        query: Mapping[str, Parameter] | None = None,
        body: str | None = None,
        media_types: Sequence[str] = (),
    ) -> Callable[[View], View]:
        """Return a decorator that registers a view.

        The view receives the variables in its path, followed by the `query` values if there are
        any. It returns the JSON that `reply` describes, or a response of one of the `media_types`.
        """
        method, path = route.split()
        known, content = query or {}, _content(reply)
        if media_types:
            content = {"content": {each: {} for each in media_types}}

        def register(view: View) -> View:
            def answer(**parts: str) -> ResponseReturnValue:
                refuse_unknown_parameters(list(known))
                result = view(*parts.values(), *([read_parameters(**known)] if known else []))
                return (result if media_types else jsonify(result) if reply else ""), status

            self.blueprint.add_url_rule(path, view.__name__, answer, methods=[method])
            methods = self._paths.setdefault(API_ROOT + _IN_PATH.sub(r"{\1}", path), {})
            methods[method.lower()] = _describe(path, view, content, status, known, body)
            return view

        return register

    def description(self) -> dict[str, Any]:
        return {
            "openapi": "3.1.0",
            "info": {"title": "bylgja", "version": __version__},
            "security": [{"key": []}],
            "paths": self._paths,
            "components": {
                "schemas": SCHEMAS,
                "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
            },
        }


api = Api()


def _describe(
    path: str,
    view: View,
    content: Mapping[str, object],
    status: int,
    query: Mapping[str, Parameter],
    body: str | None,
) -> dict[str, object]:
    in_path = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in _IN_PATH.findall(path)
    ]
    in_query = [
        {"name": name, "in": "query", "description": each.description, "schema": each.schema}
        for name, each in query.items()
    ]
    success = {"description": HTTPStatus(status).phrase, **content}
    described: dict[str, object] = {
        "operationId": view.__name__,
        "summary": getdoc(view),
        "parameters": [*in_path, *in_query],
        "responses": {
            str(status): success,
            "default": {"description": "What went wrong.", **_content(named("Error"))},
        },
    }
    if body:
        described["requestBody"] = {"required": True, **_content(named(body))}
    return described


def _content(schema: Schema | None) -> dict[str, object]:
    return {"content": {"application/json": {"schema": schema}}} if schema else {}


def json_page(found: Iterable[object], params: QueryValues) -> Json:
    """Return the requested page of `found`, which starts at the requested offset."""
    page = page_from(found, params)
    return {"items": page.items, "next": page.next}


def checked_body(schema: str) -> Json:
    """Return the request's body, which must match the schema of that name. Raises UsageError."""
    body = read_object()
    check_against(body, SCHEMAS[schema])
    return body


def read_object() -> dict[str, Any]:
    """Return the request's body, which must be a JSON object. Raises UsageError.

    The Content-Type is ignored, because `curl -d` sends a form's type by default.
    """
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
    """Raise UsageError, with a line for each problem, if the body does not match the schema."""
    if faults := schema_faults(body, schema)[:_MOST_FAULTS_NAMED]:
        raise UsageError("\n".join(f"{spell(f.path) or 'The body'}: {f.message}" for f in faults))


def _check_value(value: object, depth: int) -> None:
    """Refuse what Python's parser accepts but we do not: huge structures, NaN and invalid text."""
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
