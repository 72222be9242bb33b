"""A requests adapter whose connections answer to the calling thread's exchange."""

import re
import socket
import threading
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3 import HTTPConnectionPool
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.util.ssltransport import SSLTransport

from bylgja.fetch.addresses import is_public
from bylgja.fetch.bodies import CHUNK_BYTES
from bylgja.fetch.connect import PrivateAddressError, dial
from bylgja.fetch.deadlines import Exchange
from bylgja.fetch.network import Network
from bylgja.fetch.wire import Response, request_bytes
from bylgja.model.urls import origin_of

_OPEN_ORIGINS = 16
_STRAY_PERCENT = re.compile("%(?![0-9a-fA-F]{2})")


class _Current(threading.local):
    exchange: Exchange


current = _Current()


class _Connection(HTTPConnection):
    _method = ""
    _peer_is_public = False
    _has_served = False

    def _new_conn(self) -> socket.socket:
        exchange = current.exchange
        sock = dial(self._dns_host, self.port, exchange, exchange.from_public and not self.proxy)
        self._peer_is_public = is_public(sock.getpeername()[0])
        self._has_served = False
        exchange.use_new(sock)
        return sock

    def request(  # type: ignore[override]
        self, method: str, url: str, body: bytes | None, headers: Mapping[str, str], **_: Any
    ) -> None:
        message, self._method = request_bytes(method, url, headers, body or b""), method
        exchange = current.exchange
        if self.sock is None:
            self.connect()
        if not self.proxy:
            if exchange.from_public and not self._peer_is_public:  # one kept from earlier
                raise PrivateAddressError
            exchange.is_public = self._peer_is_public
        if self._has_served:
            exchange.is_reused = True
            sock: Any = self.sock
            exchange.use(sock.socket if isinstance(sock, SSLTransport) else sock)
        self._has_served = exchange.is_sent = True
        self.sock.sendall(message)

    def getresponse(self) -> Response:  # type: ignore[override]
        file: Any = self.sock.makefile("rb", CHUNK_BYTES)
        return Response(file, self._method)


class _TlsConnection(_Connection, HTTPSConnection):
    pass


class Adapter(HTTPAdapter):
    """Works out each origin's proxy and pool once, where requests would on every call."""

    def __init__(self, network: Network, connections_per_host: int) -> None:
        super().__init__(pool_connections=_OPEN_ORIGINS, pool_maxsize=connections_per_host)
        self._network = network
        self.proxy_for = lru_cache(maxsize=256)(network.proxy_for)
        self._pool_for = lru_cache(maxsize=_OPEN_ORIGINS)(self._open_pool)

    def get_connection_with_tls_context(
        self, request: requests.PreparedRequest, *_: Any, **__: Any
    ) -> HTTPConnectionPool:
        return self._pool_for(origin_of(str(request.url)))

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """The pool's TLS context already holds the certificates, and verifies."""

    def request_url(self, request: requests.PreparedRequest, proxies: object) -> str:
        # Given one stray `%`, urllib3 would escape the valid escapes beside it too.
        url = _STRAY_PERCENT.sub("%25", str(request.url))
        origin = origin_of(url)
        return url if url.startswith("http:") and self.proxy_for(origin) else url[len(origin) :]

    def build_response(self, req: requests.PreparedRequest, resp: Any) -> requests.Response:
        """Spares the copying of headers and cookies, which are read from `raw`."""
        response = requests.Response.__new__(requests.Response)
        response.raw, response.request = resp, req
        response.status_code, response.headers = resp.status, resp.headers
        return response

    def close(self) -> None:
        self._pool_for.cache_clear()
        super().close()

    def _open_pool(self, origin: str) -> HTTPConnectionPool:
        manager = self.poolmanager
        if proxy := self.proxy_for(origin):
            tls = self._network.tls if proxy.startswith("https:") else None
            manager = self.proxy_manager_for(proxy, proxy_ssl_context=tls)
        options = {"ssl_context": self._network.tls} if origin.startswith("https:") else None
        pool: HTTPConnectionPool = manager.connection_from_url(origin, options)
        pool.ConnectionCls = _TlsConnection if pool.scheme == "https" else _Connection  # type: ignore[assignment]
        return pool
