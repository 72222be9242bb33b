"""Decides which pages go through the browser, and follows their scripts' redirects."""

import shutil
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

from bylgja.config.source import Source
from bylgja.config.workspace import Workspace
from bylgja.fetch.browser.task import RenderTask, expected_elements
from bylgja.fetch.client import Client
from bylgja.fetch.failures import Failure
from bylgja.fetch.redirects import Hop, StopAt, hop_after_navigation, unconditional
from bylgja.model.errors import BylgjaError, MissingExtraError
from bylgja.model.fetching import Failed, Outcome, Page, PageReader, Purpose, Validators

if TYPE_CHECKING:
    from bylgja.fetch.browser.chromium import Browser

_ASSET_THREADS_PER_PAGE = 6
_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
_PASSED_ON = ("PATH", "HOME", "TMPDIR", "LANG", "TZ", "LD_LIBRARY_PATH", "XDG_RUNTIME_DIR")
_USUAL_PATH = "/usr/local/bin:/usr/bin:/bin:/snap/bin"


class Renderer:
    """Renders pages that the client has fetched, so they pass the same checks as static ones."""

    def __init__(
        self,
        source: Source,
        workspace: Workspace,
        client: Client,
        reader: PageReader,
        before_browser: Callable[[], None],
    ) -> None:
        self._before_browser = before_browser
        self._source = source
        self._workspace = workspace
        self._client = client
        self._reader = reader
        self._is_on = True if source.render_mode == "playwright" else None  # None: undecided
        self._browser: Browser | None = None
        self._threads = ThreadPoolExecutor(_ASSET_THREADS_PER_PAGE * source.request.concurrency)
        self._lock = threading.Lock()

    def get(self, hop: Hop, purpose: Purpose, stop_at: StopAt) -> Outcome:
        """Fetch like `Client.get`, then render the page if the source or the page needs that."""
        # A page's HTML can be unchanged while the data that its scripts load has changed.
        outcome = self._client.get(unconditional(hop) if self._is_on else hop, stop_at)
        page = outcome if isinstance(outcome, Page) and _is_html(outcome) else None
        if page is None or not self._should_render(page, purpose):
            return outcome
        while isinstance(outcome, Page) and _is_html(outcome):
            rendered = self._render(outcome, hop, purpose)
            if not isinstance(rendered, Hop):
                return rendered
            redirect = hop_after_navigation(hop, outcome.url, rendered)
            if isinstance(redirect, Failure):
                return Failed(hop.url, redirect.kind, redirect.cause)
            if stop_at and stop_at(redirect.url):
                return Page(redirect.url, b"")
            hop = redirect
            outcome = self._client.get(hop, stop_at)
        return replace(outcome, validators=Validators()) if isinstance(outcome, Page) else outcome

    def close(self) -> None:
        with self._lock:
            if self._browser:
                self._browser.close()
        self._threads.shutdown(cancel_futures=True)

    def _should_render(self, page: Page, purpose: Purpose) -> bool:
        if self._is_on is not None:
            return self._is_on
        missing = self._missing_selector(page, purpose)
        if self._source.listing and purpose != "listing":
            return bool(missing)  # a run with no listing page, such as a retry: judge each page
        with self._lock:
            if self._is_on is None:
                self._is_on = bool(missing)
                if missing:
                    self._client.warn(f"switched to the browser: {page.url} lacks '{missing}'")
            return self._is_on

    def _missing_selector(self, page: Page, purpose: Purpose) -> str | None:
        """Return a missing selector, but only if it is required or all of them are missing."""
        expected = [each for each in expected_elements(self._source, purpose) if each.selectors]
        is_on_page = partial(self._reader.matches, page)
        unmet = [each for each in expected if not any(map(is_on_page, each.selectors))]
        decisive = (each for each in unmet if each.is_required or len(unmet) == len(expected))
        return next((each.selectors[0] for each in decisive), None)

    def _render(self, shell: Page, hop: Hop, purpose: Purpose) -> Page | Hop | Failed:
        try:
            browser = self._started()
        except BylgjaError as error:
            return Failed(shell.url, "browser", str(error), host_given_up=True)
        task = self._task(shell, hop, purpose)
        rendered = browser.render(task)
        if isinstance(rendered, Failure) and rendered.kind == "browser" and rendered.is_transient:
            rendered = browser.render(task)  # a crash takes the other open pages with it
        if isinstance(rendered, Failure):
            return Failed(shell.url, rendered.kind, rendered.cause, rendered.status)
        if isinstance(rendered, Hop):
            return rendered
        if why := rendered.unfinished:
            self._client.warn(f"the list at {shell.url} was not read to its end: {why}")
        return Page(
            rendered.url,
            rendered.body,
            "text/html; charset=utf-8",
            next_link=shell.next_link,
            is_public=shell.is_public,
            is_rendered=True,
            is_unfinished=rendered.unfinished is not None,
        )

    def _task(self, shell: Page, hop: Hop, purpose: Purpose) -> RenderTask:
        source, listing = self._source, self._source.listing
        # Scripts on a page that may not see the secrets must not get them either.
        session = hop.session if self._client.hosts.shares_login(shell.url) else None
        cookies = self._client.credentials.script_cookies_for(shell.url, session)
        jar = self._client.credentials.jar_for(shell.url, session)
        can_expand = listing and (listing.scroll or listing.load_more_selector)
        return RenderTask(
            shell=shell,
            session=session,
            options=source.request,
            user_agent=self._client.credentials.user_agent,
            cookies=cookies,
            store_cookies=partial(jar.store_from_script, shell.url, cookies),
            expected=expected_elements(source, purpose),
            expands=listing if can_expand and purpose == "listing" else None,
            max_expansions=max((o.pagination.max_pages for o in source.origins), default=1),
        )

    def _started(self) -> "Browser":
        with self._lock:
            self._client.deadlines.raise_if_stopped()
            if self._browser is None:
                program = find_chromium(self._workspace)
                self._before_browser()
                from bylgja.fetch.browser.chromium import Browser
                from bylgja.fetch.browser.traffic import Assets

                assets = Assets(self._source.request, self._client, self._threads)
                self._browser = Browser(program, _environment(self._workspace), assets)
            return self._browser


def find_chromium(workspace: Workspace) -> str:
    """Return the path of Chromium. Raise BylgjaError if it or Playwright is missing."""
    if find_spec("playwright") is None:
        raise MissingExtraError("browser", "Rendering a page")
    path = f"{workspace.setting('PATH') or _USUAL_PATH}:{_USUAL_PATH}"
    if named := workspace.setting("BYLGJA_BROWSER"):
        found = shutil.which(workspace.home / named if "/" in named else named, path=path)
        if not found:
            raise BylgjaError(f"BYLGJA_BROWSER is {named!r}, which is no program; name Chromium")
        return str(found)
    for name in _NAMES:
        if found := shutil.which(name, path=path):
            return found
    raise BylgjaError(
        "Rendering a page needs Chromium, and there is none on PATH. Install it "
        "(apt install chromium), or set BYLGJA_BROWSER to its path"
    )


def _environment(workspace: Workspace) -> dict[str, str]:
    """Return the variables that Chromium needs, and none of the workspace's secrets."""
    variables = {name: value for name in _PASSED_ON if (value := workspace.setting(name))}
    return {"PATH": _USUAL_PATH, **variables}


def _is_html(page: Page) -> bool:
    """Whether to render it. A browser would wrap JSON or XML in a viewer's markup."""
    start = page.body[:1024].removeprefix(b"\xef\xbb\xbf").lstrip()
    if not start or start.startswith((b"{", b"[")):
        return False
    return "html" in page.content_type.lower() or (not page.content_type and start[:1] == b"<")
