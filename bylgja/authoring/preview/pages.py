"""Shows what a config extracts from a page, with a reason for each empty value."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest

from bylgja.authoring.analysis.listings import find_boxes
from bylgja.authoring.analysis.locators import compiled
from bylgja.authoring.inputs import find_obstacle, scope_of
from bylgja.authoring.preview.further import Fetch, FurtherPreviewer, FurtherView
from bylgja.authoring.preview.reasons import (
    count_matches,
    pieces_of,
    why_empty,
    why_no_match,
    why_no_row,
    why_part_empty,
)
from bylgja.config.source import Field, Listing, Pagination, Source
from bylgja.extract.document import Scope
from bylgja.extract.errors import ParseError
from bylgja.extract.extractor import Extractor
from bylgja.extract.further.plan import further_plan
from bylgja.extract.links import Links
from bylgja.extract.listing.boxes import Box, JsonBoxes, feed_boxes
from bylgja.extract.listing.pieces import ListingPieces
from bylgja.extract.listing.rows import RowFile
from bylgja.extract.product import product_of
from bylgja.model.extraction import Entry, Item, ListingPage, Reading, Step, Total, Unreadable
from bylgja.model.fetching import Page
from bylgja.model.paths import is_part_of
from bylgja.model.records import Value, Values, is_filled

_MOST_BAD_ROWS = 12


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
    left_out: str | None = None  # why a crawl would count it in `records_filtered`
    made: tuple[Values, ...] | None = None  # the records that the config's transform makes of it
    unsure: tuple[str, ...] = ()  # the fields to which a crawl may give other values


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
    """Reads pages with the same extractor as a crawl, and masks secrets in the results.

    Without `fetch`, it leaves out the further pages, the filter and the transform.
    """

    def __init__(self, source: Source, fetch: Fetch | None = None) -> None:
        self.source = source
        self.extractor = Extractor(source)
        self._lenient = Extractor(lenient(source))
        self._secrets = source.secrets
        has_more = source.pages or source.download_names or source.filter or source.transform
        self.further = FurtherPreviewer(lenient(source), fetch) if fetch and has_more else None
        late = further_plan(source).steps if self.further else ()
        self._further_rules = {step.name: step for step in late if isinstance(step, Field)}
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
                notes += map(
                    self._secrets.mask, rows.bad_rows[: max(0, _MOST_BAD_ROWS - len(notes))]
                )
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
        more = self.further.view(entry, item, page, not problem) if self.further else None
        more = more or FurtherView(item)
        values = {**more.item.values, **more.item.temporary}
        problem = None if more.left_out else problem or more.problem or self._lack(more, values)
        fields = {}
        for name in values:
            rule = self._further_rules.get(name)
            if rule and rule.page:
                own = (
                    scope_of(more.pages[rule.page], self.source)
                    if rule.page in more.pages
                    else None
                )
                fields[name] = self._field(name, more.item, own, own, None)
            else:
                fields[name] = self._field(name, more.item, scope, listed.box, obstacle)
            if why := more.whys.get(name):
                fields[name] = replace(fields[name], why=self._secrets.mask(why))
        mask = self._secrets.mask_data
        return RecordView(
            self._secrets.mask_url(page.url if page else entry.link or entry.page_url),
            fields,
            problem and self._secrets.mask(problem),
            left_out=more.left_out,
            made=more.made and tuple({n: mask(v) for n, v in e.items()} for e in more.made),
            unsure=tuple(sorted(more.unsure)),
        )

    def _lack(self, more: FurtherView, values: Values) -> str | None:
        """Name a key field, or a required field of a further page, that is empty."""
        for name, rule in self._further_rules.items():
            if rule.required and not (is_filled(values.get(name)) or name in more.unsure):
                return f"the required field '{name}' is empty"
        for each in more.made or [values]:
            if missing := [name for name in self.source.key if not is_filled(each.get(name))]:
                return f"the key field {missing[0]} is empty"
        return None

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
            matches = count_matches(rule, scope)
            why = why_empty(rule, scope) if is_empty else why_part_empty(rule, value, scope)
            if rule.retrieve == "product":
                found = product_of(scope.document).found.get(rule.path or "")
                origin = found.origin if found else None
        elif page and source.batch_fields and name in source.batch_fields.mapping.values():
            matches = int(not is_empty)
            why = why_no_row(source.batch_fields, name, page) if is_empty else None
        if why and obstacle and scope is page:
            why = f"{why}; {obstacle}"
        if failure := next((u for u in item.unconverted if is_part_of(u.field, name)), None):
            inner = failure.field[len(name) + 1 :]
            why = f"{inner}: {failure.message}" if inner else failure.message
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
        else:
            boxes = [
                box for piece in self._pieces(step, scope) for box in _boxes_in(listing, piece)
            ]
        if len(boxes) == len(read.entries):
            return [box.scope for box in boxes]
        if all(entry.link for entry in read.entries):
            by_link = {box.link: box.scope for box in reversed(boxes)}
            return [by_link[e.link] for e in read.entries if e.link in by_link]
        rules = (*(listing.fields if listing else ()), *self.source.fields)
        kept = [box.scope for box in boxes if any(count_matches(r, box.scope) for r in rules)]
        return kept if len(kept) == len(read.entries) else []

    def _pieces(self, step: Step, scope: Scope) -> list[Scope]:
        listing = self.source.listing
        if not (listing and listing.within):
            return [scope]
        try:
            return ListingPieces(listing, Pagination()).with_items(scope, step)
        except ParseError:
            return []

    def _reasons(self, step: Step, page: Scope) -> Iterator[str]:
        scope = page
        origin, listing = self.source.origins[step.origin], self.source.listing
        if origin.match:
            yield f"no URL in it matches {origin.match!r}"
        if step.depth < len(origin.follow):
            level = origin.follow[step.depth]
            selectors = {f"follow[{step.depth}]": level.item_selector or level.link_selector}
            if not any(selectors.values()):
                yield f"follow[{step.depth}] finds no item that has a link"
        else:
            selectors = {k: getattr(listing, k, "") for k in ("item_selector", "link_selector")}
            pieces = pieces_of(listing.within if listing else (), scope)
            if isinstance(pieces, str):
                yield pieces
                return
            scope = pieces[0]
            if listing and listing.within and scope.node is None:
                for box in _boxes_in(listing, next(iter(self._pieces(step, page)), scope))[:1]:
                    first = (*listing.fields, *self.source.fields)[0]
                    yield f"no field matches; for {first.name}, {why_empty(first, box.scope)}"
        for key, css in selectors.items():
            if css and not compiled(css).elements(scope):
                yield f"{key} {why_no_match(css, scope)}"
        if listing and listing.link_selector:
            yield "link_selector finds no link to a web page in the items"
        for field in (*(listing.fields if listing else ()), *self.source.fields):
            if field.selectors and not count_matches(field, scope):
                yield f"no field matches; for {field.name}, {why_empty(field, scope)}"


def _boxes_in(listing: Listing, scope: Scope) -> list[Box]:
    if listing.item_selector or listing.link_selector:
        return find_boxes(listing, scope)
    return (
        JsonBoxes(listing).find(scope, Links(scope.document), False) if scope.node is None else []
    )
