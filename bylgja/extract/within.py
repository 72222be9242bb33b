"""Runs `within`: each step finds a piece of a scope, and reads it as a scope of another format."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from selectolax.lexbor import LexborNode

from bylgja.config.source import Within
from bylgja.extract.document import Document, Scope
from bylgja.extract.errors import ParseError
from bylgja.extract.html.tree import (
    HtmlTree,
    Node,
    attribute_of,
    contents,
    descendants,
    is_same,
    text_content,
)
from bylgja.extract.html.visible import collapse, inner_html, visible_lines
from bylgja.extract.jsondata import JsonPath, as_text
from bylgja.extract.selectors import (
    CssSelector,
    Exclusion,
    Selector,
    XPathSelector,
    compile_pattern,
)
from bylgja.model.records import Value

_TABLE_PART = re.compile(r"\s*<t(?:[rdh]|body|head|foot)\b", re.I)  # dropped outside a table
_LINE_TAG = re.compile(r"<(?:br|p|div|li|tr|h[1-6])(?:\s[^<>]{0,500})?/?>", re.I)
_PIECES_KEPT = 256  # of one page, so that several fields can read a piece that is parsed once


class Pieces:
    """The steps of one `within`. Raises RuleError."""

    def __init__(self, steps: Sequence[Within], exclude: Sequence[str] = ()) -> None:
        self._steps = [_Step(step, tuple(exclude)) for step in steps]

    def find(self, scope: Scope, wants_all: bool) -> Iterator[Scope]:
        """Yield what the last step gives, lazily. Raises ParseError for a piece that is broken.

        Unless `wants_all`, a step gives only its first piece. A `json` step always gives all,
        since only the path after it can tell which script is meant.
        """
        scopes: Iterator[Scope] = iter([scope])
        for step in self._steps:
            scopes = step.after(scopes, wants_all)
        return scopes

    def layers(self, scope: Scope) -> list[list[Scope]]:
        """Return the scope itself, and then all that each step gives. Raises ParseError."""
        layers = [[scope]]
        for step in self._steps:
            layers.append(list(step.after(iter(layers[-1]), wants_all=True)))
        return layers


class _Step:
    def __init__(self, rule: Within, exclude: tuple[str, ...]) -> None:
        self._rule = rule
        self._selectors: list[Selector] = [CssSelector(css) for css in rule.selectors]
        self._selectors += [XPathSelector(rule.xpath)] if rule.xpath else []
        self._path = JsonPath(rule.path) if rule.path else None
        self._pattern = compile_pattern(rule.pattern) if rule.pattern else None
        self._exclusion = Exclusion(exclude)
        self._key = rule, exclude

    def after(self, scopes: Iterator[Scope], wants_all: bool) -> Iterator[Scope]:
        if self._rule.format == "json":
            return chain.from_iterable(map(self._data_pieces, scopes))
        pieces = (
            piece for each in scopes for part in self._parts(each) for piece in self._of(part, each)
        )
        return pieces if wants_all else islice(pieces, 1)

    def _data_pieces(self, scope: Scope) -> Iterator[Scope]:
        """One script that cannot be read is an error only if no other gives anything."""
        has_any, fault = False, None
        for part in self._parts(scope):
            try:
                pieces = self._of(part, scope)
            except ParseError as error:
                fault = fault or error
                continue
            has_any = has_any or bool(pieces)
            yield from pieces
        if fault and not has_any:
            raise fault

    # Finding

    def _parts(self, scope: Scope) -> list[Node | str]:
        if scope.node is None:
            found = self._path.search(scope.data) if self._path else scope.data
            is_several = isinstance(found, list) and all(isinstance(e, str | None) for e in found)
            parts = found if isinstance(found, list) and is_several else [found]
            return [] if self._selectors else [as_text(e) for e in parts if e is not None]
        if self._path:
            return []
        searches = (selector.all(scope) for selector in self._selectors)
        matches = next(filter(None, searches), []) if self._selectors else [scope.node]
        if name := self._rule.attr:
            values = (attribute_of(each, name) for each in matches if isinstance(each, Node))
            return [value for value in values if value is not None]
        return [each if isinstance(each, Node) else str(each) for each in matches]

    def _of(self, part: Node | str, scope: Scope) -> list[Scope]:
        # The formats are imported on use, because every config loads this module.
        from bylgja.extract.formats.tables import TableError

        kept: dict[object, list[Scope]] = scope.document.memo.setdefault("pieces", {})
        key = self._key, part.mem_id if isinstance(part, LexborNode) else part
        try:
            kept[key] = pieces = kept.pop(key) if key in kept else list(self._read(part, scope))
        except TableError as error:
            raise ParseError(f"the {self._rule.format} cannot be read: {error}") from None
        if len(kept) > _PIECES_KEPT:
            del kept[next(iter(kept))]
        return pieces

    def _read(self, part: Node | str, scope: Scope) -> Iterator[Scope]:
        from bylgja.extract.formats.scripts import value_at

        if self._pattern is None:
            yield from self._convert(part, scope)
            return
        text = self._source_of(part, scope)
        for match in self._pattern.finditer(text):
            start, end = match.span(1 if self._pattern.groups else 0)
            if start >= 0 and self._rule.format == "json":
                yield from (_data_scope(value, scope) for value in value_at(text, start, end))
            elif start >= 0:
                yield from self._convert(text[start:end], scope)

    def _source_of(self, part: Node | str, scope: Scope) -> str:
        """Return the text that a pattern searches, or that a parser is given."""
        if isinstance(part, str):
            return part
        if self._rule.format == "lines":
            return "\n".join(self._lines(part, scope))
        if (source := _page_source(part, scope)) is not None:
            return source
        is_markup = self._rule.format in ("html", "table") and _has_children(part)
        return inner_html(part) if is_markup else text_content(part)

    # Converting

    def _convert(self, part: Node | str, scope: Scope) -> Iterator[Scope]:
        from bylgja.extract.formats.headings import csv_objects
        from bylgja.extract.formats.scripts import script_values

        match self._rule.format:
            case "json":
                values = _until_broken(script_values(self._source_of(part, scope)))
                yield from (_data_scope(value, scope) for value in values)
            case "html":
                yield self._markup(part, scope)
            case "table":
                yield from (_data_scope(rows, scope) for rows in self._tables(part, scope))
            case "lines":
                yield _data_scope([*self._lines(part, scope)], scope)
            case "csv":
                yield _data_scope(csv_objects(self._source_of(part, scope)), scope)

    def _markup(self, part: Node | str, scope: Scope) -> Scope:
        """An element of HTML is markup already, unless it only holds text, as a script does."""
        if isinstance(part, LexborNode) and _has_children(part):
            return scope.box(part)
        return html_scope(self._source_of(part, scope), scope)

    def _tables(self, part: Node | str, scope: Scope) -> Iterator[list[Value]]:
        from bylgja.extract.formats.html_tables import table_objects

        is_table = not isinstance(part, str) and part.tag == "table"
        around = (
            scope.box(part) if isinstance(part, Node) and is_table else self._markup(part, scope)
        )
        assert around.node is not None
        inner: set[Node] = set()
        for table in [around.node] if is_table else descendants(around.node, "table"):
            if table not in inner:
                inner.update(descendants(table, "table"))
                yield table_objects(table, self._exclusion.inside(table, around))

    def _lines(self, part: Node | str, scope: Scope) -> list[str]:
        if isinstance(part, LexborNode):
            source = _page_source(part, scope)
            if source is None or source.lstrip().startswith("<"):
                return visible_lines(part, self._exclusion.inside(part, scope))
            part = source  # a page of plain text
        elif not isinstance(part, str):
            part = inner_html(part) if _has_children(part) else text_content(part)
        if _LINE_TAG.search(part):
            piece = html_scope(part, scope)
            assert piece.node is not None
            return visible_lines(piece.node, self._exclusion.inside(piece.node, piece))
        return list(filter(None, map(collapse, part.splitlines())))


def html_scope(markup: str, outer: Scope) -> Scope:
    """Parse HTML that a page holds as text. Its links start from that page. Raises ParseError."""
    whole = f"<table>{markup}" if _TABLE_PART.match(markup) else markup
    tree = HtmlTree(whole.encode(errors="replace"))
    return Scope.of(replace(_inner_document(outer), format="html", html=tree))


def _data_scope(data: Value, outer: Scope) -> Scope:
    return Scope.of(replace(_inner_document(outer), data=data))


def _inner_document(outer: Scope) -> Document:
    page = outer.document
    return Document(page.url, "json", page.base_url, codec=page.codec, language=page.language)


def _until_broken(values: Iterator[Value]) -> list[Value]:
    """Keep the values before a fault, because the code after them may be beyond the scanner."""
    found: list[Value] = []
    try:
        found.extend(values)
    except ParseError:
        if not any(found):
            raise
    return found


def _page_source(node: Node, scope: Scope) -> str | None:
    """Return the text of a whole page, which may be a script or plain text, as it was sent."""
    tree = scope.document.html
    is_whole = tree is not None and is_same(node, tree.root)
    return tree.root.parser.raw_html.decode(errors="replace") if tree and is_whole else None


def _has_children(node: Node) -> bool:
    return not all(isinstance(each, str) for each in contents(node))
