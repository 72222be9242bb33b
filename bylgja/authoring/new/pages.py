"""Plans a config for an HTML page: decides if it is one record or a listing, and which list."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import chain, islice

from bylgja.authoring.analysis.candidates import Sample, texts
from bylgja.authoring.analysis.elements import children, classes, elements_in
from bylgja.authoring.analysis.listings import find_boxes, links_of
from bylgja.authoring.inputs import BLOCKED, PageError, find_obstacle
from bylgja.authoring.new.data import DataPlanner
from bylgja.authoring.new.doubts import field_doubts, list_doubts, reads_menu, unpaged_doubts
from bylgja.authoring.new.evidence import declares_one_thing, is_login_page
from bylgja.authoring.new.listing import (
    FIRST_ITEMS,
    ConfigDraft,
    Layout,
    draft_listing,
    draft_pages,
    layout_of,
    line_layouts,
)
from bylgja.authoring.new.paging import Turn, paged_origins, turns
from bylgja.authoring.new.plans import (
    LOGIN,
    Doubt,
    Examples,
    Plan,
    SitePages,
    error_text,
    field_keys,
    without_blanks,
)
from bylgja.authoring.new.ranking import RICH_BOX, ItemList, PageLists
from bylgja.config.source import Listing
from bylgja.extract.document import Scope
from bylgja.extract.html.tree import Element
from bylgja.extract.listing.boxes import Box
from bylgja.extract.product import product_of
from bylgja.extract.product.values import LEAST_CONFIDENCE
from bylgja.model.errors import BylgjaError
from bylgja.model.fetching import Page, Request
from bylgja.model.records import Value
from bylgja.model.text import count_of, shorten
from bylgja.model.urls import without_fragment

_LISTS_TRIED = 4
_SURELY_A_PRODUCT = 0.85
_PERHAPS_A_PRODUCT = 0.25
# What a list's score is multiplied by if the second page shows other items in it, or the same.
_IF_IT_TURNS = 4
_IF_IT_STAYS = 0.3
_WEAKEST_TURNING = 0.05  # as a share of the best list's score
_ONE_RECORD = (
    "No list of items was found, so this config gives one record. If the page is a list, set "
    "listing.item_selector by hand, and try it with `bylgja preview`."
)


@dataclass(frozen=True, slots=True)
class _Option:
    items: ItemList
    layout: Layout
    turns: bool = False  # the second page shows other items in it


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
        best = self._best and self._lists.with_featured(self._best)
        self._has_list = bool(best and best.count >= 5 and best.mass >= RICH_BOX / 2)
        self._obstacle = None if self._is_product else find_obstacle(page, scope)
        self._turn: tuple[Turn, Scope] | None = None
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
        best = self._best
        if self._is_product:
            is_listed = best and best.is_paged and best.weight == 1 and best.has_links
            return self._confidence >= _SURELY_A_PRODUCT or not (is_listed and self._has_list)
        if not declares_one_thing(self._scope) or self._shows_example():
            return False
        return best is None or (
            (not self._has_list or best.weight < 1 or self._is_prose())
            and not (best.is_paged and self._has_list and best.weight == 1)
        )

    def _is_prose(self) -> bool:
        """Return whether the paragraphs outside the best list far outweigh that list."""
        outline, boxes = self._lists.outline, set(self._best.boxes if self._best else ())
        outside = (e for e in elements_in(self._scope, "p") if boxes.isdisjoint(e.iterancestors()))
        prose = sum(size for each in outside if (size := outline.size(each)) > 100)
        return prose > max(500, 2 * sum(map(outline.size, boxes)))

    def _page_doubt(self) -> Doubt | None:
        best = self._best
        if self._confidence >= _SURELY_A_PRODUCT or not (best and self._has_list):
            return None
        return Doubt(
            "kind",
            f"The page was taken for one record, but it also lists {count_of(best.count, 'item')}. "
            "If they are meant, add --listing.",
        )

    def _as_page(self, doubt: Doubt | None = None, least: int = 1) -> Iterator[Plan]:
        samples = [Sample(Box(self._scope))]
        draft = draft_pages(samples, self._examples)
        if not draft.is_whole or (not self._examples and len(draft.fields) < least):
            self._failed.append(draft)
            return
        doubts = (*filter(None, [doubt]), *field_doubts(draft.fields, samples))
        note = "This config reads this one page. To read the items that it lists, add --listing."
        notes = () if self._kind else (note,)
        yield Plan(_document([self._site.origin()], draft), doubts, notes)

    def _from_scripts(self) -> Iterator[Plan]:
        if plan := self._data.from_scripts(self._scope):
            yield plan

    def _as_listing(self) -> Iterator[Plan]:
        """Yield the plans that work. One that reads an example from a menu comes last."""
        options = self._options()
        suspect = []
        lines = ((None, each) for each in line_layouts(self._scope, self._wanted))
        for option, layout in chain(((e, e.layout) for e in options[:_LISTS_TRIED]), lines):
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

    def _options(self) -> list[_Option]:
        """Return the lists that may be the listing, best first, as judged by two pages."""
        scope, is_forced = self._scope, self._kind == "listing"
        ranked = [e for e in self._lists.ranked if not e.is_menu or e.examples or is_forced]
        first = [_Option(e, layout) for e in ranked if (layout := layout_of(e, scope))]
        if not first:
            return []
        strong = [e for e in first if e.items.score > _WEAKEST_TURNING * first[0].items.score]
        boxes = set(first[0].items.boxes if first[0].items.mass >= RICH_BOX / 2 else ())
        for turn in () if "{n}" in self._site.url else turns(scope, boxes):
            if turn.request.url in first[0].items.urls:
                continue
            second = self._site.listing(turn.request)
            if second and any(self._newness(each.layout, second) for each in strong):
                self._turn = turn, second
                first = sorted(map(self._rescored, first), key=lambda each: -each.items.score)
                break
        second = self._turn[1] if self._turn else None
        options = []
        for place, option in enumerate(first):
            if place < (_LISTS_TRIED if self._examples else 2):
                items = self._lists.with_featured(option.items, second)
                layout = layout_of(items, scope, second, with_boxes=True) or option.layout
                option = replace(option, items=items, layout=layout)
            options.append(option)
        return options

    def _newness(self, layout: Layout, second: Scope) -> bool | None:
        """Return whether the second page shows new items in the list, or None if it lacks it."""
        found = _items(layout.listing, second)
        fresh = found - _items(layout.listing, self._scope)
        return 2 * len(fresh) > len(found) or len(fresh) >= 5 if found else None

    def _rescored(self, option: _Option) -> _Option:
        assert self._turn
        second = self._turn[1]
        layout = layout_of(option.items, self._scope, second) or option.layout
        is_new = self._newness(layout, second)
        factor = 1 if is_new is None else _IF_IT_TURNS if is_new else _IF_IT_STAYS
        return _Option(
            replace(option.items, score=option.items.score * factor), layout, bool(is_new)
        )

    def _as_table(self, option: _Option, options: list[_Option]) -> Plan | None:
        """Read a table with headings and no item links by those headings."""
        row = option.items.boxes[0]
        table = next(row.iterancestors("table"), None) if row.tag == "tr" else None
        if option.items.has_links or table is None or not _has_headings(table):
            return None
        if self._examples and any(map(classes, children(row))):
            return None  # A class names the cell as well, and may lead to a part of it.
        if (plan := self._data.from_table(self._scope, table)) is None:
            return None
        origins, doubts = self._around_items(option.layout.listing, option, options)
        return Plan({"sources": origins, **plan.document}, (*doubts, *plan.doubts))

    def _listing_plan(
        self, draft: ConfigDraft, option: _Option | None, options: list[_Option]
    ) -> Plan:
        assert draft.listing
        origins, doubts = self._around_items(draft.listing, option, options)
        doubts += field_doubts(draft.listing.fields, draft.boxes)
        doubts += field_doubts(draft.fields, draft.pages)
        if errors := self._site.errors:
            reason = f"Some of the items' pages could not be used, such as {error_text(errors[0])}"
            doubts.append(Doubt("items", reason))
        if draft.is_scattered:
            reason = "The examples were not all found on one item, so some may match by chance."
            doubts.append(Doubt("items", reason))
        if not (draft.key or draft.listing.link_selector):
            reason = "No field identifies an item, so one that changes counts as a new record."
            doubts.append(Doubt("key", f"{reason} Set `key`."))
        return Plan(_document(origins, draft), tuple(doubts))

    def _around_items(
        self, listing: Listing, option: _Option | None, options: list[_Option]
    ) -> tuple[list[Value], list[Doubt]]:
        """Return the config's `sources`, and the doubts about the items and the paging."""
        scope, doubts = self._scope, []
        boxes = find_boxes(listing, scope)
        if self._kind is None and self._confidence >= _PERHAPS_A_PRODUCT:
            reason = "The page was taken for a listing, but it may be one product's own."
            doubts.append(Doubt("kind", f"{reason} If it is, add --page."))
        if option:
            rivals = [each.items for each in options if each is not option]
            items = replace(option.items, is_paged=option.items.is_paged or option.turns)
            doubts += list_doubts(self._lists, items, rivals, boxes, self._turn and self._turn[1])
        origins = None
        if self._turn and self._newness(Layout(listing, None), self._turn[1]):

            def has_items(url: str) -> bool:
                return bool(_items(listing, self._site.listing(Request(url, "listing"))))

            origins = paged_origins(self._site, scope, *self._turn, has_items)
        if origins is None and "{n}" not in self._site.url:
            doubts += unpaged_doubts(scope, len(boxes), set(links_of(boxes)))
        return origins or [self._site.origin()], doubts


def failure(
    site: SitePages, examples: Examples, drafts: list[ConfigDraft], obstacle: str | None = None
) -> BylgjaError:
    """Say why none of the drafts gave a config, and what to do."""
    if obstacle:
        return BylgjaError(error_text(PageError(site.url, obstacle)))
    reasons = ["No list of items with fields was found on the page."]
    advice = "Give a listing's URL, and name a value of its first item with --example FIELD=VALUE."
    if examples and drafts:
        nearest = min(drafts, key=lambda draft: len(draft.missing))
        reasons = [_not_found(name, examples[name][0], drafts) for name in nearest.missing]
        advice = (
            f"Copy each value whole, as the listing or one of its first {FIRST_ITEMS} items "
            "shows it. If a script adds it to the page, add --browser."
        )
        if not any(draft.listing for draft in drafts):
            reasons.append("Only this page was searched: it has no list of two or more items.")
    if site.errors:
        reasons.append(f"Some detail pages could not be used, such as {error_text(site.errors[0])}")
    return BylgjaError("\n".join((*reasons, advice)))


def _not_found(name: str, example: str, drafts: list[ConfigDraft]) -> str:
    samples = chain.from_iterable((*draft.boxes, *draft.pages) for draft in drafts)
    shown = {t for each in samples for t in texts(each.scope).values() if len(t) < 300}
    near = get_close_matches(example[:300], sorted(shown - {example}), n=1)
    hint = f" The nearest text is {shorten(near[0], 100)!r}." if near else ""
    return f"The example {name}={shorten(example, 100)!r} is not on the first items.{hint}"


def _has_headings(table: Element) -> bool:
    rows = islice(table.iter("tr"), 3)
    return any(len(row) > 1 and all(e.tag == "th" for e in children(row)[1:]) for row in rows)


def _document(origins: list[Value], draft: ConfigDraft) -> dict[str, Value]:
    document: dict[str, Value] = {"sources": origins}
    fields = draft.fields
    if listing := draft.listing:
        keys: dict[str, Value] = {"item_selector": listing.item_selector}
        if listing.link_selector:
            keys |= {"link_selector": listing.link_selector, "fields": field_keys(listing.fields)}
        else:
            fields = listing.fields
        document["listing"] = without_blanks(keys)
    return without_blanks({**document, "fields": field_keys(fields), "key": list(draft.key)})


def _items(listing: Listing, scope: Scope | None) -> set[str]:
    if scope is None or scope.element is None:
        return set()
    return {without_fragment(box.link or "") or box.summary() for box in find_boxes(listing, scope)}
