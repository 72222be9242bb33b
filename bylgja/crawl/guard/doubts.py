"""The reasons to doubt one record's values. `judge` decides which of them hold it."""

import math
import re
from collections import deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Literal, NamedTuple

from bylgja.config.source import Field
from bylgja.crawl.guard.baseline import FieldBaseline, hash_of
from bylgja.extract.fields.provenance.forms import (
    Unit,
    amount_of,
    is_availability,
    is_money_name,
    number_in,
    unit_in,
)
from bylgja.extract.fields.provenance.places import Provenance
from bylgja.extract.jsondata import as_text
from bylgja.extract.types.currencies import currency_named, is_other_currency
from bylgja.model.records import Value, is_filled

Kind = Literal[
    "wrong_element",
    "struck_out",
    "swapped",
    "currency",
    "unit",
    "scale",
    "shared_value",
    "same_page",
    "other_record",
    "moved",
    "min",
    "max",
    "matches",
    "one_of",
]
RULE_KINDS: tuple[Kind, ...] = ("min", "max", "matches", "one_of")
# Each completes a sentence that starts with a field's name.
FAULT_WORDS: Mapping[str, str] = {
    "wrong_element": "is read from another element than before",
    "struck_out": "is a former price, and a lower one stands beside it",
    "swapped": "holds the value of another field",
    "currency": "is in another currency",
    "unit": "is in another unit",
    "scale": "is on another scale",
    "shared_value": "has one value for records that used to differ",
    "same_page": "comes from the page of another record",
    "other_record": "holds the value of another record",
    "moved": "is empty, though its value is still on the page",
    "min": 'is not a number at or above its "min"',
    "max": 'is not a number at or below its "max"',
    "matches": 'does not fit its "matches"',
    "one_of": 'is not in its "one_of"',
}
QUORUM = 3  # So many records with the same likely fault prove it.

# The patterns of a value that is unlike its field's stored ones, of none, of any new record, and of
# any changed value.
UNUSUAL, EMPTY, NEW, CHANGED = "unusual", "empty", "new", "changed"

# Pounds in a kilogram, centimetres in an inch, and so on.
_CONVERSIONS = (2.20462, 2.54, 25.4, 1.60934, 3.28084, 10.7639, 28.3495, 35.274)
_MONTHS = 12  # A yearly amount has become a monthly one, or the reverse.
_NO_REAL_CHANGE = 300  # A price that grows or shrinks so many times is more likely in thousands.
_TOLERANCE = 0.006
_PLACEHOLDER = re.compile(
    r"\W{0,2}(?:undefined|null|NaN|\[object Object\]|\{\{[^{}]{1,60}\}\}|Loading ?(?:\.\.\.|…))"
)
_PLACEHOLDER_PRICES = (0, 0.01, 1, 9999, 9999.99, 99999, 99999.99, 999999)
_BARE_LABEL = re.compile(r"availability|brand|description|(?:our )?price|sku|status|stock", re.I)
_NAME = re.compile(r"title|name|head|sku", re.I)
_COUNT = re.compile(r"(?<![^\s(])\d[\d.,]*[kKM]?(?![^\s)])")
_TIME = re.compile(
    r"\d{4}-\d\d|\d{1,2}[./]\d{1,2}[./]\d{2,4}|\d:\d\d|\b(?:ago|today|yesterday|just now|heute)\b|"
    r"\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.? \d|\d(?:st|nd|rd|th|\.)? "
    r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)",
    re.I,
)


class Weight(IntEnum):
    WATCHED = 0  # Nothing is amiss, unless the next few records show the same.
    ODD = 1  # It is held only if it looks like a fault that other records prove.
    LIKELY = 2  # A few such records prove a fault.
    CERTAIN = 3


class Doubt(NamedTuple):
    field: str
    kind: Kind
    weight: Weight
    stored: Value
    read: Value
    patterns: tuple[Hashable, ...] = ()  # what other records with the same fault have in common
    new_place: Hashable = None  # if the doubt falls away once this place proves to be right
    wants_control: bool = True  # whether pages that were not due could settle it
    shop: str = ""  # its record's host, if the source's shops are judged apart


@dataclass(frozen=True)
class Comparison:
    """One field of one record, as it is stored and as it has just been read."""

    field: str
    stored: Value  # None if it was empty, or if the record is new
    read: Value
    before: Provenance | None
    now: Provenance | None
    baseline: FieldBaseline

    @property
    def has_changed(self) -> bool:
        return self.stored != self.read

    @property
    def is_money(self) -> bool:
        if amount_of(self.stored) is None and amount_of(self.read) is None:
            return False
        return is_money_name(self.field) or bool(self.units[0].currency or self.units[1].currency)

    @property
    def is_counter(self) -> bool:
        """Whether it is a short text in which only a count has changed, as in "12 reviews"."""
        texts = [each for each in (self.stored, self.read) if isinstance(each, str)]
        if len(texts) < 2 or max(map(len, texts)) > 40 or self.is_name:
            return False
        old, new = (_COUNT.sub("#", each).replace("s", "") for each in texts)
        return old == new and "#" in old

    @property
    def is_name(self) -> bool:
        return bool(_NAME.search(self.field))

    @property
    def units(self) -> tuple[Unit, Unit]:
        return _unit_of(self.before, self.stored), _unit_of(self.now, self.read)

    def doubt(self, kind: Kind, weight: Weight, *patterns: Hashable) -> Doubt:
        return Doubt(self.field, kind, weight, self.stored, self.read, (*patterns, *self.oddities))

    @cached_property
    def replaced_words(self) -> tuple[str, str]:
        """The stored and the read text, without the words that both start or end with."""
        if not (isinstance(self.stored, str) and isinstance(self.read, str)):
            return "", ""
        old, new = deque(self.stored.split()), deque(self.read.split())
        for end in (0, -1):
            while old and new and old[end] == new[end]:
                del old[end], new[end]
        return " ".join(old), " ".join(new)

    @cached_property
    def oddities(self) -> tuple[Hashable, ...]:
        """The patterns of all that is new about the value, which others with its fault share."""
        before, now, baseline = self.before, self.now, self.baseline
        if not is_filled(self.read):
            return (EMPTY,)
        found: list[Hashable] = [UNUSUAL] if baseline.is_unusual(self.read) else []
        if now and before and now.path:
            is_usual = self.stored is None and now.place in baseline.places
            if now.place != before.place and not is_usual:
                found.append(now.place)
            elif now.neighbours not in (before.neighbours, *baseline.neighbours):
                found.append((now.place, now.neighbours))
        if now and baseline.units and now.unit not in baseline.units:
            found.append(("unit", now.unit))
        return tuple(found)


def broken_rules(field: Field, stored: Value, read: Value) -> list[Doubt]:
    """Return a doubt for each of the field's own rules that the value, or an item of it, breaks."""
    parts = [each for each in (read if isinstance(read, list) else [read]) if is_filled(each)]
    numbers = [
        number_in(each) if isinstance(each, str) else amount_of(each)
        for each in (parts if field.min is not None or field.max is not None else ())
    ]
    is_broken: dict[Kind, bool] = {
        "min": field.min is not None and any(n is None or n < field.min for n in numbers),
        "max": field.max is not None and any(n is None or n > field.max for n in numbers),
        "matches": bool(field.matches)
        and not all(re.search(field.matches or "", as_text(each)) for each in parts),
        "one_of": bool(field.one_of) and not all(_is_one_of(each, field.one_of) for each in parts),
    }
    kinds = (kind for kind in RULE_KINDS if is_broken[kind])
    return [Doubt(field.name, kind, Weight.CERTAIN, stored, read) for kind in kinds]


def _is_one_of(value: Value, allowed: Sequence[Value]) -> bool:
    return any(value == each or as_text(value) == as_text(each) for each in allowed)


def form_doubts(field: Comparison) -> Iterator[Doubt]:
    """Yield doubts about a known value that is now a label or a placeholder, or has a new unit."""
    is_wording = is_text(field.stored) or is_availability(field.stored)
    is_new_label = is_wording and is_label(field.read) and not is_label(field.stored)
    if is_new_label or (is_placeholder(field.read) and field.has_changed):
        is_usual = hash_of(field.read) in field.baseline.values
        yield field.doubt("wrong_element", Weight.ODD if is_usual else Weight.CERTAIN)
    named = currency_named(field.stored), currency_named(field.read)
    if named[0] and named[1] and is_other_currency(named[0], named[1], has_changed=False):
        weight = Weight.LIKELY if hash_of(field.read) in field.baseline.values else Weight.CERTAIN
        yield field.doubt("currency", weight)
    old, new = amount_of(field.stored), amount_of(field.read)
    if new is None and field.units[0].currency and isinstance(field.read, str):
        new = number_in(field.read[:100])  # As in "From $5 a month, or $60".
    if old is None or new is None:
        return
    if kind := _unit_change(*field.units, has_changed=old != new):
        # A text shows its unit, so one record that goes from "900 g" to "1.1 kg" is no fault.
        is_plain = kind == "unit" and isinstance(field.read, str) and not field.is_money
        unit = str(field.units[1])
        is_usual = is_plain or unit in field.baseline.units
        yield field.doubt(kind, Weight.LIKELY if is_usual else Weight.CERTAIN, ("unit", unit))
    elif old and new and old != new and (scale := _scale_weight(old, new, field.is_money)):
        doubt = field.doubt("scale", scale, ("scale", abs(new) > abs(old)))
        yield doubt._replace(wants_control=scale > Weight.ODD)


def _unit_change(old: Unit, new: Unit, has_changed: bool) -> Kind | None:
    if is_other_currency(old.currency, new.currency, has_changed):
        return "currency"
    if not has_changed:
        return None
    is_measured_anew = new.measure and new.measure != old.measure and (old.measure or old.currency)
    is_priced_anew = old.measure and new.currency
    return "unit" if is_measured_anew or is_priced_anew or new.per not in ("", old.per) else None


def _scale_weight(old: float, new: float, is_money: bool) -> Weight | None:
    ratio = max(abs(new / old), abs(old / new))
    if not math.isfinite(ratio):
        return None
    power = round(math.log10(ratio))
    digits = len(re.sub(r"\D", "", f"{old:.6f}").strip("0"))
    if power and abs(ratio / 10**power - 1) < _TOLERANCE:
        if power > 1 and digits > 2:
            return Weight.CERTAIN
        return Weight.LIKELY if is_money or digits > 1 else Weight.ODD
    if is_money and 75 < new / old < 133 and not new % (1 if old % 1 else 100):
        return Weight.LIKELY  # It is now in cents, and has changed a little as well.
    if is_money and ratio > _NO_REAL_CHANGE:
        return Weight.LIKELY
    if is_money and abs(ratio / _MONTHS - 1) < _TOLERANCE:
        return Weight.LIKELY
    error = 1 if is_money else min(abs(ratio / each - 1) for each in _CONVERSIONS)
    if error < _TOLERANCE:
        # A counter may grow twentyfold by chance, but it has no fraction.
        return Weight.CERTAIN if ratio > 20 and (old % 1 or new % 1) else Weight.LIKELY
    return Weight.ODD if ratio >= 8 or error < 0.2 else None  # Rounding blurs a small number.


def swap_doubts(changed: Sequence[Comparison], fields: Sequence[Comparison]) -> Iterator[Doubt]:
    """Yield a doubt for each changed field that now holds what another field used to hold."""
    for mine in changed:
        for theirs in fields:
            if theirs is mine:
                continue
            if not _is_same(mine.read, theirs.stored):
                if theirs.has_changed and _have_traded_words(mine, theirs):
                    yield mine.doubt("swapped", Weight.CERTAIN, ("swap", theirs.field))
                continue
            if _is_same(mine.stored, theirs.stored):
                continue
            pattern = ("swap", theirs.field)
            if _is_same(theirs.read, mine.stored):
                is_telling = any(map(_is_distinctive, (mine.stored, theirs.stored)))
                weight = Weight.CERTAIN if is_telling else Weight.LIKELY
            elif is_text(theirs.stored) or is_text(mine.stored):
                weight = Weight.LIKELY
            else:
                weight = Weight.ODD  # A sale ends, or one counter catches up with another.
            yield mine.doubt("swapped", weight, pattern)._replace(wants_control=weight > Weight.ODD)


def _have_traded_words(one: Comparison, other: Comparison) -> bool:
    """Return whether two texts swapped their values but kept fixed words, as in "by Acme"."""
    lost, gained = one.replaced_words
    is_telling = len(lost) > 2 and len(gained) > 2 and not (lost + gained).isdecimal()
    return is_telling and other.replaced_words == (gained, lost)


def is_placeholder_price(field: Comparison) -> bool:
    """Return whether it is a price such as 0, 1 or 9999, and far from every sampled one."""
    amount = amount_of(field.read)
    return amount in _PLACEHOLDER_PRICES and field.is_money and UNUSUAL in field.oddities


def is_shareable(field: Comparison) -> bool:
    """Return whether many records may rightly take this value on the same day."""
    read = field.read
    count = number_in(str(read)) if field.is_counter else amount_of(read)
    is_zero_count = count == 0 and not field.is_money
    is_time = isinstance(read, str) and len(read) < 60 and bool(_TIME.search(read))
    return isinstance(read, bool) or is_zero_count or is_time or is_availability(read)


def is_title_like(field: Comparison) -> bool:
    """Return whether the field is a text that tells its record from the others."""
    return is_text(field.stored) and field.baseline.variety >= 0.8 and not field.is_counter


def stored_value(values: Mapping[str, Value], filled: frozenset[str], name: str) -> Value:
    """Return the value as it was read, which is None where a `default` stands in for it."""
    return values.get(name) if name in filled else None


def _unit_of(provenance: Provenance | None, value: Value) -> Unit:
    if provenance and provenance.unit:
        return Unit.parse(provenance.unit)
    return unit_in(value) if isinstance(value, str) else Unit()


def _is_same(one: Value, other: Value) -> bool:
    """Return whether the values are equal. A number equals the text that spells it."""
    if not (is_filled(one) and is_filled(other)) or isinstance(one, bool):
        return False
    if amount_of(one) is not None and amount_of(other) is not None:
        return amount_of(one) == amount_of(other)
    if isinstance(one, str) and isinstance(other, str):
        return one.rpartition(": ")[2] == other.rpartition(": ")[2]  # Each may keep its own label.
    return one == other and not isinstance(other, bool)


def is_text(value: Value) -> bool:
    if not isinstance(value, str) or len(value) < 3 or amount_of(value) is not None:
        return False
    return not (is_availability(value) or (len(value) < 60 and _TIME.search(value)))


def is_placeholder(value: Value) -> bool:
    """Return whether the value is what a template shows for a missing one, after any label."""
    return isinstance(value, str) and bool(_PLACEHOLDER.fullmatch(value.rpartition(": ")[2]))


def is_label(value: Value) -> bool:
    if not isinstance(value, str) or len(value) >= 30:
        return False
    return value.endswith(":") or bool(_BARE_LABEL.fullmatch(value))


def _is_distinctive(value: Value) -> bool:
    return is_text(value) or len(re.sub(r"\D", "", as_text(value))) > 2
