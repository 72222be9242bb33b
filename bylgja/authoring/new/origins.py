"""A new config's `sources`: how its listing pages on, proved by asking for the second page."""

from collections.abc import Callable
from itertools import islice

from bylgja.authoring import lists, paging
from bylgja.config.source import Listing
from bylgja.extract.document import Scope
from bylgja.model.records import Value
from bylgja.model.urls import without_fragment

_GUESSES_TRIED = 2


def find_origins(
    url: str, scope: Scope, listing: Listing, fetch: Callable[[str], Scope | None]
) -> list[Value]:
    """`url` is as the user wrote it, and `scope` is its page."""
    if "{n}" in url:
        return [{"url_template": url}]
    first = _items(listing, scope)

    def with_new_items(other: str) -> Scope | None:
        second = None if other in first else fetch(other)
        found = _items(listing, second) if second else set()
        return second if 2 * len(found - first) > len(found) else None

    for target, links in islice(paging.next_links(scope).items(), _GUESSES_TRIED):
        second = with_new_items(target)
        if second and (css := paging.next_selector(links, scope, second)):
            return [{"url": url, "pagination": {"next_selector": css}}]
    for numbering in islice(dict.fromkeys(paging.numberings(scope, len(first))), _GUESSES_TRIED):
        if with_new_items(numbering.url(1)) or with_new_items(numbering.url(2)):
            start = fetch(numbering.url(0))
            if start and _items(listing, start):
                return [_counted(numbering, 0)]
            # Many sites have a page-2.html, but no page-1.html.
            return [{"url": url}, _counted(numbering, 1)]
    return [{"url": url}]


def _counted(numbering: paging.Numbering, pages_before: int) -> Value:
    numbers = {"start": numbering.start + pages_before * numbering.step, "step": numbering.step}
    pagination: dict[str, Value] = {key: value for key, value in numbers.items() if value != 1}
    return {
        "url_template": numbering.template,
        **({"pagination": pagination} if pagination else {}),
    }


def _items(listing: Listing, scope: Scope) -> set[str]:
    if scope.element is None:
        return set()
    return {
        without_fragment(box.link or "") or box.summary()
        for box in lists.find_boxes(listing, scope)
    }
