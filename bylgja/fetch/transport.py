"""Sends one request and reads its answer: whole, in time and within its size, or not at all."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from http.client import HTTPException
from typing import cast

import requests
from urllib3.exceptions import HTTPError

from bylgja.config.source import RequestOptions
from bylgja.fetch.adapter import Adapter, current
from bylgja.fetch.addresses import is_public
from bylgja.fetch.bodies import CHUNK_BYTES, CutBodyError, EncodingError, read_body
from bylgja.fetch.connect import PrivateAddressError
from bylgja.fetch.deadlines import Exchange, Watch
from bylgja.fetch.failures import Fault, error_fault
from bylgja.fetch.hosts import server_of
from bylgja.fetch.network import Network
from bylgja.fetch.wire import Headers, Response
from bylgja.model.clock import format_duration
from bylgja.model.errors import UsageError
from bylgja.model.fetching import Refused
from bylgja.model.urls import host_of, origin_of

_DRAIN_SECONDS = 0.1
_BROWSER_CONNECTIONS = 6
_ERRORS = (OSError, ValueError, HTTPError, HTTPException, CutBodyError, EncodingError, UsageError)


@dataclass(frozen=True, slots=True)
class Call:
    """One request. `url` is resolved, and has no fragment or credentials."""

    url: str
    method: str
    headers: Mapping[str, str]
    body: bytes | None
    from_public: bool
    seconds: float
    max_bytes: int
    takes_part: bool = False  # a longer body is cut at `max_bytes` and is no fault
    reads_errors: bool = False  # the body of a 4xx or 5xx is wanted too
    is_wanted: Callable[[], bool] = lambda: True


@dataclass(frozen=True, slots=True)
class Answer:
    status: int
    headers: Headers
    body: bytes
    is_public: bool
    seconds: float


class Transport:
    """Calls the adapter directly: a requests Session would read redirects' bodies and ~/.netrc."""

    def __init__(self, options: RequestOptions, network: Network, watch: Watch) -> None:
        self.requests = 0
        self._options = options
        self._watch = watch
        self._adapter = Adapter(network, options.concurrency + _BROWSER_CONNECTIONS)
        self._counting = threading.Lock()

    def send(self, call: Call) -> Answer | Fault | Refused:
        """Raises StoppedError, and nothing else."""
        exchange = current.exchange = Exchange(call.seconds, call.from_public, call.is_wanted)
        try:
            self._watch.begin(exchange)
            result = self._exchange(call, exchange)
        except PrivateAddressError:
            message = f"a public page led to {host_of(call.url)}, which is a private address"
            return Refused(call.url, "private_address", message)
        finally:
            self._watch.end(exchange)
            with self._counting:
                self.requests += exchange.is_sent
        self._watch.check()
        return result

    def close(self) -> None:
        self._adapter.close()

    def _exchange(self, call: Call, exchange: Exchange) -> Answer | Fault:
        started, proxy, raw = time.monotonic(), None, None
        try:
            if proxy := self._adapter.proxy_for(origin_of(call.url)):
                # The proxy does the connecting, so the URL is all there is to judge.
                exchange.is_public = is_public(host_of(call.url))
                if call.from_public and not exchange.is_public:
                    raise PrivateAddressError
            raw = cast(Response, self._adapter.send(_prepared(call), stream=True).raw)
            exchange.is_sent = True
            body = self._read(raw, call, exchange)
        except MemoryError:
            return Fault("too_large", "the answer does not fit in the memory that is left")
        except _ERRORS as error:
            if exchange.is_cut and exchange.is_sent:
                return self._late()
            peer = f"the proxy {server_of(proxy)}" if proxy else server_of(call.url)
            fault = error_fault(TimeoutError() if exchange.is_cut else error, peer, raw is not None)
            return replace(fault, is_stale=fault.is_stale and exchange.is_reused)
        finally:
            if raw is not None:
                raw.close()
        if isinstance(body, Fault):
            return body
        return Answer(raw.status, raw.headers, body, exchange.is_public, time.monotonic() - started)

    def _read(self, raw: Response, call: Call, exchange: Exchange) -> bytes | Fault:
        if not (200 <= raw.status < 300 or (call.reads_errors and raw.status >= 400)):
            _drain(raw, exchange)
            return b""
        if (raw.length_remaining or 0) > call.max_bytes and not call.takes_part:
            return _too_large(call)
        chunks = raw.stream(CHUNK_BYTES, decode_content=False)
        body = read_body(chunks, ",".join(raw.headers.getlist("content-encoding")), call.max_bytes)
        if exchange.is_cut:
            return self._late()
        return body if len(body) <= call.max_bytes or call.takes_part else _too_large(call)

    def _late(self) -> Fault:
        limit = format_duration(self._options.timeout_seconds)
        return Fault("timeout", f"no whole answer within {limit} (request.timeout)", True)


def _too_large(call: Call) -> Fault:
    return Fault("too_large", f"the answer is over {call.max_bytes:,} bytes (request.max_bytes)")


def _drain(raw: Response, exchange: Exchange) -> None:
    """Reading an unwanted body, if it is short and prompt, keeps the connection alive."""
    if raw.length_remaining != 0:
        exchange.deadline = min(exchange.deadline, time.monotonic() + _DRAIN_SECONDS)
        with suppress(OSError, HTTPException):
            read_body(raw.stream(CHUNK_BYTES, decode_content=False), "", CHUNK_BYTES)


def _prepared(call: Call) -> requests.PreparedRequest:
    """By hand: `prepare` would parse and quote the URL again, and costs as much as sending."""
    prepared = requests.PreparedRequest()
    prepared.method, prepared.url, prepared.body = call.method, call.url, call.body
    headers = {"Host": origin_of(call.url).partition("//")[2], **call.headers}
    if call.body is not None or call.method not in ("GET", "HEAD", "DELETE", "OPTIONS"):
        headers["Content-Length"] = str(len(call.body or b""))
    prepared.headers = headers  # type: ignore[assignment]
    return prepared
