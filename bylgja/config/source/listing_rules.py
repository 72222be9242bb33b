"""Rules for `sources`, `routes` and `listing` that a schema cannot state."""

import json
import re
from collections.abc import Iterator

from bylgja.config.source import Listing, Origin, Source
from bylgja.config.source.build import ORIGIN_KINDS, Document
from bylgja.config.source.field_rules import boxes_are_records
from bylgja.config.source.request_rules import url_fault
from bylgja.config.source.routes import route_fault
from bylgja.model.errors import Problem

_NEXT_KEYS = ("next_selector", "next_path", "cursor_path", "next_header")


def listing_problems(source: Source, document: Document) -> Iterator[Problem]:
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
        for key, message in _origin_doubts(origin, part):
            yield Problem(source.file, f"sources[{number}]{key}", message, is_warning=True)
    if source.listing:
        for key, message in (*_link_faults(source.listing), *_box_faults(source, source.listing)):
            yield Problem(source.file, f"listing{key}", message)
        for where, message in _listing_doubts(source, source.listing):
            yield Problem(source.file, where, message, is_warning=True)


def _origin_faults(origin: Origin, part: Document) -> Iterator[tuple[str, str]]:
    kinds = [kind for kind in ORIGIN_KINDS if kind in part]
    if len(kinds) != 1:
        has = " and ".join(kinds) or "none"
        yield "", f"needs exactly one of {', '.join(ORIGIN_KINDS)}, but has {has}."
        return
    if fault := _template_fault(origin):
        yield f".{origin.kind}", fault
    if "json" in part and "form" in part:
        yield ".form", 'a request has one body. Remove "json" or "form".'
    if origin.method == "GET" and ("json" in part or "form" in part):
        yield ".method", "a GET has no body. Use POST, or put the values into the URL."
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
    strangers = [name for name in names if name not in ("n", "cursor")]
    if origin.kind == "url_template" and strangers:
        return f"{{{strangers[0]}}} is never filled in. Write {{n}} for the page, or {{cursor}}."
    return url_fault(origin.url.replace("{n}", "1").replace("{cursor}", ""))


def _paging_faults(origin: Origin) -> Iterator[tuple[str, str]]:
    paging = origin.pagination
    if paging.cursor_path and (paging.next_selector or paging.next_path or paging.next_header):
        yield ".pagination.cursor_path", "is not used beside a next link. Remove one of the two."
    if _holds(origin, "{cursor}") and not paging.cursor_path:
        yield ".pagination.cursor_path", "is missing, so nothing fills {cursor}. Add it."
    if paging.cursor_path and not _holds(origin, "{cursor}"):
        yield ".pagination.cursor_path", "has nothing to fill. Put {cursor} in the URL or the body."
    if paging.stop_condition == "last_page_text" and not paging.last_page_text:
        yield ".pagination.last_page_text", "is missing. Add the text that the last page shows."


def _origin_doubts(origin: Origin, part: Document) -> Iterator[tuple[str, str]]:
    paging, written = origin.pagination, part.get("pagination", {})
    if written.get("last_page_text") and not paging.last_page_text:
        yield ".pagination.last_page_text", 'is not used unless "stop_condition" names it.'
    has_next = _holds(origin, "{n}") or any(getattr(paging, key) for key in _NEXT_KEYS)
    if written and not has_next and paging.max_pages > 1 and origin.kind.startswith("url"):
        yield ".pagination", "with no {n} and no next link, only one page is read."


def _holds(origin: Origin, placeholder: str) -> bool:
    return placeholder in json.dumps([origin.url, origin.json, dict(origin.form or {})])


def _link_faults(listing: Listing) -> Iterator[tuple[str, str]]:
    if listing.link_prefix and (fault := url_fault(listing.link_prefix)):
        yield ".link_prefix", fault
    if listing.link_path and listing.link_template:
        yield ".link_template", 'an item has one link. Remove "link_path" or "link_template".'
    is_json = listing.items_path or listing.link_path or listing.link_template
    for key in ("link_selector", "item_selector"):
        if getattr(listing, key) and is_json:
            yield f".{key}", "is for HTML, but other keys here are for JSON. Keep to one kind."


def _box_faults(source: Source, listing: Listing) -> Iterator[tuple[str, str]]:
    has_pages = any(origin.kind.startswith("url") for origin in source.origins)
    if has_pages and not listing.has_items and (listing.fields or listing.link_prefix):
        yield "", 'finds no items. Add "link_selector", "item_selector" or "items_path".'
    if source.origins and not has_pages:
        for key in ("link_selector", "item_selector", "items_path", "link_path", "link_template"):
            if getattr(listing, key):
                yield f".{key}", "does nothing: a sitemap or a feed names its own items. Remove it."
    for key in ("scroll", "load_more_selector"):
        if getattr(listing, key) and source.render_mode == "static":
            yield f".{key}", 'needs a browser. Set "render_mode": "playwright".'


def _listing_doubts(source: Source, listing: Listing) -> Iterator[tuple[str, str]]:
    if boxes_are_records(source) and not listing.has_links and not source.key:
        yield (
            "key",
            "the items have no link, so all their values identify them, and one that changes "
            'counts as a new record. Name the fields that identify it, as in "key": ["sku"].',
        )
    for name in source.key:
        if name in source.volatile_names:
            yield "key", f"{name!r} is volatile, and each new value of it makes a new record."
