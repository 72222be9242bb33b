"""Reads only the opening of each page, as long a one as it takes to tell every field's value.

A field usually wants a selector's first match, and what follows that match cannot change it. A
reader that wants anything else of an opening raises `NeedsWholePageError`.
"""

from collections.abc import Callable
from typing import TypeVar

from bylgja.extract.cuts import Cut
from bylgja.extract.errors import NeedsMenuError, NeedsWholePageError

T = TypeVar("T")

_WHOLE_PAGES_FIRST = 20  # a small run would gain nothing
_FIRST_BYTES = 8192
_MOST_SHARE = 0.75
_GROWTH_AT_A_MISS = 1.2
_SHRINKING_AT_A_HIT = 0.9995
_HITS_BETWEEN_CHECKS = 100


class Openings:
    """Learns how much of a source's pages to parse. That only ever changes the speed."""

    def __init__(self) -> None:
        self._bytes: float = _FIRST_BYTES
        self._skips_menu = True
        self._pages = self._hits = 0

    def read(self, page_bytes: int, read_cut: Callable[[Cut | None], T]) -> T:
        """What `read_cut(None)` gives, if possible by calling it with a cut."""
        self._pages += 1
        if self._pages <= _WHOLE_PAGES_FIRST or self._bytes > _MOST_SHARE * page_bytes:
            return read_cut(None)
        try:
            return self._checked(read_cut(Cut(int(self._bytes), self._skips_menu)), read_cut)
        except NeedsMenuError:
            self._skips_menu = False
        except NeedsWholePageError:
            self._bytes *= _GROWTH_AT_A_MISS
        return read_cut(None)

    def _checked(self, found: T, read_cut: Callable[[Cut | None], T]) -> T:
        """Now and then the whole page is read too. One difference ends the use of openings."""
        self._hits += 1
        self._bytes *= _SHRINKING_AT_A_HIT
        if self._hits % _HITS_BETWEEN_CHECKS == 1 and (whole := read_cut(None)) != found:
            self._bytes = float("inf")
            return whole
        return found
