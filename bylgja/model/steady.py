"""Leaves out of a record's values what may differ between two readings without being a change."""

from collections.abc import Set

from bylgja.model.estimates import Estimate
from bylgja.model.records import Value, Values


def steady_values(values: Values, volatile: Set[str]) -> dict[str, Value]:
    """Return the values without volatile fields, and with estimated dates reduced.

    `volatile` names a nested field with dots, as in `variants.stock`.
    """
    return {
        name: _steady(value, volatile, name) if isinstance(value, dict | list | Estimate) else value
        for name, value in values.items()
        if name not in volatile
    }


def without_volatile(value: Value, volatile: Set[str], name: str) -> Value:
    """Return the value of the field `name` without the volatile fields inside it."""
    return _steady(value, volatile, name, keeps_dates=True) if volatile else value


def _steady(value: Value, volatile: Set[str], name: str, keeps_dates: bool = False) -> Value:
    if isinstance(value, list):
        return [_steady(each, volatile, name, keeps_dates) for each in value]
    if isinstance(value, dict):
        return {
            key: _steady(each, volatile, inner, keeps_dates)
            for key, each in value.items()
            if (inner := f"{name}.{key}") not in volatile
        }
    return value.steady_part if isinstance(value, Estimate) and not keeps_dates else value
