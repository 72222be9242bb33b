"""Generates CSS selectors for an element. Each has a cost: the higher, the sooner it may break."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, islice, takewhile

from cssselect import HTMLTranslator

from bylgja.authoring.analysis.elements import (
    NAMING_ATTRIBUTES,
    Label,
    classes,
    column_of,
    is_generated,
    is_layout,
    is_plain,
    previous,
    self_and_ancestors,
    stem,
)
from bylgja.extract.document import Scope
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import visible_text
from bylgja.extract.selectors import CssSelector
from bylgja.extract.wordset import word_set

LABEL_COST = 2.6
_GENERATED_COST = 4.0
_POSITION_COST = 6.0
_FOLDER_COST = 3.2
# The part of a link that says what kind of page it leads to, as `/tag/` and `?tag=` do.
_FOLDER = re.compile(r"((?:^|/)[a-z][a-z_-]*/(?=[^/?#]+/?(?:index\.html)?$)|(?<=\?)[a-z_]+=)")
_FOR_CRAWLERS = re.compile("follow|noopener|noreferrer")
_SEMANTIC_TAGS = {
    **dict.fromkeys(word_set("h2 h3 h4 time address pre blockquote table article del"), 2.2),
    **dict.fromkeys(word_set("h1 title main"), 0.9),
}
_ANCHORS_TRIED = 8
_MOST_CLASSES = 6
_LONGEST_PATH = 12

compiled = lru_cache(maxsize=4096)(CssSelector)
_literal = HTMLTranslator.xpath_literal


@dataclass(frozen=True, slots=True, order=True)
class Locator:
    cost: float
    css: str
    is_positional: bool = False


def locators(element: Element, scope: Scope) -> list[Locator]:
    """Return selectors that match the element, cheapest first. They may match others too."""
    found: dict[str, Locator] = {}
    for each in sorted(_all_locators(element, scope)):
        found.setdefault(each.css, each)
    return list(found.values())


def own_locators(element: Element) -> list[Locator]:
    """Return the one-step selectors of an element, cheapest first. The last is its tag."""
    return [*_named(element), Locator(_SEMANTIC_TAGS.get(_tag(element), 4.6), _tag(element))]


def label_xpath(label: Label, element: Element, scope: Scope) -> str:
    """Return an XPath that leads from a label to the element that it labels."""
    start = ".//" if scope.is_box else "//"
    steps = takewhile(lambda each: each is not label.holder, self_and_ancestors(element))
    below = "".join(f"/{_tag(each)}" for each in reversed(list(steps)))
    if label.element is None:
        test = f"preceding-sibling::node()[1][normalize-space()={_literal(label.text)}]"
        return f"{start}{_tag(label.holder)}[{test}]{below}"
    return f"{caption_xpath(label.element, scope)}/following-sibling::*[1]{below}"


def after_label_xpath(element: Element, scope: Scope) -> str | None:
    """Return an XPath for the run of elements that follows a label, as in `Tags: <a>, <a>`."""
    tag = _tag(element)
    # Commas and the like are too short to count as the label.
    nearest = f"preceding-sibling::node()[not(self::{tag})][string-length(normalize-space())>1][1]"
    found = element.xpath(f"normalize-space({nearest})")
    label = re.search(r"(?:[^\W\d]+ )?[^\W\d]+\W*$", str(found))
    if not label:
        return None
    return f"{'.' if scope.is_box else ''}//{tag}[{nearest}[contains(., {_literal(label[0])})]]"


def caption_xpath(caption: Element, scope: Scope) -> str:
    text = re.sub(r"[ \t\r\n]+", " ", "".join(map(str, caption.itertext()))).strip(" ")
    return f"{'.' if scope.is_box else ''}//{_tag(caption)}[normalize-space()={_literal(text)}]"


def tag_step(element: Element) -> str:
    """Return the element's tag as a selector. A table cell is also told by its column."""
    return _cell(element) if element.tag == "td" else _tag(element)


def counts_elements(css: str) -> bool:
    """Return whether a selector finds its element by its position among others."""
    return any(mark in css for mark in (":nth-", ":first-", ":last-", " + "))


def quoted(value: str) -> str:
    """Return a CSS string in single quotes, which JSON does not need to escape."""
    return "'" + re.sub(r"['\\]", r"\\\g<0>", value) + "'"


def _all_locators(element: Element, scope: Scope) -> Iterator[Locator]:
    *own, bare = own_locators(element)
    yield from (*own, bare, *_excluding(element, own[:2] or [bare]))
    above = list(takewhile(lambda each: each is not scope.element, self_and_ancestors(element)))[1:]
    if element is scope.element:
        yield Locator(3.2, ":scope")
        return
    if scope.is_box:
        yield Locator(min(bare.cost, 3.0), bare.css)
    subjects = [*own[:3], Locator(min(bare.cost, 1.5), bare.css)]
    for distance, ancestor in enumerate(above[:_ANCHORS_TRIED]):
        tag = _tag(ancestor)
        anchors = _named(ancestor)[:2]
        if tag in _SEMANTIC_TAGS or distance == 0:
            anchors.append(Locator(_SEMANTIC_TAGS.get(tag, 4.0), tag))
        way = "".join(f"{_tag(each)} > " for each in reversed(above[:distance]))
        for anchor in anchors:
            for subject in subjects:
                cost = subject.cost + 0.7 * anchor.cost + 0.2 + 0.1 * distance
                yield Locator(cost, f"{anchor.css} {subject.css}")
                yield Locator(cost + 0.3 + 0.2 * distance, f"{anchor.css} > {way}{subject.css}")
    yield from _positions(element, above, scope)


def _named(element: Element) -> list[Locator]:
    """Return one-step selectors that use the element's id, classes or naming attributes."""
    tag, found = _tag(element), []
    for key in NAMING_ATTRIBUTES:
        if key == "rel" and _FOR_CRAWLERS.search(element.get(key, "")):
            continue
        if (value := element.get(key)) and value.isprintable() and not is_generated(value):
            subject = tag if key in ("name", "property", "rel") else ""
            found.append(Locator(0.9, f"{subject}[{key}={quoted(value)}]"))
    if is_plain(name := element.get("id", "")):
        is_own = is_generated(name) or re.search(r"\d", name)
        found.append(Locator(_GENERATED_COST + 1 if is_own else 1.1, f"#{name}"))
    by_class = sorted(_by_class(element))[:_MOST_CLASSES]
    found += by_class
    found += (Locator(each.cost + 0.2, tag + each.css) for each in by_class if tag != "*")
    found += (
        Locator(max(one.cost, other.cost) + 0.6, one.css + other.css)
        for one, other in combinations(by_class[:4], 2)
    )
    if scheme := re.match("(?:mailto|tel):", element.get("href", "")):
        found.append(Locator(1.4, f"{tag}[href^={quoted(scheme[0])}]"))
    elif folder := _FOLDER.search(element.get("href", "")):
        found.append(Locator(_FOLDER_COST, f"{tag}[href*={quoted(folder[1])}]"))
    return sorted(found)


def _by_class(element: Element) -> Iterator[Locator]:
    is_small = next(islice(element.iterdescendants(), 3, None), None) is None
    shown = _letters(visible_text(element)) if is_small else ""
    for order, name in enumerate(classes(element)):
        # A class that repeats the value is not there when the value differs.
        if shown and _letters(name).endswith(shown):
            continue
        if not is_plain(name):
            yield Locator(_GENERATED_COST + 0.3, f"[class~={quoted(name)}]")
        elif is_generated(name):
            yield Locator(_GENERATED_COST, f".{name}")
            if written := stem(name):
                yield Locator(2.0, f"[class*={quoted(written)}]")
        else:
            yield Locator((3.5 if is_layout(name) else 1.0) + order / 100, f".{name}")


def _excluding(element: Element, subjects: list[Locator]) -> Iterator[Locator]:
    """Yield selectors such as `.price:not(.old)`, which exclude a sibling's extra class."""
    own = set(element.get("class", "").split())
    near = (
        *islice(element.itersiblings("*", preceding=True), 3),
        *islice(element.itersiblings("*"), 3),
    )
    extras = {name for each in near for name in each.get("class", "").split()} - own
    for name in sorted(filter(is_plain, extras))[:4]:
        cost = _GENERATED_COST if is_generated(name) else 1.2
        yield from (Locator(each.cost + cost, f"{each.css}:not(.{name})") for each in subjects)


def _positions(element: Element, above: list[Element], scope: Scope) -> Iterator[Locator]:
    """Yield positional selectors that start at a named ancestor, a sibling or the box."""
    step = _cell(element) if element.tag in ("td", "th") else _step(element)
    paths = [step, f"{_tag(element)}:last-of-type"]
    if scope.is_box:
        yield Locator(_POSITION_COST - 1, step, is_positional=True)
        # This is preferred to the whole cell, which in some rows also holds a remark.
        for cell in (each for each in above[-1:] if each.tag == "td"):
            css = f"{_cell(cell)} {_tag(element)}"
            yield Locator(_POSITION_COST - 1.1, css, is_positional=True)
    for distance, ancestor in enumerate(above[:_LONGEST_PATH]):
        anchors = [Locator(1, "body")] if ancestor.tag == "body" else _named(ancestor)[:1]
        for anchor in anchors:
            for order, path in enumerate(paths):
                cost = _POSITION_COST + 0.5 * (distance + order + anchor.cost)
                yield Locator(cost, f"{anchor.css} > {path}", is_positional=True)
        paths = [f"{_step(ancestor)} > {path}" for path in paths]
    if scope.is_box and len(above) <= _LONGEST_PATH:
        yield Locator(_POSITION_COST + len(above), f":scope > {paths[0]}", is_positional=True)
    if (before := previous(element)) is not None:
        for anchor in _named(before)[:1] or [Locator(2, _tag(before))]:
            css = f"{anchor.css} + {_tag(element)}"
            yield Locator(_POSITION_COST - 1 + anchor.cost / 2, css, is_positional=True)


def _cell(cell: Element) -> str:
    return f"{_tag(cell)}:nth-child({column_of(cell)})"


def _step(element: Element) -> str:
    tag = _tag(element)
    place = len(list(element.itersiblings(tag, preceding=True))) + 1
    is_alone = place == 1 and next(element.itersiblings(tag), None) is None
    return tag if is_alone or tag == "*" else f"{tag}:nth-of-type({place})"


def _tag(element: Element) -> str:
    return element.tag if isinstance(element.tag, str) and is_plain(element.tag) else "*"


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower()))
