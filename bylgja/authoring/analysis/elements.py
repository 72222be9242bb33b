"""Describes an element: its class names, its label, and the part of the page that it is in."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain, islice

from bylgja.extract.document import Scope
from bylgja.extract.fields.field import folded_label
from bylgja.extract.html.tree import STRUCK_TAGS, Element
from bylgja.extract.html.visible import collapse, visible_text
from bylgja.extract.wordset import word_set
from bylgja.model import urls

HEADINGS = word_set("h1 h2 h3 h4 h5 h6")
NAMING_ATTRIBUTES = (
    "itemprop",
    "property",
    "data-testid",
    "data-test",
    "data-qa",
    "data-cy",
    "data-field",
    "data-label",
    "name",
    "rel",
)

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+")
_PLAIN = re.compile(r"-?[^\W\d][\w-]*")
_TOOL_PREFIX = re.compile(r"(?:css|sc|jsx|jss|svelte|emotion|astro|ng-tns)-")
_NOISE = re.compile(
    r"\d{3}|(?=.{5})(?:.*\d[a-zA-Z]|[a-zA-Z]{1,3}\d\d)|.*[a-z][A-Z][a-z]?[A-Z]|[^aeiouyAEIOUY\d]{6}"
)
_STEM = re.compile(r"(.*?[^\W\d_]{3}(?:__|--|[_-]))[\w-]{4,10}")
_LAYOUT = re.compile(
    r"(?:[mp][trblxyse]?|[wh]|gap|span|text|font|fw|fs|bg|border|rounded|d|flex|grid|items"
    r"|justify|align|float|pull|leading|shadow)(?:-.*|\d+)|flex|grid|block|col|clearfix|bold"
    r"|col(?:-(?:xs|sm|md|lg|x+l|auto|span|start|end|full|offset|left|right|[sml](?=\d)))?(?:-?\d.*)?"
    r"|col-(?:xs|sm|md|lg|x+l)-.*"
    # These say what kind of value a cell holds, and so fit many columns.
    r"|(?:data-?)?type-(?:str|string|text|int|integer|float|num|number|none|null|bool|bytes)"
    r"|small|large|left|right|center|relative|container|wrapper|wrap|inner"
)
_STATES = word_set(
    "odd even first last active current selected open disabled featured new sale hot in out "
    "instock outofstock in-stock out-of-stock sold-out soldout available unavailable low yes no"
)

_FORMER_WORDS = word_set(
    "old was previous prev former original regular rrp msrp uvp compare strike strikethrough "
    "struck crossed through before yesterday statt del"
)
RELATED_ITEM_WORDS = word_set(
    "related similar recommended recommendation upsell crosssell also recently suggested suggestion"
)
_BOILERPLATE_WORDS = word_set(
    "nav navbar navigation menu breadcrumb crumb sidebar sphinxsidebar footer sticky "
    "pagination pager"
)
_BOILERPLATE_TAGS = word_set("nav aside footer head")
_DESCRIBES_CONTENT = re.compile(
    r"(?:^|[_-])(?:has|with|without|no)[_-]|^(?:tag|category)-(?!nav|menu|filter|cloud)"
    r"|content[_-]sidebar|sidebar[_-]content[_-]wrap",
    re.I,
)
_SUBHEADINGS = HEADINGS - {"h1"}
_LONGEST_LABEL = 40
_LONGEST_TEASER = 300
_TEASER_DEPTH = 4  # a teaser is at most this many levels above the elements in it


def words(text: str) -> set[str]:
    """Split a name into singular words: `salePrices` and `sale-price` give sale and price."""
    found = (word.lower() for word in _WORD.findall(text))
    return {
        word.removesuffix("s") if len(word) > 3 and word[-2:] not in ("ss", "us") else word
        for word in found
    }


def slug(label: str) -> str:
    """Turn a label into a field name: `Date posted:` and `datePosted` give `date_posted`."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", label)
    return "_".join(re.findall(r"[^\W_]+", parted.lower()))[:40]


def is_plain(name: str) -> bool:
    """Return whether the name can be written in CSS without escapes."""
    return bool(_PLAIN.fullmatch(name))


@lru_cache(maxsize=4096)
def is_generated(name: str) -> bool:
    """Return whether a tool made the name, like `css-1x2y3z`, `Price__x7Yz1` or `post-1234`."""
    return bool(_TOOL_PREFIX.match(name)) or any(map(_NOISE.match, re.split("[_-]+", name)))


def stem(name: str) -> str | None:
    """Return the part of a generated class name that a person wrote, if there is one."""
    match = _STEM.fullmatch(name)
    return match[1] if match and not is_generated(match[1]) else None


def is_layout(name: str) -> bool:
    return bool(_LAYOUT.fullmatch(name))


def classes(element: Element) -> list[str]:
    """Return the element's classes, except those that name a state, like `odd` or `sold-out`."""
    return [
        name
        for name in element.get("class", "").split()
        if name.lower().rpartition("--")[2] not in _STATES and not name.startswith(("is-", "has-"))
    ]


def region_words(element: Element) -> set[str]:
    """Return the words that say what part of the page an element is.

    A class such as `has-sidebar` or `tag-menu` describes its content, and is left out.
    """
    names = f"{element.get('class', '')} {element.get('id', '')}".split()
    return words(" ".join(name for name in names if not _DESCRIBES_CONTENT.search(name)))


def name_words(element: Element) -> set[str]:
    names = (element.get(key, "") for key in ("class", "id", *NAMING_ATTRIBUTES))
    return words(" ".join(names))


@dataclass(frozen=True, slots=True)
class Label:
    text: str
    element: Element | None  # None for bare text, as in `<p>Size: <b>M</b></p>`
    holder: Element  # the element that directly follows the label


class ElementContext:
    """Finds the labels of elements, and compares elements, across pages or boxes of one kind.

    A short text that most of the pages share is likely to be a label.
    """

    def __init__(self, scopes: Sequence[Scope]) -> None:
        counts = Counter(text for scope in scopes for text in set(_short_texts(scope)))
        least = max(2, 0.6 * len(scopes))
        self._common = {text for text, count in counts.items() if count >= least}
        self._boxes = {scope.element for scope in scopes if scope.is_box}
        self.label = cache(self._label)

    def _label(self, element: Element) -> Label | None:
        """Return the label before an element, such as the `th` before a `td`."""
        for holder in islice(self_and_ancestors(element), 3):
            parent, before = holder.getparent(), previous(holder)
            if holder in self._boxes or parent is None:
                return None
            between = collapse((parent.text if before is None else before.tail) or "")
            if _could_label(between):
                return Label(between, None, holder) if between.endswith(":") else None
            if before is not None:
                text = visible_text(before)
                is_label = _could_label(text) and self._is_label(before, text, parent)
                return Label(text, before, holder) if is_label else None
        return None

    def label_text(self, element: Element) -> str:
        label = self.label(element)
        return folded_label(label.text) if label else ""

    def are_alike(self, one: Element, other: Element) -> bool:
        """Return whether two elements, each on its own page, have the same role."""
        pairs = islice(zip(self_and_ancestors(one), self_and_ancestors(other), strict=False), 2)
        is_similar = all(are_similar(*pair) for pair in pairs)
        return is_similar and self.label_text(one) == self.label_text(other)

    def words_at(self, element: Element) -> set[str]:
        """Return the words in the element's label, its names and its wrappers' names."""
        return words(self.label_text(element)).union(*map(name_words, _with_wrappers(element)))

    def looks_former(self, element: Element) -> bool:
        """Return whether the element is marked as an old value, like a pre-sale price."""
        around = (*_with_wrappers(element), *islice(element.iterancestors(), 2))
        if any(e.tag in STRUCK_TAGS or "line-through" in e.get("style", "") for e in around):
            return True
        lead = re.match(r"(\D{3,20})\d", visible_text(element))
        return says_former(self.words_at(element) | words(lead[1] if lead else ""))

    def _is_label(self, element: Element, text: str, parent: Element) -> bool:
        if element.tag in ("th", "dt", "label") or text.endswith((":", "：")):
            return parent not in self._boxes or element.tag != "th"
        is_pair = len(parent) == 2 and element.tag not in ("a", "li") and parent not in self._boxes
        is_named = bool(name_words(element) & {"label", "key", "term"})
        return is_named or (text in self._common and (is_pair or element.tag in _SUBHEADINGS))


def says_former(found: set[str]) -> bool:
    return bool(found & _FORMER_WORDS) or {"list", "price"} <= found


def self_and_ancestors(element: Element) -> Iterator[Element]:
    """Yield the element and then its ancestors, nearest first."""
    yield element
    yield from element.iterancestors()


def tag_path(element: Element) -> tuple[object, ...]:
    return tuple(each.tag for each in self_and_ancestors(element))


def elements_in(scope: Scope, tag: str = "*") -> list[Element]:
    """Return the scope's own element and those inside it, in document order. JSON has none."""
    return [] if scope.element is None else list(scope.element.iter(tag))


def children(element: Element) -> list[Element]:
    return list(element.iterchildren("*"))


def previous(element: Element) -> Element | None:
    return next(element.itersiblings("*", preceding=True), None)


def siblings(element: Element, tag: str = "*") -> Iterator[Element]:
    return chain(element.itersiblings(tag), element.itersiblings(tag, preceding=True))


def column_of(cell: Element) -> int:
    """Return the cell's position among its siblings, from 1, as `:nth-child` counts."""
    return len(list(cell.itersiblings("*", preceding=True))) + 1


def has_sibling_with_same_tag(element: Element) -> bool:
    return next(siblings(element, str(element.tag)), None) is not None


def are_similar(one: Element, other: Element) -> bool:
    ours, theirs = set(classes(one)), set(classes(other))
    return one.tag == other.tag and (ours == theirs or bool(ours & theirs))


def are_nested(one: Element, other: Element) -> bool:
    return one in self_and_ancestors(other) or other in self_and_ancestors(one)


def is_boilerplate(element: Element) -> bool:
    """Return whether the element is in a menu, breadcrumbs, a sidebar, a header or a footer."""
    for each in self_and_ancestors(element):
        if each.tag in ("body", "main", "article"):
            break
        parent = each.getparent()
        is_banner = each.tag == "header" and parent is not None and parent.tag == "body"
        named = region_words(each) | words(each.get("data-testid", ""))
        if each.tag in ("tr", "li") or named & {"post", "topic", "thread", "item"}:
            named.discard("sticky")  # a pinned item, and not a bar that stays on the screen
        is_marked = each.get("role") == "navigation" or named & _BOILERPLATE_WORDS
        if (is_banner or is_marked or each.tag in _BOILERPLATE_TAGS) and not _has_h1(each):
            return True
    return False


def is_in_teaser(element: Element, scope: Scope) -> bool:
    """Return whether the element is in a teaser for another item, such as a related product."""
    if scope.is_box:
        return False
    for distance, each in enumerate(self_and_ancestors(element)):
        is_marked = each.tag != "body" and name_words(each) & RELATED_ITEM_WORDS
        if is_marked and not _has_h1(each):
            return True
        if 0 < distance <= _TEASER_DEPTH and _is_teaser(each, scope):
            alike = (other for other in siblings(each) if are_similar(each, other))
            if any(_is_teaser(other, scope) for other in alike):
                return True
    return False


def _is_teaser(element: Element, scope: Scope) -> bool:
    if element.tag not in ("li", "div", "article", "a", "figure") or _has_h1(element):
        return False
    here = urls.without_fragment(scope.document.url)
    hrefs = (link.get("href", "") for link in islice(element.iter("a"), 3))
    targets = (urls.resolve(href, scope.document.base_url) or here for href in hrefs)
    return any(
        urls.without_fragment(url) != here and folder_of(url) == folder_of(here) for url in targets
    ) and (len(visible_text(element)) <= _LONGEST_TEASER)


def folder_of(url: str) -> str:
    return re.split("[?#]", url)[0].rstrip("/").rpartition("/")[0]


def _has_h1(element: Element) -> bool:
    return next(element.iter("h1"), None) is not None


def _with_wrappers(element: Element) -> list[Element]:
    """Return the element, and those around and inside it that contain nothing else."""
    found = [element]
    while (parent := found[-1].getparent()) is not None and _only_wraps(parent):
        found.append(parent)
    while _only_wraps(element):
        element = element[0]
        found.append(element)
    return [each for each in found if isinstance(each.tag, str)]


def _only_wraps(element: Element) -> bool:
    return len(element) == 1 and not f"{element.text or ''}{element[0].tail or ''}".strip()


def _could_label(text: str) -> bool:
    return len(text) <= _LONGEST_LABEL and any(map(str.isalpha, text))


def _short_texts(scope: Scope) -> Iterator[str]:
    pieces = scope.element.itertext() if scope.element is not None else ()
    return (text for piece in pieces if _could_label(text := collapse(str(piece))))
