"""The rules for a config whose `sources` are data files."""

from collections.abc import Iterator
from importlib.util import find_spec

from bylgja.config.source import Listing, Origin, Source
from bylgja.model.errors import MissingExtraError, Problem
from bylgja.model.files import format_named

_MODULE_OF_EXTRA = {"pdf": "pypdf", "xlsx": "openpyxl"}


def file_problems(source: Source) -> Iterator[Problem]:
    for number, origin in enumerate(source.origins):
        for key, message in _origin_faults(origin):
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


def _origin_faults(origin: Origin) -> Iterator[tuple[str, str]]:
    file = origin.file
    for key in ("format", "member", "sheet"):
        if getattr(file, key) and origin.kind in ("sitemap", "feed"):
            yield key, f"does nothing for a {origin.kind}. Remove it."
    if file.sheet and file.format not in (None, "xlsx"):
        yield "sheet", f'is for xlsx, but "format" is {file.format}. Remove it.'
    if file.is_set and origin.pagination.next_selector:
        yield "pagination.next_selector", "finds nothing in a file. Use {n} or next_header."


def _selector_faults(source: Source) -> Iterator[tuple[str, str]]:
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
