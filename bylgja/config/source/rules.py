"""The rules for a config that a schema cannot express.

Some keys must appear together, and some names must refer to fields that exist. A key that would do
nothing is an error. No message shows a credential.
"""

import os
import re
from collections.abc import Iterator

from bylgja.config.source import Field, Listing, Origin, RequestOptions, Source
from bylgja.config.source.build import ORIGIN_KINDS, JsonObject, parse_size, uses_value
from bylgja.config.source.dates import date_fault, is_date
from bylgja.config.source.nesting import listing_within_faults, nesting_faults
from bylgja.config.source.placeholders import PAGING_NAMES, PLACEHOLDER
from bylgja.config.source.request_rules import unfilled_message
from bylgja.config.source.routes import route_fault
from bylgja.model import urls
from bylgja.model.clock import parse_duration
from bylgja.model.errors import Problem, did_you_mean

_NEXT_KEYS = ("next_selector", "next_path", "cursor_path", "next_header")
# For each key: the kinds of `retrieve` that use it, and the kinds that require it.
_KEYS_OF_RETRIEVE = {
    "attr": (("attr", "regexp", "regexpall", "json"), ("attr",)),
    "pattern": (("regexp", "regexpall"), ("regexp", "regexpall")),
    "key_selector": (("batch_fields",), ("batch_fields",)),
    "value_selector": (("batch_fields",), ("batch_fields",)),
    "expression": (("stage",), ("stage",)),
    "path": (
        ("json", "jsonld", "product", "plaintext", "regexp", "regexpall"),
        ("json", "jsonld", "product"),
    ),
}
_KEYS_OF_TYPE = {
    "decimal_separator": ("number", "integer"),
    "date_format": ("date", "datetime"),
    "date_order": ("date", "datetime"),
    "date_prefer": ("date", "datetime"),
    "language": ("number", "integer", "date", "datetime"),
}
_ESCAPE_ADVICE = "In a password, write @ as %40, / as %2F, ? as %3F and # as %23."
_KeyMessages = Iterator[tuple[str, str]]  # the key path below the part checked, and the message

NEVER_NUMBERS = ("boolean", "date", "datetime", "url")


def listing_problems(source: Source, document: JsonObject) -> Iterator[Problem]:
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
    if source.listing:
        for key, message in (*_link_faults(source.listing), *_box_faults(source, source.listing)):
            yield Problem(source.file, f"listing{key}", message)
        for where, message in _listing_warnings(source, source.listing):
            yield Problem(source.file, where, message, is_warning=True)


def _origin_faults(origin: Origin, part: JsonObject) -> _KeyMessages:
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


def _paging_faults(origin: Origin) -> _KeyMessages:
    paging = origin.pagination
    if paging.cursor_path and (paging.next_selector or paging.next_path or paging.next_header):
        yield ".pagination.cursor_path", "is not used beside a next link. Remove one of the two."
    if _has_placeholder(origin, "{cursor}") and not paging.cursor_path:
        yield ".pagination.cursor_path", "is missing, so nothing fills {cursor}. Add it."
    if paging.cursor_path and not _has_placeholder(origin, "{cursor}"):
        yield ".pagination.cursor_path", "has nothing to fill. Put {cursor} in the URL or the body."
    if paging.total_selector and paging.total_path:
        yield ".pagination.total_path", 'a listing has one total. Remove it or "total_selector".'
    if paging.stop_condition == "last_page_text" and not paging.last_page_text:
        yield ".pagination.last_page_text", "is missing. Add the text that the last page shows."


def _origin_warnings(origin: Origin, part: JsonObject) -> _KeyMessages:
    paging, written = origin.pagination, part.get("pagination", {})
    if written.get("last_page_text") and not paging.last_page_text:
        yield ".pagination.last_page_text", 'is not used unless "stop_condition" names it.'
    has_next = _has_placeholder(origin, "{n}") or any(getattr(paging, key) for key in _NEXT_KEYS)
    pages = written.keys() - {"total_selector", "total_path"}
    if pages and not has_next and paging.max_pages > 1 and origin.kind.startswith("url"):
        yield ".pagination", "with no {n} and no next link, only one page is read."


def _has_placeholder(origin: Origin, placeholder: str) -> bool:
    return placeholder.strip("{}") in origin.placeholders


def _link_faults(listing: Listing) -> _KeyMessages:
    yield from listing_within_faults(listing)
    if listing.link_prefix and (fault := url_fault(listing.link_prefix)):
        yield ".link_prefix", fault
    if listing.link_path and listing.link_template:
        yield ".link_template", 'an item has one link. Remove "link_path" or "link_template".'
    is_json = listing.items_path or listing.link_path or listing.link_template
    for key in ("link_selector", "item_selector"):
        if getattr(listing, key) and is_json:
            yield f".{key}", "is for HTML, but other keys here are for JSON. Keep to one kind."


def _box_faults(source: Source, listing: Listing) -> _KeyMessages:
    has_pages = any(origin.kind.startswith("url") for origin in source.origins)
    if has_pages and not listing.has_items and (listing.fields or listing.link_prefix):
        yield "", 'finds no items. Add "link_selector", "item_selector" or "items_path".'
    if source.origins and not has_pages:
        keys = ("link_selector", "item_selector", "items_path", "link_path", "link_template")
        for key in ("within",) if listing.within else keys:
            if getattr(listing, key):
                yield f".{key}", "does nothing: a sitemap or a feed names its own items. Remove it."
    for key in ("scroll", "load_more_selector"):
        if getattr(listing, key) and source.render_mode == "static":
            yield f".{key}", 'needs a browser. Set "render_mode": "playwright".'


def _listing_warnings(source: Source, listing: Listing) -> _KeyMessages:
    if boxes_are_records(source) and not listing.has_links and not source.key:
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


def field_problems(source: Source) -> Iterator[Problem]:
    names = (*source.listing_names, *source.page_names)
    for group, fields, is_on_page in _field_groups(source):
        for field in fields:
            where = f"{group}.{field.name}"
            yield from _one_field(source, where, field, is_on_page or bool(field.page), names)
    # A transform may add fields that the config does not name.
    yield from _unknown_fields(source, "key", () if source.transform else source.key, names)
    required = () if source.transform else source.health.required_fields
    yield from _unknown_fields(source, "health.required_fields", required, source.field_names)
    read = (*(field.name for field in source.listing_fields), *source.page_names)
    if all(name.startswith("_") for name in read) and not (read and source.transform):
        advice = 'Add one whose name does not start with "_", such as "title": {"selector": "h1"}.'
        yield Problem(source.file, "fields", f"there is no field to store. {advice}")
    mapped = source.batch_fields.mapping if source.batch_fields else {}
    for label, name in mapped.items():
        if any(field.name == name for field in source.fields):
            message = f"'{name}' is also in \"fields\". Rename one of the two."
            yield Problem(source.file, f"batch_fields.mapping.{label}", message)


def _one_field(
    source: Source, where: str, field: Field, is_on_page: bool, names: tuple[str, ...]
) -> Iterator[Problem]:
    for key, message in (
        *nesting_faults(field),
        *_unused_keys(field),
        *_missing_keys(field, is_on_page and not (field.within or field.fields)),
        *_value_rule_faults(field),
    ):
        yield Problem(source.file, where + key, message)
    yield from _unknown_fields(source, f"{where}.deps", field.deps, names)
    has_box = field.selectors or field.xpath or field.path or field.within
    names = (*(inner.name for inner in field.fields), *names)
    for inner in field.fields:
        place = f"{where}.fields.{inner.name}"
        yield from _one_field(source, place, inner, is_on_page and not has_box, names)


def boxes_are_records(source: Source) -> bool:
    listing = source.listing
    return bool(listing and listing.has_items and not (listing.has_links and listing.follow_links))


def _field_groups(source: Source) -> Iterator[tuple[str, tuple[Field, ...], bool]]:
    """Yield each group's key path, its fields, and whether they are read on a whole page."""
    for number, origin in enumerate(source.origins):
        for depth, level in enumerate(origin.follow):
            yield (
                f"sources[{number}].follow[{depth}].fields",
                level.fields,
                not (level.has_items or level.is_json),
            )
    if source.listing:
        yield "listing.fields", source.listing.fields, False
    follows_links = not source.listing or source.listing.follow_links
    yield "fields", source.fields, follows_links and not boxes_are_records(source)


def _value_rule_faults(field: Field) -> _KeyMessages:
    given = [key for key in ("min", "max", "matches") if getattr(field, key) is not None]
    for key in (*given, *(("one_of",) if field.one_of else ())):
        if field.is_temporary:
            yield f".{key}", "judges stored values, and this field is not stored. Remove it."
        elif key in ("min", "max") and field.type in NEVER_NUMBERS:
            yield f".{key}", f'compares numbers, but "type" is {field.type}. Remove it.'
    if field.min is not None and field.max is not None and field.min > field.max:
        yield ".min", f'{field.min} is above "max", {field.max}, so no value could pass.'


def _unused_keys(field: Field) -> _KeyMessages:
    for key, (kinds, _) in _KEYS_OF_RETRIEVE.items():
        if getattr(field, key) and field.retrieve not in kinds:
            advice = f'Set "retrieve": "{kinds[0]}", or remove it.'
            yield f".{key}", f'does nothing with "retrieve": "{field.retrieve}". {advice}'
    for key, types in _KEYS_OF_TYPE.items():
        if getattr(field, key) and field.type not in types:
            yield f".{key}", f'does nothing unless "type" is {" or ".join(types)}. Set the type.'
    if field.selectors and field.xpath:
        yield ".xpath", 'a field has either "selector" or "xpath". Remove one.'
    if field.retrieve == "stage" and (field.selectors or field.xpath):
        place = ".selector" if field.selectors else ".xpath"
        yield place, 'is not read by "expression". To rework it, use "stage": "return value…".'
    if field.deps and not (field.stage or field.expression):
        yield ".deps", 'does nothing without "stage" or "expression". Add one, or remove it.'
    if field.required and field.optional:
        yield ".optional", "a field cannot be both required and optional. Remove one."


def _missing_keys(field: Field, is_on_page: bool) -> _KeyMessages:
    for key, (_, kinds) in _KEYS_OF_RETRIEVE.items():
        if field.retrieve in kinds and not getattr(field, key):
            yield f".{key}", f'is missing: "retrieve": "{field.retrieve}" needs it. Add it.'
    if field.retrieve == "product":
        yield from _product_faults(field, is_on_page)
    has_place = field.selectors or field.xpath or field.path
    reads_element = field.retrieve in ("plaintext", "attr", "html") and (
        not field.stage or uses_value(field.stage)
    )
    if is_on_page and reads_element and not has_place:
        yield "", 'does not say where its value is. Add "selector", "xpath" or "path".'
    elif field.retrieve == "batch_fields" and not has_place:
        yield ".selector", "is missing. Add a selector for the rows."


def _product_faults(field: Field, is_on_page: bool) -> _KeyMessages:
    places = {"selector": field.selectors, "xpath": field.xpath, "within": field.within}
    for key in (key for key, value in places.items() if value):
        yield (
            f".{key}",
            'does nothing with "retrieve": "product", which needs none. Remove it.',
        )
    if not is_on_page:
        advice = 'Move the field to the "fields" that are read from each item\'s own page.'
        yield ".retrieve", f'"product" reads a whole page, and not a part of one. {advice}'


def _unknown_fields(
    source: Source, where: str, wanted: tuple[str, ...], names: tuple[str, ...]
) -> Iterator[Problem]:
    for name in wanted:
        if name not in names:
            yield Problem(source.file, where, no_such_field(name, names))


def no_such_field(name: str, names: tuple[str, ...]) -> str:
    advice = did_you_mean(name, names) or f" The fields are: {', '.join(names)}."
    return f"there is no field {name!r}.{advice}"


def request_problems(source: Source, document: JsonObject) -> Iterator[Problem]:
    request = source.request
    faults = (
        *_header_faults(request),
        *_bad_amounts(document.get("request", {})),
        *_bad_places(request),
    )
    for key, message in faults:
        yield Problem(source.file, f"request.{key}", message)


def url_fault(url: str) -> str | None:
    """Return why `url` cannot be fetched, or None if it is a valid http or https URL."""
    resolved = urls.resolve(url)
    if resolved and urls.is_web(resolved) and not re.search(r"[\r\n]", url):
        return None
    if "@" in url:
        return f"is not a valid http or https URL. {_ESCAPE_ADVICE}"
    shown = url.partition("?")[0]
    return f"{shown!r} is not a valid http or https URL. Write it whole: https://host/path"


def _header_faults(request: RequestOptions) -> _KeyMessages:
    for group, values in (("headers", request.headers), ("cookies", request.cookies)):
        for name, value in values.items():
            if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", value):
                yield f"{group}.{name}", "holds a line break or a control character. Remove it."
            elif re.search(r"[^\x00-\xff]", value):
                yield f"{group}.{name}", "holds a character outside Latin-1. Percent-encode it."
            elif group == "cookies" and ";" in value:
                yield f"{group}.{name}", "holds a ';'. Give each cookie a key of its own."
    seen = set()
    for name in request.headers:
        if name.lower() in seen:
            yield f"headers.{name}", "is written twice, in different letter case. Remove one."
        seen.add(name.lower())


def _bad_amounts(written: JsonObject) -> _KeyMessages:
    for key, parse in (("timeout", parse_duration), ("max_bytes", parse_size)):
        try:
            if key in written and not parse(written[key]):
                yield key, f"must be more than 0, but is {written[key]!r}."
        except ValueError as error:
            yield key, f"{error}."


def _bad_places(request: RequestOptions) -> _KeyMessages:
    if request.login and (fault := url_fault(request.login.url)):
        yield "login.url", fault
    if request.proxy and not urls.proxy_url(request.proxy):
        examples = "http://host:3128 or socks5h://host:1080"
        yield "proxy", f"is not an HTTP or SOCKS proxy's URL, such as {examples}. {_ESCAPE_ADVICE}"
    if request.ca_bundle and not os.access(request.ca_bundle, os.R_OK):
        yield "ca_bundle", f"{request.ca_bundle} is missing or unreadable. Name a PEM file."
    for number, host in enumerate(request.allowed_domains):
        name = host.removeprefix("*.")
        if re.search(r"[/@*?#\s]", name) or not urls.resolve(f"http://{name}"):
            message = f"{host!r} is not a host's name. Write each alone, as in cdn.shop.example."
            yield f"allowed_domains[{number}]", message


def gone_problems(source: Source, document: JsonObject) -> Iterator[Problem]:
    for number, rule in enumerate(source.gone_when):
        where = f"gone_when[{number}]" if isinstance(document["gone_when"], list) else "gone_when"
        if (rule.selector is None) == (rule.text is None):
            message = 'needs either "selector" or "text". For several signs, write a list of them.'
            yield Problem(source.file, where, message)
        elif rule.text is not None and not rule.text.strip():
            yield Problem(source.file, f"{where}.text", "is blank, so every page would match.")
    if source.gone_when and boxes_are_records(source) and not source.routes:
        message = "is tested on detail pages, and this config requests none. Remove it."
        yield Problem(source.file, "gone_when", message)
