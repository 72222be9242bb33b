"""The ways in which a page may be a listing, likeliest first."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import log

from bylgja.authoring import lists
from bylgja.authoring.lists import Members
from bylgja.authoring.matches import texts
from bylgja.authoring.new.guesses import loosely
from bylgja.authoring.paging import without_navigation
from bylgja.authoring.survey import children, folder_of, is_frame
from bylgja.config.source import Listing
from bylgja.extract.document import Scope
from bylgja.extract.html.tree import Element
from bylgja.model.urls import domain_of

_LISTS_TRIED = 3
_LINES = ("li", "p", "div")
_LONGEST_LINE = 500


@dataclass(frozen=True, slots=True)
class Layout:
    links: Listing | None  # finds just the links
    boxes: Listing | None  # finds each item's box, and its link if it has one


def layouts(scope: Scope, examples: Sequence[str]) -> Iterator[Layout]:
    """Lists that show more of the examples come first, then those with more to say."""
    wanted = [loosely(example) for example in examples]
    ranked = [(_merit(g, scope, wanted, True), g, True) for g in _link_lists(scope)]
    ranked += [(_merit(g, scope, wanted, False), g, False) for g in _plain_lists(scope, wanted)]
    ranked.sort(key=lambda each: each[0], reverse=True)
    tried: set[frozenset[str]] = set()
    for (held, _), members, has_links in ranked:
        if not held and is_frame(next(iter(members))):
            continue  # a menu is the listing only if an example says so
        identity = frozenset(members.values())
        if identity in tried or len(tried) >= _LISTS_TRIED + (not has_links):
            continue
        tried.add(identity)
        if has_links:
            links = lists.link_listing(members, scope, Listing())
            layout = Layout(links, lists.box_listing(members, scope, Listing()))
        else:
            css = lists.item_selector(list(members), scope)
            layout = Layout(None, Listing(item_selector=css) if css else None)
        if layout.links or layout.boxes:
            yield layout
    yield from _line_layouts(scope, wanted)


def _line_layouts(scope: Scope, wanted: list[str]) -> Iterator[Layout]:
    """Lines of text, as in `<li>Lamp, $12</li>`, are a list only if one has all the examples."""
    shown = texts(scope)
    lines = {
        e: text for e, text in shown.items() if e.tag in _LINES and 0 < len(text) < _LONGEST_LINE
    }
    groups = [
        group
        for group in lists.by_role(lines)
        if len(group) > 2 and any(_says_all(text, wanted) for text in group.values())
    ]
    for group in groups[:_LISTS_TRIED]:
        if css := lists.item_selector(list(group), scope):
            yield Layout(None, Listing(item_selector=css))


def _says_all(text: str, wanted: list[str]) -> bool:
    return bool(wanted) and all(example in loosely(text) for example in wanted)


def _link_lists(scope: Scope) -> list[Members]:
    site = domain_of(scope.document.url)
    links = {e: url for e, url in lists.page_links(scope).items() if domain_of(url) == site}
    roles = (_without_menu(without_navigation(group, scope)) for group in lists.by_role(links))
    groups = [group for group in roles if len(set(group.values())) > 1]

    def is_pager(group: Members) -> bool:
        numbers = sum(len(text := texts(scope)[each]) < 4 and text.isdecimal() for each in group)
        boxes = lists.boxes_of(group).items()
        is_bare = all(texts(scope)[link] == texts(scope)[box] for link, box in boxes)
        return is_bare and 2 * numbers >= len(group)

    return [group for group in groups if not is_pager(group)]


def _without_menu(links: Members) -> Members:
    """Without the likes of `/about`, where most of the links lead into one folder."""
    folders = {link: folder_of(url) for link, url in links.items()}
    [(usual, count)] = Counter(folders.values()).most_common(1)
    if count < 3 or 2 * count <= len(links):
        return links
    # The top folder has no slashes but those of its scheme.
    return {e: url for e, url in links.items() if folders[e] == usual or folders[e].count("/") > 2}


def _plain_lists(scope: Scope, wanted: list[str]) -> list[Members]:
    """Repeated boxes that have several parts each, such as a table's rows."""
    shown = texts(scope)
    parted = {
        element: str(number)
        for number, (element, text) in enumerate(shown.items())
        if text and _has_parts(element, shown)
    }
    groups = [group for group in lists.by_role(parted) if len(group) > 1]
    if wanted:
        return [group for group in groups if _held(list(group), scope, wanted)]
    return [group for group in groups if len(group) > 2]


def _has_parts(element: Element, shown: dict[Element, str]) -> bool:
    parts = [child for child in children(element) if shown[child] and child.tag != "th"]
    return len(parts) > 1 and element.tag not in ("p", "a", "ul", "ol", "tbody", "table", "pre")


def _merit(group: Members, scope: Scope, wanted: list[str], has_links: bool) -> tuple[int, float]:
    shown = texts(scope)
    boxes = list(dict.fromkeys(lists.boxes_of(group).values() if has_links else group))
    count = len(set(group.values()))
    characters = sum(min(len(shown[box]), 200) for box in boxes) / len(boxes)
    size = count * log(2 + characters) * (count / len(boxes)) ** 0.5
    if has_links:
        size *= 2 if any(shown[link] for link in group) else 1.9
        # Links into the middle of pages are a table of contents.
        size /= (
            4 if all("#" in link.get("href", "") for link in group) and count < len(group) else 1
        )
    size /= 50 if is_frame(next(iter(group))) else 1
    if has_links and any(loosely(shown[link]) in wanted for link in group):
        size *= 3
    return _held(boxes, scope, wanted), size


def _held(boxes: list[Element], scope: Scope, wanted: list[str]) -> int:
    """How many of the examples are the whole text of something in the boxes."""
    if not wanted:
        return 0
    shown = texts(scope)
    said = {
        loosely(shown[each]) for box in boxes for each in box.iter("*") if len(shown[each]) < 2000
    }
    return sum(example in said for example in wanted if not example.isdecimal())
