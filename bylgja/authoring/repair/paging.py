"""Finds a listing's second page by the stored records on it, and repairs the keys of paging."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from bylgja.authoring.analysis.elements import (
    classes,
    is_plain,
    previous,
    self_and_ancestors,
    words,
)
from bylgja.authoring.analysis.listings import find_boxes, page_links
from bylgja.authoring.analysis.locators import Locator, compiled, locators, quoted
from bylgja.authoring.analysis.paging import leads_to, next_links, next_selector
from bylgja.authoring.analysis.values import texts
from bylgja.authoring.inputs import SiteClient, StoredRecords, scope_of
from bylgja.authoring.repair.outcomes import Proposal, Unresolved, paging_proposal
from bylgja.authoring.repair.shown import shown_items
from bylgja.config.source import Listing, Source
from bylgja.extract.document import Scope
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import visible_text
from bylgja.extract.listing.totals import TotalReader, guess_total
from bylgja.extract.wordset import word_set
from bylgja.model.extraction import Step, Total
from bylgja.model.fetching import Page

_MOST_TRIED = 3
_LONGEST_COUNT = 120  # characters
_ONWARD_WORDS = word_set("next right forward older")
_OFF_WORDS = word_set("disabled inactive")
_CURRENT_WORDS = word_set("current active selected")


def repair_next(
    source: Source, step: Step, page: Page, stored: StoredRecords, client: SiteClient
) -> Proposal | Unresolved | None:
    """Repair `next_selector`. The next page must list stored records that this one does not."""
    old, first = source.origins[step.origin].pagination.next_selector, scope_of(page, source)
    if not (old and first and first.element is not None):
        return None
    where = f"sources[{step.origin}].pagination.next_selector"
    here = len(shown_items(source, [first], stored)[0].records)
    if here == len(stored.records):
        return None
    origin, *others = source.origins
    is_only_listing = not (others or origin.follow or "{n}" in origin.url)
    followed = leads_to(old, first)

    def is_item(url: str) -> bool:
        """A box with no link is stored under the URL of its listing page."""
        return bool(source.listing and source.listing.has_links) and stored.has(url)

    likely = list(_onward(first, 2, {first.document.url}, is_item))
    # The old selector is believed unless the page offers another link as its next one.
    urls = [followed, *likely] if followed in likely or not likely else [*likely, followed]
    for url in islice(dict.fromkeys(filter(None, urls)), _MOST_TRIED):
        if (second := client.listing_scope(url, page.is_public)) is None:
            continue
        one, two = shown_items(source, [first, second], stored)
        if not two.records.keys() - one.records.keys():
            continue
        seen = {first.document.url, url, second.document.url}
        is_last = len(one.records | two.records) == len(stored.records)
        third = next(_onward(second, 3, seen, is_item), None)
        then = leads_to(old, second)
        if url == followed and (is_last or not third or (then and then not in seen)):
            return None
        if new := _selector(first, url, second, third):
            shown = len(set(two.members.values()))
            if is_only_listing and third:
                late = _numbered(url, third, math.ceil(len(stored.records) / shown))
                new = _ending(new, seen | set(late[:-1]), late[-1], page, client)
            return paging_proposal(source, step, "next_selector", new, len(two.records), shown)
        return Unresolved(where, f"the next page is {url}, but no selector fits. Set it by hand")
    if is_only_listing and not followed and 0 < 1.5 * here < len(stored.records):
        return Unresolved(
            where,
            f"it finds no next page, though only {here} of {len(stored.records)} stored "
            "records are on the first, and no link marked as next leads to more. Set it by hand",
        )
    return None


def repair_total(
    source: Source, step: Step, scopes: Sequence[Scope], stored: StoredRecords
) -> Proposal | None:
    """Repair `total_selector`. The count must be near the stored one, and the same on each page."""
    rules, first, count = source.origins[step.origin].pagination, scopes[0], len(stored.records)

    def total(css: str, scope: Scope) -> Total | str | None:
        return TotalReader(replace(rules, total_selector=css)).read(scope)

    if not rules.total_selector or isinstance(total(rules.total_selector, first), Total):
        return None
    boxes = {box.scope.element for box in find_boxes(source.listing or Listing(), first)}
    options: list[Locator] = []
    for element, text in texts(first).items():
        is_line = len(text) <= _LONGEST_COUNT and element.tag not in ("a", "option", "script")
        found = is_line and guess_total(first.box(element))
        is_near = found and abs(found.count - count) <= count / 4
        if is_near and boxes.isdisjoint(self_and_ancestors(element)):
            own = (each for each in locators(element, first) if not each.is_positional)
            options += (e for e in own if compiled(e.css).elements(first)[:1] == [element])
    for css in (each.css for each in sorted(options)):
        found_totals = [total(css, scope) for scope in scopes]
        if isinstance(found_totals[0], Total) and len(set(found_totals)) == 1:
            return paging_proposal(source, step, "total_selector", css, 1, 1)
    return None


def _onward(
    scope: Scope, number: int, seen: set[str], is_item: Callable[[str], bool]
) -> Iterator[str]:
    """Yield the URLs that may be the page with this number, the likeliest first."""
    links = page_links(scope)
    in_url = re.compile(rf"(?:page|index|\bp|seite)\W?{number}(?!\d)", re.I)
    urls = (
        *next_links(scope),
        *(url for link, url in links.items() if visible_text(link) == str(number)),
        *(url for url in links.values() if in_url.search(url)),
        *(url for link, url in links.items() if not visible_text(link) and any(_icons(link))),
    )
    return (url for url in dict.fromkeys(urls) if url not in seen and not is_item(url))


def _selector(first: Scope, url: str, second: Scope, third: str | None) -> str | None:
    """Return a selector that leads from the first page to the second, and on to the third."""
    links = [link for link, target in page_links(first).items() if target == url]
    marked = next_links(first).get(url)
    usual = next_selector(marked, first, second) if marked else None
    options = sorted(each for link in links for each in _options(link, first))
    for css in (*filter(None, [usual]), *(each.css for each in options)):
        if leads_to(css, first) == url and leads_to(css, second) == third:
            return css
    return None


def _numbered(second: str, third: str, count: int) -> list[str]:
    """Guess the URLs of the last two of `count` pages. With no number in them, return the third."""
    two, three = re.split(r"(\d+)", second), re.split(r"(\d+)", third)
    places = [n for n, (a, b) in enumerate(zip(two, three, strict=False)) if a != b]
    if len(two) != len(three) or len(places) != 1 or not places[0] % 2 or count < 4:
        return [third]
    at = places[0]
    numbers = (int(two[at]) + (int(three[at]) - int(two[at])) * (n - 2) for n in (count - 1, count))
    return ["".join([*two[:at], str(number), *two[at + 1 :]]) for number in numbers]


def _ending(css: str, seen: set[str], url: str, first: Page, client: SiteClient) -> str:
    """Narrow the selector if it leads back from the last page, which is at `url` or soon after."""
    for _ in range(_MOST_TRIED):
        scope = client.listing_scope(url, first.is_public)
        if scope is None or (target := leads_to(css, scope)) is None:
            break
        if target in seen:
            link = compiled(css).elements(scope)[0]
            marks = _classes_saying(_OFF_WORDS, link)
            # Any other page is also the rightful target of some next link.
            marks += [f"[href={quoted(link.get('href', ''))}]"] * (target == first.url)
            for mark in marks:
                if leads_to(f"{css}:not({mark})", scope) is None:
                    return f"{css}:not({mark})"
            break
        seen, url = seen | {url}, target
    return css


def _classes_saying(wanted: frozenset[str], element: Element) -> list[str]:
    """Return a selector for each of the element's classes that has one of these words."""
    names = element.get("class", "").split()
    return [f".{name}" for name in names if is_plain(name) and words(name) & wanted]


def _icons(link: Element) -> Iterator[str]:
    """Yield the classes inside a link that point onward, such as `fa-angle-right`."""
    for inner in link.iterdescendants("*"):
        yield from (n for n in classes(inner) if is_plain(n) and words(n) & _ONWARD_WORDS)


def _options(link: Element, scope: Scope) -> Iterator[Locator]:
    """Yield selectors for a link that has no word for "next": by its icon, or by its place."""
    for name in _icons(link):
        yield Locator(1, f"a:has(.{name})")
        for around in islice(link.iterancestors(), 3):
            yield from (Locator(2, f"{o.css} a:has(.{name})") for o in locators(around, scope)[:1])
    for holder in islice(self_and_ancestors(link), 2):
        if (before := previous(holder)) is None:
            continue
        way = "a" if holder is link else f"{holder.tag!s} a"
        marks = _classes_saying(_CURRENT_WORDS, before)
        marks += ["[aria-current]"] * ("aria-current" in before.attrib)
        marks += [str(before.tag)] * (before.tag in ("span", "b", "strong", "em"))
        for mark in marks:
            for pager in locators(next(holder.iterancestors()), scope)[:2]:
                yield Locator(3 + pager.cost / 10, f"{pager.css} > {mark} + {way}")
    for own in locators(link, scope):
        yield Locator(own.cost + (0 if words(own.css) & _ONWARD_WORDS else 5), own.css)
