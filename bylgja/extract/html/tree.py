"""The tree that a browser builds from HTML, and functions that read a node of HTML or XML.

lexbor parses HTML and runs CSS selectors on it. XPath needs lxml, so it runs on a node-for-node
copy of lexbor's tree, which is made only when something asks for it.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from operator import itemgetter
from typing import Any, TypeAlias

from lxml import etree
from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode, SelectolaxError

from bylgja.extract.html.emails import MASKED_ELEMENTS, MASKED_TEXT, restore_emails
from bylgja.extract.html.limits import check_html_size
from bylgja.extract.wordset import word_set

Element: TypeAlias = etree._Element
# Use `is_same` or a set to compare nodes: `==` on two of lexbor's compares their markup.
Node: TypeAlias = LexborNode | Element

# Written without a value, these read as their own name, so that `attr` gives a filled value.
FLAG_ATTRIBUTES = word_set(
    "checked compact declare defer disabled ismap multiple nohref noresize noshade nowrap "
    "readonly selected"
)

STRUCK_TAGS = word_set("del s strike")

_TABLE_HOLDERS = word_set("table tbody tfoot thead tr")
_SELF_CLOSED_TAG = re.compile(
    rb"""<(?!br\b)([a-zA-Z][\w:-]*+)((?>"[^"<]*+"|'[^'<]*+'|[^<>])*?)/>"""
)
# lxml refuses control characters, so its copy holds Unicode noncharacters in their place.
_CONTROLS = {code: 0xFDD0 + code for code in range(32) if chr(code) not in "\t\n\r"}
_TO_LXML = {**_CONTROLS, 0xFFFE: 0xFFFD, 0xFFFF: 0xFFFD}
_FROM_LXML = {stand_in: code for code, stand_in in _CONTROLS.items()}
_REFUSED_IN_TEXT = re.compile(f"[{''.join(map(chr, _TO_LXML))}]")
_REFUSED_IN_TAG = re.compile(r"""[&<>/"'\s]""")


class HtmlTree:
    """A page in UTF-8, parsed. Only one thread may use it. Raises ParseError past a limit.

    Unlike in a browser, the content of `noscript` and `template` is part of the tree.
    """

    def __init__(self, markup: bytes, is_xhtml: bool = False, predicts_copies: bool = True) -> None:
        parser = None if is_xhtml else _parse(markup, predicts_copies)
        # XHTML that is labelled as HTML has no body if its head holds a `<script/>`.
        if parser is None or (parser.body and not parser.body.first_child and b"/>" in markup):
            parser = _parse(_SELF_CLOSED_TAG.sub(rb"<\1\2></\1>", markup), predicts_copies)
        assert parser.root is not None
        self.root: LexborNode = parser.root
        self.base_href: str | None = None
        self.has_table_forms = False  # a form opens between a table's rows or cells
        self._copies: dict[LexborNode | None, LxmlCopy] = {}
        self._rearranged: LexborNode | None = None
        self._are_siblings_ready = False
        self._scan()

    def _scan(self) -> None:
        """Find what needs attention in one pass, since each pass costs as much as a selector."""
        holders, has_masked_emails = [self.root], False
        while holders:
            holder = holders.pop()
            for node in holder.css(f"base, form, noscript, template, {MASKED_ELEMENTS}"):
                if node.tag == "base":
                    if self.base_href is None:
                        self.base_href = attribute_of(node, "href")
                elif node.tag == "form":
                    self.has_table_forms |= _is_in_table(node)
                elif node.tag == "noscript":
                    _parse_noscript(node)
                    has_masked_emails |= node.css_first(MASKED_ELEMENTS) is not None
                elif node.tag != "template":
                    has_masked_emails = True
                elif not is_same(node, holder) and _attach_template(node):
                    holders.append(node)
        if has_masked_emails:
            restore_emails(self.root)

    def prepare_sibling_counts(self) -> None:
        """Remove the doctype and each `<?php ?>`, which lexbor's `:nth-child()` would count."""
        if self._are_siblings_ready:
            return
        self._are_siblings_ready = True
        while before := self.root.prev:
            before.decompose()
        if b"<?" in self.root.parser.raw_html:
            for node in [each for each in self.root.traverse() if each.tag is None]:
                holder = self.root.parser.create_node("div")
                holder.inner_html = f"<!--{(node.html or '')[1:-1]}-->"
                node.replace_with(holder.first_child or "", move=True)

    @property
    def lxml(self) -> "LxmlCopy":
        """The tree's lxml copy; during `rows_in_forms`, a copy of the rearranged part."""
        if self._rearranged not in self._copies:
            self._copies[self._rearranged] = LxmlCopy(self._rearranged or self.root)
        return self._copies[self._rearranged]

    @contextmanager
    def rows_in_forms(self, within: LexborNode) -> Iterator[None]:
        """Nest `<table><form><tr>` for a moment as the source does. A browser empties the form."""
        moves = [
            (form, row, row.parent, row.next)
            for form in within.css("form")
            if _is_in_table(form)
            for row in _rows_after(form)
        ]
        for form, row, _, _ in moves:
            form.insert_child(row, move=True)
        self._rearranged = within
        try:
            yield
        finally:
            self._rearranged = None
            for _, row, parent, following in reversed(moves):
                if following is not None:
                    following.insert_before(row, move=True)
                elif parent is not None:
                    parent.insert_child(row, move=True)


def _parse(markup: bytes, predicts_copies: bool) -> LexborHTMLParser:
    check_html_size(markup, predicts_copies)
    try:
        # With events, a long `select` takes quadratic time. Without scripting, an image in a
        # `noscript` would end the head, which it does not do in a browser.
        return LexborHTMLParser(markup, options=LexborDocumentOptions.WO_EVENTS, scripting=True)
    except SelectolaxError:
        raise MemoryError from None  # no markup is invalid


def _parse_noscript(noscript: LexborNode) -> None:
    text = noscript.first_child
    if text is not None and text.is_text_node and text.next is None:
        holder = noscript.parser.create_node("div")
        holder.inner_html = text.text_content or ""
        text.decompose()
        for child in holder.iter(include_text=True):
            noscript.insert_child(child, move=True)


def _attach_template(template: LexborNode) -> bool:
    """Make the template's content its children. Return whether it had any."""
    if template.first_child is None:
        for content in template.template_fragments():
            for child in content.iter(include_text=True):
                template.insert_child(child, move=True)
            return template.first_child is not None
    return False


def _is_in_table(form: LexborNode) -> bool:
    return form.parent is not None and form.parent.tag in _TABLE_HOLDERS


def _rows_after(form: LexborNode) -> Iterator[LexborNode]:
    parts = (
        part
        for sibling in following_siblings(form)
        for part in (sibling.iter() if sibling.tag == "tbody" else (sibling,))
    )
    return takewhile(lambda part: part.tag != "form", parts)


class LxmlCopy:
    """An lxml copy of a lexbor element and all that it holds, with names in lower case.

    It is built node by node: libxml2 would nest the serialised HTML by rules of its own.
    """

    def __init__(self, top: LexborNode) -> None:
        # An element of an HTML parser accepts names that XML does not, such as `@click`.
        self.root: Element = etree.HTMLParser().makeelement(_lxml_tag(top))
        _copy_attributes(top, self.root)
        pairs = [(top, self.root)]
        for node, element in pairs:  # the list grows as children are found
            last: Element | None = None
            text = ""
            for child in node.iter(True):
                if child.is_text_node:
                    text += child.text_content or ""
                    continue
                if text:
                    _append_text(element, last, text)
                    text = ""
                if child.is_element_node:
                    last = _append_element(element, child)
                    pairs.append((child, last))
                else:
                    last = _append_comment(element, child)
            if text:
                _append_text(element, last, text)
        self.elements = dict(pairs)
        self.nodes = dict(map(itemgetter(1, 0), pairs))
        self._unwrap_emails(top)

    def _unwrap_emails(self, top: LexborNode) -> None:
        """Leave only the text of an address that was masked, as a browser does."""
        runs: dict[tuple[Element, Element | None], list[str | None]] = {}
        for element in map(self.elements.__getitem__, top.css(f"[{MASKED_TEXT}]")):
            parent, last = element.getparent(), element.getprevious()
            if parent is not None and not len(element):
                run = runs.setdefault((parent, last), [parent.text if last is None else last.tail])
                run += element.text, element.tail
                parent.remove(element)
        for (parent, last), run in runs.items():
            _append_text(parent, last, "".join(filter(None, run)))


def _append_text(parent: Element, last: Element | None, text: str) -> None:
    try:
        if last is None:
            parent.text = text
        else:
            last.tail = text
    except ValueError:
        _append_text(parent, last, _for_lxml(text))


def _append_element(parent: Element, node: LexborNode) -> Element:
    attributes: Any = node.attributes
    tag = node.tag or ""
    names = tag + "".join(attributes)
    if names.islower() and "{" not in names:
        try:
            return etree.SubElement(parent, tag, attributes)
        except (ValueError, TypeError):
            pass  # an odd name, a control character, or an attribute with no value
    element = etree.SubElement(parent, _lxml_tag(node))
    _copy_attributes(node, element)
    return element


def _append_comment(parent: Element, node: LexborNode) -> Element:
    """A processing instruction becomes a comment too."""
    markup = node.html or ""
    comment = etree.Comment("")
    comment.text = _for_lxml(markup[4:-3] if node.is_comment_node else markup[1:-1])
    parent.append(comment)
    return comment


def _copy_attributes(node: LexborNode, element: Element) -> None:
    for name, text in node.attributes.items():
        # A leading `{}` keeps lxml from reading the start of `{{name}}` as a namespace.
        key = "{}" + _for_lxml(name.lower())
        value: Any = name if text is None and name in FLAG_ATTRIBUTES else text and _for_lxml(text)
        element.set(key, value)


def _lxml_tag(node: LexborNode) -> str:
    tag = (node.tag or "").lower()
    return tag if tag.isalnum() else _REFUSED_IN_TAG.sub("_", _for_lxml(tag))


def _for_lxml(text: str) -> str:
    return text.translate(_TO_LXML) if _REFUSED_IN_TEXT.search(text) else text


def from_lxml(text: str) -> str:
    """Return a text of an `LxmlCopy` as the page has it."""
    return text if text.isascii() else text.translate(_FROM_LXML)


def is_same(one: object, other: object) -> bool:
    if isinstance(one, LexborNode) and isinstance(other, LexborNode):
        return one.mem_id == other.mem_id
    return one is other


def attribute_of(node: Node, name: str) -> str | None:
    """Return an attribute as written. Its name matches in any case, and in any XML namespace."""
    wanted = name.lower()
    if isinstance(node, LexborNode):
        value = node.attrs.get(wanted, False)
        if value is None:
            return wanted if wanted in FLAG_ATTRIBUTES else ""
        return value if isinstance(value, str) else None
    for key, text in node.items():
        if key.lower() == wanted or key.endswith("}" + name.rpartition(":")[2]):
            return text
    return None


def contents(node: Node) -> Iterator[Node | str]:
    """Yield the texts and elements directly inside a node, in order, with "" for a comment."""
    if isinstance(node, LexborNode):
        for child in node.iter(include_text=True):
            yield child if child.is_element_node else child.text_content or ""
    else:
        yield node.text or ""
        for element in node:
            yield element if isinstance(element.tag, str) else ""
            yield element.tail or ""


def text_content(node: Node) -> str:
    """Return all the text inside a node, visible or not, with its white space."""
    return node.text() if isinstance(node, LexborNode) else "".join(node.itertext())


def descendants(node: Node, tag: str = "*") -> list[Node]:
    """Return the elements with this tag, in document order, starting with the node itself."""
    return [*node.css(tag)] if isinstance(node, LexborNode) else [*node.iter(tag)]


def ancestors(node: Node) -> Iterator[Node]:
    """Yield the elements around a node, the nearest first."""
    if isinstance(node, LexborNode):
        parent = node.parent
        while parent is not None and parent.is_element_node:
            yield parent
            parent = parent.parent
    else:
        yield from node.iterancestors()


def is_inside(node: Node, tag: str) -> bool:
    return any(ancestor.tag == tag for ancestor in ancestors(node))


def following_siblings(node: LexborNode) -> Iterator[LexborNode]:
    sibling = node.next
    while sibling is not None:
        if sibling.is_element_node:
            yield sibling
        sibling = sibling.next
