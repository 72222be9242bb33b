"""One Chromium for a run, driven from one thread on behalf of all that fetch.

Playwright's driver and Chromium each exit when the pipe from their parent closes, so they do not
outlive even a killed run.
"""

import asyncio
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress

from playwright import async_api

from bylgja.fetch.browser import chromium
from bylgja.fetch.browser.tab import Job, Rendered, Tab
from bylgja.fetch.browser.traffic import Loader
from bylgja.fetch.browser.windows import Window
from bylgja.fetch.deadlines import TICK_SECONDS, StoppedError, Watch
from bylgja.fetch.failures import Fault
from bylgja.fetch.redirects import Trip
from bylgja.model.text import shorten

_START_SECONDS = 60
_CLOSE_SECONDS = 5
_MOST_STARTS = 3


class Browser:
    def __init__(
        self,
        program: str,
        environment: Mapping[str, str],
        loader: Loader,
        watch: Watch,
        warn: Callable[[str], None],
    ) -> None:
        self._program = program
        self._environment = environment
        self._loader = loader
        self._watch = watch
        self._warn = warn
        self._playwright: async_api.Playwright | None = None
        self._start: asyncio.Task[async_api.Browser] | None = None
        self._starts = 0
        self._tasks: set[asyncio.Task[object]] = set()
        self._used: deque[tuple[Window, asyncio.Task[bool]]] = deque()
        self._submitting = threading.Lock()
        self._loop = asyncio.new_event_loop()
        # Calls that were cut short by a closing page report so here, to no purpose.
        self._loop.set_exception_handler(lambda *_: None)
        self._thread = threading.Thread(target=self._loop.run_forever, name="browser", daemon=True)
        self._thread.start()

    def render(self, job: Job) -> Rendered | Trip | Fault:
        """The page as built, or where its script went instead. Raises StoppedError."""
        with self._submitting:
            self._watch.check()
            result = asyncio.run_coroutine_threadsafe(self._render(job), self._loop)
        return result.result()

    def close(self) -> None:
        """The watch must be stopped first."""
        with self._submitting:
            if self._loop.is_closed():
                return
            asyncio.run_coroutine_threadsafe(self._shut_down(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    async def _render(self, job: Job) -> Rendered | Trip | Fault:
        self._keep(asyncio.current_task())
        start = self._started()
        await self._until(start, lambda: False)
        if error := start.exception():
            return Fault("browser", f"{self._program} did not start: {_gist(error)}")
        opening = asyncio.ensure_future(self._window(start.result(), job.user_agent))
        end = time.monotonic() + _START_SECONDS
        await self._until(opening, lambda: time.monotonic() > end)
        if not opening.done() or opening.exception():
            return Fault("browser", "the browser could not open a window", may_pass=opening.done())
        return await self._visit(Tab(job, self._loader), opening.result())

    async def _window(self, browser: async_api.Browser, user_agent: str) -> Window:
        while self._used:
            window, clearing = self._used.popleft()
            if await clearing and not window.page.is_closed():
                return window
        return await Window.open(browser, user_agent)

    async def _visit(self, tab: Tab, window: Window) -> Rendered | Trip | Fault:
        visit = asyncio.ensure_future(tab.visit(window))
        try:
            # From outside, since a page stuck in a script answers no call and obeys no timeout.
            await self._until(visit, tab.is_late)
            if not visit.done():
                return tab.late_fault()
            if error := visit.exception():
                return Fault("browser", f"the browser failed: {_gist(error)}", may_pass=True)
            return visit.result()
        finally:
            visit.cancel()
            tab.close()
            self._used.append((window, asyncio.ensure_future(window.clear())))

    async def _until(self, task: asyncio.Task[object], is_late: Callable[[], bool]) -> None:
        while not (task.done() or is_late() or self._watch.is_stopped):
            await asyncio.wait([task], timeout=TICK_SECONDS)
        if self._watch.is_stopped:
            raise StoppedError

    def _started(self) -> asyncio.Task[async_api.Browser]:
        """Starts the browser for the first page, and again if it has crashed."""
        start = self._start
        has_crashed = (
            start and start.done() and not (start.exception() or start.result().is_connected())
        )
        if start is None or (has_crashed and self._starts < _MOST_STARTS):
            if has_crashed:
                self._warn("the browser crashed, and was started again")
            self._starts += 1
            start = self._start = asyncio.ensure_future(self._launch())
        return start

    async def _launch(self) -> async_api.Browser:
        self._playwright = self._playwright or await async_api.async_playwright().start()
        if os.geteuid() == 0:  # Chromium has no sandbox for root
            return await self._launch_with(self._playwright, sandbox=False)
        try:
            return await self._launch_with(self._playwright, sandbox=True)
        except async_api.Error:
            browser = await self._launch_with(self._playwright, sandbox=False)
            self._warn("the browser runs without its sandbox, which this machine does not allow")
            return browser

    async def _launch_with(
        self, playwright: async_api.Playwright, sandbox: bool
    ) -> async_api.Browser:
        return await playwright.chromium.launch(
            executable_path=self._program,
            args=chromium.FLAGS,
            env=dict(self._environment),
            chromium_sandbox=sandbox,
            timeout=_START_SECONDS * 1000,
            handle_sigint=False,  # the run decides what a signal means
            handle_sigterm=False,
            handle_sighup=False,
        )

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

    def _keep(self, task: asyncio.Task[object] | None) -> None:
        if task:
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)


def _gist(error: BaseException) -> str:
    """Playwright's first line, without the name of the call."""
    line = next(iter(str(error).splitlines()), "no reason given")
    return shorten(line.partition(": ")[2] or line, 200)
