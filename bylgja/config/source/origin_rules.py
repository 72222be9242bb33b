"""The rules for a config's `sources`: their URLs, paging, `each`, dates, `follow` and files."""

import re
from collections.abc import Collection, Iterator
from importlib.util import find_spec
from zoneinfo import ZoneInfo

from bylgja.config.keypath import KeyMessages
from bylgja.config.schema import choice_fault
from bylgja.config.source import Follow, Listing, Origin, Source
from bylgja.config.source.build import ORIGIN_KINDS, JsonObject
from bylgja.config.source.dates import date_fault, is_date
from bylgja.config.source.placeholders import PAGING_NAMES, PLACEHOLDER, is_word, names_in, texts_in
from bylgja.config.source.request_rules import (
    body_faults,
    header_faults,
    pagination_faults,
    unfilled_message,
    url_fault,
)
from bylgja.config.source.routes import route_fault
from bylgja.model import urls
from bylgja.model.errors import MissingExtraError, Problem
from bylgja.model.files import format_named

_MODULE_OF_EXTRA = {"pdf": "pypdf", "xlsx": "openpyxl"}
_Faults = Iterator[tuple[str, str, bool]]  # the key path, the message, and whether it is a warning


def origin_problems(source: Source, document: JsonObject) -> Iterator[Problem]:
    """Check `sources`, and the `routes` that may stand in for them."""
    written = document.get("sources", ())
    if not (written or source.routes):
        yield Problem(source.file, "sources", 'is missing. Add it, or "routes" for library URLs.')
    for number, route in enumerate(source.routes):
        if fault := route_fault(route):
            yield Problem(source.file, f"routes[{number}]", fault)
    if source.listing and source.routes and not written:
        message = 'is not read without "sources": library URLs are detail pages.'
        yield Problem(source.file, "listing", message, is_warning=True)
    for number, (origin, part) in enumerate(zip(source.origins, written, strict=True)):
        for key, message in _origin_faults(origin, part):
            yield Problem(source.file, f"sources[{number}]{key}", message)
        for key, message in _origin_warnings(origin, part):
            yield Problem(source.file, f"sources[{number}]{key}", message, is_warning=True)


def _origin_faults(origin: Origin, part: JsonObject) -> KeyMessages:
    if fault := choice_fault(ORIGIN_KINDS, part):
        yield "", fault
        return
    if fault := _template_fault(origin):
        yield f".{origin.kind}", fault
    yield from body_faults(origin)
    if origin.kind in ("sitemap", "feed"):
        for key in ("pagination", "follow"):
            if part.get(key):
                yield f".{key}", f"does nothing for a {origin.kind}. Remove it."
        return
    if origin.match:
        yield ".match", 'only filters a sitemap or a feed. Use a selector such as a[href*="/p/"].'
    yield from _paging_faults(origin)


def _template_fault(origin: Origin) -> str | None:
    names = re.findall(r"(?<!\$)\{(\w*)\}", origin.url)
    if origin.kind != "url_template" and {"n", "cursor"} & set(names):
        return 'only "url_template" fills in {n} and {cursor}. Use that key.'
    known = {*PAGING_NAMES, *(each.name for each in origin.each)}
    unknown = [name for name in names if name not in known and not is_date(name)]
    if unknown and origin.each:
        return unfilled_message(unknown[0], known)
    if unknown and origin.kind == "url_template":
        return (
            f"{{{unknown[0]}}} is never filled in. Write {{n}} for the page, or {{cursor}}, "
            'or give its values in "each".'
        )

    def example(found: re.Match[str]) -> str:
        is_filled_in = found[1] in known or is_date(found[1]) or date_fault(found[1])
        return "" if found[1] == "cursor" else "1" if is_filled_in else found[0]

    # A value may be any part of the host, and `1` alone would make that an IP address.
    url = origin.url if urls.resolve(origin.url) and origin.each else None
    return url_fault(url or PLACEHOLDER.sub(example, origin.url))


def _paging_faults(origin: Origin) -> KeyMessages:
    paging = origin.pagination
    yield from pagination_faults(paging)
    if "cursor" in origin.placeholders and not paging.cursor_path:
        yield ".pagination.cursor_path", "is missing, so nothing fills {cursor}. Add it."
    if paging.cursor_path and "cursor" not in origin.placeholders:
        yield ".pagination.cursor_path", "has nothing to fill. Put {cursor} in the URL or the body."
    if paging.total_selector and paging.total_path:
        yield ".pagination.total_path", 'a listing has one total. Remove it or "total_selector".'


def _origin_warnings(origin: Origin, part: JsonObject) -> KeyMessages:
    paging, written = origin.pagination, part.get("pagination", {})
    if written.get("last_page_text") and not paging.last_page_text:
        yield ".pagination.last_page_text", 'is not used unless "stop_condition" names it.'
    has_next = "n" in origin.placeholders or paging.has_next_link or paging.cursor_path
    pages = written.keys() - {"total_selector", "total_path"}
    if pages and not has_next and paging.max_pages > 1 and origin.kind.startswith("url"):
        yield ".pagination", "with no {n} and no next link, only one page is read."


def placeholder_problems(source: Source) -> Iterator[Problem]:
    for number, origin in enumerate(source.origins):
        found = [
            *_each_faults(origin),
            *_zone_faults(origin),
            *_date_faults(origin, origin.kind, origin.url, ""),
        ]
        known = {*PAGING_NAMES, *origin.meta_names}
        for depth, level in enumerate(origin.follow):
            known |= {field.name for field in level.fields}
            where = f".follow[{depth}]"
            found += _date_faults(level, "link_template", level.link_template, where)
            found += [
                (where + key, text, warns) for key, text, warns in _level_faults(level, known)
            ]
        for key, message, is_warning in found:
            yield Problem(source.file, f"sources[{number}]{key}", message, is_warning=is_warning)
        if any(map(is_date, names_in(origin.url))) and not (
            source.listing or source.key or origin.follow or origin.kind in ("sitemap", "feed")
        ):
            message = (
                "the page's URL identifies the record, so each new date in it makes a new one. "
                'Name the fields that identify it, as in "key": ["day"].'
            )
            yield Problem(source.file, "key", message, is_warning=True)


def _each_faults(origin: Origin) -> _Faults:
    for each in origin.each:
        where = f".each.{each.name}"
        if each.name in PAGING_NAMES or is_date(each.name):
            yield where, f"{{{each.name}}} already has a meaning. Choose another name.", False
        elif each.name in origin.meta:
            yield where, 'is also in "meta". Rename one of the two.', False
        elif each.name not in origin.placeholders:
            yield where, f"is not used. Put {{{each.name}}} in the URL or the body.", False
        for fault in filter(None, map(date_fault, names_in(each.values))):
            yield where, fault, False


def _zone_faults(origin: Origin) -> _Faults:
    if origin.timezone == "UTC":
        return
    try:
        ZoneInfo(origin.timezone)
    except (KeyError, ValueError, OSError):
        message = f"{origin.timezone!r} is not a time zone. Write one like Europe/Berlin."
        yield ".timezone", message, False
    if not origin.dates:
        yield ".timezone", "does nothing without a date such as {today}. Remove it.", False


def _date_faults(request: Origin | Follow, url_key: str, url: str | None, where: str) -> _Faults:
    for key, part in ((url_key, url), ("json", request.json), ("form", request.form)):
        for name in names_in(part):
            if fault := date_fault(name):
                # In a body it may be meant as it stands, as `{today: sales}` is in GraphQL.
                yield f"{where}.{key}", fault, key != url_key and not is_date(name)


def _level_faults(level: Follow, known: Collection[str]) -> _Faults:
    links = [key for key in ("link_selector", "link_path", "link_template") if getattr(level, key)]
    is_html = bool(level.link_selector or level.item_selector)
    if len(links) > 1:
        yield f".{links[1]}", f'a level has one link. Remove it or "{links[0]}".', False
    elif is_html and level.is_json:
        key = "link_selector" if level.link_selector else "item_selector"
        yield f".{key}", "is for HTML, but other keys here are for JSON. Keep to one kind.", False
    elif not (links or level.headers) and level.method == "GET":
        advice = 'Add "link_selector", "link_path" or "link_template", or a body to POST.'
        yield ".link_selector", f"is missing, so this level leads nowhere. {advice}", False
    yield from ((key, text, False) for key, text in body_faults(level))
    for name in names_in(level.link_template) if is_html else ():
        if name not in known and not is_date(name):
            yield ".link_template", unfilled_message(name, known), False
    yield from _unfilled_in_body(level, known, is_html)

    def fault_of(name: str) -> str | None:
        if is_date(name):
            return date_fault(name)
        return None if name in known else unfilled_message(name, known)

    yield from ((key, text, False) for key, text in header_faults(level.headers or {}, fault_of))


def _unfilled_in_body(level: Follow, known: Collection[str], is_html: bool) -> _Faults:
    for key, body in (("json", level.json), ("form", level.form)):
        for text in texts_in(body):
            is_lone = bool(PLACEHOLDER.fullmatch(text))
            # Other braces suggest a query language, and a lone name may be a JSON item's key.
            if "{" in PLACEHOLDER.sub("", text) or (is_lone and not is_html):
                continue
            for name in filter(is_word, names_in(text)):
                if name not in known and not is_date(name):
                    yield f".{key}", unfilled_message(name, known), not is_lone


def file_problems(source: Source) -> Iterator[Problem]:
    for number, origin in enumerate(source.origins):
        for key, message in _file_option_faults(origin):
            yield Problem(source.file, f"sources[{number}].{key}", message)
        kind = origin.file.format or (not origin.follow and format_named(origin.url))
        if kind and kind in _MODULE_OF_EXTRA and not find_spec(_MODULE_OF_EXTRA[kind]):
            message = str(MissingExtraError(kind, f"Reading {kind}"))
            yield Problem(source.file, f"sources[{number}]", message, is_warning=True)
    if any(origin.file.is_set for origin in source.origins):
        for where, message in _selector_faults(source):
            yield Problem(source.file, where, message)
    has_paths = source.fields and all(
        each.path or each.within or each.expression for each in source.fields
    )
    has_rows = any(origin.names_rows for origin in source.origins)
    if has_rows and has_paths and not (source.listing or source.key):
        message = (
            "the rows have no link, so all their values identify them, and one that changes "
            'counts as a new record. Name the fields that identify it, as in "key": ["sku"].'
        )
        yield Problem(source.file, "key", message, is_warning=True)


def _file_option_faults(origin: Origin) -> KeyMessages:
    file = origin.file
    for key in ("format", "member", "sheet"):
        if getattr(file, key) and origin.kind in ("sitemap", "feed"):
            yield key, f"does nothing for a {origin.kind}. Remove it."
    if file.sheet and file.format not in (None, "xlsx"):
        yield "sheet", f'is for xlsx, but "format" is {file.format}. Remove it.'
    if file.is_set and origin.pagination.next_selector:
        yield "pagination.next_selector", "finds nothing in a file. Use {n} or next_header."


def _selector_faults(source: Source) -> KeyMessages:
    listing = source.listing or Listing()
    for key in ("item_selector", "link_selector"):
        if getattr(listing, key) and not listing.within:
            advice = 'Use "items_path" or "link_path". A link to the file belongs in "follow".'
            yield f"listing.{key}", f"is for HTML, but a source is a file. {advice}"
    if listing.within:
        return
    has_details = listing.has_links and listing.follow_links
    groups = {"listing.fields": listing.fields, "fields": () if has_details else source.fields}
    for group, fields in groups.items():
        for each in fields:
            if (each.selectors or each.xpath) and not (each.path or each.page or each.within):
                message = 'is read in a file, which has no elements. Name its column with "path".'
                yield f"{group}.{each.name}", message
