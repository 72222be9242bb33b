"""The arguments that several tools share.

Optional text defaults to "" and not to null, because the SDK reads any other type's text as JSON.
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
    Texts, Field(description="One source or several, as list_sources names them. Default: all.")
]
SinceText = Annotated[
    str, Field(description="A duration before now (`30m`, `7d`), or an ISO 8601 date or time.")
]
Limit = Annotated[int, Field(ge=1, le=MOST_ROWS, description="The most results to return.")]
Offset = Annotated[
    int, Field(ge=0, le=10**9, description="For the next page, the last result's `next_offset`.")
]


def several(texts: str | Sequence[str]) -> tuple[str, ...]:
    return tuple(filter(None, [texts] if isinstance(texts, str) else texts))


def since_time(since: str) -> datetime | None:
    try:
        return clock.parse_since(since, clock.now()) if since else None
    except ValueError as error:
        raise UsageError(f"since: {error}") from None
