"""Guesses at how a listing goes on: a link to the next page, or a number in its URL."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import urlsplit

from bylgja.authoring.lists import Members, page_links
from bylgja.authoring.locators import Locator, compiled, locators, quoted
from bylgja.authoring.names import name_words, words
from bylgja.extract.document import Scope
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import visible_text
from bylgja.extract.links import Links
from bylgja.model.urls import without_fragment

_NEXT = re.compile(
    r"""\W*(?:next|older|more|(?:load|show)\ more|weiter|vor|nächste|suivante?|page\ suivante
      |siguiente|successiva|avanti|próxim[ao]|seguinte|volgende|nästa|næste|neste|næsta|następna
      |další|далее|следующая|вперёд|次へ|次のページ|下一页|下一頁|다음)
      (?:\ (?:page|posts|entries|results|items|seite|\d+))?\W*""",
    re.I | re.X,
)
_ARROWS = (">", "›", "»", "→", "❯", "⟩", "▶", ">>")
_NUMBER = re.compile(r"(\d{1,9})")


@dataclass(frozen=True, slots=True)
class Numbering:
    template: str
    start: int  # the first page's number
    step: int

    def url(self, pages_before: int) -> str:
        return self.template.replace("{n}", str(self.start + pages_before * self.step))


def next_links(scope: Scope) -> dict[str, list[Element]]:
    """The pages that claim to be the next, likeliest first, each with the links that say so."""
    claims = page_links(scope)
    links = Links(scope.document)
    for element in scope.element.iter("link") if scope.element is not None else ():
        if element.get("rel") == "next" and (url := links.to_page(element.get("href"))):
            claims[element] = url
    ranked = sorted(claims, key=_nextness, reverse=True)
    found: dict[str, list[Element]] = {}
    for element in filter(_nextness, ranked):
        found.setdefault(claims[element], []).append(element)
    return found


def without_navigation(links: Members, scope: Scope) -> Members:
    """A plain page sets its links to home and to its other pages just as it sets its items."""
    here = urlsplit(scope.document.url).path

    def is_navigation(link: Element) -> bool:
        target, text = urlsplit(links[link]), visible_text(link)
        is_home = target.path == "/" and not target.query
        return is_home or _nextness(link) > 0 or (target.path == here and text.isdecimal())

    return {link: url for link, url in links.items() if not is_navigation(link)} or links


def next_selector(links: list[Element], first: Scope, second: Scope) -> str | None:
    """The best selector that leads on from both pages, or from the second nowhere."""
    options = sorted(
        each for link in links for each in _options(link, first) if not each.is_positional
    )
    target = _led_to(links, first)
    onward = next((url for url in next_links(second) if url != target), None)
    for option in options:
        if leads_to(option.css, first) == target and leads_to(option.css, second) == onward:
            return option.css
    return None


def leads_to(css: str, scope: Scope) -> str | None:
    """The other page that a crawl would take for the next."""
    found = Links(scope.document).found_by(compiled(css), scope)
    url = without_fragment(found[0][0]) if found else None
    return None if url == scope.document.url else url


def numberings(scope: Scope, items_a_page: int) -> Iterator[Numbering]:
    """What the links to pages 2, 3 and so on suggest."""
    numbered = [
        (int(text), url)
        for link, url in page_links(scope).items()
        if re.fullmatch("[0-9]{1,4}", text := visible_text(link)) and int(text) > 1
    ]
    numbered.sort(key=lambda pair: pair[0])
    for place, (number, url) in enumerate(numbered[:4]):
        parts = _NUMBER.split(url)
        # The host's and the port's digits never count pages.
        spots = [i for i in range(1, len(parts), 2) if "".join(parts[:i]).count("/") > 2]
        for index in sorted(spots, key=lambda i: (int(parts[i]) != number, -i)):
            before, after = "".join(parts[:index]), "".join(parts[index + 1 :])
            value = int(parts[index])
            steps = [
                (int(middle) - value) // (later - number)
                for later, other in numbered[place + 1 :]
                if later > number and other.startswith(before) and other.endswith(after)
                if (middle := other[len(before) : len(other) - len(after)]).isdecimal()
            ]
            step = steps[0] if steps else 1 if value <= number else min(items_a_page, value)
            start = value - (number - 1) * step
            if step > 0 and start >= 0 and (steps or start <= 1):
                yield Numbering(f"{before}{{n}}{after}", start, step)


def _nextness(link: Element) -> float:
    text = visible_text(link)
    said = (text, link.get("aria-label", ""), link.get("title", ""))
    parent = link.getparent()
    named = name_words(link) | (
        name_words(parent) if parent is not None and len(parent) == 1 else set()
    )
    if "last" in named | words(" ".join(said)):
        return 0
    if "next" in link.get("rel", "").split():
        return 4
    if "next" in named:
        return 3
    if any(map(_NEXT.fullmatch, said)):
        return 1.5 if "more" in text.lower() else 2
    return 1 - _ARROWS.index(text) / 10 if text in _ARROWS else 0


def _options(link: Element, scope: Scope) -> Iterator[Locator]:
    """One that does not say "next" may find the link to the page before, on the last page."""
    for each in locators(link, scope):
        is_telling = "next" in words(each.css)
        yield Locator(each.cost + (0 if is_telling else 4), each.css, each.is_positional)
    for name in ("aria-label", "title"):
        if _NEXT.fullmatch(value := link.get(name, "")) and value.isprintable():
            yield Locator(2.5, f"a[{name}={quoted(value)}]")
    if (text := visible_text(link)) and text.isprintable():
        test = f"a:contains({quoted(text)})"
        yield Locator(4.5, test)
        for ancestor in list(link.iterancestors())[:3]:
            for each in locators(ancestor, scope)[:1]:
                yield Locator(2 + each.cost, f"{each.css} {test}", each.is_positional)


def _led_to(links: list[Element], scope: Scope) -> str:
    return without_fragment(Links(scope.document).to_page(links[0].get("href")) or "")
