"""What a page shows around its product's heading, as a list of texts with their surroundings.

No style sheet is applied. Tags, class names and inline styles say what is hidden or struck out.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate, islice
from typing import NamedTuple

from selectolax.lexbor import LexborNode

from bylgja.extract.html.tree import STRUCK_TAGS, following_siblings
from bylgja.extract.html.visible import collapse, is_hidden
from bylgja.extract.product import words
from bylgja.extract.wordset import word_set

# The marks that an element passes on to all that it holds. They are plain numbers for speed.
HIDDEN, STRUCK, ASIDE, LINKED, BUTTON, DISABLED, CHOICE, TITLE = (1 << bit for bit in range(8))

# These limit the time that a page can take. What is farthest from the heading is left out.
_MOST_ELEMENTS = _MOST_TEXTS = 1000
_MOST_ELEMENTS_BEFORE = 200
_MOST_FACTS = 200
_LONGEST_TEXT = 400

_SKIPPED = word_set(
    "head iframe nav noscript script select style svg template textarea title video dialog"
)
_MARKS_OF_TAG = {
    **dict.fromkeys(STRUCK_TAGS, STRUCK),
    **dict.fromkeys(("h1", "h2", "h3", "h4", "h5"), TITLE),
    "button": BUTTON,
    "label": CHOICE,
}
_NO_PAGE = ("#", "javascript:", "tel:", "mailto:")
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_HIDING_CLASSES = word_set(
    "hidden hide d-none is-hidden u-hidden u-hide ng-hide invisible none display-none dn js-hidden "
    "uk-hidden unvisible is--hidden"
)
_SHOWN_AT_SOME_WIDTH = re.compile(r"\bd-(?:sm|md|lg|xl)-(?!none)|\b(?:sm|md|lg|xl):(?!hidden)")
# A name's words are looked up singly, and with each joined to the next: `mini-cart` is `minicart`.
_MARKS_OF_WORD = {
    word: mark
    for mark, names in {
        STRUCK: """strike striked strikethrough strikeout struck linethrough crossed crossedout
            barre tachado durchgestrichen""",
        ASIDE: """related recommend recommended recommendation recommendations reco recos similar
            upsell upsells upselling crosssell crosssells crossselling xsell suggestions suggested
            alsobought alsolike recentlyviewed lastviewed accessories sponsored boughttogether
            cookie cookies consent newsletter minicart minibasket headercart headerbasket
            cartdrawer cartdropdown cartpreview announcement breadcrumb breadcrumbs modal
            tooltiptext megamenu mainmenu mainnav navbar sitefooter pagefooter mainfooter""",
        BUTTON: "btn button",
        CHOICE: """swatch swatches sizes sizelist sizeselector sizepicker sizeoption sizeitem
            variantlist variantitem optionitem optionvalue""",
    }.items()
    for word in names.split()
}
_STATE_ATTRIBUTES = word_set("style hidden disabled aria-disabled")
# Where classes are generated, these attributes still say what an element is.
_NAMING_ATTRIBUTES = ("itemprop", "data-test", "data-qa", "data-cy", "data-auto", "data-price-type")
_CLASS_AT_END = re.compile(r"(?:^|\s)[a-z]*\.([\w-]+)\s*$")
_WORD = re.compile(r"\w+")
_HEADINGS = (
    'h2, [itemprop="name"], [class*="product"][class*="name" i], '
    '[class*="product"][class*="title" i], [id*="product"][id*="title" i]'
)


class Region:
    """An element, with the range of the layout's texts that it holds."""

    __slots__ = ("end", "has_image", "link", "marks", "names", "node", "parent", "start", "tag")

    def __init__(
        self,
        node: LexborNode,
        parent: "Region | None" = None,
        tag: str = "",
        names: str = "",
        marks: int = 0,
        start: int = 0,
        link: str = "",
    ) -> None:
        self.node, self.parent, self.tag, self.marks = node, parent, tag, marks
        self.names = names  # the words of its class, id and the like, in lower case
        self.start = self.end = start
        self.has_image = False
        self.link = link  # the first link to another page that it is or holds

    def lineage(self, most: int = 12) -> Iterator["Region"]:
        """Yield it and its nearest ancestors, short of those that hold the heading too."""
        element: Region | None = self
        while element is not None and element.parent is not None and most:
            yield element
            element, most = element.parent, most - 1


class Text(NamedTuple):
    words: str
    element: Region


class Layout:
    """The texts around `heading`, in the page's order."""

    def __init__(self, root: LexborNode, heading: LexborNode | None) -> None:
        self.texts: list[Text] = []
        self.elements: list[Region] = []
        self._struck_classes = _struck_classes(root)
        start = heading or root.css_first("body") or root
        spine = [start]
        while (parent := spine[-1].parent) is not None and parent.is_element_node:
            spine.append(parent)
        # The classes of the heading's ancestors describe the whole page, so they mark nothing.
        holders = [Region(node) for node in spine]
        for node, holder in _before(spine, holders):
            self._read([node], holder)
        self.heading_start = len(self.texts)
        names = _named(start.attributes.get("class") or "", None)[0]
        self._read(start.iter(True), Region(start, holders[0], names=names, start=len(self.texts)))
        self.heading_end = len(self.texts) if heading else self.heading_start
        for node, holder in zip(spine, holders[1:], strict=False):
            self._read(_siblings(node, is_next=True), holder)
        if len(self.elements) >= _MOST_ELEMENTS:
            self._read_far_facts(root)
        self._shown_before = [0, *accumulate(not e.marks & HIDDEN for _, e in self.texts)]
        self._mark_other_products()

    def distance(self, index: int) -> int:
        """Return how many shown texts lie between it and the heading. Earlier ones count thrice."""
        counts = self._shown_before
        if index < self.heading_start:
            return 3 * max(1, counts[self.heading_start] - counts[index])
        return max(0, counts[index] - counts[self.heading_end])

    def is_heading(self, index: int) -> bool:
        return self.heading_start <= index < self.heading_end

    def words_at(self, index: int) -> str:
        return self.texts[index].words if 0 <= index < len(self.texts) else ""

    def are_close(self, one: int, other: int, most_texts: int) -> bool:
        """Return whether one element holds both texts, and at most so many in all."""
        if not 0 <= other < len(self.texts):
            return False
        element = self.texts[one].element
        if element is self.texts[other].element:
            return True
        return any(
            each.start <= other < each.end and each.end - each.start <= most_texts
            for each in element.lineage(6)
        )

    def set_aside(self, start: int, end: int) -> None:
        """Mark these texts as being about something other than the page's product."""
        for text in self.texts[start:end]:
            if text.element.parent is not None:
                text.element.marks |= ASIDE

    def _read(self, nodes: Iterable[LexborNode], holder: Region) -> None:
        texts, elements = self.texts, self.elements
        stack = [(iter(nodes), holder)]  # pages nest too deep for recursion
        while stack:
            children, parent = stack[-1]
            for node in children:
                tag = node.tag
                if tag == "-text":
                    shown = (node.text_content or "").strip()
                    if (
                        shown
                        and len(texts) < _MOST_TEXTS
                        and (shown := collapse(shown[:_LONGEST_TEXT]))
                    ):
                        texts.append(Text(shown, parent))
                elif tag == "img":
                    parent.has_image = True
                elif tag and tag[0] != "-" and tag not in _SKIPPED:
                    if len(elements) >= _MOST_ELEMENTS:
                        stack[-1] = iter(()), parent
                        break
                    element = self._element(node, tag, parent)
                    if element:
                        stack.append((node.iter(True), element))
                        break
            else:
                stack.pop()
                parent.end = len(texts)
                if above := parent.parent:
                    above.has_image |= parent.has_image
                    above.link = above.link or parent.link

    def _element(self, node: LexborNode, tag: str, parent: Region) -> Region | None:
        """Return None for an element whose names say that it is no part of the product."""
        attributes = node.attributes
        get = attributes.get
        classes, link = get("class") or "", ""
        names, marks = _named(classes, get("id"))
        if (key := _rare_key(tuple(attributes))) is not None:
            more_names, more_marks = _named(get(key) or "", None)
            names, style = f"{names} {more_names}".strip(), get("style") or ""
            marks |= more_marks | STRUCK * ("line-through" in style)
            marks |= HIDDEN * (("none" in style or "hidden" in attributes) and is_hidden(node))
            marks |= DISABLED * ("disabled" in attributes or get("aria-disabled") == "true")
        if marks & ASIDE:
            return None
        if self._struck_classes and not self._struck_classes.isdisjoint(classes.split()):
            marks |= STRUCK
        if tag == "a" and not (href := get("href") or "#").startswith(_NO_PAGE):
            link, marks = href, marks | LINKED
        marks |= parent.marks | _MARKS_OF_TAG.get(tag, 0)
        element = Region(node, parent, tag, names, marks, len(self.texts), link)
        self.elements.append(element)
        if tag == "input" and get("type") in ("submit", "button", "image"):
            element.marks |= BUTTON
            if label := collapse((get("value") or get("alt") or "")[:_LONGEST_TEXT]):
                self.texts.append(Text(label, element))
        return element

    def _read_far_facts(self, root: LexborNode) -> None:
        """Add the labelled codes in the tables that a page too long to read may have at its end."""
        for label in root.css("th, dt")[:_MOST_FACTS]:
            text = collapse(label.text()[:200])
            value = words.LABEL.fullmatch(text.lower()) and next(following_siblings(label), None)
            if value:
                cell = Region(label, Region(root), "th")
                self.texts += Text(text, cell), Text(collapse(value.text()[:200]), cell)

    def _mark_other_products(self) -> None:
        """Set aside each section that has a heading such as "You may also like"."""
        for index, (shown, element) in enumerate(self.texts):
            is_title = element.marks & TITLE and not self.is_heading(index)
            if is_title and words.OTHER_PRODUCTS.match(shown.lower()):
                around = (each for each in element.lineage(4) if each.end - index > 3)
                if (section := next(around, None)) and section.link:
                    self.set_aside(index, section.end)


def _before(spine: list[LexborNode], holders: list[Region]) -> list[tuple[LexborNode, Region]]:
    """Return the nodes before the heading, in order, as far back as the limit allows."""
    found, room = [], _MOST_ELEMENTS_BEFORE
    for node, holder in zip(spine, holders[1:], strict=False):
        for sibling in islice(_siblings(node, is_next=False), _MOST_ELEMENTS_BEFORE):
            is_element = sibling.is_element_node
            size = len([*islice(sibling.traverse(), room + 1)]) if is_element else 0
            if sibling.tag not in _SKIPPED and size <= room:
                found.append((sibling, holder))
                room -= size
        if len(found) > _MOST_ELEMENTS:
            break
    return found[::-1]


def _siblings(node: LexborNode, is_next: bool) -> Iterator[LexborNode]:
    sibling = node.next if is_next else node.prev
    while sibling is not None:
        yield sibling
        sibling = sibling.next if is_next else sibling.prev


@lru_cache(maxsize=1024)
def _rare_key(keys: tuple[str, ...]) -> str | None:
    """Return the attribute that names an element, "" if one only gives its state, or else None."""
    fallback = None if _STATE_ATTRIBUTES.isdisjoint(keys) else ""
    return next((key for key in keys if key.startswith(_NAMING_ATTRIBUTES)), fallback)


@lru_cache(maxsize=8192)
def _named(classes: str, id_: str | None) -> tuple[str, int]:
    """Return an element's names as words, and the marks that they give."""
    names, marks = [], 0
    for part in (*classes[:300].split(), *([id_[:100]] if id_ else ())):
        name, named = _one_name(part)
        names.append(name)
        marks |= named
    if marks & HIDDEN and _SHOWN_AT_SOME_WIDTH.search(classes):
        marks &= ~HIDDEN
    return " ".join(names), marks


@lru_cache(maxsize=8192)
def _one_name(part: str) -> tuple[str, int]:
    name = " ".join(_NAME_WORD.findall(part)).lower()
    marks, last = HIDDEN if part in _HIDING_CLASSES or part.endswith("--hidden") else 0, ""
    for word in name.split():
        if word in ("has", "with", "no", "js"):  # The rest describes a part, or what a script does.
            break
        marks |= _MARKS_OF_WORD.get(word, 0) | _MARKS_OF_WORD.get(last + word, 0)
        last = word
    return name, marks | DISABLED * name.endswith("disabled")


def _struck_classes(root: LexborNode) -> set[str]:
    """Return the classes that the page's own `style` elements strike out."""
    found: set[str] = set()
    for style in root.css("style"):
        for before in style.text().split("line-through", 50)[:-1]:
            selectors = before[-2000:].rpartition("{")[0].rpartition("}")[2].rpartition("*/")[2]
            # A class that is struck out only inside another element may be plain elsewhere.
            alone = (_CLASS_AT_END.fullmatch(each.strip()) for each in selectors.split(","))
            found.update(each[1] for each in alone if each)
    return found


@lru_cache(maxsize=64)
def _words_in(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text.lower()))


def likeness(one: str, other: str) -> float:
    """Return how much of each text's words the other has, from 0 to 1."""
    mine, theirs = _words_in(one[:_LONGEST_TEXT]), _words_in(other[:_LONGEST_TEXT])
    shared = len(mine & theirs)
    return shared and (shared / len(mine) + shared / len(theirs)) / 2


def find_heading(root: LexborNode, titles: list[str]) -> LexborNode | None:
    """Return the element that names the page's subject, given the titles in its metadata."""

    def score(node: LexborNode) -> float:
        text = node.text(separator=" ").strip()
        if not text or len(text) > 4 * _LONGEST_TEXT or node.tag in ("meta", "option"):
            return -1
        total = max((likeness(text, title) for title in titles), default=0)
        total += 0.45 if node.tag == "h1" else -0.1 * (node.tag != "h2")
        marks, above = 0, node
        for _ in range(6):
            attributes = above.attributes
            names, named = _named(attributes.get("class") or "", attributes.get("id"))
            is_off = above.tag in ("a", "nav", "noscript", "template") or "logo" in names
            marks |= named | HIDDEN * is_hidden(above) | ASIDE * is_off
            if (parent := above.parent) is None or parent.tag in ("body", "html", "-document"):
                break
            above = parent
        return total - 0.3 * bool(marks & HIDDEN) - 0.3 * bool(marks & ASIDE)

    scored = [(score(node), node) for node in root.css("h1")[:10]]
    if max((each for each, _ in scored), default=0) < 0.85:
        scored += [(score(node), node) for node in root.css(_HEADINGS)[:25]]
    best, heading = max(scored, key=lambda each: each[0], default=(0, None))
    return heading if best > 0.1 else None
