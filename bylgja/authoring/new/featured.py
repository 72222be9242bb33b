"""Finds the items that are marked up unlike the rest of a list, as a featured or pinned one is."""

from dataclasses import replace
from itertools import islice, takewhile

from bylgja.authoring.analysis.elements import classes, name_words, self_and_ancestors
from bylgja.authoring.analysis.listings import common_ancestor, page_links
from bylgja.authoring.analysis.paging import without_navigation
from bylgja.authoring.analysis.values import texts
from bylgja.authoring.new.ranking import (
    ItemList,
    PageLists,
    is_heading,
    may_be_item,
    styling_of,
    url_shape,
)
from bylgja.extract.document import Scope
from bylgja.extract.html.tree import Element
from bylgja.extract.wordset import word_set

_PINNED_WORDS = word_set(
    "featured feature pinned sticky stickie announce announcement lead hero highlight spotlight "
    "promoted"
)


def with_featured(lists: PageLists, main: ItemList, second: Scope | None = None) -> ItemList:
    """Add the items that are marked up differently, such as a featured or a pinned one.

    `second` is the listing's next page.
    """
    if not main.has_links:
        return main
    known, parts = main.urls, list(main.parts)
    neighbours = _Neighbours(lists, main, second)
    for group in sorted(lists.roles, key=lambda g: not is_heading(next(iter(g)))):
        fresh = set(group.values()) - known
        added = {
            link: url
            for link, url in group.items()
            if url in fresh and may_be_item(url) and neighbours.belongs(link, len(fresh))
        }
        added = added and without_navigation(added, lists.scope, may_be_empty=True)
        if 2 * len(set(added.values())) > len(fresh):
            parts.append(added)
            known |= set(added.values())
    return replace(main, parts=tuple(parts))


def left_out(lists: PageLists, main: ItemList, found: set[str]) -> list[str]:
    """Return the links near the list that look like its items, and are not among `found`."""
    shapes, boxes = set(map(url_shape, main.urls)), set(main.boxes)
    near = list(islice(self_and_ancestors(common_ancestor(main.boxes)), 3))[-1]
    others = (
        url
        for link in near.iter("a")
        if (url := lists.links.get(link)) and url not in found and url_shape(url) in shapes
        if may_be_item(url) and (is_heading(link) or len(texts(lists.scope)[link]) >= 25)
        if lists.outline.weight(link) >= main.weight
        and not boxes.intersection(link.iterancestors())
    )
    return list(dict.fromkeys(others))


class _Neighbours:
    """Judges whether a link outside a list's boxes is one more of its items."""

    def __init__(self, lists: PageLists, main: ItemList, second: Scope | None) -> None:
        self._lists, self._main, self._outline = lists, main, lists.outline
        self._boxes = set(main.boxes)
        self._around = list(islice(self_and_ancestors(common_ancestor(main.boxes)), 4))
        self._shapes = set(map(url_shape, main.urls))
        # The first folder may be each item's own brand or section.
        self._skip = 1 if len({shape[0] for shape in self._shapes}) > 2 else 0
        self._shapes = {shape[self._skip :] for shape in self._shapes}
        self._styling = styling_of(next(iter(main.parts[0])))
        self._nesting = _nesting(next(iter(main.parts[0])))
        self._later = {(u, _nesting(e)) for e, u in page_links(second).items()} if second else set()

    def belongs(self, link: Element, group_size: int) -> bool:
        """`group_size` is the number of new links that have this one's role."""
        main, outline, url = self._main, self._outline, self._lists.links[link]
        path = list(takewhile(lambda each: each not in self._around, self_and_ancestors(link)))
        block = path[-1]
        if (holder := block.getparent()) is None or self._boxes.intersection(path):
            return False
        is_styled_alike = self._styling is not None and styling_of(link) == self._styling
        is_shaped_alike = url_shape(url)[self._skip :] in self._shapes
        is_pinned = any(name_words(each) & _PINNED_WORDS for each in path)
        is_headline = is_heading(link)
        if not (is_shaped_alike or is_styled_alike or (is_pinned and is_headline)):
            return False
        is_before = outline.extents[link].start <= outline.extents[main.boxes[0]].start
        is_lead = is_headline and is_before and holder in self._around[:3] and group_size <= 4
        if outline.weight(path[min(2, len(path) - 1)]) < main.weight and not (
            is_lead and group_size <= 2 and name_words(block) & _PINNED_WORDS
        ):
            return False
        is_title = is_headline or outline.size(link) >= 15
        if holder is self._around[0]:
            is_longest = all(outline.size(e) <= outline.size(link) for e in block.iter("a"))
            is_row = is_longest and outline.size(link) > 0 and block.tag == main.boxes[0].tag
            return is_styled_alike or is_row or (is_title and self._opens_its_block(link))
        if (url, _nesting(link)) in self._later:  # A block on every page is not in the list.
            return is_pinned and is_styled_alike
        if is_shaped_alike and block.tag == "td" and _nesting(link) == self._nesting:
            return True  # The list goes on in the next column.
        if is_styled_alike and is_shaped_alike:
            return is_before or bool(self._later) or holder in self._around[:2]
        has_more = outline.size(block) > outline.size(link) + 20 or outline.extents[block].images
        return (is_pinned and is_before and is_title) or bool(is_lead and has_more)

    def _opens_its_block(self, link: Element) -> bool:
        """Return whether no text precedes the link, as it does in a sentence."""
        parent, extents = link.getparent(), self._outline.extents
        return parent is None or extents[link].start - extents[parent].start < 15


def _nesting(link: Element) -> tuple[object, ...]:
    """Return the tag and the first class of the link and of the elements nearest around it."""
    return tuple((each.tag, *classes(each)[:1]) for each in islice(self_and_ancestors(link), 5))
