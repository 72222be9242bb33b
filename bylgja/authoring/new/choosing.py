"""Chooses among a page's lists. The listing is the one whose items change on the next page."""

from dataclasses import dataclass, replace

from bylgja.authoring.analysis.listings import find_boxes, links_of
from bylgja.authoring.new.featured import with_featured
from bylgja.authoring.new.listing import ListSelectors, layout_of
from bylgja.authoring.new.paging import NextPage, next_pages
from bylgja.authoring.new.plans import SitePages
from bylgja.authoring.new.ranking import RICH_BOX, ItemList, PageLists, url_shape
from bylgja.config.source import Listing
from bylgja.extract.document import Scope
from bylgja.model.urls import canonical

LISTS_TRIED = 4
# What a list's score is multiplied by if the second page shows other items in it, or the same.
_IF_IT_CHANGES = 4
_IF_IT_STAYS = 0.3
_WEAKEST_COMPARED = 0.05  # as a share of the best list's score


@dataclass(frozen=True, slots=True)
class ListOption:
    items: ItemList
    layout: ListSelectors
    changes: bool = False  # the second page shows other items in it


class ListChooser:
    """`second` is the way to the second page and that page, once `options` has found them."""

    def __init__(self, site: SitePages, lists: PageLists, has_examples: bool) -> None:
        self._site, self._lists, self._scope = site, lists, lists.scope
        self._has_examples = has_examples
        self.second: tuple[NextPage, Scope] | None = None

    def options(self, is_forced: bool) -> list[ListOption]:
        """Return the lists that may be the listing, best first, as judged by two pages.

        With `is_forced`, a menu may be the listing too.
        """
        scope = self._scope
        ranked = [e for e in self._lists.ranked if not e.is_menu or e.examples or is_forced]
        first = [ListOption(e, layout) for e in ranked if (layout := layout_of(e, scope))]
        if not first:
            return []
        strong = [e for e in first if e.items.score > _WEAKEST_COMPARED * first[0].items.score]
        boxes = set(first[0].items.boxes if first[0].items.mass >= RICH_BOX / 2 else ())
        for way in () if "{n}" in self._site.url else next_pages(scope, boxes):
            if way.request.url in first[0].items.urls:
                continue
            second = self._site.listing(way.request)
            if second and any(self.shows_new_items(each.layout.listing, second) for each in strong):
                self.second = way, second
                first = sorted(map(self._rescored, first), key=lambda each: -each.items.score)
                break
            if second and not self._has_examples and (joined := self._with_later(first[0], second)):
                self.second = way, second
                return [joined, *first[1:]]
        second = self.second[1] if self.second else None
        options = []
        for place, option in enumerate(first):
            if place < (LISTS_TRIED if self._has_examples else 2):
                items = with_featured(self._lists, option.items, second)
                layout = layout_of(items, scope, second, with_boxes=True) or option.layout
                if second and layout.links and layout.boxes and not self._has_examples:
                    is_as_good = items_on(layout.boxes, second) == items_on(layout.links, second)
                    layout = layout if is_as_good else ListSelectors(layout.links, None)
                option = replace(option, items=items, layout=layout)
            options.append(option)
        return options

    def _with_later(self, option: ListOption, second: Scope) -> ListOption | None:
        """Join the selector of a second page that is laid out unlike the first, as archives are."""
        if (
            not option.items.is_paged
            or self.shows_new_items(option.layout.listing, second) is not None
        ):
            return None
        items = with_featured(self._lists, option.items)
        later = next(iter(PageLists(second).ranked), None)
        if not (
            later and later.is_paged and later.weight == 1 and later.urls.isdisjoint(items.urls)
        ):
            return None
        layouts = layout_of(items, self._scope), layout_of(later, second)
        found = [each.links.link_selector or "" for each in layouts if each and each.links]
        is_alike = set(map(url_shape, later.urls)) & set(map(url_shape, items.urls))
        if len(found) < 2 or not is_alike:
            return None
        listing = Listing(link_selector=", ".join(found))
        is_clean = set(links_of(find_boxes(listing, self._scope))) == items.urls
        return ListOption(items, ListSelectors(listing, None), changes=True) if is_clean else None

    def shows_new_items(self, listing: Listing, second: Scope) -> bool | None:
        """Return whether the second page shows new items in the list, or None if it lacks it."""
        found = items_on(listing, second)
        fresh = found - items_on(listing, self._scope)
        return 2 * len(fresh) > len(found) or len(fresh) >= 5 if found else None

    def _rescored(self, option: ListOption) -> ListOption:
        assert self.second
        second = self.second[1]
        layout = layout_of(option.items, self._scope, second) or option.layout
        is_new = self.shows_new_items(layout.listing, second)
        factor = 1 if is_new is None else _IF_IT_CHANGES if is_new else _IF_IT_STAYS
        return ListOption(
            replace(option.items, score=option.items.score * factor), layout, bool(is_new)
        )


def items_on(listing: Listing, scope: Scope | None) -> set[str]:
    if scope is None or scope.element is None:
        return set()
    return {
        canonical(box.link) if box.link else box.summary() for box in find_boxes(listing, scope)
    }
