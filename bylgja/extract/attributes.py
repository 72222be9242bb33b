"""Finds a page's elements by a word in their attributes, reading those once for all selectors."""

from collections.abc import Iterator
from itertools import islice

from bylgja.extract.html.tree import Element

_AT_ONCE = 48
_MOST_ELEMENTS = 20_000


class AttributeIndex:
    """It reads no further into the page than it is asked to."""

    def __init__(self, root: Element) -> None:
        self._unread = root.iter("*")
        self._stretches: list[tuple[str, list[str], list[Element]]] = []

    def holders(self, word: str) -> Iterator[Element | None]:
        """The elements that may have `word`, in order; then None if the page is too long."""
        for number in range(_MOST_ELEMENTS // _AT_ONCE):
            if number == len(self._stretches) and not self._read_on():
                return
            joined, texts, elements = self._stretches[number]
            if word in joined:
                yield from [elements[at] for at, text in enumerate(texts) if word in text]
        yield None

    def _read_on(self) -> bool:
        if elements := list(islice(self._unread, _AT_ONCE)):
            texts = list(map(" ".join, map(Element.values, elements)))
            self._stretches.append((" ".join(texts), texts, elements))
        return bool(elements)
