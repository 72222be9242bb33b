"""Plans a config for an HTML page: decides if it is one record or a listing, and which list."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

from bylgja.authoring.analysis.elements import children, classes, elements_in
from bylgja.authoring.analysis.listings import find_boxes, links_of
from bylgja.authoring.analysis.values import Sample
from bylgja.authoring.inputs import BLOCKED, PageError, find_obstacle
from bylgja.authoring.new.choosing import LISTS_TRIED, ListChooser, ListOption, items_on
from bylgja.authoring.new.data import DataPlanner
from bylgja.authoring.new.doubts import field_doubts, list_doubts, reads_menu, unpaged_doubts
from bylgja.authoring.new.evidence import declares_one_thing, is_login_page
from bylgja.authoring.new.failures import failure
from bylgja.authoring.new.featured import with_featured
from bylgja.authoring.new.listing import ConfigDraft, draft_listing, draft_pages, line_layouts
from bylgja.authoring.new.paging import paged_origins
from bylgja.authoring.new.plans import (
    LOGIN,
    NO_KEY,
    ConfigDoubt,
    Examples,
    Plan,
    SitePages,
    error_text,
)
from bylgja.authoring.new.ranking import RICH_BOX, PageLists
from bylgja.config.source import Listing
from bylgja.extract.document import Scope
from bylgja.extract.html.tree import Element
from bylgja.extract.listing.boxes import Box
from bylgja.extract.product import product_of
from bylgja.extract.product.values import LEAST_CONFIDENCE
from bylgja.model.errors import BylgjaError
from bylgja.model.fetching import Page, Request
from bylgja.model.records import Value
from bylgja.model.text import count_of

_SURELY_A_PRODUCT = 0.85
_PERHAPS_A_PRODUCT = 0.25
_BUY_BOX = 300  # the characters that a product shows between its heading and any list
_ONE_RECORD = (
    "No list of items was found, so this config gives one record. If the page is a list, set "
    "listing.item_selector by hand, and try it with `bylgja preview`."
)


class PagePlanner:
    """`kind` is `page` or `listing` if the user has said which it is."""

    def __init__(
        self, site: SitePages, page: Page, scope: Scope, examples: Examples, kind: str | None
    ) -> None:
        self._site, self._scope, self._examples, self._kind = site, scope, examples, kind
        self._wanted = [values[0] for values in examples.values()]
        self._data = DataPlanner(site, page, examples)
        self._confidence = product_of(scope.document).confidence
        self._is_product = self._confidence >= LEAST_CONFIDENCE
        self._lists = PageLists(scope, self._wanted)
        self._best = next((each for each in self._lists.ranked if not each.is_menu), None)
        best = self._best and with_featured(self._lists, self._best)
        self._has_list = bool(best and best.count >= 5 and best.mass >= RICH_BOX / 2)
        self._obstacle = None if self._is_product else find_obstacle(page, scope)
        self._chooser = ListChooser(site, self._lists, bool(examples))
        self._failed: list[ConfigDraft] = []

    def plan(self) -> Plan:
        """Raises BylgjaError with advice."""
        asked = self._site.source.origins[0].url
        best = self._best
        has_items = best and (best.count >= 10 or best.is_paged or best.mass >= RICH_BOX)
        has_content = bool(has_items) or self._has_list or self._shows_example() or self._is_prose()
        if not self._is_product and is_login_page(self._scope, asked, has_content):
            raise BylgjaError(str(PageError(self._site.url, LOGIN)))
        if plan := next(self._plans(), None):
            return plan
        if self._kind == "page" and not (self._examples or self._obstacle):
            raise BylgjaError(
                "The page has no heading or data to read. Name a value with --example FIELD=VALUE."
            )
        raise failure(self._site, self._examples, self._failed, self._obstacle)

    def _plans(self) -> Iterator[Plan]:
        if self._kind == "page":
            yield from self._as_page()
            return
        is_one = self._kind is None and self._is_one_record()
        if is_one:
            yield from self._as_page(self._page_doubt())
        is_empty = self._obstacle is not None and not self._has_list
        has_state = any(e.get("id") == "__NEXT_DATA__" for e in elements_in(self._scope, "script"))
        if self._obstacle != BLOCKED and (is_empty or (has_state and not self._has_list)):
            yield from self._from_scripts()
        if is_empty and not self._examples:
            return  # its few links are not the listing
        yield from self._as_listing()
        if self._examples or self._best is None:
            yield from self._from_scripts()
        if not is_one and self._kind is None and (self._examples or self._best is None):
            yield from (replace(each, notes=(_ONE_RECORD,)) for each in self._as_page(least=2))

    def _shows_example(self) -> bool:
        return bool(self._best and self._best.examples)

    def _is_one_record(self) -> bool:
        best, outline = self._best, self._lists.outline
        is_listing = best and self._has_list and best.is_paged and best.weight == 1
        if best and self._confidence >= _SURELY_A_PRODUCT:
            # A category may declare itself a product. Its items then follow its heading at once.
            heading = 0 if outline.heading is None else outline.extents[outline.heading].end
            is_first = 0 <= outline.extents[best.boxes[0]].start - heading < _BUY_BOX
            return not (is_listing and is_first and self._lists.has_page_numbers)
        if self._is_product:
            return not is_listing
        if is_listing or self._shows_example() or not declares_one_thing(self._scope):
            return False
        return best is None or best.weight < 1 or not self._has_list or self._is_prose()

    def _is_prose(self) -> bool:
        """Return whether the paragraphs outside the best list far outweigh that list."""
        outline, boxes = self._lists.outline, set(self._best.boxes if self._best else ())
        outside = (e for e in elements_in(self._scope, "p") if boxes.isdisjoint(e.iterancestors()))
        prose = sum(size for each in outside if (size := outline.size(each)) > 100)
        return prose > max(500, 2 * sum(map(outline.size, boxes)))

    def _page_doubt(self) -> ConfigDoubt | None:
        best = self._best
        if self._confidence >= _SURELY_A_PRODUCT or not (best and self._has_list):
            return None
        return ConfigDoubt(
            "kind",
            f"The page was taken for one record, but it also lists {count_of(best.count, 'item')}. "
            "If they are meant, add --listing.",
        )

    def _as_page(self, doubt: ConfigDoubt | None = None, least: int = 1) -> Iterator[Plan]:
        samples = [Sample(Box(self._scope))]
        draft = draft_pages(samples, self._examples)
        if not draft.is_whole or (not self._examples and len(draft.fields) < least):
            self._failed.append(draft)
            return
        doubts = (*filter(None, [doubt]), *field_doubts(draft.fields, samples))
        note = "This config reads this one page. To read the items that it lists, add --listing."
        notes = () if self._kind else (note,)
        yield Plan({"sources": [self._site.origin()], **draft.document()}, doubts, notes)

    def _from_scripts(self) -> Iterator[Plan]:
        if plan := self._data.from_scripts(self._scope):
            yield plan

    def _as_listing(self) -> Iterator[Plan]:
        """Yield the plans that work. One that reads an example from a menu comes last."""
        options = self._chooser.options(is_forced=self._kind == "listing")
        suspect = []
        lines = ((None, each) for each in line_layouts(self._scope, self._wanted))
        for option, layout in chain(((e, e.layout) for e in options[:LISTS_TRIED]), lines):
            if option and (plan := self._as_table(option, options)):
                yield plan
            draft = draft_listing(layout, self._scope, self._examples, self._site.detail)
            if not draft.is_whole:
                self._failed.append(draft)
                if any(each.message == LOGIN for each in self._site.errors):
                    break
            elif self._examples and any(reads_menu(each, draft.pages) for each in draft.fields):
                suspect.append((draft, option))
            else:
                yield self._listing_plan(draft, option, options)
        yield from (self._listing_plan(draft, option, options) for draft, option in suspect)

    def _as_table(self, option: ListOption, options: list[ListOption]) -> Plan | None:
        """Read a table with headings and no item links by those headings."""
        row = option.items.boxes[0]
        table = next(row.iterancestors("table"), None) if row.tag == "tr" else None
        if option.items.has_links or table is None or not _has_headings(table):
            return None
        if self._examples and any(map(classes, children(row))):
            return None  # A class names the cell as well, and may lead to a part of it.
        if (plan := self._data.from_table(self._scope, table)) is None:
            return None
        origins, doubts = self._sources_and_doubts(option.layout.listing, option, options)
        return Plan({"sources": origins, **plan.document}, (*doubts, *plan.doubts))

    def _listing_plan(
        self, draft: ConfigDraft, option: ListOption | None, options: list[ListOption]
    ) -> Plan:
        assert draft.listing
        origins, doubts = self._sources_and_doubts(draft.listing, option, options)
        doubts += field_doubts(draft.listing.fields, draft.boxes)
        doubts += field_doubts(draft.fields, draft.pages)
        if errors := self._site.errors:
            reason = f"Some of the items' pages could not be used, such as {error_text(errors[0])}"
            doubts.append(ConfigDoubt("items", reason))
        if draft.is_scattered:
            reason = "The examples were not all found on one item, so some may match by chance."
            doubts.append(ConfigDoubt("items", reason))
        if not (draft.key or draft.listing.link_selector):
            doubts.append(NO_KEY)
        return Plan({"sources": origins, **draft.document()}, tuple(doubts))

    def _sources_and_doubts(
        self, listing: Listing, option: ListOption | None, options: list[ListOption]
    ) -> tuple[list[Value], list[ConfigDoubt]]:
        """Return the config's `sources`, and the doubts about the items and the paging."""
        scope, second, doubts = self._scope, self._chooser.second, []
        boxes = find_boxes(listing, scope)
        if self._kind is None and self._confidence >= _PERHAPS_A_PRODUCT:
            reason = "The page was taken for a listing, but it may be one product's own."
            doubts.append(ConfigDoubt("kind", f"{reason} If it is, add --page."))
        if option:
            rivals = [each.items for each in options if each is not option]
            items = replace(option.items, is_paged=option.items.is_paged or option.changes)
            doubts += list_doubts(self._lists, items, rivals, boxes, second[1] if second else None)
        origins = None
        if second and self._chooser.shows_new_items(listing, second[1]):

            def has_items(url: str) -> bool:
                return bool(items_on(listing, self._site.listing(Request(url, "listing"))))

            origins = paged_origins(self._site, scope, *second, has_items)
        if origins is None and "{n}" not in self._site.url:
            doubts += unpaged_doubts(scope, len(boxes), set(links_of(boxes)))
        return origins or [self._site.origin()], doubts


def _has_headings(table: Element) -> bool:
    rows = islice(table.iter("tr"), 3)
    return table.find("thead") is not None or any(
        len(row) > 1 and all(e.tag == "th" for e in children(row)[1:]) for row in rows
    )
