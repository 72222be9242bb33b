"""A group of fields that are read together: on a `follow` link, in a box, or on a page."""

from collections.abc import Sequence
from dataclasses import dataclass

from bylgja.config.source import BatchFields, Field
from bylgja.extract.document import Scope
from bylgja.extract.errors import ConversionError
from bylgja.extract.fields.field import FieldReader, RowReader
from bylgja.extract.fields.stages import Stage, in_order, is_computed
from bylgja.extract.html.selectors import CssSelector
from bylgja.extract.types.conversion import convert
from bylgja.model.extraction import Reading, Unconverted
from bylgja.model.records import Value, Values, is_filled


@dataclass(frozen=True, slots=True)
class Merged:
    """Earlier values and a group's own, with its stages run. No `default` is in them yet."""

    values: Values
    unconverted: tuple[Unconverted, ...] = ()
    own: frozenset[str] = frozenset()  # the names that the group filled


class FieldSet:
    """Raises RuleError. `defaults` are what stages see in place of a null."""

    def __init__(
        self, fields: Sequence[Field], defaults: Values, batch: BatchFields | None = None
    ) -> None:
        self._fields = fields
        self._defaults = defaults
        self.stages = in_order([Stage(field) for field in fields if is_computed(field)])
        self._batch = _Batch(batch) if batch else None
        unread = {stage.field.name for stage in self.stages if not stage.reads_page}
        self._readers = {
            field.name: FieldReader(field) for field in fields if field.name not in unread
        }
        self.is_empty = not (fields or batch)
        self.reads_page = bool(self._readers or batch)
        self.is_json = bool(self._readers and not batch) and all(
            _is_json(reader.field) for reader in self._readers.values()
        )

    def read(self, scope: Scope) -> tuple[Reading, bool]:
        """The values, converted unless a stage comes first, and whether any field matched."""
        document = scope.document
        values = self._batch.read(scope) if self._batch else {}
        has_match = any(map(is_filled, values.values()))
        failures: list[Unconverted] = []
        for field in self._fields:
            value = self._read_one(field, scope, failures)
            # An XPath's `count()` or `boolean()` answers on any page, a block page too.
            has_match = has_match or (is_filled(value) and not (field.xpath and not value))
            if field.type and not is_computed(field):
                value, unconverted = convert(value, field, document.base_url, document.language)
                failures += unconverted
            values[field.name] = value
        return Reading(document.base_url, values, document.language, tuple(failures)), has_match

    def merge(self, earlier: Values, reading: Reading) -> Merged:
        """A filled value of this group wins over an earlier one of the same name."""
        values = dict(earlier)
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
        return Merged(values, tuple(failures), frozenset(own))

    def _read_one(self, field: Field, scope: Scope, failures: list[Unconverted]) -> Value:
        if reader := self._readers.get(field.name):
            try:
                return reader.read(scope)
            except ConversionError as error:
                failures.append(Unconverted(field.name, f"{error}; narrow its `path`"))
        return [] if field.multiple else None


def or_default(value: Value, default: Value) -> Value:
    return value if default is None or is_filled(value) else default


class _Batch:
    """The top-level `batch_fields`. Labels match in any case, with or without a colon."""

    def __init__(self, batch: BatchFields) -> None:
        self._selector = CssSelector(batch.selector)
        self._rows = RowReader(batch.key_selector, batch.value_selector)
        self._names = {_folded(label): name for label, name in batch.mapping.items()}

    def read(self, scope: Scope) -> dict[str, Value]:
        values: dict[str, Value] = dict.fromkeys(self._names.values())
        for label, value in self._rows.read(scope, self._selector.all(scope)).items():
            name = self._names.get(_folded(label))
            if name and values[name] is None:
                values[name] = value
        return values


def _folded(label: str) -> str:
    return " ".join(label.casefold().split()).rstrip(":： ")


def _is_json(field: Field) -> bool:
    return bool(field.path) and field.retrieve != "jsonld" and not (field.selectors or field.xpath)
