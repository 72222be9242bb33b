"""The nested fields of a record, which the guard names with dots, as in `variants.price`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from bylgja.config.source import Field, Source
from bylgja.crawl.guard.baseline import FieldBaseline, provenance_of
from bylgja.crawl.guard.doubts import Comparison, Doubt, form_doubts, swap_doubts
from bylgja.model.health import USUAL_SHARE
from bylgja.model.paths import field_of
from bylgja.model.records import Record, Value, Values, is_filled

_ELEMENTS_COMPARED = 5


@dataclass(frozen=True, slots=True)
class Part:
    """A field that is stored inside another."""

    route: tuple[str, ...]
    field: Field  # under its dotted name

    @property
    def name(self) -> str:
        return self.field.name

    def holders(self, record: Record) -> list[Values]:
        """Return the record's objects that have a place for this field."""
        found: list[Value] = [record.values.get(self.route[0])]
        if self.route[0] not in record.filled:
            return []
        for key in self.route[1:-1]:
            found = [each.get(key) for each in _objects(found)]
        return list(_objects(found))

    def values(self, record: Record) -> list[Value]:
        """Return its value in each object, which is None where a `default` stands in for it."""
        found = (each.get(self.route[-1]) for each in self.holders(record))
        return [None if each == self.field.default else each for each in found]

    def is_empty_in(self, record: Record) -> bool:
        """Return whether the record has objects for it, and it is empty in all of them."""
        return bool(self.holders(record)) and not self.filled(record)

    def filled(self, record: Record) -> list[Value]:
        """Return its filled values in all the objects, as one flat list."""
        values = (each if isinstance(each, list) else [each] for each in self.values(record))
        return [value for each in values for value in each if is_filled(value)]


def parts_of(source: Source) -> list[Part]:
    return [
        Part(route, replace(field, name=".".join(route)))
        for route, field in source.fields_by_route.items()
        if len(route) > 1 and not any(name.startswith("_") for name in route)
    ]


def usual_parts(parts: Sequence[Part], sample: Sequence[Record]) -> dict[str, float]:
    """Return the parts that most records with such objects have, each with the share of those."""
    shares = {}
    for part in (each for each in parts if not each.field.optional):
        holding = [record for record in sample if part.holders(record)]
        having = sum(bool(part.filled(each)) or part.name in each.lost for each in holding)
        if holding and having >= USUAL_SHARE * len(holding):
            shares[part.name] = len(holding) / len(sample)
    return shares


def _objects(values: Sequence[Value]) -> Iterator[Values]:
    for value in values:
        elements = value if isinstance(value, list) else [value]
        yield from (each for each in elements if isinstance(each, dict))


class PartComparer:
    """Compares the nested values of a stored record with those that have just been read."""

    def __init__(self, source: Source, sample: Sequence[Record]) -> None:
        volatile = source.volatile_names
        self._parts = [
            p for p in parts_of(source) if not (p.field.fields or field_of(p.name, volatile))
        ]
        self._baselines = {part.name: _baseline(part, sample) for part in self._parts}

    def review(self, old: Record, new: Record) -> Iterator[tuple[list[Comparison], list[Doubt]]]:
        """Yield, for each list or object, the fields that changed throughout, and their doubts.

        A redesign changes every element alike, so a doubt counts only if each one raises it.
        """
        for holder in dict.fromkeys(part.route[:-1] for part in self._parts):
            parts = [part for part in self._parts if part.route[:-1] == holder]
            columns = [self._column(part, old, new) for part in parts]
            rows = [list(row) for row in zip(*columns, strict=True)]
            if not rows:
                continue
            # Elements are paired by position, which is safe only if something in them has stayed.
            is_paired = len(parts) == 1 or any(
                all(is_filled(each.read) and not each.has_changed for each in column)
                for column in columns
            )
            found = [list(_doubts_in(row, is_paired)) for row in rows]
            common = set.intersection(*({(d.field, d.kind) for d in each} for each in found))
            changed = [c[0] for c in columns if is_paired and all(map(_is_new_value, c))]
            yield changed, [each for each in found[0] if (each.field, each.kind) in common]

    def _column(self, part: Part, old: Record, new: Record) -> list[Comparison]:
        stored, read = part.values(old), part.values(new)
        before, now = provenance_of(old, part.name), provenance_of(new, part.name)
        pairs = zip(stored, read, strict=True) if len(stored) == len(read) else ()
        return [
            Comparison(part.name, was, value, before, now, self._baselines[part.name])
            for was, value in islice(pairs, _ELEMENTS_COMPARED)
        ]


def _is_new_value(each: Comparison) -> bool:
    return each.has_changed and is_filled(each.stored) and is_filled(each.read)


def _doubts_in(row: list[Comparison], is_paired: bool) -> Iterator[Doubt]:
    yield from swap_doubts(list(filter(_is_new_value, row)), row)
    for each in row if is_paired else ():
        if each.has_changed or each.before != each.now:
            yield from form_doubts(each)


def _baseline(part: Part, sample: Sequence[Record]) -> FieldBaseline:
    name = part.name
    firsts = [
        record._replace(values={name: values[0]}, filled=frozenset([name]))
        for record in sample
        if (values := part.filled(record))
    ]
    rules = {found.rule for record in firsts if (found := provenance_of(record, name))}
    return FieldBaseline.of(name, firsts, rules)
