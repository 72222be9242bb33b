"""Converts text, values and times to the form that every database accepts, and back."""

import json
import math
from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING

from bylgja.model.clock import iso
from bylgja.model.errors import StorageError

if TYPE_CHECKING:
    from bylgja.model.records import Value

_encode = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, check_circular=False, separators=(",", ":")
).encode


def storable(text: str) -> str:
    """Return `text` with NUL characters and lone surrogates written as escapes."""
    if not text.isascii():
        text = text.encode(errors="backslashreplace").decode()
    return text.replace("\x00", "\\u0000")


def to_json(value: object) -> str:
    """Return `value` as strict JSON. NaN and infinity become null."""
    try:
        return storable(_encode(value))
    except ValueError:
        return to_json(json.loads(json.dumps(value), parse_constant=lambda _: None))


def values_from(data: str, record_id: int) -> dict[str, "Value"]:
    """Parse a record's fields from its `data` column, which a user may have edited."""
    try:
        values = json.loads(data)
    except ValueError:
        values = None
    if not isinstance(values, dict):
        raise StorageError(
            f"The data of record {record_id} is not a JSON object. Fix that row of the table "
            "`records`, or go back to a backup with: bylgja db restore"
        )
    return values


def figures_from(content: str | bytes) -> dict[str, float]:
    """Parse a host's stored pace. Return an empty dictionary if it is blank or damaged."""
    try:
        figures: dict[str, float] = json.loads(content)
        return figures if all(map(math.isfinite, figures.values())) else {}
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        return {}


@lru_cache(maxsize=256)
def time_text(moment: datetime | None) -> str | None:
    return iso(moment) if moment else None


def time_from(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None
