"""Finds the items of an HTML or JSON listing, a sitemap or a feed, each with its link."""

import json
from dataclasses import dataclass

from bylgja.config.source import Listing
from bylgja.extract.document import Scope
from bylgja.extract.errors import NoListingError, ParseError
from bylgja.extract.html.tree import Element, Node, attribute_of, descendants, is_inside
from bylgja.extract.html.visible import collapse, visible_text
from bylgja.extract.jsondata import (
    JsonPath,
    as_text,
    items_of,
    reported_error,
    storable,
    unfiltered_paths,
)
from bylgja.extract.links import Links, LinkTemplate, link_text
from bylgja.extract.selectors import CssSelector
from bylgja.model import urls
from bylgja.model.records import Value
from bylgja.model.text import shorten

_ITEM_PATHS = {
    "urlset": "url",
    "sitemapindex": "url",
    "rss": "channel/item",
    "RDF": "item",
    "feed": "entry",
}
_STAMPS = ("lastmod", "updated", "modified", "pubDate", "date", "published")
_XML_BASE = "{http://www.w3.org/XML/1998/namespace}base"


@dataclass(frozen=True, slots=True)
class Box:
    """The part of a listing that shows one item."""

    scope: Scope
    link: str | None = None
    text: str = ""  # the text of its link
    stamp: str | None = None  # a date or text that shows a change, in place of its content
    other_links: tuple[Scope, ...] = ()  # the page's other links to the same place

    def summary(self) -> str:
        """Return what the listing says about the item, for noticing a change."""
        if self.stamp is not None:
            return self.stamp
        if self.scope.node is None:
            return json.dumps(self.scope.data, sort_keys=True)
        return visible_text(self.scope.node)


def link_boxes(
    selector: CssSelector, scope: Scope, links: Links, prefix: str | None = None
) -> list[Box]:
    """Return a box for each linked page. If several links lead there, one with text is used."""
    by_url: dict[str, list[Node]] = {}
    for url, element in links.found_by(selector, scope, prefix):
        by_url.setdefault(url, []).append(element)
    boxes = []
    for url, elements in by_url.items():
        main, text = _with_text(elements)
        other_links = tuple(scope.box(each) for each in elements if each is not main)
        boxes.append(Box(scope.box(main), url, text, stamp=text, other_links=other_links))
    return boxes


def _with_text(elements: list[Node]) -> tuple[Node, str]:
    """Return the first link with text, or else the first link with its tooltip or `alt` text."""
    for element in elements:
        if text := visible_text(element):
            return element, text
    first = elements[0]
    labels = (
        attribute_of(first, "title"),
        attribute_of(first, "aria-label"),
        *(attribute_of(image, "alt") for image in descendants(first, "img")),
    )
    return first, collapse(next(filter(None, labels), ""))


class MarkupBoxes:
    """Finds the items of an HTML or XML listing. Raises RuleError."""

    def __init__(self, listing: Listing) -> None:
        self._prefix = listing.link_prefix
        self._items = CssSelector(listing.item_selector) if listing.item_selector else None
        self._names_template = "template" in (listing.item_selector or "")
        self._link = CssSelector(listing.link_selector) if listing.link_selector else None

    def find(self, scope: Scope, links: Links) -> list[Box]:
        if self._items is None:
            return link_boxes(self._link, scope, links, self._prefix) if self._link else []
        elements = (each for each in self._items.nodes(scope) if self._is_item(each))
        boxes = (self._box(scope.box(element), links) for element in elements)
        return [box for box in boxes if box]

    def _is_item(self, element: Node) -> bool:
        """A box in a `template` is not an item: it holds placeholders such as `{{name}}`."""
        return self._names_template or not is_inside(element, "template")

    def _box(self, scope: Scope, links: Links) -> Box | None:
        if self._link is None:
            return Box(scope)
        found = links.found_by(self._link, scope, self._prefix)
        if not found:
            return None
        link = found[0][0]
        return Box(scope, link, _with_text([element for url, element in found if url == link])[1])


class JsonBoxes:
    """Finds the items of a JSON listing. Raises RuleError."""

    def __init__(self, listing: Listing, key_path: str = "listing") -> None:
        self._key_path = key_path
        self._prefix = listing.link_prefix
        self._items = JsonPath(listing.items_path or "@")
        self._unfiltered = unfiltered_paths(listing.items_path or "")
        self._link = JsonPath(listing.link_path) if listing.link_path else None
        self._template = LinkTemplate(listing.link_template) if listing.link_template else None

    def find(self, scope: Scope, links: Links, is_first_page: bool) -> list[Box]:
        """Add the items that lack a link to `links.unlinked`. Raises ParseError."""
        boxes = []
        for item in self._list(scope.data, is_first_page):
            link = links.to_page(self._href(item), self._prefix)
            if item is None:
                continue
            if link or not (self._link or self._template):
                boxes.append(Box(Scope(scope.document, data=item, is_box=True), link))
            else:
                links.unlinked.append(as_text(storable(item)))
        return boxes

    def filtered_out(self, scope: Scope) -> list[str]:
        """For a page that has no items, return a name for each that a filter in the path drops."""
        for path in self._unfiltered:
            found = path.search(scope.data)
            if isinstance(found, list) and (items := [each for each in found if each]):
                return [self._href(item) or as_text(item) for item in items]
        return []

    def _href(self, item: Value) -> str | None:
        href = link_text(self._link.search(item)) if self._link else None
        return href or (self._template.fill(item) if self._template else None)

    def _list(self, data: Value, is_first_page: bool) -> list[Value]:
        items = self._items.search(data)
        if isinstance(items, list):
            return items
        if isinstance(items, dict):
            return items_of(items)
        if not items and (not is_first_page or self._items.search(_nulls_as_lists(data)) == []):
            return []
        raise (ParseError if items or reported_error(data) else NoListingError)(
            f"{self._key_path}.items_path {self._items.path!r} finds no list in the reply, "
            f"which is {shorten(as_text(data), 120)!r}"
        )


def _nulls_as_lists(data: Value) -> Value:
    """Replace each null with `[]`, so that JMESPath can tell a null from a missing key."""
    if isinstance(data, dict):
        return {key: _nulls_as_lists(value) for key, value in data.items()}
    return [] if data is None else data


def feed_boxes(scope: Scope, links: Links) -> list[Box]:
    """Return a box for each item of a sitemap or feed. Raises ParseError."""
    root = scope.document.xml
    if root is None or root.tag not in _ITEM_PATHS:
        name = None if root is None else root.tag
        raise ParseError(f"the page is neither a sitemap nor a feed: it starts with <{name!s}>")
    boxes = []
    for item in root.iterfind(_ITEM_PATHS[str(root.tag)]):
        title = collapse(item.findtext("title") or "")
        stamp = next(filter(None, map(item.findtext, _STAMPS)), title)
        link = links.to_page(_href(item, scope.document.url))
        boxes.append(Box(scope.box(item), link, title, stamp.strip()))
    return boxes


def child_sitemaps(scope: Scope, links: Links) -> list[str]:
    root = scope.document.xml
    places = [] if root is None else root.findall("sitemap/loc")
    return list(dict.fromkeys(filter(None, (links.to_page(_text(each)) for each in places))))


def _href(item: Element, page_url: str) -> str | None:
    if location := _text(item.find("loc")):
        return location
    for link in (*item.iterfind("link"), *item.iterfind("atom-link")):
        href = link.get("href") if link.get("rel", "alternate") == "alternate" else None
        if href := href or _text(link):
            return _under_bases(href, link, page_url)
    guid = item.find("guid")
    if guid is not None and guid.get("isPermaLink") != "false" and urls.is_web(_text(guid)):
        return _text(guid)
    return None


def _under_bases(href: str, link: Element, page_url: str) -> str:
    base = page_url
    for element in reversed([link, *link.iterancestors()]):
        if (step := element.get(_XML_BASE)) is not None:
            base = urls.resolve(step, base) or base
    return urls.resolve(href, base) or href


def _text(element: Element | None) -> str:
    return "" if element is None else (element.text or "").strip()
