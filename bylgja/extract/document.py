"""A page, parsed once as the HTML, XML or JSON that it is."""

import codecs
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from bylgja.extract.attributes import AttributeIndex
from bylgja.extract.cuts import Cut, Opening, parse_opening
from bylgja.extract.decoding import decode, gunzip
from bylgja.extract.errors import ParseError
from bylgja.extract.html.tree import Element, parse_html
from bylgja.extract.jsondata import looks_like_json, parse_json
from bylgja.extract.xmltree import parse_xml
from bylgja.model import urls
from bylgja.model.fetching import Page
from bylgja.model.records import Value

Format = Literal["html", "xml", "json"]

_XML_START = re.compile(r"\s*<(?:\?xml|rss\b|feed\b|urlset\b)")
_XML_TYPE = re.compile(r"(?:text|application)/(?:(?!xhtml)[\w.-]+\+)?xml\b", re.I)
_HTML_TAG = re.compile(r"<(?:!doctype\s+)?html\b", re.I)
_URL_LINES = re.compile(r"(?:\s*+https?://\S++)++\s*")


@dataclass(frozen=True)
class Document:
    url: str
    format: Format
    root: Element | None = None  # of HTML and XML
    data: Value = None  # of JSON
    codec: str = "utf-8"
    opening: Opening | None = None  # if no more than that was parsed
    # Work that many fields or boxes would repeat, such as parsing one script's JSON.
    memo: dict[object, Any] = field(default_factory=dict, repr=False)

    @cached_property
    def base_url(self) -> str:
        """What relative links start from."""
        if self.format == "html" and self.root is not None:
            for base in self.root.iter("base"):
                if (href := base.get("href")) is not None:
                    url = urls.resolve(href, self.url)
                    return url if url and urls.is_web(url) else self.url
        return self.url

    @cached_property
    def attributes(self) -> AttributeIndex:
        assert self.root is not None
        return self.opening.attributes if self.opening else AttributeIndex(self.root)

    @cached_property
    def language(self) -> str | None:
        """The language that the page declares."""
        if self.root is None:
            return None
        if self.format == "xml":
            declared = self.root.get("{http://www.w3.org/XML/1998/namespace}lang")
            declared = declared or self.root.findtext("channel/language")
        else:
            declared = self.root.get("lang") or self.root.get("xml:lang")
        return (declared or "").strip() or None


@dataclass(frozen=True, slots=True)
class Scope:
    """Where fields are read: a whole document, or one box of it."""

    document: Document
    element: Element | None = None
    data: Value = None
    is_box: bool = False

    @classmethod
    def of(cls, document: Document) -> "Scope":
        return cls(document, document.root, document.data)

    def box(self, element: Element) -> "Scope":
        return Scope(self.document, element, is_box=True)


def parse_document(
    page: Page,
    encoding: str | None = None,
    expected: Format | None = None,
    max_bytes: int = 20_000_000,
    cut: Cut | None = None,
) -> Document:
    """Parse `page` as `expected`, or else as what it looks like. Raises ParseError.

    With `cut`, only the opening of HTML is parsed, which can raise NeedsWholePageError.
    """
    body = gunzip(page.body, max_bytes)
    text, codec = decode(body, page.content_type, "utf-8" if page.is_rendered else encoding)
    if expected == "json":
        return Document(page.url, "json", data=parse_json(_json_text(text, page)))
    if expected == "xml":
        return Document(page.url, "xml", parse_xml(_xml_text(text)))
    if expected is None and (document := _unless_html(text, page)):
        return document
    is_intact = codec == "utf-8" and "\ufffd" not in text and not body.startswith(codecs.BOM_UTF8)
    if cut:
        opening = parse_opening(body if is_intact else text.encode(errors="replace"), cut)
        return Document(page.url, "html", opening.root, codec=codec, opening=opening)
    return Document(page.url, "html", parse_html(text, body if is_intact else None), codec=codec)


def _unless_html(text: str, page: Page) -> Document | None:
    """Servers mislabel pages, so what fails to parse is an error only if label and look agree."""
    if looks_like_json(text):
        try:
            return Document(page.url, "json", data=parse_json(text))
        except ParseError:
            if "json" in page.content_type.lower():
                raise
    is_labelled_xml = _XML_TYPE.match(page.content_type)
    if (is_labelled_xml or _XML_START.match(text)) and not _HTML_TAG.search(text, 0, 8192):
        try:
            return Document(page.url, "xml", parse_xml(text))
        except ParseError:
            if is_labelled_xml and _XML_START.match(text):
                raise
    return None


def _json_text(text: str, page: Page) -> str:
    """A browser shows a JSON reply inside a `pre`."""
    if page.is_rendered and not looks_like_json(text):
        return parse_html(text).findtext("body/pre") or text
    return text


def _xml_text(text: str) -> str:
    """A sitemap may be plain text, one URL a line."""
    if not _URL_LINES.fullmatch(text):
        return text
    lines = text.replace("&", "&amp;").replace("<", "&lt;").split()
    return "".join(["<urlset>", *(f"<url><loc>{line}</loc></url>" for line in lines), "</urlset>"])
