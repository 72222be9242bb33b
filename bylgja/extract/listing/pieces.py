"""Reads a listing whose items stand in a piece of its page, as `listing.within` says."""

from collections.abc import Sequence
from dataclasses import replace

from bylgja.config.source import Listing, Pagination
from bylgja.extract.document import Scope
from bylgja.extract.errors import ParseError
from bylgja.extract.jsondata import JsonPath
from bylgja.extract.selectors import CssSelector
from bylgja.extract.within import Pieces
from bylgja.model.extraction import Step
from bylgja.model.records import Value


class ListingPieces:
    """Finds the pieces that hold the items, and the layers that page. Raises RuleError."""

    def __init__(self, listing: Listing, rules: Pagination) -> None:
        self._steps = listing.within
        self._pieces = Pieces(listing.within)
        self._items = JsonPath(listing.items_path or "@")
        self._paging = _Keys(rules.next_selector, rules.next_path, rules.cursor_path)
        self._total = _Keys(rules.total_selector, rules.total_path)
        self.pages_by_path = bool(rules.next_path or rules.cursor_path) and not rules.next_selector

    def with_items(self, page: Scope, at: Step) -> list[Scope]:
        """Raises ParseError. As with `items_path`, a later page may have nothing to find."""
        layers = self._pieces.layers(page)
        pieces = layers[-1]
        if not pieces:
            number = layers.index([]) - 1
            step = self._steps[number]
            # Sites leave out a table that would be empty, but not a linked page's script.
            lacks_script = at.is_promised and step.format == "json" and page.node is not None
            if lacks_script or (at.number == 0 and step.format != "table"):
                place = f"[{number}]" if len(self._steps) > 1 else ""
                raise ParseError(f"listing.within{place} finds no {step.format} {step.place}")
        if len(pieces) < 2 or pieces[0].node is not None:
            return pieces
        # A page's scripts hold much else. Settings are objects, so a list goes first.
        found = [(piece, self._items.search(piece.data)) for piece in pieces]
        for is_wanted in (_has_objects, _is_full_list, bool, lambda items: items == []):
            if wanted := [piece for piece, items in found if is_wanted(items)]:
                return wanted
        return pieces[:1]

    def for_paging(self, page: Scope) -> Scope:
        return self._paging.view(self._pieces.layers(page))

    def for_total(self, page: Scope) -> Scope:
        return self._total.view(self._pieces.layers(page))


def _is_full_list(items: Value) -> bool:
    return isinstance(items, list) and bool(items)


def _has_objects(items: Value) -> bool:
    return isinstance(items, list) and any(isinstance(each, dict) for each in items)


class _Keys:
    """Keys of `pagination` that belong together: a selector, and paths."""

    def __init__(self, css: str | None, *paths: str | None) -> None:
        self._selector = CssSelector(css) if css else None
        self._paths = [JsonPath(path) for path in paths if path]

    def view(self, layers: Sequence[list[Scope]]) -> Scope:
        """Join the outermost markup and the innermost data in which the keys find something."""
        markups = [each for layer in layers for each in layer if each.node is not None]
        datas = [each for layer in reversed(layers) for each in layer if each.node is None]
        markups.sort(key=lambda each: not (self._selector and self._selector.nodes(each)))
        datas.sort(key=lambda each: all(path.search(each.data) is None for path in self._paths))
        return replace((markups or datas)[0], data=datas[0].data if datas else None)
