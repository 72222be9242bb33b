"""What every kind of source is planned with: the site's pages, and the config that comes of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from bylgja.authoring.configtext import location_keys
from bylgja.authoring.inputs import (
    BLOCKED,
    SCRIPT_BUILT,
    PageError,
    SiteClient,
    find_obstacle,
    scope_of,
)
from bylgja.authoring.new.evidence import is_login_page
from bylgja.config.source import Field, Source
from bylgja.extract.document import Scope
from bylgja.extract.product import product_of
from bylgja.model.fetching import Page, Request
from bylgja.model.records import Value
from bylgja.model.urls import without_fragment

Examples = Mapping[str, Sequence[str]]

LOGIN = (
    "the site answered with a login page. Write the config by hand with `request.login` or "
    "`request.cookies`, and try it with `bylgja preview`"
)
_USE_BROWSER = "a script builds this page. Run the command again with --browser"
_FIELD_OPTIONS = ("multiple", "type", "decimal_separator", "date_order", "optional")


@dataclass(frozen=True, slots=True)
class ConfigDoubt:
    """A reason to check a part of the config.

    `part` is `kind` (one page or a listing), `items`, `paging`, `key` or `fields.NAME`.
    """

    part: str
    reason: str


NO_KEY = ConfigDoubt(
    "key",
    "No field identifies an item, so an item that changes counts as a new record. Set `key`.",
)


@dataclass(frozen=True, slots=True)
class Plan:
    document: dict[str, Value]  # the config keys that say what to crawl
    doubts: tuple[ConfigDoubt, ...] = ()
    notes: tuple[str, ...] = ()


class SitePages:
    """Fetches the pages of the site at `url`, as the user typed it. `source` starts there."""

    def __init__(self, source: Source, url: str, client: SiteClient) -> None:
        self.source, self.url, self.client = source, url, client
        self.errors: list[PageError] = []  # of detail pages
        self.is_public = False

    def page(self, request: Request) -> Page | None:
        """Return a later page of the listing, or None if it cannot be fetched."""
        url = without_fragment(request.url)
        page = self.client.get(replace(request, url=url, from_public=self.is_public))
        return None if isinstance(page, PageError) else page

    def listing(self, request: Request) -> Scope | None:
        page = self.page(request)
        return scope_of(page, self.source) if page else None

    def detail(self, url: str) -> Scope | None:
        if any(each.is_fatal for each in self.errors):
            return None
        page = self.client.detail(url, self.is_public)
        if isinstance(page, PageError):
            self.errors.append(page)
            return None
        scope = scope_of(page, self.source)
        is_html = scope is not None and scope.document.format == "html"
        if scope and is_html and product_of(scope.document).found:
            return scope
        obstacle = find_obstacle(page, scope)
        if scope and is_html and is_login_page(scope, url, has_content=True):
            obstacle = LOGIN
        if obstacle:
            self.errors.append(PageError(self.source.secrets.mask_url(url), obstacle))
        return None if obstacle in (BLOCKED, LOGIN) else scope

    def written(self, url: str) -> str:
        """Return a URL of the site with the variables that the user typed in place of secrets."""
        return self.source.secrets.mask_url(url) if "${" in self.url else url

    def origin(self) -> dict[str, Value]:
        return {"url_template" if "{n}" in self.url else "url": self.url}


def error_text(error: PageError) -> str:
    """Describe the error. There is no config to edit yet, so the advice names --browser."""
    return str(replace(error, message=_USE_BROWSER) if error.message == SCRIPT_BUILT else error)


def field_keys(fields: Sequence[Field]) -> dict[str, Value]:
    return {
        rule.name: without_blanks(
            {**location_keys(rule), **{key: getattr(rule, key) for key in _FIELD_OPTIONS}}
        )
        for rule in fields
    }


def numbering_keys(start: int, step: int) -> dict[str, Value]:
    """Return the keys of `pagination` for `{n}`, without those that have their default."""
    return {key: value for key, value in (("start", start), ("step", step)) if value != 1}


def without_blanks(keys: Mapping[str, Value]) -> dict[str, Value]:
    return {key: value for key, value in keys.items() if value}
