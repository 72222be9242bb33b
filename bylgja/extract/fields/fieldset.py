"""Reads a group of fields from a `follow` link, a box or a page, and runs their stages."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from dataclasses import field as dataclass_field
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from bylgja.config.source import BatchFields, Field
from bylgja.extract.document import Scope
from bylgja.extract.errors import ConversionError, RuleError
from bylgja.extract.fields.expressions import Expression
from bylgja.extract.fields.field import FieldReader, Located, RowReader, folded_label
from bylgja.extract.fields.nested import BoxFinder, PieceReader
from bylgja.extract.fields.provenance.tracing import Tracer, rule_of
from bylgja.extract.selectors import CssSelector
from bylgja.extract.types.conversion import convert
from bylgja.model.extraction import Reading, Unconverted, Unreadable
from bylgja.model.records import Value, Values, is_filled

# A field whose name starts so is read, but its stage must wait for a further page.
RAW = "_read."
RAW_LANGUAGE = "_read:language"


@dataclass(frozen=True, slots=True)
class Merged:
    """Earlier values and a group's own, with its stages run. No `default` is in them yet."""

    values: Values
    unconverted: tuple[Unconverted, ...] = ()
    own: frozenset[str] = frozenset()  # the names that the group filled
    provenance: Mapping[str, str] = dataclass_field(default_factory=dict)


class FieldSet:
    """Fields that are read together. Stages see `defaults` in place of null. Raises RuleError."""

    def __init__(
        self,
        fields: Sequence[Field],
        defaults: Values,
        batch: BatchFields | None = None,
        is_traced: bool = False,
    ) -> None:
        self._fields = fields
        self._is_traced = is_traced
        self._defaults = defaults
        self.stages = in_order([Stage(field) for field in fields if is_computed(field)])
        self._batch = _Batch(batch) if batch else None
        unread = {stage.field.name for stage in self.stages if not stage.reads_page}
        read = [field for field in fields if field.name not in unread]
        self._objects = {s.field.name: s.objects for s in self.stages if s.objects}
        self._readers = {
            field.name: PieceReader(field) if field.within else FieldReader(field)
            for field in read
            if not field.fields
        }
        # By the name of the stored field, which for a temporary field is one computed from it.
        self.tracers = dict(self._make_tracers()) if is_traced else {}
        self.has_raw = any(field.name.startswith(RAW) for field in fields)
        self.stages = [stage for stage in self.stages if not stage.field.name.startswith(RAW)]
        self.is_empty = not (fields or batch)
        self.reads_page = bool(read or batch)
        self.is_json = bool(read and not batch) and all(map(_is_json, read))
        # If so, a page on which nothing matches may rightly have nothing to list.
        self.only_lists = (
            not batch
            and any(each.multiple for each in read)
            and all(each.multiple or each.optional for each in read)
        )
        self.has_nested_list = any(each.fields and each.multiple for each in read)

    def _make_tracers(self) -> Iterator[tuple[str, Tracer]]:
        needs = {stage.field.name: stage.needs for stage in self.stages}
        for field in self._fields:
            if field.is_temporary or field.volatile or field.has_download or field.fields:
                continue
            if reader := self._readers.get(field.name):
                yield field.name, Tracer(reader, rule_of(field))
            elif len(needs[field.name]) == 1 and (need := min(needs[field.name])) in self._readers:
                reader = self._readers[need]
                if reader.field.is_temporary:
                    yield field.name, Tracer(reader, rule_of(field, reader.field))

    def read(self, scope: Scope) -> tuple[Reading, bool]:
        """Return the values, converted unless they have a stage, and whether any field matched."""
        forms: dict[str, str] = {}
        document = scope.document
        values = self._batch.read(scope) if self._batch else {}
        has_match = any(map(is_filled, values.values()))
        failures: list[Unconverted] = []
        located = {}
        for field in self._fields:
            located[field.name] = self._read_one(field, scope, failures, forms)
            value = located[field.name].value
            # An XPath's `count()` or `boolean()` answers on any page, a block page too.
            has_match = has_match or (is_filled(value) and not (field.xpath and not value))
            if field.type and not is_computed(field):
                value, unconverted = convert(value, field, document.base_url, document.language)
                failures += unconverted
            values[field.name] = value
        provenance = forms | {
            name: tracer.trace(located[tracer.name], values[tracer.name], scope)
            for name, tracer in self.tracers.items()
            if is_filled(values[tracer.name])
        }
        reading = Reading(document.base_url, values, document.language, tuple(failures), provenance)
        return reading, has_match

    def merge(self, earlier: Values, reading: Reading) -> Merged:
        """Run the stages and merge the values. A filled one replaces an earlier one."""
        values = dict(earlier)
        if self.has_raw:
            values[RAW_LANGUAGE] = reading.language
        own: set[str] = set()
        failures = list(reading.unconverted)

        def put(name: str, value: Value) -> None:
            if is_filled(value):
                own.add(name)
            if name in own or not is_filled(values.get(name)):
                values[name] = value

        computed = {stage.field.name for stage in self.stages}
        for name, value in reading.values.items():
            if name not in computed:
                put(name, value)
        for stage in self.stages:
            name = stage.field.name
            inputs = {
                need: or_default(values.get(need), self._defaults.get(need)) for need in stage.needs
            }
            value, unconverted = stage.run(
                reading.values.get(name), inputs, reading.url, reading.language
            )
            put(name, value)
            failures += unconverted
        return Merged(values, tuple(failures), frozenset(own), reading.provenance)

    def _read_one(
        self, field: Field, scope: Scope, failures: list[Unconverted], forms: dict[str, str]
    ) -> Located:
        try:
            if reader := self._readers.get(field.name):
                return reader.locate(scope) if self.tracers else Located(reader.read(scope))
            if objects := self._objects.get(field.name):
                return Located(objects.read(scope, failures, forms if self._is_traced else None))
        except ConversionError as error:
            failures.append(Unconverted(field.name, str(error)))
        return Located([] if field.multiple else None)


def required_fault(name: str, unconverted: Iterable[Unconverted]) -> Unreadable:
    why = next((f": {each.message}" for each in unconverted if each.field == name), "")
    return Unreadable("required", f"the required field '{name}' is empty{why}")


def or_default(value: Value, default: Value) -> Value:
    return value if default is None or is_filled(value) else default


class _Batch:
    """The top-level `batch_fields`."""

    def __init__(self, batch: BatchFields) -> None:
        self._selector = CssSelector(batch.selector)
        self._rows = RowReader(batch.key_selector, batch.value_selector)
        self._names = {folded_label(label): name for label, name in batch.mapping.items()}

    def read(self, scope: Scope) -> dict[str, Value]:
        values: dict[str, Value] = dict.fromkeys(self._names.values())
        for label, value in self._rows.read(scope, self._selector.all(scope)).items():
            name = self._names.get(folded_label(label))
            if name and values[name] is None:
                values[name] = value
        return values


def _is_json(field: Field) -> bool:
    if field.within:
        return bool(field.within[0].path)
    if field.fields and not (field.path or field.selectors or field.xpath):
        return any(map(_is_json, field.fields))
    reads_html = field.retrieve in ("jsonld", "product") or field.selectors or field.xpath
    return bool(field.path) and not reads_html


def is_computed(field: Field) -> bool:
    return field.retrieve == "stage" or field.stage is not None or bool(field.fields)


class Objects:
    """Makes the object, or the list of objects, of a field with `fields`. Raises RuleError.

    As with a record, `read` takes values from the page, and `finish` runs their stages later,
    when the values from outside the object are known.
    """

    def __init__(self, field: Field) -> None:
        self._field = field
        self._finder = BoxFinder(field)
        self._defaults = {each.name: each.default for each in field.fields}
        self._fields = [replace(e, exclude=field.exclude + e.exclude) for e in field.fields]
        self._inner = FieldSet(self._fields, self._defaults)
        names = self._defaults.keys()
        self.needs = frozenset[str]().union(
            *(stage.needs - (names - {stage.field.name}) for stage in self._inner.stages)
        )

    def read(
        self, scope: Scope, failures: list[Unconverted], forms: dict[str, str] | None
    ) -> Value:
        """Skip each box in which no field matches, such as a row of headings.

        `forms` gets the provenance of the first object's values, as far as their units.
        """
        is_first = forms is not None

        def read_box(box: Scope) -> Value:
            nonlocal is_first
            reading, has_match = (self._traced if is_first else self._inner).read(box)
            if is_first and has_match and forms is not None:
                is_first = False
                for name, text in reading.provenance.items():
                    forms[f"{self._field.name}.{name}"] = "|".join(text.split("|")[:2])
            failures.extend(self._named(reading.unconverted))
            return dict(reading.values) if has_match or not self._inner.reads_page else None

        return self._finder.objects(scope, read_box)

    @cached_property
    def _traced(self) -> FieldSet:
        return FieldSet(self._fields, self._defaults, is_traced=True)

    def finish(
        self, read: Value, known: Values, base_url: str, language: str | None
    ) -> tuple[Value, list[Unconverted]]:
        failures: list[Unconverted] = []
        objects: list[Value] = []
        outer = {name: known.get(name) for name in self.needs}
        for values in read if isinstance(read, list) else [read]:
            if isinstance(values, dict):
                merged = self._inner.merge(outer, Reading(base_url, values, language))
                lacking = list(self._lacking(merged))
                failures += self._named((*merged.unconverted, *lacking))
                objects += [] if lacking else [self._stored(merged)]
        return objects if self._field.multiple else next(iter(objects), None), failures

    def _lacking(self, merged: Merged) -> Iterator[Unconverted]:
        for each in self._field.fields:
            if each.required and each.name not in merged.own:
                yield Unconverted(each.name, "it is required and empty, so its object was left out")

    def _stored(self, merged: Merged) -> Value:
        return {
            each.name: merged.values[each.name]
            if each.name in merged.own or (each.default is None and each.name not in self.needs)
            else each.default
            for each in self._field.fields
            if not each.is_temporary
        }

    def _named(self, failures: Sequence[Unconverted]) -> list[Unconverted]:
        return [replace(each, field=f"{self._field.name}.{each.field}") for each in failures]


class Stage:
    """Applies a field's `expression` or `fields`, its `stage` and its `type`. Raises RuleError."""

    def __init__(self, field: Field) -> None:
        self.field = field
        self._first = Expression(field.expression or "") if field.retrieve == "stage" else None
        self._then = Expression(field.stage) if field.stage is not None else None
        self.objects = Objects(field) if field.fields else None
        self.needs: frozenset[str] = frozenset(field.deps).union(
            self.objects.needs if self.objects else (),
            self._first.names if self._first else (),
            self._then.names - {"value"} if self._then else (),
        )
        # With no selector and no `value`, it takes nothing from the page.
        self.reads_page = not self._first and bool(
            field.selectors
            or field.xpath
            or field.path
            or field.within
            or field.fields
            or field.retrieve != "plaintext"
            or (self._then and "value" in self._then.names)
        )
        # To Python, "5" * 2 is "55": arithmetic must see the number and not its text.
        self._converts_first = bool(
            field.type in ("number", "integer") and self._then and self._then.computes_with("value")
        )

    def run(
        self, value: Value, known: Mapping[str, Value], base_url: str, language: str | None
    ) -> tuple[Value, list[Unconverted]]:
        """Return the field's final value, and the failures on the way to it."""
        failures: list[Unconverted] = []
        inputs = {name: known.get(name) for name in self.needs}
        if self.objects:
            value, failures = self.objects.finish(value, inputs, base_url, language)
        if self._first:
            value = self._evaluate(self._first, inputs, failures)
        if self._converts_first:
            as_number = replace(self.field, type="number")
            value, failures = convert(value, as_number, base_url, language)
        if self._then:
            value = self._evaluate(self._then, inputs | {"value": value}, failures)
        # A stage may well join or count the list that `multiple` read.
        if self.field.multiple and not self.reads_page and not isinstance(value, list):
            value = [] if value is None else [value]
        value, unconverted = convert(value, self.field, base_url, language)
        return value, failures + unconverted

    def _evaluate(
        self, expression: Expression, inputs: Mapping[str, Value], failures: list[Unconverted]
    ) -> Value:
        try:
            return expression.evaluate(inputs)
        except ConversionError as error:
            # A missing input is that field's loss; it is not also a fault of this expression.
            if all(is_filled(inputs[name]) for name in expression.names):
                key = "expression" if expression is self._first else "stage"
                message = f"{expression.source!r} failed ({error}); fix the field's `{key}`"
                failures.append(Unconverted(self.field.name, message))
            return None


def in_order(stages: Sequence[Stage]) -> list[Stage]:
    """Sort the stages so that each follows those that it needs. Raises RuleError for a cycle."""
    by_name = {stage.field.name: stage for stage in stages}
    graph = {name: sorted(by_name.keys() & stage.needs - {name}) for name, stage in by_name.items()}
    try:
        return [by_name[name] for name in TopologicalSorter(graph).static_order()]
    except CycleError as error:
        circle = " -> ".join(reversed(error.args[1]))
        raise RuleError(f"These fields need each other in a circle: {circle}.") from None
