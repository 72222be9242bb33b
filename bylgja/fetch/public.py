"""Requests a URL that was given on the web, and connects only to public addresses.

It uses a crawl's transport, which checks each address after the name has been looked up.
"""

import time
from contextlib import closing

import requests

from bylgja.config.source import RequestOptions
from bylgja.config.workspace import Workspace
from bylgja.fetch.deadlines import Deadlines
from bylgja.fetch.failures import Failure
from bylgja.fetch.hosts import server_of, without_credentials
from bylgja.fetch.outside import KEPT_BYTES, OutsideReply
from bylgja.fetch.response import HttpResponse
from bylgja.fetch.transport import HttpRequest, Transport
from bylgja.model.fetching import Refused
from bylgja.model.urls import is_web, resolve, without_fragment

_MOST_REDIRECTS = 10
_PRIVATE = "it leads to a private address, which is refused for a URL that was set on the web"


def request_public(workspace: Workspace, url: str, *, timeout_seconds: float) -> OutsideReply:
    """GET the URL and follow its redirects. Never raises, and never exceeds the timeout."""
    deadlines, end = Deadlines(), time.monotonic() + timeout_seconds
    try:
        with closing(Transport(RequestOptions(), workspace, deadlines)) as transport:
            address = resolve(url)
            for _ in range(_MOST_REDIRECTS + 1):
                if not (address and is_web(address)):
                    return OutsideReply("it leads to an address that is not http or https")
                result = transport.send(_request(workspace, address, end - time.monotonic()))
                if not isinstance(result, HttpResponse) or not (
                    300 <= result.status < 400 and result.location
                ):
                    return _reply_from(result, address)
                address = resolve(result.location, address)
            return OutsideReply("too many redirects")
    except (requests.RequestException, ValueError):
        return OutsideReply("it leads to an address that is not valid")
    finally:
        deadlines.stop()


def _request(workspace: Workspace, url: str, seconds: float) -> HttpRequest:
    # Preparing it turns a login in the URL into a header.
    prepared = requests.Request("GET", url, {"User-Agent": workspace.user_agent}).prepare()
    return HttpRequest(
        without_fragment(without_credentials(url)),
        "GET",
        {name: str(value) for name, value in prepared.headers.items()},
        body=None,
        from_public=True,
        timeout_seconds=seconds,
        max_bytes=KEPT_BYTES,
        allows_partial=True,
    )


def _reply_from(result: HttpResponse | Failure | Refused, url: str) -> OutsideReply:
    if isinstance(result, Refused):
        return OutsideReply(_PRIVATE)
    if isinstance(result, Failure):
        if result.kind == "timeout":
            return OutsideReply("no answer in time")
        cause = result.cause.replace(server_of(url), "the server")
        return OutsideReply(cause.replace("request.ca_bundle", "REQUESTS_CA_BUNDLE"))
    fault = None if 200 <= result.status < 300 else f"HTTP {result.status}"
    return OutsideReply(fault, result.status, result.headers, result.body[:KEPT_BYTES])
