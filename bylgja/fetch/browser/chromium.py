"""Runs one Chromium for a crawl, on one thread that serves all the fetching threads.

Playwright's driver and Chromium each exit when the pipe from their parent closes, so they do not
outlive even a killed run.
"""

import asyncio
import os
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from playwright import async_api

from bylgja.fetch.browser.tab import Tab
from bylgja.fetch.browser.task import RenderTask
from bylgja.fetch.browser.traffic import Assets
from bylgja.fetch.browser.window import Window
from bylgja.fetch.deadlines import TICK_SECONDS, StoppedError
from bylgja.fetch.failures import Failure
from bylgja.model.text import shorten

_T = TypeVar("_T")

_START_SECONDS = 60
_CLOSE_SECONDS = 5
_MAX_STARTS = 3
_FEATURES_OFF = (
    # Chromium uses only the last such list, so this one repeats what Playwright relies on.
    "HttpsUpgrades",
    "HttpsFirstBalancedModeAutoEnable",
    "AvoidUnnecessaryBeforeUnloadCheckSync",
    "DestroyProfileOnBrowserClose",
    "PaintHolding",
    "OptimizationHints",
    "MediaRouter",
    "LensOverlay",
    "ThirdPartyStoragePartitioning",
    "AvoidCorsURLLoaderRestartOnRedirect",
    "NetworkTimeServiceQuerying",
    "AimEnabled",
    "PreconnectToSearch",
    # These start processes for a toolbar that nobody sees, or anew for every page.
    "InitialWebUI",
    "WebUIOmniboxPopup",
    "WebUIOmniboxAimPopup",
    "SpareRendererForSitePerProcess",
    "ProactivelySwapBrowsingInstance",
    "BackForwardCache",
    "RenderDocument",
)

# Chromium gets no network of its own. Its requests are intercepted and sent by our transport, and
# whatever cannot be intercepted (sockets, prefetching, telemetry) fails.
_FLAGS = (
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
    "--blink-settings=imagesEnabled=false",
    f"--disable-features={','.join(_FEATURES_OFF)}",
)


@dataclass(eq=False, slots=True)
class Lease:
    """One caller's use of a window, from its first action until `Browser.release`."""

    task: RenderTask  # the page to show; set another to navigate
    has_state: bool = False  # steps or clicks may have stored something that others must not find
    window: Window | None = None
    tab: Tab | None = None


class Browser:
    def __init__(self, program: str, environment: Mapping[str, str], assets: Assets) -> None:
        self._program = program
        self._environment = environment
        self._assets = assets
        self._deadlines = assets.client.deadlines
        self._warn = assets.client.warn
        self._playwright: async_api.Playwright | None = None
        self._start: asyncio.Task[async_api.Browser] | None = None
        self._starts = 0
        self._tasks: set[asyncio.Task[object]] = set()
        self._used: deque[tuple[Window, asyncio.Task[bool]]] = deque()
        self._submitting = threading.Lock()
        self._loop = asyncio.new_event_loop()
        # Closing a page cancels its pending calls, which would each be logged as an error.
        self._loop.set_exception_handler(lambda *_: None)
        self._thread = threading.Thread(target=self._loop.run_forever, name="browser", daemon=True)
        self._thread.start()

    def act(self, lease: Lease, action: Callable[[Tab], Awaitable[_T]]) -> _T | Failure:
        """Do an action on the lease's page, which is loaded if need be. Raises StoppedError."""
        with self._submitting:
            self._deadlines.raise_if_stopped()
            result = asyncio.run_coroutine_threadsafe(self._act(lease, action), self._loop)
        return result.result()

    def release(self, lease: Lease) -> None:
        with self._submitting:
            if not self._loop.is_closed():
                self._loop.call_soon_threadsafe(self._release, lease)

    def close(self) -> None:
        """Shut Chromium down. Call `Deadlines.stop` first, so that open pages end."""
        with self._submitting:
            if self._loop.is_closed():
                return
            asyncio.run_coroutine_threadsafe(self._shut_down(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    async def _act(self, lease: Lease, action: Callable[[Tab], Awaitable[_T]]) -> _T | Failure:
        if current := asyncio.current_task():
            self._tasks.add(current)
            current.add_done_callback(self._tasks.discard)
        tab = lease.tab if lease.tab and lease.tab.task is lease.task else await self._tab(lease)
        if isinstance(tab, Failure):
            return tab

        async def resume_and_act() -> _T:
            await tab.resume()
            return await action(tab)

        acting = asyncio.ensure_future(resume_and_act())
        try:
            await asyncio.sleep(0)  # lets `resume` start the clock
            # The deadline is kept here, because a page stuck in a script ignores all timeouts.
            await self._until(acting, tab.is_late)
            if not acting.done():
                return tab.timeout_failure()
            if error := acting.exception():
                cause = f"the browser failed: {_summary(error)}"
                return Failure("browser", cause, is_transient=True)
            return acting.result()
        finally:
            acting.cancel()

    async def _tab(self, lease: Lease) -> Tab | Failure:
        """Make a tab for the lease's task, in the window that it has if that can be used again."""
        if lease.tab:
            lease.tab.close()
        start = self._started()
        await self._until(start, lambda: False)
        if error := start.exception():
            return Failure("browser", f"{self._program} did not start: {_summary(error)}")
        opening = asyncio.ensure_future(self._window(start.result(), lease))
        end = time.monotonic() + _START_SECONDS
        await self._until(opening, lambda: time.monotonic() > end)
        if not opening.done() or opening.exception():
            cause = "the browser could not open a window"
            return Failure("browser", cause, is_transient=opening.done())
        lease.window = opening.result()
        lease.tab = Tab(lease.task, self._assets, lease.window)
        return lease.tab

    async def _window(self, browser: async_api.Browser, lease: Lease) -> Window:
        if lease.window and await lease.window.clear():
            return lease.window
        while self._used:
            window, clearing = self._used.popleft()
            if await clearing and not window.page.is_closed():
                return window
        return await Window.open(browser, lease.task.user_agent)

    def _release(self, lease: Lease) -> None:
        if lease.tab:
            lease.tab.close()
        if window := lease.window:
            ending = window.close() if lease.has_state else window.clear()
            self._used.append((window, asyncio.ensure_future(ending)))

    async def _until(self, task: asyncio.Task[object], is_late: Callable[[], bool]) -> None:
        while not (task.done() or is_late() or self._deadlines.is_stopped):
            await asyncio.wait([task], timeout=TICK_SECONDS)
        if self._deadlines.is_stopped:
            raise StoppedError

    def _started(self) -> asyncio.Task[async_api.Browser]:
        """Start the browser for the first page, and again if it has crashed."""
        start = self._start
        has_crashed = (
            start and start.done() and not (start.exception() or start.result().is_connected())
        )
        if start is None or (has_crashed and self._starts < _MAX_STARTS):
            if has_crashed:
                self._warn("the browser crashed, and was started again")
            self._starts += 1
            start = self._start = asyncio.ensure_future(self._launch())
        return start

    async def _launch(self) -> async_api.Browser:
        self._playwright = self._playwright or await async_api.async_playwright().start()
        launch = partial(
            self._playwright.chromium.launch,
            executable_path=self._program,
            args=_FLAGS,
            env=dict(self._environment),
            timeout=_START_SECONDS * 1000,
            handle_sigint=False,  # the run decides what a signal means
            handle_sigterm=False,
            handle_sighup=False,
        )
        if os.geteuid() == 0:  # Chromium has no sandbox for root
            return await launch(chromium_sandbox=False)
        try:
            return await launch(chromium_sandbox=True)
        except async_api.Error:
            browser = await launch(chromium_sandbox=False)
            self._warn("the browser runs without its sandbox, which this machine does not allow")
            return browser

    async def _shut_down(self) -> None:
        if waiting := self._tasks | ({self._start} if self._start else set()):
            await asyncio.wait(waiting, timeout=_CLOSE_SECONDS)
        if self._playwright:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._playwright.stop(), _CLOSE_SECONDS)
        if left := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in left:
                task.cancel()
            await asyncio.wait(left, timeout=1)


def _summary(error: BaseException) -> str:
    """Return the first line of Playwright's error, without the name of the call."""
    line = next(iter(str(error).splitlines()), "no reason given")
    return shorten(line.partition(": ")[2] or line, 200)
