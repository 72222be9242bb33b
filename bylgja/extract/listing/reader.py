"""Reads a listing page: its items, the listings that it links to, and its next page."""

import json
from collections.abc import Iterator
from dataclasses import replace
from hashlib import blake2b
from urllib.parse import unquote

from bylgja.config.source import Listing, Origin, Source
from bylgja.config.source.dates import RunTimes
from bylgja.config.source.placeholders import PAGING_NAMES
from bylgja.config.source.steps import urls_with_several_pages
from bylgja.extract.blocks import is_refusal
from bylgja.extract.document import Format, Scope, parse_document
from bylgja.extract.errors import NoFieldsError, NoListingError, ParseError
from bylgja.extract.fields.fieldset import FieldSet, Merged
from bylgja.extract.jsondata import as_text, reported_error, storable
from bylgja.extract.links import Links
from bylgja.extract.listing.boxes import Box, JsonBoxes, MarkupBoxes, child_sitemaps, feed_boxes
from bylgja.extract.listing.levels import Level
from bylgja.extract.listing.paging import Pager, led_from
from bylgja.extract.listing.pieces import ListingPieces
from bylgja.extract.listing.totals import TotalReader, guess_total
from bylgja.extract.selectors import compile_pattern
from bylgja.extract.templates import TemplateError
from bylgja.model.extraction import BoxPosition, Entry, ListingPage, Step
from bylgja.model.fetching import Page, Purpose, Request
from bylgja.model.files import FileRule
from bylgja.model.records import Values, is_filled
from bylgja.model.steady import steady_values

MAX_SITEMAP_DEPTH = 5
_PICKED = {None: slice(None), "first": slice(1), "last": slice(-1, None)}
_as_json = json.JSONEncoder(sort_keys=True).encode


class ListingReader:
    """Reads the pages of one of a config's `sources`. Raises RuleError."""

    def __init__(
        self, source: Source, origin: Origin, page_fields: FieldSet, defaults: Values
    ) -> None:
        listing = source.listing or Listing()
        self._options = source.request
        self._is_feed = origin.kind in ("sitemap", "feed")
        self._match = compile_pattern(origin.match) if origin.match else None
        known = [*PAGING_NAMES, *origin.meta_names, *origin.dates]
        self._levels = []
        for level in origin.follow:
            known += [field.name for field in level.fields]
            self._levels.append(Level(level, known, defaults))
        self._is_search = bool(origin.each or origin.dates)
        has_items = listing.items_path or listing.link_path or listing.link_template
        self._json_boxes = JsonBoxes(listing) if has_items else None
        has_boxes = listing.item_selector or listing.link_selector
        self._markup_boxes = MarkupBoxes(listing) if has_boxes else None
        self.box_fields = FieldSet(listing.fields, defaults, is_traced=source.health.check_values)
        self._entries = EntryMaker(source, self.box_fields, page_fields)
        self._has_details = listing.follow_links and bool(
            source.page_names or page_fields.reads_page
        )
        self._format: Format | None = None
        self._pieces = ListingPieces(listing, origin.pagination) if listing.within else None
        if self._is_feed:
            self._format, self._pieces = "xml", None
        elif listing.within:
            self._format = "json" if listing.within[0].path else None
        elif has_items or origin.file.is_set or (not has_boxes and page_fields.is_json):
            self._format = "json"
        self._purpose: Purpose = "file" if self._format else "listing"
        self._max_bytes = source.request.max_bytes
        if origin.kind == "sitemap":
            self._purpose, self._max_bytes = "sitemap", source.request.max_sitemap_bytes
        self.files = None
        self._file_rule: FileRule | None = None
        if self._format == "json":
            from bylgja.extract.listing.rows import RowFiles

            self.files = RowFiles(source, origin)
            self._file_rule = "surely" if origin.file.is_set else "if_named"
        self._picks = [level.pick for level in origin.follow]
        self._pager = Pager(origin, listing, can_click=source.render_mode != "static")
        self._url_is_link = not (origin.steps and origin.url in urls_with_several_pages(source))
        self._totals = TotalReader(origin.pagination)

    def first_steps(self, index: int, times: RunTimes) -> list[Step]:
        steps = self._pager.first_steps(index, times)
        return [replace(step, request=self._for_depth(step.request, 0)) for step in steps]

    def read(self, step: Step, page: Page) -> ListingPage:
        """Raises ParseError."""
        level = self._levels[step.depth] if step.depth < len(self._levels) else None
        is_json = level.is_json if level else self._json_boxes or self._format == "json"
        if is_json and (step.number or self._is_search) and not page.body.strip():
            return ListingPage()  # past its last item, an API may answer 204
        document = parse_document(
            page,
            self._options.encoding,
            ("json" if is_json else None) if level else self._format,
            self._options.max_bytes if level else self._max_bytes,
        )
        scope, links = Scope.of(document), Links(document)
        if level:
            boxes = level.boxes(scope, links, is_first_page=step.number == 0)
            branches = tuple(self._followed(step, page, boxes, links))
            found = ListingPage(branches=branches[_PICKED[self._picks[step.depth]]])
        else:
            boxes = self._boxes(step, scope, links)
            found = self._listed(step, page, boxes, scope, links)
            if step.is_promised and not found.entries:
                self._check_emptiness(scope)
        pieces = None if level else self._pieces
        finder = level.json_boxes if level else self._json_boxes
        if finder and not (boxes or self._is_feed):
            parts = pieces.with_items(scope, step) if pieces else [scope]
            names = (name for part in parts for name in finder.filtered_out(part))
            found = replace(found, filtered_out=tuple(names))
        paging = pieces.for_paging(scope) if pieces else scope
        following = self._pager.after(step, page, paging, links)
        if following:
            following = replace(following, request=self._for_depth(following.request, step.depth))
        found = replace(
            found, next=following, bad_links=tuple(links.bad), unlinked=tuple(links.unlinked)
        )
        return found if self._is_feed else self._with_signs_of_end(found, step, boxes, scope, links)

    def _with_signs_of_end(
        self, found: ListingPage, step: Step, boxes: list[Box], scope: Scope, links: Links
    ) -> ListingPage:
        """Add what the page says about whether its listing goes on."""
        is_listing = step.depth == len(self._levels)
        pieces = self._pieces if is_listing else None
        counted = pieces.for_total(scope) if pieces else scope
        total = self._totals.read(counted) if is_listing else None
        scope = pieces.for_paging(scope) if pieces else scope
        pages_by_path = bool(pieces and pieces.pages_by_path)
        control = None
        if (found.entries or found.branches) and not pages_by_path:
            scopes = (box.scope for box in boxes if box.scope.is_box)
            items = [e.node for e in scopes if e.node is not None and e.document is scope.document]
            control = self._pager.unfollowed_control(step, found.next, scope, items, links)
        needs_guess = step.number == 0 and found.next and total is None
        return replace(
            found,
            control=control,
            next_mark=self._pager.next_mark(scope),
            total=total,
            guess=guess_total(scope) if needs_guess else None,
            is_json=scope.node is None or pages_by_path,
        )

    def box_scopes(self, step: Step, page: Page) -> list[Scope]:
        """Parse a listing page again, and return its boxes in the order of `BoxPosition.index`."""
        options = self._options
        document = parse_document(page, options.encoding, self._format, self._max_bytes)
        return [box.scope for box in self._boxes(step, Scope.of(document), Links(document))]

    def _check_emptiness(self, scope: Scope) -> None:
        """Raise ParseError if a linked page that has no items is in fact an error page."""
        if error := reported_error(scope.data):
            raise ParseError(f"the reply holds an error in place of items: {error}")
        if not (self._is_feed or self._json_boxes or self._markup_boxes or scope.document.is_rows):
            raise NoFieldsError

    def _for_depth(self, request: Request, depth: int) -> Request:
        """An index page may be HTML, even above listings that are not."""
        if depth < len(self._levels):
            return replace(request, purpose="listing" if self._levels[depth].is_html else "file")
        return replace(request, purpose=self._purpose, file_rule=self._file_rule)

    def _followed(self, step: Step, page: Page, boxes: list[Box], links: Links) -> Iterator[Step]:
        level, depth = self._levels[step.depth], step.depth + 1
        above, given = Merged(step.meta, step.unconverted), self._pager.inputs_of(step).values
        restart = step.restart or (step if level.may_expire else None)
        for box in boxes:
            meta = read_box(level.fields, box, above)[0]
            try:
                inputs = level.inputs(box, meta.values, given, links)
                request = self._pager.request(inputs, depth)
            except TemplateError as error:
                if not box.scope.is_box:
                    is_error = reported_error(box.scope.data)
                    message = f"follow[{step.depth}] leads nowhere: {error}"
                    raise (ParseError if is_error else NoListingError)(message) from None
                if box.scope.node is None:  # In HTML, it is an element such as "Choose a city".
                    links.unlinked.append(as_text(storable(box.scope.data)))
                continue
            if request.method == "POST":
                request = replace(request, referrer=page.url)
            yield replace(self._branch(step, page, request, meta), inputs=inputs, restart=restart)

    def _branch(self, step: Step, page: Page, request: Request, meta: Merged) -> Step:
        depth = step.depth + 1
        request = led_from(step, page, self._for_depth(request, depth))
        return Step(
            step.origin,
            request,
            depth=depth,
            meta=meta.values,
            is_promised=True,
            unconverted=meta.unconverted,
            combination=step.combination,
        )

    def _listed(
        self, step: Step, page: Page, boxes: list[Box], scope: Scope, links: Links
    ) -> ListingPage:
        entries = (
            self._entries.make(
                box,
                BoxPosition(step, page, index),
                is_whole=not (self._has_details and box.link and box.scope.is_box),
            )
            for index, box in enumerate(boxes)
        )
        children = child_sitemaps(scope, links) if self._is_feed else []
        if children and step.depth - len(self._levels) >= MAX_SITEMAP_DEPTH:
            raise ParseError(f"sitemap indexes are nested more than {MAX_SITEMAP_DEPTH} deep")
        meta = Merged(step.meta, step.unconverted)
        return ListingPage(
            entries=tuple(entry for entry in entries if entry),
            branches=tuple(self._branch(step, page, Request(url), meta) for url in children),
        )

    def _boxes(self, step: Step, scope: Scope, links: Links) -> list[Box]:
        if self._is_feed:
            return [box for box in feed_boxes(scope, links) if self._is_wanted(box.link)]
        pieces = self._pieces.with_items(scope, step) if self._pieces else [scope]
        return [box for piece in pieces for box in self._boxes_in(step, piece, links)]

    def _boxes_in(self, step: Step, scope: Scope, links: Links) -> list[Box]:
        if self._json_boxes:
            return self._json_boxes.find(scope, links, is_first_page=step.number == 0)
        if self._markup_boxes:
            if scope.node is None:
                raise ParseError("JSON came where HTML was expected; for an API set `items_path`")
            return self._markup_boxes.find(scope, links)
        is_link = self._url_is_link and step.request.method == "GET" and not step.request.clicks
        if scope.document.is_rows:
            return JsonBoxes(Listing()).find(scope, links, is_first_page=True)
        return [Box(scope, step.request.url if is_link else None)]

    def _is_wanted(self, link: str | None) -> bool:
        if link is None:
            return not (self._has_details or self._match)
        return self._match is None or bool(
            self._match.search(link) or self._match.search(unquote(link))
        )


def read_box(fields: FieldSet, box: Box, earlier: Merged) -> tuple[Merged, bool]:
    """Return `earlier` merged with the box's values, and whether any field matched."""
    if fields.is_empty:
        return earlier, False
    reading, has_match = fields.read(box.scope)
    for other in box.other_links:
        if all(map(is_filled, reading.values.values())):
            break
        more = fields.read(other)[0].values
        values = {n: v if is_filled(v) else more[n] for n, v in reading.values.items()}
        reading = replace(reading, values=values)
    merged = fields.merge(earlier.values, reading)
    unconverted = earlier.unconverted + merged.unconverted
    provenance = {**earlier.provenance, **merged.provenance}
    return Merged(merged.values, unconverted, provenance=provenance), has_match


class EntryMaker:
    def __init__(self, source: Source, listing_fields: FieldSet, page_fields: FieldSet) -> None:
        self._listing_fields = listing_fields
        self._page_fields = page_fields
        # A token that only a request uses may be new in every run, and says nothing of the item.
        needed = {name for stage in page_fields.stages for name in stage.needs}
        tokens = {name for name in source.request_names - needed if name.startswith("_")}
        self._volatile = source.volatile_names | tokens
        self._keeps_page = bool(source.transform)
        # What a further page or a transform makes of a box may depend on its temporary fields.
        self._signals_temporary = bool(source.pages or source.transform)
        self._has_box_fields = bool(source.listing and source.listing.fields)

    def make(self, box: Box, position: BoxPosition, is_whole: bool) -> Entry | None:
        """Return the box's entry, or None if it has no link and no field, like a header row."""
        step, page = position.step, position.page
        merged, has_match = read_box(self._listing_fields, box, Merged(step.meta, step.unconverted))
        if is_whole:
            merged, has_more = read_box(self._page_fields, box, merged)
            has_match = has_match or has_more or self._is_empty_record(box, position)
        if not has_match and not (box.link and box.scope.is_box):
            return None
        return Entry(
            link=box.link,
            page_url=page.url,
            values=merged.values,
            is_whole=is_whole,
            text=box.text,
            signal=self._signal(box, merged.values, is_whole),
            is_public=page.is_public or step.request.from_public,
            unconverted=merged.unconverted,
            provenance=merged.provenance,
            position=position if has_match or merged.provenance or self._keeps_page else None,
        )

    def _is_empty_record(self, box: Box, position: BoxPosition) -> bool:
        """Return whether a whole page is a record of empty lists. `{n}` ends at such a page."""
        step = position.step
        is_page = not box.scope.is_box and (step.is_promised or not step.number)
        may_be_empty = self._page_fields.only_lists and self._page_fields.has_nested_list
        return is_page and may_be_empty and not is_refusal(position.page, box.scope)

    def _signal(self, box: Box, values: Values, is_whole: bool) -> str:
        steady = steady_values(values, self._volatile)
        if is_whole and not self._signals_temporary:
            steady = {name: value for name, value in steady.items() if not name.startswith("_")}
        has_fields = self._has_box_fields or (is_whole and self._page_fields.reads_page)
        said = "" if has_fields else box.summary()  # `meta` alone never changes with an item
        return blake2b(_as_json([steady, said]).encode(), digest_size=8).hexdigest()
