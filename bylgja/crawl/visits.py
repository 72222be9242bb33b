"""A listed item on its way through a run."""

from dataclasses import dataclass

from bylgja.crawl.paginator import Leg
from bylgja.model.extraction import Entry, Item, Reading, Unreadable
from bylgja.model.fetching import Failed, NotModified, Page, Refused
from bylgja.model.records import Record, Values


@dataclass(frozen=True, slots=True)
class Fetched:
    page: Page  # without its body once it is only kept for later items that link to it
    reading: Reading | Unreadable


@dataclass(frozen=True, slots=True)
class AsListed:
    """The listing's own values are all there is to store: a box, or a shallow run."""


@dataclass(frozen=True, slots=True)
class Skipped:
    """Its stored record is fresh."""


Result = Fetched | AsListed | Skipped | NotModified | Refused | Failed | Unreadable


@dataclass(eq=False, slots=True)
class Visit:
    entry: Entry
    leg: Leg | None  # None if no listing page led to it
    link: str | None  # canonical, with secrets masked
    listed: Item | Unreadable  # what the listing alone gives
    key: str | None  # None while it depends on the detail page
    known: Record | None = None
    result: Result | None = None

    @property
    def values(self) -> Values:
        """The listing's values, temporary ones too."""
        return {} if isinstance(self.listed, Unreadable) else all_values(self.listed)

    @property
    def is_named(self) -> bool:
        """The config names this very page, so no listing vouches for it."""
        entry = self.entry
        return entry.link == entry.page_url and not (entry.is_whole or entry.is_from_library)


def all_values(item: Item) -> Values:
    return {**item.values, **item.temporary} if item.temporary else item.values
