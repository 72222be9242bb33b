"""Renders one page: does steps on it, waits for its content, and expands endless lists."""

import asyncio
import time
from contextlib import suppress

from playwright import async_api

from bylgja.config.source import Listing
from bylgja.fetch.browser.dom import Dom, PageState
from bylgja.fetch.browser.task import ExpectedElement, Rendered, RenderTask
from bylgja.fetch.browser.traffic import Assets, Traffic
from bylgja.fetch.browser.window import Window
from bylgja.fetch.deadlines import TICK_SECONDS
from bylgja.fetch.failures import Failure
from bylgja.fetch.redirects import Hop
from bylgja.model.clock import format_duration
from bylgja.model.fetching import BrowserStep
from bylgja.model.text import shorten
from bylgja.model.urls import is_web, origin_of

_QUIET_SECONDS = 0.5
_EMPTY_PAGE_QUIET_SECONDS = 2.0  # a timer may still add content to an empty page
_EXPAND_QUIET_SECONDS = 1.5
_GRACE_SECONDS = 3.0  # the content may be a placeholder for a request that is still in flight
_SLOW_ANSWER_SECONDS = 0.2
_SPARE_SECONDS = 3.0  # past a step's own time limit, so that it can say what it waited for


class Tab:
    """One page in a window. Its actions return a Hop if the page navigates before they are done."""

    def __init__(self, task: RenderTask, assets: Assets, window: Window) -> None:
        self.task = task
        self._assets = assets
        self._page = window.page
        self._dom = Dom(window.page, task.read)
        self._traffic = window.traffic = Traffic(task, assets)
        self._deadline = time.monotonic() + task.options.timeout_seconds
        self._half_time = task.options.timeout_seconds / 2
        self._is_loaded = False
        self._has_rested = False

    def is_late(self) -> bool:
        return time.monotonic() > self._deadline

    def timeout_failure(self) -> Failure:
        limit = format_duration(self.task.options.timeout_seconds)
        cause = f"the page was still busy in the browser after {limit} (request.timeout)"
        return self._traffic.failure or Failure("timeout", cause)

    async def resume(self) -> None:
        """Start the clock for an action, and load the page if this is the first."""
        self._deadline = time.monotonic() + self.task.options.timeout_seconds
        self._traffic.may_load.set()
        if not self._is_loaded:
            self._is_loaded = True
            await self._set_cookies()
            await self._page.goto(self.task.shell.url, wait_until="commit", timeout=0)

    async def read(self) -> Rendered | Hop | Failure:
        """Wait for the page's content and return it. Its requests then wait for `resume`."""
        task, traffic = self.task, self._traffic
        state = await self._settle()
        if task.next_selector:
            await self._wait_for_next(task.next_selector)
        if navigation := await self._navigation():
            return navigation
        # Pages request things that they do not need, such as a visitor's account (401).
        failure = None if state.has_all else traffic.failure
        if failure and (state.lacks_essentials or failure.kind != "blocked"):
            return failure
        traffic.ignore_failures()
        unfinished = await self._expand(task.expands) if task.expands else None
        self._restart_clock()
        await self._store_cookies()
        traffic.may_load.clear()
        return await self._snapshot(unfinished)

    async def perform(self, step: BrowserStep) -> Hop | Failure | None:
        """Do a step, and wait until the page has reacted to it."""
        return await self._perform(step, must_change=False)

    async def turn_page(self, selector: str) -> Hop | Failure | None:
        """Click Next, and wait for other items. If none come, the page stays as it is."""
        return await self._perform(BrowserStep("click", selector), must_change=True)

    def close(self) -> None:
        self._traffic.is_open = False
        self._traffic.may_load.set()

    async def _perform(self, step: BrowserStep, must_change: bool) -> Hop | Failure | None:
        traffic = self._traffic
        if not self._has_rested:  # A button may be there before the script that makes it work.
            await self._rest()
        target = await self._find(step)
        if not isinstance(target, str) and step.action != "wait":
            if given_up := await self._wait_turn():
                return given_up
            target = await self._find(step)  # The page may have replaced it meanwhile.
        if navigation := await self._navigation():
            return navigation
        if isinstance(target, str):
            missing = Failure("step", shorten(target, 300))
            return None if step.optional else traffic.failure or missing
        if step.action == "wait":
            return None
        before, known = await self._inspect(), traffic.failures
        traffic.in_flight.clear()  # a request that is still open now is a long poll
        if failure := await self._do(step, target):
            return failure
        self._restart_clock()
        state = await self._rest(before, must_change)
        if traffic.navigation or _has_new_content(state, before):
            return None
        # The page may still show its earlier items, which must not pass for the step's result.
        if traffic.oldest_seconds > self._half_time:
            return Failure("timeout", "its answer did not come in time (request.timeout)")
        return traffic.failure_besides(known)

    async def _do(self, step: BrowserStep, target: async_api.ElementHandle) -> Failure | None:
        value = step.value or ""
        if self.task.withheld.mask(value) != value:
            origin = origin_of(self.task.shell.url)
            return Failure("step", f"its value is a secret, which {origin} may not see")
        if step.action == "click":
            await self._dom.click(target)
            return None
        try:
            if step.action == "select":
                await target.select_option(value, force=True)
            else:
                await target.fill(value, force=True)
                for event in ("keyup", "change"):  # older scripts listen only to these
                    await target.dispatch_event(event)
        except async_api.Error as error:
            if self._page.is_closed():
                raise
            return Failure("step", shorten(error.message.splitlines()[0].rpartition(": ")[2], 200))
        return None

    async def _find(self, step: BrowserStep) -> async_api.ElementHandle | str:
        """Wait for the step's element. Return the reason if it does not come."""
        traffic, limit = self._traffic, self.task.options.timeout_seconds
        end = time.monotonic() + (self._at_most(2 * _GRACE_SECONDS) if step.optional else limit)
        self._deadline = end + _SPARE_SECONDS
        while isinstance(target := await self._dom.target(step), str):
            is_quiet = traffic.quiet_seconds > self._at_most(_EMPTY_PAGE_QUIET_SECONDS)
            is_hopeless = is_quiet and (step.optional or traffic.failure)
            if is_hopeless or traffic.navigation or time.monotonic() > end:
                break
            await self._inspect()
        self._deadline = time.monotonic() + limit
        return target

    async def _rest(self, start: PageState | None = None, must_change: bool = False) -> PageState:
        """Wait until the page has loaded or, given its state at the `start`, has reacted."""
        traffic, began, before = self._traffic, time.monotonic(), None
        while True:
            state = await self._inspect()
            if not state.is_parsed:
                began = time.monotonic()
                traffic.mark_active()
            is_new = start is None or _has_new_content(state, start)
            needed = _EMPTY_PAGE_QUIET_SECONDS if must_change and not is_new else _QUIET_SECONDS
            is_quiet = state == before and traffic.quiet_seconds > self._at_most(needed)
            # A page that polls is never quiet.
            is_overdue = time.monotonic() - began > self._at_most(_GRACE_SECONDS)
            is_polling = is_overdue and (is_new or (not traffic.in_flight and not must_change))
            if traffic.navigation or is_quiet or is_polling or self._is_nearly_late():
                self._has_rested = True
                return state
            before = state

    async def _wait_for_next(self, selector: str) -> None:
        """A Next that is missing or disabled ends the listing, so give it time to come back."""
        traffic, end = self._traffic, time.monotonic() + self._at_most(_GRACE_SECONDS)
        quiet_seconds = _EXPAND_QUIET_SECONDS if self._has_rested else _QUIET_SECONDS
        while not (traffic.navigation or self._is_nearly_late() or time.monotonic() > end):
            if traffic.quiet_seconds > quiet_seconds or await self._dom.leads_on(selector):
                return
            await self._inspect()

    async def _inspect(self) -> PageState:
        """Return the page's state. If the browser was slow to answer, that time was not quiet."""
        began = time.monotonic()
        state = await self._dom.inspect(self.task.expected)
        self._traffic.discount(max(0, time.monotonic() - began - _SLOW_ANSWER_SECONDS))
        return state

    async def _navigation(self) -> Hop | None:
        if self._traffic.navigation:
            await self._store_cookies()
        return self._traffic.navigation

    async def _wait_turn(self) -> Failure | None:
        self._deadline = float("inf")  # waiting for a turn does not count as rendering
        given_up = await self._assets.wait_turn(self.task.shell.url)
        self._restart_clock()
        return Failure(given_up.kind, given_up.message) if given_up else None

    async def _set_cookies(self) -> None:
        url = origin_of(self.task.shell.url)
        for name, value in self.task.cookies.items():
            with suppress(async_api.Error):  # one that Chromium finds malformed is still sent
                await self._page.context.add_cookies([{"name": name, "value": value, "url": url}])

    def _restart_clock(self) -> None:
        self._deadline = time.monotonic() + self.task.options.timeout_seconds
        self._traffic.mark_active()

    async def _settle(self) -> PageState:
        """Wait for the expected elements or a quiet network, and return the page's last state."""
        traffic, before, met_at = self._traffic, None, None
        while True:
            was_busy = bool(traffic.in_flight)
            state = await self._inspect()
            if not (self._has_rested or (before and before.is_parsed)):
                traffic.mark_active()  # quiet counts from when the page's scripts have run
            if state.has_all:
                met_at = met_at or time.monotonic()
                is_still = state == before and not was_busy and not traffic.in_flight
                is_done = is_still or time.monotonic() - met_at > self._at_most(_GRACE_SECONDS)
            elif state.lacks_essentials:
                is_done = traffic.quiet_seconds > self._at_most(_EMPTY_PAGE_QUIET_SECONDS)
            else:  # a page that polls is never quiet, and may simply lack some of the fields
                is_done = traffic.quiet_seconds > _QUIET_SECONDS or self._is_nearly_late()
            if traffic.navigation or (state.is_parsed and is_done):
                return state
            before = state

    def _at_most(self, seconds: float) -> float:
        return min(seconds, self._half_time)

    def _is_nearly_late(self) -> bool:
        return self._deadline - time.monotonic() < self._half_time / 2

    def _has_waited_enough(self) -> bool:
        """Whether to stop waiting for the list to grow."""
        is_quiet = self._traffic.quiet_seconds > self._at_most(_EXPAND_QUIET_SECONDS)
        return is_quiet or self._traffic.navigation is not None or self._is_nearly_late()

    async def _expand(self, listing: Listing) -> str | None:
        """Scroll and click until the list stops growing. Return the reason if it ends early."""
        items = listing.item_selector or listing.link_selector or "*"
        self._traffic.in_flight.clear()  # a request that is still open now is a long poll
        for _ in range(self.task.max_expansions):
            selector = listing.load_more_selector
            button = await self._button(selector) if selector else None
            if not button and not listing.scroll:
                return self._reason_for_early_end()
            if given_up := await self._wait_turn():
                return given_up.cause
            before = await self._size(items)
            await self._dom.scroll_to_last(items)
            if button:
                await button.evaluate("button => button.click()")
            if not await self._grows(items, before):
                return self._reason_for_early_end()
        return "it was still growing at pagination.max_pages"

    async def _button(self, selector: str) -> async_api.ElementHandle | None:
        """Wait for the button, which is often hidden or disabled just after a batch arrives."""
        self._restart_clock()
        while not self._has_waited_enough():
            for each in await self._page.query_selector_all(
                selector.replace(":contains(", ":has-text(")
            ):
                if await each.is_visible() and await each.is_enabled():
                    return each
            await asyncio.sleep(TICK_SECONDS)
        return None

    async def _size(self, items: str) -> int:
        state = await self._dom.inspect((ExpectedElement((items,)),))
        return state.matches or state.elements

    async def _grows(self, items: str, before: int) -> bool:
        while await self._size(items) <= before:
            if self._has_waited_enough():
                return False
        return True

    def _reason_for_early_end(self) -> str | None:
        if self._traffic.navigation:
            return "it leads to another page; use pagination.next_selector for that"
        if self._traffic.failure:
            return self._traffic.failure.cause
        if self._traffic.oldest_seconds > self._half_time:
            return "its next part did not come in time (request.timeout)"
        return None

    async def _store_cookies(self) -> None:
        cookies = await self._page.context.cookies(origin_of(self.task.shell.url))
        self.task.store_cookies({each["name"]: each["value"] for each in cookies})

    async def _snapshot(self, unfinished: str | None) -> Rendered | Failure:
        max_bytes = self.task.options.max_bytes
        html = await self._dom.html(self.task.next_selector, max_bytes)
        if not is_web(self._page.url):
            return Failure("browser", "a script replaced the page with one that is not on the web")
        if html is None or len(body := html.encode(errors="replace")) > max_bytes:
            cause = f"the built page is over {max_bytes:,} bytes (request.max_bytes)"
            return Failure("too_large", cause)
        return Rendered(self._page.url, body, unfinished)


def _has_new_content(state: PageState, before: PageState) -> bool:
    return state.digest != before.digest and not state.lacks_essentials
