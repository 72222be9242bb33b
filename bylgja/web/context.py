"""What a view reads from the current request: the workspace, the parameters and the paging."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic, TypeVar, get_args
from urllib.parse import quote, urlencode

from flask import current_app, g, request

from bylgja.config.workspace import Workspace
from bylgja.model import clock
from bylgja.model.errors import UsageError, did_you_mean
from bylgja.model.query import Query, Sort, parse_condition, shortcut
from bylgja.model.records import ChangeKind
from bylgja.model.runs import Status
from bylgja.model.text import shorten
from bylgja.practice.serving import is_practice_url

API_ROOT = "/api/v1"

_LONGEST_VALUE = 8000
_MOST_REPEATS = 100

QueryValues = dict[str, Any]

_T = TypeVar("_T")


def workspace() -> Workspace:
    """Return the workspace. It is loaded for each request, so editing `.env` needs no restart."""
    if "workspace" not in g:
        g.workspace = current_app.config["LOAD_WORKSPACE"]()
    found: Workspace = g.workspace
    return found


def allows_private() -> bool:
    """Return whether `web` was started with `--allow-private`."""
    return bool(current_app.config["ALLOW_PRIVATE"])


def must_be_public(url: str) -> bool:
    """Return whether a pasted URL must be kept from leading to a private address."""
    return not (allows_private() or is_practice_url(workspace(), url))


def is_api_request() -> bool:
    return f"{request.path}/".startswith("/api/")


@dataclass(frozen=True, slots=True)
class Parameter:
    description: str
    schema: Mapping[str, object]
    read: Callable[[str], object]  # raises ValueError with a message for the user
    default: object = None
    repeats: bool = False


def _text(
    description: str, read: Callable[[str], object] = str, repeats: bool = False
) -> Parameter:
    return Parameter(description, {"type": "string"}, read, repeats=repeats)


def _integer(description: str, least: int, most: int, default: int) -> Parameter:
    def read(text: str) -> int:
        if not re.fullmatch("[0-9]{1,19}", text) or not least <= int(text) <= most:
            raise ValueError(
                f"{shorten(text, 40)!r} is not a whole number from {least} to {most:,}"
            )
        return int(text)

    schema = {"type": "integer", "minimum": least, "maximum": most, "default": default}
    return Parameter(description, schema, read, default)


def _choice(description: str, words: Sequence[str]) -> Parameter:
    def read(text: str) -> str:
        if text not in words:
            raise ValueError(f"{shorten(text, 40)!r} is not one of {', '.join(words)}")
        return text

    return Parameter(description, {"type": "string", "enum": list(words)}, read)


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise ValueError(f"{shorten(text, 40)!r} is neither true nor false")
    return text.lower() in ("true", "1")


def _names(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))


PARAMETERS = {
    "limit": _integer("The number of items on a page.", 1, 1000, 50),
    "offset": _integer("The number of items to skip.", 0, 1_000_000_000, 0),
    "after": _integer("Only events with a higher id.", 0, 2**63 - 1, 0),
    "source": _text("Only this source.", repeats=True),
    "vertical": _text("Only the sources of this vertical."),
    "q": _text("Words that must all occur in the record. `word*` matches a prefix."),
    "destination": _text("Words in the field `destination` or `destinations`."),
    "service": _text("Words in the field `service` or `services`."),
    "where": _text("A condition, such as `price<100`.", parse_condition, repeats=True),
    "sort": _text("The field to sort by. Put `-` before it for descending order.", Sort.parse),
    "fields": _text("Return only these fields, separated by commas.", _names),
    "include_removed": Parameter("Include removed records.", {"type": "boolean"}, _boolean, False),
    "waiting": Parameter("Only alerts not yet delivered.", {"type": "boolean"}, _boolean, False),
    "since": _text(
        "A date, a time, or a duration such as `7d`.",
        lambda text: clock.parse_since(text, clock.now()),
    ),
    "as_of": _text(
        "Search and show the records as they stood at this time. It is written like `since`.",
        lambda text: clock.parse_since(text, clock.now()),
    ),
    "key": _text("A record's `_key`."),
    "field": _text("Only changes to this field, or to this part of one.", repeats=True),
    "kind": _choice("Only events of this kind.", get_args(ChangeKind)),
    "status": _choice("Only runs with this status.", get_args(Status)),
    "tag": _text("Only URLs that have any of these tags.", repeats=True),
    "url": _text("A URL in the library.", repeats=True),
}


def read_parameters(names: Sequence[str]) -> QueryValues:
    """Return the request's values for `names`. A blank one counts as absent. Raises UsageError."""
    return {name: _read(name, PARAMETERS[name]) for name in names}


def refuse_unknown_parameters(names: Sequence[str]) -> None:
    """Raise UsageError for any other parameter, so that a mistyped filter is not ignored."""
    for name in request.args:
        if name not in names:
            known = f" The parameters here are: {', '.join(names)}." if names else " It takes none."
            advice = did_you_mean(name[:100], names) or known
            raise UsageError(f"This route has no parameter {shorten(name, 100)!r}.{advice}")


def query_of(values: QueryValues) -> Query:
    nouns = (noun for noun in ("destination", "service") if values.get(noun))
    return Query(
        text=values["q"] or "",
        conditions=(*values["where"], *(shortcut(noun, values[noun]) for noun in nouns)),
        sources=values["source"],
        verticals=(values["vertical"],) if values.get("vertical") else (),
        since=values.get("since"),
        as_of=values.get("as_of"),
        include_removed=values["include_removed"],
        sort=values["sort"],
        fields=values.get("fields") or (),
    )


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
