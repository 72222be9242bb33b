"""Pairs stored records with the pages and boxes that show them, both live and saved."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bylgja.authoring.analysis.elements import lineage
from bylgja.authoring.analysis.listings import by_role, find_boxes
from bylgja.authoring.analysis.matches import Sample, attributes, is_same, read, texts
from bylgja.authoring.client import BLOCKED, Miss, Visitor, obstacle, scope_of
from bylgja.authoring.preview.pages import Viewer
from bylgja.authoring.stored import Stored
from bylgja.config.source import Field, Source
from bylgja.extract.document import Scope
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import visible_text
from bylgja.extract.jsondata import as_text
from bylgja.extract.listing.boxes import Box
from bylgja.model.extraction import Entry, Step
from bylgja.model.fetching import Page
from bylgja.model.records import Record, Values, is_filled
from bylgja.store.pages import Pages

MOST_PAGES = 12
_MOST_ASKED = 18
_MOST_BOXES = 24
_POOL = 300


@dataclass(frozen=True, slots=True)
class Case:
    """A stored record, and the page or box that shows it."""

    record: Record
    sample: Sample
    wanted: Values  # None for a field that was empty; without those that are not known
    page: Page | None = None  # if it has one to itself


def box_cases(source: Source, step: Step, page: Page, stored: Stored) -> list[Case]:
    """A case for each of the listing's boxes that shows a stored record."""
    listing, scope = source.listing, scope_of(page, source)
    if scope is None or listing is None:
        return []
    if scope.element is None or not (listing.item_selector or listing.link_selector):
        listed = Viewer(source).listing(step, page)[2]
        pairs = [(stored.find(e.entry.link, e.entry.values), Box(e.box)) for e in listed if e.box]
    else:
        boxes = find_boxes(listing, scope)
        pairs = [(stored.find(box.link, {}), box) for box in boxes]
        if 2 * sum(record is not None for record, _ in pairs) <= len(pairs) or source.key:
            shown = shown_records(source, scope, stored).items()
            held: dict[object, Record] = {up: r for element, r in shown for up in lineage(element)}
            pairs = [(r or held.get(box.scope.element), box) for r, box in pairs]
    cases = [case_of(record, box) for record, box in pairs if record]
    return [_as_listed(case) for case in cases[:_MOST_BOXES]]


def past_cases(source: Source, pages: Pages, stored: Stored) -> tuple[list[Case], list[Case]]:
    """Those of the saved listing pages, and those of the saved detail pages."""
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


def with_unstored(
    cases: Sequence[Case], past: Sequence[Case], rules: Sequence[Field]
) -> list[Case]:
    """With the values of temporary fields, which only a saved page can tell."""
    before = {case.record.key: case.sample for case in past}
    completed = []
    for case in cases:
        old = before.get(case.record.key)
        temporary = [rule for rule in rules if rule.is_temporary]
        wanted = {r.name: v for r in temporary if old and is_filled(v := read(r, old))}
        known = {**{rule.name: read(rule, case.sample) for rule in temporary}, **wanted}
        sample = Sample(case.sample.box, {**known, **case.sample.known})
        completed.append(replace(case, sample=sample, wanted={**case.wanted, **wanted}))
    return completed


class PageSampler:
    """Fetches stored records' pages one by one, the most telling first."""

    def __init__(self, source: Source, visitor: Visitor, stored: Stored, pages: Pages) -> None:
        self._source = source
        self._visitor = visitor
        self._queue = _in_order(source, stored, pages)
        self._asked = 0
        self.cases: list[Case] = []
        self.misses: list[Miss] = []

    def fill(self, count: int) -> None:
        while len(self.cases) < count and self._asked < _MOST_ASKED:
            is_hopeless = self.misses and self.misses[-1].is_hopeless
            is_refused = not self.cases and sum(m.message == BLOCKED for m in self.misses) > 2
            if is_hopeless or is_refused or (record := next(self._queue, None)) is None:
                return
            self._asked += 1
            found = self._case(record)
            if isinstance(found, Miss):
                self.misses.append(found)
            else:
                self.cases.append(found)

    def _case(self, record: Record) -> Case | Miss:
        url = record.url
        if self._visitor.fetcher.trusts(url):
            url = self._source.secrets.unmask(url)
        page = self._visitor.detail(url, record.is_public)
        if isinstance(page, Miss):
            return page
        scope = scope_of(page, self._source)
        if scope is None:
            return Miss(record.url, "the page cannot be parsed. Look at it with `preview --url`")
        case = case_of(record, Box(scope), page)
        if not _shows(case, self._source):
            if obstacle(page, scope) == BLOCKED:
                return Miss(record.url, BLOCKED)
            if page.url != url:
                return Miss(record.url, "it now leads to a page about something else")
        return case


def _as_listed(case: Case) -> Case:
    """Where a detail page's value won, the listing's own is not stored."""
    wanted = {n: value for n, value in case.wanted.items() if n not in case.record.from_detail}
    return replace(case, wanted=wanted)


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


def _in_order(source: Source, stored: Stored, pages: Pages) -> Iterator[Record]:
    """Two that failed lately, then always the one whose values differ most from those so far."""
    is_got = all(origin.method == "GET" for origin in source.origins) and not source.listing
    records = [r for r in stored.records if r.crawled_at and (r.has_page or is_got)]
    saved = {each.key for each in pages.load("good").values()}
    about = [each.about for each in pages.load("failed").values()][-2:]
    failed = {stored.url_of(each.link) for each in about if isinstance(each, Entry) and each.link}
    spread = records[:: max(1, len(records) // _POOL)]
    pool = {r.url: r for r in (*spread, *(r for r in records if r.key in saved or r.url in failed))}
    has_unstored = any(name.startswith("_") for name in source.page_names)
    seen: Counter[tuple[str, str]] = Counter()

    def values(record: Record) -> list[tuple[str, str]]:
        return [(name, repr(record.values.get(name))) for name in source.page_names]

    def merit(record: Record) -> tuple[bool, bool, float]:
        novelty = sum(1 / (1 + seen[pair]) for pair in values(record))
        return record.url in failed, has_unstored and record.key in saved, novelty

    while pool:
        record = pool.pop(max(pool.values(), key=merit).url)
        seen.update(values(record))
        yield record


def case_of(record: Record, box: Box, page: Page | None = None) -> Case:
    wanted = {name: v if name in record.filled else None for name, v in record.values.items()}
    return Case(record, Sample(box, record.values), wanted, page)


def shown_records(source: Source, scope: Scope, stored: Stored) -> dict[Element, Record]:
    """The elements of one list that each show the value by which a stored record can be told."""
    best: dict[Element, Record] = {}
    for by_text in _identities(source, stored):
        found = {}
        for element, text in texts(scope).items():
            said = (text, *(value for _, value in attributes(element)))
            if known := next((each for each in said if each in by_text), None):
                found[element] = known
        for group in by_role(found):
            if len(set(group.values())) > len({record.key for record in best.values()}):
                best = {element: by_text[text] for element, text in group.items()}
    return best


def _identities(source: Source, stored: Stored) -> Iterator[dict[str, Record]]:
    """For each field that mostly differs between records: the records by its text."""
    for name in dict.fromkeys((*source.key, *source.field_names)):
        values = [(r, r.values.get(name)) for r in stored.records if is_filled(r.values.get(name))]
        spelled = [(record, as_text(value)) for record, value in values]
        counts = Counter(text for _, text in spelled)
        is_text = name in source.key or all(isinstance(value, str) for _, value in values)
        if is_text and len(counts) >= 0.8 * len(stored.records):
            yield {text: record for record, text in spelled if counts[text] == 1}
