"""Builds the Flask app from the API and the dashboard, and serves it with waitress."""

import ipaddress
import json
import logging
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from flask import Flask, Response, request
from jinja2 import StrictUndefined
from waitress.channel import HTTPChannel
from waitress.server import BaseWSGIServer, create_server
from waitress.task import ErrorTask

from bylgja.config.workspace import Workspace
from bylgja.model.errors import BylgjaError
from bylgja.web import access, action_pages, display, feed, library_pages, pages, schedule_pages
from bylgja.web.actions.tasks import WebTasks
from bylgja.web.api.routes import api
from bylgja.web.errors import BODY_BYTES, TOO_LARGE, error_json, error_response
from bylgja.web.triggers import Triggers

_SESSION_LIFETIME = timedelta(days=7)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; script-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}

_THREADS = 8
_HEADER_BYTES = 64 * 1024
# This is far above the app's own limit, because a client that is disconnected while it is still
# sending never reads the error response.
_RECEIVED_BYTES = 64 * 1024 * 1024


def create_app(load_workspace: Callable[[], Workspace], allow_private: bool = False) -> Flask:
    app = Flask(__name__)
    app.config.update(
        LOAD_WORKSPACE=load_workspace,
        SIGN_INS=access.SignIns(_SESSION_LIFETIME),
        TRIGGERS=Triggers(),
        TASKS=WebTasks(),
        ALLOW_PRIVATE=allow_private,
        SECRET_KEY=secrets.token_bytes(32),
        MAX_CONTENT_LENGTH=BODY_BYTES,
        MAX_FORM_MEMORY_SIZE=BODY_BYTES,
        PERMANENT_SESSION_LIFETIME=_SESSION_LIFETIME,
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_REFRESH_EACH_REQUEST=False,
    )
    app.json.sort_keys = False  # type: ignore[attr-defined]  # fields keep their config's order
    app.session_interface = access.Sessions()
    app.url_map.strict_slashes = app.url_map.merge_slashes = False
    app.jinja_env.undefined = StrictUndefined
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.filters.update(display.FILTERS)
    app.jinja_env.globals["form_token"] = access.form_token
    app.before_request(access.check_access)
    app.after_request(_with_headers)
    app.register_error_handler(Exception, error_response)
    app.register_blueprint(api.blueprint)
    for module in (access, action_pages, feed, library_pages, pages, schedule_pages):
        app.register_blueprint(module.pages)
    return app


def _with_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    if request.endpoint != "static":
        response.headers["Cache-Control"] = "no-store"
    return response


class _JsonErrorTask(ErrorTask):
    """Sends the API's JSON error for a request that waitress refuses before the app sees it."""

    def execute(self) -> None:
        error = self.request.error  # type: ignore[attr-defined]  # the stubs mistype `request`
        message = TOO_LARGE if error.code == 413 else f"{error.reason}: {error.body}"
        body = json.dumps(error_json(error.code, message)).encode()
        self.status = f"{error.code} {error.reason}"
        self.response_headers = [("Content-Type", "application/json")]
        self.set_close_on_finish()
        self.content_length = len(body)
        self.write(body)


class _Channel(HTTPChannel):
    error_task_class = _JsonErrorTask


def listen(host: str, port: int) -> socket.socket:
    """Open the listening socket. Raises BylgjaError if the address is in use or not local."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host.strip("[]"), port), family=family)
    except (OSError, TypeError) as error:  # TypeError: a name that cannot be encoded
        reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise BylgjaError(
            f"Cannot listen on {host!r}, port {port}: {reason}. Choose another --host or --port."
        ) from None


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def is_local(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def serve(app: Flask, listener: socket.socket) -> None:
    """Serve requests until KeyboardInterrupt."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a short queue is normal
    with suppress(KeyboardInterrupt):
        server = create_server(
            app,
            sockets=[listener],
            threads=_THREADS,
            ident="bylgja",
            max_request_header_size=_HEADER_BYTES,
            max_request_body_size=_RECEIVED_BYTES,
            # Trusting any proxy is safe: the one header that is read only marks the cookie as
            # secure.
            trusted_proxy="*",
            trusted_proxy_headers="x-forwarded-proto",
        )
        assert isinstance(server, BaseWSGIServer)  # always true for a single socket
        server.channel_class = _Channel
        server.run()
    app.config["TASKS"].stop_all()
