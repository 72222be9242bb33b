"""Gives each server that a test starts, and each practice site, a port of its own."""

import socket
from pathlib import Path
from random import SystemRandom

from bylgja.practice.workspace import init


def free_port():
    """Below the range from which the kernel hands out ports, so that it stays free."""
    lowest = int(Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split()[0])
    while True:
        port = SystemRandom().randrange(10_000, max(lowest, 20_000))
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        return port


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def furnish(home):
    """Put the practice configs into a test's workspace, and return the site's port."""
    init(home.path)
    port = free_port()
    home.env["BYLGJA_PRACTICE_PORT"] = str(port)
    return port
