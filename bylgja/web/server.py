"""Runs the app under waitress."""

import ipaddress
import json
import logging
import socket
from contextlib import suppress

from flask import Flask
from waitress.channel import HTTPChannel
from waitress.server import BaseWSGIServer, create_server
from waitress.task import ErrorTask

from bylgja.model.errors import BylgjaError
from bylgja.web.errors import TOO_LARGE, error_json

_THREADS = 8
_HEADER_BYTES = 64 * 1024
# Far above the app's limit: a client that is cut off while it sends never reads the answer.
_RECEIVED_BYTES = 64 * 1024 * 1024


class _JsonErrorTask(ErrorTask):
    """Answers, as the API would, a request that waitress refuses before the app sees it."""

    def execute(self) -> None:
        error = self.request.error  # type: ignore[attr-defined]  # the stubs mistake `request`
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
    """Raises BylgjaError if the address is taken, or is not this machine's."""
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
    """Until KeyboardInterrupt."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a short queue is no fault
    with suppress(KeyboardInterrupt):
        server = create_server(
            app,
            sockets=[listener],
            threads=_THREADS,
            ident="bylgja",
            max_request_header_size=_HEADER_BYTES,
            max_request_body_size=_RECEIVED_BYTES,
            # All that a proxy can say is that it speaks HTTPS, which marks the cookie as secure.
            trusted_proxy="*",
            trusted_proxy_headers="x-forwarded-proto",
        )
        assert isinstance(server, BaseWSGIServer)  # as it is for one socket
        server.channel_class = _Channel
        server.run()
