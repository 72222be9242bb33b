"""Runs a checked expression with simpleeval, inside a budget of work and memory.

Every value that an expression touches is paid for by its size. What can make a large value out
of small ones is paid for before it runs.
"""

import ast
import json
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import simpleeval

from bylgja.extract.errors import ConversionError
from bylgja.extract.jsondata import storable
from bylgja.model import urls
from bylgja.model.estimates import Estimate
from bylgja.model.records import Value
from bylgja.model.text import shorten

BUDGET = 10_000_000  # a character costs 1
_ITEM_COST = 20  # of a step, and of an element of a list or object
_MAX_BITS = 1024
_NAIVE_STEPS_PER_UNIT = 100
_FORMAT = re.compile(r"(?:[^{}]?[<>^=])?[-+ ]?0?\d{0,3}[,_]?(?:\.\d\d?)?[sdfeg%xX]?")
_FAULTS = (
    ArithmeticError,
    AttributeError,
    LookupError,
    TypeError,
    ValueError,
    RecursionError,
    re.error,
)


def evaluate(tree: ast.expr, values: Mapping[str, Value]) -> Value:
    """Raises ConversionError."""
    try:
        value = _Evaluator(values).eval("", previously_parsed=tree)
        return value if isinstance(value, Estimate) else storable(value)
    except (*_FAULTS, simpleeval.InvalidExpression) as error:
        kind = "no such key or place: " if isinstance(error, KeyError) else ""
        raise ConversionError(kind + shorten(str(error), 120)) from None


def _text(value: object) -> str:
    if value is None:
        raise TypeError("null has no text")  # rather than store the word None
    return str(value)


def _round(number: float, ndigits: int | None = None) -> float:
    if ndigits is not None and abs(ndigits) > 100:
        raise ValueError("round() takes at most 100 digits")
    return round(number, ndigits)


def _power(base: float, exponent: float) -> Any:
    if isinstance(base, int) and base.bit_length() * abs(exponent) > 2 * _MAX_BITS:
        raise ValueError("the number is too large")
    return base**exponent


def _remainder(left: Any, right: Any) -> Any:
    if isinstance(left, str):
        raise TypeError("% takes numbers; format text with an f-string")
    return left % right


def _unique(items: Any) -> list[Any]:
    firsts: dict[str, Any] = {}
    for item in items:
        firsts.setdefault(json.dumps(item, sort_keys=True), item)
    return list(firsts.values())


def _urljoin(base: str, link: object) -> str | None:
    if link is None:
        return None
    if (url := urls.resolve(str(link), base)) is None:
        raise ValueError(f"{link!r} and the base {base!r} make no absolute URL")
    return url


def _key_in(container: Any, key: Any) -> Any:
    """Return the key as the container spells it, since JSON writes the key 7 as "7"."""
    if isinstance(key, bool) or not isinstance(key, str | int | float):
        return key
    if isinstance(key, str):
        is_number = re.fullmatch("0|-?[1-9][0-9]{0,18}", key)
        twin: object = int(key) if is_number else key
    else:
        twin = str(int(key) if key % 1 == 0 else key)
    if isinstance(container, dict):
        return twin if key not in container and twin in container else key
    return twin if isinstance(container, list) and isinstance(key, str) else key


def _contains(key: Any, container: Any) -> bool:
    return (_key_in(container, key) if isinstance(container, dict) else key) in container


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{each.__name__: each for each in (abs, all, any, bool, float, int, len, max, min)},
    "round": _round,
    "str": _text,
    "unique": _unique,
    "urljoin": _urljoin,
    "sum": lambda numbers: sum(numbers),  # with a start of [], sum would be quadratic
}
_OPERATORS = {
    **simpleeval.DEFAULT_OPERATORS,
    ast.Add: operator.add,
    ast.In: _contains,
    ast.NotIn: lambda key, container: not _contains(key, container),
    ast.Pow: _power,
    ast.Mod: _remainder,
}


class _Evaluator(simpleeval.EvalWithCompoundTypes):  # type: ignore[misc]
    def __init__(self, values: Mapping[str, Value]) -> None:
        super().__init__({**_OPERATORS, ast.Mult: self._multiply}, dict(_FUNCTIONS), values)
        self.functions.update(list=self._list, sorted=self._sorted, zip=self._zip, dict=dict)
        self.functions.update(re_find=self._find, re_findall=self._find_all, re_sub=self._replace)
        self._left = BUDGET

    def _eval(self, node: ast.AST) -> Any:
        value = super()._eval(node)
        self._pay_for(value)
        return value

    def _check_disallowed_items(self, item: object) -> None:
        """Only JSON values come in, and simpleeval's walk over each result has no bound."""

    def _eval_subscript(self, node: ast.Subscript) -> Any:
        is_lookup = not isinstance(node.slice, ast.Slice)
        container = self._table(node.value) if is_lookup else self._eval(node.value)
        return container[_key_in(container, self._eval(node.slice))]

    def _table(self, node: ast.expr) -> Any:
        """Evaluate what a key is looked up in. That takes no longer if the table is large."""
        is_lookup = isinstance(node, ast.Subscript) and not isinstance(node.slice, ast.Slice)
        if not (is_lookup or isinstance(node, ast.Name)):
            return self._eval(node)
        self._pay(_ITEM_COST)
        return super()._eval(node)

    def _eval_call(self, node: ast.Call) -> Any:
        if not isinstance(node.func, ast.Attribute):
            return super()._eval_call(node)
        method = node.func.attr
        receiver = (self._table if method == "get" else self._eval)(node.func.value)
        arguments = [self._eval(each) for each in node.args]
        keywords = dict(map(self._eval, node.keywords))
        if isinstance(receiver, str):
            self._pay(_growth(receiver, method, arguments or [keywords.get("sep")]))
        elif method == "get" and arguments:
            arguments[0] = _key_in(receiver, arguments[0])
        result = getattr(receiver, method)(*arguments, **keywords)
        return list(result) if method in ("items", "keys", "values") else result

    def _eval_formattedvalue(self, node: ast.FormattedValue) -> str:
        value = self._eval(node.value)
        style = self._eval(node.format_spec) if node.format_spec else ""
        if not _FORMAT.fullmatch(style):
            raise ValueError(f"{style!r} is not an allowed format")
        return format(value, style) if style else _text(value)

    def _multiply(self, left: Any, right: Any) -> Any:
        for repeated, times in ((left, right), (right, left)):
            if isinstance(repeated, str | list | tuple) and isinstance(times, int):
                each = 1 if isinstance(repeated, str) else _ITEM_COST
                self._pay(each * len(repeated) * max(times, 0))
        return left * right

    def _list(self, items: Any) -> list[Any]:
        self._pay(len(items) * _ITEM_COST)
        return list(items)

    def _sorted(self, items: Any, reverse: bool = False) -> list[Any]:
        return sorted(self._list(items), reverse=reverse)

    def _zip(self, *lists: Any) -> list[list[Any]]:
        return [list(row) for row in zip(*map(self._list, lists), strict=False)]

    def _matches(self, pattern: str, text: object) -> Iterator[re.Match[str]]:
        if isinstance(text, dict | list):
            raise TypeError("a pattern searches text, and not a list or an object")
        for match in () if text is None else re.finditer(pattern, str(text)):
            self._pay(
                _ITEM_COST
                + sum(end - start for start, end in map(match.span, range(match.re.groups + 1)))
            )
            yield match

    def _find(self, pattern: str, text: object) -> str | None:
        return next((each[min(each.re.groups, 1)] for each in self._matches(pattern, text)), None)

    def _find_all(self, pattern: str, text: object) -> list[Any]:
        return [
            list(each.groups()) if each.re.groups > 1 else each[each.re.groups]
            for each in self._matches(pattern, text)
        ]

    def _replace(self, pattern: str, replacement: str, text: object) -> str | None:
        for match in self._matches(pattern, text):
            longest = max(len(each or "") for each in (match[0], *match.groups()))
            self._pay(len(replacement) + replacement.count("\\") * longest)
        return None if text is None else re.sub(pattern, replacement, str(text))

    def _pay_for(self, value: object) -> None:
        stack = [value]
        while stack:
            part = stack.pop()
            self._pay(_ITEM_COST + (len(part) if isinstance(part, str) else 0))
            if isinstance(part, dict):
                stack += [*part, *part.values()]
            elif isinstance(part, list | tuple):
                stack += part
            elif isinstance(part, int) and part.bit_length() > _MAX_BITS:
                raise ValueError("the number is too large")

    def _pay(self, cost: int) -> None:
        self._left -= cost
        if self._left < 0:
            raise ValueError("it needs more work or memory than an expression may use")


def _growth(text: str, method: str, arguments: list[Any]) -> int:
    """Return the most that a string method can cost beyond the size of what it is given."""
    if method == "replace" and len(arguments) >= 2:
        return text.count(arguments[0]) * len(arguments[1])
    if method == "splitlines" or (method in ("split", "rsplit") and arguments[0] is None):
        return 2 * len(text)
    if method == "split":
        return text.count(arguments[0]) * _ITEM_COST
    if arguments[0] is None:
        return 0
    if method == "join":
        return len(text) * len(arguments[0])
    if method in ("center", "ljust", "rjust", "zfill"):
        return max(operator.index(arguments[0]), 0)
    # These compare each character of the text with each of the argument, at worst.
    is_naive = method in ("strip", "lstrip", "rstrip", "rfind", "rindex", "rpartition", "rsplit")
    return len(text) * len(arguments[0]) // _NAIVE_STEPS_PER_UNIT if is_naive else 0
