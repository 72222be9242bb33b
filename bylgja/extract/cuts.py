"""The tree of a page's opening, with or without its menu, where that is true to the whole page.

A parse error anywhere has the whole page renested. So an opening must have such an error itself,
or be so plain that renesting changes nothing.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from bylgja.extract.attributes import AttributeIndex
from bylgja.extract.errors import NeedsMenuError, NeedsWholePageError
from bylgja.extract.html import tree as htmltree
from bylgja.extract.html.tree import Element
from bylgja.extract.plainness import is_plain
from bylgja.extract.wordset import word_set

_END_MARK, _MENU_MARK = "end-of-opening", "skipped-menu"
_REACHES_BACK = re.compile(rb"<[bhBH](?i:ase|ody|tml)[\s/>]")
_MENU_START = re.compile(rb"<(header|nav)\b[^<>]*>")
_SMALLEST_MENU_BYTES = 1000
_MAY_HOLD_A_MENU = word_set("body div header html nav")  # and nothing inside can end them


class Cut(NamedTuple):
    most_bytes: int
    skips_menu: bool


class Menu(NamedTuple):
    """The tags and attribute values in a menu that was left out, and around it."""

    tags: frozenset[str]
    words: str


class Opening(NamedTuple):
    root: Element
    attributes: AttributeIndex
    unfinished: list[Element]  # the elements that have not ended
    menu: Menu | None


def parse_opening(utf8: bytes, cut: Cut) -> Opening:
    """Raises NeedsWholePageError or NeedsMenuError."""
    end = utf8.rfind(b"<", 0, cut.most_bytes)
    if end <= 0 or len(utf8) > htmltree.MAX_TAGS or _REACHES_BACK.search(utf8, end):
        raise NeedsWholePageError
    markup, menu = _without_menu(utf8[:end]) if cut.skips_menu else (utf8[:end], None)
    markup += f"<{_END_MARK}>".encode()
    root, errors = htmltree.parse_as_written(markup)
    if root is None or errors:
        root = htmltree.parse_renested(markup.decode())
    index, unfinished = AttributeIndex(root), _path_to(_END_MARK, root)
    if not unfinished or not (errors or is_plain(root, markup, unfinished, index)):
        raise NeedsWholePageError
    htmltree.imply_tbodies(root)
    # An implied `tbody` may gain more rows for as long as its table is open.
    unfinished += [rows for each in unfinished for rows in each.iterchildren("tbody")]
    return Opening(root, index, unfinished, menu and _with_surroundings(menu, root))


def _path_to(mark: str, root: Element) -> list[Element]:
    """From the mark up to the root. Empty if it fell inside a tag, a comment or a script."""
    element = next(root.iter(mark), None)
    return [] if element is None else [element, *element.iterancestors()]


def _without_menu(markup: bytes) -> tuple[bytes, Menu | None]:
    start = _MENU_START.search(markup)
    if start is None or (end := markup.find(b"</%b>" % start[1], start.end())) < 0:
        return markup, None
    inside = markup[start.end() : end]
    if len(inside) < _SMALLEST_MENU_BYTES or not (menu := _menu_of(inside)):
        return markup, None
    return markup[: start.end()] + f"<{_MENU_MARK}></{_MENU_MARK}>".encode() + markup[end:], menu


@lru_cache(maxsize=8)
def _menu_of(inside: bytes) -> Menu | None:
    """None unless it stands alone: plain, with all that it opens closed, and nothing else."""
    markup = b"<html><head></head><body><nav>%b<%b>" % (inside, _END_MARK.encode())
    root, errors = htmltree.parse_as_written(markup)
    if root is None or errors or _REACHES_BACK.search(inside):
        return None
    path = _path_to(_END_MARK, root)
    if path[1:2] != root.findall("body/nav") or not path:
        return None
    if not is_plain(root, markup, path, AttributeIndex(root)):
        return None
    htmltree.imply_tbodies(root)
    return _summed_up(list(path[1].iterdescendants("*")))


def _with_surroundings(menu: Menu, root: Element) -> Menu:
    around = _summed_up(_path_to(_MENU_MARK, root)[1:])
    if not around.tags or not around.tags <= _MAY_HOLD_A_MENU:
        raise NeedsMenuError
    return Menu(menu.tags | around.tags, f"{menu.words} {around.words}")


def _summed_up(elements: list[Element]) -> Menu:
    values = {value for each in elements for value in each.values()}
    return Menu(frozenset(str(each.tag) for each in elements), " ".join(values))
