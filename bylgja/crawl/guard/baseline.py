"""What a source's fields usually hold, judged from a sample of its stored records."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import TypeAlias

from bylgja.extract.fields.provenance.forms import amount_of
from bylgja.extract.fields.provenance.places import Provenance
from bylgja.model.records import Record, Value

SAMPLE_SIZE = 200
FEWEST_RECORDS = 3  # Fewer say nothing about what is usual.

_USUAL_SHARE = 0.6
_NUMBER, _LETTER = re.compile(r"\d[\d.,]*"), re.compile(r"[^\W\d_]")

Place: TypeAlias = tuple[str, str, str]


@dataclass(frozen=True, slots=True)
class FieldBaseline:
    size: int  # the sampled records that have a value
    values: Set[int]  # their hashes
    shapes: Set[object]
    amounts: tuple[float, float] | None  # the lowest and the highest
    places: Counter[Place]
    units: Set[str]
    neighbours: Set[str]
    usual: Provenance | None  # if most records have the same place

    @classmethod
    def of(cls, name: str, records: Sequence[Record], rules: Set[str]) -> "FieldBaseline":
        """`rules` are the ways in which the config now reads the field."""
        values = [record.values.get(name) for record in records if name in record.filled]
        amounts = [amount for amount in map(amount_of, values) if amount is not None]
        stored = Counter(record.provenance[name] for record in records if name in record.provenance)
        provenances = [(Provenance.parse(text), count) for text, count in stored.most_common()]
        provenances = [(each, count) for each, count in provenances if each.rule in rules]
        places: Counter[Place] = Counter()
        for each, count in provenances:
            places[each.place] += count
        least = max(FEWEST_RECORDS, _USUAL_SHARE * places.total())
        return cls(
            size=len(values),
            values=set(map(hash_of, values)),
            shapes=set(map(shape_of, values)),
            amounts=(min(amounts), max(amounts)) if amounts else None,
            places=places,
            units={each.unit for each, _ in provenances},
            neighbours={each.neighbours for each, _ in provenances},
            usual=next((each for each, _ in provenances if places[each.place] >= least), None),
        )

    @property
    def variety(self) -> float:
        """The share of distinct values: near 1 for titles, and near 0 for a category."""
        return len(self.values) / self.size if self.size else 1

    def has_shape_of(self, value: Value) -> bool:
        return self.size < FEWEST_RECORDS or shape_of(value) in self.shapes

    def is_unusual(self, value: Value) -> bool:
        """Return whether the value is unlike every sampled one."""
        if self.size < FEWEST_RECORDS or hash_of(value) in self.values:
            return False
        if self.amounts and (amount := amount_of(value)) is not None:
            return not self.amounts[0] / 2 <= amount <= self.amounts[1] * 2
        return self.variety < 0.3 or not self.has_shape_of(value)


def provenance_of(record: Record, name: str) -> Provenance | None:
    text = record.provenance.get(name)
    return Provenance.parse(text) if text else None


def hash_of(value: Value) -> int:
    return hash(value if isinstance(value, str) else repr(value))


def page_hash(values: Mapping[str, Value], names: Iterable[str]) -> int:
    return hash(repr([values.get(name) for name in names]))


def shape_of(value: Value) -> object:
    """Return a rough description that tells a title from a price, a code or a paragraph."""
    if not isinstance(value, str):
        return type(value)
    is_long = value.count(" ") > 8
    numbers = 0 if is_long else min(2, len(_NUMBER.findall(value)))
    return is_long, " " in value, numbers, bool(_LETTER.search(value)), value.endswith(":")
