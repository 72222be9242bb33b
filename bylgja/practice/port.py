"""Shares the practice site's port among the processes that need it.

The first process opens the port, and a Unix control socket named after the port. A later one
connects to the control socket and is sent both sockets. They all accept on the same two, so any of
them can exit without a gap, and the port closes when the last one ends, however it ends.
"""

import errno
import socket
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from bylgja.model.errors import BylgjaError
from bylgja.practice.pages import Look

_WAIT_SECONDS = 120
_HANDSHAKE_SECONDS = 10
_ADVICE = "Set BYLGJA_PRACTICE_PORT to a free port in the workspace's .env."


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


def take_share(port: int, look: Look) -> Share:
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


def hand_over(share: Share, peer: socket.socket, look: Look, is_demo: bool) -> None:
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
