"""URLs as a browser reads them (the WHATWG standard), and the form that identifies a page."""

import re
from collections.abc import Collection
from functools import lru_cache
from urllib.parse import unquote_plus

import ada_url

_TRACKING_PARAMS = frozenset(
    {"gclid", "gclsrc", "gbraid", "wbraid", "dclid", "fbclid", "msclkid", "yclid", "twclid"}
    | {"ttclid", "igshid", "srsltid", "mc_cid", "mc_eid", "mkt_tok", "_ga", "_gl", "_hsenc"}
    | {"_hsmi", "jsessionid", "phpsessid", "cfid", "cftoken", "oscsid", "zenid"}
)
_TRACKING_PREFIXES = ("utm_", "aspsessionid")
_SESSION_IN_PATH = re.compile(r";(?:jsessionid|phpsessid)=[^/;]*", re.IGNORECASE)
# An optional origin, then an absolute path and a query that the standard would not change.
_PLAIN = re.compile(
    r"(https?://[\w.:-]+)?(?!.*/(?:\.|%2[eE]))/(?!/)([\w~!$&()*+,;=:@%.?/-]*)", re.ASCII
)
_SOCKS_PROXY = re.compile(r"socks(?:4a?|5h?)://[^/?#]+/?")
_MAY_CHANGE = re.compile(r"[#?;@%]")
_ESCAPE = re.compile(r"%[0-9a-fA-F]{2}")


def resolve(href: str, base: str | None = None) -> str | None:
    """Return the absolute URL that a browser would open, or None if `href` is malformed."""
    if (plain := _PLAIN.fullmatch(href)) and (root := _root_of(plain[1] or base or "")):
        return root + plain[2]
    try:
        return ada_url.join_url(base, href) if base else ada_url.normalize_url(href)
    except ValueError:
        return None


@lru_cache(maxsize=256)
def _root_of(url: str) -> str | None:
    """Return a web URL's root. The cache saves calls into ada, each of which releases the GIL."""
    try:
        root = ada_url.join_url(url, "/")
    except ValueError:
        return None
    return root if is_web(root) else None


def is_web(url: str) -> bool:
    """Whether a resolved URL is http or https."""
    return url.startswith(("http://", "https://"))


def proxy_url(text: str) -> str | None:
    """Return the resolved URL of an HTTP or SOCKS proxy, or None if `text` is not one."""
    url = resolve(text if "://" in text else f"http://{text}")
    if url is None or re.search(r"[\r\n]", text):
        return None
    return url if is_web(url) or _SOCKS_PROXY.fullmatch(url) else None


@lru_cache(maxsize=256)  # each request calls this about a dozen times
def origin_of(url: str) -> str:
    """Return `scheme://host[:port]` of a resolved web URL, without any user or password."""
    scheme, _, authority = url.split("/", 3)[:3]
    return f"{scheme}//{authority.rpartition('@')[2]}"


def host_of(url: str) -> str:
    """Return a resolved web URL's host without the port. An IPv6 address keeps its brackets."""
    authority = origin_of(url).partition("//")[2]
    return authority if authority.endswith("]") else authority.rsplit(":", 1)[0]


def domain_of(url: str) -> str:
    """Return a resolved web URL's host without `www.`."""
    return host_of(url).rstrip(".").removeprefix("www.")


def without_fragment(url: str) -> str:
    return url.partition("#")[0]


def canonical(url: str, ignore_params: Collection[str] = ()) -> str:
    """Remove the fragment, credentials, session id and tracking parameters from a resolved URL."""
    if not _MAY_CHANGE.search(url):
        return url
    address, _, query = without_fragment(url).partition("?")
    path = _SESSION_IN_PATH.sub("", address.split("/", 3)[3])
    kept = [pair for pair in query.split("&") if pair and not _is_ignored(pair, ignore_params)]
    plain = f"{origin_of(address)}/{path}" + ("?" + "&".join(kept) if kept else "")
    return _ESCAPE.sub(lambda escape: escape[0].upper(), plain)


def _is_ignored(pair: str, ignore_params: Collection[str]) -> bool:
    name = unquote_plus(pair.partition("=")[0])
    folded = name.lower()
    return (
        name in ignore_params or folded in _TRACKING_PARAMS or folded.startswith(_TRACKING_PREFIXES)
    )
