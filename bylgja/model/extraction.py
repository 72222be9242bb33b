"""The values that are read from pages on the way to a record."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from bylgja.model.fetching import Page, Request
from bylgja.model.records import Values


@dataclass(frozen=True, slots=True)
class Unconverted:
    """A value that became null. The message shows the text and names the key to set."""

    field: str
    message: str


@dataclass(frozen=True, slots=True)
class RequestInputs:
    """What fills in the requests for one listing's pages, besides `{n}` and `{cursor}`."""

    values: Values
    url: str | None = None  # the link that a `follow` level found, or else the base of `template`
    template: str | None = None  # a level's `link_template`, with its JSON item's keys filled in


@dataclass(frozen=True, slots=True)
class Step:
    """One page of a listing, an index, a sitemap or a feed, still to be read."""

    origin: int  # which of the config's `sources` it belongs to
    request: Request
    number: int = 0  # pages before it in its own listing
    depth: int = 0  # `follow` levels or sitemap indexes above it
    meta: Values = field(default_factory=dict)
    is_promised: bool = False  # a link led here, so a 400 or 404 is an error and not the end
    unconverted: tuple[Unconverted, ...] = ()  # of the `follow` fields in `meta`
    combination: int = 0  # which combination of its origin's `each` it belongs to
    inputs: RequestInputs | None = None  # None in a step that no crawl has led to
    # If its request holds a token or a form's state, the last page before it that needed neither.
    restart: "Step | None" = None
    trail: str = ""  # a digest of the forms that were submitted to reach it


@dataclass(frozen=True, slots=True)
class BoxPosition:
    """Where an item stands in a listing, so that the guard can look at its box again."""

    step: Step
    page: Page
    index: int


@dataclass(frozen=True, slots=True)
class Entry:
    """One item, as its listing shows it."""

    link: str | None  # resolved, http or https
    page_url: str  # the listing page that shows it
    values: Values  # `meta` and listing fields, temporary ones too, before any `default`
    is_whole: bool  # it is the record already: there is no detail page to fetch
    text: str = ""  # its link's text
    signal: str = ""  # a digest that changes when the listing says something new about it
    is_public: bool = False
    is_from_library: bool = False  # no listing shows it, so it has no listing fields
    unconverted: tuple[Unconverted, ...] = ()
    provenance: Mapping[str, str] = field(default_factory=dict, compare=False)
    position: BoxPosition | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Total:
    """A site's own count of a listing's items."""

    count: int
    precision: Literal["exactly", "about", "at least"] = "exactly"


@dataclass(frozen=True, slots=True)
class NextControl:
    """A Next or "load more" control that the config does not follow."""

    label: str
    url: str | None = None  # None if it is not a link
    submits: bool = False  # it is a submit button or a postback, so it needs no script


NextMark = Literal["none", "off", "on"]


@dataclass(frozen=True, slots=True)
class ListingPage:
    """The items and links of one listing page."""

    entries: tuple[Entry, ...] = ()
    branches: tuple[Step, ...] = ()  # `follow` links, or the sitemaps of an index
    next: Step | None = None  # None if the page says that it is the last
    bad_links: tuple[str, ...] = ()  # malformed, as written
    unlinked: tuple[str, ...] = ()  # the JSON of each item that should have a link and has none
    filtered_out: tuple[str, ...] = ()  # the items, if a filter in `items_path` drops them all
    control: NextControl | None = None
    # What `next_selector` matches, which may lead nowhere. "off" is disabled or hidden.
    next_mark: NextMark = "none"
    total: Total | str | None = None  # a text says why the config's key gave no count
    guess: Total | None = None  # what looks like a count on a first page, if no key gave one
    is_json: bool = False

    @property
    def shows_items(self) -> bool:
        """Whether the site shows anything here, wanted or not, so that its listing may go on."""
        return bool(self.entries or self.branches or self.filtered_out)


@dataclass(frozen=True, slots=True)
class Reading:
    """A detail page's values, before they are merged with those of a listing entry."""

    url: str  # the base for relative URLs
    values: Values
    language: str | None = None
    unconverted: tuple[Unconverted, ...] = ()
    provenance: Mapping[str, str] = field(default_factory=dict, compare=False)
    looks_blocked: bool | None = None  # None if the page was not checked


@dataclass(frozen=True, slots=True)
class Item:
    """A record's values, merged from a listing entry and its detail page."""

    values: Values  # in the config's order, with defaults, without temporary fields
    filled: frozenset[str]  # fields that were filled before any `default`
    from_detail: frozenset[str] = frozenset()  # listing fields that a detail value won over
    temporary: Values = field(default_factory=dict)
    unconverted: tuple[Unconverted, ...] = ()
    provenance: Mapping[str, str] = field(default_factory=dict, compare=False)


@dataclass(frozen=True, slots=True)
class Unreadable:
    """A page or a box that gives no record."""

    kind: Literal[
        "parse", "too_large", "missing_extra", "no_fields", "required", "filter", "transform"
    ]
    message: str


@dataclass(frozen=True, slots=True)
class NoListing(Unreadable):
    """A page that lacks its list without reporting an error, as some answer an empty search."""
