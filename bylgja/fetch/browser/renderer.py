"""Decides which pages go through the browser, and keeps a listing's window between its pages."""

import shutil
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

from bylgja.config.source import Source
from bylgja.config.workspace import Workspace
from bylgja.fetch.browser.task import RenderTask, elements_read, expected_elements, is_html
from bylgja.fetch.client import Client
from bylgja.fetch.redirects import Hop, StopAt, unconditional
from bylgja.model.errors import BylgjaError, MissingExtraError
from bylgja.model.fetching import Failed, Interaction, Outcome, Page, PageReader, Purpose
from bylgja.model.secrets import Secrets

if TYPE_CHECKING:
    from bylgja.fetch.browser.chromium import Browser
    from bylgja.fetch.browser.session import BrowserSession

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
        self._read = elements_read(source)
        selectors = dict.fromkeys(origin.pagination.next_selector for origin in source.origins)
        self._next_selector = ", ".join(filter(None, selectors)) or None
        self._held: BrowserSession | None = None  # Listings are read one at a time.

    def get(
        self, hop: Hop, purpose: Purpose, stop_at: StopAt, interaction: Interaction | None = None
    ) -> Outcome:
        """Fetch like `Client.get`, then render the page if the source or the page needs that."""
        wanted = interaction or Interaction()
        if session := self._take_held(hop, wanted):
            outcome = self._use(session, wanted, purpose, stop_at)
            if not session.has_crashed:
                return outcome
        # A page's HTML can be unchanged while the data that its scripts load has changed.
        hop = unconditional(hop) if self._is_on or interaction else hop
        shell = self._client.get(hop, stop_at)
        if not isinstance(shell, Page):
            return shell
        if not is_html(shell):
            cause = "the steps need an HTML page, and this is not one"
            return Failed(shell.url, "step", cause) if interaction and shell.body else shell
        if not (interaction or self._should_render(shell, purpose)):
            return shell
        for _ in range(2):  # a crash takes the other open pages with it
            try:
                session = self._open(hop, shell, purpose)
            except BylgjaError as error:
                return Failed(shell.url, "browser", str(error), host_given_up=True)
            outcome = self._use(session, wanted, purpose, stop_at)
            if not session.has_crashed:
                break
        return outcome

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

    def _open(self, hop: Hop, shell: Page, purpose: Purpose) -> "BrowserSession":
        browser = self._started()
        from bylgja.fetch.browser.session import BrowserSession

        make_task = partial(self._task, purpose=purpose)
        return BrowserSession(browser, self._client, make_task, hop, shell)

    def _use(
        self, session: "BrowserSession", wanted: Interaction, purpose: Purpose, stop_at: StopAt
    ) -> Outcome:
        """Read a page. A listing's window is then held, in case its Next button is clicked."""
        spare: BrowserSession | None = session
        try:
            outcome = session.page_after(wanted, stop_at)
            if session.can_go_on and purpose == "listing" and self._next_selector:
                with self._lock:
                    spare, self._held = self._held, session
            return outcome
        finally:
            if spare:
                spare.close()

    def _take_held(self, hop: Hop, wanted: Interaction) -> "BrowserSession | None":
        with self._lock:
            if not (self._held and self._held.leads_to(hop, wanted)):
                return None
            session, self._held = self._held, None
            return session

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
            read=self._read,
            next_selector=self._next_selector if purpose == "listing" else None,
            withheld=Secrets() if session else source.secrets,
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
