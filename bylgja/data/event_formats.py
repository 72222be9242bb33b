"""Writes change events as JSON, JSON Lines, CSV or an Atom feed, an event at a time."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import BinaryIO
from xml.etree.ElementTree import Element, SubElement, tostring

from bylgja.data.events import Event
from bylgja.data.formats import WRITERS, write_csv, xml_text
from bylgja.model.clock import iso, now
from bylgja.model.differences import differences
from bylgja.model.query import META_FIELDS, Flat
from bylgja.model.records import Value, is_filled, title_in
from bylgja.model.terms import text_of
from bylgja.model.text import shorten
from bylgja.model.urls import is_web
from bylgja.store.encoding import to_json

EVENT_FORMATS = ("json", "jsonl", "csv", "atom")

_COLUMNS = ("at", "source", "key", "url", "kind", "field", "old", "new")
_LONGEST_TITLE = 150
_LONGEST_VALUE = 1000
_MOST_LINES = 100


def write_events(
    file: BinaryIO,
    events: Iterable[Event],
    format_name: str,
    sources: Sequence[str],
    *,
    with_record: bool,
    is_raw: bool,
) -> None:
    """Write the events in one of EVENT_FORMATS. For `atom` they must have their records."""
    if format_name == "atom":
        write_atom(file, events, sources, now(), with_record=with_record)
    elif format_name == "csv":
        columns = (*_COLUMNS, "record") if with_record else _COLUMNS
        write_csv(file, columns, (row for event in events for row in _rows(event)), is_raw=is_raw)
    else:
        WRITERS[format_name](file, (), (event.as_json() for event in events))


def _rows(event: Event) -> Iterator[Flat]:
    """Yield a row for each changed field. An event with none, such as a removal, gets one row."""
    shared = event.as_json()
    for name, (old, new) in event.change.fields.items() or [("", (None, None))]:
        yield shared | {"field": name, "old": old, "new": new}


def write_atom(
    file: BinaryIO,
    events: Iterable[Event],
    sources: Sequence[str],
    updated: datetime,
    *,
    with_record: bool = False,
) -> None:
    """Write a feed in which all that a site wrote is plain text. The events need their records."""
    title = f"Changes in {', '.join(sorted(sources)) or 'all sources'}"
    author = Element("author")
    author.append(_element("name", "bylgja"))
    head = (
        _element("id", _urn(title)),
        _element("title", title),
        _element("updated", iso(updated)),
    )
    file.write(b'<?xml version="1.0" encoding="utf-8"?>\n')
    file.write(b'<feed xmlns="http://www.w3.org/2005/Atom">\n')
    for elements in (head, [author], (_entry(event, with_record) for event in events)):
        for element in elements:
            file.write(f"{tostring(element, encoding='unicode')}\n".encode())
    file.write(b"</feed>\n")


def _entry(event: Event, with_record: bool) -> Element:
    change = event.change
    values = {name: each for name, each in (event.record or {}).items() if name not in META_FIELDS}
    name = title_in(values) or change.key
    lines = list(_lines(event))
    if with_record and change.kind != "added":
        lines += (f"{key}: {_shown(each)}" for key, each in values.items() if is_filled(each))
    if (more := len(lines) - _MOST_LINES) > 0:
        lines[_MOST_LINES:] = [f"And {more:,} more."]
    title = f"{change.kind.capitalize()}: {shorten(' '.join(name.split()), _LONGEST_TITLE)}"
    entry = Element("entry")
    # An id alone may be used again after a restore, or in another workspace.
    entry.append(_element("id", _urn(f"{change.run_id} {change.id}")))
    entry.append(_element("title", title, type="text"))
    entry.append(_element("updated", iso(change.at)))
    if is_web(change.url):
        SubElement(entry, "link", href=xml_text(change.url))
    for term in (change.source, change.kind):
        SubElement(entry, "category", term=xml_text(term))
    entry.append(_element("content", "\n".join(lines), type="text"))
    return entry


def _lines(event: Event) -> Iterator[str]:
    change = event.change
    if change.kind in ("removed", "returned"):
        yield f"It is {'gone from' if change.kind == 'removed' else 'back in'} {change.source}."
    for name, (old, new) in change.fields.items():
        if change.kind == "added":
            yield from [f"{name}: {_shown(new)}"] if is_filled(new) else ()
            continue
        for part in differences(name, old, new):
            if part.kind == "changed":
                yield f"{part.label}: {_shown(part.old)} → {_shown(part.new)}"
            elif part.kind == "reordered":
                yield f"{part.label}: reordered"
            else:
                yield f"{part.label}: {part.kind} {_shown(part.new or part.old)}"


def _shown(value: Value) -> str:
    if not is_filled(value):
        return "(empty)"
    text = to_json(value) if isinstance(value, list | dict) else text_of(value)
    return shorten(" ".join(text.split()), _LONGEST_VALUE)


def _element(tag: str, text: str, **attributes: str) -> Element:
    element = Element(tag, attributes)
    element.text = xml_text(text)
    return element


def _urn(name: str) -> str:
    return uuid.uuid5(uuid.NAMESPACE_URL, f"bylgja:{xml_text(name)}").urn
