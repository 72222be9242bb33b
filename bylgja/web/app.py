"""Puts the API and the dashboard together."""

import secrets
from collections.abc import Callable
from datetime import timedelta

from flask import Flask, Response, request
from flask.json.provider import DefaultJSONProvider
from jinja2 import StrictUndefined

from bylgja.config.workspace import Workspace
from bylgja.web import access, display
from bylgja.web.api import routes
from bylgja.web.errors import BODY_BYTES, answer_error
from bylgja.web.pages import library, records, runs, schedules
from bylgja.web.triggers import Triggers

_SESSION_LIFETIME = timedelta(days=7)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; "
        "base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class _Json(DefaultJSONProvider):
    sort_keys = False  # a record's fields keep their config's order


def create_app(load_workspace: Callable[[], Workspace]) -> Flask:
    app = Flask(__name__)
    app.config.update(
        LOAD_WORKSPACE=load_workspace,
        TRIGGERS=Triggers(),
        SECRET_KEY=secrets.token_bytes(32),
        MAX_CONTENT_LENGTH=BODY_BYTES,
        MAX_FORM_MEMORY_SIZE=BODY_BYTES,
        PERMANENT_SESSION_LIFETIME=_SESSION_LIFETIME,
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_REFRESH_EACH_REQUEST=False,
    )
    app.json = _Json(app)
    app.session_interface = access.Sessions()
    app.url_map.strict_slashes = app.url_map.merge_slashes = False
    app.jinja_env.undefined = StrictUndefined
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.filters.update(display.FILTERS)
    app.jinja_env.globals["form_token"] = access.form_token
    app.before_request(access.admit)
    app.after_request(_with_headers)
    app.register_error_handler(Exception, answer_error)
    app.register_blueprint(routes.api.blueprint)
    for module in (access, runs, records, library, schedules):
        app.register_blueprint(module.pages)
    return app


def _with_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    if request.endpoint != "static":
        response.headers["Cache-Control"] = "no-store"
    return response
