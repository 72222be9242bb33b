"""Finds which parts of a field's value changed, such as the price of one variant.

The objects of two lists are paired by the keys that tell them apart, not by their positions, so
that an object that was inserted or moved does not make its neighbours look changed.
"""

import json
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from bylgja.model.paths import field_of, flattened, is_part_of, picked
from bylgja.model.records import Change, Value, is_filled
from bylgja.model.terms import number_in, text_of
from bylgja.model.text import shorten

_DEEPEST = 20  # what lies deeper is compared as a whole
_MOST_KEYS = 12
_LONGEST_NAME = 40
_IDENTIFIER = re.compile(r"\.(?:(?i:(?:\w+_)?(?:id|sku|uuid|gtin\d*|ean|isbn))|\w+Id)")
_MEASURE = re.compile(
    r"price|amount|cost|stock|availab|quantity|qty|total|rating|score|(?<![a-z])count(?!r|y)", re.I
)

_Traits = Mapping[str, str | int]  # those values of an object that may tell it from others


class Difference(NamedTuple):
    """One part that differs. Only an element of a list is `added` or `removed`."""

    path: str  # `variants.price`
    label: str  # the path with the elements named: `variants[M].price`
    old: Value
    new: Value
    kind: Literal["changed", "added", "removed", "reordered"] = "changed"


def differences(name: str, old: Value, new: Value) -> list[Difference]:
    """Return the parts of a changed field that differ. A plain value or list is one part."""
    whole = Difference(name, name, old, new)
    return list(_parts(whole, _DEEPEST)) or [whole]


def differences_at(change: Change, path: str, *, with_elements: bool = False) -> list[Difference]:
    """Return what the event changed at the path.

    `with_elements` includes the values there of a list's elements that came or went.
    """
    if (name := field_of(path, change.fields)) is None:
        return []
    kinds = ("changed", "added", "removed") if with_elements else ("changed",)
    found = []
    for part in differences(name, *change.fields[name]):
        if is_part_of(part.path, path):
            found.append(part)
        elif part.kind in kinds and is_part_of(path, part.path):
            rest = path[len(part.path) + 1 :]
            old, new = picked(part.old, rest), picked(part.new, rest)
            if old != new and (is_filled(old) or is_filled(new)):
                found.append(Difference(path, f"{part.label}.{rest}", old, new))
    return found


def _parts(whole: Difference, depth: int) -> Iterator[Difference]:
    path, label, old, new, _ = whole
    if old == new:
        return
    before, after = old or type(new)(), new or type(old)()  # null is like an empty list or object
    if not depth or not (is_filled(old) or is_filled(new)) or _is_plain(old) or _is_plain(new):
        yield whole
    elif isinstance(before, dict) and isinstance(after, dict):
        for key in {**after, **before}:
            part = Difference(f"{path}.{key}", f"{label}.{key}", before.get(key), after.get(key))
            yield from _parts(part, depth - 1)
    elif isinstance(before, list) and isinstance(after, list) and _has_objects([*before, *after]):
        parts = list(_of_lists(whole, before, after, depth - 1))
        yield from parts or [whole._replace(kind="reordered")]
    else:
        yield whole


def _is_plain(value: Value) -> bool:
    return isinstance(value, str | int | float)


def _has_objects(elements: Sequence[Value]) -> bool:
    return any(isinstance(each, dict) for each in elements)


def _of_lists(
    whole: Difference, old: Sequence[Value], new: Sequence[Value], depth: int
) -> Iterator[Difference]:
    old_traits, new_traits = list(map(_traits, old)), list(map(_traits, new))
    keys = _identifying_keys(old_traits, new_traits)
    old_names, new_names = _names(old_traits, keys), _names(new_traits, keys)
    pairs: dict[int, int] = {}
    _pair(pairs, *([json.dumps(each, sort_keys=True) for each in side] for side in (old, new)))
    if keys or len(old) == len(new):  # With nothing to go by, only the order is left.
        _pair(pairs, old_names, new_names)

    def label(name: tuple[str, ...], position: int) -> str:
        shown = shorten(", ".join(filter(None, name)), _LONGEST_NAME) or f"#{position + 1}"
        return f"{whole.label}[{shown}]"

    for position, element in enumerate(new):
        part = Difference(whole.path, label(new_names[position], position), None, element, "added")
        if position in pairs:
            yield from _parts(part._replace(old=old[pairs[position]], kind="changed"), depth)
        else:
            yield part
    for position in sorted(set(range(len(old))) - set(pairs.values())):
        name = label(old_names[position], position)
        yield Difference(whole.path, name, old[position], None, "removed")


def _pair(pairs: dict[int, int], old: Sequence[object], new: Sequence[object]) -> None:
    """Add to `pairs`, which maps new positions to old ones, the unpaired values that are equal."""
    taken = set(pairs.values())
    waiting: defaultdict[object, deque[int]] = defaultdict(deque)
    for position, value in enumerate(old):
        if position not in taken:
            waiting[value].append(position)
    for position, value in enumerate(new):
        if position not in pairs and waiting[value]:
            pairs[position] = waiting[value].popleft()


def _traits(element: Value) -> _Traits:
    """Leave out prices, counts and flags, which change while the object stays the same one."""
    return {
        key: value
        for key, value in flattened("", element)
        if isinstance(value, str | int)
        and not isinstance(value, bool)
        and (_IDENTIFIER.fullmatch(key) or not (_MEASURE.search(key) or _is_amount(value)))
    }


def _is_amount(value: str | int) -> bool:
    return isinstance(value, str) and not value.isdecimal() and number_in(value) is not None


def _identifying_keys(old: Sequence[_Traits], new: Sequence[_Traits]) -> Sequence[str]:
    """Return keys whose values differ within each list: an id, or else texts, or else any."""
    is_text = {key: isinstance(value, str) for each in (*new, *old) for key, value in each.items()}
    identifiers = list(filter(_IDENTIFIER.fullmatch, is_text))[:_MOST_KEYS]
    ranked = sorted(is_text, key=lambda key: not is_text[key])[:_MOST_KEYS]

    def is_unique(keys: Sequence[str]) -> bool:
        return all(len(set(_names(side, keys))) == len(side) for side in (old, new))

    def count_kept(keys: Sequence[str]) -> int:
        return len(set(_names(old, keys)) & set(_names(new, keys)))

    for group in (identifiers, [key for key in ranked if is_text[key]], ranked):
        choices = [[key] for key in group] + [group[:end] for end in range(2, len(group) + 1)]
        if unique := list(filter(is_unique, choices)):
            return max(unique, key=count_kept)
    return ranked


def _names(elements: Sequence[_Traits], keys: Sequence[str]) -> list[tuple[str, ...]]:
    return [tuple(text_of(each.get(key, "")) for key in keys) for each in elements]
