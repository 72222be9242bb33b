"""A config's `sources` as typed values: where a crawl starts, and how it goes on from there."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from bylgja.config.source.dates import is_date
from bylgja.config.source.fields import Field
from bylgja.config.source.placeholders import names_in
from bylgja.model.fetching import BrowserStep
from bylgja.model.files import FileFormat, format_named
from bylgja.model.records import Value, Values


@dataclass(frozen=True, slots=True)
class Pagination:
    start: int = 1
    step: int = 1
    max_pages: int = 1000
    stop_condition: Literal["no_results", "last_page_text"] = "no_results"
    last_page_text: str | None = None
    next_selector: str | None = None
    next_path: str | None = None
    cursor_path: str | None = None
    next_header: bool = False
    total_selector: str | None = None
    total_path: str | None = None

    @property
    def has_next_link(self) -> bool:
        return bool(self.next_selector or self.next_path or self.next_header)


@dataclass(frozen=True, slots=True)
class Follow:
    """One level of index pages. `method`, `headers` and a body say how its links are requested."""

    link_selector: str | None = None
    fields: tuple[Field, ...] = ()
    pick: Literal["first", "last"] | None = None  # follow only that one of a page's links
    item_selector: str | None = None
    items_path: str | None = None
    link_path: str | None = None
    link_template: str | None = None
    method: str = "GET"
    json: Value = None
    form: Values | None = None
    headers: Mapping[str, str] | None = field(default=None, repr=False)

    @property
    def has_items(self) -> bool:
        """If it has none, its fields are read on the whole page."""
        return bool(self.link_selector or self.item_selector or self.items_path)

    @property
    def is_json(self) -> bool:
        return bool(self.items_path or self.link_path)

    @property
    def selectors(self) -> tuple[str, ...]:
        """The selectors by which its page can be recognised."""
        if own := self.item_selector or self.link_selector:
            return (own,)
        return tuple(css for each in self.fields for css in each.selectors)

    @property
    def placeholders(self) -> tuple[str, ...]:
        return names_in(self.link_template, self.json, self.form, self.headers)


@dataclass(frozen=True, slots=True)
class EachList:
    """One name of a source's `each`, with the values that it takes."""

    name: str
    values: tuple[Value, ...]


@dataclass(frozen=True, slots=True)
class FileOptions:
    """How the data files of one of a config's `sources` are read."""

    format: FileFormat | None = None
    member: str | None = None  # a glob for the files of a zip
    sheet: str | None = None  # a glob for the sheets of a workbook

    @property
    def is_set(self) -> bool:
        return bool(self.format or self.member or self.sheet)


@dataclass(frozen=True, slots=True)
class Origin:
    """One element of a config's `sources`: a place where the crawl starts."""

    kind: Literal["url_template", "url", "sitemap", "feed"]
    url: str  # may hold placeholders
    match: str | None = None
    method: str = "GET"
    json: Value = None
    form: Values | None = None
    meta: Values = field(default_factory=dict)
    follow: tuple[Follow, ...] = ()
    pagination: Pagination = Pagination()
    steps: tuple[BrowserStep, ...] = ()
    file: FileOptions = FileOptions()
    each: tuple[EachList, ...] = ()
    timezone: str = "UTC"

    @property
    def meta_names(self) -> tuple[str, ...]:
        """The names that it adds to every record."""
        return (*self.meta, *(each.name for each in self.each))

    @property
    def combination_count(self) -> int:
        return math.prod(len(each.values) for each in self.each)

    @property
    def own_placeholders(self) -> tuple[str, ...]:
        return names_in(self.url, self.json, self.form, [step.value for step in self.steps])

    @property
    def placeholders(self) -> tuple[str, ...]:
        """The names in braces in its own request and in those of its `follow` levels."""
        return (*self.own_placeholders, *(n for level in self.follow for n in level.placeholders))

    @property
    def dates(self) -> tuple[str, ...]:
        """Its date placeholders, including those in the lists of `each`."""
        listed = names_in([each.values for each in self.each])
        return tuple(filter(is_date, (*self.placeholders, *listed)))

    @property
    def names_rows(self) -> bool:
        """Whether its keys or its URL's ending say that it is a file of rows."""
        if self.file.is_set:
            return self.file.format != "pdf" or bool(self.file.member)
        return not self.follow and format_named(self.url) not in (None, "pdf")
