"""Tells from its values whether a page shows the item that was expected there."""

import re
from collections.abc import Iterable

from bylgja.config.source import Source
from bylgja.crawl.guard.baseline import page_hash
from bylgja.crawl.guard.doubts import Doubt, Weight
from bylgja.crawl.guard.targets import words_of
from bylgja.model.extraction import Entry
from bylgja.model.records import Value, Values, is_filled

Words = frozenset[str]

_TITLE_NAME = re.compile(r"(?:^|_)(?:title|name|headline|heading)$", re.I)
_LONG_TEXT = 20


class Likeness:
    def __init__(self, source: Source) -> None:
        unfit = source.volatile_names | source.download_names
        steady = [name for name in source.field_names if name not in unfit]
        self.page_names = [name for name in steady if name in source.page_names]
        self._title_names = _titles_first(self.page_names)
        listed = (each.name for each in source.listing_fields if each.name in steady)
        self._label_names = [*_titles_first(listed), "link_text"]

    def title(self, values: Values) -> Words:
        """Return the words of the page's value that is most likely to name the item."""
        return _first_text(values, self._title_names)

    def labels(self, entry: Entry) -> list[Words]:
        """Return the words with which the listing names the item."""
        return [label for label in (words_of(entry.text), self.label(entry.values)) if label]

    def label(self, values: Values) -> Words:
        return _first_text(values, self._label_names)

    def is_labelled(self, entry: Entry, values: Values) -> bool:
        """Whether the listing calls the item what the page calls it."""
        title = self.title(values)
        return any(are_alike(label, title) for label in self.labels(entry))

    def is_named_in(self, texts: Iterable[str], entry: Entry, stored: Values) -> bool:
        """Whether one of the texts has the item's stored title, or its name in the listing."""
        names = [name for name in (self.title(stored), *self.labels(entry)) if len(name) > 1]
        return any(name <= words for words in map(words_of, texts) for name in names)

    def is_misnamed(self, entry: Entry, stored: Values, read: Values) -> bool:
        """Whether the listing still gives the item its stored title, and the page does not."""
        title = self.title(stored)
        is_kept = bool(title) and any(title <= label for label in self.labels(entry))
        return is_kept and not title <= self.title(read)

    def doubts(self, entry: Entry, stored: Values, read: Values) -> list[Doubt]:
        """Return a doubt if the page shows another item than the one that the listing still names.

        Most words of the title must be new, and no code, number or long text may be as it was.
        """
        old, new = self.title(stored), self.title(read)
        is_other = new and 2 * len(old & new) < len(old) and self.is_misnamed(entry, stored, read)
        others = [name for name in self._title_names[1:] if _is_telling(stored.get(name))]
        if not (is_other and others) or any(stored[name] == read.get(name) for name in others):
            return []
        name = self._title_names[0]
        return [Doubt(name, "same_page", Weight.CERTAIN, stored.get(name), read.get(name))]

    def page_hash(self, values: Values) -> int:
        return page_hash(values, self.page_names)

    def has_same_title(self, stored: Values, read: Values) -> bool:
        return bool(title := self.title(read)) and title == self.title(stored)

    def has_same_details(self, stored: Values, read: Values) -> bool:
        """Whether half of the numbers, codes and long texts besides the title are as they were."""
        title = self.title(stored)
        kept = [
            value == read.get(name)
            for name in self.page_names
            if _is_telling(value := stored.get(name)) and words_of(str(value)) != title
        ]
        return any(kept) and 2 * sum(kept) >= len(kept)


def are_alike(one: Words, other: Words) -> bool:
    """Whether two names are the same, or one only adds to the other. One word is too little."""
    shorter, longer = sorted((one, other), key=len)
    return bool(shorter) and (shorter == longer or (len(shorter) > 1 and shorter < longer))


def _titles_first(names: Iterable[str]) -> list[str]:
    return sorted(
        names, key=lambda name: (name not in ("title", "name"), not _TITLE_NAME.search(name))
    )


def _first_text(values: Values, names: list[str]) -> Words:
    texts = (value for name in names if isinstance(value := values.get(name), str))
    return next(filter(None, map(words_of, texts)), frozenset())


def _is_telling(value: Value) -> bool:
    """Many items share a short word, such as a colour, so that says nothing about one of them."""
    text = str(value)
    return is_filled(value) and (len(text) >= _LONG_TEXT or any(map(str.isdigit, text)))
