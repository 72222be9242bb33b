"""Parses and evaluates a condition on one field, such as `price<100`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from bylgja.model.errors import UsageError
from bylgja.model.records import Value, Values
from bylgja.model.terms import END, NUMBER, TEXT, TIME, elements, term_of, text_of, texts_of
from bylgja.model.words import Word, fold, has_words, parse_words

Span: TypeAlias = tuple[bytes, bytes]  # a range of terms that includes its start but not its end

TIME_FIELDS = ("_first_seen_at", "_crawled_at", "_changed_at", "_removed_at")
IDENTITY_FIELDS = ("_key", "_url")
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
        values = [value for field in self.fields for value in _values_at(record, field)]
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


def _values_at(value: "Values | Value", path: str) -> Iterator[Value]:
    """Yield the field with that name or, for `specs.Colour`, that key of the field's objects."""
    if isinstance(value, list):
        for each in value:
            yield from _values_at(each, path)
    elif isinstance(value, dict):
        if path in value:
            yield value[path]
        elif "." in path:
            name, rest = path.split(".", 1)
            yield from _values_at(value.get(name), rest)
