"""Formats values for the templates, which do the escaping."""

import re
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any
from urllib.parse import unquote

from bylgja.config.schedule.times import zone
from bylgja.model import clock
from bylgja.model.differences import Difference, differences
from bylgja.model.query import META_FIELDS, Flat
from bylgja.model.records import Change, Value, is_filled, title_in
from bylgja.model.text import count_of, one_line, shorten

_WEB_ADDRESS = re.compile(r"https?://[^\s\x00-\x1f]+", re.IGNORECASE)
# Matches text in backticks, or a bylgja command from the start of the text or a colon up to the end
# of its sentence.
_COMMAND = re.compile(r"`([^`]+)`|(?:^|(?<=: ))((?:sudo|bylgja) .+?)(?=[.,;](?: |$)|$)")
_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))
_SHA256 = re.compile("[0-9a-f]{64}")


def is_web_address(value: object) -> bool:
    """Return whether the value may become a link. `javascript:` and `data:` URLs may not."""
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


def is_digest(text: object) -> bool:
    return isinstance(text, str) and bool(_SHA256.fullmatch(text))


def is_download(value: object) -> bool:
    """Return whether the value is what a field with `download` stores."""
    return (
        isinstance(value, dict)
        and value.keys() == {"url", "path", "sha256", "bytes", "content_type"}
        and is_digest(value["sha256"])
        and isinstance(value["bytes"], int)
        and 0 <= value["bytes"] < 2**63
    )


def file_name(download: Mapping[str, Any]) -> str:
    path = re.split("[?#]", str(download["url"]))[0]
    return shorten(one_line(unquote(path.rstrip("/").rpartition("/")[2])), 120) or "file"


def outline(value: Value) -> str:
    """Return a value as short text. A download is its name, and a list of objects is counted."""
    if isinstance(value, dict):
        if is_download(value):
            return file_name(value)
        return "; ".join(f"{as_text(name)}: {outline(each)}" for name, each in value.items())
    if isinstance(value, list):
        if any(isinstance(each, dict | list) and not is_download(each) for each in value):
            return count_of(len(value), "item")
        return ", ".join(map(outline, value))
    return as_text(value)


def title_of(record: Flat) -> str:
    """Return the record's title or name, or else its first text field, or else its key."""
    return shorten(as_text(title_in(record) or record["_key"]), 140)


def other_fields(record: Flat) -> list[tuple[str, Value]]:
    """Return the filled fields, except the one that serves as the title."""
    title = title_of(record)
    return [
        (name, value)
        for name, value in record.items()
        if name not in META_FIELDS and is_filled(value) and as_text(value) != title
    ]


def changed_parts(change: Change) -> list[Difference]:
    return [part for name, pair in change.fields.items() for part in differences(name, *pair)]


def prose_and_code(advice: str) -> list[str]:
    """Split one of our own messages into pieces that alternate between prose and commands."""
    return _COMMAND.sub(lambda match: f"`{match[1] or match[2]}`", advice).split("`")


def relative(moment: datetime) -> str:
    seconds = (moment - clock.now()).total_seconds()
    for unit, size in _UNITS:
        if abs(seconds) >= size:
            span = count_of(round(abs(seconds) / size), unit)
            return f"in {span}" if seconds > 0 else f"{span} ago"
    return "within a minute" if seconds > 0 else "just now"


def local_time(moment: datetime, zone_name: str | None = None) -> str:
    """Format a time in the named zone, or else in the machine's zone."""
    there = moment.astimezone(zone(zone_name) if zone_name else None)
    return there.strftime("%a %-d %b %Y, %H:%M %Z")


FILTERS: dict[str, Callable[..., Any]] = {
    "as_text": as_text,
    "changed_parts": changed_parts,
    "count_of": count_of,
    "duration": clock.format_duration,
    "file_name": file_name,
    "is_download": is_download,
    "is_web_address": is_web_address,
    "iso": clock.iso,
    "local_time": local_time,
    "number": "{:,}".format,
    "other_fields": other_fields,
    "outline": outline,
    "parse_time": clock.parse_time,
    "prose_and_code": prose_and_code,
    "relative": relative,
    "shorten": shorten,
    "title_of": title_of,
    "words": lambda name: name.replace("_", " "),
}
