"""Builds the request for a listing's first page, and for the page after each one."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from selectolax.lexbor import LexborNode

from bylgja.config.source import Listing, Origin
from bylgja.config.source.placeholders import names_in
from bylgja.extract.document import Scope
from bylgja.extract.html.tree import Node, attribute_of
from bylgja.extract.html.visible import collapse, visible_text
from bylgja.extract.jsondata import JsonPath, as_text, storable
from bylgja.extract.links import Links, link_text
from bylgja.extract.listing.clicking import next_click, with_steps
from bylgja.extract.listing.controls import NextControls, is_switched_off
from bylgja.extract.selectors import CssSelector
from bylgja.extract.templates import RequestTemplate
from bylgja.model import urls
from bylgja.model.extraction import NextControl, NextMark, Step
from bylgja.model.fetching import Page, Request
from bylgja.model.records import Value


class Pager:
    """Pages through one of a config's `sources`. Raises RuleError."""

    def __init__(self, origin: Origin, listing: Listing, can_click: bool = False) -> None:
        self._can_click = can_click
        more = listing.load_more_selector
        self._load_more = CssSelector(more) if more else None
        self._scrolls = listing.scroll
        self._origin = origin
        self._rules = rules = origin.pagination
        self._next_selector = CssSelector(rules.next_selector) if rules.next_selector else None
        self._next_path = JsonPath(rules.next_path) if rules.next_path else None
        self._cursor_path = JsonPath(rules.cursor_path) if rules.cursor_path else None
        self._follows_links = bool(rules.next_selector or rules.next_path or rules.next_header)
        self._template = RequestTemplate(origin.url, origin.method, origin.json, origin.form)
        self._counts = "n" in (*self._template.names, *names_in([s.value for s in origin.steps]))

    def request(self, number: int = 0, cursor: Value = None) -> Request:
        """Return the request for the page that has `number` pages before it."""
        values = {"n": self._rules.start + number * self._rules.step, "cursor": cursor}
        return with_steps(
            self._template.request(values, trusted=("n",)), self._origin.steps, values
        )

    def after(self, step: Step, page: Page, scope: Scope, links: Links) -> Step | None:
        """Return the next page of the same listing, or None if this page is the last."""
        if self._shows_last_page_text(scope):
            return None
        is_top = step.depth == 0
        is_listing = step.depth == len(self._origin.follow)
        if is_listing and self._follows_links:
            linked = self._linked(step, page, scope, links)
            if click := self._click(step, scope, linked):
                return _next(step, page, click, is_promised=True)
            if linked and not step.request.clicks:
                return _next(step, page, linked, is_promised=True)
            # A next button that a script drives has no link, but `{n}` can still count on.
            buttons = _buttons(self._next_selector, scope) if self._next_selector else []
            if not (buttons and is_top and self._counts):
                return None
        if is_top and self._cursor_path:
            cursor = self._cursor_path.search(scope.data)
            if cursor is None or cursor is False or cursor in ("", [], {}):
                return None
            request = self.request(step.number + 1, storable(cursor))
            return _next(step, page, request, is_promised=True)
        if is_top and self._counts:
            return _next(step, page, self.request(step.number + 1), is_promised=False)
        return None

    def unfollowed_control(
        self, step: Step, following: Step | None, scope: Scope, items: Sequence[Node], links: Links
    ) -> NextControl | None:
        """Return a control that leads to more items, if `following` may not lead to them."""
        # A site that ignores `{n}` answers with its first page again.
        is_untried = following and not following.is_promised and step.number == 0
        is_stuck = following is None or _is_same_page(following.request, step.request)
        if not ((is_stuck or is_untried) and isinstance(scope.node, LexborNode)):
            return None
        if self._shows_last_page_text(scope) or (self._load_more and self._load_more.nodes(scope)):
            return None  # The browser has clicked that button until it gave no more.
        is_listing = step.depth == len(self._origin.follow)
        selector = self._next_selector if is_listing else None
        return NextControls(scope.node, items, step, links).find(
            selector.nodes(scope) if selector else [],
            # A config with no paging at all asks for one page, and gets no warning of a plain link.
            with_links=bool(
                is_untried or (selector and (not following or following.request.clicks))
            ),
            with_load_more=not self._scrolls,
        )

    def next_mark(self, scope: Scope) -> NextMark:
        """Return whether the page has a next link, and whether all that it has are switched off."""
        found = self._next_selector.nodes(scope) if self._next_selector else []
        if not found:
            return "none"
        return "off" if all(map(is_switched_off, found)) else "on"

    def _click(self, step: Step, scope: Scope, linked: Request | None) -> Request | None:
        css, selector = self._rules.next_selector, self._next_selector
        if not (self._can_click and css and selector) or (self._counts and step.depth == 0):
            return None
        has_link = linked is not None and not _is_same_page(linked, step.request)
        return next_click(step, css, selector.nodes(scope), has_link)

    def _linked(self, step: Step, page: Page, scope: Scope, links: Links) -> Request | None:
        if self._next_selector:
            found_urls = [url for url, _ in links.found_by(self._next_selector, scope)]
            # A carousel's Next may match too, with a link such as `#slides`.
            elsewhere = (url for url in found_urls if not _is_same_page(Request(url), step.request))
            if url := next(chain(elsewhere, found_urls), None):
                return Request(url)
        href = link_text(self._next_path.search(scope.data)) if self._next_path else None
        found = links.to_page(href)
        if found is None and self._rules.next_header and page.next_link:
            # A header's link starts from the page's own URL, whatever `<base>` says.
            found = links.to_page(urls.resolve(page.next_link, page.url) or page.next_link)
        if found is None:
            return None
        # An endpoint that is asked by POST is asked so for its later pages too.
        if found.partition("?")[0] == step.request.url.partition("?")[0]:
            return replace(self.request(step.number + 1), url=found, interaction=None)
        return Request(found)

    def _shows_last_page_text(self, scope: Scope) -> bool:
        if not self._rules.last_page_text:
            return False
        shown = as_text(scope.data) if scope.node is None else visible_text(scope.node)
        return collapse(self._rules.last_page_text).casefold() in collapse(shown).casefold()


def led_from(step: Step, page: Page, request: Request) -> Request:
    """Return `request`, marked with whether a public page led to it."""
    return replace(request, from_public=page.is_public or step.request.from_public)


def _next(step: Step, page: Page, request: Request, is_promised: bool) -> Step:
    return replace(
        step, request=led_from(step, page, request), number=step.number + 1, is_promised=is_promised
    )


def _is_same_page(one: Request, other: Request) -> bool:
    is_same_url = urls.without_fragment(one.url) == urls.without_fragment(other.url)
    return is_same_url and one.body == other.body


def _buttons(selector: CssSelector, scope: Scope) -> list[Node]:
    return [
        element
        for element in selector.nodes(scope)
        if attribute_of(element, "disabled") is None
        and "disabled" not in (attribute_of(element, "class") or "")
    ]
