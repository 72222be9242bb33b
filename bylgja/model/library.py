"""The URL library's values."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from bylgja.model.records import Values

Result = Literal["added", "changed", "unchanged", "gone", "refused", "held", "failed"]


@dataclass(frozen=True, slots=True)
class LibraryUrl:
    url: str  # resolved and canonical
    meta: Values = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class UrlResult:
    """What a run made of one library URL."""

    url: str
    at: datetime
    run_id: str
    source: str
    result: Result
    message: str | None = None
