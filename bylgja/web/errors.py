"""Turns an exception into an HTTP error response: JSON for the API, or else a page."""

from http import HTTPStatus

from flask import Response, current_app, jsonify, make_response, render_template, request
from werkzeug.exceptions import HTTPException, MethodNotAllowed

from bylgja.data.names import message_without_flags
from bylgja.model.errors import (
    BylgjaError,
    ConfigError,
    NotFoundError,
    UsageError,
    os_error_message,
)
from bylgja.model.text import one_line, shorten
from bylgja.web.context import API_ROOT, is_api_request

BODY_BYTES = 1_000_000
TOO_LARGE = f"The request's body is larger than the limit of {BODY_BYTES:,} bytes. Send less."

_LONGEST_MESSAGE = 4000


def error_json(status: int, message: str) -> dict[str, object]:
    return {"error": {"status": status, "message": message}}


def explain(error: Exception) -> tuple[int, str]:
    """Return the HTTP status for an error, and a message that is safe to show."""
    status, message = _status_and_message(error)
    return status, "\n".join(map(one_line, shorten(message, _LONGEST_MESSAGE).split("\n")))


def error_response(error: Exception) -> Response:
    status, message = explain(error)
    if status == HTTPStatus.INTERNAL_SERVER_ERROR:
        current_app.logger.error("A request to %s failed", request.endpoint, exc_info=error)
    if is_api_request():
        response = jsonify(error_json(status, message))
    else:
        title = HTTPStatus(status).phrase.capitalize()
        response = make_response(render_template("error.html", title=title, message=message))
    response.status_code = status
    if isinstance(error, MethodNotAllowed):
        response.allow.update(sorted(error.valid_methods or ()))
    if status == HTTPStatus.UNAUTHORIZED:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _status_and_message(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        return error.code or 500, _http_message(error)
    if isinstance(error, NotFoundError):
        return 404, str(error)
    if isinstance(error, ConfigError):
        return 409, str(error)  # the problem is in a file, not in the request
    if isinstance(error, UsageError):
        return 400, message_without_flags(error)
    if isinstance(error, BylgjaError):
        return 503, str(error)
    if isinstance(error, UnicodeDecodeError) and error.object == request.query_string:
        return 400, "The address is not UTF-8. Escape it, as in %C3%A9 for é."
    if isinstance(error, OSError):
        return 503, os_error_message(error)
    return 500, "This is a bug in bylgja. The output of `bylgja web` has the details."


def _http_message(error: HTTPException) -> str:
    if isinstance(error, MethodNotAllowed):
        methods = sorted(set(error.valid_methods or ()) - {"HEAD", "OPTIONS"})
        return f"This address does not take {request.method}. It takes {', '.join(methods)}."
    if error.code == HTTPStatus.NOT_FOUND:
        advice = f" {API_ROOT}/openapi.json lists the routes." if is_api_request() else ""
        return f"There is nothing at this address.{advice}"
    return TOO_LARGE if error.code == 413 else error.description or error.name
