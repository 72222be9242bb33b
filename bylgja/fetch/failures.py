"""Puts what went wrong in plain words, and says whether asking again could help."""

import http.client
import socket
import ssl
from collections.abc import Iterator
from dataclasses import dataclass
from http import HTTPStatus

from bylgja.fetch.bodies import CutBodyError, EncodingError
from bylgja.fetch.wire import CutHeadersError
from bylgja.model.errors import UsageError
from bylgja.model.fetching import FailureKind


@dataclass(frozen=True, slots=True)
class Fault:
    """Why one attempt gave no page."""

    kind: FailureKind
    cause: str
    may_pass: bool = False
    status: int | None = None
    is_stale: bool = False  # a kept-alive connection had been closed, which is nobody's fault


def status_fault(status: int) -> Fault:
    try:
        cause = f"HTTP {status} {HTTPStatus(status).phrase}"
    except ValueError:
        cause = f"HTTP {status}"
    if status == 429:
        return Fault("rate_limited", cause, True, status)
    if status in (401, 403, 451):
        return Fault("blocked", cause, False, status)
    if 500 <= status < 600:
        return Fault("unreachable", cause, status not in (501, 505), status)
    return Fault("http_error", cause, status == 408, status)


def error_fault(error: BaseException, peer: str, has_begun: bool) -> Fault:
    """`peer` names the host or proxy. An error's own text may quote a header, so none is used."""
    for cause in _chain(error):
        if fault := _connection_fault(cause, peer) or _answer_fault(cause):
            return fault
    if has_begun:
        return Fault("truncated", "the answer was cut short", True)
    for cause in _chain(error):
        if isinstance(cause, ConnectionResetError | BrokenPipeError | ssl.SSLEOFError):
            return Fault("unreachable", f"{peer} hung up without an answer", True, is_stale=True)
        if isinstance(cause, ssl.SSLError):
            reason = (getattr(cause, "reason", None) or "unknown").lower().replace("_", " ")
            return Fault("unreachable", f"no TLS connection to {peer} ({reason})", True)
        if isinstance(cause, OSError) and isinstance(cause.strerror, str):
            return Fault("unreachable", f"cannot connect to {peer}: {cause.strerror.lower()}", True)
    return Fault("http_error", "the request cannot be sent: its URL or a header is malformed")


def _connection_fault(error: BaseException, peer: str) -> Fault | None:
    match error:
        case UsageError():
            return Fault("unreachable", str(error))
        case ssl.SSLCertVerificationError():
            return Fault(
                "unreachable",
                f"the certificate is not trusted ({error.verify_message.rstrip('.')}); "
                "if a private authority signed it, set request.ca_bundle",
            )
        case socket.gaierror():
            return Fault("unreachable", f"the name of {peer} was not found in DNS", True)
        case TimeoutError():
            return Fault("timeout", f"{peer} did not accept a connection in time", True)
        case OSError() if str(error).startswith("Tunnel connection failed: "):
            status = str(error).split()[3]
            return Fault("unreachable", f"{peer} answered HTTP {status}", status.startswith("5"))
    return None


def _answer_fault(error: BaseException) -> Fault | None:
    match error:
        case CutHeadersError():
            return Fault("truncated", "the answer was cut short in its headers", True)
        case CutBodyError():
            return Fault("truncated", "the compressed answer is cut short or damaged", True)
        case EncodingError():
            return Fault("http_error", "the answer is compressed in a way that was not offered")
        case http.client.RemoteDisconnected() | http.client.IncompleteRead():
            return None
        case http.client.InvalidURL():
            return None
        case http.client.HTTPException():
            return Fault("http_error", "the answer is not valid HTTP, or its headers are too long")
    return None


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """An error and all that it wraps, outermost first."""
    while error is not None:
        yield error
        wrapped = (each for each in error.args if isinstance(each, BaseException))
        error = error.__cause__ or next(wrapped, error.__context__)
