"""Checks the expressions of `stage`, and finds the names that they read."""

import ast
import re
import warnings
from collections.abc import Mapping

from bylgja.extract.errors import RuleError
from bylgja.extract.wordset import word_set
from bylgja.model.errors import did_you_mean
from bylgja.model.records import Value

MAX_CHARACTERS = 2000
MAX_NESTING = 50

FUNCTIONS = word_set(
    "abs all any bool dict float int len list max min re_find re_findall re_sub round sorted str "
    "sum unique urljoin zip"
)
_ARGUMENTS = {
    "re_find": ("pattern", "text"),
    "re_findall": ("pattern", "text"),
    "re_sub": ("pattern", "replacement", "text"),
    "unique": ("list",),
    "urljoin": ("base", "link"),
}
METHODS = word_set(
    "capitalize casefold center count endswith find index isalnum isalpha isascii isdecimal "
    "isdigit islower isnumeric isspace istitle isupper join ljust lower lstrip partition "
    "removeprefix removesuffix replace rfind rindex rjust rpartition rsplit rstrip split "
    "splitlines startswith strip swapcase title upper zfill get items keys values"
)
_SYNTAX = (
    *(ast.Constant, ast.Name, ast.Load, ast.Store, ast.List, ast.Tuple, ast.Dict),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow),
    *(ast.UnaryOp, ast.Not, ast.USub, ast.UAdd, ast.BoolOp, ast.boolop, ast.Compare, ast.cmpop),
    *(ast.IfExp, ast.Call, ast.keyword, ast.Attribute, ast.Subscript, ast.Slice),
    *(ast.JoinedStr, ast.FormattedValue),
    *(ast.ListComp, ast.GeneratorExp, ast.DictComp, ast.comprehension),
)


class Expression:
    """A checked expression, written with or without `return`. Raises RuleError."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.tree = _parse(source)
        _check(self.tree, depth=0)
        self.names = frozenset(_free_names(self.tree))

    def computes_with(self, name: str) -> bool:
        """Return whether it treats the name as a number, as `value * 100` does."""
        return any(
            isinstance(operand, ast.Name) and operand.id == name
            for node in ast.walk(self.tree)
            for operand in _numeric_operands(node)
        )

    def evaluate(self, values: Mapping[str, Value]) -> Value:
        """Raises ConversionError."""
        from bylgja.extract.fields.evaluator import evaluate

        return evaluate(self.tree, values)


def _parse(source: str) -> ast.expr:
    if len(source) > MAX_CHARACTERS:
        raise RuleError(f"It is over {MAX_CHARACTERS:,} characters; split it with `_` fields.")
    body = re.sub(r"^\s*return\b", "", source).strip().removesuffix(";")
    try:
        with warnings.catch_warnings(action="ignore"):  # about escapes such as '\d'
            return ast.parse(body, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else "it cannot be parsed"
        raise RuleError(
            f"{source!r} is not one Python expression ({reason}). "
            "Write it like: return value.strip() if value else None"
        ) from None


def _check(node: ast.AST, depth: int) -> None:
    if depth > MAX_NESTING:
        raise RuleError(f"It nests more than {MAX_NESTING} deep; split it with `_` fields.")
    is_odd_constant = isinstance(node, ast.Constant) and not isinstance(
        node.value, str | int | float | None
    )
    if is_odd_constant or not isinstance(node, _SYNTAX):
        raise RuleError(f"An expression cannot hold {ast.unparse(node) or type(node).__name__}.")
    if isinstance(node, ast.Attribute):
        raise RuleError(f"'.{node.attr}' is not allowed. Read a key as ['key']; call a method.")
    if isinstance(node, ast.keyword) and node.arg in (None, "key"):
        raise RuleError(f"An expression cannot pass {ast.unparse(node)}.")
    if isinstance(node, ast.Call):
        _check_callee(node.func)
        _check_arguments(node)
    for child in _operands(node):
        _check(child, depth + 1)


def _check_callee(callee: ast.expr) -> None:
    if isinstance(callee, ast.Attribute):
        if callee.attr not in METHODS:
            hint = " Use an f-string." if "format" in callee.attr else ""
            raise RuleError(
                f"There is no method .{callee.attr}().{hint or did_you_mean(callee.attr, METHODS)}"
            )
    elif not isinstance(callee, ast.Name) or callee.id not in FUNCTIONS:
        raise RuleError(
            f"There is no function {ast.unparse(callee)}(). "
            f"There are: {', '.join(sorted(FUNCTIONS))}."
        )


def _check_arguments(call: ast.Call) -> None:
    name = call.func.id if isinstance(call.func, ast.Name) else ""
    if (wanted := _ARGUMENTS.get(name)) and (call.keywords or len(call.args) != len(wanted)):
        raise RuleError(f"Write {name}({', '.join(wanted)}), with no other arguments.")
    texts = [each.value if isinstance(each, ast.Constant) else None for each in call.args]
    if not (name.startswith("re_") and isinstance(texts[0], str)):
        return
    replacement = texts[1] if name == "re_sub" and isinstance(texts[1], str) else ""
    if re.search("[\x01-\x08]", texts[0] + replacement):
        raise RuleError(r"To Python, '\b' and '\1' are control characters. Write r'\b' or r'\1'.")
    try:
        re.compile(texts[0]).sub(replacement, "")
    except (re.error, IndexError, OverflowError, RecursionError) as error:
        raise RuleError(f"{name}() has an invalid pattern or replacement: {error}.") from None


def _operands(node: ast.AST) -> list[ast.AST]:
    """Return a node's children, without the name of a function or method that it calls."""
    if not isinstance(node, ast.Call):
        return list(ast.iter_child_nodes(node))
    receiver = [node.func.value] if isinstance(node.func, ast.Attribute) else []
    return [*receiver, *node.args, *node.keywords]


def _free_names(node: ast.AST) -> set[str]:
    if isinstance(node, ast.Name):
        return {node.id}
    names = set[str]().union(*map(_free_names, _operands(node)))
    if isinstance(node, ast.ListComp | ast.GeneratorExp | ast.DictComp):
        names.difference_update(*(_free_names(loop.target) for loop in node.generators))
        names |= _free_names(node.generators[0].iter)
    return names


def _numeric_operands(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.BinOp):
        operands = [node.left, node.right]
        is_numeric = not isinstance(node.op, ast.Add) or not any(map(_is_text, operands))
    elif isinstance(node, ast.Compare):
        operands = [node.left, *node.comparators]
        is_numeric = any(map(_is_number, operands)) or isinstance(
            node.ops[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE
        )
    elif isinstance(node, ast.UnaryOp):
        operands, is_numeric = [node.operand], not isinstance(node.op, ast.Not)
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        operands, is_numeric = node.args, node.func.id in ("abs", "max", "min", "round", "sum")
    else:
        return []
    if not is_numeric:
        return []
    # In `(value or 0) + 1` the operand is one level down.
    return [part for each in operands for part in getattr(each, "values", [each])]


def _is_text(node: ast.expr) -> bool:
    return isinstance(node, ast.JoinedStr) or isinstance(getattr(node, "value", None), str)


def _is_number(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, int | float)
