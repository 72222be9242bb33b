"""Text with slots for an item's values, each of which remembers how the site writes it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from html import unescape
from typing import Any

Values = Mapping[str, Any]

# A slot is plain ASCII, so that it passes through an HTML serializer unchanged, even in a URL.
_SLOT = re.compile(r"@@([a-z_]+)\.([0-9a-f]*)@@")
WHOLE_ONLY, CENTS_ONLY = "whole", "cents"  # for a price that is split over two elements
_TAG = re.compile(r"<[^>]*>")


def slot(name: str, default: str = "") -> str:
    """Return a slot that shows the named value, or `default` if the item has no such name."""
    return f"@@{name}.{default.encode().hex()}@@"


def money_slot(
    name: str, group: str = "", mark: str = ".", places: int | str = 2, none: str = ""
) -> str:
    """Return a slot for `price`, which people read, or for `amount`, its copy for programs."""
    return slot(name, f"{group}|{mark}|{places}|{none}")


def fill(template: str, values: Values) -> str:
    parts = _split(template)
    written = [parts[0]]
    for name, detail, text in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        written += (_write(name, bytes.fromhex(detail).decode(), values), text)
    return "".join(written)


def text_of(markup: str) -> str:
    return unescape(_TAG.sub("", markup))


@lru_cache(maxsize=64)
def _split(template: str) -> list[str]:
    return _SLOT.split(template)


def _write(name: str, detail: str, values: Values) -> str:
    value = values.get(name, detail)
    if name not in ("price", "amount"):
        return str(value)
    group, mark, places, none = detail.split("|")
    if isinstance(value, str):
        return "" if places == CENTS_ONLY else value
    if value is None:
        return none
    if places == CENTS_ONLY:
        return f"{value:.2f}"[-2:]
    if places == WHOLE_ONLY:
        value, places = int(value), "0"
    digits = f"{value:,.{int(places) if value == int(value) else 2}f}"
    return digits.translate({ord(","): group, ord("."): mark})


@dataclass(frozen=True)
class Spot:
    """The markup that shows one field: an element, a table's cell or a member of a JSON object."""

    opening: str
    inner: str
    closing: str

    def write(self, values: Values, inner: str | None = None) -> str:
        return fill(self.opening + (self.inner if inner is None else inner) + self.closing, values)

    def with_attribute(self, name: str, value: str) -> "Spot":
        """Return the element with `value` added to a `class` or `style` that it may have."""
        if f' {name}="' in self.opening:
            opening = self.opening.replace(f' {name}="', f' {name}="{value} ', 1)
        else:
            opening = f'{self.opening[:-1]} {name}="{value}">'
        return Spot(opening, self.inner, self.closing)
