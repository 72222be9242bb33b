"""Builds the request for a listing's first page, and for the page after each one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from hashlib import blake2b
from itertools import chain

from selectolax.lexbor import LexborNode

from bylgja.config.source import Listing, Origin
from bylgja.config.source.dates import RunTimes
from bylgja.extract.document import Scope
from bylgja.extract.html.tree import Node, attribute_of
from bylgja.extract.html.visible import collapse, visible_text
from bylgja.extract.jsondata import JsonPath, as_text, storable
from bylgja.extract.links import Links, link_text
from bylgja.extract.listing.clicking import next_click, with_steps
from bylgja.extract.listing.controls import NextControls, is_switched_off
from bylgja.extract.listing.starts import combinations, dates_of
from bylgja.extract.selectors import CssSelector
from bylgja.extract.submitting import request_on_click
from bylgja.extract.templates import RequestTemplate
from bylgja.model import clock, urls
from bylgja.model.extraction import NextControl, NextMark, RequestInputs, Step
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
        # For each depth, the template of its requests.
        self._templates = [
            RequestTemplate(origin.url, origin.method, origin.json, origin.form),
            *(
                RequestTemplate(
                    level.link_template or "", level.method, level.json, level.form, level.headers
                )
                for level in origin.follow
            ),
        ]
        self._names = [origin.own_placeholders, *(level.placeholders for level in origin.follow)]
        self._trusted = {"n", *origin.meta_names, *origin.dates}

    def first_steps(self, index: int, times: RunTimes) -> Iterator[Step]:
        """Yield the first page of each combination. `index` is the origin's place in `sources`."""
        origin, dates = self._origin, dates_of(self._origin, times)
        for number, values in enumerate(combinations(origin.each, dates)):
            inputs = RequestInputs({**dates, **values})
            meta = {**origin.meta, **values}
            yield Step(index, self.request(inputs), meta=meta, combination=number, inputs=inputs)

    def inputs_of(self, step: Step) -> RequestInputs:
        """A saved page, or one that `preview` was given, has only its URL and `meta` to go by."""
        if step.inputs:
            return step.inputs
        listed = {each.name: step.meta.get(each.name) for each in self._origin.each}
        values = dates_of(self._origin, RunTimes(clock.now())) | listed
        return RequestInputs(values, step.request.url)

    def request(
        self, inputs: RequestInputs, depth: int = 0, number: int = 0, cursor: Value = None
    ) -> Request:
        """Return the request for the page that has `number` pages before it in its listing.

        Raises TemplateError.
        """
        values = {**inputs.values, "n": self._rules.start + number * self._rules.step}
        values["cursor"] = cursor
        template = self._templates[depth]
        if depth == 0:
            request = template.request(values, trusted=self._trusted)
            return with_steps(request, self._origin.steps, values)
        if inputs.template:
            return template.with_url(inputs.template).request(values, inputs.url, self._trusted)
        return template.request_to(inputs.url or "", values)

    def after(self, step: Step, page: Page, scope: Scope, links: Links) -> Step | None:
        """Return the next page of the same listing, or None if this page is the last."""
        if self._shows_last_page_text(scope):
            return None
        names = self._names[step.depth] if step.depth < len(self._names) else ()
        is_listing = step.depth == len(self._origin.follow)
        if is_listing and self._follows_links:
            linked = self._linked(step, page, scope, links)
            if "n" not in names and (pressed := self._pressed(step, page, scope, linked)):
                return pressed
            if linked and not step.request.clicks:
                return _next(step, page, linked, is_promised=True)
            # A next button that a script drives has no link, but `{n}` can still count on.
            buttons = _buttons(self._next_selector, scope) if self._next_selector else []
            if not (buttons and "n" in names):
                return None
        if "cursor" in names and self._cursor_path:
            cursor = self._cursor_path.search(scope.data)
            if cursor is None or cursor is False or cursor in ("", [], {}):
                return None
            return _next(step, page, self._request_after(step, storable(cursor)), is_promised=True)
        if "n" in names:
            return _next(step, page, self._request_after(step), is_promised=False)
        return None

    def _request_after(self, step: Step, cursor: Value = None) -> Request:
        request = self.request(self.inputs_of(step), step.depth, step.number + 1, cursor)
        return replace(request, referrer=step.request.referrer)

    def unfollowed_control(
        self, step: Step, following: Step | None, scope: Scope, items: Sequence[Node], links: Links
    ) -> NextControl | None:
        """Return a control that leads to more items, if `following` may not lead to them."""
        # A site that ignores `{n}` answers with its first page again, as does a form whose button
        # needs a script after all.
        is_doubtful = following and (following.trail or not following.is_promised)
        is_untried = is_doubtful and step.number == 0
        is_stuck = following is None or (
            not following.trail and _is_same_page(following.request, step.request)
        )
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

    def _pressed(self, step: Step, page: Page, scope: Scope, linked: Request | None) -> Step | None:
        """Return the page behind a Next button: by its form, or else by a click in the browser."""
        css, selector = self._rules.next_selector, self._next_selector
        if not (css and selector):
            return None
        has_link = linked is not None and not _is_same_page(linked, _as_linked(step))
        nodes, is_in_browser = selector.nodes(scope), self._can_click and page.is_rendered
        may_submit = not has_link and (step.trail or not is_in_browser)
        if may_submit and (submitted := _submitted(step, page, scope, nodes)):
            return submitted
        click = next_click(step, css, nodes, has_link) if self._can_click else None
        return _next(step, page, click, is_promised=True) if click else None

    def _linked(self, step: Step, page: Page, scope: Scope, links: Links) -> Request | None:
        if self._next_selector:
            found_urls = [url for url, _ in links.found_by(self._next_selector, scope)]
            # A carousel's Next may match too, with a link such as `#slides`.
            here = _as_linked(step)
            elsewhere = (url for url in found_urls if not _is_same_page(Request(url), here))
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
            return replace(self._request_after(step), url=found, interaction=None)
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
    request = led_from(step, page, request)
    if not request.headers and urls.origin_of(request.url) == urls.origin_of(step.request.url):
        request = replace(request, headers=step.request.headers)
    return replace(step, request=request, number=step.number + 1, is_promised=is_promised, trail="")


def _submitted(step: Step, page: Page, scope: Scope, nodes: Sequence[Node]) -> Step | None:
    """Return the page that the first live submit button or postback leads to."""
    live = (node for node in nodes if isinstance(node, LexborNode) and not is_switched_off(node))
    request = next(filter(None, (request_on_click(node, scope.document) for node in live)), None)
    if request is None:
        return None
    # A site that keeps its place in the session is sent the same form for every page.
    before = ascii((step.trail, step.request.url, step.request.body)).encode()
    return replace(
        _next(step, page, request, is_promised=True),
        restart=step.restart or step,
        trail=blake2b(before, digest_size=8).hexdigest(),
    )


def _as_linked(step: Step) -> Request:
    """Return the request as a link to the same page would give it, without a form's state."""
    return replace(step.request, body=None) if step.trail else step.request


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
