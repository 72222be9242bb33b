"""Reads one field from a page or a box, before any `stage` or `type` is applied."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from selectolax.lexbor import LexborNode

from bylgja.config.source import Field
from bylgja.extract.document import Scope
from bylgja.extract.errors import ConversionError, RuleError
from bylgja.extract.former import is_reading_formerly
from bylgja.extract.html.cents import with_cents_of
from bylgja.extract.html.tree import (
    Element,
    HtmlTree,
    Node,
    ancestors,
    attribute_of,
    descendants,
    is_same,
    text_content,
)
from bylgja.extract.html.visible import amount_text, collapse, inner_html, visible_text
from bylgja.extract.jsondata import JsonPath, as_text, embedded_json, first_of, storable
from bylgja.extract.jsonld import LinkedData, LinkedPath
from bylgja.extract.product import product_of
from bylgja.extract.selectors import (
    CssSelector,
    Exclusion,
    Match,
    Selector,
    XPathSelector,
    compile_pattern,
    text_of,
)
from bylgja.extract.within import html_scope
from bylgja.model.records import Value, is_filled
from bylgja.model.text import shorten

# Feed elements whose text is itself HTML.
_HOLDS_HTML = frozenset({"description", "encoded", "summary", "content"})
_TEXT_STEP = re.compile(r"(?<=[^/\s])/{1,2}(?:text\(\)(?:\[\d+\])?|@[\w:-]+)\s*$")
_AROUND_A_MATCH = 16  # characters in which the unit of a number that a pattern found can stand


class Located(NamedTuple):
    """A field's value, with the HTML element and the text that gave it or its first item."""

    value: Value
    node: LexborNode | None = None
    text: str = ""


class RowReader:
    """Reads labels and values from the rows of a table or list. Raises RuleError."""

    def __init__(
        self,
        key_selector: str,
        value_selector: str,
        is_amount: bool = False,
        exclude: Iterable[str] = (),
    ) -> None:
        self._exclusion = Exclusion(exclude)
        self._is_amount = is_amount
        self._keys = CssSelector(key_selector)
        self._values = CssSelector(value_selector)

    def read(self, scope: Scope, rows: Iterable[Match]) -> dict[str, Value]:
        """Return the values by label. If a label repeats, its first value is kept."""
        found: dict[str, Value] = {}
        for row in (scope.box(each) for each in rows if isinstance(each, Node)):
            assert row.node is not None
            skipped = self._exclusion.inside(row.node, row)
            for key, value in _pairs(row, self._keys.nodes(row), self._values.nodes(row)):
                label = text_of(self._keys.take(key), skipped)
                if label and found.get(label) is None:
                    cell = self._values.take(value)
                    if self._is_amount and isinstance(cell, Node) and not is_reading_formerly():
                        cell = amount_text(cell, skipped)
                    found[label] = text_of(cell, skipped) or None
        return found


def folded_label(label: str) -> str:
    """Return a label in the form in which it is compared: any case, with or without a colon."""
    return " ".join(label.casefold().split()).rstrip(":： ")


def _pairs(row: Scope, keys: list[Node], values: list[Node]) -> list[tuple[Node, Node]]:
    """Pair each label with its value. A `dl` or a row of four cells holds several pairs."""
    if len(keys) == len(values):
        return list(zip(keys, values, strict=True))
    # With a heading among them, or two values to a label, each label takes the next beside it.
    labels, cells = set(keys), set(values)
    next_cell: dict[Node | None, Node] = {}
    pairs = []
    for element in reversed([] if row.node is None else descendants(row.node)):
        parent = next(ancestors(element), None)
        if element in labels and parent in next_cell:
            pairs.append((element, next_cell[parent]))
        if element in cells:
            next_cell[parent] = element
    is_clear = pairs and labels.isdisjoint(cells)  # not so with `td` and `td + td`
    return pairs[::-1] if is_clear else list(zip(keys[:1], values, strict=False))


class FieldReader:
    """Finds and retrieves one field. Raises RuleError."""

    def __init__(self, field: Field) -> None:
        self.field = field
        self._selectors: list[Selector] = [CssSelector(css) for css in field.selectors]
        if field.xpath:
            self._selectors.append(XPathSelector(field.xpath))
        # An XPath that ends in `text()` or an attribute finds no element, but the rest of it does.
        holder = _TEXT_STEP.sub("", field.xpath or "")
        self._holder: XPathSelector | None = None
        with suppress(RuleError):
            self._holder = XPathSelector(holder) if holder != (field.xpath or "") else None
        is_linked = field.retrieve == "jsonld"
        self._linked_path = LinkedPath(field.path or "") if is_linked else None
        self._is_product = field.retrieve == "product"
        is_json_path = not (is_linked or self._is_product)
        self._path = JsonPath(field.path) if field.path and is_json_path else None
        is_search = field.retrieve in ("regexp", "regexpall")
        self._pattern = compile_pattern(field.pattern or "") if is_search else None
        # A stage is given the text as a reader sees it, and may join the cents in its own way.
        is_numeric = field.type in ("number", "integer") and not field.stage
        self._rows = (
            RowReader(
                field.key_selector or "", field.value_selector or "", is_numeric, field.exclude
            )
            if field.retrieve == "batch_fields"
            else None
        )
        self._exclusion = Exclusion(field.exclude)
        self._is_amount = is_numeric and field.retrieve == "plaintext"
        self._finds_amount = is_numeric and is_search and not field.attr
        self._in_fragment: FieldReader | None = None  # reads HTML that the path finds in JSON
        if self._path and self._selectors:
            kind = "plaintext" if field.retrieve == "json" else field.retrieve
            self._in_fragment = FieldReader(replace(field, path=None, retrieve=kind))
        self.is_list = field.multiple or field.retrieve == "regexpall"

    def locate(self, scope: Scope) -> Located:
        """Return what `read` does, and where it was found."""
        tried: list[tuple[Selector, Match]] = []
        value = self.read(scope, tried)
        first = first_of(value)
        text = first if isinstance(first, str) else ""
        if not tried or not is_filled(value):
            return Located(value, None, text)
        selector, match = tried[0 if self.is_list else -1]
        if self._pattern and text:
            whole = as_text(self._content(match, scope))
            start = max(0, whole.find(text))
            before = re.split(r"\d", whole[max(0, start - _AROUND_A_MATCH) : start])[-1]
            text = before + whole[start : start + len(text) + _AROUND_A_MATCH]
        if isinstance(match, LexborNode):
            return Located(value, match, text)
        return Located(value, next(iter(self._nodes_of(selector, scope)), None), text)

    def nodes(self, scope: Scope) -> list[LexborNode]:
        """Return every HTML element that one of the field's selectors matches."""
        return [node for each in self._selectors for node in self._nodes_of(each, scope)]

    def value_in(self, node: LexborNode, scope: Scope) -> Value:
        """Return what the field would read if its selector matched this element."""
        first = self._selectors[0] if self._selectors else None
        match = first.take(node) if isinstance(first, CssSelector) else node
        return None if match is None else self._retrieve([match], scope)

    def _nodes_of(self, selector: Selector, scope: Scope) -> list[LexborNode]:
        if isinstance(selector, CssSelector):
            return [node for node in selector.nodes(scope) if isinstance(node, LexborNode)]
        matches = (self._holder or selector).all(scope)
        return [match for match in matches if isinstance(match, LexborNode)]

    def read(self, scope: Scope, tried: list[tuple[Selector, Match]] | None = None) -> Value:
        """Return the field's value. Raises ConversionError, or ParseError if an XPath fails.

        `tried` is filled with the matches that the last selector gave, as far as they were read.
        """
        if self._is_product:
            return self._pick([product_of(scope.document).value(self.field.path or "")])
        if scope.document.format == "json":
            return self._from_json(scope)
        reads_box = scope.is_box and self.field.retrieve == "json"
        if scope.node is None or (self._path and not (self._selectors or reads_box)):
            return self._pick(())
        if not self._selectors:
            return self._retrieve([scope.node], scope)
        value: Value = None
        for selector in self._selectors:
            matches = self._matches(selector, scope)
            if tried is not None:
                matches = _recorded(selector, matches, tried)
            value = self._retrieve(matches, scope)
            if is_filled(value):
                break
        return value

    def _matches(self, selector: Selector, scope: Scope) -> Iterator[Match]:
        """Yield the matches lazily, since the first is usually enough and is cheaper to find."""
        first = None if self.is_list else selector.first(scope)
        if first is not None:
            yield first
            if self.field.retrieve in ("plaintext", "html"):
                return
            yield from (match for match in selector.all(scope) if not is_same(match, first))
        elif self.is_list:
            yield from selector.all(scope)

    def _retrieve(self, matches: Iterable[Match], scope: Scope) -> Value:
        if self._rows:
            return self._pick([self._rows.read(scope, matches) or None])
        if self._linked_path:
            return self._pick(self._linked_path.search(_linked_data(scope, matches), self.is_list))
        if self.field.retrieve == "json":
            return self._from_embedded(matches, scope)
        if self._finds_amount:
            return self._pick(each for match in matches for each in self._amounts(match, scope))
        found = (self._content(match, scope) for match in matches)
        return self._pick(self._search(found) if self._pattern else found)

    def _amounts(self, match: Match, scope: Scope) -> Iterator[Value]:
        """Yield what the pattern finds, with cents that ran into their amount set apart again."""
        skipped = self._exclusion.inside(match, scope)
        joined = amount_text(match, skipped) if isinstance(match, LexborNode) else ""
        for found in self._search([self._content(match, scope)]):
            yield with_cents_of(joined, found) if isinstance(found, str) else found

    def _content(self, match: Match, scope: Scope) -> Value:
        kind = self.field.retrieve
        if isinstance(match, str):
            return (collapse(match) or None) if kind == "plaintext" else match
        if not isinstance(match, Node):
            return storable(int(match) if isinstance(match, float) and match % 1 == 0 else match)
        if self.field.attr:
            return attribute_of(match, self.field.attr)
        if scope.document.format == "xml" and isinstance(match, Element) and _holds_html(match):
            markup = match.text or ""
            if kind == "html":
                return markup.strip() or None
            scope = Scope.of(replace(scope.document, html=HtmlTree(markup.encode())))
            assert scope.node is not None
            match = scope.node
        skipped = self._exclusion.inside(match, scope)
        if kind == "html":
            return inner_html(match, skipped).strip() or None
        if self._is_amount and isinstance(match, Element) and is_reading_formerly():
            from bylgja.extract.former.tree import former_amount_text

            return former_amount_text(match) or None
        return (amount_text if self._is_amount else visible_text)(match, skipped) or None

    def _search(self, values: Iterable[Value]) -> Iterator[Value]:
        """Yield the pattern's first match in each value, or with `regexpall` every one."""
        for value in values:
            if value is None or self._pattern is None:
                continue
            for match in self._pattern.finditer(as_text(value)):
                yield match[1] if self._pattern.groups else match[0]
                if self.field.retrieve == "regexp":
                    break

    def _from_json(self, scope: Scope) -> Value:
        if self._linked_path or (self._selectors and not self._path):
            return self._pick(())
        found = self._path.search(scope.data) if self._path else scope.data
        if self._in_fragment is None:
            return self._shape(found)
        parts = filter(is_filled, found if isinstance(found, list) else [found])
        values = (self._in_fragment.read(_fragment(scope, part)) for part in parts)
        return self._merged(values)

    def _from_embedded(self, matches: Iterable[Match], scope: Scope) -> Value:
        values = (
            self._shape(self._path.search(data) if self._path else data)
            for match in matches
            for data in held_json(scope, match, self.field.attr)
        )
        return self._merged(values)

    def _merged(self, values: Iterable[Value]) -> Value:
        if self.is_list:
            return [each for value in values if isinstance(value, list) for each in value]
        return next(filter(is_filled, values), None)

    def _shape(self, found: Value) -> Value:
        """Return a JMESPath's result unchanged, unless a pattern or `multiple` applies to it."""
        value = storable(found)
        parts = value if isinstance(value, list) else [value]
        if self._pattern:
            return self._pick(self._search(parts))
        return self._pick(parts) if self.is_list else value

    def _pick(self, values: Iterable[Value]) -> Value:
        present = (value for value in values if value is not None)
        return list(present) if self.is_list else next(present, None)


def _recorded(
    selector: Selector, matches: Iterator[Match], tried: list[tuple[Selector, Match]]
) -> Iterator[Match]:
    tried.clear()
    for match in matches:
        tried.append((selector, match))
        yield match


def _holds_html(element: Element) -> bool:
    """Return whether a feed element's text is HTML, by Atom's `type` or else by its name."""
    kind = element.get("type", "html" if element.tag in _HOLDS_HTML else "text")
    return kind in ("html", "text/html") and not len(element)


def _fragment(scope: Scope, markup: Value) -> Scope:
    """Parse the HTML that a path found in a JSON reply. Raises ConversionError or ParseError."""
    if not isinstance(markup, str) or "<" not in markup:
        raise ConversionError(
            f"the reply is JSON, and {shorten(as_text(markup), 60)!r} is no HTML to select from; "
            "remove the field's `selector` or `xpath`, or lead its `path` to HTML"
        )
    return scope.document.once(("fragment", markup), lambda: html_scope(markup, scope))


def _linked_data(scope: Scope, matches: Iterable[Match]) -> LinkedData:
    elements = tuple(match for match in matches if isinstance(match, Node))
    page = scope.document
    return page.once(("jsonld", elements), lambda: LinkedData(elements, page.url, page.base_url))


def held_json(scope: Scope, match: Match, attribute: str | None) -> list[Value]:
    if isinstance(match, Node):
        text = attribute_of(match, attribute) if attribute else text_content(match)
    else:
        text = str(match)
    return scope.document.once(("json", text), lambda: embedded_json(text or ""))
