"""The rules for a config's `pages`, and for the fields that use `page` or `download`."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from bylgja.config.keypath import KeyMessages
from bylgja.config.schema import choice_fault
from bylgja.config.source import Field, FurtherPage, Pagination, Source
from bylgja.config.source.dates import date_fault, is_date
from bylgja.config.source.placeholders import PAGING_NAMES, PLACEHOLDER, names_in
from bylgja.config.source.request_rules import body_faults, header_faults, pagination_faults
from bylgja.model import urls
from bylgja.model.errors import Problem, did_you_mean

_PLACES = ("url", "link_selector", "link_path")


def fields_used_by(page: FurtherPage, source: Source) -> tuple[str, ...]:
    """Return the names of the fields that are filled into a page's URL and body."""
    known = {*source.listing_names, *source.page_names}
    return tuple(name for name in page.placeholders if name in known)


def link_field_of(page: FurtherPage, source: Source) -> str | None:
    """Return the field that holds the page's link, if its `url` is that field and nothing else."""
    alone = PLACEHOLDER.fullmatch(page.url or "")
    return alone[1] if alone and alone[1] in fields_used_by(page, source) else None


def further_problems(source: Source) -> Iterator[Problem]:
    return (Problem(source.file, where, message) for where, message in _key_faults(source))


def _key_faults(source: Source) -> KeyMessages:
    in_box = source.listing.fields if source.listing else ()
    for page in source.pages:
        for key, message in _page_faults(page, source):
            yield f"pages.{page.name}{key}", message
        if not any(field.page == page.name for field in (*in_box, *source.fields)):
            advice = f'Add "page": "{page.name}" to a field, or remove it.'
            yield f"pages.{page.name}", f"no field is read from it. {advice}"
    for number, origin in enumerate(source.origins):
        for depth, level in enumerate(origin.follow):
            yield from _field_faults(
                f"sources[{number}].follow[{depth}].fields", level.fields, None
            )
    names = [page.name for page in source.pages]
    yield from _field_faults("listing.fields", in_box, names)
    yield from _field_faults("fields", source.fields, names)
    for field in (*source.listing_fields, *source.fields):
        if field.name in source.key and field.has_download:
            yield "key", f"{field.name!r} is a download. Read its URL into a field of its own."
        elif field.name in source.key and field.page and field in in_box:
            yield "key", f'{field.name!r} is read from a further page. Move it to "fields".'


def _page_faults(page: FurtherPage, source: Source) -> KeyMessages:
    if fault := choice_fault(_PLACES, [key for key in _PLACES if getattr(page, key)]):
        yield "", fault
        return
    yield from body_faults(page)
    known = (*source.listing_names, *source.page_names)
    for key, template in (("url", page.url), ("json", page.json), ("form", page.form)):
        for name in names_in(template):
            if fault := _placeholder_fault(name, known, is_in_url=key == "url"):
                yield f".{key}", fault
    if page.url and not link_field_of(page, source) and (fault := _url_fault(page.url)):
        yield ".url", fault
    yield from header_faults(
        page.headers or {}, partial(_placeholder_fault, fields=known, is_in_url=True)
    )
    yield from _paging_faults(page, known)


def _placeholder_fault(name: str, fields: Sequence[str], is_in_url: bool) -> str | None:
    if name in fields or name in PAGING_NAMES:
        return None
    if is_date(name) and name.startswith("last_success"):
        return f"{{{name}}} would leave out older values, which are stored. Use {{today-30d}}."
    if is_date(name) or date_fault(name):
        return date_fault(name)
    hint = did_you_mean(name, fields)
    # Braces in a body may be plain text, as in a GraphQL query.
    if not (is_in_url or (name.isidentifier() and hint)):
        return None
    hint = hint or f" The fields are: {', '.join(fields)}."
    return f"{{{name}}} is never filled in: there is no such field.{hint}"


def _url_fault(template: str) -> str | None:
    one, other = (urls.resolve(PLACEHOLDER.sub(n, template), "https://a.example/") for n in "12")
    if not (one and other and urls.is_web(one)) or re.search(r"[\r\n]", template):
        return "is not a valid URL. Write it like /api/stock/{sku} or https://host/stock/{sku}."
    if urls.origin_of(one) != urls.origin_of(other):
        return 'a field cannot choose the host. For a whole link, write only the field: "{link}".'
    return None


def _paging_faults(page: FurtherPage, fields: Sequence[str]) -> KeyMessages:
    paging = page.pagination
    used = set(page.placeholders).difference(fields)
    if ("cursor" in used) != bool(paging.cursor_path):
        message = "and {cursor} in the URL or the body need each other. Add or remove one."
        yield ".pagination.cursor_path", message
    elif paging != Pagination() and not (paging.has_next_link or paging.cursor_path or "n" in used):
        yield ".pagination", "has no {n} and no next link to go by. Add one, or remove it."
    yield from pagination_faults(paging)


def _field_faults(where: str, fields: Sequence[Field], pages: Sequence[str] | None) -> KeyMessages:
    """`pages` is None where no field can be read from a further page."""
    for field in fields:
        place = f"{where}.{field.name}"
        if field.page and pages is None:
            yield f"{place}.page", 'works only on a field of "fields" or "listing.fields" itself.'
        elif field.page and pages is not None and field.page not in pages:
            hint = did_you_mean(field.page, pages) or ' Describe it in "pages".'
            yield f"{place}.page", f"there is no page {field.page!r}.{hint}"
        elif field.page and field.retrieve == "stage":
            yield f"{place}.page", 'is not read by "expression", which uses fields. Remove it.'
        if field.download and field.type != "url":
            yield f"{place}.download", 'needs a URL. Set "type": "url".'
        elif field.has_download and field.is_temporary:
            yield place, 'is not stored, so nothing would name its download. Remove the "_".'
        elif field.download and (field.default is not None or field.has_rules):
            message = 'stores an object, so it takes no "default", "matches" or "one_of".'
            yield f"{place}.download", message
        yield from _field_faults(f"{place}.fields", field.fields, None)
