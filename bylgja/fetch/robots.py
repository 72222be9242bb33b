"""Reads robots.txt as RFC 9309 describes."""

import codecs
import re
import threading
from collections.abc import Callable

from protego import Protego

from bylgja.model.fetching import Failed, Refused

MAX_BYTES = 512_000  # the least that the RFC asks a crawler to read
_TOKEN = r"[\w-]+(?:\.[A-Za-z][\w-]*)*"
_GROUP_LINE = re.compile(
    rf"\s*user[- ]?agent(?:\s*:|\s)\s*(?:\**({_TOKEN})|(\*)(?![^\s#]))?", re.IGNORECASE
)
_COMPATIBLE = re.compile(rf"compatible; *({_TOKEN})", re.IGNORECASE)
_COMMENT = re.compile(r"\([^)]*\)")
_PRODUCT = re.compile(rf"(?<!\S){_TOKEN}")
_BROWSER_PRODUCTS = frozenset(
    ("mozilla", "applewebkit", "chrome", "safari", "gecko", "firefox", "version", "mobile", "edg")
)
_OURS = "ours"


class RobotsRules:
    """The rules of one robots.txt for the product in the user agent, else `bylgja`, else `*`."""

    def __init__(self, body: bytes, user_agent: str) -> None:
        self._parsed = Protego.parse(_with_our_groups_named(_text(body), _product(user_agent)))
        self._is_empty = not body

    def allows(self, url: str) -> bool:
        return self._is_empty or self._parsed.can_fetch(url, _OURS)

    @property
    def crawl_delay_seconds(self) -> float:
        return self._parsed.crawl_delay(_OURS) or 0


class RobotsCache:
    """Holds each origin's rules, or the failure to fetch them, so they are fetched once a run."""

    def __init__(self) -> None:
        self._known: dict[str, RobotsRules | Failed] = {}
        self._loading: dict[str, threading.Lock] = {}

    def get(
        self, origin: str, load: Callable[[], RobotsRules | Failed | Refused]
    ) -> RobotsRules | Failed | Refused:
        if origin not in self._known:
            with self._loading.setdefault(origin, threading.Lock()):
                if origin not in self._known:
                    found = load()
                    if isinstance(found, Refused):  # another request may well be allowed
                        return found
                    self._known[origin] = found
        return self._known[origin]


def means_no_rules(failure: Failed) -> bool:
    """Whether failing to fetch robots.txt means that there is none. 408 and 429 mean "not now"."""
    if failure.kind == "rate_limited":
        return False
    is_missing = failure.status is not None and failure.status < 500
    return failure.kind == "redirect" or (is_missing and failure.status not in (408, 429))


def _product(user_agent: str) -> str:
    """Return the crawler's name in a user agent, which may also pose as a browser."""
    names = _COMPATIBLE.findall(user_agent) + _PRODUCT.findall(_COMMENT.sub(" ", user_agent))
    return next((name for name in map(str.lower, names) if name not in _BROWSER_PRODUCTS), "bylgja")


def _with_our_groups_named(text: str, product: str) -> str:
    """Rename the groups, since Protego would take one for `Acme` to be for `AcmeBot` too."""
    lines = text.splitlines()
    tokens = {
        number: (match[1] or match[2] or "").lower()
        for number, line in enumerate(lines)
        if (match := _GROUP_LINE.match(line))
    }
    chosen = next((name for name in (product, "bylgja") if name in tokens.values()), "*")
    for number, token in tokens.items():
        lines[number] = f"User-agent: {_OURS if token == chosen else 'another'}"
    return "\n".join(lines)


def _text(body: bytes) -> str:
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = body[:MAX_BYTES].decode("utf-16", "replace")
    else:
        text = body[:MAX_BYTES].decode("utf-8-sig", "surrogateescape")
    if len(body) > MAX_BYTES:  # drop the last line, since half a rule means something else
        text = text[: max(text.rfind("\n"), text.rfind("\r"), 0)]
    # A byte that is not UTF-8 stands for itself, as it does in a URL.
    return re.sub("[\udc80-\udcff]", lambda byte: f"%{ord(byte[0]) - 0xDC00:02X}", text)
