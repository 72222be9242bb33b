"""How values are worded on a page. Escaping is the templates' job."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

from bylgja.config.schedule.times import zone
from bylgja.model import clock
from bylgja.model.query import META_FIELDS, Flat
from bylgja.model.records import Value, is_filled
from bylgja.model.text import count_of, one_line, shorten

_WEB_ADDRESS = re.compile(r"https?://[^\s\x00-\x1f]+", re.IGNORECASE)
_TITLE_FIELDS = ("title", "name", "headline", "link_text")
# In backticks; or a command that stands alone or after a colon, up to the end of its sentence.
_COMMAND = re.compile(r"`([^`]+)`|(?:^|(?<=: ))((?:sudo )?bylgja .+?)(?=[.,;](?: |$)|$)")
_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))


def is_web_address(value: object) -> bool:
    """Only these become links, so that `javascript:` and `data:` stay text."""
    return isinstance(value, str) and bool(_WEB_ADDRESS.fullmatch(value))


def as_text(value: Value) -> str:
    if isinstance(value, list):
        return ", ".join(map(as_text, value))
    if isinstance(value, dict):
        return "; ".join(f"{name}: {as_text(each)}" for name, each in value.items())
    if isinstance(value, bool):
        return str(value).lower()
    lines = re.split("\r?\n", "" if value is None else str(value).replace("\t", " "))
    return "\n".join(map(one_line, lines))


def title_of(record: Flat) -> str:
    """What a person would call the record."""
    fields = [name for name in record if name not in META_FIELDS]
    named = (name for word in _TITLE_FIELDS for name in fields if name.lower() == word)
    texts = (record[name] for name in (*named, *fields))
    best = next((text for text in texts if isinstance(text, str) and text.strip()), record["_key"])
    return shorten(as_text(best), 140)


def other_fields(record: Flat) -> list[tuple[str, Value]]:
    """The filled fields, but for the one that serves as the title."""
    title = title_of(record)
    return [
        (name, value)
        for name, value in record.items()
        if name not in META_FIELDS and is_filled(value) and as_text(value) != title
    ]


def prose_and_code(advice: str) -> list[str]:
    """A sentence of ours in pieces, of which every second one is a command."""
    return _COMMAND.sub(lambda match: f"`{match[1] or match[2]}`", advice).split("`")


def relative(moment: datetime) -> str:
    seconds = (moment - clock.now()).total_seconds()
    for unit, size in _UNITS:
        if abs(seconds) >= size:
            span = count_of(round(abs(seconds) / size), unit)
            return f"in {span}" if seconds > 0 else f"{span} ago"
    return "within a minute" if seconds > 0 else "just now"


def local_time(moment: datetime, zone_name: str | None = None) -> str:
    """In the named zone, else the machine's."""
    there = moment.astimezone(zone(zone_name) if zone_name else None)
    return there.strftime("%a %-d %b %Y, %H:%M %Z")


FILTERS: dict[str, Callable[..., Any]] = {
    "as_text": as_text,
    "count_of": count_of,
    "duration": clock.format_duration,
    "is_web_address": is_web_address,
    "iso": clock.iso,
    "local_time": local_time,
    "number": "{:,}".format,
    "other_fields": other_fields,
    "parse_time": clock.parse_time,
    "prose_and_code": prose_and_code,
    "relative": relative,
    "shorten": shorten,
    "title_of": title_of,
    "words": lambda name: name.replace("_", " "),
}
