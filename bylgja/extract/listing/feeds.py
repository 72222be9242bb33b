"""The pages that a sitemap or an RSS or Atom feed lists, and the sitemaps that an index lists."""

from bylgja.extract.document import Scope
from bylgja.extract.errors import ParseError
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import collapse
from bylgja.extract.links import Links
from bylgja.extract.listing.boxes import Box
from bylgja.model import urls

_ITEM_PATHS = {
    "urlset": "url",
    "sitemapindex": "url",
    "rss": "channel/item",
    "RDF": "item",
    "feed": "entry",
}
_STAMPS = ("lastmod", "updated", "modified", "pubDate", "date", "published")
_XML_BASE = "{http://www.w3.org/XML/1998/namespace}base"


def feed_boxes(scope: Scope, links: Links) -> list[Box]:
    """A box for each item, with no link if it names none. Raises ParseError."""
    root = scope.element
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
    places = [] if scope.element is None else scope.element.findall("sitemap/loc")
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
