"""Serves the practice site from threads of this process, so that nothing can outlive it.

Processes share the site's port. The first one opens the port, and a Unix control socket named after
it. A later one connects to the control socket and is sent both sockets. They all accept on the same
two, so any of them can exit without a gap, and the port closes when the last one ends, however it
ends.
"""

import errno
import hashlib
import json
import select
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl

from bylgja.model.errors import BylgjaError
from bylgja.practice.pages import Look, SiteRequest
from bylgja.practice.site import answer

_WAIT_SECONDS = 120
_HANDSHAKE_SECONDS = 10
_ADVICE = "Set BYLGJA_PRACTICE_PORT to a free port in the workspace's .env."

_MOST_BODY_BYTES = 100_000
_DRAIN_SECONDS = 2


class PracticeError(BylgjaError):
    """The practice site cannot be started."""


@dataclass(frozen=True, slots=True)
class Share:
    web: socket.socket
    control: socket.socket
    demo_look: Look | None = None  # what the `demo` that handed the sockets over is showing

    def close(self) -> None:
        # The port first: whoever opens the control socket next must find the port free.
        self.web.close()
        self.control.close()


def _take_share(port: int, look: Look) -> Share:
    """Open or join the port, waiting while crawls serve another look. Raises PracticeError."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while time.monotonic() < deadline:
        if share := _open(port) or _join(port, look):
            share.web.setblocking(False)
            share.control.setblocking(False)
            return share
        time.sleep(0.05)
    raise PracticeError(
        f"The practice site on port {port} stayed busy for {_WAIT_SECONDS} seconds, with "
        f"another workspace's crawl or a suspended one. {_ADVICE}"
    )


def _hand_over(share: Share, peer: socket.socket, look: Look, is_demo: bool) -> None:
    """Send the sockets to a peer that wants the same look. A `demo` sends them to any peer."""
    with suppress(OSError, ValueError):
        peer.settimeout(_HANDSHAKE_SECONDS)
        if Look.from_json(peer.recv(200)) == look or is_demo:
            greeting = look.to_json() if is_demo else b"\n"
            socket.send_fds(peer, [greeting], [share.web.fileno(), share.control.fileno()])


def _control_name(port: int) -> str:
    """Return a name in Linux's abstract namespace, which leaves no file behind."""
    return f"\0bylgja-practice-{port}"


def _open(port: int) -> Share | None:
    with ExitStack() as unless_opened:
        control = unless_opened.enter_context(socket.socket(socket.AF_UNIX))
        try:
            control.bind(_control_name(port))
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                return None
            raise
        web = _listen(port)
        control.listen(64)
        unless_opened.pop_all()
        return Share(web, control)


def _listen(port: int) -> socket.socket:
    # A killed process loses its sockets in no set order, so the port may stay open a little longer.
    for _ in range(5):
        try:
            return socket.create_server(("127.0.0.1", port), backlog=256)
        except OSError as error:
            is_taken = error.errno == errno.EADDRINUSE
            time.sleep(0.05)
    cause = "another program is using it" if is_taken else "this user may not open it"
    raise PracticeError(f"The practice site cannot have port {port}: {cause}. {_ADVICE}")


def _join(port: int, look: Look) -> Share | None:
    with suppress(OSError), socket.socket(socket.AF_UNIX) as control:
        control.settimeout(_HANDSHAKE_SECONDS)
        control.connect(_control_name(port))
        control.sendall(look.to_json())
        greeting, descriptors, _, _ = socket.recv_fds(control, 200, 2)
        if len(descriptors) == 2:
            web, shared_control = (socket.socket(fileno=each) for each in descriptors)
            web.set_inheritable(False)
            shared_control.set_inheritable(False)
            return Share(
                web, shared_control, Look.from_json(greeting) if greeting.strip() else None
            )
    return None


@contextmanager
def serving(port: int, look: Callable[[], Look], is_demo: bool = False) -> Iterator[None]:
    """Serve the site during the block, calling `look` for each request. Raises PracticeError.

    While a `demo` is running, its look is the one that is served.
    """
    share = _take_share(port, look())
    with closing(share):
        if is_demo and share.demo_look:
            raise PracticeError(
                f"Another `bylgja demo` is serving http://127.0.0.1:{port}/ already. "
                "To change the look of its workspace, add --no-serve."
            )
        server = _Server(share, lambda: share.demo_look or look(), is_demo)
        try:
            yield
        finally:
            server.stop()


class _Server:
    def __init__(self, share: Share, look: Callable[[], Look], is_demo: bool) -> None:
        self._share, self._look, self._is_demo = share, look, is_demo
        self._stop_receiver, self._stop_sender = socket.socketpair()
        self._answering: list[threading.Thread] = []
        self._accepting = threading.Thread(target=self._accept, daemon=True)
        self._accepting.start()

    def stop(self) -> None:
        """Stop accepting, and finish the open requests, which may come from other processes."""
        self._stop_sender.shutdown(socket.SHUT_WR)
        self._accepting.join()
        self._stop_receiver.close()
        self._stop_sender.close()
        deadline = time.monotonic() + _DRAIN_SECONDS
        while any(each.is_alive() for each in self._answering) and time.monotonic() < deadline:
            time.sleep(0.005)

    def _accept(self) -> None:
        watched = [self._share.web, self._share.control, self._stop_receiver]
        while self._stop_receiver not in (ready := select.select(watched, [], [])[0]):
            self._answering = [thread for thread in self._answering if thread.is_alive()]
            for listener in ready:
                with suppress(OSError):  # another process took the connection first
                    arguments = (listener, listener.accept()[0])
                    thread = threading.Thread(target=self._answer, args=arguments, daemon=True)
                    thread.start()
                    self._answering.append(thread)

    def _answer(self, listener: socket.socket, connection: socket.socket) -> None:
        with connection:
            if listener is self._share.web:
                _Handler(connection, self._look())
            else:
                _hand_over(self._share, connection, self._look(), self._is_demo)


class _Handler(BaseHTTPRequestHandler):
    """Creating a handler answers one request on `connection`, with an ETag."""

    timeout = 10
    server_version = "bylgja-practice"

    def __init__(self, connection: socket.socket, look: Look) -> None:
        self._look = look
        self._base = "http://{}:{}".format(*connection.getsockname())
        with suppress(OSError):  # the client may hang up
            super().__init__(connection, connection.getpeername(), None)  # type: ignore[arg-type]

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        try:
            values = dict(parse_qsl(query)) | self._posted_values()
        except (ValueError, RecursionError):
            self.send_error(400, "The body must be a small form or JSON object")
            return
        sent = (self.headers.get(name, "") for name in ("Cookie", "Authorization"))
        reply = answer(SiteRequest(self._base, path, self._look, self.command, values, *sent))
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        status, headers = reply.status, dict(reply.headers)
        if status == 200 and self.command != "POST":
            headers["ETag"] = f'"{hashlib.sha256(body).hexdigest()[:16]}"'
            if headers["ETag"] in self.headers.get("If-None-Match", ""):
                status = 304
        if status != 304:
            headers["Content-Type"] = f"{reply.content_type}; charset=utf-8"
            headers["Content-Length"] = str(len(body))
        self.send_response(status)
        for name, value in {**headers, "Cache-Control": "no-cache"}.items():
            self.send_header(name, value)
        self.end_headers()
        if status != 304 and self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_POST = do_GET

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing, because the site shares a terminal, or cron's mail, with a crawl."""

    def _posted_values(self) -> dict[str, str]:
        length = int(self.headers.get("Content-Length", 0))
        if not 0 <= length <= _MOST_BODY_BYTES:
            raise ValueError(length)
        text = self.rfile.read(length).decode()
        if not (text and self.headers.get_content_type() == "application/json"):
            return dict(parse_qsl(text))
        posted = json.loads(text)
        if not isinstance(posted, dict):
            raise ValueError(posted)
        return {name: str(value) for name, value in posted.items()}
