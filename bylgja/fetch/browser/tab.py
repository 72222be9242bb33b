"""Renders one page: waits for the elements that the config reads, and expands endless lists."""

import asyncio
import time
from contextlib import suppress
from dataclasses import asdict, dataclass

from playwright import async_api

from bylgja.config.source import Listing
from bylgja.fetch.browser.task import ExpectedElement, Rendered, RenderTask
from bylgja.fetch.browser.traffic import Assets, Traffic
from bylgja.fetch.deadlines import TICK_SECONDS
from bylgja.fetch.failures import Failure
from bylgja.fetch.redirects import Hop
from bylgja.model.clock import format_duration
from bylgja.model.urls import is_web, origin_of

_CLEAR_SECONDS = 3
_QUIET_SECONDS = 0.5
_EMPTY_PAGE_QUIET_SECONDS = 2.0  # a timer may still add content to an empty page
_EXPAND_QUIET_SECONDS = 1.5
_GRACE_SECONDS = 3.0  # the content may be a placeholder for a request that is still in flight

_INSPECT = """needs => {
  const find = (selector, isXPath) => {
    try {
      if (!isXPath) return [...document.querySelectorAll(selector.split("::")[0])];
      const found = document.evaluate(selector, document, null, 7, null);
      return Array.from({length: found.snapshotLength}, (_, i) => found.snapshotItem(i));
    } catch { return []; }
  };
  const counts = needs.map(need => need.selectors.flatMap(each => find(each, false))
    .concat(need.xpath ? find(need.xpath, true) : [])
    .filter(node => !need.needs_text || node.textContent.trim() || node.children?.length).length);
  return [document.readyState !== "loading", document.querySelectorAll("*").length, counts];
}"""
# Scroll up first, so that a script that observes the end of the list sees it appear again.
_SCROLL = """async selector => {
  const frame = () => new Promise(done => requestAnimationFrame(() => setTimeout(done)));
  let last;
  try { last = [...document.querySelectorAll(selector)].pop(); } catch {}
  const boxes = [document.scrollingElement];
  for (let box = last; box; box = box.parentElement) boxes.push(box);
  for (const top of [0, 1e9]) {
    for (const box of boxes) box?.scrollTo({top, behavior: "instant"});
    await frame();
  }
  last?.scrollIntoView({block: "center", behavior: "instant"});
  document.dispatchEvent(new Event("scroll", {bubbles: true}));
  await frame();
}"""
_HTML = """most => {
  const html = document.documentElement?.outerHTML ?? "";
  return html.length > most ? null : html.toWellFormed?.() ?? html;
}"""


@dataclass(frozen=True, slots=True)
class _PageState:
    is_parsed: bool
    elements: int
    matches: int
    has_all: bool
    lacks_essentials: bool  # all the expected elements are missing, or a required one is


class Window:
    """A page in its own browser context, so that pages rendered together share no cookies.

    Windows are reused, because opening one costs as much CPU as rendering several pages.
    """

    def __init__(self, page: async_api.Page) -> None:
        self.page = page
        self.traffic: Traffic | None = None

    @classmethod
    async def open(cls, browser: async_api.Browser, user_agent: str) -> "Window":
        context = await browser.new_context(
            user_agent=user_agent, service_workers="block", accept_downloads=False
        )
        window = cls(await context.new_page())
        await context.route("**/*", window._handle)
        return window

    async def clear(self) -> bool:
        """Prepare the window for another page, or close it and return False if that fails."""
        self.traffic = None
        context = self.page.context
        with suppress(async_api.Error, TimeoutError):
            async with asyncio.timeout(_CLEAR_SECONDS):
                await self.page.goto("about:blank")
                await context.clear_cookies()
                if len(context.pages) == 1:  # no pop-ups
                    return True
        with suppress(async_api.Error):
            await context.close()
        return False

    async def _handle(self, route: async_api.Route) -> None:
        if self.traffic:
            await self.traffic.handle(route, self.page)
        else:
            with suppress(async_api.Error):
                await route.abort("aborted")


class Tab:
    """The rendering of one page in a window."""

    def __init__(self, task: RenderTask, assets: Assets) -> None:
        self._task = task
        self._assets = assets
        self._traffic = Traffic(task, assets)
        self._deadline = time.monotonic() + task.options.timeout_seconds
        self._half_time = task.options.timeout_seconds / 2

    def is_late(self) -> bool:
        return time.monotonic() > self._deadline

    def timeout_failure(self) -> Failure:
        limit = format_duration(self._task.options.timeout_seconds)
        cause = f"the page was still busy in the browser after {limit} (request.timeout)"
        return self._traffic.failure or Failure("timeout", cause)

    async def visit(self, window: Window) -> Rendered | Hop | Failure:
        page, window.traffic = window.page, self._traffic
        await self._set_cookies(page)
        await page.goto(self._task.shell.url, wait_until="commit", timeout=0)
        state = await self._settle(page)
        if navigation := self._traffic.navigation:
            await self._store_cookies(page)
            return navigation
        # Pages request things that they do not need, such as a visitor's account (401).
        failure = None if state.has_all else self._traffic.failure
        if failure and (state.lacks_essentials or failure.kind != "blocked"):
            return failure
        self._traffic.ignore_failures()
        unfinished = await self._expand(page, self._task.expands) if self._task.expands else None
        self._restart_clock()
        await self._store_cookies(page)
        return await self._read(page, unfinished)

    def close(self) -> None:
        self._traffic.is_open = False

    async def _set_cookies(self, page: async_api.Page) -> None:
        url = origin_of(self._task.shell.url)
        for name, value in self._task.cookies.items():
            with suppress(async_api.Error):  # one that Chromium finds malformed is still sent
                await page.context.add_cookies([{"name": name, "value": value, "url": url}])

    def _restart_clock(self) -> None:
        self._deadline = time.monotonic() + self._task.options.timeout_seconds
        self._traffic.mark_active()

    async def _inspect(
        self, page: async_api.Page, expected: tuple[ExpectedElement, ...]
    ) -> _PageState:
        await asyncio.sleep(TICK_SECONDS)
        plain = [{**asdict(element), "selectors": list(element.selectors)} for element in expected]
        is_parsed, elements, counts = await page.evaluate(_INSPECT, plain)
        missing = [element for element, count in zip(expected, counts, strict=True) if not count]
        has_all = bool(expected) and not missing
        lacks_essentials = any(e.is_required or len(missing) == len(expected) for e in missing)
        return _PageState(is_parsed, elements, sum(counts), has_all, lacks_essentials)

    async def _settle(self, page: async_api.Page) -> _PageState:
        """Wait for the expected elements or a quiet network, and return the page's last state."""
        traffic, before, met_at = self._traffic, None, None
        while True:
            was_busy = bool(traffic.in_flight)
            state = await self._inspect(page, self._task.expected)
            if not (before and before.is_parsed):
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

    async def _expand(self, page: async_api.Page, listing: Listing) -> str | None:
        """Scroll and click until the list stops growing. Return the reason if it ends early."""
        items = listing.item_selector or listing.link_selector or "*"
        self._traffic.in_flight.clear()  # a request that is still open now is a long poll
        for _ in range(self._task.max_expansions):
            selector = listing.load_more_selector
            button = await self._button(page, selector) if selector else None
            if not button and not listing.scroll:
                return self._reason_for_early_end()
            self._deadline = float("inf")  # waiting for a turn does not count as rendering
            if given_up := await self._assets.wait_turn(self._task.shell.url):
                return given_up.message
            self._restart_clock()
            before = await self._size(page, items)
            await page.evaluate(_SCROLL, items)
            if button:
                await button.evaluate("button => button.click()")
            if not await self._grows(page, items, before):
                return self._reason_for_early_end()
        return "it was still growing at pagination.max_pages"

    async def _button(self, page: async_api.Page, selector: str) -> async_api.ElementHandle | None:
        """Wait for the button, which is often hidden or disabled just after a batch arrives."""
        self._restart_clock()
        while not self._has_waited_enough():
            for each in await page.query_selector_all(selector.replace(":contains(", ":has-text(")):
                if await each.is_visible() and await each.is_enabled():
                    return each
            await asyncio.sleep(TICK_SECONDS)
        return None

    async def _size(self, page: async_api.Page, items: str) -> int:
        state = await self._inspect(page, (ExpectedElement((items,)),))
        return state.matches or state.elements

    async def _grows(self, page: async_api.Page, items: str, before: int) -> bool:
        while await self._size(page, items) <= before:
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

    async def _store_cookies(self, page: async_api.Page) -> None:
        cookies = await page.context.cookies(origin_of(self._task.shell.url))
        self._task.store_cookies({each["name"]: each["value"] for each in cookies})

    async def _read(self, page: async_api.Page, unfinished: str | None) -> Rendered | Failure:
        max_bytes = self._task.options.max_bytes
        html = await page.evaluate(_HTML, max_bytes)
        if not is_web(page.url):
            return Failure("browser", "a script replaced the page with one that is not on the web")
        if html is None or len(body := html.encode(errors="replace")) > max_bytes:
            cause = f"the built page is over {max_bytes:,} bytes (request.max_bytes)"
            return Failure("too_large", cause)
        return Rendered(page.url, body, unfinished)
