"""A config's `filter`: the expression that a record must pass to be stored."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from bylgja.extract.errors import ConversionError
from bylgja.extract.fields.expressions import Expression
from bylgja.model.extraction import Unreadable
from bylgja.model.records import Value, Values, is_filled


@dataclass(frozen=True, slots=True)
class FilterResult:
    is_kept: bool
    filled: frozenset[str] = frozenset()  # the filter's fields that had a value
    empty: frozenset[str] = frozenset()  # those without one that the result rests on


class Filter:
    """Raises RuleError."""

    def __init__(self, source: str) -> None:
        self._expression = Expression(source)
        self.names = self._expression.names
        # For these the filter itself asks whether there is a value, so it expects some to lack it.
        self.tested_names = frozenset(_tested(self._expression.tree, is_condition=True))

    def judge(self, values: Values) -> FilterResult | Unreadable:
        """A record fails if the expression is false, or cannot work with an empty field."""
        inputs = _Watched({name: values.get(name) for name in self.names})
        filled = frozenset(name for name in self.names if is_filled(values.get(name)))
        try:
            is_kept = bool(self._expression.evaluate(inputs))
        except ConversionError as error:
            if inputs.read <= filled:
                return Unreadable("filter", f"the filter failed ({error})")
            is_kept = False
        return FilterResult(is_kept, filled, frozenset(inputs.read - filled))


class _Watched(Mapping[str, Value]):
    """Notes which values are read. `a and b` does not read `b` if `a` is false."""

    def __init__(self, values: Values) -> None:
        self._values = values
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> Value:
        value = self._values[name]
        self.read.add(name)
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


def _tested(node: ast.AST, is_condition: bool) -> Iterator[str]:
    """Yield the names that are used as conditions, or compared with None."""
    if isinstance(node, ast.Name) and is_condition:
        yield node.id
    match node:
        case ast.BoolOp() | ast.UnaryOp(op=ast.Not()):
            conditions = list(ast.iter_child_nodes(node))
        case ast.Compare(comparators=[ast.Constant(value=None)]):
            conditions = [node.left]
        case ast.IfExp():
            conditions = [node.test]
        case ast.Call(func=ast.Name(id="len" | "bool" | "any")):
            conditions = list(node.args)
        case _:
            conditions = []
    for child in ast.iter_child_nodes(node):
        yield from _tested(child, child in conditions)
