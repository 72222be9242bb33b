"""The URL library's values."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from bylgja.model.clock import iso
from bylgja.model.records import Values

Result = Literal["added", "changed", "unchanged", "gone", "refused", "held", "failed"]

DOMAIN_PREFIX = "domain:"


@dataclass(frozen=True, slots=True)
class LibraryUrl:
    url: str  # resolved and canonical
    meta: Values = field(default_factory=dict)
    tags: tuple[str, ...] = ()  # that a user gave


@dataclass(frozen=True, slots=True)
class UrlResult:
    """What a run made of one library URL."""

    url: str
    at: datetime
    run_id: str
    source: str
    result: Result
    message: str | None = None


@dataclass(frozen=True, slots=True)
class ListedUrl:
    url: str
    domain: str
    tags: tuple[str, ...]  # its `domain:` tag comes last
    meta: Values
    added_at: datetime
    last: UrlResult | None
    route: str | None = None  # the source that it goes to

    def as_json(self) -> dict[str, Any]:
        last = self.last
        return {
            "url": self.url,
            "tags": list(self.tags),
            "meta": dict(self.meta),
            "route": self.route,
            "added_at": iso(self.added_at),
            "last_result": last.result if last else None,
            "last_message": last.message if last else None,
            "last_crawled_at": iso(last.at) if last else None,
            "last_run_id": last.run_id if last else None,
            "last_source": last.source if last else None,
        }


@dataclass(frozen=True, slots=True)
class Plan:
    """The sources that get a run, and what is left without one."""

    sources: tuple[str, ...]
    unrouted: int = 0  # URLs that no config takes
    fault: str | None = None  # names those, and says what to do
    notes: tuple[str, ...] = ()  # other reasons for which less is crawled than was named

    @property
    def warnings(self) -> tuple[str, ...]:
        return (*self.notes, self.fault) if self.fault else self.notes


@dataclass(frozen=True, slots=True)
class Rejected:
    """What was offered to the library and left out, and why."""

    value: str
    message: str
    line: int | None = None
    sheet: str | None = None

    def __str__(self) -> str:
        places = (self.sheet and f"sheet {self.sheet}", self.line and f"line {self.line}")
        where = ", ".join(place for place in places if place)
        return f"{where}: {self.message}" if where else self.message
