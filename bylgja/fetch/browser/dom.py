"""Looks at the tree of a page in the browser, open shadow roots included. dom.js does the work."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

from playwright import async_api

from bylgja.fetch.browser.task import ExpectedElement
from bylgja.fetch.deadlines import TICK_SECONDS
from bylgja.model.fetching import BrowserStep

_SCRIPT = (files("bylgja.fetch.browser") / "dom.js").read_text(encoding="utf-8")


@dataclass(frozen=True, slots=True)
class PageState:
    is_parsed: bool
    elements: int
    matches: int
    has_all: bool
    lacks_essentials: bool  # all the expected elements are missing, or a required one is
    digest: int  # of the text and links of the expected elements, or else of the page's text


class Dom:
    """`read` is every element that the config reads, on any of its pages."""

    def __init__(self, page: async_api.Page, read: Sequence[ExpectedElement]) -> None:
        self._page = page
        self._queries = [query for element in read for query in _queries_of(element)]

    async def inspect(self, expected: Sequence[ExpectedElement]) -> PageState:
        """Wait for a moment, and then return the page's state."""
        await asyncio.sleep(TICK_SECONDS)
        plain = [{"queries": _queries_of(each), "needs_text": each.needs_text} for each in expected]
        is_parsed, elements, counts, digest = await self._page.evaluate(
            _SCRIPT, ["inspect", plain, self._queries]
        )
        missing = [element for element, count in zip(expected, counts, strict=True) if not count]
        has_all = bool(expected) and not missing
        lacks_essentials = any(e.is_required or len(missing) == len(expected) for e in missing)
        return PageState(is_parsed, elements, sum(counts), has_all, lacks_essentials, digest)

    async def target(self, step: BrowserStep) -> async_api.ElementHandle | str:
        """Return the element on which the step can be done now, or the reason why there is none."""
        parameters = ["target", step.selector, step.action, step.value]
        found = await self._page.evaluate_handle(_SCRIPT, parameters)
        return found.as_element() or str(await found.json_value())

    async def leads_on(self, next_selector: str) -> bool:
        """Whether the selector matches a link, or a button that can be clicked."""
        return bool(await self._page.evaluate(_SCRIPT, ["leadsOn", next_selector]))

    async def click(self, element: async_api.ElementHandle) -> None:
        await self._page.evaluate(_SCRIPT, ["click", element])

    async def scroll_to_last(self, selector: str) -> None:
        await self._page.evaluate(_SCRIPT, ["scroll", selector])

    async def html(self, next_selector: str | None, most_characters: int) -> str | None:
        """Return the page's markup, or None if it is too long."""
        parameters = ["html", self._queries, next_selector, most_characters]
        html: str | None = await self._page.evaluate(_SCRIPT, parameters)
        return html


def _queries_of(element: ExpectedElement) -> list[dict[str, str]]:
    xpaths = [{"xpath": element.xpath}] if element.xpath else []
    first_in = {"first_in": element.first_in} if element.first_in else {}
    return [query | first_in for query in (*({"css": css} for css in element.selectors), *xpaths)]
