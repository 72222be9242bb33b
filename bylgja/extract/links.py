"""Resolves links as a browser does."""

import re
from collections.abc import Collection
from itertools import chain
from urllib.parse import quote

from bylgja.config.source.placeholders import PLACEHOLDER
from bylgja.extract.document import Document, Scope
from bylgja.extract.errors import RuleError
from bylgja.extract.html.tree import Element, Node, ancestors, attribute_of, descendants
from bylgja.extract.jsondata import JsonPath, as_text, storable
from bylgja.extract.selectors import CssSelector
from bylgja.model import urls
from bylgja.model.records import Value
from bylgja.model.text import shorten

_ABSOLUTE = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*:|//")
_OTHER_SCHEME = re.compile(r"(?!https?:)[a-z][a-z0-9+.-]*:", re.I)
_QUERY = re.compile(r"([^?#]*\?)([^#]*)(.*)", re.S)
_EDGES = "".join(map(chr, range(0x21)))


def resolve_link(href: str, document: Document, prefix: str | None = None) -> str | None:
    """Return the absolute URL, or None if the link is malformed."""
    href = href.strip(_EDGES)
    if prefix and not _ABSOLUTE.match(href):
        href = f"{prefix.rstrip('/')}/{href.removeprefix('./').lstrip('/')}"
    is_legacy = not href.isascii() and not document.codec.startswith("utf")
    if is_legacy and (parts := _QUERY.fullmatch(href)):
        # A browser sends a query in the encoding of the page that holds it.
        query = parts[2].encode(document.codec, "replace")
        href = parts[1] + quote(query, safe="!$%&()*+,/:;=?@[\\]^`{|}") + parts[3]
    return urls.resolve(href, document.base_url)


class Links:
    """Resolves one page's links, and keeps the malformed and missing ones to be reported."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.bad: dict[str, None] = {}
        self.unlinked: list[str] = []  # The JSON of each item that has no link.

    def to_page(self, href: str | None, prefix: str | None = None) -> str | None:
        """Return the URL that `href` leads to, or None if that is not a web page."""
        written = (href or "").strip(_EDGES)
        if written in ("", "#") or _OTHER_SCHEME.match(written):
            return None
        url = resolve_link(written, self.document, prefix)
        if url is None:
            self.bad[shorten(written, 500)] = None
        return url if url and urls.is_web(url) else None

    def resolved(self, href: str) -> str | None:
        """Return what `to_page` would, for a link that is not worth a report if it is malformed."""
        return Links(self.document).to_page(href)

    def found_by(
        self, selector: CssSelector, scope: Scope, prefix: str | None = None
    ) -> list[tuple[str, Node]]:
        """List each page that the selector's matches lead to, with the element that matched."""
        found = (
            (self.to_page(_href(selector, node), prefix), node) for node in selector.nodes(scope)
        )
        return [(url, node) for url, node in found if url]


def _href(selector: CssSelector, node: Node) -> str | None:
    """A selector may name the link itself, something that holds it, or something inside it."""
    taken = selector.take(node)
    if not isinstance(taken, Node):
        return None if taken is None else str(taken)
    if isinstance(node, Element):  # of XML, where the link may be the element's text
        return node.get("href", None if node.tag == "a" else node.text)
    if (href := attribute_of(node, "href")) is not None or node.tag == "a":
        return href
    near = chain(descendants(node, "a"), (each for each in ancestors(node) if each.tag == "a"))
    return next((href for link in near if (href := attribute_of(link, "href")) is not None), None)


class LinkTemplate:
    """A link such as `/p/{id}` that is filled in from a JSON item. Raises RuleError.

    The placeholders that `kept` names are left as they are.
    """

    def __init__(self, template: str, kept: Collection[str] = ()) -> None:
        self._template = template
        names = PLACEHOLDER.findall(template)
        if not names:
            raise RuleError(f"{template!r} gives every item one link; name a key, like /p/{{id}}.")
        self._paths = {
            name: JsonPath(f'"{name}"' if re.fullmatch(r"(?!@$)[\w@$-]+", name) else name)
            for name in names
            if name not in kept
        }

    def fill(self, item: Value) -> str | None:
        """Return the link, or None if the item lacks one of its keys."""
        parts = {name: link_text(path.search(item)) for name, path in self._paths.items()}
        if not all(parts.values()):
            return None

        def spell(placeholder: re.Match[str]) -> str:
            if (part := parts.get(placeholder[1])) is None:
                return placeholder[0]
            if placeholder.start() == 0 and urls.is_web(part):
                return part
            return quote(re.sub("%(?![0-9A-Fa-f]{2})", "%25", part), safe="/%:@,")

        return PLACEHOLDER.sub(spell, self._template)


def link_text(value: Value) -> str | None:
    """Return a JSON text or number as part of a URL, or None for any other value."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    plain = storable(value)
    return None if plain is None else as_text(plain)
