"""Runs a config's `transform`: the user's own function, which reshapes each record."""

import sys
import traceback
from collections.abc import Callable
from contextlib import redirect_stdout
from copy import deepcopy
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from types import ModuleType

from bylgja.config.source import Source
from bylgja.extract.decoding import decode
from bylgja.extract.errors import ConversionError
from bylgja.extract.jsondata import storable
from bylgja.model.errors import BylgjaError
from bylgja.model.extraction import Item, Unreadable
from bylgja.model.fetching import Page
from bylgja.model.records import Value, is_filled
from bylgja.model.text import shorten

_MODULE = "transform_of_source"
_LONGEST_NAME = 200


@dataclass(frozen=True, slots=True)
class TransformPage:
    """The function's second argument. These names are public, and documented in the manual."""

    url: str
    status: int
    text: str

    def __getitem__(self, name: str) -> object:
        """The record beside it is a dict, so people write `page["url"]` too."""
        return getattr(self, name)


class Transformer:
    """Loading runs the file's code. Raises BylgjaError if that fails."""

    def __init__(self, source: Source) -> None:
        assert source.transform is not None
        self._transform = transform = source.transform
        self._encoding = source.request.encoding
        self._last: tuple[Page, TransformPage] | None = None
        module = ModuleType(_MODULE)
        module.__file__ = str(transform.file)
        sys.modules[_MODULE] = module  # `dataclass` looks a class's module up by name
        try:
            with redirect_stdout(sys.stderr):
                exec(compile(transform.code, transform.file, "exec"), vars(module))
                self._function: Callable[..., object] = getattr(module, transform.function)
        except (Exception, SystemExit) as error:
            message = f"{source.file}: transform: the file cannot be loaded: {self._told(error)}"
            raise BylgjaError(source.secrets.mask(message)) from None

    def apply(self, item: Item, page: Page) -> Item | tuple[Item, ...] | Unreadable:
        """Return the record or the records that the function makes. None gives no records."""
        record = deepcopy({**item.values, **item.temporary})
        try:
            with redirect_stdout(sys.stderr):  # `print` must not spoil the output of `--json`
                made = self._function(record, self._shown(page))
        except (Exception, SystemExit) as error:
            return Unreadable("transform", f"the transform raised {self._told(error)}")
        try:
            if made is None or isinstance(made, list | tuple):
                return tuple(_item(each, item) for each in made or ())
            return _item(made, item)
        except (ConversionError, RecursionError) as error:
            return Unreadable("transform", f"the transform's result cannot be stored: {error}")

    def _shown(self, page: Page) -> TransformPage:
        """The boxes of one listing page share it, so it is decoded once."""
        if self._last is None or self._last[0] is not page:
            encoding = "utf-8" if page.is_rendered else self._encoding
            text, _ = decode(page.body, page.content_type, encoding)
            self._last = page, TransformPage(page.url, page.status, text)
        return self._last[1]

    def _told(self, error: BaseException) -> str:
        file = self._transform.file
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(file)]
        where = f" ({file.name}, line {lines[-1]})" if lines else ""
        return f"{type(error).__name__}: {shorten(str(error), 300)}{where}"


def _item(made: object, given: Item) -> Item:
    if not isinstance(made, dict):
        kind = type(made).__name__
        raise ConversionError(f"it is a {kind}; return a dict, a list of dicts or None")
    for name in made:
        if not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= _LONGEST_NAME):
            raise ConversionError(f"{shorten(repr(name), 60)} is not the name of a field")
    values: dict[str, Value] = {name: storable(_plain(value)) for name, value in made.items()}
    # A date that was estimated from "2 weeks ago" stays marked as such.
    values |= {n: v for n, v in given.values.items() if n in values and repr(values[n]) == repr(v)}
    kept = {name: value for name, value in values.items() if not name.startswith("_")}
    # A default that the function has left as it was still stands for a missing value.
    defaults = {n for n in given.values.keys() - given.filled if kept.get(n) == given.values[n]}
    return Item(
        kept,
        frozenset(name for name, value in kept.items() if is_filled(value)) - defaults,
        temporary={name: value for name, value in values.items() if name not in kept},
    )


def _plain(value: object) -> object:
    """Spell dates and decimals as the field types do."""
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, date):
        return value.isoformat()
    return float(value) if isinstance(value, Decimal) else value
