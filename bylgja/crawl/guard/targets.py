"""What the URL that a record's link redirects to says about the page there."""

import re
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from bylgja.config.source import Source
from bylgja.crawl.visits import TargetKind
from bylgja.extract.listing.starts import start_urls
from bylgja.extract.templates import fill_url
from bylgja.model.urls import domain_of, resolve

_LOCALE = re.compile(r"[a-z]{2}(?:[-_][a-z]{2,4})?")
_INDEX = re.compile(r"index|default|home(?:page)?")
_EXTENSION = re.compile(r"\.(?:s?html?|php|aspx?|jsp|cfm|do)$")
_NUMBER = re.compile(r"\d+")
_WORD = re.compile(r"[^\W_]+")
# Each must match a whole part of the path or the host, so that /cookie-jar is no consent page.
_NAMES: dict[TargetKind, re.Pattern[str]] = {
    "login": re.compile(
        r"(?:wp|user|customer|account|member|service)?(?:log[io]n|sign(?:in|on|up))(?:page|form)?"
        r"|o?auth2?|authorize|authenticate|sso|anmeld(?:en|ung)|connexion|inloggen|iniciarsesion"
    ),
    "consent": re.compile(
        r"(?:cookies?|privacy|gdpr|collect)?consent(?:page|form|wall)?|gdpr|zustimmung|einwilligung"
        r"|(?:cookies?|privacy)(?:wall|gate|notice|check|settings)|age(?:gate|check|verification)"
    ),
    "error": re.compile(
        r"(?:error|page|product|item|job)?(?:404|410|notfound|unavailable|notavailable|expired)"
        r"|error|gone|nolongeravailable|discontinued|maintenance"
    ),
}
_SEARCH = re.compile(r"(?:catalog|site|job)?search(?:results?)?|suche|recherche|buscar|zoeken")
_ITEM_PARAMETER = re.compile(
    r"(?:item|product|post|job|article)?_?id|p|item|product|sku|slug", re.I
)
_RETURN_PARAMETER = re.compile(r"next|continue|goto|(?:return|redirect|back|callback|dest).*", re.I)
_VIEWS = frozenset({"overview", "detail", "details", "view", "show", "info", "amp", "print"})


class Suspicion(NamedTuple):
    kind: TargetKind
    is_certain: bool = False  # If not, the page may still prove to be the record's own.


class Address(NamedTuple):
    """A URL without what redirects commonly add or drop: scheme, www, locale, slash and case."""

    host: str
    path: tuple[str, ...]
    query: frozenset[tuple[str, str]]

    @classmethod
    def of(cls, url: str) -> "Address":
        address, _, query = url.partition("?")
        parts = [_EXTENSION.sub("", unquote(e).casefold()) for e in address.split("/")[3:] if e]
        if parts and _INDEX.fullmatch(parts[-1]):
            parts.pop()
        # On its own, a part of two letters may be the very name of the item.
        if len(parts) > 1 and _LOCALE.fullmatch(parts[0]):
            del parts[0]
        return cls(domain_of(url), tuple(parts), frozenset(parse_qsl(query, True)))

    @property
    def pattern(self) -> tuple[str, str]:
        """The host and the path without its numbers, which all pages of one listing share."""
        return self.host, _NUMBER.sub("0", "/".join(self.path))


def is_respelling(link: str, target: str) -> bool:
    """Whether the target is the same URL in another form, perhaps with more parameters."""
    if link == target:
        return True
    old, new = Address.of(link), Address.of(target)
    if old.host != new.host and not old.path:
        return False
    return old.query <= new.query and (old.path == new.path or (_is_root(old) and _is_root(new)))


def words_of(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text.casefold()))


def share_a_name(link: str, target: str) -> bool:
    """Whether the last part of the link, or a number in it, is also in the target's path."""
    old, new = Address.of(link), Address.of(target)
    name = words_of(" ".join((*old.path[-1:], *(value for _, value in old.query))))
    found = words_of(" ".join(new.path))
    return bool(name) and (name <= found or any(map(_NUMBER.search, name & found)))


def dropped_words(link: str, target: str) -> frozenset[str] | None:
    """If the target is above the link, return the words of the rest that may name an item."""
    old, new = Address.of(link), Address.of(target)
    if not _is_above(new, old) or old.path == new.path:
        return None
    return words_of(" ".join(old.path[len(new.path) :])) - _VIEWS


class Targets:
    """Knows a source's home pages and listings. All URLs are in their stored form."""

    def __init__(self, source: Source) -> None:
        self._hosts: set[str] = set()
        self._pages: set[Address] = set()
        self._listings: dict[tuple[str, str], Address] = {}
        for origin in source.origins:
            paging = {"n": origin.pagination.start, "cursor": None}
            firsts = (resolve(fill_url(url, paging)) for url in start_urls([origin]))
            for url in filter(None, firsts):
                self._hosts.add(domain_of(url))
                if source.listing or origin.follow:
                    self.add_listing(source.stored_url(url))

    def add_listing(self, url: str) -> None:
        address = Address.of(url)
        self._pages.add(address)
        self._listings.setdefault(address.pattern, address)

    def suspicion(self, link: str, target: str) -> Suspicion | None:
        """Return what kind of page the target seems to be, if it is not an item's page."""
        if is_respelling(link, target):
            return None
        old, new = Address.of(link), Address.of(target)
        # The home page of another site can be an item, as it is in a directory of companies.
        is_own_site = new.host in self._hosts or f".{old.host}".endswith(f".{new.host}")
        if is_own_site and not (new.path or new.query):
            return Suspicion("home", is_certain=True)
        if new in self._pages or _is_search(new, old):
            return Suspicion("listing", is_certain=True)
        if kind := _named_kind(old, new):
            return Suspicion(kind)
        if is_own_site and _is_root(new) and not _identifies(new, old):
            return Suspicion("home")
        if self._is_like_a_listing(old, new):
            return Suspicion("listing")
        if _leads_back(new, link):
            return Suspicion("login")
        return None

    def _is_like_a_listing(self, old: Address, new: Address) -> bool:
        if _identifies(new, old):
            return False
        if new.pattern in self._listings and new.pattern != old.pattern:
            return True
        return _is_above(new, old) or any(_is_above(new, e) for e in self._listings.values())


def _is_root(address: Address) -> bool:
    return len(address.path) < 2 and all(map(_LOCALE.fullmatch, address.path))


def _is_above(upper: Address, lower: Address) -> bool:
    if upper.host != lower.host or upper.path != lower.path[: len(upper.path)]:
        return False
    return upper.path != lower.path or upper.query < lower.query


def _identifies(new: Address, old: Address) -> bool:
    """Whether the target has a parameter that may name an item, as in `/?p=12`."""
    return any(_ITEM_PARAMETER.fullmatch(name) and value for name, value in new.query - old.query)


def _is_search(new: Address, old: Address) -> bool:
    """A search for the item shows its name, so its page could pass for the item's own."""
    parts = ["".join(_WORD.findall(each)) for each in new.path]
    if parts[-1:] in (["result"], ["results"]):
        parts.pop()
    is_named = bool(parts and new.query and _SEARCH.fullmatch(parts[-1]))
    return is_named and new.path != old.path and not _identifies(new, old)


def _leads_back(new: Address, link: str) -> bool:
    """Whether the target is told where to return to, as a login page in any language is."""
    path = unquote(link.split("/", 3)[3])
    return any(_RETURN_PARAMETER.fullmatch(name) and path in value for name, value in new.query)


def _named_kind(old: Address, new: Address) -> TargetKind | None:
    labels = new.host.split(".")[:-2] if new.host != old.host else ()
    parts = ["".join(_WORD.findall(e)) for e in (*labels, *new.path) if e not in old.path]
    return next((kind for kind, name in _NAMES.items() if any(map(name.fullmatch, parts))), None)
