"""A throw-away Redis on loopback, which keeps nothing on disk and asks for a password."""

import signal
from contextlib import contextmanager

from tests.support.needs import need_program
from tests.support.ports import is_listening
from tests.support.servers import PASSWORD, running, server_folder


def redis_url(port):
    return f"redis://:{PASSWORD}@127.0.0.1:{port}/0"


@contextmanager
def redis_server(port):
    """The server's URL."""
    command = [need_program("redis-server"), "--bind", "127.0.0.1", "--port", port]
    command += ["--save", "", "--requirepass", PASSWORD]
    with (
        server_folder() as folder,
        running(folder, command, signal.SIGKILL, lambda: is_listening(port)),
    ):
        yield redis_url(port)
