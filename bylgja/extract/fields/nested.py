"""Readers for a field with `within`, and for one whose value is made of `fields`."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from selectolax.lexbor import LexborNode

from bylgja.config.source import Field
from bylgja.extract.document import Scope
from bylgja.extract.errors import ConversionError, ParseError
from bylgja.extract.fields.field import FieldReader, Located, held_json
from bylgja.extract.html.tree import Node, is_inside
from bylgja.extract.jsondata import first_of, items_of
from bylgja.extract.selectors import Match, Selector
from bylgja.extract.within import Pieces, html_scope
from bylgja.model.records import Value


class PieceReader(FieldReader):
    """Reads a field in the pieces that its `within` gives. Raises RuleError."""

    def __init__(self, field: Field) -> None:
        super().__init__(field)
        self._pieces = Pieces(field.within, field.exclude)

    def read(self, scope: Scope, tried: list[tuple[Selector, Match]] | None = None) -> Value:
        pieces = _as_field_faults(self._pieces.find(scope, self.is_list))
        return self._merged(FieldReader.read(self, piece) for piece in pieces)

    def locate(self, scope: Scope) -> Located:
        """A piece is not a part of the page's tree, so the value has no element."""
        value = self.read(scope)
        first = first_of(value)
        return Located(value, None, first if isinstance(first, str) else "")

    def nodes(self, scope: Scope) -> list[LexborNode]:
        return []

    def value_in(self, node: LexborNode, scope: Scope) -> Value:
        return None


class BoxFinder(FieldReader):
    """Finds the elements or JSON values in which a field's `fields` are read. Raises RuleError."""

    def __init__(self, field: Field) -> None:
        super().__init__(replace(field, exclude=()))
        self._pieces = Pieces(field.within, field.exclude)
        self._names_template = "template" in "".join((*field.selectors, field.xpath or ""))

    def objects(self, scope: Scope, read: Callable[[Scope], Value]) -> Value:
        """Return what `read` makes of each box, or of the first. It gives None to skip a box."""
        return self._pick(map(read, self.boxes(scope)))

    def boxes(self, scope: Scope) -> Iterator[Scope]:
        """Yield them lazily. Raises ConversionError, or ParseError if an XPath fails."""
        for piece in _as_field_faults(self._pieces.find(scope, self.is_list)):
            yield from self._boxes(piece)

    def _boxes(self, scope: Scope) -> Iterator[Scope]:
        if scope.node is not None:
            yield from self._in_markup(scope)
            return
        found = self._path.search(scope.data) if self._path else scope.data
        if not self._selectors:
            yield from self._in_data(found, scope)
        elif self._path:
            parts = found if isinstance(found, list) else [found]
            pieces = _as_field_faults(
                html_scope(each, scope) for each in parts if isinstance(each, str)
            )
            yield from (piece.box(each) for piece in pieces for each in self._elements(piece))

    def _in_markup(self, scope: Scope) -> Iterator[Scope]:
        if not self._path:
            yield from map(scope.box, self._elements(scope)) if self._selectors else [scope]
        elif self._selectors or scope.is_box:
            for element in self._elements(scope):
                for data in held_json(scope, element, self.field.attr):
                    yield from self._in_data(self._path.search(data), scope)

    def _elements(self, scope: Scope) -> list[Node]:
        if not self._selectors:
            return [] if scope.node is None else [scope.node]
        for selector in self._selectors:
            found = [each for each in selector.all(scope) if isinstance(each, Node)]
            if not self._names_template:  # A template holds placeholders such as `{{size}}`.
                found = [each for each in found if not is_inside(each, "template")]
            if found:
                return found
        return []

    def _in_data(self, found: Value, scope: Scope) -> Iterator[Scope]:
        if isinstance(found, dict) and self.is_list:
            items = items_of(found)
        elif isinstance(found, list) and (self.is_list or _holds_objects(found, self.field)):
            items = found
        else:
            items = [found]
        document = replace(scope.document, format="json", html=None, xml=None)
        return (Scope(document, data=item, is_box=True) for item in items if item is not None)


def _holds_objects(found: list[Value], field: Field) -> bool:
    """Return whether one object is read from the list's first element, and not from the list."""
    reads_list = any((each.path or "").startswith("[") for each in field.fields)
    return not reads_list and any(isinstance(each, dict) for each in found)


def _as_field_faults(pieces: Iterator[Scope]) -> Iterator[Scope]:
    """Raise ConversionError for a broken piece, which then fails its field and not the page."""
    try:
        yield from pieces
    except ParseError as error:
        raise ConversionError(f"{error}; check the field's `within`") from None
