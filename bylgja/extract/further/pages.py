"""Builds the request for a further page, and reads its answer, page by page if it has several."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import urljoin

from bylgja.config.source import Field, FurtherPage, Listing, Origin, Pagination, Source
from bylgja.config.source.dates import RunTimes, date_value, is_date
from bylgja.config.source.further import fields_used_by, link_field_of
from bylgja.extract.blocks import looks_blocked, tree_looks_blocked
from bylgja.extract.document import Scope, parse_document
from bylgja.extract.errors import ConversionError, ParseError
from bylgja.extract.fields.fieldset import FieldSet
from bylgja.extract.further.plan import link_name
from bylgja.extract.jsondata import as_text, before_filter, reported_error
from bylgja.extract.links import Links
from bylgja.extract.listing.paging import Pager
from bylgja.extract.templates import RequestTemplate, TemplateError, fill_json, fill_url, web_url
from bylgja.model import clock, urls
from bylgja.model.extraction import Reading, Step
from bylgja.model.fetching import END_STATUSES, Failed, Page, Purpose, Refused, Request
from bylgja.model.records import Value, Values, is_filled

_MOST_REPEATS = 3


@dataclass(frozen=True, slots=True)
class MainPage:
    """Where a record's further requests start from."""

    url: str
    is_public: bool


@dataclass(frozen=True, slots=True)
class Need:
    """A further page or a file that a record needs. Equal ones have the same answer."""

    page: str | None  # None for a file
    request: Request
    # These make the requests for its later pages.
    url_template: str = field(default="", compare=False)
    values: Values = field(default_factory=dict, compare=False)


@dataclass(frozen=True, slots=True)
class Absent:
    """The site says that there is no such page or file, so its fields are empty."""

    url: str


@dataclass(frozen=True, slots=True)
class Unanswered:
    """A further request gave nothing to go by, so its fields keep their stored values."""

    url: str
    kind: str
    message: str


Answer = Reading | Absent | Unanswered


@dataclass(frozen=True, slots=True)
class PagesRead:
    """What has been read of a further page so far, and the request that comes next."""

    wanted: Need
    step: Step
    readings: tuple[Reading, ...] = ()
    seen: frozenset[int] = frozenset()  # hashes of the requests and of the values
    repeats: tuple[Reading, ...] = ()  # the latest pages, if their values had all come before

    def so_far(self) -> Reading:
        return _joined(self.readings)


class FurtherReader:
    """Reads one of a config's `pages`. Its methods change nothing. Raises RuleError."""

    def __init__(self, page: FurtherPage, fields: Sequence[Field], source: Source) -> None:
        self._page = page
        self._options = source.request
        self._fields = FieldSet(fields, {})
        self._unfiltered = [path for each in fields if (path := before_filter(each.path))]
        self._template = RequestTemplate(
            page.url or "", page.method, page.json, page.form, page.headers
        )
        self._names = fields_used_by(page, source)
        times, zone = RunTimes(clock.now()), source.origins[0].timezone if source.origins else "UTC"
        dates = filter(is_date, self._template.names)
        self._dates = {name: date_value(name, times, zone) for name in dates}
        self._link = link_field_of(page, source) if page.url else link_name(page)
        is_rendered = page.method == "GET" and not self._fields.is_json
        self._purpose: Purpose = "detail" if is_rendered else "file"
        self._is_paged = page.pagination != Pagination() or (
            "n" in self._template.names and "n" not in self._names
        )
        # A URL with a date may never come again, and a 304 does not vouch for a `Link` header.
        self.may_be_copied = page.method == "GET" and not (
            self._dates or page.pagination.next_header
        )

    def wanted(self, values: Values, main: MainPage) -> Need | Unanswered | None:
        """Return what to request, or None if the record lacks the link or a value for it."""
        link = values.get(self._link) if self._link else ""
        used = {name: values.get(name) for name in self._names}
        if not all(map(is_filled, used.values())) or link is None:
            return None
        used = {**self._dates, **used}
        filled = {"n": self._page.pagination.start, "cursor": None, **used}
        try:
            if self._link:
                template = web_url(as_text(link), main.url)
                request = self._template.request_to(template, filled)
            else:
                template = urljoin(main.url, self._page.url)
                request = self._template.request(filled, main.url, trusted=("n",))
        except (TemplateError, ValueError) as error:
            return Unanswered(main.url, "link", f"pages.{self._page.name}: {error}")
        is_named_host = not self._link and urls.is_web(self._page.url or "")
        request = replace(
            request,
            url=urls.without_fragment(request.url),
            purpose=self._purpose,
            from_public=main.is_public and not is_named_host,
        )
        return Need(self._page.name, request, template, used)

    def start(self, wanted: Need) -> PagesRead:
        return PagesRead(wanted, Step(0, wanted.request))

    def advance(self, read: PagesRead, outcome: Page | Failed | Refused) -> PagesRead | Answer:
        """Take the outcome of `read.step.request`. Return the answer, or what to request next."""
        step = read.step
        if not isinstance(outcome, Page):
            status = outcome.status if isinstance(outcome, Failed) else None
            if step.number and not step.is_promised and status in END_STATUSES:
                return _joined(read.readings)
            # A page that is the same for all records is named by the config, and must be there.
            if status in (404, 410) and not step.number and (self._link or self._names):
                return Absent(step.request.url)
            return self._unanswered(step, outcome.kind, outcome.message)
        if not outcome.body.strip():
            return _joined(read.readings or [Reading(outcome.url, {})])
        try:
            return self._read(read, outcome)
        except (ParseError, ConversionError) as error:
            kind = "blocked" if looks_blocked(outcome) else "parse"
            return self._unanswered(step, kind, str(error))
        except (MemoryError, RecursionError):
            return self._unanswered(step, "parse", "the page is too large or nested too deeply")

    def _read(self, read: PagesRead, page: Page) -> PagesRead | Answer:
        step, options = read.step, self._options
        document = parse_document(
            page, options.encoding, "json" if self._fields.is_json else None, options.max_bytes
        )
        scope = Scope.of(document)
        reading, has_match = self._fields.read(scope)
        if not has_match and (error := reported_error(scope.data)):
            return self._unanswered(step, "parse", f"the reply holds an error: {error}")
        if not has_match and document.html and tree_looks_blocked(document.html.root, page):
            return self._unanswered(step, "blocked", "the answer looks like a block page")
        if not self._is_paged:
            return reading
        # A page on which a path's filter matches nothing may still be followed by others.
        found = (*reading.values.values(), *(path.search(scope.data) for path in self._unfiltered))
        lists = [value for value in found if isinstance(value, list)]
        shown = hash(repr(lists or reading.values))
        following = self._pager(read.wanted).after(step, page, scope, Links(document))
        seen = read.seen | {shown, hash(_address(step))}
        readings = (*read.readings, *read.repeats, reading)
        repeats: tuple[Reading, ...] = ()
        # Two pages may rightly show the same values, such as ratings, but a site may also serve
        # its last page for ever. So a repeat counts only if an end or new values follow it.
        if shown in read.seen and not step.is_promised:
            return _joined(read.readings)
        if shown in read.seen and following:
            readings, repeats = read.readings, (*read.repeats, reading)
            if len(repeats) > _MOST_REPEATS:
                return _joined(readings)
        has_items = any(lists) if lists else has_match
        if not (following and has_items) or hash(_address(following)) in seen:
            return _joined(readings)
        if following.number >= (most := self._page.pagination.max_pages):
            if most != Pagination().max_pages:
                return _joined(readings)
            message = f"it goes on past {most:,} pages; set its pagination.max_pages"
            return self._unanswered(step, "incomplete_listing", message)
        request = replace(following.request, purpose=self._purpose)
        return PagesRead(read.wanted, replace(following, request=request), readings, seen, repeats)

    def _pager(self, wanted: Need) -> Pager:
        page, values = self._page, wanted.values
        origin = Origin(
            "url_template",
            fill_url(wanted.url_template, values),
            method=page.method,
            json=fill_json(page.json, values),
            form=page.form and {name: fill_json(each, values) for name, each in page.form.items()},
            pagination=page.pagination,
        )
        return Pager(origin, Listing())

    def _unanswered(self, step: Step, kind: str, message: str) -> Unanswered:
        return Unanswered(step.request.url, kind, f"pages.{self._page.name}: {message}")


def _address(step: Step) -> tuple[str, str | None, str]:
    return urls.without_fragment(step.request.url), step.request.body, step.trail


def _joined(readings: Sequence[Reading]) -> Reading:
    """A list gets the elements of every page, and any other field its first value."""
    values: dict[str, Value] = {}
    for name in readings[0].values:
        found = [value for each in readings if is_filled(value := each.values.get(name))]
        if found and isinstance(found[0], list):
            values[name] = [part for each in found if isinstance(each, list) for part in each]
        else:
            values[name] = found[0] if found else readings[0].values[name]
    unconverted = tuple(failure for each in readings for failure in each.unconverted)
    return replace(readings[0], values=values, unconverted=unconverted)
