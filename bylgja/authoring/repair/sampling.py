"""Pairs stored records with the pages and boxes that show them, both live and saved."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from bylgja.authoring.analysis.elements import self_and_ancestors
from bylgja.authoring.analysis.jsonpaths import json_paths
from bylgja.authoring.analysis.listings import by_role, find_boxes
from bylgja.authoring.analysis.values import Sample, attributes, is_same, read, texts
from bylgja.authoring.inputs import (
    BLOCKED,
    SCRIPT_BUILT,
    PageError,
    SiteClient,
    StoredRecords,
    find_obstacle,
    scope_of,
)
from bylgja.authoring.preview.pages import Previewer
from bylgja.config.source import Field, Listing, Source
from bylgja.extract.document import Scope
from bylgja.extract.errors import ParseError
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import visible_text
from bylgja.extract.jsondata import as_text
from bylgja.extract.links import Links, link_text
from bylgja.extract.listing.boxes import Box, JsonBoxes
from bylgja.extract.within import Pieces
from bylgja.model.extraction import Step
from bylgja.model.fetching import Page
from bylgja.model.records import Record, Values, is_filled
from bylgja.store.pages import Pages

MOST_PAGES = 12
_MOST_ASKED, _MOST_SOUGHT = 18, 30
_MOST_BOXES = 24
_EXCEPTIONS_A_FIELD = 6
_MOST_ITEM_VALUES = 200


@dataclass(frozen=True, slots=True)
class Case:
    """A stored record, with the page or box that shows it."""

    record: Record
    sample: Sample
    wanted: Values  # None for a field that was empty; unknown fields are left out
    page: Page | None = None  # set if the record has its own page
    is_redesigned: bool = False  # the config loses values here, while it still reads other pages
    may_be_stale: bool = False  # its page was fetched because the listing showed a change


def box_cases(source: Source, step: Step, page: Page, stored: StoredRecords) -> list[Case]:
    """Return a case for each of the listing's boxes that shows a stored record."""
    listing, matcher = source.listing, RecordMatcher(source, stored)
    if listing is None:
        return []
    pairs: list[tuple[Record | None, Box]] = []
    for scope in item_scopes(source, page):
        if scope.element is None and listing.has_items:
            boxes = json_items(listing, scope)
            pairs += ((stored.find(b.link, {}) or matcher.in_data(b.scope), b) for b in boxes)
        elif listing.item_selector or listing.link_selector:
            pairs += _in_markup(source, find_boxes(listing, scope), scope, matcher, stored)
        else:
            listed = Previewer(source).listing(step, page)[2]
            pairs += (
                (stored.find(e.entry.link, e.entry.values), Box(e.box)) for e in listed if e.box
            )
    cases = [_as_listed(case_of(record, box)) for record, box in pairs if record]
    return [*cases[:_MOST_BOXES], *_exceptions(cases)]


def _exceptions(cases: Sequence[Case]) -> Iterable[Case]:
    """Return a few later cases for each field that has nearly one value in the first ones."""
    first, later = cases[:_MOST_BOXES], cases[_MOST_BOXES:]
    found: dict[str, Case] = {}
    for name in first[0].wanted if later else ():
        [(usual, count)] = Counter(repr(case.wanted.get(name)) for case in first).most_common(1)
        if count > len(first) - _EXCEPTIONS_A_FIELD:
            others = (case for case in later if repr(case.wanted.get(name)) != usual)
            found |= {case.record.key: case for case in islice(others, _EXCEPTIONS_A_FIELD)}
    return islice(found.values(), _MOST_BOXES)


def _in_markup(
    source: Source,
    boxes: list[Box],
    scope: Scope,
    matcher: "RecordMatcher",
    stored: StoredRecords,
) -> list[tuple[Record | None, Box]]:
    pairs = [(stored.find(box.link, {}), box) for box in boxes]
    if 2 * sum(record is not None for record, _ in pairs) > len(pairs) and not source.key:
        return pairs
    held: dict[object, Record] = {}
    for element, record in matcher.in_markup(scope).items():
        for each in self_and_ancestors(element):
            held.setdefault(each, record)
    return [(record or held.get(box.scope.element), box) for record, box in pairs]


def item_scopes(source: Source, page: Page) -> list[Scope]:
    """Return where a listing's items are looked for: its page, or the pieces of its `within`."""
    if (scope := scope_of(page, source)) is None:
        return []
    try:
        return Pieces(source.listing.within if source.listing else ()).layers(scope)[-1]
    except ParseError:
        return []


def json_items(listing: Listing, scope: Scope) -> list[Box]:
    try:
        return JsonBoxes(listing).find(scope, Links(scope.document), is_first_page=True)
    except ParseError:
        return []


def past_cases(
    source: Source, pages: Pages, stored: StoredRecords
) -> tuple[list[Case], list[Case]]:
    """Return the cases from the saved listing pages, and those from the saved detail pages."""
    in_boxes = [
        case
        for saved in pages.load("listing").values()
        if isinstance(saved.about, Step) and saved.about.origin < len(source.origins)
        for case in box_cases(source, saved.about, saved.page, stored)
    ]
    by_key = {record.key: record for record in stored.records}
    on_pages = [
        case_of(by_key[saved.key], Box(scope))
        for saved in pages.load("good").values()
        if saved.key in by_key and (scope := scope_of(saved.page, source))
    ]
    return in_boxes, on_pages


def with_temporary_values(
    cases: Sequence[Case], past: Sequence[Case], rules: Sequence[Field]
) -> list[Case]:
    """Add the values of temporary fields. They are not stored, so they come from saved pages."""
    before = {case.record.key: case.sample for case in past}
    temporary = [rule for rule in rules if rule.is_temporary]
    completed = []
    for case in cases:
        old = before.get(case.record.key)
        wanted = {r.name: v for r in temporary if old and is_filled(v := read(r, old))}
        known = {**{rule.name: read(rule, case.sample) for rule in temporary}, **wanted}
        sample = Sample(case.sample.box, {**known, **case.sample.known})
        completed.append(replace(case, sample=sample, wanted={**case.wanted, **wanted}))
    return completed


class PageSampler:
    """Fetches the pages of stored records one at a time, and only as many as are asked for."""

    def __init__(self, source: Source, client: SiteClient, records: Iterator[Record]) -> None:
        self._source = source
        self._client = client
        self._queue = records
        self._asked = 0
        self.cases: list[Case] = []
        self.errors: list[PageError] = []

    @property
    def has_own_pages(self) -> bool:
        """Whether most of the pages still show their records, and not a notice in their place."""
        return 2 * sum(_shows(case, self._source) for case in self.cases) > len(self.cases)

    def fill(self, count: int) -> None:
        self.cases += islice(self._fetched(_MOST_ASKED), max(0, count - len(self.cases)))

    def seek(self, is_wanted: Callable[[Case], bool], count: int) -> None:
        """Fetch pages until this many of the cases are wanted, and keep only those that are."""
        lacking = max(0, count - sum(map(is_wanted, self.cases)))
        self.cases += islice(filter(is_wanted, self._fetched(_MOST_SOUGHT)), lacking)

    def _fetched(self, most_asked: int) -> Iterator[Case]:
        while self._asked < most_asked:
            is_fatal = self.errors and self.errors[-1].is_fatal
            is_refused = not self.cases and sum(m.message == BLOCKED for m in self.errors) > 2
            if is_fatal or is_refused or (record := next(self._queue, None)) is None:
                return
            self._asked += 1
            found = self._case(record)
            if isinstance(found, PageError):
                self.errors.append(found)
            else:
                yield found

    def _case(self, record: Record) -> Case | PageError:
        url = record.url
        if self._client.fetcher.trusts(url):
            url = self._source.secrets.unmask(url)
        page = self._client.detail(url, record.is_public)
        if isinstance(page, PageError):
            return page
        scope = scope_of(page, self._source)
        if scope is None:
            message = "the page cannot be parsed. Look at it with `preview --url`"
            return PageError(record.url, message)
        case = case_of(record, Box(scope), page)
        if not _shows(case, self._source) and find_obstacle(page, scope) == BLOCKED:
            return PageError(record.url, BLOCKED)
        if page.url != url and not is_own_page(case, self._source):
            return PageError(record.url, "it now leads to a page about something else")
        return case


def _as_listed(case: Case) -> Case:
    """Drop the values that came from a detail page, since the listing's own were not stored."""
    wanted = {n: value for n, value in case.wanted.items() if n not in case.record.from_detail}
    return replace(case, wanted=wanted)


def obstacle_on(page: Page, source: Source, stored: StoredRecords) -> str | None:
    """Return what `find_obstacle` does, but blame no script if the page shows stored records."""
    scope = scope_of(page, source)
    obstacle = find_obstacle(page, scope)
    is_shown = obstacle == SCRIPT_BUILT and scope and RecordMatcher(source, stored).in_markup(scope)
    return None if is_shown else obstacle


def is_own_page(case: Case, source: Source) -> bool:
    """Judge a redirect's page by the longest stored texts, as any listing says "In stock"."""
    stored = [(n, value) for n, value in case.wanted.items() if isinstance(value, str)]
    longest = sorted(stored, key=lambda pair: -len(pair[1]))[: max(1, len(stored) // 2)]
    telling = {name: value for name, value in longest if len(value) > 5}
    return _shows(replace(case, wanted=telling) if telling else case, source)


def _shows(case: Case, source: Source) -> bool:
    stored = {name: value for name, value in case.wanted.items() if is_filled(value)}
    rules = (rule for rule in source.fields if rule.name in stored and rule.retrieve != "stage")
    if any(is_same(read(rule, case.sample), stored[rule.name]) for rule in rules):
        return True
    root = case.sample.scope.element
    text = visible_text(root) if root is not None else ""
    return any(
        isinstance(value, str) and len(value) > 5 and value in text for value in stored.values()
    )


def case_of(record: Record, box: Box, page: Page | None = None) -> Case:
    wanted = {name: v if name in record.filled else None for name, v in record.values.items()}
    return Case(record, Sample(box, record.values), wanted, page)


class RecordMatcher:
    """Recognises stored records by the values of their key, or of a field that is nearly unique."""

    def __init__(self, source: Source, stored: StoredRecords) -> None:
        self._source, self._stored = source, stored

    @cached_property
    def by_text(self) -> list[dict[str, Record]]:
        """For each such field, a map from its text to the record."""
        source, records, maps = self._source, self._stored.records, []
        for name in dict.fromkeys((*source.key, *source.field_names)):
            values = [(r, r.values.get(name)) for r in records if is_filled(r.values.get(name))]
            spelled = [(record, as_text(value)) for record, value in values]
            counts = Counter(text for _, text in spelled)
            is_text = name in source.key or all(isinstance(value, str) for _, value in values)
            if is_text and len(counts) >= 0.8 * len(records):
                maps.append({text: record for record, text in spelled if counts[text] == 1})
        return maps

    def in_markup(self, scope: Scope) -> dict[Element, Record]:
        """Return the elements that show the field which identifies most records on the page."""
        best: dict[Element, Record] = {}
        most = 0
        for by_text in self.by_text:
            found = {}
            for element, text in texts(scope).items():
                said = (text, *(value for _, value in attributes(element)))
                if known := next((each for each in said if each in by_text), None):
                    found[element] = known
            if (count := max((len(set(g.values())) for g in by_role(found)), default=0)) > most:
                best, most = {element: by_text[text] for element, text in found.items()}, count
        return best

    def in_data(self, item: Scope) -> Record | None:
        """Return the record that most of a JSON item's values belong to."""
        paths = islice(json_paths(item.data), _MOST_ITEM_VALUES)
        said = [text for _, value in paths if (text := link_text(value))]
        found = [by_text[text] for by_text in self.by_text for text in said if text in by_text]
        found += self._linked((text for text in said if "/" in text), item)
        listing = self._source.listing
        if listing and listing.link_template and not found:
            template = listing.link_template
            urls = (re.sub(r"\{.*?\}", text.replace("\\", ""), template) for text in said)
            found += self._linked(urls, item, listing.link_prefix)
        votes = Counter(record.key for record in found)
        return max(found, key=lambda record: votes[record.key], default=None)

    def _linked(self, hrefs: Iterable[str], item: Scope, prefix: str | None = None) -> list[Record]:
        links = (Links(item.document).to_page(href, prefix) for href in hrefs)
        return [record for link in links if link and (record := self._stored.find(link, {}))]
