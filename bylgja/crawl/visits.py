"""The values that the stages of a crawl pass to each other."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

from bylgja.model import clock
from bylgja.model.extraction import Entry, Item, Reading, Step, Unreadable
from bylgja.model.fetching import Failed, NotModified, Page, Refused
from bylgja.model.records import Record, Values

TargetKind = Literal["home", "listing", "login", "consent", "error", "shared", "unrelated"]
# Each completes "redirects to".
TARGET_WORDS: dict[TargetKind, str] = {
    "home": "the home page",
    "listing": "a listing",
    "login": "a login page",
    "consent": "a consent page",
    "error": "an error page",
    "shared": "a page that other records lead to as well",
    "unrelated": "a page that shows something else",
}

_MOST_WAITING_BYTES = 16_000_000


@dataclass(eq=False, slots=True)
class ListingVisit:
    """A listing page in this run."""

    step: Step
    is_resumed: bool = False  # It is part of what an interrupted run left undone.
    earlier_pages: set[int] = field(default_factory=set)  # Hashes of its listing's earlier pages.
    is_file: bool = False  # It has turned out to be a data file.


@dataclass(frozen=True, slots=True)
class Listed:
    """The entries of one listing page, or those that a library run or a retry starts with."""

    entries: tuple[Entry, ...] = ()
    listing: ListingVisit | None = None


@dataclass(frozen=True, slots=True)
class Fetched:
    """The detail page was fetched and parsed."""

    page: Page  # The body is dropped once the page is only kept for later items that link to it.
    reading: Reading | Unreadable


@dataclass(frozen=True, slots=True)
class AsListed:
    """Only the listing's values are stored: the item has no detail page, or the run is shallow."""

    lacks_further: bool = False  # The run is shallow, so its further requests were not made.


@dataclass(frozen=True, slots=True)
class LeftOut:
    """The item fails the filter, or the transform makes no record of it."""

    empty: frozenset[str] = frozenset()  # The empty fields for which it failed the filter.


@dataclass(frozen=True, slots=True)
class Skipped:
    """The stored record is not due, so its page was not requested."""


@dataclass(frozen=True, slots=True)
class Misdirected:
    """The link redirected to a page that is not the record's page."""

    kind: TargetKind
    target: str
    page: Page | None


VisitResult = (
    Fetched
    | AsListed
    | Skipped
    | LeftOut
    | Misdirected
    | NotModified
    | Refused
    | Failed
    | Unreadable
)


@dataclass(slots=True)
class Completion:
    """What the further requests, the filter and the transform have made of a visit."""

    # A tuple is a transform's list. None means that a failed request has left no sound record.
    made: Item | tuple[Item, ...] | LeftOut | Unreadable | None
    unread: frozenset[str] = frozenset()  # These keep their stored values.
    stays_due: bool = False  # A request has failed, or the guard doubts one of a transform's list.
    may_ask_if_changed: bool = True  # After a 304, the stored record would be enough to go on.
    at: datetime = field(default_factory=clock.now)


@dataclass(eq=False, slots=True)
class Visit:
    """A listed item on its way from the frontier to the writer."""

    entry: Entry
    listing: ListingVisit | None  # None if no listing page led to it.
    link: str | None  # Canonical, with secrets masked.
    listed: Item | Unreadable  # What the listing alone gives.
    key: str | None  # None if the key depends on the detail page.
    known: Record | None = None  # The stored record, if there is one.
    result: VisitResult | None = None  # None until its page has arrived.
    is_control: bool = False  # It was not due, and is fetched to check the pages that were.
    is_unfinished: bool = False  # It has its result, but is still in the further stage.
    completion: Completion | None = None

    @property
    def is_finished(self) -> bool:
        return self.result is not None and not self.is_unfinished

    @property
    def values(self) -> Values:
        """The listing's values, including temporary ones."""
        return {} if isinstance(self.listed, Unreadable) else all_values(self.listed)

    @property
    def page(self) -> Page | None:
        """The detail page, if it was fetched."""
        return self.result.page if isinstance(self.result, Fetched) else None

    @property
    def is_named(self) -> bool:
        """Whether the config names this page directly, so that no listing tells of its changes."""
        entry = self.entry
        return entry.link == entry.page_url and not (entry.is_whole or entry.is_from_library)


class BodyBudget:
    """Bounds the memory that the pages of waiting visits take. Their values are already read."""

    def __init__(self) -> None:
        self._sizes: dict[Visit, int] = {}
        self._total = 0

    def fit(self, visit: Visit) -> Visit:
        position, result = visit.entry.position, visit.result
        size = len(visit.page.body) if visit.page else 0
        size += len(position.page.body) if position else 0
        if self._total + size <= _MOST_WAITING_BYTES:
            self._sizes[visit] = size
            self._total += size
            return visit
        visit.entry = replace(visit.entry, position=None)
        if isinstance(result, Fetched):
            visit.result = Fetched(replace(result.page, body=b""), result.reading)
        return visit

    def free(self, visit: Visit) -> None:
        self._total -= self._sizes.pop(visit, 0)


def all_values(item: Item) -> Values:
    return {**item.values, **item.temporary} if item.temporary else item.values
