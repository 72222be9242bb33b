"""The interface of this package: `Fetcher.fetch` takes a Request and returns an Outcome."""

import threading
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Protocol, Self

from bylgja.config.source import Source
from bylgja.config.workspace import Workspace
from bylgja.fetch.client import Client
from bylgja.fetch.credentials import Credentials
from bylgja.fetch.deadlines import Deadlines, StoppedError
from bylgja.fetch.hosts import AllowedHosts
from bylgja.fetch.login import LoginSession
from bylgja.fetch.pace import Pacer
from bylgja.fetch.redirects import Hop, StopAt, first_hop
from bylgja.fetch.transport import Transport
from bylgja.model.fetching import (
    Failed,
    NotModified,
    Outcome,
    PaceStore,
    Page,
    PageReader,
    Refused,
    Request,
)
from bylgja.model.text import one_line
from bylgja.model.urls import is_web, resolve
from bylgja.system.tuning import tune_memory

_MAX_WARNINGS = 50


class PageSupply(Protocol):
    """What a crawl needs of a Fetcher. A saved test can stand in for one."""

    warnings: list[str]

    @property
    def requests(self) -> int: ...

    def fetch(self, request: Request) -> Outcome: ...

    def trusts(self, url: str) -> bool: ...

    def stop(self) -> None: ...


class Fetcher:
    """Fetches the pages of one run of one source. Use it as a context manager.

    `own_hosts` and `trusted_hosts` may be visited as well as the config's hosts. `trusted_hosts`
    also get the config's headers, cookies and login, on any port unless the entry is `host:port`
    or an origin. Raises BylgjaError if the source needs a browser and none is installed.
    `before_browser` is called before a browser starts, and `fetch` raises whatever it raises.
    """

    def __init__(
        self,
        source: Source,
        workspace: Workspace,
        pace: PaceStore,
        reader: PageReader,
        own_hosts: Collection[str] = (),
        *,
        trusted_hosts: Collection[str] = (),
        before_browser: Callable[[], None] = lambda: None,
    ) -> None:
        if source.render_mode == "playwright":
            from bylgja.fetch.browser.renderer import find_chromium

            find_chromium(workspace)
        tune_memory()
        options = source.request
        self.warnings: list[str] = []
        self._warnings_lock = threading.Lock()
        self._secrets = source.secrets
        self._stored_url = source.stored_url
        self._hosts = AllowedHosts(source, own_hosts, trusted_hosts)
        self._credentials = Credentials(source, workspace.user_agent, self._hosts)
        self._deadlines = Deadlines()
        self._transport = Transport(options, workspace, self._deadlines)
        self._client = Client(
            options,
            self._hosts,
            self._credentials,
            self._transport,
            Pacer(options, pace, self._deadlines),
            self._deadlines,
            reader,
            self._warn,
        )
        self._login = options.login and LoginSession(
            options.login, self._client, reader, source.secrets
        )
        self._renderer = None
        if source.render_mode != "static":
            from bylgja.fetch.browser.renderer import Renderer

            self._renderer = Renderer(source, workspace, self._client, reader, before_browser)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def requests(self) -> int:
        """The number of HTTP requests sent, including robots.txt, redirects and retries."""
        return self._transport.requests

    def fetch(self, request: Request) -> Outcome:
        """Fetch one page. This blocks, is thread-safe, and returns failures instead of raising.

        A Page has the URL after redirects. Any other outcome has the URL that was requested.
        """
        hop = first_hop(request, self._credentials.session, self._stored_url)
        try:
            self._deadlines.raise_if_stopped()
            outcome = hop if isinstance(hop, Refused) else self._get(hop, request)
        except StoppedError:
            outcome = Failed(request.url, "stopped", "the run ended first")
        if isinstance(outcome, Page):
            return outcome
        if isinstance(outcome, NotModified):
            return NotModified(hop.url)
        if isinstance(outcome, Refused) and outcome.url != hop.url and is_web(outcome.url):
            outcome = replace(outcome, target=outcome.url)
        return replace(outcome, url=hop.url, message=self._masked(outcome.message))

    def allows(self, url: str) -> bool:
        """Whether the URL is on an allowed host."""
        resolved = resolve(url)
        return resolved is not None and is_web(resolved) and self._hosts.allows(resolved)

    def trusts(self, url: str) -> bool:
        """Whether the URL may see the source's secrets."""
        resolved = resolve(url)
        return resolved is not None and is_web(resolved) and self._hosts.trusts(resolved)

    def cookie_values(self) -> set[str]:
        """Return the value of every cookie that is in use."""
        session = self._login.jar if self._login else None
        return self._credentials.cookie_values() | (session.all_values() if session else set())

    def stop(self) -> None:
        """Make every current and later fetch return Failed(kind="stopped"). Thread-safe."""
        self._deadlines.stop()

    def close(self) -> None:
        self.stop()
        if self._renderer:
            self._renderer.close()
        self._transport.close()

    def _get(self, hop: Hop, request: Request) -> Outcome:
        def load(hop: Hop, is_login_page: StopAt) -> Outcome:
            def stop_at(url: str) -> bool:
                return any(test(url) for test in (is_login_page, request.stop_at) if test)

            if self._renderer and (request.purpose in ("listing", "detail") or request.interaction):
                return self._renderer.get(hop, request.purpose, stop_at, request.interaction)
            return self._client.get(hop, stop_at)

        return self._login.get(hop, load) if self._login else load(hop, None)

    def _warn(self, message: str) -> None:
        message = self._masked(message)
        with self._warnings_lock:
            if message not in self.warnings and len(self.warnings) < _MAX_WARNINGS:
                self.warnings.append(message)

    def _masked(self, message: str) -> str:
        return one_line(self._secrets.mask(message))
