"""Reads robots.txt as RFC 9309 describes."""

import codecs
import re
import threading
from collections.abc import Callable

from protego import Protego

from bylgja.model.fetching import Failed, Refused

MAX_BYTES = 512_000  # the least that the RFC asks a crawler to read
_PRODUCT = re.compile(r"(?:.*compatible; *)?([A-Za-z_-]+)")


class RobotsRules:
    """The rules of one robots.txt that apply to `bylgja` or to the product in the user agent."""

    def __init__(self, body: bytes, user_agent: str) -> None:
        self._parsed = Protego.parse(_text(body))
        self._is_empty = not body
        product = _PRODUCT.match(user_agent)
        name = product[1] if product and product[1] != "Mozilla" else ""
        self._names = f"bylgja {name}"

    def allows(self, url: str) -> bool:
        return self._is_empty or self._parsed.can_fetch(url, self._names)

    @property
    def crawl_delay_seconds(self) -> float:
        return self._parsed.crawl_delay(self._names) or 0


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
    is_missing = failure.status is not None and failure.status < 500
    return failure.kind == "redirect" or (is_missing and failure.status not in (408, 429))


def _text(body: bytes) -> str:
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = body[:MAX_BYTES].decode("utf-16", "replace")
    else:
        text = body[:MAX_BYTES].decode("utf-8-sig", "surrogateescape")
    if len(body) > MAX_BYTES:  # drop the last line, since half a rule means something else
        text = text[: max(text.rfind("\n"), text.rfind("\r"), 0)]
    # A byte that is not UTF-8 stands for itself, as it does in a URL.
    return re.sub("[\udc80-\udcff]", lambda byte: f"%{ord(byte[0]) - 0xDC00:02X}", text)
