"""robots.txt, by RFC 9309."""

import codecs
import re
import threading
from collections.abc import Callable

from protego import Protego

from bylgja.model.fetching import Failed, Refused

MAX_BYTES = 512_000  # the least that the RFC asks a crawler to read
_PRODUCT = re.compile(r"(?:.*compatible; *)?([A-Za-z_-]+)")


class Rules:
    """What one robots.txt says to us: as `bylgja`, and by the name in the user agent."""

    def __init__(self, body: bytes, user_agent: str) -> None:
        self._parsed = Protego.parse(_text(body))
        product = _PRODUCT.match(user_agent)
        name = product[1] if product and product[1] != "Mozilla" else ""
        self._names = f"bylgja {name}"

    def allows(self, url: str) -> bool:
        return self._parsed.can_fetch(url, self._names)

    @property
    def crawl_delay_seconds(self) -> float:
        return self._parsed.crawl_delay(self._names) or 0


class RobotsCache:
    """Each origin's rules, or the reason that there are none, found out once a run."""

    def __init__(self) -> None:
        self._known: dict[str, Rules | Failed] = {}
        self._loading: dict[str, threading.Lock] = {}

    def get(
        self, origin: str, load: Callable[[], Rules | Failed | Refused]
    ) -> Rules | Failed | Refused:
        if origin not in self._known:
            with self._loading.setdefault(origin, threading.Lock()):
                if origin not in self._known:
                    found = load()
                    if isinstance(found, Refused):  # it is about the asker, not about the site
                        return found
                    self._known[origin] = found
        return self._known[origin]


def _text(body: bytes) -> str:
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = body[:MAX_BYTES].decode("utf-16", "replace")
    else:
        text = body[:MAX_BYTES].decode("utf-8-sig", "surrogateescape")
    if len(body) > MAX_BYTES:  # half a rule would say something else than the whole
        text = text[: max(text.rfind("\n"), text.rfind("\r"), 0)]
    # A byte that is not UTF-8 stands for itself, as it does in a URL.
    return re.sub("[\udc80-\udcff]", lambda byte: f"%{ord(byte[0]) - 0xDC00:02X}", text)
