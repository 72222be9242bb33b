"""Makes a request that is no part of a crawl, such as a ping or a webhook.

It goes through the workspace's proxy and trusts its certificates. Its URL is treated as a secret.
"""

import queue
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import requests

from bylgja.config.workspace import Workspace
from bylgja.fetch.network import find_ca_bundle, find_proxy
from bylgja.model.errors import UsageError

KEPT_BYTES = 1024


@dataclass(frozen=True, slots=True)
class OutsideReply:
    """`fault` is None for a 2xx status. Otherwise it gives the reason, without the URL."""

    fault: str | None
    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    body_start: bytes = b""


class _Session(requests.Session):
    """Takes its settings from the workspace, and chooses the proxy again after a redirect."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.trust_env = False
        self.headers["User-Agent"] = workspace.user_agent
        self._workspace = workspace

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        url = str(request.url)
        proxy = find_proxy(self._workspace, url)
        options["proxies"] = {"all": proxy} if proxy else {}
        if url.startswith("https:") and (found := find_ca_bundle(self._workspace)):
            name, bundle = found
            if not bundle.exists():
                raise UsageError(f"{name}: there is no file {bundle}; name a PEM file")
            options["verify"] = str(bundle)
        return super().send(request, **options)


def request_outside(
    workspace: Workspace,
    url: str,
    *,
    timeout_seconds: float,
    body: bytes | None = None,
    headers: Mapping[str, str] | None = None,
) -> OutsideReply:
    """GET the URL, or POST `body` to it, once. Never raises, and never exceeds the timeout.

    A POST does not follow redirects, since most of them would drop its body and seem to succeed.
    """
    replies: queue.SimpleQueue[OutsideReply] = queue.SimpleQueue()

    def send() -> None:
        try:
            with _Session(workspace) as session:
                response = session.request(
                    "GET" if body is None else "POST",
                    url,
                    data=body,
                    headers=headers,
                    timeout=timeout_seconds,
                    allow_redirects=body is None,
                    stream=True,
                )
                with response:
                    replies.put(_reply_from(response))
        except requests.TooManyRedirects:
            replies.put(OutsideReply("too many redirects"))
        except Exception as error:  # whatever it is, it must not fail the caller
            from bylgja.fetch.failures import failure_for_error  # slow to import

            is_proxy = isinstance(error, requests.exceptions.ProxyError)
            peer = "the proxy" if is_proxy else "the server"
            cause = failure_for_error(error, peer, has_headers=False).cause
            replies.put(OutsideReply(cause.replace("request.ca_bundle", "REQUESTS_CA_BUNDLE")))

    # The timeout of requests does not cover a slow name lookup or a reply that trickles in.
    threading.Thread(target=send, daemon=True).start()
    try:
        return replies.get(timeout=timeout_seconds)
    except queue.Empty:
        return OutsideReply("no answer in time")


def _reply_from(response: requests.Response) -> OutsideReply:
    status = response.status_code
    if not 200 <= status < 300:
        return OutsideReply(f"HTTP {status}", status, response.headers)
    start = response.raw.read(KEPT_BYTES, decode_content=True)
    return OutsideReply(None, status, response.headers, start)
