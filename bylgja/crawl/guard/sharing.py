"""Finds the fields in which records that used to differ now have one value."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from bylgja.crawl.guard.baseline import hash_of
from bylgja.crawl.guard.doubts import (
    CHANGED,
    QUORUM,
    Comparison,
    Doubt,
    Weight,
    is_placeholder_price,
    is_title_like,
)
from bylgja.extract.fields.provenance.forms import amount_of
from bylgja.model.records import Value

_SHARE_OF_CHANGES = 0.3  # Below this share of a field's changes, a pattern may be chance.
_MOST_SHARED_VALUES = 10_000  # Past this, the rarest are forgotten.
_WORD = re.compile(r"[^\W\d_]{3,}")


@dataclass(slots=True)
class _Sharers:
    """The known records whose field has changed to one and the same value."""

    first: Comparison
    count: int = 0
    stored: dict[int, Value] = field(default_factory=dict)  # a few of the values that they had


class SharedValues:
    """Counts how often each field has changed in a run, and how often to the same value."""

    def __init__(self) -> None:
        self._changes: Counter[str] = Counter()
        self._sharers: dict[tuple[str, int], _Sharers] = {}

    def count_changes(self, changed: Iterable[Comparison]) -> None:
        self._changes.update(each.field for each in changed)

    def is_frequent(self, count: int, name: str) -> bool:
        """Return whether so many of the field's changes are too large a share to be chance."""
        return count >= _SHARE_OF_CHANGES * self._changes[name]

    def add(self, each: Comparison) -> Doubt:
        """Count a new value, and return the doubt that stands if too many records take it."""
        if len(self._sharers) >= _MOST_SHARED_VALUES:
            by_count = sorted(self._sharers.items(), key=lambda pair: pair[1].count)
            self._sharers = dict(by_count[_MOST_SHARED_VALUES // 2 :])
        value = hash_of(each.read)
        sharers = self._sharers.setdefault((each.field, value), _Sharers(each))
        sharers.count += 1
        if len(sharers.stored) < 2 * QUORUM:
            sharers.stored[hash_of(each.stored)] = each.stored
        weight = Weight.LIKELY if is_placeholder_price(each) else Weight.WATCHED
        return each.doubt("shared_value", weight, ("value", value), CHANGED)

    def forget(self, doubt: Doubt) -> None:
        """Drop the value of a record that has been stored, if no other record shares it."""
        if (sharers := self._sharers_of(doubt)) and sharers.count == 1 and doubt.stored:
            del self._sharers[doubt.field, hash_of(doubt.read)]

    def is_suspected(self, doubt: Doubt) -> bool:
        """Return whether the records read so far suggest that `is_proved` may yet be true."""
        sharers = self._sharers_of(doubt)
        if sharers is None:
            return False
        return len(sharers.stored) > 1 and self.is_frequent(sharers.count, doubt.field)

    def is_proved(self, doubt: Doubt, known_pages: int) -> bool:
        """Return whether records that used to differ now have one value, and not by chance."""
        sharers = self._sharers_of(doubt)
        if sharers is None or not self.is_frequent(sharers.count, doubt.field):
            return False
        first, stored = sharers.first, list(sharers.stored.values())
        own_words = _words(stored[0]) - _words(stored[-1])  # without those that every title has
        if is_title_like(first) and not _words(first.read) & own_words:
            return len(stored) > 1
        if first.is_money and amount_of(first.read) == 0 and len(stored) > 1:
            return True
        if len(stored) < QUORUM:
            return False
        if sharers.count >= max(2 * QUORUM, 0.9 * known_pages):
            return True
        if first.is_money:  # Prices that lie close together can be rounded to one.
            amounts = [abs(amount_of(each) or 0) for each in stored]
            return max(amounts) > 1.5 * min(amounts) and first.baseline.variety >= 0.5
        if amount_of(first.read) is not None or first.is_counter:
            is_most = len(stored) > QUORUM and 2 * sharers.count >= self._changes[doubt.field]
            return is_most and first.baseline.variety >= 0.8
        return first.baseline.variety >= 0.5

    def _sharers_of(self, doubt: Doubt) -> _Sharers | None:
        is_shared = doubt.kind == "shared_value"
        return self._sharers.get((doubt.field, hash_of(doubt.read))) if is_shared else None


def _words(value: Value) -> set[str]:
    return set(_WORD.findall(str(value).lower()))
