"""Shows what a config extracts from a page, with a reason for each empty value."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import zip_longest

from bylgja.authoring.analysis.candidates import Sample, jsonld_paths, read, unprocessed
from bylgja.authoring.analysis.elements import folded_label
from bylgja.authoring.analysis.listings import find_boxes
from bylgja.authoring.analysis.locators import compiled
from bylgja.authoring.inputs import find_obstacle, scope_of
from bylgja.config.source import BatchFields, Field, Listing, Source
from bylgja.extract.document import Scope
from bylgja.extract.errors import ParseError
from bylgja.extract.extractor import Extractor
from bylgja.extract.fields.field import RowReader
from bylgja.extract.html.tree import Element, Node
from bylgja.extract.jsondata import as_text
from bylgja.extract.links import Links
from bylgja.extract.listing.boxes import Box, JsonBoxes, feed_boxes
from bylgja.extract.listing.rows import RowFile
from bylgja.extract.product import product_of
from bylgja.extract.selectors import Match, XPathSelector
from bylgja.model.extraction import Entry, Item, ListingPage, Reading, Step, Total, Unreadable
from bylgja.model.fetching import Page
from bylgja.model.records import Value, is_filled
from bylgja.model.text import count_of, shorten

_NAME = re.compile(r"([.#])(-?[^\W\d][\w-]*)")
_MOST_NAMED = 12


@dataclass(frozen=True, slots=True)
class FieldView:
    value: Value
    matches: int | None = None  # None for a field with no selector or path, such as `meta`
    why: str | None = None  # why it is empty, or why part of it did not convert
    origin: str | None = None  # where `"retrieve": "product"` found it


@dataclass(frozen=True, slots=True)
class RecordView:
    url: str
    fields: dict[str, FieldView]
    problem: str | None = None  # why a crawl would not store it
    file: str | None = None  # set for a saved page
    differences: dict[str, dict[str, Value]] | None = None  # from the stored record: old and new


@dataclass(frozen=True, slots=True)
class ListingView:
    url: str
    items: int = 0
    links: tuple[str, ...] = ()
    branches: tuple[str, ...] = ()  # further indexes, listings or sitemaps
    next: str | None = None
    problem: str | None = None
    file: str | None = None
    total: int | str | None = None  # the site's own count, or why the config's key gave none
    control: str | None = None  # the label of a Next control that the config does not follow
    is_next_clicked: bool = False  # the browser comes to the next page by a click


@dataclass(frozen=True, slots=True)
class Preview:
    source: str
    listings: tuple[ListingView, ...]
    records: tuple[RecordView, ...]
    notes: tuple[str, ...] = ()
    requests: int = 0

    @property
    def is_working(self) -> bool:
        """Whether a crawl would store any record."""
        if self.records:
            return any(record.problem is None for record in self.records)
        return any(listing.items for listing in self.listings)


@dataclass(frozen=True, slots=True)
class ListedEntry:
    """A listing's entry, with the box that it was read from if that is known."""

    entry: Entry
    box: Scope | None = None
    obstacle: str | None = None


def lenient(source: Source) -> Source:
    """Return the source with no field required, so that one empty field does not hide the rest."""

    def eased(fields: tuple[Field, ...]) -> tuple[Field, ...]:
        return tuple(replace(field, required=False) for field in fields)

    listing = source.listing and replace(source.listing, fields=eased(source.listing.fields))
    origins = tuple(
        replace(origin, follow=tuple(replace(f, fields=eased(f.fields)) for f in origin.follow))
        for origin in source.origins
    )
    return replace(source, fields=eased(source.fields), listing=listing, origins=origins)


class Previewer:
    """Reads pages with the same extractor as a crawl, and masks secrets in the results."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.extractor = Extractor(source)
        self._lenient = Extractor(lenient(source))
        self._secrets = source.secrets
        self.file_notes: dict[str, list[str]] = {}  # by the URL of each data file that was read

    def listing(self, step: Step, page: Page) -> tuple[ListingView, ListingPage, list[ListedEntry]]:
        url, mask_url = self._secrets.mask_url(page.url), self._secrets.mask_url
        if file := self.extractor.open_file(step, page):
            self.file_notes[url] = []
            rows = self._first_rows(step, file, url) if isinstance(file, RowFile) else file
            if isinstance(rows, Unreadable):
                problem = find_obstacle(page, None) or self._secrets.mask(rows.message)
                return ListingView(url, problem=problem), ListingPage(), []
            page = rows
        read, scope = self.extractor.read_listing(step, page), scope_of(page, self.source)
        if isinstance(read, Unreadable):
            problem = find_obstacle(page, scope) or self._secrets.mask(read.message)
            return ListingView(url, problem=problem), ListingPage(), []
        is_clicked = bool(read.next and read.next.request.clicks)
        view = ListingView(
            url,
            len(read.entries),
            tuple(mask_url(entry.link) for entry in read.entries if entry.link),
            tuple(mask_url(branch.request.url) for branch in read.branches),
            mask_url(read.next.request.url) if read.next else None,
            total=read.total.count if isinstance(read.total, Total) else read.total,
            control=read.control.label if read.control and not is_clicked else None,
            is_next_clicked=is_clicked,
        )
        if not (read.entries or read.branches):
            why = next(self._reasons(step, scope), None) if scope else None
            problem = self._secrets.mask(f"no items: {why or 'the page lists none'}")
            return replace(view, problem=find_obstacle(page, scope) or problem), read, []
        obstacle = None if self.source.listing else find_obstacle(page, scope)
        boxes = self._boxes(step, read, scope) if scope and read.entries else []
        pairs = zip_longest(read.entries, boxes)
        return view, read, [ListedEntry(entry, box, obstacle) for entry, box in pairs]

    def _first_rows(self, step: Step, file: RowFile, url: str) -> Page | Unreadable:
        """Return the first page of a file's rows that has items, or else its last."""
        notes = self.file_notes[url]
        try:
            for rows in file.pages():
                notes += map(self._secrets.mask, rows.bad_rows[: max(0, _MOST_NAMED - len(notes))])
                read = self.extractor.read_listing(step, rows.page)
                if isinstance(read, Unreadable) or read.entries:
                    break
        except ParseError as error:
            return Unreadable(error.kind, str(error))
        notes += [] if rows.is_last else [f"Only the first rows of {url} were read."]
        return rows.page

    def record(self, listed: ListedEntry, page: Page | None) -> RecordView:
        """Describe one record. `page` is the entry's detail page, if it has one."""
        entry, reading, problem = listed.entry, None, None
        scope = scope_of(page, self.source) if page else listed.box
        obstacle = find_obstacle(page, scope) if page else listed.obstacle
        if page:
            read = self.extractor.read_detail(page)
            problem = (obstacle or read.message) if isinstance(read, Unreadable) else None
            reading = Reading(page.url, {}) if isinstance(read, Unreadable) else read
        strict, item = self.extractor.combine(entry, reading), self._lenient.combine(entry, reading)
        assert isinstance(item, Item)
        if isinstance(strict, Unreadable):
            problem = problem or strict.message
        values = {**item.values, **item.temporary}
        if missing := [name for name in self.source.key if not is_filled(values.get(name))]:
            problem = problem or f"the key field {missing[0]} is empty"
        fields = {name: self._field(name, item, scope, listed.box, obstacle) for name in values}
        url = self._secrets.mask_url(page.url if page else entry.link or entry.page_url)
        return RecordView(url, fields, problem and self._secrets.mask(problem))

    def _field(
        self, name: str, item: Item, page: Scope | None, box: Scope | None, obstacle: str | None
    ) -> FieldView:
        source = self.source
        value = item.values[name] if name in item.values else item.temporary[name]
        is_empty = name not in item.filled if name in item.values else not is_filled(value)
        in_box = {each.name: each for each in (source.listing.fields if source.listing else ())}
        rule, scope = next((each for each in source.fields if each.name == name), None), page
        if name in in_box and (rule is None or not (is_empty or name in item.from_detail)):
            rule, scope = in_box[name], box
        matches, why, origin = None, None, None
        if rule and scope:
            matches = _count_matches(rule, scope)
            why = _why_empty(rule, scope) if is_empty else None
            if rule.retrieve == "product":
                found = product_of(scope.document).found.get(rule.path or "")
                origin = found.origin if found else None
        elif page and source.batch_fields and name in source.batch_fields.mapping.values():
            matches = int(not is_empty)
            why = _why_no_row(source.batch_fields, name, page) if is_empty else None
        if why and obstacle and scope is page:
            why = f"{why}; {obstacle}"
        why = next((each.message for each in item.unconverted if each.field == name), why)
        if is_empty and is_filled(value):
            why = f"this is its default: {why}"
        why = why and self._secrets.mask(why)
        return FieldView(self._secrets.mask_data(value), matches, why, origin)

    def _boxes(self, step: Step, read: ListingPage, scope: Scope) -> list[Scope]:
        """Return the box of each entry, skipping the boxes that gave no entry."""
        listing, links = self.source.listing, Links(scope.document)
        if self.source.origins[step.origin].kind in ("sitemap", "feed"):
            boxes = feed_boxes(scope, links) if scope.document.format == "xml" else []
        elif scope.document.is_rows and not (listing and listing.has_items):
            boxes = JsonBoxes(Listing()).find(scope, links, False)
        elif listing is None or not listing.has_items:
            return [scope]
        elif listing.item_selector or listing.link_selector:
            boxes = find_boxes(listing, scope)
        else:
            boxes = JsonBoxes(listing).find(scope, links, False) if scope.element is None else []
        if len(boxes) == len(read.entries):
            return [box.scope for box in boxes]
        if all(entry.link for entry in read.entries):
            by_link = {box.link: box.scope for box in reversed(boxes)}
            return [by_link[e.link] for e in read.entries if e.link in by_link]
        rules = (*(listing.fields if listing else ()), *self.source.fields)
        kept = [box.scope for box in boxes if any(_count_matches(r, box.scope) for r in rules)]
        return kept if len(kept) == len(read.entries) else []

    def _reasons(self, step: Step, scope: Scope) -> Iterator[str]:
        origin, listing = self.source.origins[step.origin], self.source.listing
        if origin.match:
            yield f"no URL in it matches {origin.match!r}"
        if step.depth < len(origin.follow):
            selectors = {f"follow[{step.depth}]": origin.follow[step.depth].link_selector}
        else:
            selectors = {k: getattr(listing, k, "") for k in ("item_selector", "link_selector")}
        for key, css in selectors.items():
            if css and not compiled(css).elements(scope):
                yield f"{key} {_why_no_match(css, scope)}"
        if listing and listing.link_selector:
            yield "link_selector finds no link to a web page in the items"
        for field in (*(listing.fields if listing else ()), *self.source.fields):
            if field.selectors and not _count_matches(field, scope):
                yield f"no field matches; for {field.name}, {_why_empty(field, scope)}"


def _count_matches(field: Field, scope: Scope) -> int | None:
    """Count the field's elements, or the values at its path. Return None for a computed field."""
    if field.retrieve == "stage":
        return None
    if field.selectors or field.xpath:
        return len(_found(field, scope))
    raw = replace(unprocessed(field), multiple=True)
    values = read(raw, Sample(Box(scope)))
    return len(values) if isinstance(values, list) else 0


def _why_empty(field: Field, scope: Scope) -> str:
    """Explain why a field is empty when no type conversion failed."""
    if field.retrieve == "stage":
        return "its expression gave nothing; check the fields that it reads"
    raw = unprocessed(field)
    if is_filled(value := read(raw, Sample(Box(scope)))):
        return f"its stage made nothing of {shorten(as_text(value), 80)!r}"
    if field.retrieve == "jsonld":
        return _about_jsonld(field, scope)
    if field.retrieve == "product":
        is_product = product_of(scope.document).found
        return "the page gives none" if is_product else "this does not look like one product's page"
    found = _found(field, scope)
    if field.selectors and not found:
        return _why_no_match(field.selectors[0], scope)
    if field.xpath and not found:
        return "the XPath matches nothing"
    if field.pattern:
        plain = replace(raw, retrieve="attr" if field.attr else "plaintext", pattern=None)
        if is_filled(text := read(plain, Sample(Box(scope)))):
            return f"the pattern {field.pattern!r} is not in {shorten(as_text(text), 120)!r}"
    if field.path:
        data = scope.data
        keys = f"; the keys are: {_short_list(list(data))}" if isinstance(data, dict) else ""
        return f"the path {field.path!r} finds nothing{keys}"
    match = found[0] if found else scope.node
    element = scope.document.element_of(match) if isinstance(match, Node) else None
    return _about_element(field, element)


def _why_no_match(css: str, scope: Scope) -> str:
    """Explain a failed selector: name a similar class or id, or the part that does match."""
    if scope.element is None:
        return f"{css!r} matches nothing: the reply is JSON, which is read with `path`"
    for mark, name in _NAME.findall(re.sub(r"\[.*?\]|\(.*?\)", "", css)):
        attribute = "class" if mark == "." else "id"
        present = {n: None for e in scope.element.iter("*") for n in e.get(attribute, "").split()}
        if name not in present:
            holding = [each for each in present if name.lower() in each.lower()]
            near = dict.fromkeys((*holding, *get_close_matches(name, present, cutoff=0.7)))
            if near:
                names = ", ".join(mark + each for each in list(near)[:3])
                return f"{css!r} matches nothing, but a near {attribute} exists: {names}"
    last = re.split(r"[\s>+~]+", css.strip())[-1]
    is_simple = re.fullmatch(r"[a-z]*(?:[.#][a-zA-Z][\w-]*)+", last)
    if last != css and is_simple and (found := compiled(last).elements(scope)):
        count = count_of(len(found), "element")
        return f"{css!r} matches nothing, but {last!r} alone finds {count}"
    return f"{css!r} matches nothing"


def _why_no_row(batch: BatchFields, name: str, scope: Scope) -> str:
    rows = compiled(batch.selector).all(scope)
    if not rows:
        return _why_no_match(batch.selector, scope)
    labels = list(RowReader(batch.key_selector, batch.value_selector).read(scope, rows))
    if not labels:
        return f"no row has both a {batch.key_selector!r} and a {batch.value_selector!r}"
    wanted = next(label for label, mapped in batch.mapping.items() if mapped == name)
    if folded_label(wanted) in map(folded_label, labels):
        return f"the row {wanted!r} has no value"
    return f"no row is labelled {wanted!r}; the labels are: {_short_list(labels)}"


def _found(field: Field, scope: Scope) -> list[Match]:
    try:
        if field.xpath:
            return XPathSelector(field.xpath).all(scope)
        return next(filter(None, (compiled(css).all(scope) for css in field.selectors)), [])
    except ParseError:
        return []


def _about_jsonld(field: Field, scope: Scope) -> str:
    paths = jsonld_paths(scope)
    if not paths:
        return "the page has no JSON-LD"
    near = get_close_matches(field.path or "", paths, n=3) or paths
    return f"the JSON-LD has no {field.path}; it has: {_short_list(near)}"


def _about_element(field: Field, match: Element | None) -> str:
    if field.retrieve == "batch_fields":
        return f"no row has both a {field.key_selector!r} and a {field.value_selector!r}"
    if match is None:
        return "what it finds is empty"
    names = [str(name) for name in match.attrib]
    has = f"; its attributes are: {_short_list(names)}" if names else ""
    lacking = f"attribute {field.attr!r}" if field.attr else "text"
    return f"the <{match.tag!s}> that it finds has no {lacking}{has}"


def _short_list(names: list[str]) -> str:
    shown = ", ".join(shorten(name, 50) for name in names[:_MOST_NAMED])
    return shown + (", …" if len(names) > _MOST_NAMED else "")
