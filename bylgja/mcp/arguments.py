"""The arguments that several tools share.

An optional text argument defaults to "" instead of null, because the SDK parses a string as JSON
when the argument's type is anything but `str`.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated

from pydantic import Field

from bylgja.model import clock
from bylgja.model.errors import UsageError

MOST_ROWS = 100

Texts = str | list[str]
Sources = Annotated[
    Texts, Field(description="One source name or several, from list_sources. Default: all.")
]
SinceText = Annotated[
    str, Field(description="A duration before now (`30m`, `7d`), or an ISO 8601 date or time.")
]
Limit = Annotated[int, Field(ge=1, le=MOST_ROWS, description="The maximum number of results.")]
Offset = Annotated[
    int, Field(ge=0, le=10**9, description="To get the next page, pass the last `next_offset`.")
]


def several(texts: str | Sequence[str]) -> tuple[str, ...]:
    """Return a string or a list of strings as a tuple, without empty strings."""
    return tuple(filter(None, [texts] if isinstance(texts, str) else texts))


def since_time(since: str) -> datetime | None:
    try:
        return clock.parse_since(since, clock.now()) if since else None
    except ValueError as error:
        raise UsageError(f"since: {error}") from None
