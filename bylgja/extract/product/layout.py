"""What a page shows around its product's heading, as a list of texts with their surroundings.

No style sheet is applied. Tags, class names and inline styles say what is hidden or struck out.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from selectolax.lexbor import LexborNode

from bylgja.extract.html.visible import collapse, is_hidden
from bylgja.extract.product import words
from bylgja.extract.wordset import word_set

# The marks that an element passes on to all that it holds. They are plain numbers for speed.
HIDDEN, STRUCK, ASIDE, LINKED, BUTTON, DISABLED, CHOICE, TITLE = (1 << bit for bit in range(8))

# These limit the time that a page can take. What is farthest from the heading is left out.
_MOST_ELEMENTS = 2500
_MOST_ELEMENTS_BEFORE = 700
_LONGEST_TEXT = 400

_SKIPPED = word_set(
    "head iframe nav noscript script select style svg template textarea title video dialog"
)
_MARKS_OF_TAG = {
    **dict.fromkeys(("del", "s", "strike"), STRUCK),
    **dict.fromkeys(("h1", "h2", "h3", "h4", "h5"), TITLE),
    "button": BUTTON,
    "label": CHOICE,
}
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_HIDING_CLASSES = word_set(
    "hidden hide d-none is-hidden u-hidden u-hide ng-hide invisible none display-none dn js-hidden "
    "uk-hidden unvisible is--hidden"
)
_SHOWN_AT_SOME_WIDTH = re.compile(r"\bd-(?:sm|md|lg|xl)-(?!none)|\b(?:sm|md|lg|xl):(?!hidden)")
_STRUCK_NAME = re.compile(r"strike|struck|line ?through|crossed|barre\b|tachado|durchgestr")
_ASIDE_NAME = re.compile(
    r"related|recomm?end|\brecos?\b|similar|up ?sell|cross ?sell|xsell|suggest|\balso\b|recently|"
    r"viewed|accessories|sponsored|bought|cookie|consent|newsletter|mini ?(?:cart|basket)|"
    r"(?:header|drawer|dropdown) (?:cart|basket)|(?:cart|basket) (?:drawer|dropdown|preview)|"
    r"announcement|breadcrumb|\bmodal\b|\bpopup\b|\btooltip\b"
)
_MENU_NAME = re.compile(r"\b(?:mega ?menu|main ?menu|navbar|(?:site|page|main) footer)\b")
_CHOICE_NAME = re.compile(r"swatch|\bsizes?\b|\b(?:variants|options?) (?:list|item|value)")
_BUTTON_NAME = re.compile(r"\b(?:btn|button)\b(?! (?:wrap|container|group|box))")
_CLASS_AT_END = re.compile(r"(?:^|\s)[a-z]*\.([\w-]+)\s*$")
_WORD = re.compile(r"\w+")
_HEADINGS = (
    'h2, [itemprop="name"], [class*="product"][class*="name" i], '
    '[class*="product"][class*="title" i], #productTitle'
)


class Element:
    """An element, with the range of the layout's texts that it holds."""

    __slots__ = ("end", "has_image", "link", "marks", "names", "node", "parent", "start", "tag")

    def __init__(
        self, node: LexborNode, parent: "Element | None", tag: str, names: str, marks: int
    ) -> None:
        self.node, self.parent, self.tag, self.marks = node, parent, tag, marks
        self.names = names  # the words of its class, id and the like, in lower case
        self.start = self.end = 0
        self.has_image = False
        self.link = ""  # the first link to another page that it is or holds

    def lineage(self, most: int = 12) -> Iterator["Element"]:
        """Yield it and its nearest ancestors, short of those that hold the heading too."""
        element: Element | None = self
        while element is not None and element.parent is not None and most:
            yield element
            element, most = element.parent, most - 1


class Text(NamedTuple):
    words: str
    element: Element


class Layout:
    """The texts around `heading`, in the page's order."""

    def __init__(self, root: LexborNode, heading: LexborNode | None) -> None:
        self.texts: list[Text] = []
        self.elements: list[Element] = []
        self._struck_classes = _struck_classes(root)
        start = heading or root.css_first("body") or root
        spine = [start]
        while (parent := spine[-1].parent) is not None and parent.is_element_node:
            spine.append(parent)
        # The classes of the heading's ancestors describe the whole page, so they mark nothing.
        holders = [Element(node, None, node.tag or "", "", 0) for node in spine]
        for node, holder in _before(spine, holders):
            self._read([node], holder, _MOST_ELEMENTS)
        self.heading_start = len(self.texts)
        self._read([start], Element(start, None, "", "", 0), _MOST_ELEMENTS, is_heading=True)
        self.heading_end = len(self.texts) if heading else self.heading_start
        for node, holder in zip(spine, holders[1:], strict=False):
            self._read(_siblings(node, is_next=True), holder, _MOST_ELEMENTS)
        self._mark_other_products()

    def distance(self, index: int) -> int:
        """Return how many texts lie between this one and the heading. Earlier ones count thrice."""
        if index < self.heading_start:
            return 3 * (self.heading_start - index)
        return max(0, index - self.heading_end)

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

    def _read(
        self, nodes: Iterable[LexborNode], holder: Element, most: int, is_heading: bool = False
    ) -> None:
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
                        and len(texts) < 2 * most
                        and (shown := collapse(shown[:_LONGEST_TEXT]))
                    ):
                        texts.append(Text(shown, parent))
                elif tag == "img":
                    parent.has_image = True
                elif tag and tag[0] != "-" and tag not in _SKIPPED and len(elements) < most:
                    element = self._element(node, tag, parent, is_heading and parent is holder)
                    if element:
                        stack.append((node.iter(True), element))
                        break
            else:
                stack.pop()
                parent.end = len(texts)
                if above := parent.parent:
                    above.has_image |= parent.has_image
                    above.link = above.link or parent.link

    def _element(self, node: LexborNode, tag: str, parent: Element, is_top: bool) -> Element | None:
        attributes = node.attributes
        names, marks, link = "", _MARKS_OF_TAG.get(tag, 0), ""
        if attributes:
            get = attributes.get
            classes = get("class") or ""
            test_name = get("data-testid") or get("data-test") or get("data-price-type")
            names, named, is_menu = _named(classes, get("id"), get("itemprop") or test_name)
            if is_menu and not is_top:
                return None
            marks |= named
            if style := get("style"):
                marks |= STRUCK * ("line-through" in style) | HIDDEN * is_hidden(node)
            if "hidden" in attributes:
                marks |= HIDDEN
            if "disabled" in attributes or get("aria-disabled") == "true":
                marks |= DISABLED
            if self._struck_classes and not self._struck_classes.isdisjoint(classes.split()):
                marks |= STRUCK
            if tag == "a" and (link := _page_link(get("href") or "")):
                marks |= LINKED
        element = Element(node, parent, tag, names, 0 if is_top else marks | parent.marks)
        element.start, element.link = len(self.texts), link
        self.elements.append(element)
        if tag == "input" and attributes.get("type") in ("submit", "button", "image"):
            element.marks |= BUTTON
            if label := attributes.get("value") or attributes.get("alt"):
                self.texts.append(Text(collapse(label[:_LONGEST_TEXT]), element))
        return element

    def _mark_other_products(self) -> None:
        """Set aside each section that has a heading such as "You may also like"."""
        for index, (shown, element) in enumerate(self.texts):
            is_title = element.marks & TITLE and self.distance(index)
            if is_title and words.OTHER_PRODUCTS.match(shown.lower()):
                around = (each for each in element.lineage(4) if each.end - index > 3)
                if (section := next(around, None)) and section.link:
                    self.set_aside(index, section.end)


def _before(spine: list[LexborNode], holders: list[Element]) -> list[tuple[LexborNode, Element]]:
    """Return the nodes before the heading, in order, as far back as the limit allows."""
    found, room = [], _MOST_ELEMENTS_BEFORE
    for node, holder in zip(spine, holders[1:], strict=False):
        for sibling in islice(_siblings(node, is_next=False), _MOST_ELEMENTS_BEFORE):
            size = 0
            if sibling.is_element_node:
                size = sum(1 for _ in islice(sibling.traverse(), room + 1))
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


def _page_link(href: str) -> str:
    return "" if href.startswith(("#", "javascript:", "tel:", "mailto:")) else href


@lru_cache(maxsize=8192)
def _named(classes: str, id_: str | None, other: str | None) -> tuple[str, int, bool]:
    """Return an element's names as words, the marks that they give, and whether it is a menu."""
    parts = [*classes[:300].split(), (id_ or "")[:100], (other or "")[:100]]
    names, marks, is_menu = [], 0, False
    for part in filter(None, parts):
        name, named, is_menu_name = _one_name(part)
        names.append(name)
        marks |= named
        is_menu |= is_menu_name
    if marks & HIDDEN and _SHOWN_AT_SOME_WIDTH.search(classes):
        marks &= ~HIDDEN
    return " ".join(names), marks, is_menu


@lru_cache(maxsize=8192)
def _one_name(part: str) -> tuple[str, int, bool]:
    name = " ".join(_NAME_WORD.findall(part)).lower()
    marks = (
        HIDDEN * (part in _HIDING_CLASSES or part.endswith("--hidden"))
        | STRUCK * bool(_STRUCK_NAME.search(name))
        | ASIDE * bool(_ASIDE_NAME.search(name))
        | BUTTON * bool(_BUTTON_NAME.search(name))
        | DISABLED * (name in ("disabled", "is disabled", "btn disabled"))
        | CHOICE * bool(_CHOICE_NAME.search(name))
    )
    return name, marks, bool(_MENU_NAME.search(name))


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


def words_in(text: str) -> set[str]:
    return set(_WORD.findall(text[:_LONGEST_TEXT].lower()))


def likeness(one: str, other: str) -> float:
    """Return how much of each text's words the other has, from 0 to 1."""
    mine, theirs = words_in(one), words_in(other)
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
            names, named, _ = _named(attributes.get("class") or "", attributes.get("id"), None)
            is_off = above.tag in ("a", "nav", "noscript", "template") or "logo" in names
            marks |= named | HIDDEN * is_hidden(above) | ASIDE * is_off
            if (parent := above.parent) is None or parent.tag in ("body", "html", "-document"):
                break
            above = parent
        return total - 0.3 * bool(marks & HIDDEN) - 0.3 * bool(marks & ASIDE)

    scored = [(score(node), node) for node in root.css("h1")[:10]]
    if max((each for each, _ in scored), default=0) < 0.85:
        scored += [(score(node), node) for node in root.css(_HEADINGS)[:40]]
    best, heading = max(scored, key=lambda each: each[0], default=(0, None))
    return heading if best > 0.1 else None
