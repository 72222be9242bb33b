"""Finds a listing's second page, and the config keys that lead from each page to the next."""

from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass, replace
from itertools import chain, islice

from bylgja.authoring.analysis.elements import elements_in, self_and_ancestors
from bylgja.authoring.analysis.locators import compiled, own_locators
from bylgja.authoring.analysis.pagers import captions, says_next
from bylgja.authoring.analysis.paging import (
    Numbering,
    following_numbers,
    leads_to,
    next_links,
    next_locators,
    next_selector,
    numberings,
)
from bylgja.authoring.new.plans import SitePages, numbering_keys, without_blanks
from bylgja.extract.document import Scope
from bylgja.extract.html.tree import Element
from bylgja.extract.submitting import request_on_click
from bylgja.model.fetching import Request
from bylgja.model.records import Value

_LINKS_TRIED = 3
_NUMBERS_TRIED = 2
_LAST_START = 10_000


@dataclass(frozen=True, slots=True)
class NextPage:
    """A way to what may be the next page."""

    request: Request
    controls: tuple[Element, ...]
    is_link: bool = True  # and not the button of a form


def next_pages(scope: Scope, boxes: Set[Element] = frozenset()) -> Iterator[NextPage]:
    """Yield the likeliest first. A control in one of `boxes` belongs to that item."""

    def outside(found: dict[str, list[Element]]) -> Iterator[NextPage]:
        for url, links in found.items():
            if own := [each for each in links if boxes.isdisjoint(self_and_ancestors(each))]:
                yield NextPage(Request(url, "listing"), tuple(own))

    linked = list(islice(outside(next_links(scope)), _LINKS_TRIED))
    known = {each.request for each in linked}
    numbered = (each for each in outside(following_numbers(scope)) if each.request not in known)
    yield from (*linked[:1], *islice(numbered, _NUMBERS_TRIED), *linked[1:])
    yield from islice(_buttons(scope), 1)


def _buttons(scope: Scope) -> Iterator[NextPage]:
    for control in chain(*(elements_in(scope, tag) for tag in ("a", "button", "input"))):
        may_submit = control.tag != "a" or "__doPostBack" in control.get("href", "")
        if may_submit and any(map(says_next, captions(control))):
            node = scope.box(control).node
            if node is not None and (request := request_on_click(node, scope.document)):
                yield NextPage(request, (control,), is_link=False)


def paged_origins(
    site: SitePages, first: Scope, way: NextPage, second: Scope, has_items: Callable[[str], bool]
) -> list[Value] | None:
    """Return the config's `sources`, or None if no rule leads from `first` to `second`.

    `has_items` says whether the page at a URL shows any item.
    """
    url, target, controls = site.url, way.request.url, list(way.controls)

    def by_selector(css: str | None) -> list[Value] | None:
        return [{"url": url, "pagination": {"next_selector": css}}] if css else None

    if not way.is_link:
        options = (each.css for each in sorted(next_locators(controls[0], first)))
        fitting = (css for css in options if compiled(css).elements(first)[:1] == controls)
        return by_selector(next(fitting, None))
    is_next = target in next_links(first)
    if is_next and (css := next_selector(controls, first, second)):
        return by_selector(css)
    for numbering in numberings(first, target):
        written = replace(numbering, template=site.written(numbering.template))
        if has_items(numbering.url(0)):
            return [_numbered_origin(written, 0)]
        # Many sites have a page-2.html, but no page-1.html.
        place = next((n for n in range(1, _LAST_START) if numbering.url(n) == target), 1)
        return [{"url": url}, _numbered_origin(written, place)]
    others = sorted(each for link in controls for each in next_locators(link, first))
    beside = following_numbers(first).get(target, [])
    selectors = chain(*map(_after_current, beside), (each.css for each in others if is_next))
    leading = [css for css in islice(selectors, 60) if leads_to(css, first) == target]
    onward: list[str | None] = [*next_links(second), *following_numbers(second)] or [None]
    fitting = (css for css in leading if leads_to(css, second) in onward)
    return by_selector(next(chain(fitting, leading), None))


def _after_current(link: Element) -> Iterator[str]:
    """Yield selectors for the number after the current page's, such as `.current + a`."""
    for holder in islice(self_and_ancestors(link), 2):
        current, pager = holder.getprevious(), holder.getparent()
        if current is None or pager is None or not isinstance(current.tag, str):
            continue
        step = "a" if holder is link else f"{holder.tag!s} a"
        states = set(current.get("class", "").split()) - set(holder.get("class", "").split())
        marks = [f".{name}" for name in sorted(states) if name.replace("-", "_").isidentifier()]
        marks += ["[aria-current]"] if current.get("aria-current") else []
        marks += [own_locators(current)[-1].css] if current.tag != holder.tag else []
        yield from (f"{own_locators(pager)[0].css} {mark} + {step}" for mark in marks)


def _numbered_origin(numbering: Numbering, pages_before: int) -> Value:
    keys = numbering_keys(numbering.start + pages_before * numbering.step, numbering.step)
    return without_blanks({"url_template": numbering.template, "pagination": keys})
