"""Builds one page in the browser: waits for what the config needs, and unfolds endless lists."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass

from playwright import async_api

from bylgja.config.source import Listing, RequestOptions
from bylgja.fetch.browser.task import Need
from bylgja.fetch.browser.traffic import Loader, Traffic
from bylgja.fetch.browser.windows import Window
from bylgja.fetch.credentials import Jar
from bylgja.fetch.deadlines import TICK_SECONDS
from bylgja.fetch.failures import Fault
from bylgja.fetch.redirects import Trip
from bylgja.model.clock import format_duration
from bylgja.model.fetching import Failed, Page
from bylgja.model.urls import is_web, origin_of

_QUIET_SECONDS = 0.5
_PATIENT_SECONDS = 2.0  # while nothing is there, a timer may yet bring it
_UNFOLD_QUIET_SECONDS = 1.5
_GRACE_SECONDS = 3.0  # what is there may be a placeholder for a request still in flight

_LOOK = """needs => {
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
# Up first, so that an observer of the list's end sees it come into view again.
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
class Job:
    shell: Page  # as the server sent it
    session: Jar | None
    options: RequestOptions
    user_agent: str
    cookies: Mapping[str, str]  # those that scripts may read
    keep_cookies: Callable[[Mapping[str, str]], None]  # takes those that scripts have set
    needs: tuple[Need, ...]
    unfolds: Listing | None
    most_unfoldings: int
    wait_turn: Callable[[], Failed | None]


@dataclass(frozen=True, slots=True)
class Rendered:
    url: str
    body: bytes
    unfinished: str | None = None  # why the list was not unfolded to its end


@dataclass(frozen=True, slots=True)
class _Look:
    is_parsed: bool
    elements: int
    matches: int
    has_all: bool
    lacks_much: bool  # nothing is there, or something required is not


class Tab:
    def __init__(self, job: Job, loader: Loader) -> None:
        self._job = job
        self._threads = loader.threads
        self._traffic = Traffic(job.shell, job.session, job.options.encoding, loader)
        self._deadline = time.monotonic() + job.options.timeout_seconds
        self._half_time = job.options.timeout_seconds / 2

    def is_late(self) -> bool:
        return time.monotonic() > self._deadline

    def late_fault(self) -> Fault:
        limit = format_duration(self._job.options.timeout_seconds)
        cause = f"the page was still busy in the browser after {limit} (request.timeout)"
        return self._traffic.fault or Fault("timeout", cause)

    async def visit(self, window: Window) -> Rendered | Trip | Fault:
        page, window.traffic = window.page, self._traffic
        await self._plant_cookies(page)
        await page.goto(self._job.shell.url, wait_until="commit", timeout=0)
        look = await self._settle(page)
        if departure := self._traffic.departure:
            await self._hand_back_cookies(page)
            return departure
        # Pages ask for things that they can do without, such as a visitor's account (401).
        fault = self._traffic.fault
        if fault and (look.lacks_much or (not look.has_all and fault.kind != "blocked")):
            return fault
        self._traffic.excuse()
        unfinished = await self._unfold(page, self._job.unfolds) if self._job.unfolds else None
        self._restart_clock()
        await self._hand_back_cookies(page)
        return await self._read(page, unfinished)

    def close(self) -> None:
        self._traffic.is_open = False

    async def _plant_cookies(self, page: async_api.Page) -> None:
        url = origin_of(self._job.shell.url)
        for name, value in self._job.cookies.items():
            with suppress(async_api.Error):  # one that Chromium finds malformed is still sent
                await page.context.add_cookies([{"name": name, "value": value, "url": url}])

    def _restart_clock(self) -> None:
        self._deadline = time.monotonic() + self._job.options.timeout_seconds
        self._traffic.stir()

    async def _look(self, page: async_api.Page, needs: tuple[Need, ...]) -> _Look:
        await asyncio.sleep(TICK_SECONDS)
        plain = [{**asdict(need), "selectors": list(need.selectors)} for need in needs]
        is_parsed, elements, counts = await page.evaluate(_LOOK, plain)
        missing = [need for need, count in zip(needs, counts, strict=True) if not count]
        lacks_much = any(need.is_required or len(missing) == len(needs) for need in missing)
        return _Look(is_parsed, elements, sum(counts), bool(needs) and not missing, lacks_much)

    async def _settle(self, page: async_api.Page) -> _Look:
        """Wait for the needs or a quiet network, and give the last look."""
        traffic, before, met_at = self._traffic, None, None
        while True:
            was_busy = bool(traffic.in_flight)
            look = await self._look(page, self._job.needs)
            if not (before and before.is_parsed):
                traffic.stir()  # quiet counts from when the page's scripts have run
            if look.has_all:
                met_at = met_at or time.monotonic()
                is_still = look == before and not was_busy and not traffic.in_flight
                is_done = is_still or time.monotonic() - met_at > self._at_most(_GRACE_SECONDS)
            elif look.lacks_much:
                is_done = traffic.quiet_seconds > self._at_most(_PATIENT_SECONDS)
            else:  # a page that polls is never quiet, and may simply lack some of the fields
                is_done = traffic.quiet_seconds > _QUIET_SECONDS or self._is_nearly_late()
            if traffic.departure or (look.is_parsed and is_done):
                return look
            before = look

    def _at_most(self, seconds: float) -> float:
        return min(seconds, self._half_time)

    def _is_nearly_late(self) -> bool:
        return self._deadline - time.monotonic() < self._half_time / 2

    def _is_spent(self) -> bool:
        """Whether it is no use waiting longer for more of a list."""
        is_quiet = self._traffic.quiet_seconds > self._at_most(_UNFOLD_QUIET_SECONDS)
        return is_quiet or self._traffic.departure is not None or self._is_nearly_late()

    async def _unfold(self, page: async_api.Page, listing: Listing) -> str | None:
        """Scroll and click until the list stops growing. Gives the reason if it ends otherwise."""
        items = listing.item_selector or listing.link_selector or "*"
        self._traffic.in_flight.clear()  # what is open even now is a long poll, not the list
        for _ in range(self._job.most_unfoldings):
            selector = listing.load_more_selector
            button = await self._button(page, selector) if selector else None
            if not button and not listing.scroll:
                return self._why_no_more()
            self._deadline = float("inf")  # the pace is no fault of the page
            loop = asyncio.get_running_loop()
            if left := await loop.run_in_executor(self._threads, self._job.wait_turn):
                return left.message
            self._restart_clock()
            before = await self._size(page, items)
            await page.evaluate(_SCROLL, items)
            if button:
                await button.evaluate("button => button.click()")
            if not await self._grows(page, items, before):
                return self._why_no_more()
        return "it was still growing at pagination.max_pages"

    async def _button(self, page: async_api.Page, selector: str) -> async_api.ElementHandle | None:
        """It is often hidden or disabled for a moment after a batch has come."""
        self._restart_clock()
        while not self._is_spent():
            for each in await page.query_selector_all(selector.replace(":contains(", ":has-text(")):
                if await each.is_visible() and await each.is_enabled():
                    return each
            await asyncio.sleep(TICK_SECONDS)
        return None

    async def _size(self, page: async_api.Page, items: str) -> int:
        look = await self._look(page, (Need((items,)),))
        return look.matches or look.elements

    async def _grows(self, page: async_api.Page, items: str, before: int) -> bool:
        while await self._size(page, items) <= before:
            if self._is_spent():
                return False
        return True

    def _why_no_more(self) -> str | None:
        if self._traffic.departure:
            return "it leads to another page; use pagination.next_selector for that"
        if self._traffic.fault:
            return self._traffic.fault.cause
        if self._traffic.oldest_seconds > self._half_time:
            return "its next part did not come in time (request.timeout)"
        return None

    async def _hand_back_cookies(self, page: async_api.Page) -> None:
        cookies = await page.context.cookies(origin_of(self._job.shell.url))
        self._job.keep_cookies({each["name"]: each["value"] for each in cookies})

    async def _read(self, page: async_api.Page, unfinished: str | None) -> Rendered | Fault:
        most = self._job.options.max_bytes
        html = await page.evaluate(_HTML, most)
        if not is_web(page.url):
            return Fault("browser", "a script replaced the page with one that is not on the web")
        if html is None or len(body := html.encode(errors="replace")) > most:
            return Fault("too_large", f"the built page is over {most:,} bytes (request.max_bytes)")
        return Rendered(page.url, body, unfinished)
