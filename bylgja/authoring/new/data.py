"""Plans a config for data with a structure of its own: JSON, a script's state, a table, a file."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from bylgja.authoring.analysis.elements import elements_in
from bylgja.authoring.analysis.values import Sample
from bylgja.authoring.inputs import scope_of
from bylgja.authoring.new.apis import ApiPaging
from bylgja.authoring.new.listing import FIRST_ITEMS, draft_listing, draft_pages, layout_of
from bylgja.authoring.new.plans import (
    NO_KEY,
    ConfigDoubt,
    Examples,
    Plan,
    SitePages,
    field_keys,
    without_blanks,
)
from bylgja.authoring.new.ranking import PageLists
from bylgja.authoring.new.rows import RowFields, RowList, SampleRow, json_nodes, row_lists
from bylgja.authoring.new.selectors import selector_of
from bylgja.config.source import Field, FileOptions
from bylgja.extract.document import Document, Scope, parse_document
from bylgja.extract.errors import ParseError
from bylgja.extract.extractor import Extractor
from bylgja.extract.formats.html_tables import table_objects
from bylgja.extract.formats.scripts import script_values
from bylgja.extract.formats.tables import TableError
from bylgja.extract.html.tree import Element
from bylgja.extract.jsondata import JsonPath, as_text, reported_error
from bylgja.extract.links import Links, link_text
from bylgja.extract.listing.boxes import Box
from bylgja.extract.listing.rows import RowFile
from bylgja.extract.within import html_scope
from bylgja.model.errors import BylgjaError
from bylgja.model.extraction import Unreadable
from bylgja.model.fetching import Page
from bylgja.model.records import Value
from bylgja.model.text import count_of, shorten

_CLOSE_RIVAL = 0.6
_MOST_SCRIPTS = 12
_NAMES_OF_A_RECORD = {"id", "sku", "slug", "uuid", "price"}
_NAME_KEY = re.compile(r'(?:name|title|headline|label|sku|slug|text|id)"\s*:', re.I)


class DataPlanner:
    """`page` is the site's first page."""

    def __init__(self, site: SitePages, page: Page, examples: Examples) -> None:
        self._site, self._page, self._examples = site, page, examples
        self.missing: list[str] = []  # the examples that the data lacks

    def from_json(self, scope: Scope, kind: str | None) -> Plan | None:
        data = scope.data
        lists = [] if kind == "page" else row_lists(data, self._examples)
        is_record = isinstance(data, dict) and bool(_NAMES_OF_A_RECORD & data.keys())
        if not lists and (error := reported_error(data)):
            raise BylgjaError(f"{self._site.url} answers with an error: {error}")
        as_listing = self._from_lists(scope.document, data, lists, {})
        if kind == "listing" or not is_record:
            if kind != "page" and (plan := next(as_listing, None) or self._from_markup(scope)):
                return plan
            is_empty_list = isinstance(data, dict) and [] in data.values() and not is_record
            if kind == "listing" or (kind is None and is_empty_list):
                return None
        fields = self._fields(RowFields([data], scope.document)) if isinstance(data, dict) else {}
        if not fields:
            return next(as_listing, None)
        doubt = ConfigDoubt(
            "kind", "The reply was taken for one record. If its list is meant, add --listing."
        )
        doubts = (doubt,) if lists and len(lists[0].rows) > 1 else ()
        return Plan({"sources": [self._site.origin()], "fields": fields}, doubts)

    def _from_markup(self, scope: Scope) -> Plan | None:
        """Plan for a reply that holds its list as HTML, as those of "load more" buttons do."""
        texts = ((path, v) for path, v in json_nodes(scope.data) if isinstance(v, str) and path)
        path, markup = max(texts, key=lambda pair: pair[1].count("<a "), default=("", ""))
        if markup.count("<a ") < 2:
            return None
        inner = html_scope(markup, scope)
        wanted = [values[0] for values in self._examples.values()]
        for items in PageLists(inner, wanted).ranked[:1]:
            if layout := layout_of(items, inner, with_boxes=True):
                draft = draft_listing(layout, inner, self._examples, self._site.detail)
                keys = draft.document({"path": path, "as": "html"})
                doubt = ConfigDoubt(
                    "paging", "The config reads only this reply. Add {n} to its URL."
                )
                doubts = () if "{n}" in self._site.url else (doubt,)
                if draft.is_whole:
                    return Plan({"sources": [self._site.origin()], **keys}, doubts)
        return None

    def from_scripts(self, scope: Scope) -> Plan | None:
        """Plan for the largest list in the JSON of the page's scripts, such as `__NEXT_DATA__`."""
        found = [
            (lists, data, script)
            for script, data in _script_data(scope)
            if (lists := list(filter(_is_content, row_lists(data, self._examples))))
        ]
        if not found:
            return None
        lists, data, script = max(found, key=lambda each: each[0][0].score)
        css = _script_selector(script, scope)
        within: Value = {"selector": css, "as": "json"}
        return next(self._from_lists(scope.document, data, lists, {"within": within}), None)

    def _from_lists(
        self, document: Document, data: Value, lists: list[RowList], listing: dict[str, Value]
    ) -> Iterator[Plan]:
        for items in lists[: 3 if self._examples else 1]:
            rows = RowFields(items.rows, document)
            keys = self._keys(rows, listing | {"items_path": items.path})
            keys = keys or self._with_details(items, rows, listing, document)
            if keys is None:
                continue
            path = JsonPath(items.path)

            def rows_at(page: Page, path: JsonPath = path) -> Sequence[Value]:
                found = (path.search(each) for each in self._data_of(page))
                held = next(filter(None, found), [])
                return list(held.values()) if isinstance(held, dict) else _as_list(held)

            origin, doubts = ApiPaging(self._site, self._page, data, items, rows_at).origin()
            doubts += [] if "key" in keys or "link_path" in str(keys["listing"]) else [NO_KEY]
            for rival in lists[1:2] if not self._examples else ():
                if rival.score > _CLOSE_RIVAL * items.score:
                    reason = f"{rival.path}, of {count_of(len(rival.rows), 'item')}, fits as well."
                    doubts.append(ConfigDoubt("items", f"{reason} To choose it, use --example."))
            yield Plan({"sources": [origin], **keys}, tuple(doubts))

    def _data_of(self, page: Page) -> list[Value]:
        scope = scope_of(page, self._site.source)
        if scope is None or scope.node is None:
            return [scope.data] if scope else []
        return [data for _, data in _script_data(scope)]

    def _with_details(
        self, items: RowList, rows: RowFields, listing: dict[str, Value], document: Document
    ) -> dict[str, Value] | None:
        """Look on the items' own pages for the examples that the list lacks."""
        if not (self._examples and (path := rows.link_path())):
            return None
        own, lacking = rows.from_examples(self._examples)
        wanted = {name: self._examples[name] for name in lacking}
        hrefs = (link_text(JsonPath(path).search(row)) for row in items.rows[:FIRST_ITEMS])
        urls = filter(None, map(Links(document).to_page, hrefs))
        scopes = list(filter(None, map(self._site.detail, urls)))
        if objects := [each.data for each in scopes if isinstance(each.data, dict)]:
            fields, self.missing = RowFields(objects, scopes[0].document).from_examples(wanted)
        else:
            draft = draft_pages([Sample(Box(e)) for e in scopes if e.node is not None], wanted)
            fields, self.missing = list(draft.fields), list(draft.missing)
        keys = {**listing, "items_path": items.path, "link_path": path, "fields": field_keys(own)}
        found: dict[str, Value] = {"listing": without_blanks(keys), "fields": field_keys(fields)}
        return None if self.missing else found

    def from_table(self, scope: Scope, table: Element) -> Plan | None:
        """Plan for a table that has headings. The plan has no `sources`."""
        css, node = selector_of(table, scope), scope.document.node_of(table)
        try:
            rows = _objects(table_objects(node))
        except (ParseError, TableError):
            return None
        if not (css and rows):
            return None
        within: Value = {"selector": css, "as": "table"}
        keys = self._keys(RowFields(rows, scope.document, is_text=True), {"within": within})
        return _plan_of_rows(keys) if keys else None

    def from_file(self, is_unnamed_csv: bool) -> Plan | None:
        """Plan for CSV, xlsx, JSON Lines or PDF. Raises BylgjaError if the file is damaged."""
        source, origin = self._site.source, self._site.origin()
        if is_unnamed_csv:
            origin["format"] = "csv"
            declared = replace(source.origins[0], file=FileOptions(format="csv"))
            source = replace(source, origins=(declared,))
        extractor = Extractor(replace(source, fields=(Field("row", path="@"),)))
        file = extractor.open_file(extractor.first_steps()[0], self._page)
        try:
            if not isinstance(file, RowFile):
                raise ParseError(file.message if isinstance(file, Unreadable) else "it has no rows")
            document = parse_document(next(file.pages()).page, expected="json")
        except ParseError as error:
            raise BylgjaError(f"{self._site.url}: {error}") from None
        if not document.is_rows:
            return Plan({"sources": [origin], "fields": {"text": {"path": "text"}}})
        rows = _objects(document.data)
        keys = self._keys(RowFields(rows, document, is_text=True), {}) if rows else None
        return _plan_of_rows({"sources": [origin], **keys}) if keys else None

    def _keys(self, rows: RowFields, listing: dict[str, Value]) -> dict[str, Value] | None:
        if not (fields := self._fields(rows)):
            return None
        fields, key = rows.with_key(fields)
        return without_blanks({"listing": listing, "fields": fields, "key": list(key)})

    def _fields(self, rows: RowFields) -> dict[str, Value]:
        if not self._examples:
            return rows.detected()
        fields, missing = rows.from_examples(self._examples)
        self.missing = min(missing, self.missing or missing, key=len)
        return {} if missing else field_keys(fields)

    def failure(self) -> BylgjaError:
        if not self.missing:
            return BylgjaError(
                f"{self._site.url} answers with data that has no items. Give a URL whose list is "
                "not empty, or write the config by hand, with `items_path` and a `path` for each "
                "field."
            )
        examples = ((name, self._examples[name][0]) for name in self.missing)
        lines = (
            f"The example {name}={shorten(example, 100)!r} is not in the first items."
            for name, example in examples
        )
        return BylgjaError("\n".join((*lines, "Copy each value whole, or leave out --example.")))


def is_csv_text(page: Page) -> bool:
    """Return whether a reply that is neither named CSV nor markup has the lines of a table."""
    lines = [each for each in page.body[:20_000].splitlines()[:20] if each.strip()]
    if len(lines) < 3 or b"<" in lines[0] or "html" in page.content_type:
        return False
    return any(all(mark in each for each in lines[-3:-1]) for mark in (b",", b";", b"\t", b"|"))


def _plan_of_rows(document: dict[str, Value]) -> Plan:
    return Plan(document, () if "key" in document else (NO_KEY,))


def _is_content(items: RowList) -> bool:
    """Tell a list of items, which have names, from the settings of a script."""
    named = (_NAME_KEY.search(as_text(row)) for row in items.rows[:3])
    return len(items.rows) > 1 and all(named)


def _script_data(scope: Scope) -> Iterator[tuple[Element, Value]]:
    inline = [e for e in elements_in(scope, "script") if "ld+json" not in e.get("type", "")]
    inline.sort(key=lambda each: -len(each.text or ""))
    for script in inline[:_MOST_SCRIPTS]:
        with suppress(ParseError):
            yield from ((script, each) for each in islice(script_values(script.text or ""), 20))


def _script_selector(script: Element, scope: Scope) -> str:
    """Without a name, every script is searched, which lasts longer than counting them."""
    if script.get("id") and (css := selector_of(script, scope)):
        return css
    return (
        "script[type='application/json']" if script.get("type") == "application/json" else "script"
    )


def _as_list(value: Value) -> list[Value]:
    return value if isinstance(value, list) else []


def _objects(value: Value) -> list[SampleRow]:
    return [each for each in _as_list(value) if isinstance(each, dict)]
