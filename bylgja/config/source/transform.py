"""Reads and checks the Python file that a config's `transform` names, without running it."""

from collections.abc import Iterator
from pathlib import Path

from bylgja.config.source import Source, Transform
from bylgja.config.textfile import FENCE_ADVICE, is_code_fence
from bylgja.model.errors import Problem, did_you_mean

_LARGEST_TRANSFORM_BYTES = 1_000_000


def transform_problems(source: Source, written: str | None, home: Path) -> Iterator[Problem]:
    """Say why the transform that is `written` in the config could not be loaded."""
    if written is not None and source.transform is None:
        try:
            read_transform(written, home)
            yield Problem(source.file, "transform", "the file is being edited. Try again.")
        except ValueError as error:
            yield Problem(source.file, "transform", str(error))


def read_transform(written: str, home: Path) -> Transform:
    """Raise ValueError, with the reason and the fix."""
    name, _, function = written.strip().rpartition(":")
    if not (name.endswith(".py") and function.isidentifier()):
        raise ValueError(f'{written!r} is not a file and a function. Write "hooks/shop.py:clean".')
    try:
        file, inside = (home / name).resolve(), home.resolve()
        if not file.is_relative_to(inside):
            raise ValueError(f"{name} is outside the workspace. Move the file into {home}.")
        if not file.is_file():
            raise ValueError(f"{home / name} is not a file. The path starts at the workspace.")
        if file.stat().st_size > _LARGEST_TRANSFORM_BYTES:
            raise ValueError(f"{name} is over {_LARGEST_TRANSFORM_BYTES:,} bytes. Shorten it.")
        code = file.read_bytes()
    except (OSError, RuntimeError) as error:  # RuntimeError is for a loop of links
        raise ValueError(f"{name} cannot be read: {error}.") from None
    _check_function(code, name, function)
    return Transform(file, function, code)


def _syntax_hint(error: SyntaxError) -> str:
    if is_code_fence(error.text or ""):
        return FENCE_ADVICE
    is_encoding = "null bytes" in error.msg or "can't decode byte" in error.msg
    return f"{error.msg}.{' Save the file as UTF-8.' * is_encoding}"


def _check_function(code: bytes, name: str, function: str) -> None:
    import ast

    try:
        tree = ast.parse(code, name)
    except SyntaxError as error:
        raise ValueError(f"{name}, line {error.lineno or 1}: {_syntax_hint(error)}") from None
    except (RecursionError, MemoryError):
        raise ValueError(f"{name} is nested too deeply to be read.") from None
    defined = {
        each.name: each
        for each in ast.walk(tree)
        if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)
    }
    advice = f"Write: def {function}(record, page):"
    if function not in defined:
        hint = did_you_mean(function, defined) or f" {advice}"
        raise ValueError(f"{name} defines no function {function}.{hint}")
    found = defined[function]
    taken = len(found.args.posonlyargs) + len(found.args.args)
    fits = taken - len(found.args.defaults) <= 2 and (taken >= 2 or found.args.vararg)
    if isinstance(found, ast.AsyncFunctionDef) or not (fits or found.decorator_list):
        raise ValueError(f"{name}, line {found.lineno}: it must take two arguments. {advice}")
