"""Decides which pages go through the browser, and follows their scripts' redirects."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING

from bylgja.config.source import Source
from bylgja.config.workspace import Workspace
from bylgja.fetch.browser import chromium
from bylgja.fetch.browser.assets import Assets
from bylgja.fetch.browser.task import needs_of
from bylgja.fetch.client import Client
from bylgja.fetch.credentials import Identity
from bylgja.fetch.deadlines import Watch
from bylgja.fetch.failures import Fault
from bylgja.fetch.hosts import Scope
from bylgja.fetch.redirects import StopAt, Trip, sent_on_by_script, unconditional
from bylgja.model.errors import BylgjaError
from bylgja.model.fetching import Failed, Outcome, Page, PageReader, Purpose, Validators

if TYPE_CHECKING:
    from bylgja.fetch.browser.driver import Browser
    from bylgja.fetch.browser.tab import Job

_ASSET_THREADS_A_PAGE = 6


class Renderer:
    """The client fetches each document, so the browser's pages pass the same checks as any."""

    def __init__(
        self,
        source: Source,
        workspace: Workspace,
        client: Client,
        identity: Identity,
        scope: Scope,
        reader: PageReader,
        watch: Watch,
        warn: Callable[[str], None],
    ) -> None:
        self._source = source
        self._workspace = workspace
        self._client = client
        self._identity = identity
        self._scope = scope
        self._reader = reader
        self._watch = watch
        self._warn = warn
        self._is_on = True if source.render_mode == "playwright" else None  # None: undecided
        self._browser: Browser | None = None
        self._threads = ThreadPoolExecutor(_ASSET_THREADS_A_PAGE * source.request.concurrency)
        self._lock = threading.Lock()

    def get(self, trip: Trip, purpose: Purpose, stop_at: StopAt) -> Outcome:
        """Like `Client.get`, but built by the browser if this source and page call for it."""
        # That a shell is unchanged says nothing of the data that its scripts load.
        outcome = self._client.get(unconditional(trip) if self._is_on else trip, stop_at)
        if not (
            isinstance(outcome, Page) and _is_html(outcome) and self._renders(outcome, purpose)
        ):
            return outcome
        while isinstance(outcome, Page) and _is_html(outcome):
            built = self._build(outcome, trip, purpose)
            if not isinstance(built, Trip):
                return built
            hop = sent_on_by_script(trip, outcome.url, built)
            if isinstance(hop, Fault):
                return Failed(trip.url, hop.kind, hop.cause)
            if stop_at and stop_at(hop.url):
                return Page(hop.url, b"")
            trip = hop
            outcome = self._client.get(trip, stop_at)
        return replace(outcome, validators=Validators()) if isinstance(outcome, Page) else outcome

    def close(self) -> None:
        with self._lock:
            if self._browser:
                self._browser.close()
        self._threads.shutdown(cancel_futures=True)

    def _renders(self, page: Page, purpose: Purpose) -> bool:
        if self._is_on is not None:
            return self._is_on
        lacked = self._lacked(page, purpose)
        if self._source.listing and purpose != "listing":
            return bool(lacked)  # a run with no listing page, such as a retry: judge each page
        with self._lock:
            if self._is_on is None:
                self._is_on = bool(lacked)
                if lacked:
                    self._warn(f"switched to the browser: {page.url} lacks '{lacked}'")
            return self._is_on

    def _lacked(self, page: Page, purpose: Purpose) -> str | None:
        """A selector that is missing, if a required one is, or if all of them are."""
        needs = [need for need in needs_of(self._source, purpose) if need.selectors]
        unmet = [
            need for need in needs if not any(self._reader.matches(page, s) for s in need.selectors)
        ]
        telling = (need for need in unmet if need.is_required or len(unmet) == len(needs))
        return next((need.selectors[0] for need in telling), None)

    def _build(self, shell: Page, trip: Trip, purpose: Purpose) -> Page | Trip | Failed:
        try:
            browser = self._started()
        except BylgjaError as error:
            return Failed(shell.url, "browser", str(error), host_given_up=True)
        job = self._job(shell, trip, purpose)
        built = browser.render(job)
        if isinstance(built, Fault) and built.kind == "browser" and built.may_pass:
            built = browser.render(job)  # a crash takes the other open pages with it
        if isinstance(built, Fault):
            return Failed(shell.url, built.kind, built.cause, built.status)
        if isinstance(built, Trip):
            return built
        if built.unfinished:
            self._warn(f"the list at {shell.url} was not read to its end: {built.unfinished}")
        return Page(
            built.url,
            built.body,
            "text/html; charset=utf-8",
            next_link=shell.next_link,
            is_public=shell.is_public,
            is_rendered=True,
            is_unfinished=built.unfinished is not None,
        )

    def _job(self, shell: Page, trip: Trip, purpose: Purpose) -> "Job":
        from bylgja.fetch.browser.tab import Job

        source, listing = self._source, self._source.listing
        # Scripts on a page that may not see the secrets must not borrow them either.
        session = trip.session if self._scope.shares_login(shell.url) else None
        cookies = self._identity.script_cookies_for(shell.url, session)

        def keep_cookies(now: Mapping[str, str]) -> None:
            self._identity.jar_for(shell.url, session).keep_from_script(shell.url, cookies, now)

        unfolds = (
            purpose == "listing" and listing and (listing.scroll or listing.load_more_selector)
        )
        return Job(
            shell=shell,
            session=session,
            options=source.request,
            user_agent=self._identity.user_agent,
            cookies=cookies,
            keep_cookies=keep_cookies,
            needs=needs_of(source, purpose),
            unfolds=listing if unfolds else None,
            most_unfoldings=max((o.pagination.max_pages for o in source.origins), default=1),
            wait_turn=lambda: self._client.wait_turn(shell.url),
        )

    def _started(self) -> "Browser":
        with self._lock:
            self._watch.check()
            if self._browser is None:
                program = chromium.find_chromium(self._workspace)
                from bylgja.fetch.browser.driver import Browser
                from bylgja.fetch.browser.traffic import Loader

                assets = Assets(self._source.request, self._client, self._scope, self._watch)
                self._browser = Browser(
                    program,
                    chromium.environment(self._workspace),
                    Loader(assets, self._threads),
                    self._watch,
                    self._warn,
                )
            return self._browser


def _is_html(page: Page) -> bool:
    """A browser would wrap JSON or XML in a viewer's markup."""
    start = page.body[:1024].removeprefix(b"\xef\xbb\xbf").lstrip()
    if not start or start.startswith((b"{", b"[")):
        return False
    return "html" in page.content_type.lower() or (not page.content_type and start[:1] == b"<")
