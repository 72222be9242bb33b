"""Parses a page as HTML, XML or JSON."""

import codecs
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from selectolax.lexbor import LexborNode

from bylgja.extract.decoding import codec_of, gunzip, to_text
from bylgja.extract.errors import ParseError, TooLargeError
from bylgja.extract.formats.packing import is_data_file
from bylgja.extract.former import is_reading_formerly
from bylgja.extract.html.tree import Element, HtmlTree, Node, attribute_of
from bylgja.extract.jsondata import looks_like_json, parse_json
from bylgja.extract.xmltree import parse_xml
from bylgja.model import urls
from bylgja.model.fetching import Page
from bylgja.model.files import ROWS_TYPE
from bylgja.model.records import Value

Format = Literal["html", "xml", "json"]

_Kept = TypeVar("_Kept")

_XML_START = re.compile(r"\s*<(?:\?xml|rss\b|feed\b|urlset\b)")
_XML_TYPE = re.compile(r"(?:text|application)/(?:(?!xhtml)[\w.-]+\+)?xml\b", re.I)
_HTML_START = re.compile(rb"\s*+<(?!\?xml|rss\b|feed\b|urlset\b)")
_HTML_TAG = re.compile(r"<(?:!doctype\s+)?html\b", re.I)
_URL_LINES = re.compile(r"(?:\s*+https?://\S++)++\s*")


@dataclass(frozen=True, slots=True)
class Document:
    url: str
    format: Format
    base_url: str  # what relative links start from
    html: HtmlTree | None = None
    xml: Element | None = None
    data: Value = None  # of JSON
    codec: str = "utf-8"
    language: str | None = None  # as the page declares it
    is_rows: bool = False  # `data` is rows of a file
    # Work that many fields or boxes would repeat, such as parsing one script's JSON.
    memo: dict[object, Any] = field(default_factory=dict, repr=False)

    def once(self, key: object, work: Callable[[], _Kept]) -> _Kept:
        """Return what `work` gives, calling it only the first time for each key."""
        if key not in self.memo:
            self.memo[key] = work()
        kept: _Kept = self.memo[key]
        return kept

    def element_of(self, node: Node) -> Element:
        """Return the node as an lxml element. For HTML, the first call copies the whole tree."""
        if not isinstance(node, LexborNode):
            return node
        assert self.html is not None
        return self.html.lxml.elements[node]

    def node_of(self, node: Node) -> Node:
        """Return the page's own node, even if given its lxml copy."""
        return self.html.lxml.nodes[node] if self.html and isinstance(node, Element) else node


@dataclass(frozen=True, slots=True, eq=False)
class Scope:
    """Where fields are read: a whole document, or one box of it."""

    document: Document
    node: Node | None = None  # None in JSON
    data: Value = None
    is_box: bool = False

    @classmethod
    def of(cls, document: Document) -> "Scope":
        return cls(document, document.html.root if document.html else document.xml, document.data)

    def box(self, node: Node) -> "Scope":
        return Scope(self.document, self.document.node_of(node), is_box=True)

    @property
    def element(self) -> Element | None:
        """The node as an lxml element, which is costly for HTML: see `Document.element_of`."""
        return None if self.node is None else self.document.element_of(self.node)


def parse_document(
    page: Page,
    encoding: str | None = None,
    expected: Format | None = None,
    max_bytes: int = 20_000_000,
    predicts_copies: bool = True,
) -> Document:
    """Parse `page` as `expected`, or else as what it looks like. Raises ParseError.

    Where JSON is expected, a data file gives the list of its rows, and a PDF its text. For
    `predicts_copies`, see `check_html_size`.
    """
    if expected == "json" and is_data_file(page):
        from bylgja.extract.formats.files import FileReader

        data = FileReader(encoding=encoding).whole(page, max_bytes)
        return Document(page.url, "json", page.url, data=data)
    body = gunzip(_whole_body(page, max_bytes) if expected == "json" else page.body, max_bytes)
    codec = codec_of(body, page.content_type, "utf-8" if page.is_rendered else encoding)
    body = body.removeprefix(codecs.BOM_UTF8)
    # lexbor reads UTF-8 itself, so the usual page is never decoded.
    if codec == "utf-8" and (expected == "html" or (not expected and _is_surely_html(body, page))):
        return _html_document(page, body, codec, predicts_copies)
    text = to_text(body, codec)
    if expected == "json":
        data, is_rows = parse_json(_json_text(text, page)), page.content_type == ROWS_TYPE
        return Document(page.url, "json", page.url, data=data, is_rows=is_rows)
    if expected == "xml":
        return _xml_document(page, _xml_text(text))
    if expected is None and (document := _unless_html(text, page)):
        return document
    return _html_document(page, text.encode(errors="replace"), codec, predicts_copies)


def _whole_body(page: Page, max_bytes: int) -> bytes:
    """JSON that is served under the name of a data file has been spooled like one."""
    if page.spool is None:
        return page.body
    if page.spool.size > max_bytes:
        raise TooLargeError(f"the answer is over {max_bytes:,} bytes (request.max_bytes)")
    with page.spool.open() as file:
        return file.read()


def _html_document(page: Page, utf8: bytes, codec: str, predicts_copies: bool) -> Document:
    root: Node
    if is_reading_formerly():
        from bylgja.extract.former.tree import former_tree

        root = xml = former_tree(utf8)
        tree, href = None, next(iter(xml.xpath("//base/@href", smart_strings=False)), None)
    else:
        is_xhtml = "xhtml" in page.content_type.lower() and not page.is_rendered
        tree, xml = HtmlTree(utf8, is_xhtml, predicts_copies), None
        root, href = tree.root, tree.base_href
    base = None if href is None else urls.resolve(href, page.url)
    base_url = base if base and urls.is_web(base) else page.url
    declared = attribute_of(root, "lang") or attribute_of(root, "xml:lang")
    language = (declared or "").strip() or None
    return Document(page.url, "html", base_url, tree, xml, codec=codec, language=language)


def _xml_document(page: Page, text: str) -> Document:
    root = parse_xml(text)
    declared = root.get("{http://www.w3.org/XML/1998/namespace}lang")
    language = (declared or root.findtext("channel/language") or "").strip() or None
    return Document(page.url, "xml", page.url, xml=root, language=language)


def _is_surely_html(body: bytes, page: Page) -> bool:
    return bool(_HTML_START.match(body)) and not _XML_TYPE.match(page.content_type)


def _unless_html(text: str, page: Page) -> Document | None:
    """Servers mislabel pages, so bad JSON or XML is an error only if the header names it too."""
    if looks_like_json(text):
        try:
            return Document(page.url, "json", page.url, data=parse_json(text))
        except ParseError:
            if "json" in page.content_type.lower():
                raise
    is_labelled_xml = _XML_TYPE.match(page.content_type)
    if (is_labelled_xml or _XML_START.match(text)) and not _HTML_TAG.search(text, 0, 8192):
        try:
            return _xml_document(page, text)
        except ParseError:
            if is_labelled_xml and _XML_START.match(text):
                raise
    return None


def _json_text(text: str, page: Page) -> str:
    """A browser shows a JSON reply inside a `pre`."""
    if page.is_rendered and not looks_like_json(text):
        pre = HtmlTree(text.encode(errors="replace")).root.css_first("body > pre")
        return (pre.text() if pre else "") or text
    return text


def _xml_text(text: str) -> str:
    """A sitemap may be plain text, one URL a line."""
    if not _URL_LINES.fullmatch(text):
        return text
    lines = text.replace("&", "&amp;").replace("<", "&lt;").split()
    return "".join(["<urlset>", *(f"<url><loc>{line}</loc></url>" for line in lines), "</urlset>"])
