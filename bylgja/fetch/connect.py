"""urllib3's connections, with a deadline, the private-address check and complete headers."""

import errno
import http.client
import re
import socket
import threading
import time
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from io import BufferedReader
from queue import SimpleQueue
from typing import Any, cast

from urllib3 import HTTPHeaderDict, HTTPResponse
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.contrib.socks import SOCKSConnection, SOCKSHTTPSConnection
from urllib3.exceptions import ConnectTimeoutError, NewConnectionError
from urllib3.util.ssltransport import SSLTransport

from bylgja.fetch.deadlines import Exchange
from bylgja.fetch.hosts import is_public

_CONNECT_SECONDS = 10
_DNS_CACHE_SECONDS = 60
_BUFFER_BYTES = 65536
_MAX_LINE_BYTES = 65536
_MAX_HEADERS = 200
_STATUSES_WITHOUT_BODY = (101, 204, 304)
_STATUS_LINE = re.compile(rb"\s*HTTP/([0-9.]+) +([1-9][0-9]{2})\b")


class PrivateAddressError(Exception):
    """A public page led to a private address. It is not an OSError, which urllib3 would wrap."""


class TruncatedHeadersError(http.client.HTTPException):
    """The connection ended before the end of the headers."""


class _Current(threading.local):
    exchange: Exchange


# requests cannot pass a value down to the connection, so the transport leaves its exchange here.
current = _Current()


class _Response(http.client.HTTPResponse):
    """Reads the status line and headers itself, and leaves the body to `http.client` and urllib3.

    `http.client` takes a lost connection for the end of the headers, and 103 Early Hints for the
    response. Its e-mail parser is slow, and drops every header that follows a malformed one.
    """

    def begin(self) -> None:
        self.fp = BufferedReader(self.fp.detach(), _BUFFER_BYTES)
        while True:
            if not (line := self.fp.readline(_MAX_LINE_BYTES)):
                raise http.client.RemoteDisconnected("no response")
            if not (status_line := _STATUS_LINE.match(line)):
                raise http.client.BadStatusLine("")
            self.status, self.fields = int(status_line[2]), self._read_fields()
            if self.status >= 200 or self.status == http.client.SWITCHING_PROTOCOLS:
                break
        options = "".join(self.fields.getlist("connection")).lower()
        is_old = status_line[1] == b"1.0" and "keep-alive" not in options
        self.will_close = is_old or "close" in options or self.status < 200

    def _read_fields(self) -> HTTPHeaderDict:
        lines: list[str] = []
        for _ in range(_MAX_HEADERS + 1):
            line = self.fp.readline(_MAX_LINE_BYTES).decode("latin-1")
            if len(line) == _MAX_LINE_BYTES:
                break
            if line[-1:] != "\n":
                raise TruncatedHeadersError
            if not (line := line.rstrip("\r\n").replace("\r", " ")):
                return _parse_fields(lines)
            if line[0] in " \t" and lines:  # the line continues the header before it
                lines[-1] += " " + line.lstrip(" \t")
            else:
                lines.append(line)
        raise http.client.LineTooLong("headers")


def _parse_fields(lines: list[str]) -> HTTPHeaderDict:
    fields = HTTPHeaderDict()
    for line in lines:
        name, colon, value = line.partition(":")
        if colon:
            fields.add(name.strip(), value.strip(" \t"))
    return fields


class Connection(HTTPConnection):
    """A connection that the current thread's exchange can abort at any stage."""

    response_class = _Response
    server_hostname: str | None
    proxy_looks_up_names = False

    def __init__(self, host: str, **kwargs: Any) -> None:
        self._name = host
        self._peer_is_public = False
        self._last_exchange: Exchange | None = None
        super().__init__(host=host, **kwargs)

    def connect(self) -> None:
        exchange, self._last_exchange = current.exchange, None
        if self.proxy or self.proxy_looks_up_names:
            _run_abortably(exchange, lambda: self._open(exchange, _CONNECT_SECONDS))
        else:
            _run_abortably(exchange, lambda: self._open_first_address(exchange))

    def request(  # type: ignore[override]
        self, method: str, url: str, body: bytes | None, headers: Mapping[str, str], **_: Any
    ) -> None:
        self._attach(current.exchange)
        self._request_method = method
        # urllib3's own method also sets the socket's timeout, a system call that we do not need.
        self.putrequest(method, url, skip_host=True, skip_accept_encoding=True)
        for name, value in headers.items():
            self.putheader(name, value)
        self.endheaders(body)

    def getresponse(self) -> HTTPResponse:  # type: ignore[override]
        head = cast(_Response, http.client.HTTPConnection.getresponse(self))
        response = HTTPResponse(
            head,
            head.fields,
            head.status,
            preload_content=False,
            original_response=head,
        )
        if head.status in _STATUSES_WITHOUT_BODY or self._request_method == "HEAD":
            response.chunked, response.length_remaining = False, 0
        # urllib3 has worked out where the body ends, and `http.client` needs to know that too.
        head.chunked, head.length = response.chunked, response.length_remaining
        head.chunk_left = None
        return response

    def _attach(self, exchange: Exchange) -> None:
        """Connect if necessary, check the address, and let the exchange abort the socket."""
        if self.sock is None:
            self.connect()
        elif previous := self._last_exchange:
            exchange.is_reused = True
            # urllib3 frees a connection at the end of a body, when its exchange can still abort it.
            previous.sock = None
            if previous.is_aborted:
                raise ConnectionResetError
        if not (self.proxy or self.proxy_looks_up_names):
            if exchange.from_public and not self._peer_is_public:  # it was opened for another page
                raise PrivateAddressError
            exchange.is_public = self._peer_is_public
        sock: Any = self.sock
        exchange.sock = sock.socket if isinstance(sock, SSLTransport) else sock
        if exchange.is_aborted:
            raise TimeoutError
        self._last_exchange, exchange.is_sent = exchange, True

    def _open_first_address(self, exchange: Exchange) -> None:
        """Connect by address, so that a second DNS answer cannot differ from the checked one."""
        found = _look_up(self._name, self.port, int(time.monotonic() / _DNS_CACHE_SECONDS))
        addresses = [each for each in found if not exchange.from_public or is_public(each)]
        if not addresses:
            raise PrivateAddressError
        end = min(exchange.deadline, time.monotonic() + _CONNECT_SECONDS)
        self.server_hostname = self._name  # for TLS
        while not exchange.is_aborted:
            # Each address gets an equal share, so that a dead IPv6 route leaves time for IPv4.
            seconds = max((end - time.monotonic()) / len(addresses), 0.001)
            self.host = address = addresses.pop(0)
            self._peer_is_public = is_public(address)
            try:
                self._open(exchange, seconds)
                return
            except (NewConnectionError, ConnectTimeoutError):
                if not addresses:
                    raise
            finally:
                self.host = self._name

    def _open(self, exchange: Exchange, connect_seconds: float) -> None:
        self._deadline, self.timeout = exchange.deadline, connect_seconds
        try:
            super().connect()
            self.sock.settimeout(None)  # from here on, the deadline thread ends a late request
        finally:
            if exchange.is_aborted:  # the pool has dropped this connection in the meantime
                self.close()


class TlsConnection(Connection, HTTPSConnection):
    @property
    def sock(self) -> Any:
        return self._socket

    @sock.setter
    def sock(self, sock: Any) -> None:
        # urllib3 sets this just before the handshake, which may use all the time that is left.
        if sock:
            sock.settimeout(max(self._deadline - time.monotonic(), 0.001))
        self._socket = sock


@cache
def connection_class(is_tls: bool, proxy: str | None) -> type[Connection]:
    """Return the class for a pool. Through SOCKS, only the opening of the socket differs."""
    plain = TlsConnection if is_tls else Connection
    if not (proxy and proxy.startswith("socks")):
        return plain
    is_remote = proxy.startswith(("socks5h:", "socks4a:"))
    bases = (plain, SOCKSHTTPSConnection if is_tls else SOCKSConnection)
    return type(f"Socks{plain.__name__}", bases, {"proxy_looks_up_names": is_remote})


def _run_abortably(exchange: Exchange, work: Callable[[], None]) -> None:
    """Run `work` on a thread that an abort leaves behind, since DNS cannot be interrupted."""
    outcome: SimpleQueue[Exception | None] = SimpleQueue()

    def run() -> None:
        try:
            work()
            outcome.put(None)
        except Exception as error:
            outcome.put(error)

    exchange.on_abort = lambda: outcome.put(TimeoutError())
    if exchange.is_aborted:
        raise TimeoutError
    try:
        threading.Thread(target=run, name="connect", daemon=True).start()
    except RuntimeError:
        raise OSError(errno.EAGAIN, "this process can start no more threads") from None
    if error := outcome.get():
        raise error


@lru_cache(maxsize=256)
def _look_up(host: str, port: int, period: int) -> list[str]:
    """Return the host's addresses. A new `period` makes the cached answer expire."""
    return [str(each[4][0]) for each in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
