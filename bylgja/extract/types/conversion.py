"""Converts a value to its field's `type`."""

import re
import threading
from datetime import UTC, datetime
from decimal import Decimal

from bylgja.config.source import Field
from bylgja.extract.errors import ConversionError
from bylgja.extract.jsondata import INTEGER_RANGE, as_text
from bylgja.extract.types.numbers import parse_number
from bylgja.model import clock, urls
from bylgja.model.estimates import Estimate
from bylgja.model.extraction import Unconverted
from bylgja.model.records import Value, is_filled
from bylgja.model.text import shorten

_DATE_LOCK = threading.Lock()  # dateparser's caches and settings are not safe in threads
_YEAR_CODE = re.compile("%[YyGcx]")
_TRUE = "true|yes|y|on|1|ja|oui|sí|si|sim|да|✓|✔|checked|in stock|instock|available"
_FALSE = (
    "false|no|n|off|0|nein|nee|nej|non|não|нет|✗|✘|"
    "out of stock|outofstock|sold out|soldout|unavailable|not available"
)
_TRUTHS = dict.fromkeys(_TRUE.split("|"), True) | dict.fromkeys(_FALSE.split("|"), False)


def convert(
    value: Value, field: Field, base_url: str, page_language: str | None = None
) -> tuple[Value, list[Unconverted]]:
    """Return the converted value and the failures. A failure is null, or left out of a list."""
    failures: list[Unconverted] = []
    if field.type is None:
        return value, failures
    language = field.language or page_language

    def each(part: Value) -> Value:
        if isinstance(part, list):
            return [done for done in map(each, part) if done is not None]
        if isinstance(part, dict) and field.retrieve == "batch_fields":
            return {label: each(cell) for label, cell in part.items()}
        try:
            return _convert_one(part, field, base_url, language) if is_filled(part) else None
        except ConversionError as error:
            shown = shorten(as_text(part), 80)
            failures.append(Unconverted(field.name, f"{shown!r} is no {field.type}: {error}"))
            return None

    return each(value), failures


def _convert_one(value: Value, field: Field, base_url: str, language: str | None) -> Value:
    if field.type == "text":
        return as_text(value)
    if isinstance(value, dict):
        raise ConversionError("it is an object; lead `path` to one of its keys")
    if field.type in ("number", "integer"):
        return _to_number(value, field, language)
    text = as_text(value)
    if field.type == "boolean":
        return _to_boolean(text)
    if field.type == "url":
        return _to_url(text, base_url)
    return _to_date(text, field, language)


def _to_number(value: Value, field: Field, language: str | None) -> int | float:
    """Equal amounts give equal values, so that `19.5` and `"19.50"` are no change."""
    is_whole = field.type == "integer"
    if isinstance(value, int | float):
        number = Decimal(str(value + 0))
    else:
        number = parse_number(str(value), field.decimal_separator, language, is_whole)
    if number == number.to_integral_value() and int(number) in INTEGER_RANGE:
        return int(number)
    if is_whole:
        raise ConversionError("it has decimals or is too large; set `type` to number or text")
    return float(number)


def _to_boolean(text: str) -> bool:
    word = " ".join(text.lower().split()).rpartition("schema.org/")[2].rstrip(".!")
    if word not in _TRUTHS:
        raise ConversionError("""decide it with a `stage`, like "return 'left' in value\"""")
    return _TRUTHS[word]


def _to_url(text: str, base_url: str) -> str:
    url = urls.resolve(text, base_url)
    if url is None:
        raise ConversionError("it is malformed; fix it with a `stage`")
    return url


def _to_date(text: str, field: Field, language: str | None) -> str:
    from bylgja.extract.types.dates import parse_date

    if isinstance(text, Estimate):  # A stage has passed on another field's date.
        return Estimate(
            _date_text(datetime.fromisoformat(text), field), text.unit_seconds, text.direction
        )
    with _DATE_LOCK:
        try:
            if field.date_prefer and field.date_format and not _YEAR_CODE.search(field.date_format):
                raise ConversionError(f"it does not fit {field.date_format!r}; check `date_format`")
            return _date_text(
                parse_date(text, field.date_format, field.date_order, language), field
            )
        except ConversionError:
            if field.date_prefer and (estimate := _estimated(text, field, language)):
                return estimate
            raise


def _estimated(text: str, field: Field, language: str | None) -> str | None:
    from bylgja.extract.types.relative_dates import estimate_date

    if not (found := estimate_date(text, field, language, clock.now().astimezone())):
        return None
    written, error = _date_text(found[0], field), found[1]
    return written if error is None else Estimate(written, error, field.date_prefer or "past")


def _date_text(moment: datetime, field: Field) -> str:
    if field.type == "date":
        return moment.date().isoformat()
    if moment.tzinfo is None:
        return moment.isoformat(timespec="seconds")
    try:
        return moment.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
    except OverflowError:
        raise ConversionError("it is outside the calendar") from None
