"""The query parameters of the API and the dashboard, and the paging of lists."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from typing import Any, Generic, TypeVar, get_args
from urllib.parse import quote, urlencode

from flask import request

from bylgja.data.events import EventQuery
from bylgja.model import clock
from bylgja.model.errors import UsageError, did_you_mean
from bylgja.model.query import Query, parse_query
from bylgja.model.records import ChangeKind
from bylgja.model.runs import Status
from bylgja.model.text import shorten

_LONGEST_VALUE = 8000
_MOST_REPEATS = 100

QueryValues = dict[str, Any]

_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class Parameter:
    description: str
    schema: Mapping[str, object]
    read: Callable[[str], object]  # raises ValueError with a message for the user
    default: object = None
    repeats: bool = False


def text_parameter(description: str, read: Callable[[str], object] = str) -> Parameter:
    return Parameter(description, {"type": "string"}, read)


def integer_parameter(description: str, least: int, most: int, default: int | None) -> Parameter:
    def read(text: str) -> int:
        if not re.fullmatch("[0-9]{1,19}", text) or not least <= int(text) <= most:
            raise ValueError(
                f"{shorten(text, 40)!r} is not a whole number from {least} to {most:,}"
            )
        return int(text)

    schema = {"type": "integer", "minimum": least, "maximum": most}
    return Parameter(description, schema | _default(default), read, default)


def choice_parameter(
    description: str, words: Sequence[str], default: str | None = None
) -> Parameter:
    def read(text: str) -> str:
        if text not in words:
            raise ValueError(f"{shorten(text, 40)!r} is not one of {', '.join(words)}")
        return text

    return Parameter(
        description, {"type": "string", "enum": list(words)} | _default(default), read, default
    )


def _default(value: object) -> dict[str, Any]:
    return {} if value is None else {"default": value}


def _flag(description: str) -> Parameter:
    def read(text: str) -> bool:
        if text.lower() not in ("true", "false", "1", "0"):
            raise ValueError(f"{shorten(text, 40)!r} is neither true nor false")
        return text.lower() in ("true", "1")

    return Parameter(description, {"type": "boolean"}, read, False)


def _list_of(one: Parameter) -> Parameter:
    return replace(one, schema={"type": "array", "items": one.schema}, repeats=True)


def _one_or_more(one: Parameter) -> Parameter:
    """Like `_list_of`, for a parameter that clients built for release 1.0.0 send as one value."""
    several = _list_of(one)
    return replace(several, schema={"anyOf": [one.schema, several.schema]})


def _past_time(text: str) -> datetime:
    return clock.parse_since(text, clock.now())


PARAMETERS = {
    "limit": integer_parameter("The number of items on a page.", 1, 1000, 50),
    "offset": integer_parameter("The number of items to skip.", 0, 1_000_000_000, 0),
    "after": integer_parameter("Only events with a higher id.", 0, 2**63 - 1, 0),
    "source": _list_of(text_parameter("Only this source.")),
    "vertical": _one_or_more(text_parameter("Only the sources of this vertical.")),
    "q": text_parameter("Words that must all occur in the record. `word*` matches a prefix."),
    "destination": _one_or_more(text_parameter("Words in `destination` or `destinations`.")),
    "service": _one_or_more(text_parameter("Words in `service` or `services`.")),
    "where": _list_of(text_parameter("A condition, such as `price<100` or `variants.size=M`.")),
    "sort": text_parameter("The field to sort by. Put `-` before it for descending order."),
    "fields": _one_or_more(text_parameter("Return only these fields, separated by commas.")),
    "include_removed": _flag("Include removed records."),
    "explode": text_parameter("Give a row for each element of this list."),
    "merge_by": text_parameter("Give one record for each value of this field."),
    "bom": _flag("Start CSV with a byte-order mark, as Excel needs."),
    "raw": _flag("In CSV, put no ' before text that looks like a formula."),
    "since": text_parameter("A date, a time, or a duration such as `7d`.", _past_time),
    "as_of": text_parameter(
        "Search and show the records as they stood at this time. It is written like `since`.",
        _past_time,
    ),
    "key": _one_or_more(text_parameter("A record's `_key`.")),
    "field": _list_of(text_parameter("Only changes to this field, or a part of one.", str.strip)),
    "with_record": _flag("Add the record as each event left it."),
    "kind": choice_parameter("Only events of this kind.", get_args(ChangeKind)),
    "status": _one_or_more(choice_parameter("Only runs with this status.", get_args(Status))),
    "system": _flag("Check the machine and the whole database instead of the sources."),
    "undelivered": _flag("Only the alerts that are not yet delivered."),
    "tag": _list_of(text_parameter("Only URLs that have any of these tags.")),
    "url": _list_of(text_parameter("A URL in the library.")),
}
# The parameters that name one record.
ONE_RECORD = {
    "source": text_parameter("The record's `_source`. Required."),
    "key": text_parameter("The record's `_key`. Required."),
    "as_of": PARAMETERS["as_of"],
}


def parameters(*names: str, **own: Parameter) -> dict[str, Parameter]:
    """Return the usual parameters of these names, and those that one route defines itself."""
    return {name: PARAMETERS[name] for name in names} | own


def read_parameters(*names: str, **own: Parameter) -> QueryValues:
    """Return the request's values. A blank one counts as absent. Raises UsageError."""
    return {name: _read(name, each) for name, each in parameters(*names, **own).items()}


def refuse_unknown_parameters(names: Sequence[str]) -> None:
    """Raise UsageError for any other parameter, so that a mistyped filter is not ignored."""
    for name in request.args:
        if name not in names:
            known = f" The parameters here are: {', '.join(names)}." if names else " It takes none."
            advice = did_you_mean(name[:100], names) or known
            raise UsageError(f"This route has no parameter {shorten(name, 100)!r}.{advice}")


def query_of(values: QueryValues) -> Query:
    """Build the query from those of its parameters that the route has."""
    return parse_query(
        values["q"] or "",
        where=values["where"],
        destination=values.get("destination", ()),
        service=values.get("service", ()),
        sources=values["source"],
        verticals=values.get("vertical", ()),
        since=values.get("since"),
        as_of=values["as_of"],
        include_removed=values["include_removed"],
        sort=values["sort"],
        fields=values.get("fields", ()),
    )


def event_query_of(values: QueryValues) -> EventQuery:
    return EventQuery(
        values["source"],
        keys=values["key"],
        kind=values.get("kind"),
        since=values["since"],
        after=values.get("after"),
        limit=values["limit"],
        fields=values["field"],
        with_record=values.get("with_record", False),
    )


def record_named(values: QueryValues) -> tuple[str, str]:
    """Return the source and the key from the values of ONE_RECORD."""
    if values["source"] is None or values["key"] is None:
        raise UsageError("A record's address needs one source and a key. Search for it first.")
    return values["source"], values["key"]


def _read(name: str, parameter: Parameter) -> object:
    texts = [text for text in request.args.getlist(name) if text.strip()]
    most = _MOST_REPEATS if parameter.repeats else 1
    try:
        if len(texts) > most:
            raise ValueError(f"it is given {len(texts)} times, and the limit is {most}")
        if any(len(text) > _LONGEST_VALUE for text in texts):
            raise ValueError(f"it is longer than the limit of {_LONGEST_VALUE:,} characters")
        if any("\0" in text for text in texts):
            raise ValueError("it holds a null character")
        values = tuple(map(parameter.read, texts))
    except ValueError as error:
        raise UsageError(f"Cannot read the parameter {name!r}: {error}.") from None
    return values if parameter.repeats else next(iter(values), parameter.default)


@dataclass(frozen=True, slots=True)
class ListPage(Generic[_T]):
    items: list[_T]
    offset: int
    previous: str | None
    next: str | None


def window(params: QueryValues) -> QueryValues:
    """Return the limit and offset to fetch. One extra item shows whether there is a next page."""
    return {"limit": params["limit"] + 1, "offset": params["offset"]}


def page_from(found: Iterable[_T], params: QueryValues) -> ListPage[_T]:
    """Build the requested page from `found`, which starts at the requested offset."""
    limit, offset = params["limit"], params["offset"]
    items = list(islice(found, limit + 1))
    return ListPage(
        items[:limit],
        offset,
        previous=address_with(offset=max(offset - limit, 0)) if offset else None,
        next=address_with(offset=offset + limit) if len(items) > limit else None,
    )


def address_with(**changes: object) -> str:
    """Return this request's path and query, with some parameters replaced."""
    kept = [pair for pair in request.args.items(multi=True) if pair[0] not in changes]
    return f"{quote(request.path)}?{urlencode([*kept, *changes.items()])}"
