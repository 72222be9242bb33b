"""Finds how a JSON listing is paged, and confirms it by asking for the second page."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from urllib.parse import parse_qsl, quote, urlsplit

from bylgja.authoring.analysis.elements import slug
from bylgja.authoring.new.plans import ConfigDoubt, SitePages, numbering_keys, without_blanks
from bylgja.authoring.new.rows import RowList, json_nodes
from bylgja.extract.jsondata import as_text
from bylgja.model.fetching import Page, Request
from bylgja.model.records import Value
from bylgja.model.urls import resolve

_MOST_TRIED = 5
_ROUND_SIZES = (10, 12, 15, 20, 24, 25, 30, 40, 48, 50, 60, 100)
_PAGE = re.compile(
    r"_?(?:p|pg|paged?|page_?(?:no|num|number|index)|current_?page|page\[number])", re.I
)
_OFFSET = re.compile(r"[_$]?(?:offset|skip|start(?:_?(?:at|index))?|from|page\[offset])", re.I)
_CURSOR_NAME = re.compile(r"cursor|after|token|continu|marker", re.I)
_NEXT = re.compile(r"(?:^|_)next(?:_(?:page|url|link|href|uri))*$")
_CURSOR = re.compile(r"(?:^|_)(?:next\w*|end_cursor|cursor|after|continuation\w*|continue)$")
_TOTAL = re.compile(
    r"(?:^|_)(?:(?:total|nb|num)_?(?:count|results|items|hits|found|records|elements|entries"
    r"|products)?|(?<!page_)count|total_value)$"
)
_PAGES = re.compile(r"(?:^|_)(?:(?:total|nb|num)_pages|page_count|pages|last_page)$")
_HAS_MORE = re.compile(r"(?:^|_)(?:has_(?:more|next)\w*|more)$")


@dataclass(frozen=True, slots=True)
class _Way:
    second_url: str
    origin: dict[str, Value]  # the URL key of `sources`
    pagination: dict[str, Value]
    cursor: tuple[str, str] | None = None  # its parameter, and its path in the reply


class ApiPaging:
    """`rows_at` gives the items of another page of the listing."""

    def __init__(
        self,
        site: SitePages,
        page: Page,
        data: Value,
        items: RowList,
        rows_at: Callable[[Page], Sequence[Value]],
    ) -> None:
        self._site, self._page, self._items, self._rows_at = site, page, items, rows_at
        self._url = site.source.origins[0].url
        self._values = [
            (path, slug(path[-40:]), value)
            for path, value in json_nodes(data)
            if isinstance(value, str | int) and "[" not in path.removeprefix(_parent(items.path))
        ]
        self._values.sort(key=lambda each: not each[0].startswith(_parent(items.path)))
        counts = ((path, v) for path, v in self._named(_TOTAL) if type(v) is int)
        self._total = next(((p, int(v)) for p, v in counts if int(v) >= len(items.rows)), None)

    def origin(self) -> tuple[dict[str, Value], list[ConfigDoubt]]:
        """Return the element of `sources`, and the doubt if it may stop too early."""
        if "{n}" in self._site.url:
            return self._site.origin(), []
        seen = set(map(as_text, self._items.rows))
        has_more = self._sign_of_more()
        for way in islice(self._ways(has_more is not None), _MOST_TRIED):
            found = self._rows_of(way.second_url)
            if 2 * len(found - seen) > len(found):
                if way.cursor and not self._rows_of(_with_parameter(self._url, way.cursor[0], "")):
                    way = self._without_empty_cursor(way, *way.cursor)
                total: dict[str, Value] = {}
                if self._total and self._total[1] > len(self._items.rows):
                    total["total_path"] = self._total[0]
                return way.origin | without_blanks({"pagination": way.pagination | total}), []
        reason = (
            f"{has_more}, but no way to the second page worked. The config reads only the first."
        )
        return self._site.origin(), [ConfigDoubt("paging", reason)] if has_more else []

    def _rows_of(self, url: str) -> set[str]:
        page = self._site.page(Request(url, "listing"))
        return set(map(as_text, self._rows_at(page))) if page else set()

    def _without_empty_cursor(self, way: _Way, name: str, path: str) -> _Way:
        """A crawl starts with an empty `{cursor}`. If the API refuses that, build each next URL."""
        query = urlsplit(self._site.url).query
        if "${" in query or "'" in query or name in dict(parse_qsl(query)):
            return way
        start = _with_parameter(f"?{query}" if query else "", name, "")
        link = f"{path} && join('', ['{start}', to_string({path})])"
        return _Way(way.second_url, self._site.origin(), {"next_path": link})

    def _named(self, pattern: re.Pattern[str]) -> Iterator[tuple[str, str | int]]:
        return ((path, v) for path, name, v in self._values if v and pattern.search(name))

    def _sign_of_more(self) -> str | None:
        if self._total and self._total[1] > len(self._items.rows):
            return f"The reply counts {self._total[1]:,} items and holds {len(self._items.rows)}"
        pages = ((p, v) for p, v in self._named(_PAGES) if type(v) is int and v > 1)
        for path, value in (*pages, *self._named(_HAS_MORE), *self._named(_NEXT)):
            return f"The reply has {path} = {as_text(value)[:60]}"
        return None

    def _ways(self, has_more: bool) -> Iterator[_Way]:
        plain, size = self._site.origin(), len(self._items.rows)
        for path, value in self._named(_NEXT):
            is_link = isinstance(value, str) and re.match(r"https?://|[/?.]|\w[\w/.]*\?", value)
            if is_link and (url := resolve(str(value), self._page.url)):
                yield _Way(url, plain, {"next_path": path})
        if self._page.next_link and (url := resolve(self._page.next_link, self._page.url)):
            yield _Way(url, plain, {"next_header": True})
        query = dict(parse_qsl(urlsplit(self._url).query, keep_blank_values=True))
        for name, value in query.items():
            if value.isdecimal() and len(value) < 10 and _PAGE.fullmatch(name):
                yield self._counting(name, int(value), 1)
            elif value.isdecimal() and len(value) < 10 and _OFFSET.fullmatch(name):
                yield self._counting(name, int(value), size)
        yield from self._by_cursor(query)
        if has_more or (size in _ROUND_SIZES and not self._total):
            yield from self._by_new_parameter(query)

    def _by_cursor(self, query: dict[str, str]) -> Iterator[_Way]:
        for path, value in islice(self._named(_CURSOR), 2):
            if isinstance(value, bool) or "has_" in slug(path) or "page" in slug(path)[-4:]:
                continue
            own = re.sub(r"^next_?(.)", lambda m: m[1].lower(), path.rpartition(".")[2])
            names = (*filter(_CURSOR_NAME.search, query), own, "cursor", "after")
            for name in dict.fromkeys(n for n in names if n not in ("next", "endCursor")):
                second = _with_parameter(self._url, name, quote(str(value), safe=""))
                template = _with_parameter(self._site.url, name, "{cursor}")
                yield _Way(second, {"url_template": template}, {"cursor_path": path}, (name, path))

    def _by_new_parameter(self, query: dict[str, str]) -> Iterator[_Way]:
        # A reply often repeats the parameters that it was asked with, or their defaults.
        echoed = [(path.rpartition(".")[2], value) for path, _, value in self._values]
        for name, value in dict.fromkeys((*echoed, ("page", 1), ("offset", 0))):
            if name not in query and value in (0, 1) and not isinstance(value, bool):
                if _OFFSET.fullmatch(name):
                    yield self._counting(name, int(value), len(self._items.rows))
                elif _PAGE.fullmatch(name):
                    yield self._counting("page" if "current" in name else name, int(value), 1)

    def _counting(self, name: str, start: int, step: int) -> _Way:
        return _Way(
            _with_parameter(self._url, name, str(start + step)),
            {"url_template": _with_parameter(self._site.url, name, "{n}")},
            numbering_keys(start, step),
        )


def _parent(path: str) -> str:
    return path.rpartition(".")[0]


def _with_parameter(url: str, name: str, value: str) -> str:
    """Set one parameter, and leave the rest of the URL as it is written."""
    url = url.partition("#")[0]
    spellings = "|".join(re.escape(each) for each in (name, quote(name)))
    changed, count = re.subn(rf"([?&](?:{spellings})=)[^&]*", lambda m: m[1] + value, url, count=1)
    return changed if count else f"{url}{'&' if '?' in url else '?'}{name}={value}"
