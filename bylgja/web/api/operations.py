"""Declares an operation once, for Flask's routes and for the OpenAPI description."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from inspect import getdoc
from typing import Any

from flask import Blueprint, jsonify
from flask.typing import ResponseReturnValue

from bylgja import __version__
from bylgja.web.api.schemas import SCHEMAS, Schema, named
from bylgja.web.context import API_ROOT
from bylgja.web.parameters import PARAMETERS, read_parameters, refuse_others

View = Callable[..., object]

_IN_PATH = re.compile(r"<(\w+)>")


@dataclass(frozen=True, slots=True)
class Operation:
    method: str
    path: str
    view: View
    reply: Schema | None
    status: int
    query: tuple[str, ...]
    body: str | None  # the name of a schema


class Api:
    def __init__(self) -> None:
        self.blueprint = Blueprint("api", __name__, url_prefix=API_ROOT)
        self._operations: list[Operation] = []

    def operation(
        self,
        route: str,
        reply: Schema | None,
        *,
        status: int = 200,
        query: tuple[str, ...] = (),
        body: str | None = None,
    ) -> Callable[[View], View]:
        """The view is given the parts of its path, and then the `query` values if it has any."""
        method, path = route.split()

        def register(view: View) -> View:
            def answer(**parts: str) -> ResponseReturnValue:
                refuse_others(query)
                result = view(*parts.values(), *([read_parameters(query)] if query else []))
                return jsonify(result) if reply else "", status

            self.blueprint.add_url_rule(path, view.__name__, answer, methods=[method])
            self._operations.append(Operation(method, path, view, reply, status, query, body))
            return view

        return register

    def description(self) -> dict[str, Any]:
        paths: dict[str, dict[str, object]] = {}
        for each in self._operations:
            path = API_ROOT + _IN_PATH.sub(r"{\1}", each.path)
            paths.setdefault(path, {})[each.method.lower()] = _described(each)
        return {
            "openapi": "3.1.0",
            "info": {"title": "bylgja", "version": __version__},
            "security": [{"key": []}],
            "paths": paths,
            "components": {
                "schemas": SCHEMAS,
                "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
            },
        }


def _described(operation: Operation) -> dict[str, object]:
    in_path = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in _IN_PATH.findall(operation.path)
    ]
    success = {"description": HTTPStatus(operation.status).phrase, **_content(operation.reply)}
    described: dict[str, object] = {
        "operationId": operation.view.__name__,
        "summary": getdoc(operation.view),
        "parameters": [*in_path, *map(_in_query, operation.query)],
        "responses": {
            str(operation.status): success,
            "default": {"description": "What went wrong.", **_content(named("Error"))},
        },
    }
    if operation.body:
        described["requestBody"] = {"required": True, **_content(named(operation.body))}
    return described


def _in_query(name: str) -> dict[str, object]:
    parameter = PARAMETERS[name]
    schema = {"type": "array", "items": parameter.schema} if parameter.repeats else parameter.schema
    return {"name": name, "in": "query", "description": parameter.description, "schema": schema}


def _content(schema: Schema | None) -> dict[str, object]:
    return {"content": {"application/json": {"schema": schema}}} if schema else {}
