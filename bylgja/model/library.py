"""The URL library's values."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from bylgja.model.clock import iso
from bylgja.model.records import Values

UrlOutcome = Literal["added", "changed", "unchanged", "gone", "refused", "held", "failed"]

DOMAIN_PREFIX = "domain:"


@dataclass(frozen=True, slots=True)
class LibraryUrl:
    url: str  # resolved and canonical
    meta: Values = field(default_factory=dict)
    tags: tuple[str, ...] = ()  # the user's tags, without the `domain:` tag
    public_only: bool = False  # it was added on the web, so it may not lead to a private address


@dataclass(frozen=True, slots=True)
class UrlResult:
    """The result of one library URL in a run."""

    url: str
    at: datetime
    run_id: str
    source: str
    result: UrlOutcome
    message: str | None = None


@dataclass(frozen=True, slots=True)
class ListedUrl:
    url: str
    domain: str
    tags: tuple[str, ...]  # its `domain:` tag comes last
    meta: Values
    added_at: datetime
    last: UrlResult | None
    route: str | None = None  # the source that it is routed to
    route_enabled: bool | None = None  # False if that source is disabled or retired

    def as_json(self) -> dict[str, Any]:
        last = self.last
        return {
            "url": self.url,
            "tags": list(self.tags),
            "meta": dict(self.meta),
            "route": self.route,
            "route_enabled": self.route_enabled,
            "added_at": iso(self.added_at),
            "last_result": last.result if last else None,
            "last_message": last.message if last else None,
            "last_crawled_at": iso(last.at) if last else None,
            "last_run_id": last.run_id if last else None,
            "last_source": last.source if last else None,
        }


@dataclass(frozen=True, slots=True)
class LibraryPlan:
    """The sources that a library crawl runs, and the URLs that it leaves out."""

    sources: tuple[str, ...]
    unrouted: int = 0  # how many URLs match no route
    fault: str | None = None  # an error message about those URLs
    notes: tuple[str, ...] = ()  # other reasons why URLs are left out

    @property
    def warnings(self) -> tuple[str, ...]:
        return (*self.notes, self.fault) if self.fault else self.notes


@dataclass(frozen=True, slots=True)
class Rejected:
    """A value that could not be added to the library, and the reason."""

    value: str
    message: str
    line: int | None = None
    sheet: str | None = None

    def __str__(self) -> str:
        places = (self.sheet and f"sheet {self.sheet}", self.line and f"line {self.line}")
        where = ", ".join(place for place in places if place)
        return f"{where}: {self.message}" if where else self.message
