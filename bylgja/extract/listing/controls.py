"""Finds a Next or "load more" control that shows that a listing goes on past a page.

Such a control must be told from one that is switched off, and from a carousel's.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile

from selectolax.lexbor import LexborNode

from bylgja.extract.html.tree import Node, ancestors, attribute_of
from bylgja.extract.html.visible import collapse, is_hidden, visible_text
from bylgja.extract.links import Links
from bylgja.extract.listing.totals import says_last_page
from bylgja.extract.submitting import request_on_click
from bylgja.extract.wordset import word_set
from bylgja.model.extraction import NextControl, Step
from bylgja.model.text import shorten
from bylgja.model.urls import without_fragment

_CLICKABLE = (
    "a, button, input[type=submit], input[type=button], input[type=image], [role=button], "
    "[onclick], [ng-click], [hx-get], [data-page], [data-href], [data-url], [data-action]"
)
_LONGEST_LABEL = 60
_DEEPEST_CONTROL = 4  # One that lies deeper in a block of its own belongs to that block.
_TABLE_PARTS = word_set("table tbody tfoot tr td")
_ARROWS = " >»\u203a→⟩\u276f▶►▸…."
_NEXT = re.compile(
    r"(?:go to (?:the )?)?(?:next|older|weiter|nächste|vor|(?:page )?suivante?"
    r"|(?:página )?(?:siguiente|seguinte)|próxim[ao]|(?:pagina )?successiv[ao]|avanti|volgende"
    r"|nästa|neste|næste|næsta|seuraava|następna|dalej|další|sonraki|далее|след|следующая|впер[её]д"
    r"|次へ|次のページ|下一页|下一頁|다음)"
    r"(?: \d+)?(?: (?:page|results|items|posts|entries|seite|pagina|página|sida|side|страница))?"
)
_LOAD_MORE = re.compile(
    r"load (?:\d+ )?(?:more|next)(?! (?:comment|review|repl|filter)).*"
    r"|(?:(?:show|view|see) )?(?:\d+ )?more (?:results|items|products|jobs|posts|articles|listings)"
    r"|(?:mehr|weitere)(?: \w+)? laden|(?:cargar|carregar) m[aá]i?s.*|charger plus.*|carica altr.*"
    r"|meer laden|laad meer|загрузить ещ[её].*|加载更多"
)
# These words also unfold a long text or a list of filters.
_SHOW_MORE = re.compile(
    r"(?:show|view|see) (?:\d+ )?more(?: \w+)?|(?:mehr|weitere)(?: \w+)? anzeigen"
    r"|(?:voir|afficher) plus.*|(?:ver|mostrar) m[aá]i?s|mostra altr\w+|toon meer|visa fler"
    r"|pokaż więcej|показать ещ[её].*|もっと見る|더 ?보기"
)
_NAMED_NEXT = re.compile(r"(?<![a-z])next(?![a-z])|Next(?![a-z])")
_NAMED_LOAD_MORE = re.compile(r"load[-_]?more", re.I)
_PAGER = re.compile(r"pagina|pager|paging|page-?nav|page-(?:numbers|links?|item)", re.I)
_CAROUSEL = re.compile(
    r"carousel|slide|slick|swiper|splide|glide|flickity|\bowl-|lightbox|fancybox|pswp|datepicker",
    re.I,
)
_WIDGET = re.compile(
    r"gallery|hero|banner|promo|featured|related|recommend|recently|testimonial|review(?<!preview)"
    r"|comment|calendar|modal|dialog|popup|cookie|consent|wizard|survey|quiz|\btour\b|player|filter"
    r"|thumb|zoom|facet|sidebar|\baside\b",
    re.I,
)
_DISABLED_CLASS = re.compile(
    r"(?!.*(?::|not-))(?:.*disabled?|(?:.*[-_])?(?:inactive|unavailable))(?:[-_].*)?", re.I
)
_HIDING_CLASSES = word_set("hidden hide is-hidden u-hidden ng-hide d-none invisible")
_SHOWN_WHEN_WIDE = re.compile(r"\b(?:sm|md|lg|xl)[:-](?:block|flex|inline|grid)")
_INVISIBLE_STYLE = re.compile(r"visibility\s*:\s*hidden", re.I)
_HANDLER = re.compile(r"on\w+|.*click.*|hx-\w+|data-.*(?:page|href|url|action|next|offset).*")
_NO_ACTION = re.compile(r"(?:javascript:|void\s*\(?\s*0?\s*\)?|return|false|[;\s]|#\D*0?$)*+", re.I)
_TURNS_PAGE = re.compile(r"PostBack|[pP]age\w{0,20}\(")
_GRID_POSTBACK = re.compile(r"Page(?:\$|%24)(?:Next|2)\b")


class NextControls:
    """Searches one HTML page, whose items are the elements `items`."""

    def __init__(self, root: LexborNode, items: Sequence[Node], step: Step, links: Links) -> None:
        self._root = root
        self._step = step
        self._links = links
        self._items = set(items)
        self._items_inside = Counter(holder for item in items for holder in ancestors(item))

    def find(
        self, selected: Sequence[Node], *, with_links: bool, with_load_more: bool
    ) -> NextControl | None:
        """Return a live control among those that `next_selector` matched, or else on the page.

        Ordinary links count only `with_links`. Without items, the page is not searched.
        """
        control = next(self._controls(selected, with_links, with_load_more), None)
        if control and says_last_page(self._root, len(self._items)):
            return None
        return control

    def _controls(
        self, selected: Sequence[Node], with_links: bool, with_load_more: bool
    ) -> Iterator[NextControl]:
        named = [clickable(node) for node in selected if isinstance(node, LexborNode)]
        others = self._root.css(_CLICKABLE) if self._items else []
        for position, node in enumerate((*named, *others)):
            label, is_named = _label(node), position < len(named)
            words = label.casefold().strip(_ARROWS)
            if self._loads_more(node, words):
                if not with_load_more:
                    continue
            elif not (is_named or self._means_next(node, label, words)):
                continue
            if is_switched_off(node) or self._serves_something_else(node, is_named):
                continue
            shown = shorten(label or "Next", _LONGEST_LABEL)
            url = self._target(node)
            if url is None and self._runs_script(node):
                request = request_on_click(node, self._links.document)
                yield NextControl(shown, submits=request is not None)
            elif url and with_links and re.search(r"\d", url.split("/", 3)[-1]):
                yield NextControl(shown, url)

    def _means_next(self, node: LexborNode, label: str, words: str) -> bool:
        if len(words) > _LONGEST_LABEL:
            return False
        if _NEXT.fullmatch(words) or "next" in (attribute_of(node, "rel") or "").split():
            return True
        action = f"{attribute_of(node, 'href')} {attribute_of(node, 'onclick')}"
        if self._step.number == 0 and _GRID_POSTBACK.search(action):
            return True
        if words == "2":  # A pager may have only numbers.
            is_current = re.search("active|current", _names(node) + _names(node.parent or node))
            return self._step.number == 0 and not is_current and self._is_in_pager(node)
        is_arrow = not words and bool(label.strip(" .…") or _NAMED_NEXT.search(node.html or ""))
        if not (is_arrow or _NAMED_NEXT.search(_names(node))):
            return False
        return self._is_in_pager(node) or bool(_TURNS_PAGE.search(action))

    def _loads_more(self, node: LexborNode, words: str) -> bool:
        if len(words) > _LONGEST_LABEL:
            return False
        if _LOAD_MORE.fullmatch(words):
            return True
        if not (_SHOW_MORE.fullmatch(words) or _NAMED_LOAD_MORE.search(_names(node))):
            return False
        block = self._wrappers(node)[-1]
        is_alone = len(visible_text(block)) <= len(words) + _LONGEST_LABEL
        return (self._follows_list(block) and is_alone) or self._is_in_pager(node)

    def _follows_list(self, block: LexborNode) -> bool:
        before = block.prev
        while before is not None and not before.is_element_node:
            before = before.prev
        return before in self._items or before in self._items_inside

    def _wrappers(self, node: LexborNode) -> list[LexborNode]:
        """Return the node and the elements around it, short of the one that holds the list."""
        outer = takewhile(lambda each: not self._holds_list(each), ancestors(node))
        return [node, *(each for each in outer if isinstance(each, LexborNode))]

    def _holds_list(self, node: Node) -> bool:
        return node.tag == "body" or 2 * self._items_inside[node] > len(self._items)

    def _is_in_pager(self, node: LexborNode) -> bool:
        return any(_PAGER.search(_names(each)) for each in self._wrappers(node))

    def _serves_something_else(self, node: LexborNode, is_named: bool) -> bool:
        """Return whether the control belongs to one item, a carousel or another such widget."""
        wrappers = self._wrappers(node)
        holder = wrappers[-1].parent
        if any(each in self._items for each in wrappers[is_named:]):
            return True
        around = [*wrappers, holder] if holder and holder.tag != "body" else wrappers
        if any(_CAROUSEL.search(_names(each)) for each in around):
            return True
        if self._is_in_pager(node):
            # A pager may share a bar with the filters, but reviews have pagers of their own.
            return any(re.search(r"\b(?:review|comment)", _names(each)) for each in wrappers)
        if any(self._items_inside[each] == 1 or _WIDGET.search(_names(each)) for each in wrappers):
            return True
        depth = sum(each.tag not in _TABLE_PARTS for each in wrappers)
        if depth > _DEEPEST_CONTROL and not (is_named or self._follows_list(wrappers[-1])):
            return True
        near = wrappers[:_DEEPEST_CONTROL][-1]
        pictures = len(near.css("img")) - len(near.css("button img, a[href^=javascript] img"))
        return pictures > 2 or bool(near.css_first("h1, h2, h3, textarea, input[type=email]"))

    def _target(self, node: LexborNode) -> str | None:
        """Return the page that the control links to, or None if only a script could act on it."""
        href = (attribute_of(node, "href") or "").strip()
        url = None if href.startswith("#") else self._links.resolved(href)
        address, _, fragment = (url or "").partition("#")
        is_route = address == without_fragment(self._step.request.url) and re.search(
            "[1-9]", fragment
        )
        return None if is_route else url

    def _runs_script(self, node: LexborNode) -> bool:
        """Return whether a click would do something, as it does not on a mere placeholder."""
        href = attribute_of(node, "href")
        actions = (text or "" for name, text in node.attributes.items() if _HANDLER.fullmatch(name))
        if not all(_NO_ACTION.fullmatch(each.strip()) for each in (href or "", *actions)):
            return True
        if node.tag in ("button", "input"):
            return True
        # A script may be attached from elsewhere, but not where real links led to this page.
        if (self._step.number and not self._step.request.clicks) or len(self._items) < 2:
            return False
        pager = self._wrappers(node)[:3][-1]
        if numbers := set(re.findall(r"\d+", pager.text(separator=" "))):
            return numbers != {"1"} and (href is not None or node.css_matches("[role=button]"))
        if href is None:
            return attribute_of(node, "role") == "button"
        return "javascript" in href.lower() or self._root.css_first("script") is not None


def is_switched_off(node: Node) -> bool:
    """Return whether a control is disabled or hidden, itself or by what is around it."""
    around = [node, *ancestors(node)]
    return any(map(_is_disabled, around[:3])) or any(map(_is_out_of_sight, around[:-2]))


def _is_disabled(node: Node) -> bool:
    return (
        attribute_of(node, "disabled") is not None
        or "true" in (attribute_of(node, "aria-disabled"), attribute_of(node, "data-disabled"))
        or any(map(_DISABLED_CLASS.fullmatch, (attribute_of(node, "class") or "")[:500].split()))
    )


def _is_out_of_sight(node: Node) -> bool:
    classes = attribute_of(node, "class") or ""
    return bool(
        node.tag == "template"
        or is_hidden(node)
        or _INVISIBLE_STYLE.search(attribute_of(node, "style") or "")
        or (_HIDING_CLASSES.intersection(classes.split()) and not _SHOWN_WHEN_WIDE.search(classes))
    )


def clickable(node: LexborNode) -> LexborNode:
    """A selector may name the control itself, something that holds it, or something inside it."""
    outer = (each for each in islice(ancestors(node), 2) if each.tag in ("a", "button"))
    found = node.css_first(_CLICKABLE) or next(outer, node)
    assert isinstance(found, LexborNode)
    return found


def _label(node: LexborNode) -> str:
    """Return the control's text, or its tooltip if it shows only an arrow or an icon."""
    text = collapse(node.text(separator=" "))
    if text.strip(_ARROWS) and "_" not in text:  # An icon font spells `chevron_right`.
        return text
    names = ("aria-label", "title", "value", "alt")
    labels = (attribute_of(each, name) for each in (node, *node.css("img")) for name in names)
    return collapse(next(filter(None, labels), text))


def _names(node: LexborNode) -> str:
    """Return the words by which the markup says what an element is for."""
    attributes = node.attributes
    keys = ("class", "id", "name", "role", "aria-label", "aria-roledescription", "onclick")
    data = [name for name in attributes if name.startswith("data-")]
    data.append(attributes.get("data-testid") or "")
    return " ".join((node.tag or "", *(attributes.get(key) or "" for key in keys), *data))
