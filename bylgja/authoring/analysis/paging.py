"""Finds a listing's next page, and the selectors or numbered URLs that lead to it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from os.path import commonprefix
from urllib.parse import urlsplit

from bylgja.authoring.analysis.elements import elements_in, is_plain, words
from bylgja.authoring.analysis.listings import ItemElements, page_links
from bylgja.authoring.analysis.locators import Locator, compiled, locators, quoted
from bylgja.authoring.analysis.pagers import (
    is_in_pager,
    names_pager,
    next_link_score,
    number_in_url,
    page_number,
    says_next,
)
from bylgja.extract.document import Scope
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import visible_text
from bylgja.extract.links import Links
from bylgja.model.urls import without_fragment

_OFFSET = re.compile(
    r"[?&;](?:\w*offset|\w*start|from|skip|first|b|o|s|st)=(\d{1,7})(?![^&;])", re.I
)
_NUMBER = re.compile(r"(\d{1,9})")


@dataclass(frozen=True, slots=True)
class Numbering:
    template: str
    start: int  # the first page's number
    step: int

    def url(self, pages_before: int) -> str:
        return self.template.replace("{n}", str(self.start + pages_before * self.step))


def next_links(scope: Scope) -> dict[str, list[Element]]:
    """Return the URLs that may be the next page, likeliest first, with the links to each."""
    return scope.document.once(("next links", scope.element), lambda: _next_links(scope))


def _next_links(scope: Scope) -> dict[str, list[Element]]:
    targets, links = page_links(scope), Links(scope.document)
    for element in elements_in(scope, "link"):
        is_next = "next" in element.get("rel", "").lower().split()
        if is_next and (url := links.to_page(element.get("href"))):
            targets[element] = url
    here, numbered = scope.document.url, following_numbers(scope)
    onward = {url for url, found in numbered.items() if any(map(is_in_pager, found))}
    onward.update(url for url in targets.values() if _is_successor(url, here))
    onward.update(_at_next_offset(targets.values(), here))
    scores = {link: next_link_score(link, url in onward) for link, url in targets.items()}
    by_url: dict[str, list[Element]] = {}
    for element in sorted(filter(scores.get, scores), key=lambda each: -scores[each]):
        by_url.setdefault(targets[element], []).append(element)
    return by_url


def following_numbers(scope: Scope) -> dict[str, list[Element]]:
    """Return the links that show the number of the next page by their URLs, likeliest first."""
    here = scope.document.url
    numbered = _numbered_links(scope)
    current = number_in_url(here) or 1
    # A URL may count from 0, or by items, and then the pager's own gap tells the page.
    shown = {number for number, _ in numbered.values()}
    wanted = next(n for n in (current, current + 1, 1, 0) if n not in shown or n == 0) or current
    found: dict[str, list[Element]] = {}
    for link, (number, url) in numbered.items():
        if number == wanted + 1:
            found.setdefault(url, []).append(link)

    def likeness(url: str) -> tuple[bool, int]:
        return any(map(is_in_pager, found[url])), len(commonprefix([url, here]))  # noqa: RUF071

    return {url: found[url] for url in sorted(found, key=likeness, reverse=True)}


def _numbered_links(scope: Scope) -> dict[Element, tuple[int, str]]:
    """Return each link that shows a number. Those to the first page may be anywhere."""
    links = page_links(scope).items()
    return {link: (n, url) for link, url in links if (n := page_number(link)) and n > 1}


def _at_next_offset(urls: Iterable[str], here: str) -> list[str]:
    """Return the URLs of this same listing that skip the fewest items more than `here` does."""
    path, current = urlsplit(here).path, _OFFSET.search(here)
    matches = ((url, _OFFSET.search(url)) for url in urls if urlsplit(url).path == path)
    offsets = {url: int(match[1]) for url, match in matches if match}
    later = [each for each in offsets.values() if each > (int(current[1]) if current else 1)]
    return [url for url, offset in offsets.items() if later and offset == min(later)]


def _is_successor(url: str, here: str) -> bool:
    """Return whether `url` is `here` with its page number raised by one, or with a 2 added."""
    if number_in_url(url) != (number_in_url(here) or 1) + 1:
        return False
    ours, theirs = (set(re.findall(r"[^\W_]+", each)) for each in (here, url))
    return len(ours - theirs) <= 1 and len(theirs - ours) <= 2 and "page" in url.lower()


def without_navigation(
    links: ItemElements, scope: Scope, may_be_empty: bool = False
) -> ItemElements:
    """Drop links to the home page and other listing pages, which may be styled like items."""
    here = urlsplit(scope.document.url).path
    onward, last = next_links(scope), list(links)[-2:]
    shapes = Counter(_digits_masked(url) for url in set(links.values()))

    def is_navigation(link: Element) -> bool:
        url = links[link]
        target = urlsplit(url)
        is_home = target.path == "/" and not target.query
        # An item may be called "Next", but it stands among the others, with a URL like theirs.
        is_alike = shapes[_digits_masked(url)] > max(2, len(links) / 2)
        is_apart = link in last or target.path == here or number_in_url(url) is not None
        is_next = link in onward.get(url, ()) and is_apart and not is_alike
        return is_home or is_next or (target.path == here and visible_text(link).isdecimal())

    kept = {link: url for link, url in links.items() if not is_navigation(link)}
    return kept if kept or may_be_empty else links


def _digits_masked(url: str) -> str:
    return _NUMBER.sub("0", url)


def next_selector(links: list[Element], first: Scope, second: Scope) -> str | None:
    """Return the best selector that finds the next link on both pages.

    If the second page is the last one, the selector must find nothing there.
    """
    options = sorted(
        each for link in links for each in next_locators(link, first) if not each.is_positional
    )
    target = without_fragment(Links(first.document).to_page(links[0].get("href")) or "")
    onward = next((url for url in next_links(second) if url != target), None)
    for option in options:
        if leads_to(option.css, first) == target and leads_to(option.css, second) == onward:
            return option.css
    return None


def leads_to(css: str, scope: Scope) -> str | None:
    """Return the URL that a crawl would take as the next page, or None if there is none."""
    found = Links(scope.document).found_by(compiled(css), scope)
    url = without_fragment(found[0][0]) if found else None
    return None if url == scope.document.url else url


def numberings(scope: Scope, target: str) -> Iterator[Numbering]:
    """Yield the URL templates that the numbered links suggest, one of which leads to `target`."""
    links = _numbered_links(scope)
    numbered = sorted(set(links.values()))
    number = next((number for number, url in numbered if url == target), None)
    if number is None:
        return
    parts = _NUMBER.split(target)
    # Digits in the host or the port are never a page number.
    positions = [i for i in range(1, len(parts), 2) if "".join(parts[:i]).count("/") > 2]
    found = []
    for index in sorted(positions, key=lambda i: (int(parts[i]) != number, -i)):
        before, after = "".join(parts[:index]), "".join(parts[index + 1 :])
        value = int(parts[index])
        steps = [
            (int(middle) - value) // (later - number)
            for later, other in numbered
            if later > number and other.startswith(before) and other.endswith(after)
            if (middle := other[len(before) : len(other) - len(after)]).isdecimal()
        ]
        offset = (value - (value % 5 == 1)) // (number - 1)
        step = steps[0] if steps else 1 if value <= number else offset
        start = value - (number - 1) * step
        if step > 0 and start >= 0 and (steps or start <= 1) and str(value) == parts[index]:
            found.append((not steps, Numbering(f"{before}{{n}}{after}", start, step)))
    # If there are later numbers, they show which part of the URL counts.
    has_later = any(later > number and is_in_pager(e) for e, (later, _) in links.items())
    yield from (
        each
        for is_guess, each in sorted(found, key=lambda pair: pair[0])
        if not (is_guess and has_later)
    )


def next_locators(link: Element, scope: Scope) -> Iterator[Locator]:
    """Prefer selectors that say "next": on the last page, others may find the previous link."""
    for each in locators(link, scope):
        is_distinctive = "next" in each.css.lower()
        yield Locator(each.cost + (0 if is_distinctive else 4), each.css, each.is_positional)
    for name in ("aria-label", "title"):
        if says_next(value := link.get(name, "")) and value.isprintable():
            yield Locator(2.5, f"{link.tag!s}[{name}={quoted(value)}]")
        elif says_next(start := re.split(r" ?[-:(,\d]", value)[0]) and start.isprintable():
            yield Locator(2.5, f"{link.tag!s}[{name}^={quoted(start)}]")
    tests = [f"{link.tag!s}:has({icon})" for icon in _icon_selectors(link)]
    if says_next(value := link.get("value", "")) and value.isprintable():
        tests.append(f"{link.tag!s}[value={quoted(value)}]")
    # The page's own spaces may differ from those that it shows, so the longest word is tried too.
    text = visible_text(link)
    for part in dict.fromkeys((text, max(text.split(), key=len, default=""))):
        if part and part.isprintable():
            tests.append(f"{link.tag!s}:contains({quoted(part)})")
    for test in tests:
        yield Locator(4.5, test)
        for distance, ancestor in enumerate(islice(link.iterancestors(), 6)):
            # Outside a pager, an item's title may have the same word or arrow on a later page.
            is_pager = names_pager(ancestor)
            for each in locators(ancestor, scope)[:1] if is_pager or distance < 3 else ():
                cost = each.cost + (1.8 if is_pager else 2)
                yield Locator(cost, f"{each.css} {test}", each.is_positional)


def _icon_selectors(link: Element) -> Iterator[str]:
    for icon in islice(link.iterdescendants("*"), 3):
        for name in icon.get("class", "").split():
            if is_plain(name) and words(name) & {"right", "next", "forward"}:
                yield f".{name}"
        for key in ("alt", "aria-label", "data-icon", "src", "href"):
            value = icon.get(key, "").rpartition("/")[2]
            if 0 < len(value) < 60 and value.isprintable():
                yield f"[{key}$={quoted(value)}]"
