"""Describes an element: its class names, its label, and the part of the page that it is in."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain, islice

from lxml import etree

from bylgja.extract.document import Scope
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import collapse, visible_text
from bylgja.extract.wordset import word_set
from bylgja.model import urls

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
    r"(?:[mp][trblxyse]?|[wh]|gap|col|span|text|font|fw|fs|bg|border|rounded|d|flex|grid|items"
    r"|justify|align|float|pull|leading|shadow)(?:-.*|\d+)|flex|grid|block|col|clearfix|bold"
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
ELSEWHERE_WORDS = word_set(
    "related similar recommended recommendation upsell crosssell also recently suggested suggestion"
)
_FRAME_WORDS = word_set(
    "nav navbar navigation menu breadcrumb crumb sidebar sphinxsidebar footer sticky "
    "pagination pager"
)
_FRAME_TAGS = word_set("nav aside footer head")
_HEADINGS = word_set("h2 h3 h4 h5 h6")
_LONGEST_LABEL = 40
_LONGEST_CARD = 300
_NEAR = 4  # ancestors


def words(text: str) -> set[str]:
    """`salePrices` and `sale-price` both give sale and price."""
    found = (word.lower() for word in _WORD.findall(text))
    return {
        word.removesuffix("s") if len(word) > 3 and word[-2:] not in ("ss", "us") else word
        for word in found
    }


def slug(label: str) -> str:
    """A field's name for a label or a key: `Date posted:` and `datePosted` give `date_posted`."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", label)
    return "_".join(re.findall(r"[^\W_]+", parted.lower()))[:40]


def is_plain(name: str) -> bool:
    """Whether CSS can spell it with no escape."""
    return bool(_PLAIN.fullmatch(name))


@lru_cache(maxsize=4096)
def is_generated(name: str) -> bool:
    """As `css-1x2y3z`, `Price_now__x7Yz1` and `post-1234` are."""
    return bool(_TOOL_PREFIX.match(name)) or any(map(_NOISE.match, re.split("[_-]+", name)))


def stem(name: str) -> str | None:
    """The part of a generated class that a person wrote."""
    match = _STEM.fullmatch(name)
    return match[1] if match and not is_generated(match[1]) else None


def is_layout(name: str) -> bool:
    return bool(_LAYOUT.fullmatch(name))


def is_state(name: str) -> bool:
    """It differs between items of one kind."""
    return name.lower().rpartition("--")[2] in _STATES or name.startswith(("is-", "has-"))


def classes(element: Element) -> list[str]:
    """Those that say what it is, not what state it is in."""
    return [name for name in element.get("class", "").split() if not is_state(name)]


def name_words(element: Element) -> set[str]:
    names = (element.get(key, "") for key in ("class", "id", *NAMING_ATTRIBUTES))
    return words(" ".join(names))


@dataclass(frozen=True, slots=True)
class Label:
    text: str
    element: Element | None  # None for bare text, as in `<p>Size: <b>M</b></p>`
    holder: Element  # what comes right after it


class Survey:
    def __init__(self, scopes: Sequence[Scope]) -> None:
        counts = Counter(text for scope in scopes for text in set(_short_texts(scope)))
        least = max(2, 0.6 * len(scopes))
        self._common = {text for text, count in counts.items() if count >= least}
        self._boxes = {scope.element for scope in scopes if scope.is_box}
        self.label = cache(self._label)

    def _label(self, element: Element) -> Label | None:
        """The caption that stands before it, as a `th` does before its `td`."""
        for holder in islice(lineage(element), 3):
            parent, before = holder.getparent(), _previous(holder)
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
        return folded(label.text) if label else ""

    def are_alike(self, one: Element, other: Element) -> bool:
        """Whether they play one part, each in its own page."""
        pairs = islice(zip(lineage(one), lineage(other), strict=False), 2)
        is_kin = all(are_kin(*pair) for pair in pairs)
        return is_kin and self.label_text(one) == self.label_text(other)

    def words_at(self, element: Element) -> set[str]:
        """Of its label, its names and those of what merely wraps it or is wrapped by it."""
        return words(self.label_text(element)).union(*map(name_words, _coats(element)))

    def looks_former(self, element: Element) -> bool:
        """Whether it is marked as a value of the past, such as the price before a sale."""
        around = (*_coats(element), *islice(element.iterancestors(), 2))
        if any(_is_struck(each) for each in around):
            return True
        lead = re.match(r"(\D{3,20})\d", visible_text(element))
        return says_former(self.words_at(element) | words(lead[1] if lead else ""))

    def _is_label(self, element: Element, text: str, parent: Element) -> bool:
        if element.tag in ("th", "dt", "label") or text.endswith((":", "：")):
            return parent not in self._boxes or element.tag != "th"
        is_pair = len(parent) == 2 and element.tag not in ("a", "li") and parent not in self._boxes
        is_named = bool(name_words(element) & {"label", "key", "term"})
        return is_named or (text in self._common and (is_pair or element.tag in _HEADINGS))


def folded(label: str) -> str:
    return label.casefold().rstrip(":： ")


def says_former(found: set[str]) -> bool:
    return bool(found & _FORMER_WORDS) or {"list", "price"} <= found


def lineage(element: Element) -> Iterator[Element]:
    """It and its ancestors, nearest first."""
    yield element
    yield from element.iterancestors()


def children(element: Element) -> list[Element]:
    return list(element.iterchildren(etree.Element))


def column_of(cell: Element) -> int:
    """Its place among its siblings, from 1, as `:nth-child` counts."""
    return len(list(cell.itersiblings("*", preceding=True))) + 1


def has_twin(element: Element) -> bool:
    """Whether a sibling has its tag."""
    tag = str(element.tag)
    siblings = chain(element.itersiblings(tag), element.itersiblings(tag, preceding=True))
    return next(siblings, None) is not None


def are_kin(one: Element, other: Element) -> bool:
    ours, theirs = set(classes(one)), set(classes(other))
    return one.tag == other.tag and (ours == theirs or bool(ours & theirs))


def are_nested(one: Element, other: Element) -> bool:
    return one in lineage(other) or other in lineage(one)


def is_frame(element: Element) -> bool:
    """Whether it lies in what surrounds a page's content: menus, breadcrumbs, the footer."""
    for each in lineage(element):
        if each.tag in ("body", "main", "article"):
            break
        parent = each.getparent()
        is_banner = each.tag == "header" and parent is not None and parent.tag == "body"
        is_marked = each.get("role") == "navigation" or name_words(each) & _FRAME_WORDS
        if (is_banner or is_marked or each.tag in _FRAME_TAGS) and not _has_heading(each):
            return True
    return False


def is_about_another(element: Element, scope: Scope) -> bool:
    """Whether it lies in the teaser of another item, as among related products."""
    if scope.is_box:
        return False
    for distance, each in enumerate(lineage(element)):
        is_marked = each.tag != "body" and name_words(each) & ELSEWHERE_WORDS
        if is_marked and not _has_heading(each):
            return True
        if 0 < distance <= _NEAR and _is_teaser(each, scope):
            siblings = (*each.itersiblings("*"), *each.itersiblings("*", preceding=True))
            if any(are_kin(each, other) and _is_teaser(other, scope) for other in siblings):
                return True
    return False


def _is_teaser(element: Element, scope: Scope) -> bool:
    if element.tag not in ("li", "div", "article", "a", "figure") or _has_heading(element):
        return False
    here = urls.without_fragment(scope.document.url)
    hrefs = (link.get("href", "") for link in islice(element.iter("a"), 3))
    targets = (urls.resolve(href, scope.document.base_url) or here for href in hrefs)
    return any(
        urls.without_fragment(url) != here and folder_of(url) == folder_of(here) for url in targets
    ) and (len(visible_text(element)) <= _LONGEST_CARD)


def folder_of(url: str) -> str:
    return re.split("[?#]", url)[0].rstrip("/").rpartition("/")[0]


def _has_heading(element: Element) -> bool:
    return next(element.iter("h1"), None) is not None


def _is_struck(element: Element) -> bool:
    return element.tag in ("del", "s", "strike") or "line-through" in element.get("style", "")


def _coats(element: Element) -> list[Element]:
    """It, and the elements around and inside it that hold nothing else."""
    found = [element]
    while (parent := found[-1].getparent()) is not None and _only_wraps(parent):
        found.append(parent)
    while _only_wraps(element):
        element = element[0]
        found.append(element)
    return [each for each in found if isinstance(each.tag, str)]


def _only_wraps(element: Element) -> bool:
    return len(element) == 1 and not f"{element.text or ''}{element[0].tail or ''}".strip()


def _previous(element: Element) -> Element | None:
    return next(element.itersiblings(etree.Element, preceding=True), None)


def _could_label(text: str) -> bool:
    return len(text) <= _LONGEST_LABEL and any(map(str.isalpha, text))


def _short_texts(scope: Scope) -> Iterator[str]:
    pieces = scope.element.itertext() if scope.element is not None else ()
    return (text for piece in pieces if _could_label(text := collapse(str(piece))))
