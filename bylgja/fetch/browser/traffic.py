"""Answers every request that a page in the browser makes, through our own transport."""

import asyncio
import re
import time
from collections import defaultdict, deque
from collections.abc import Collection, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from playwright import async_api

from bylgja.config.source import RequestOptions
from bylgja.fetch.browser.task import RenderTask
from bylgja.fetch.client import Client, back_off_seconds
from bylgja.fetch.credentials import TRANSPORT_HEADERS, as_header
from bylgja.fetch.deadlines import StoppedError
from bylgja.fetch.failures import Failure, failure_for_status
from bylgja.fetch.hosts import parse_address, without_credentials
from bylgja.fetch.redirects import Hop, next_hop
from bylgja.fetch.response import HttpResponse
from bylgja.model.fetching import Failed, Page, Refused
from bylgja.model.urls import host_of, is_web, origin_of, resolve, without_fragment

_LOADED = ("script", "stylesheet", "xhr", "fetch")
_CACHED = ("script", "stylesheet")
_CACHE_BYTES = 30_000_000
_NOT_SENT = TRANSPORT_HEADERS | {"Host", "Connection", "User-Agent"}
_NOT_PASSED_BACK = ("content-encoding", "content-length", "transfer-encoding", "connection")
_DECLARES_CHARSET = re.compile(rb"<meta[^>]{0,200}charset|^<\?xml[^>]*encoding", re.IGNORECASE)

_Loaded = HttpResponse | Failure | Refused


class BrowserResponse(NamedTuple):
    """A response as the browser gets it."""

    status: int
    headers: Mapping[str, str]
    body: bytes


class Assets:
    """Loads the scripts, styles and data that the pages of one run request. Thread-safe."""

    def __init__(self, options: RequestOptions, client: Client, threads: Executor) -> None:
        self._threads = threads  # loading blocks, so it must not run on the browser's thread
        self.needless: set[str] = set()  # URLs that failed, though their page rendered well
        self._retries = options.retries
        self.client = client
        self._cache: dict[tuple[str, bool], tuple[str, HttpResponse]] = {}
        self._cached_bytes = 0

    async def wait_turn(self, url: str) -> Failed | None:
        return await asyncio.wrap_future(self._threads.submit(self.client.wait_turn, url))

    async def load(self, hop: Hop, page_url: str, may_cache: bool) -> tuple[str, _Loaded]:
        """Fetch an asset, with retries if it is the site's own. Raises StoppedError.

        Return the URL after redirects, and what it gave.
        """
        return await asyncio.wrap_future(self._threads.submit(self._load, hop, page_url, may_cache))

    def _load(self, hop: Hop, page_url: str, may_cache: bool) -> tuple[str, _Loaded]:
        key = (hop.url, hop.from_public)
        if may_cache and key in self._cache:
            return self._cache[key]
        url, result = self._follow(hop)
        retries = self._retries if self.is_of_site(hop.url, page_url) else 0
        for attempt in range(1, retries + 1):
            failure = _failure_in(result)
            if not (failure and failure.is_transient and hop.is_wanted()):
                break
            self.client.deadlines.sleep(back_off_seconds(attempt))
            if self.client.wait_turn(hop.url):
                break
            url, result = self._follow(hop)
        has_room = may_cache and self._cached_bytes < _CACHE_BYTES
        if has_room and isinstance(result, HttpResponse) and result.status == 200:
            self._cache[key] = url, result
            self._cached_bytes += len(result.body)
        return url, result

    def is_of_site(self, url: str, page_url: str) -> bool:
        """Whether the URL belongs to the page's site, as `api.` does beside `www.`."""
        host = host_of(page_url)
        ending = "" if parse_address(host) else "." + host.removeprefix("www.")
        return self.client.hosts.allows(url) or (bool(ending) and host_of(url).endswith(ending))

    def _follow(self, hop: Hop) -> tuple[str, _Loaded]:
        while hop.is_wanted():
            hop = self._trim_referrer(hop)
            response = self.client.send(hop)
            if isinstance(response, Failure) and response.is_stale:
                response = self.client.send(hop)
            if not isinstance(response, HttpResponse):
                return hop.url, response
            redirect = next_hop(hop, response, self.client.hosts)
            if not isinstance(redirect, Hop):
                return hop.url, redirect or response
            hop = redirect
        return hop.url, Failure("stopped", "the page was closed first")

    def _trim_referrer(self, hop: Hop) -> Hop:
        """Send other hosts only the page's origin, because its URL may hold a secret."""
        referrer = hop.headers.get("Referer", "")
        if "://" not in referrer or self.client.hosts.trusts(hop.url):
            return hop
        return replace(hop, headers={**hop.headers, "Referer": origin_of(referrer) + "/"})


def _failure_in(result: _Loaded) -> Failure | None:
    """Return the failure, if any. 400 and 404 do not count: many APIs end a list that way."""
    if isinstance(result, Refused):
        return Failure("browser", result.message)
    if isinstance(result, Failure):
        return result
    failure = failure_for_status(result.status)
    return None if failure.kind == "http_error" else failure


class Traffic:
    """The requests of one page."""

    def __init__(self, task: RenderTask, assets: Assets) -> None:
        self.in_flight: dict[async_api.Route, float] = {}  # with the time that each started
        self.is_open = True
        self.navigation: Hop | None = None  # where the page tried to go
        self._failures: dict[str, Failure] = {}
        self._last_at = time.monotonic()
        self._shell = task.shell
        self._task = task
        self._assets = assets
        self._has_served_shell = False
        self._redirected: defaultdict[str, deque[BrowserResponse]] = defaultdict(deque)
        # Cleared while the page waits for its next click, so that it does not poll the site.
        self.may_load = asyncio.Event()
        self.may_load.set()

    @property
    def failure(self) -> Failure | None:
        """The first failure to load one of the site's own scripts or data."""
        return self.failure_besides(())

    @property
    def failures(self) -> list[Failure]:
        return list(self._failures.values())

    def failure_besides(self, known: Collection[Failure]) -> Failure | None:
        """Return the first failure that is not one of these earlier `failures`."""
        needed = (each for url, each in self._failures.items() if url not in self._assets.needless)
        return next((each for each in needed if not any(each is one for one in known)), None)

    def take_redirected(self, url: str) -> BrowserResponse | None:
        """Return the answer that is waiting at the end of a redirect, if there is one."""
        waiting = self._redirected.get(url)
        return waiting.popleft() if waiting else None

    def ignore_failures(self) -> None:
        """Ignore the URLs that have failed so far, on later pages too: this one did without."""
        self._assets.needless.update(self._failures)

    @property
    def quiet_seconds(self) -> float:
        return 0 if self.in_flight else time.monotonic() - self._last_at

    @property
    def oldest_seconds(self) -> float:
        now = time.monotonic()
        return now - min(self.in_flight.values(), default=now)

    def mark_active(self) -> None:
        self._last_at = time.monotonic()

    def discount(self, seconds: float) -> None:
        """Take these seconds off `quiet_seconds`."""
        self._last_at = min(self._last_at + seconds, time.monotonic())

    async def handle(self, route: async_api.Route, tab: async_api.Page) -> None:
        request = route.request
        is_loaded = _is_loaded(request)
        self.in_flight[route] = time.monotonic()
        try:
            with suppress(async_api.Error, StoppedError):  # the page may close at any moment
                if request.is_navigation_request() and request.frame == tab.main_frame:
                    await self._navigate(route)
                elif is_loaded:
                    await self._load(route)
                else:
                    await route.abort()
        finally:
            self.in_flight.pop(route, None)
            if is_loaded:
                self.mark_active()

    async def _navigate(self, route: async_api.Route) -> None:
        if not self._has_served_shell:
            self._has_served_shell = True
            content_type = _content_type(self._shell, self._task.options.encoding)
            await route.fulfill(body=self._shell.body, content_type=content_type)
            return
        if hop := await self._hop_for(route.request):
            self.navigation = replace(hop, role="page")
        await route.abort("aborted")  # any other reason would replace the current page

    async def _load(self, route: async_api.Route) -> None:
        request, assets = route.request, self._assets
        await self.may_load.wait()
        hop = await self._hop_for(request)
        if hop is None or not self.is_open:
            await route.abort()
            return
        hop = replace(hop, is_wanted=lambda: self.is_open)
        url, result = await assets.load(hop, self._shell.url, request.resource_type in _CACHED)
        self._failures.pop(hop.url, None)  # the page may have tried again by itself
        failure = None if request.resource_type == "stylesheet" else _failure_in(result)
        if failure and assets.is_of_site(hop.url, self._shell.url):
            cause = f"the page could not load {hop.url.partition('?')[0]}: {failure.cause}"
            self._failures[hop.url] = replace(failure, cause=cause)
        if not isinstance(result, HttpResponse):
            await route.abort()
        elif (url := without_fragment(url)) == without_fragment(hop.url):
            await route.fulfill(status=result.status, headers=_headers(result), body=result.body)
        else:
            # The browser must learn the final URL, since a module's imports start from there.
            self._redirected[url].append(
                BrowserResponse(result.status, _headers(result), result.body)
            )
            await route.fulfill(status=303, headers={"location": url})

    async def _hop_for(self, request: async_api.Request) -> Hop | None:
        url = resolve(request.url)
        if url is None or not is_web(url):
            return None
        headers = {
            name.title(): as_header(value)
            for name, value in (await request.all_headers()).items()
            if name.title() not in _NOT_SENT and not name.startswith((":", "sec-ch-"))
        }
        return Hop(
            without_credentials(url),
            "asset",
            self._task.session,
            self._shell.is_public,
            request.method,
            headers,
            request.post_data_buffer,
        )


def _is_loaded(request: async_api.Request) -> bool:
    """Whether the request is for a script, a style or data.

    A preload of data has no type, and a later `fetch` of its URL shares its fate. Icons and
    prefetched pages have no type either.
    """
    if request.resource_type != "other":
        return request.resource_type in _LOADED
    headers = request.headers
    return "sec-purpose" not in headers and not headers.get("accept", "").startswith("image/")


def _headers(response: HttpResponse) -> dict[str, str]:
    return {
        name: ("\n" if name == "set-cookie" else ", ").join(response.headers.getlist(name))
        for name in map(str.lower, response.headers)
        if name not in _NOT_PASSED_BACK
    }


def _content_type(shell: Page, encoding: str | None) -> str:
    """Add the charset that a static run would use: the config's, the declared one, or UTF-8."""
    declared = shell.content_type or "text/html"
    is_declared = "charset" in declared.lower() or _DECLARES_CHARSET.search(shell.body[:4096])
    if not encoding and not is_declared:
        with suppress(UnicodeDecodeError):
            shell.body.decode()
            encoding = "utf-8"
    return f"{declared.partition(';')[0]}; charset={encoding}" if encoding else declared
