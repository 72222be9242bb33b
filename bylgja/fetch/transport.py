"""Sends one request with requests, and reads the whole response within the limits."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from http.client import HTTPException

import requests
import urllib3
from urllib3.exceptions import HTTPError

from bylgja.config.source import RequestOptions
from bylgja.config.workspace import Workspace
from bylgja.fetch.adapter import Adapter
from bylgja.fetch.connect import PrivateAddressError, current
from bylgja.fetch.deadlines import Deadlines, Exchange
from bylgja.fetch.failures import Failure, failure_for_error
from bylgja.fetch.hosts import is_public, server_of
from bylgja.fetch.response import HttpResponse
from bylgja.fetch.spooling import SpoolError, read_file
from bylgja.model.clock import format_duration
from bylgja.model.compression import CHUNK_BYTES, BodyError, decompressed, read_body
from bylgja.model.errors import UsageError
from bylgja.model.fetching import Refused
from bylgja.model.files import FileRule, Spool, format_named
from bylgja.model.urls import host_of, origin_of

_DRAIN_SECONDS = 0.1
_PLAIN_READ_BYTES = 2**19  # enough to take most pages in one read
_NO_SOCKET_TIMEOUT = urllib3.Timeout(connect=None, read=None)  # the deadline thread ends requests
_ERRORS = (OSError, ValueError, HTTPError, HTTPException, BodyError, UsageError)


@dataclass(frozen=True, slots=True)
class HttpRequest:
    """A request that is ready to send. `url` is resolved, and has no fragment or credentials."""

    url: str
    method: str
    headers: Mapping[str, str]
    body: bytes | None
    from_public: bool
    timeout_seconds: float
    max_bytes: int
    allows_partial: bool = False  # a longer body is cut off near `max_bytes` and is not a failure
    reads_error_body: bool = False  # the body of a 4xx or 5xx is needed too
    is_wanted: Callable[[], bool] = lambda: True
    file_rule: FileRule | None = None


class Transport:
    """Sends through the adapter, since a Session would read redirects' bodies and ~/.netrc."""

    def __init__(self, options: RequestOptions, workspace: Workspace, deadlines: Deadlines) -> None:
        self.requests = 0
        self._options = options
        self._deadlines = deadlines
        self._own_origins = workspace.own_origins
        self._spool_folder = workspace.data_dir
        self._adapter = Adapter(options, workspace)
        self._count_lock = threading.Lock()

    def send(self, request: HttpRequest) -> HttpResponse | Failure | Refused:
        """Make one attempt. The only exception that this raises is StoppedError."""
        must_be_public = request.from_public or (
            self._options.public_only and origin_of(request.url) not in self._own_origins
        )
        exchange = Exchange(request.timeout_seconds, must_be_public, request.is_wanted)
        current.exchange = exchange
        try:
            self._deadlines.add(exchange)
            result = self._send(request, exchange)
        except PrivateAddressError:
            host = host_of(request.url)
            message = f"a public page led to {host}, which is a private address"
            if self._options.public_only:
                message = f"{host} is a private address, which request.public_only refuses"
            return Refused(request.url, "private_address", message)
        finally:
            self._deadlines.remove(exchange)
            with self._count_lock:
                self.requests += exchange.is_sent
        self._deadlines.raise_if_stopped()
        return result

    def close(self) -> None:
        self._adapter.close()

    def _send(self, request: HttpRequest, exchange: Exchange) -> HttpResponse | Failure:
        started, proxy, response, spool = time.monotonic(), None, None, None
        limit_seconds = self._options.timeout_seconds
        try:
            if proxy := self._adapter.proxy_for(origin_of(request.url)):
                # The proxy makes the connection, so only the URL can be checked.
                exchange.is_public = is_public(host_of(request.url))
                if exchange.from_public and not exchange.is_public:
                    raise PrivateAddressError
            response = self._adapter.send(_prepare(request), True, _NO_SOCKET_TIMEOUT)  # type: ignore[arg-type]
            exchange.is_sent = True
            if _is_data_file(response.raw, request):
                exchange.deadline += self._options.file_timeout_seconds - limit_seconds
                limit_seconds = self._options.file_timeout_seconds
                body, spool = self._read_file(response.raw, exchange)
            else:
                body = self._read(response.raw, request, exchange)
        except SpoolError as error:
            return Failure("too_large", f"{error}. Free some space for {self._spool_folder}")
        except MemoryError:
            return Failure("too_large", "the answer does not fit in the memory that is left")
        except _ERRORS as error:
            if exchange.is_aborted and exchange.is_sent:
                return _timed_out(limit_seconds)
            peer = f"the proxy {server_of(proxy)}" if proxy else server_of(request.url)
            if proxy and proxy.startswith("socks"):  # Either of the two may be at fault.
                peer = f"{server_of(request.url)} (through {peer})"
            cause = TimeoutError() if exchange.is_aborted else error
            failure = failure_for_error(cause, peer, has_headers=response is not None)
            return replace(failure, is_stale=failure.is_stale and exchange.is_reused)
        finally:
            if response is not None:
                response.close()
        if isinstance(body, Failure):
            return body
        seconds = time.monotonic() - started
        return HttpResponse(
            response.status_code, response.raw.headers, body, exchange.is_public, seconds, spool
        )

    def _read(
        self, raw: urllib3.HTTPResponse, request: HttpRequest, exchange: Exchange
    ) -> bytes | Failure:
        if not (200 <= raw.status < 300 or (request.reads_error_body and raw.status >= 400)):
            _drain(raw, exchange)
            return b""
        if (raw.length_remaining or 0) > request.max_bytes and not request.allows_partial:
            return _too_large(request)
        encoding = ",".join(raw.headers.getlist("content-encoding"))
        size = CHUNK_BYTES if encoding else min(_PLAIN_READ_BYTES, request.max_bytes + 1)
        body = read_body(raw.stream(size, decode_content=False), encoding, request.max_bytes)
        if exchange.is_aborted:
            return _timed_out(self._options.timeout_seconds)
        fits = len(body) <= request.max_bytes
        return body if fits or request.allows_partial else _too_large(request)

    def _read_file(
        self, raw: urllib3.HTTPResponse, exchange: Exchange
    ) -> tuple[bytes | Failure, Spool | None]:
        limit = self._options.max_file_bytes
        too_large = Failure("too_large", f"the file is over {limit:,} bytes (request.max_bytes)")
        if (size := raw.length_remaining or 0) > limit:
            cause = f"the file has {size:,} bytes, over the limit of {limit:,} (request.max_bytes)"
            return replace(too_large, cause=cause), None
        encoding = ",".join(raw.headers.getlist("content-encoding"))
        chunks = decompressed(raw.stream(CHUNK_BYTES, decode_content=False), encoding, limit)
        body, spool = read_file(chunks, limit, self._spool_folder)
        if exchange.is_aborted:
            return _timed_out(self._options.file_timeout_seconds), None
        return (too_large, None) if spool and spool.size > limit else (body, spool)


def _is_data_file(raw: urllib3.HTTPResponse, request: HttpRequest) -> bool:
    if request.file_rule is None or not 200 <= raw.status < 300:
        return False
    named = format_named(request.url, raw.headers.get("content-type", ""))
    return request.file_rule == "surely" or named is not None


def _timed_out(limit_seconds: float) -> Failure:
    limit = format_duration(limit_seconds)
    return Failure("timeout", f"no whole answer within {limit} (request.timeout)", True)


def _prepare(request: HttpRequest) -> requests.PreparedRequest:
    """Fill in the fields directly: `prepare` is slow, and would quote the resolved URL again."""
    prepared = requests.PreparedRequest()
    prepared.method, prepared.url, prepared.body = request.method, request.url, request.body or None
    prepared.headers = {"Host": origin_of(request.url).partition("//")[2], **request.headers}  # type: ignore[assignment]
    prepared.prepare_content_length(prepared.body)
    return prepared


def _drain(raw: urllib3.HTTPResponse, exchange: Exchange) -> None:
    """Read and discard a body if it is short and comes at once, so the connection can be reused."""
    if raw.length_remaining != 0:
        exchange.deadline = min(exchange.deadline, time.monotonic() + _DRAIN_SECONDS)
    with suppress(HTTPError):
        read_body(raw.stream(CHUNK_BYTES, decode_content=False), "", CHUNK_BYTES)


def _too_large(request: HttpRequest) -> Failure:
    cause = f"the answer is over {request.max_bytes:,} bytes (request.max_bytes)"
    return Failure("too_large", cause)
