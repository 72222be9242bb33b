"""Explains why an attempt failed, whether a retry could help, and when a host is down."""

import http.client
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from http import HTTPStatus

import socks  # type: ignore[import-untyped]
from urllib3.exceptions import InvalidHeader

from bylgja.fetch.certificates import explain_refusal
from bylgja.fetch.connect import TruncatedHeadersError
from bylgja.fetch.response import HttpResponse
from bylgja.model.compression import BodyError, TruncatedBodyError
from bylgja.model.errors import UsageError
from bylgja.model.fetching import FailureKind

_FAILURES_TO_SUSPECT = 5
_FAILURES_BETWEEN_PROBES = 20
_MAX_RATE_LIMITED = 5
_HOST_FAILURES = ("unreachable", "timeout", "rate_limited", "blocked")


@dataclass(frozen=True, slots=True)
class Failure:
    """Why one attempt gave no page."""

    kind: FailureKind
    cause: str
    is_transient: bool = False
    status: int | None = None
    is_stale: bool = False  # the server had closed a kept-alive connection, which is normal


def failure_for_status(status: int) -> Failure:
    try:
        cause = f"HTTP {status} {HTTPStatus(status).phrase}"
    except ValueError:
        cause = f"HTTP {status}"
    if status == 429:
        return Failure("rate_limited", cause, True, status)
    if status in (401, 403, 451):
        return Failure("blocked", cause, False, status)
    if 500 <= status < 600:
        return Failure("unreachable", cause, status not in (501, 505), status)
    return Failure("http_error", cause, status == 408, status)


def failure_for_response(response: HttpResponse) -> Failure:
    failure = failure_for_status(response.status)
    if response.is_rate_limit and failure.kind != "rate_limited":
        return Failure("rate_limited", f"{failure.cause} (a rate limit)", True, response.status)
    return failure


def failure_for_error(error: BaseException, peer: str, has_headers: bool) -> Failure:
    """Describe an exception without its own text, which may quote a secret header.

    `peer` names the host or the proxy.
    """
    for cause in _chain(error):
        if failure := _connection_failure(cause, peer) or _response_failure(cause):
            return failure
    if has_headers:
        return Failure("truncated", "the answer was cut short", True)
    for cause in _chain(error):
        if isinstance(cause, ConnectionResetError | BrokenPipeError | ssl.SSLEOFError):
            return Failure("unreachable", f"{peer} hung up without an answer", True, is_stale=True)
        if isinstance(cause, ssl.SSLError):
            reason = (getattr(cause, "reason", None) or "unknown").lower().replace("_", " ")
            return Failure("unreachable", f"no TLS connection to {peer} ({reason})", True)
        if isinstance(cause, OSError) and isinstance(cause.strerror, str):
            return Failure(
                "unreachable", f"cannot connect to {peer}: {cause.strerror.lower()}", True
            )
    return Failure("http_error", "the request cannot be sent: its URL or a header is malformed")


def _connection_failure(error: BaseException, peer: str) -> Failure | None:
    match error:
        case UsageError():
            return Failure("unreachable", str(error))
        case ssl.SSLCertVerificationError():
            return Failure("unreachable", explain_refusal(error))
        case socket.gaierror():
            return Failure("unreachable", f"the name of {peer} was not found in DNS", True)
        case TimeoutError():
            return Failure("timeout", f"{peer} did not accept a connection in time", True)
        case socks.ProxyError():
            return _socks_failure(error, peer)
        case OSError() if str(error).startswith("Tunnel connection failed: "):
            status = str(error).split()[3]
            return Failure("unreachable", f"{peer} answered HTTP {status}", status.startswith("5"))
    return None


def _socks_failure(error: socks.ProxyError, peer: str) -> Failure:
    """PySocks words its errors itself, so they hold no secret."""
    cause = error.socket_err or error
    if isinstance(cause, TimeoutError):
        return Failure("timeout", f"{peer} did not accept a connection in time", True)
    if isinstance(cause, socks.SOCKS5AuthError):
        advice = "check the user and password in its URL"
        return Failure(
            "unreachable", f"cannot connect to {peer}: the proxy refused the login; {advice}"
        )
    if isinstance(error, socks.ProxyConnectionError):
        reason = f"the proxy does not answer ({cause.strerror})"
    else:
        reason = f"the proxy gave no connection ({cause.strerror or cause})"
    return Failure("unreachable", f"cannot connect to {peer}: {reason.lower()}", True)


def _response_failure(error: BaseException) -> Failure | None:
    match error:
        case TruncatedHeadersError():
            return Failure("truncated", "the answer was cut short in its headers", True)
        case TruncatedBodyError():
            return Failure("truncated", "the compressed answer is cut short or damaged", True)
        case BodyError():
            return Failure("http_error", "the answer is compressed in a way that was not offered")
        case http.client.RemoteDisconnected() | http.client.IncompleteRead():
            return None
        case http.client.InvalidURL():
            return None
        case http.client.HTTPException() | InvalidHeader():
            return Failure(
                "http_error", "the answer is not valid HTTP, or its headers are too long"
            )
    return None


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an error and the errors that it wraps, outermost first."""
    while error is not None:
        yield error
        wrapped = (each for each in error.args if isinstance(each, BaseException))
        error = error.__cause__ or next(wrapped, error.__context__)


class OutageDetector:
    """Tells a host that is down from one that only has some bad pages. Thread-safe."""

    def __init__(self, server: str) -> None:
        self.has_answered = False
        self._server = server
        self._probe: Callable[[], bool] | None = None
        self._failures = 0  # since the host last answered
        self._rate_limited = 0
        self._outage: Failure | None = None
        self._lock = threading.Lock()

    @property
    def is_suspect(self) -> bool:
        """Whether so many requests in a row have failed that retries would be wasted."""
        return self._failures >= _FAILURES_TO_SUSPECT

    def outage(self) -> Failure | None:
        """Return why the run gave up on this host, if it did. Wait for a probe in progress."""
        if self.is_suspect:
            with self._lock:
                return self._outage
        return self._outage

    def give_up(self, reason: Failure) -> None:
        self._outage = self._outage or reason

    def record_answer(self, probe: Callable[[], bool] | None = None) -> None:
        """Reset the count. `probe` requests a page that worked, and tells whether it still does."""
        self.has_answered = True
        self._failures = self._rate_limited = 0
        self._probe = probe or self._probe

    def record_failure(self, failure: Failure) -> None:
        if failure.kind not in _HOST_FAILURES:
            return
        with self._lock:
            self._failures += 1
            self._rate_limited += failure.kind == "rate_limited"
            count = self._failures
            if not self._outage and self._is_down(failure):
                cause = f"left {self._server} for this run after {count} failures in a row"
                self.give_up(replace(failure, cause=f"{cause}; the last: {failure.cause}"))

    def _is_down(self, failure: Failure) -> bool:
        if self._rate_limited >= _MAX_RATE_LIMITED:
            return True
        if self._probe is None:
            # An error status shows that a server is there, and the first pages may be the bad ones.
            limit = _FAILURES_BETWEEN_PROBES if failure.status else _FAILURES_TO_SUSPECT
            return self._failures >= limit
        is_due = self._failures % _FAILURES_BETWEEN_PROBES == _FAILURES_TO_SUSPECT
        return is_due and not self._probe()
