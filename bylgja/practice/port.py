"""Shares the practice site's port among the processes that need it.

The first process opens the port, and a *door*: a Unix socket named after the port. A later one
knocks there and is handed both sockets. All of them then answer on the same two, so any one can
leave without a gap, and the port closes with the last, however that one ends.
"""

import errno
import socket
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from bylgja.model.errors import BylgjaError
from bylgja.practice.look import Look

_PATIENCE_SECONDS = 120
_KNOCK_SECONDS = 10
_MOVE = "Set BYLGJA_PRACTICE_PORT to a free port in the workspace's .env."


class PracticeError(BylgjaError):
    """The practice site cannot be brought up."""


@dataclass(frozen=True, slots=True)
class Share:
    web: socket.socket
    door: socket.socket
    demo_look: Look | None = None  # what the `demo` that handed the sockets over is showing

    def close(self) -> None:
        # The port first: whoever gets the door next must find the port free.
        self.web.close()
        self.door.close()


def take_share(port: int, look: Look) -> Share:
    """Waits while crawls show the site with another look. Raises PracticeError."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        if share := _open(port) or _knock(port, look):
            share.web.setblocking(False)
            share.door.setblocking(False)
            return share
        time.sleep(0.05)
    raise PracticeError(
        f"The practice site on port {port} stayed busy for {_PATIENCE_SECONDS} seconds, with "
        f"another workspace's crawl or a suspended one. {_MOVE}"
    )


def hand_over(share: Share, visitor: socket.socket, look: Look, is_demo: bool) -> None:
    """Answer a knock. A crawl only lets in those who want its look; a `demo` lets in all."""
    with suppress(OSError, ValueError):
        visitor.settimeout(_KNOCK_SECONDS)
        if Look.from_json(visitor.recv(200)) == look or is_demo:
            greeting = look.to_json() if is_demo else b"\n"
            socket.send_fds(visitor, [greeting], [share.web.fileno(), share.door.fileno()])


def _door_name(port: int) -> str:
    """In Linux's abstract namespace, which leaves no file behind."""
    return f"\0bylgja-practice-{port}"


def _open(port: int) -> Share | None:
    with ExitStack() as unless_opened:
        door = unless_opened.enter_context(socket.socket(socket.AF_UNIX))
        try:
            door.bind(_door_name(port))
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                return None
            raise
        web = _listen(port)
        door.listen(64)
        unless_opened.pop_all()
        return Share(web, door)


def _listen(port: int) -> socket.socket:
    # A killed process loses its sockets in no set order, so the port may outlast the door a little.
    for _ in range(5):
        try:
            return socket.create_server(("127.0.0.1", port), backlog=256)
        except OSError as error:
            is_taken = error.errno == errno.EADDRINUSE
            time.sleep(0.05)
    cause = "another program is using it" if is_taken else "this user may not open it"
    raise PracticeError(f"The practice site cannot have port {port}: {cause}. {_MOVE}")


def _knock(port: int, look: Look) -> Share | None:
    with suppress(OSError), socket.socket(socket.AF_UNIX) as door:
        door.settimeout(_KNOCK_SECONDS)
        door.connect(_door_name(port))
        door.sendall(look.to_json())
        greeting, descriptors, _, _ = socket.recv_fds(door, 200, 2)
        if len(descriptors) == 2:
            web, shared_door = (socket.socket(fileno=each) for each in descriptors)
            web.set_inheritable(False)
            shared_door.set_inheritable(False)
            return Share(web, shared_door, Look.from_json(greeting) if greeting.strip() else None)
    return None
