"""Looks a host up and connects to it, within an exchange's deadline and its address rule."""

import errno
import os
import select
import socket
import threading
import time
from concurrent.futures import Future
from functools import lru_cache
from typing import Any

from bylgja.fetch.addresses import is_public, parse_address
from bylgja.fetch.deadlines import TICK_SECONDS, Exchange

_CONNECT_SECONDS = 10
_LOOKUP_KEPT_SECONDS = 60

_Address = tuple[socket.AddressFamily, tuple[Any, ...]]


class PrivateAddressError(Exception):
    """A public page led to this private address. Not an OSError, which urllib3 would wrap."""


def dial(host: str, port: int, exchange: Exchange, public_only: bool) -> socket.socket:
    """A connected, blocking socket. The address that is judged is the very one connected to."""
    found = _look_up(host, port, exchange)
    addresses = [each for each in found if not public_only or is_public(each[1][0])]
    if not addresses:
        raise PrivateAddressError
    end = min(exchange.deadline, time.monotonic() + _CONNECT_SECONDS)
    while True:
        # An equal share each, so that a dead IPv6 route leaves time for IPv4.
        seconds = (end - time.monotonic()) / len(addresses)
        try:
            return _connect(addresses.pop(0), seconds, exchange)
        except OSError:
            if not addresses or exchange.is_cut:
                raise


def _look_up(host: str, port: int, exchange: Exchange) -> list[_Address]:
    if parse_address(host):
        return _addresses_of(host, port)
    lookup = _start_lookup(host, port, int(time.monotonic() / _LOOKUP_KEPT_SECONDS))
    while not lookup.done():
        if exchange.is_cut:
            raise socket.gaierror(socket.EAI_AGAIN, "no answer from DNS")
        time.sleep(0.002)
    if lookup.exception():
        _start_lookup.cache_clear()
    return lookup.result()


@lru_cache(maxsize=256)
def _start_lookup(host: str, port: int, period: int) -> Future[list[_Address]]:
    """On a thread, which can be left behind: the resolver cannot be interrupted."""
    lookup: Future[list[_Address]] = Future()

    def work() -> None:
        try:
            lookup.set_result(_addresses_of(host, port))
        except (OSError, UnicodeError) as error:
            lookup.set_exception(error)

    threading.Thread(target=work, name="dns", daemon=True).start()
    return lookup


def _addresses_of(host: str, port: int) -> list[_Address]:
    found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    return [(family, address) for family, _, _, _, address in found]


def _connect(address: _Address, seconds: float, exchange: Exchange) -> socket.socket:
    end = time.monotonic() + seconds
    sock = socket.socket(address[0], socket.SOCK_STREAM)
    try:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.setblocking(False)
        code = sock.connect_ex(address[1])
        if code == errno.EINPROGRESS:
            poll = select.poll()
            poll.register(sock, select.POLLOUT)
            while not poll.poll(TICK_SECONDS * 1000):
                if exchange.is_cut or time.monotonic() >= end:
                    raise TimeoutError
            code = sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        if code:
            raise OSError(code, os.strerror(code))
        sock.setblocking(True)
    except OSError:
        sock.close()
        raise
    return sock
