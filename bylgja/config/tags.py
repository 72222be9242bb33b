"""Normalizes the URLs, domains and tags that people type to the form that the library stores."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from bylgja.model.library import DOMAIN_PREFIX
from bylgja.model.text import shorten
from bylgja.model.urls import canonical, domain_of, host_of, is_web, resolve

LONGEST_URL = 2048
_LONGEST_TAG = 100

_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")
_WRAPPERS = ("<>", '""', "''", "“”", "‘’")
_SCHEME = re.compile(r"https?:|[a-z][a-z0-9+-]*://|(?:mailto|javascript|data|tel|file):", re.I)
_BARE_HOST = re.compile(
    r"(?://)?(?:(?P<local>localhost|(?:[0-9]{1,3}\.){3}[0-9]{1,3}|\[[0-9a-f:.]+\])"
    r"|(?:[\w-]+\.)+[^\W\d_][\w-]+\.?)(?::(?P<port>[0-9]+))?(?![^/?#])",
    re.IGNORECASE,
)
_HOST = re.compile(r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)*\.?|\[[0-9a-f:.]+\]")
_USER = re.compile(r"^((?:[a-z]+:/+)?[^/?#:@]*):[^/?#]*@", re.IGNORECASE)
_NOT_TEXT = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def tidy(text: str) -> str:
    """Remove the surrounding space and the invisible characters that copying can leave."""
    return (text if text.isascii() else _INVISIBLE.sub("", text)).strip()


def shown(text: str) -> str:
    """Return a typed URL in a form that is fit for a message: short, and without a password."""
    return shorten(_USER.sub(r"\1:***@", tidy(text)[: 2 * LONGEST_URL]), 120)


def read_url(text: str) -> str:
    """Return the canonical URL. Raise ValueError, whose message says what to write instead."""
    typed = tidy(text)
    if len(typed) > 1 and typed[0] + typed[-1] in _WRAPPERS:
        typed = typed[1:-1].strip()
    try:
        return _canonical(typed)
    except ValueError as error:
        raise ValueError(f"{shown(typed)!r} {error}") from None


def is_url(text: str) -> bool:
    try:
        return bool(read_url(text))
    except ValueError:
        return False


def read_domain(text: str) -> str | None:
    """Return the domain of a bare host name, or None if `text` has a scheme, port or path."""
    is_host = re.fullmatch(r"[^\s/:?#@\\]+|\[[^]]+\]", text) and not _NOT_TEXT.search(text)
    url = resolve(f"http://{text}/") if is_host else None
    return domain_of(url) if url and _HOST.fullmatch(host_of(url)) else None


def read_tags(texts: Iterable[str]) -> tuple[str, ...]:
    """Return distinct lower-case tags, splitting at `,`, `;` and `|`. Raise ValueError."""
    return tuple(dict.fromkeys(tag for text in texts for tag in _tags_in(text)))


def read_tag_filter(texts: Iterable[str]) -> tuple[str, ...]:
    """Like `read_tags`, but refuse blank text, because an empty filter selects every URL."""
    written = list(texts)
    tags = read_tags(written)
    if written and not tags:
        raise ValueError("the tag is blank. Name one, or leave it out for every URL.")
    return tags


def own_tags(tags: Iterable[str], url: str) -> tuple[str, ...]:
    """Return the tags to store for `url`. Raise ValueError for another host's domain tag."""
    kept = []
    for tag in tags:
        if not tag.startswith(DOMAIN_PREFIX):
            kept.append(tag)
        elif tag != DOMAIN_PREFIX + domain_of(url):
            raise ValueError(
                f"{shown(url)!r} cannot have the tag {tag!r}: a URL's host sets its domain tag. "
                "Choose another tag."
            )
    return tuple(kept)


def _canonical(typed: str) -> str:
    if len(typed) > LONGEST_URL:
        raise ValueError(f"is longer than the limit of {LONGEST_URL:,} characters. Shorten it.")
    if not _SCHEME.match(typed):
        typed = _with_scheme(typed)
    if " " in typed or not typed.isprintable():
        raise ValueError("holds a space or a control character. Give one URL; a space is %20.")
    url = resolve(typed)
    if url and not is_web(url):
        raise ValueError("is not a web address. Only http and https can be crawled.")
    if not url or not _HOST.fullmatch(host := host_of(url)) or host in ("http", "https"):
        raise ValueError("has no valid host or port. Write it as https://shop.example/page.")
    if "@" in url.split("/", 3)[2]:
        raise ValueError('holds a user or a password. Put those in the config\'s "request".')
    if len(url) > LONGEST_URL:
        raise ValueError(f"is over the limit of {LONGEST_URL:,} characters once it is escaped.")
    return canonical(url)


def _with_scheme(typed: str) -> str:
    """Add https, or http for localhost, an IP address or a port other than 443."""
    host = _BARE_HOST.match(typed)
    if not host:
        raise ValueError("is not a URL. Write it as https://shop.example/page.")
    is_plain = host["port"] != "443" and (host["local"] or host["port"])
    return f"{'http' if is_plain else 'https'}://{typed.removeprefix('//')}"


@lru_cache(maxsize=4096)  # the rows of a file tend to repeat the same few tags
def _tags_in(text: str) -> tuple[str, ...]:
    parts = (" ".join(tidy(part).split()) for part in re.split("[,;|\n]", text))
    return tuple(_tag(part) for part in parts if part)


def _tag(text: str) -> str:
    tag = unicodedata.normalize("NFC", text.lower())
    if tag.startswith(DOMAIN_PREFIX):
        if domain := read_domain(tag.removeprefix(DOMAIN_PREFIX).strip()):
            return DOMAIN_PREFIX + domain
        raise ValueError(f"the tag {shown(text)!r} must name a host alone: domain:shop.example.")
    if len(tag) > _LONGEST_TAG or _NOT_TEXT.search(tag):
        raise ValueError(f"the tag {shown(text)!r} must be up to {_LONGEST_TAG} plain characters.")
    return tag
