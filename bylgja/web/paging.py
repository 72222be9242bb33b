"""Cuts a list into pages, and gives the addresses of those before and after."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Generic, TypeVar
from urllib.parse import quote, urlencode

from flask import request

from bylgja.web.parameters import Values

Item = TypeVar("Item")


@dataclass(frozen=True, slots=True)
class Page(Generic[Item]):
    items: list[Item]
    offset: int
    previous: str | None
    next: str | None


def window(asked: Values) -> Values:
    """What to ask an action for: one item too many tells that there is another page."""
    return {"limit": asked["limit"] + 1, "offset": asked["offset"]}


def page_from(found: Iterable[Item], asked: Values) -> Page[Item]:
    """`found` starts at the offset."""
    limit, offset = asked["limit"], asked["offset"]
    items = list(islice(found, limit + 1))
    return Page(
        items[:limit],
        offset,
        previous=address_with(offset=max(offset - limit, 0)) if offset else None,
        next=address_with(offset=offset + limit) if len(items) > limit else None,
    )


def address_with(**changes: object) -> str:
    """This request's path and query, with some parameters replaced."""
    kept = [pair for pair in request.args.items(multi=True) if pair[0] not in changes]
    return f"{quote(request.path)}?{urlencode([*kept, *changes.items()])}"
