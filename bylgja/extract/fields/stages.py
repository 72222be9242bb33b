"""Computed fields, and the order in which they can be computed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from bylgja.config.source import Field
from bylgja.extract.errors import ConversionError, RuleError
from bylgja.extract.fields.expressions import Expression
from bylgja.extract.types.conversion import convert
from bylgja.model.extraction import Unconverted
from bylgja.model.records import Value, is_filled


def is_computed(field: Field) -> bool:
    return field.retrieve == "stage" or field.stage is not None


class Stage:
    """A field's `expression`, then its `stage`, then its `type`. Raises RuleError."""

    def __init__(self, field: Field) -> None:
        self.field = field
        self._first = Expression(field.expression or "") if field.retrieve == "stage" else None
        self._then = Expression(field.stage) if field.stage is not None else None
        self.needs = frozenset(field.deps).union(
            self._first.names if self._first else (),
            self._then.names - {"value"} if self._then else (),
        )
        # With no selector and no `value`, it takes nothing from the page.
        self.reads_page = not self._first and bool(
            field.selectors
            or field.xpath
            or field.path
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
        """The field's final value, and what failed on the way."""
        failures: list[Unconverted] = []
        inputs = {name: known.get(name) for name in self.needs}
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
                message = f"{expression.source!r} failed ({error}); mend the field's `stage`"
                failures.append(Unconverted(self.field.name, message))
            return None


def in_order(stages: Sequence[Stage]) -> list[Stage]:
    """Each stage after those that it needs. Raises RuleError for a cycle."""
    by_name = {stage.field.name: stage for stage in stages}
    graph = {name: sorted(by_name.keys() & stage.needs - {name}) for name, stage in by_name.items()}
    try:
        return [by_name[name] for name in TopologicalSorter(graph).static_order()]
    except CycleError as error:
        circle = " -> ".join(reversed(error.args[1]))
        raise RuleError(f"These fields need each other in a circle: {circle}.") from None
