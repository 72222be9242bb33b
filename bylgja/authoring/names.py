"""What the names in a page's markup say, and how likely each is to outlast a deployment."""

import re
from functools import lru_cache

from bylgja.extract.html.tree import Element
from bylgja.extract.wordset import word_set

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
