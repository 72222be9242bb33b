"""A search query, and the rules for which records match it and in what order.

A store's indexes only propose candidates. `Query.matches` decides, so every store gives the same
results.
"""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import TypeAlias

from bylgja.model.clock import iso
from bylgja.model.conditions import IDENTITY_FIELDS, TIME_FIELDS, Condition
from bylgja.model.records import Value
from bylgja.model.terms import TEXT, indexed_terms, texts_of
from bylgja.model.words import Word, fold, has_words, parse_words

# A record as users see it: its fields, then META_FIELDS.
Flat: TypeAlias = dict[str, Value]

SOURCE_FIELDS = ("_source", "_vertical")
META_FIELDS = (*SOURCE_FIELDS, *IDENTITY_FIELDS, *TIME_FIELDS)


@dataclass(frozen=True, slots=True)
class Sort:
    """A sort order: numbers, then times, then text, and last the records with no value."""

    field: str
    is_descending: bool = False

    @classmethod
    def parse(cls, text: str) -> "Sort":
        return cls(text.strip().removeprefix("-"), text.strip().startswith("-"))

    def term(self, record: Flat) -> bytes | None:
        """Return the record's sort key. For a list, use the element that sorts first."""
        value = record.get(self.field)
        if self.field in META_FIELDS:
            return None if value is None else TEXT + str(value).encode()
        terms = indexed_terms(value)
        if self.is_descending:
            return max(terms, key=lambda term: (-term[0], term), default=None)
        return min(terms, default=None)


@dataclass(frozen=True)
class Query:
    text: str = ""
    conditions: tuple[Condition, ...] = ()
    sources: tuple[str, ...] = ()  # empty means all
    vertical: str | None = None
    since: datetime | None = None  # added, changed or removed at or after it
    include_removed: bool = False
    sort: Sort | None = None
    fields: tuple[str, ...] = ()  # those to show; empty means all

    @cached_property
    def words(self) -> tuple[Word, ...]:
        return parse_words(self.text)

    @cached_property
    def is_hopeless(self) -> bool:
        """Whether nothing can match because the search text has no words, as in `"` or `++`."""
        return bool(self.text.strip("* \t\n") and not self.words) or any(
            each.operator == "~" and not each.words for each in self.conditions
        )

    @cached_property
    def wants_removed(self) -> bool:
        return self.include_removed or any("_removed_at" in c.fields for c in self.conditions)

    def covers(self, source: str, vertical: str | None) -> bool:
        """Return whether records of this source can match."""
        heading: Flat = {"_source": source, "_vertical": vertical}
        return (
            (not self.sources or source in self.sources)
            and self.vertical in (None, vertical)
            and all(c.holds(heading) for c in self.conditions if c.fields[0] in SOURCE_FIELDS)
        )

    def matches(self, record: Flat) -> bool:
        """Return whether the record matches, given that the query `covers` its source."""
        if self.is_hopeless or (record["_removed_at"] and not self.wants_removed):
            return False
        if self.since:
            latest = max(str(record["_changed_at"]), str(record["_removed_at"] or ""))
            if latest < iso(self.since):
                return False
        return all(condition.holds(record) for condition in self.conditions) and (
            not self.words or has_words("\n".join(_texts(record)), self.words)
        )

    def relevance(self, record: Flat) -> float:
        """Score the words by how much of a value they make up, so a title beats a long text."""
        texts = [fold(text) for text in _texts(record)]
        return sum(
            max((len(word.text) / len(text) for text in texts if word.text in text), default=0)
            for word in self.words
        )

    def shown(self, record: Flat) -> Flat:
        return {name: record.get(name) for name in self.fields} if self.fields else record


def shortcut(noun: str, words: str) -> Condition:
    """Return the condition for `--destination X` and the like: `~` on that field or its plural."""
    return Condition((noun, f"{noun}s"), "~", words)


def _texts(record: Flat) -> list[str]:
    return texts_of([value for name, value in record.items() if name not in META_FIELDS])
