"""What the tools share: their usual arguments, and the workspace that they read.

Each tool's docstring is the description that an assistant sees. An optional text argument defaults
to "" instead of null, because the SDK parses a string as JSON when the argument's type is anything
but `str`.
"""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated

from pydantic import Field

from bylgja.config.workspace import Workspace
from bylgja.data.sources import missing_database
from bylgja.mcp.results import ToolResult, page
from bylgja.model import clock
from bylgja.model.errors import NotFoundError, UsageError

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


def time_of(text: str, argument: str = "since") -> datetime | None:
    try:
        return clock.parse_since(text, clock.now()) if text else None
    except ValueError as error:
        raise UsageError(f"{argument}: {error}") from None


class ReadingTools:
    def __init__(self, home: Path) -> None:
        self._home = home

    def _workspace(self) -> Workspace:
        """Load the workspace again for each call, so that editing `.env` needs no restart."""
        return Workspace.at(self._home)

    def _workspace_with_database(self) -> Workspace:
        """Return the workspace, or raise NotFoundError if it has no database yet.

        An empty result would wrongly tell the assistant that nothing matches.
        """
        workspace = self._workspace()
        if missing := missing_database(workspace):
            raise NotFoundError(missing)
        return workspace

    def _page_with_note(
        self, name: str, everything: Sequence[ToolResult], limit: int, offset: int
    ) -> ToolResult:
        """Return a page of a list that needs no database, and say so if there is none."""
        missing = missing_database(self._workspace())
        note = {"note": missing} if missing else {}
        return page(name, everything[offset:], limit, offset) | note
