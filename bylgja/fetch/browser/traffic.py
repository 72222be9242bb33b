"""Answers every request that a page in the browser makes, through our own transport."""

import asyncio
import re
import time
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, field, replace

from playwright import async_api

from bylgja.fetch.browser.assets import Assets, fault_of
from bylgja.fetch.credentials import TRANSPORT_HEADERS, Jar, as_header
from bylgja.fetch.deadlines import StoppedError
from bylgja.fetch.failures import Fault
from bylgja.fetch.hosts import without_credentials
from bylgja.fetch.redirects import Trip
from bylgja.fetch.transport import Answer
from bylgja.model.fetching import Page
from bylgja.model.urls import is_web, resolve

_LOADED = ("script", "stylesheet", "xhr", "fetch")
_CACHED = ("script", "stylesheet")
_NOT_SENT = TRANSPORT_HEADERS | {"Host", "Connection", "User-Agent"}
_NOT_PASSED_BACK = ("content-encoding", "content-length", "transfer-encoding", "connection")
_DECLARES_CHARSET = re.compile(rb"<meta[^>]{0,200}charset|^<\?xml[^>]*encoding", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Loader:
    """Loading blocks, so it is done off the browser's thread."""

    assets: Assets
    threads: Executor
    needless: set[str] = field(default_factory=set)  # URLs that failed and were not missed


class Traffic:
    """The requests of one page."""

    def __init__(
        self, shell: Page, session: Jar | None, encoding: str | None, loader: Loader
    ) -> None:
        self.in_flight: dict[async_api.Route, float] = {}  # and since when
        self.is_open = True
        self.departure: Trip | None = None  # where the page tried to go
        self._faults: dict[str, Fault] = {}
        self._last_at = time.monotonic()
        self._shell = shell
        self._session = session
        self._encoding = encoding
        self._loader = loader
        self._has_served_shell = False

    @property
    def fault(self) -> Fault | None:
        """Why the site did not give the page a script or its data."""
        faults = (fault for url, fault in self._faults.items() if url not in self._loader.needless)
        return next(faults, None)

    def excuse(self) -> None:
        """The page was built without what has failed so far, so others can be too."""
        self._loader.needless.update(self._faults)

    @property
    def quiet_seconds(self) -> float:
        return 0 if self.in_flight else time.monotonic() - self._last_at

    @property
    def oldest_seconds(self) -> float:
        now = time.monotonic()
        return now - min(self.in_flight.values(), default=now)

    def stir(self) -> None:
        self._last_at = time.monotonic()

    async def answer(self, route: async_api.Route, tab: async_api.Page) -> None:
        request = route.request
        self.in_flight[route] = time.monotonic()
        try:
            with suppress(async_api.Error, StoppedError):  # the page may close at any moment
                if request.is_navigation_request() and request.frame == tab.main_frame:
                    await self._navigate(route)
                elif request.resource_type in _LOADED:
                    await self._load(route)
                else:
                    await route.abort()
        finally:
            self.in_flight.pop(route, None)
            if request.resource_type in _LOADED:
                self.stir()

    async def _navigate(self, route: async_api.Route) -> None:
        if not self._has_served_shell:
            self._has_served_shell = True
            content_type = _content_type(self._shell, self._encoding)
            await route.fulfill(body=self._shell.body, content_type=content_type)
            return
        if trip := await self._trip(route.request):
            self.departure = replace(trip, errand="page")
        await route.abort("aborted")  # the one reason that leaves the present page in place

    async def _load(self, route: async_api.Route) -> None:
        request, assets = route.request, self._loader.assets
        trip = await self._trip(request)
        if trip is None or not self.is_open:
            await route.abort()
            return
        trip = replace(trip, is_wanted=lambda: self.is_open)
        may_cache = request.resource_type in _CACHED
        result = await asyncio.get_running_loop().run_in_executor(
            self._loader.threads, assets.load, trip, self._shell.url, may_cache
        )
        self._faults.pop(trip.url, None)  # the page may have tried again by itself
        fault = fault_of(result)
        if (
            fault
            and request.resource_type != "stylesheet"
            and assets.is_of_site(trip.url, self._shell.url)
        ):
            address = trip.url.partition("?")[0]
            self._faults[trip.url] = replace(
                fault, cause=f"the page could not load {address}: {fault.cause}"
            )
        if isinstance(result, Answer):
            await route.fulfill(status=result.status, headers=_headers(result), body=result.body)
        else:
            await route.abort()

    async def _trip(self, request: async_api.Request) -> Trip | None:
        url = resolve(request.url)
        if url is None or not is_web(url):
            return None
        headers = {
            name.title(): as_header(value)
            for name, value in (await request.all_headers()).items()
            if name.title() not in _NOT_SENT and not name.startswith((":", "sec-ch-"))
        }
        return Trip(
            without_credentials(url),
            "asset",
            self._session,
            self._shell.is_public,
            request.method,
            headers,
            request.post_data_buffer,
        )


def _headers(answer: Answer) -> dict[str, str]:
    return {
        name: ("\n" if name == "set-cookie" else ", ").join(values)
        for name, values in answer.headers.items()
        if name not in _NOT_PASSED_BACK
    }


def _content_type(shell: Page, encoding: str | None) -> str:
    """Decode as a static run would: by the config, else as declared, else as UTF-8 if it is."""
    declared = shell.content_type or "text/html"
    is_declared = "charset" in declared.lower() or _DECLARES_CHARSET.search(shell.body[:4096])
    if not encoding and not is_declared:
        with suppress(UnicodeDecodeError):
            shell.body.decode()
            encoding = "utf-8"
    return f"{declared.partition(';')[0]}; charset={encoding}" if encoding else declared
