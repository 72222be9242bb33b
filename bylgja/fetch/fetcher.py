"""The one way in to fetching: a request goes in, an outcome comes out."""

import threading
from collections.abc import Collection
from dataclasses import replace
from typing import Self

from bylgja.config.source import Source
from bylgja.config.workspace import Workspace
from bylgja.fetch.browser.chromium import find_chromium
from bylgja.fetch.client import Client
from bylgja.fetch.credentials import Identity
from bylgja.fetch.deadlines import StoppedError, Watch
from bylgja.fetch.hosts import Scope
from bylgja.fetch.login import LoginSession
from bylgja.fetch.memory import make_threads_small
from bylgja.fetch.network import Network
from bylgja.fetch.pace import Pacer
from bylgja.fetch.redirects import StopAt, Trip, trip_for
from bylgja.fetch.transport import Transport
from bylgja.model.fetching import (
    Failed,
    NotModified,
    Outcome,
    PaceBook,
    Page,
    PageReader,
    Refused,
    Request,
)
from bylgja.model.text import one_line
from bylgja.model.urls import is_web, resolve

_MOST_WARNINGS = 50


class Fetcher:
    """Fetches for one run of one source. A context manager.

    `own_hosts` are allowed besides the config's. `trusted_hosts` are too, and also get its headers,
    cookies and login: on any port, unless written as `host:port` or as an origin.
    Raises BylgjaError if the source needs a browser and there is none.
    """

    def __init__(
        self,
        source: Source,
        workspace: Workspace,
        pace: PaceBook,
        reader: PageReader,
        own_hosts: Collection[str] = (),
        *,
        trusted_hosts: Collection[str] = (),
    ) -> None:
        if source.render_mode == "playwright":
            find_chromium(workspace)
        make_threads_small()
        options = source.request
        self.warnings: list[str] = []
        self._warning = threading.Lock()
        self._secrets = source.secrets
        self._scope = Scope(source, own_hosts, trusted_hosts)
        self._identity = Identity(source, workspace.user_agent, self._scope)
        self._watch = Watch()
        self._transport = Transport(options, Network(options, workspace), self._watch)
        pacer = Pacer(options, pace, self._watch)
        self._client = Client(
            options, self._scope, self._identity, self._transport, pacer, self._watch, self._warn
        )
        self._login = options.login and LoginSession(
            options.login, self._client, self._scope, reader, self._warn
        )
        self._renderer = None
        if source.render_mode != "static":
            from bylgja.fetch.browser.renderer import Renderer

            self._renderer = Renderer(
                source,
                workspace,
                self._client,
                self._identity,
                self._scope,
                reader,
                self._watch,
                self._warn,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def requests(self) -> int:
        """HTTP requests really sent: robots.txt, hops and retries too."""
        return self._transport.requests

    def fetch(self, request: Request) -> Outcome:
        """Blocks. Thread-safe. Nothing that a site or the network does makes it raise.

        A Page has the URL that it came from; any other outcome has the one that was asked for.
        """
        trip = trip_for(request, self._identity.session)
        try:
            self._watch.check()
            outcome = trip if isinstance(trip, Refused) else self._get(trip, request)
        except StoppedError:
            outcome = Failed(request.url, "stopped", "the run ended first")
        if isinstance(outcome, Page):
            return outcome
        if isinstance(outcome, NotModified):
            return NotModified(trip.url)
        return replace(outcome, url=trip.url, message=self._masked(outcome.message))

    def allows(self, url: str) -> bool:
        """Whether it is on an allowed host."""
        resolved = resolve(url)
        return resolved is not None and is_web(resolved) and self._scope.allows(resolved)

    def trusts(self, url: str) -> bool:
        """Whether it may see the source's secrets."""
        resolved = resolve(url)
        return resolved is not None and is_web(resolved) and self._scope.trusts(resolved)

    def stop(self) -> None:
        """From any thread: every fetch, now or later, gives Failed(kind="stopped") promptly."""
        self._watch.stop()

    def close(self) -> None:
        self.stop()
        if self._renderer:
            self._renderer.close()
        self._transport.close()

    def _get(self, trip: Trip, request: Request) -> Outcome:
        def load(trip: Trip, stop_at: StopAt) -> Outcome:
            if self._renderer and request.purpose != "file":
                return self._renderer.get(trip, request.purpose, stop_at)
            return self._client.get(trip, stop_at)

        return self._login.get(trip, load) if self._login else load(trip, None)

    def _warn(self, message: str) -> None:
        message = self._masked(message)
        with self._warning:
            if message not in self.warnings and len(self.warnings) < _MOST_WARNINGS:
                self.warnings.append(message)

    def _masked(self, message: str) -> str:
        return one_line(self._secrets.mask(message))
