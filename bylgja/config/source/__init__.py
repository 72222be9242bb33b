"""A source's config as typed values. Variables are filled in and defaults applied."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from bylgja.config.source.fields import BatchFields, Field, FieldType, Retrieve, Within
from bylgja.config.source.origins import EachList, FileOptions, Follow, Origin, Pagination
from bylgja.config.source.placeholders import names_in
from bylgja.model.health import HealthRules
from bylgja.model.records import Value, Values
from bylgja.model.runs import Priority
from bylgja.model.secrets import Secrets
from bylgja.model.urls import canonical

__all__ = [
    "BatchFields",
    "EachList",
    "Field",
    "FieldType",
    "FileOptions",
    "Follow",
    "FurtherPage",
    "GoneRule",
    "Listing",
    "Login",
    "Origin",
    "Pagination",
    "RequestOptions",
    "Retrieve",
    "Source",
    "Transform",
    "WatchRule",
    "Webhook",
    "Within",
]


@dataclass(frozen=True, slots=True)
class FurtherPage:
    """One of a config's `pages`: a request that is made for a record, besides its own page."""

    name: str
    url: str | None = None  # may hold the names of fields in braces
    link_selector: str | None = None
    link_path: str | None = None
    method: str = "GET"
    json: Value = None
    form: Values | None = None
    pagination: Pagination = Pagination()
    headers: Mapping[str, str] | None = field(default=None, repr=False)

    @property
    def placeholders(self) -> tuple[str, ...]:
        return names_in(self.url, self.json, self.form, self.headers)


@dataclass(frozen=True, slots=True)
class Transform:
    """The function that a config's `transform` names, with its file as it was when loaded."""

    file: Path
    function: str
    code: bytes = field(repr=False)


@dataclass(frozen=True, slots=True)
class Listing:
    link_selector: str | None = None
    link_prefix: str | None = None
    item_selector: str | None = None
    fields: tuple[Field, ...] = ()
    follow_links: bool = True
    items_path: str | None = None
    link_path: str | None = None
    link_template: str | None = None
    probe_selector: str | None = None
    ignore_params: tuple[str, ...] = ()
    scroll: bool = False
    load_more_selector: str | None = None
    within: tuple[Within, ...] = ()

    @property
    def has_links(self) -> bool:
        return bool(self.link_selector or self.link_path or self.link_template)

    @property
    def has_items(self) -> bool:
        return bool(self.has_links or self.item_selector or self.items_path)


@dataclass(frozen=True, slots=True)
class Login:
    url: str
    form: Mapping[str, str] = field(repr=False)
    success_selector: str | None = None
    json: Value = field(default=None, repr=False)
    token_path: str | None = None


@dataclass(frozen=True, slots=True)
class RequestOptions:
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    cookies: Mapping[str, str] = field(default_factory=dict, repr=False)
    proxy: str | None = field(default=None, repr=False)
    ca_bundle: Path | None = None
    encoding: str | None = None
    rate_limit: float = 2.0
    concurrency: int = 4
    timeout_seconds: float = 30.0
    retries: int = 3
    max_bytes: int = 20_000_000
    max_sitemap_bytes: int = 52_428_800  # what its protocol allows, unless `max_bytes` is set
    # For a data file in `sources`. A config's `max_bytes` and `timeout` set these too.
    max_file_bytes: int = 1_000_000_000
    file_timeout_seconds: float = 900.0
    robots: bool = True
    public_only: bool = False
    allowed_domains: tuple[str, ...] = ()  # only those that the config lists
    login: Login | None = None


@dataclass(frozen=True, slots=True)
class WatchRule:
    """A rule that alerts on the data."""

    on: Literal["added", "changed", "removed"]
    where: tuple[str, ...] = ()
    field: str | None = None
    by_percent: float | None = None
    lowest: bool = False
    message: str | None = None
    notify: tuple[str, ...] = dataclasses.field(default=(), repr=False)  # as written
    id: str = ""


@dataclass(frozen=True, slots=True)
class Webhook:
    """A destination for the source's change events. Its URL and secret must never be shown."""

    name: str  # its cursor is stored under this
    url: str = field(repr=False)
    secret: str | None = field(repr=False)
    on: frozenset[str]
    where: tuple[str, ...] = ()
    fault: tuple[str, str] | None = None  # the key that cannot be used, and why

    @property
    def error(self) -> str | None:
        return self.fault and f"Its `{self.fault[0]}` cannot be used: {self.fault[1]}"


@dataclass(frozen=True, slots=True)
class GoneRule:
    """One way in which a page that answers 200 says that its item is gone."""

    selector: str | None = None
    text: str | None = None


@dataclass(frozen=True)
class Source:
    name: str  # the file's name, without `.json`
    file: Path
    origins: tuple[Origin, ...] = ()
    title: str | None = None  # the config's `name`
    description: str | None = None
    vertical: str | None = None
    enabled: bool = True
    org: str | None = None
    priority: Priority = "normal"  # from its `schedule` block
    render_mode: Literal["static", "playwright", "auto"] = "static"
    request: RequestOptions = RequestOptions()
    listing: Listing | None = None
    fields: tuple[Field, ...] = ()
    batch_fields: BatchFields | None = None
    key: tuple[str, ...] = ()
    track_removals: bool = True
    gone_when: tuple[GoneRule, ...] = ()
    routes: tuple[str, ...] = ()
    health: HealthRules = HealthRules()
    watch: tuple[WatchRule, ...] = ()
    notify: tuple[str, ...] = field(default=(), repr=False)  # as written
    deliver: tuple[Webhook, ...] = ()
    secrets: Secrets = field(default_factory=Secrets)
    pages: tuple[FurtherPage, ...] = ()
    filter: str | None = None
    transform: Transform | None = None
    is_retired: bool = False

    def stored_url(self, url: str) -> str:
        """Return a resolved URL in the form in which it is stored: canonical, and masked."""
        return self.secrets.mask_url(canonical(url, self.ignore_params))

    @cached_property
    def ignore_params(self) -> tuple[str, ...]:
        """Query parameters, besides the tracking ones, that do not identify a page."""
        return self.listing.ignore_params if self.listing else ()

    @cached_property
    def listing_fields(self) -> tuple[Field, ...]:
        """The fields that are read before any detail page, on `follow` links and in boxes."""
        followed = (
            each for origin in self.origins for level in origin.follow for each in level.fields
        )
        return (*followed, *(self.listing.fields if self.listing else ()))

    @cached_property
    def listing_names(self) -> tuple[str, ...]:
        """The names in `meta` and of the listing fields, including temporary ones."""
        meta = (name for origin in self.origins for name in origin.meta_names)
        return tuple(dict.fromkeys((*meta, *(each.name for each in self.listing_fields))))

    @cached_property
    def request_names(self) -> frozenset[str]:
        """The names in `each` and of the `follow` fields that a request uses.

        Their values say how an item was reached, and the same item may be reached with others.
        """
        used = {name for origin in self.origins for name in origin.placeholders}
        read = (f.name for origin in self.origins for level in origin.follow for f in level.fields)
        listed = (each.name for origin in self.origins for each in origin.each)
        return frozenset(used.intersection((*read, *listed)))

    @cached_property
    def has_window(self) -> bool:
        """Whether its requests hold dates, so that each run sees a different part of the site."""
        return any(origin.dates for origin in self.origins)

    @property
    def boxes_are_records(self) -> bool:
        """Whether the listing's items are whole records, so that no detail page is requested."""
        listing = self.listing
        has_details = listing and listing.has_links and listing.follow_links
        return bool(listing and listing.has_items and not has_details)

    @property
    def may_be_empty(self) -> bool:
        """Whether a run that finds no item can be a success."""
        least = self.health.min_items
        return self.has_window if least is None else least == 0

    @cached_property
    def page_names(self) -> tuple[str, ...]:
        """The names in `fields` and the top-level `batch_fields`, including temporary ones."""
        mapped = self.batch_fields.mapping.values() if self.batch_fields else ()
        return tuple(dict.fromkeys((*(each.name for each in self.fields), *mapped)))

    @cached_property
    def field_names(self) -> tuple[str, ...]:
        """The names of the fields that are stored in a record."""
        names = dict.fromkeys((*self.listing_names, *self.page_names))
        return tuple(name for name in names if not name.startswith("_"))

    @cached_property
    def download_names(self) -> frozenset[str]:
        return frozenset(f.name for f in (*self.listing_fields, *self.fields) if f.has_download)

    @cached_property
    def fields_by_route(self) -> Mapping[tuple[str, ...], Field]:
        """Every field, nested ones too, by the names that lead to it."""
        found: dict[tuple[str, ...], Field] = {}
        for each in (*self.listing_fields, *self.fields):
            found[each.name,] = each
            found.update(((each.name, *route), inner) for route, inner in each.parts())
        return found

    @cached_property
    def estimates_dates(self) -> bool:
        return any(each.date_prefer for each in self.fields_by_route.values())

    @cached_property
    def volatile_names(self) -> frozenset[str]:
        """A nested field is named with dots, as in `variants.stock`."""
        nested = (".".join(route) for route, f in self.fields_by_route.items() if f.volatile)
        return frozenset(f.name for f in (*self.listing_fields, *self.fields) if f.volatile).union(
            nested
        )

    @cached_property
    def optional_names(self) -> frozenset[str]:
        return frozenset(f.name for f in (*self.listing_fields, *self.fields) if f.optional)
