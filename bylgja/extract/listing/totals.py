"""Reads a site's own count of a listing's items, such as "Showing 1-12 of 36 results"."""

import re
from collections.abc import Iterator

from bylgja.config.source import Pagination
from bylgja.extract.document import Scope
from bylgja.extract.html.tree import Node
from bylgja.extract.html.visible import collapse, visible_text
from bylgja.extract.jsondata import JsonPath, as_text
from bylgja.extract.selectors import CssSelector, text_of
from bylgja.model.extraction import Total
from bylgja.model.records import Value
from bylgja.model.text import shorten

_LONGEST_TEXT = 500
_PAGE_EDGE_CHARACTERS = 30_000
_LARGEST_TOTAL = 10**15
_NUMBER = (
    r"(?<!\d)(?:\d{1,3}(?:[.,]\d{1,2})?k\b|\d{1,2}(?:,\d\d){1,4},\d{3}(?!\d)"
    r"|\d{1,3}(?:[.,'\u2019\u066c ]\d{3}){1,4}(?!\d)|\d{1,15}(?!\d))"
)
_OF = r"(?:/|(?:out )?of|von|van|de|sur|di|su|av|af|z|ze|od|din|из|з|від|από|من|dari|của)"
_TO = r"(?:[-\u2010-\u2015~\u301c\uff5e]|to|through|bis|à|au?|al|tot|t/m|till?|do|до|по)"
_ABOUT = (
    r"~|≈|約|约|약|\b(?:about|around|approx\w*|roughly|nearly|almost|ca|circa|cirka|etwa|ungefähr"
    r"|rund|environ|aprox\w*|cerca de|unos|ongeveer|około|около|примерно)\b\.?"
)
_OVER = (
    r">|\b(?:over|more than|at least|über|mehr als|plus de|más de|mais de|oltre|più di|meer dan"
    r"|ponad|более)\b"
)
_PAGE = (
    r"(?:pages?|seiten?|p[aá]gin[ae]s?|pagina's|sid[ae]n?|sivu|síða|stron\w*|stran\w*|страниц\w*)"
)
_ITEMS = (
    r"(?:r[eé]sult|risultat|item|produ[ckit]|prodott|arti[ck]|artículo|ergebnis|treffer|eintr[aä]g"
    r"|entr[iy]|record|match|hit|job|listing|offer|offre|annon[cs]|anzeige|anuncio|vacature|wynik"
    r"|träff|niðurst|результат|товар|件|条|個|个|개|건)"
)
_COUNT = (
    rf"(?:(?P<about>{_ABOUT}) ?|(?P<over>{_OVER}) ?)?(?P<count>{_NUMBER})(?P<plus> ?\+| or more)?"
)
_SPAN = rf"(?P<first>{_NUMBER}) ?{_TO} ?(?P<last>{_NUMBER})"
_OF_COUNT = rf"(?: [^\W\d]+)?? ?{_OF} ?(?:(?:a total of|total|insgesamt|un total de) )?{_COUNT}"

_SPAN_OF_COUNT = re.compile(_SPAN + _OF_COUNT, re.I)
_NUMBER_OF_COUNT = re.compile(rf"\d{_OF_COUNT}", re.I)
_COUNTED_ITEMS = re.compile(rf"{_COUNT} ?(?:total |matching |open |such)?{_ITEMS}", re.I)
_ANY_SPAN = re.compile(_SPAN, re.I)
_ANY_COUNT = re.compile(_COUNT, re.I)
_PAGE_OF_PAGES = re.compile(rf"\b{_PAGE}:? ?(\d+) ?{_OF} ?(\d+(?:[.,]\d{{3}})*)", re.I)
# The numbers that stand beside a count: a search's words, pages, the page size, prices and times.
_OTHER_NUMBERS = re.compile(
    rf"""["“„«][^"“”«»]{{0,200}}["“”»]|(?<!\w)['\u2018][^'\u2019]{{0,200}}['\u2019]
    |(?<!\d)\d+(?:\ [^\W\d]+)?\ ?(?:per|pro|par|por|/)\ ?{_PAGE}\b
    |\bper\ {_PAGE}:?\ ?\d+|(?<!\d)\d+(?:\ ?{_OF}\ ?\d+)?\ {_PAGE}\b(?!\ ?\d)
    |[$€£¥]\ ?\d[\d.,]*|(?<![\d.,])\d[\d.,]*\ ?(?:[$€£%]|(?:ms|s|se[ck]\w{{0,5}}|km|miles)\b)""",
    re.I | re.X,
)
_PAGE_NUMBER = re.compile(
    rf"\b{_PAGE} \d+\b(?! ?{_TO} ?\d)|第 ?\d+ ?[页頁]|\d+ ?(?:[页頁]|ページ)", re.I
)
_TOTAL_KEY = re.compile(r"(?:total|nb|num)_?(?:count|results|items|hits|found)?|count", re.I)


class TotalReader:
    """Reads `total_selector` or `total_path`. Raises RuleError."""

    def __init__(self, rules: Pagination) -> None:
        self._selector = CssSelector(rules.total_selector) if rules.total_selector else None
        self._path = JsonPath(rules.total_path) if rules.total_path else None

    def read(self, scope: Scope) -> Total | str | None:
        """Return the count, or the reason why there is none, or None if neither key is set."""
        found: list[Value]
        if self._selector:
            if scope.node is None:
                return "pagination.total_selector cannot read JSON; use total_path"
            key, found = "total_selector", [text_of(each) for each in self._selector.all(scope)]
        elif self._path:
            if scope.node is not None and scope.data is None:
                return "pagination.total_path can only read JSON; use total_selector"
            value = self._path.search(scope.data)
            key, found = "total_path", [] if value is None else [value]
        else:
            return None
        if not found:
            return f"pagination.{key} finds nothing"
        total = next(filter(None, map(_total_of, found)), None)
        return total or f"pagination.{key} finds no count in {shorten(as_text(found[0]), 80)!r}"


def _total_of(value: Value) -> Total | None:
    if isinstance(value, str):
        # An API that does not know its total may send -1.
        return None if value.startswith("-") else parse_total(value)
    if isinstance(value, int | float) and not isinstance(value, bool):
        return Total(int(value)) if 0 <= value < _LARGEST_TOTAL else None
    return None


def parse_total(text: str) -> Total | None:
    """Return the number of items that a line of text gives, or None if that is not clear."""
    text = _PAGE_OF_PAGES.sub(";", collapse(text)[:_LONGEST_TEXT])
    text = _PAGE_NUMBER.sub(";", _OTHER_NUMBERS.sub(";", text))
    if match := _SPAN_OF_COUNT.search(text) or _NUMBER_OF_COUNT.search(text):
        return _total(match)
    text, spans = _ANY_SPAN.subn(";", text)
    if counted := _largest(_COUNTED_ITEMS, text):
        return counted
    counts = list(_ANY_COUNT.finditer(text))
    if len(counts) == 1 or (counts and (spans or counts[0].start() == 0)):
        return _total(counts[0])
    return None


def guess_total(scope: Scope) -> Total | None:
    """Return what looks like the listing's count, wherever the page shows it.

    A guess may only confirm that a listing ended. It is too unsure to raise an alarm.
    """
    if scope.node is None:
        return max(_json_totals(scope.data), key=lambda total: total.count, default=None)
    text = _top_and_bottom(scope.node)
    return _largest(_SPAN_OF_COUNT, text) or _largest(_COUNTED_ITEMS, text)


def says_last_page(page: Node, items: int) -> bool:
    """Return whether a page with this many items says "25-36 of 36" or "Page 3 of 3"."""
    text = _top_and_bottom(page)
    for span in _SPAN_OF_COUNT.finditer(text):
        first, last = _integer(span["first"]), _integer(span["last"])
        if last - first + 1 == items:
            return _total(span) == Total(last)
    pages = _PAGE_OF_PAGES.findall(text)
    return bool(pages) and all(number == last for number, last in pages)


def _top_and_bottom(page: Node) -> str:
    """Return the text that may hold a count, which stands above or below a long list."""
    text, edge = visible_text(page), _PAGE_EDGE_CHARACTERS
    return text if len(text) <= 2 * edge else f"{text[:edge]};{text[-edge:]}"


def _json_totals(data: Value, levels: int = 3) -> Iterator[Total]:
    for key, value in data.items() if isinstance(data, dict) and levels else ():
        if _TOTAL_KEY.fullmatch(key) and (total := _total_of(value)):
            yield total
        yield from _json_totals(value, levels - 1)


def _largest(pattern: re.Pattern[str], text: str) -> Total | None:
    return max(map(_total, pattern.finditer(text)), key=lambda total: total.count, default=None)


def _total(match: re.Match[str]) -> Total:
    count = _integer(match["count"])
    if match["about"] or match["count"][-1] in "kK":
        return Total(count, "about")
    return Total(count, "at least" if match["over"] or match["plus"] else "exactly")


def _integer(number: str) -> int:
    if number[-1] in "kK":
        return round(float(number[:-1].replace(",", ".")) * 1000)
    return int(re.sub(r"\D", "", number))
