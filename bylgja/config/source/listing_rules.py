"""The rules for `listing` and `gone_when` that a schema cannot express."""

from collections.abc import Iterator

from bylgja.config.keypath import KeyMessages
from bylgja.config.source import Listing, Source
from bylgja.config.source.build import JsonObject
from bylgja.config.source.field_rules import within_faults
from bylgja.config.source.request_rules import url_fault
from bylgja.model.errors import Problem

_DATA_KEYS = ("items_path", "link_path", "link_template")
_MARKUP_KEYS = ("item_selector", "link_selector")


def listing_problems(source: Source) -> Iterator[Problem]:
    if source.listing:
        for key, message in (*_link_faults(source.listing), *_box_faults(source, source.listing)):
            yield Problem(source.file, f"listing{key}", message)
        for where, message in _listing_warnings(source, source.listing):
            yield Problem(source.file, where, message, is_warning=True)


def _link_faults(listing: Listing) -> KeyMessages:
    yield from _piece_faults(listing)
    if listing.link_prefix and (fault := url_fault(listing.link_prefix)):
        yield ".link_prefix", fault
    if listing.link_path and listing.link_template:
        yield ".link_template", 'an item has one link. Remove "link_path" or "link_template".'
    is_json = listing.items_path or listing.link_path or listing.link_template
    for key in _MARKUP_KEYS:
        if getattr(listing, key) and is_json:
            yield f".{key}", "is for HTML, but other keys here are for JSON. Keep to one kind."


def _piece_faults(listing: Listing) -> KeyMessages:
    yield from within_faults(listing.within)
    if not listing.within:
        return
    kind = listing.within[-1].format
    wrong, right = (_DATA_KEYS, _MARKUP_KEYS) if kind == "html" else (_MARKUP_KEYS, _DATA_KEYS)
    for key in wrong:
        if getattr(listing, key):
            yield f".{key}", f'cannot read what "as": "{kind}" gives. Use "{right[0]}".'
    if not listing.has_items:
        yield "", 'finds no items in the piece. Add "link_selector" or "item_selector".'


def _box_faults(source: Source, listing: Listing) -> KeyMessages:
    has_pages = any(origin.kind.startswith("url") for origin in source.origins)
    if has_pages and not listing.has_items and (listing.fields or listing.link_prefix):
        yield "", 'finds no items. Add "link_selector", "item_selector" or "items_path".'
    if source.origins and not has_pages:
        for key in ("within",) if listing.within else (*_MARKUP_KEYS, *_DATA_KEYS):
            if getattr(listing, key):
                yield f".{key}", "does nothing: a sitemap or a feed names its own items. Remove it."
    for key in ("scroll", "load_more_selector"):
        if getattr(listing, key) and source.render_mode == "static":
            yield f".{key}", 'needs a browser. Set "render_mode": "playwright".'


def _listing_warnings(source: Source, listing: Listing) -> KeyMessages:
    if source.boxes_are_records and not listing.has_links and not source.key:
        yield (
            "key",
            "the items have no link, so all their values identify them, and one that changes "
            'counts as a new record. Name the fields that identify it, as in "key": ["sku"].',
        )
    for name in source.key:
        if name in source.volatile_names:
            yield "key", f"{name!r} is volatile, and each new value of it makes a new record."
        elif (field := source.fields_by_route.get((name,))) and field.date_prefer:
            yield "key", f'{name!r} makes a new record each day if the page says "3 days ago".'


def gone_problems(source: Source, document: JsonObject) -> Iterator[Problem]:
    for number, rule in enumerate(source.gone_when):
        where = f"gone_when[{number}]" if isinstance(document["gone_when"], list) else "gone_when"
        if (rule.selector is None) == (rule.text is None):
            message = 'needs either "selector" or "text". For several signs, write a list of them.'
            yield Problem(source.file, where, message)
        elif rule.text is not None and not rule.text.strip():
            yield Problem(source.file, f"{where}.text", "is blank, so every page would match.")
    if source.gone_when and source.boxes_are_records and not source.routes:
        message = "is tested on detail pages, and this config requests none. Remove it."
        yield Problem(source.file, "gone_when", message)
