"""A search query with its conditions, such as `price<100`: which records match, and in what order.

A store's indexes only propose candidates. `Query.matches` decides, so every store gives the same
results.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import TypeAlias, TypeVar

from bylgja.model.clock import iso
from bylgja.model.errors import UsageError
from bylgja.model.paths import picked, values_at
from bylgja.model.records import Value, Values
from bylgja.model.terms import (
    END,
    NUMBER,
    TEXT,
    TIME,
    Word,
    elements,
    fold,
    has_words,
    indexed_terms,
    parse_words,
    term_of,
    text_of,
    texts_of,
)

_T = TypeVar("_T")

Flat: TypeAlias = dict[str, Value]  # a record as users see it: its fields, then META_FIELDS
Span: TypeAlias = tuple[bytes, bytes]  # a range of terms that includes its start but not its end

TIME_FIELDS = ("_first_seen_at", "_crawled_at", "_changed_at", "_removed_at")
IDENTITY_FIELDS = ("_key", "_url")
SOURCE_FIELDS = ("_source", "_vertical")
META_FIELDS = (*SOURCE_FIELDS, *IDENTITY_FIELDS, *TIME_FIELDS)
ORDERINGS = ("<", "<=", ">", ">=")

_EXPRESSION = re.compile(r'(?:"([^"]+)"\s*|([^=!<>~]*))([=!<>~]+)(.*)', re.DOTALL)
_OPERATORS = ("=", "!=", "~", *ORDERINGS)
_QUOTED = re.compile(r"""(["'])(.*)\1""", re.DOTALL)
# Digits are a code, not a number, if they have a leading zero or are too many for a float.
_CODE = re.compile(r"0[0-9]+|[0-9]{16,}")
_DATE_LENGTH = len("2027-01-31")


@dataclass(frozen=True)
class Condition:
    """A test that passes if any element of any of `fields` does. `operand` is None for `null`."""

    fields: tuple[str, ...]
    operator: str
    operand: str | None
    is_literal: bool = False  # `=` and `!=` compare the text, not the number or time in it

    @cached_property
    def words(self) -> tuple[Word, ...]:
        return parse_words(self.operand or "")

    @cached_property
    def term(self) -> bytes:
        return term_of(self.operand or "")

    @cached_property
    def spans(self) -> list[Span]:
        """The ranges that contain the term of every passing element. Not for `~` or `=null`."""
        if self.operator == "!=" and (self.operand is None or self.is_literal):
            return [(NUMBER, END)]
        start, stop = self._equal_span
        lowest, beyond = start[:1], bytes([start[0] + 1])
        return {
            "=": [(start, stop)],
            "!=": [(NUMBER, start), (stop, END)],
            "<": [(lowest, start)],
            "<=": [(lowest, stop)],
            ">": [(stop, beyond)],
            ">=": [(start, beyond)],
        }[self.operator]

    def holds(self, record: Values) -> bool:
        """Return whether a flat record passes."""
        values = [value for field in self.fields for value in values_at(record, field)]
        if self.operator == "~":
            return bool(self.words) and any(has_words(t, self.words) for t in texts_of(values))
        terms = [(each, term) for each in elements(values) if (term := term_of(each))]
        if self.operand is None:
            return bool(terms) == (self.operator == "!=")
        if self.operator in ORDERINGS:
            [(low, high)] = self.spans
            return any(low <= term < high for _, term in terms)
        return any(self._equals(*each) == (self.operator == "=") for each in terms)

    @cached_property
    def _equal_span(self) -> Span:
        if self.term[:1] == TIME and len(self.operand or "") == _DATE_LENGTH:
            return self.term, self.term[: 1 + _DATE_LENGTH] + b"U"  # `U` sorts after any `T…`
        return self.term, self.term + b"\x00"

    def _equals(self, element: Value, term: bytes) -> bool:
        if self.fields[0] in IDENTITY_FIELDS:
            return element == self.operand
        if self.is_literal and fold(text_of(element).strip()) != fold(self.operand or ""):
            return False
        start, stop = self._equal_span
        return start <= term < stop


def parse_condition(expression: str) -> Condition:
    """Parse `FIELD OPERATOR VALUE`, or raise a UsageError that says how to write it."""
    match = _EXPRESSION.fullmatch(expression.strip())
    field = match and (match[1] or match[2].strip())
    if not match or not field:
        raise _refusal(
            expression,
            f"it needs a field, one of {' '.join(_OPERATORS)} and a value, as in 'price<100'. "
            "In a shell, put it in quotes",
        )
    operator, operand = "=" if match[3] == "==" else match[3], match[4].strip()
    if operator not in _OPERATORS:
        raise _refusal(expression, f"{operator} is not one of {' '.join(_OPERATORS)}")
    if quoted := _QUOTED.fullmatch(operand):
        operand = quoted[2].strip()
    if not operand:
        raise _refusal(expression, f"it has no value. For an empty field write '{field}=null'")
    if not quoted and operand.lower() == "null" and operator in ("=", "!="):
        return Condition((field,), operator, None)
    is_literal = field not in TIME_FIELDS and bool(quoted or _CODE.fullmatch(operand))
    condition = Condition((field,), operator, operand, is_literal)
    if fault := _operand_fault(condition):
        raise _refusal(expression, fault)
    return condition


def _operand_fault(condition: Condition) -> str | None:
    operand, kind = condition.operand or "", condition.term[:1]
    if condition.fields[0] in TIME_FIELDS and (kind != TIME or condition.operator == "~"):
        return "compare a time with a date, such as 2027-01-31 or 2027-01-31T09:00:00Z"
    is_ordering = condition.operator in ORDERINGS and not condition.is_literal
    if is_ordering and kind == TEXT and operand[0].isdigit():
        return (
            f"{operand!r} is neither a number nor a date such as 2027-01-31. To compare it as "
            "text put it in double quotes; for two conditions repeat --where"
        )
    return None


def _refusal(expression: str, reason: str) -> UsageError:
    return UsageError(f"Cannot read the condition {expression!r}: {reason}.")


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
        value = picked(record, self.field)
        if self.field in META_FIELDS:
            return None if value is None else TEXT + str(value).encode()
        terms = indexed_terms(value)
        if self.is_descending:
            return max(terms, key=lambda term: (-term[0], term), default=None)
        return min(terms, default=None)

    def ordered(self, keyed: Iterable[tuple[bytes | None, _T]]) -> list[_T]:
        """Sort items by their `term`. They must be given oldest first."""
        pairs = [(term or END, item) for term, item in keyed]
        placed = sorted((pair for pair in pairs if pair[0] != END), key=lambda pair: pair[0])
        if self.is_descending:
            placed.reverse()
            placed.sort(key=lambda pair: pair[0][0])  # the kinds keep their order
        return [item for _, item in placed] + [item for term, item in pairs if term == END]


@dataclass(frozen=True)
class Query:
    text: str = ""
    conditions: tuple[Condition, ...] = ()
    sources: tuple[str, ...] = ()  # empty means all
    verticals: tuple[str, ...] = ()  # empty means all
    since: datetime | None = None  # added, changed or removed at or after it
    as_of: datetime | None = None  # judge and show the records as they stood at this time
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
            and (not self.verticals or vertical in self.verticals)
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
        return {name: picked(record, name) for name in self.fields} if self.fields else record


def parse_query(
    text: str = "",
    *,
    where: Iterable[str] = (),
    destination: Iterable[str] = (),
    service: Iterable[str] = (),
    sources: Iterable[str] = (),
    verticals: Iterable[str] = (),
    since: datetime | None = None,
    as_of: datetime | None = None,
    include_removed: bool = False,
    sort: str | None = None,
    fields: Iterable[str] = (),
) -> Query:
    """Build a query from what the user wrote. Each of `fields` may be a list with commas."""
    names = (name.strip() for name in ",".join(fields).split(","))
    return Query(
        text=text,
        conditions=(
            *map(parse_condition, where),
            *(shortcut("destination", words) for words in destination),
            *(shortcut("service", words) for words in service),
        ),
        sources=tuple(sources),
        verticals=tuple(verticals),
        since=since,
        as_of=as_of,
        include_removed=include_removed,
        sort=Sort.parse(sort) if sort else None,
        fields=tuple(dict.fromkeys(filter(None, names))),
    )


def shortcut(noun: str, words: str) -> Condition:
    """Return the condition for `--destination X` and the like: `~` on that field or its plural."""
    return Condition((noun, f"{noun}s"), "~", words)


def _texts(record: Flat) -> list[str]:
    return texts_of([value for name, value in record.items() if name not in META_FIELDS])
