"""The rules for requests that depend on something: `each`, dates, `follow` levels and tokens."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from zoneinfo import ZoneInfo

from bylgja.config.source import Follow, Origin, Source
from bylgja.config.source.dates import date_fault, is_date
from bylgja.config.source.placeholders import PAGING_NAMES, PLACEHOLDER, names_in, texts_in
from bylgja.model.errors import Problem, did_you_mean

_WORD = re.compile(r"\w+")
_SET_FOR_YOU = ("accept-encoding", "content-length", "cookie", "host", "transfer-encoding")
_Found = Iterator[tuple[str, str, bool]]  # the key path, the message, and whether it is a warning


def placeholder_problems(source: Source) -> Iterator[Problem]:
    for number, origin in enumerate(source.origins):
        found = [*_each(origin), *_zone(origin), *_dates(origin, origin.kind, origin.url, "")]
        known = {*PAGING_NAMES, *origin.meta_names}
        for depth, level in enumerate(origin.follow):
            known |= {field.name for field in level.fields}
            where = f".follow[{depth}]"
            found += _dates(level, "link_template", level.link_template, where)
            found += [(where + key, text, warns) for key, text, warns in _level(level, known)]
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


def login_problems(source: Source) -> Iterator[Problem]:
    login, headers = source.request.login, source.request.headers
    users = [name for name, value in headers.items() if "{token}" in value]
    if users and not (login and login.token_path):
        message = "sends {token} as it stands. To have it filled in, set request.login.token_path."
        yield Problem(source.file, f"request.headers.{users[0]}", message, is_warning=True)
    read = {f.name for origin in source.origins for level in origin.follow for f in level.fields}
    for header, value in headers.items():
        for name in sorted(read.intersection(names_in(value)) - {"token"}):
            message = (
                f"sends {{{name}}} as it stands. To have that field filled in, move the header to "
                'the "headers" of its follow level.'
            )
            yield Problem(source.file, f"request.headers.{header}", message, is_warning=True)
    if login is None:
        return
    faults = {}
    if bool(login.form) == (login.json is not None):
        faults["form"] = 'a login has one body. Write either "form" or "json".'
    if login.token_path and not users:
        example = '{"Authorization": "Bearer {token}"}'
        faults["token_path"] = f"has nothing to fill. Add request.headers, such as {example}."
    if login.token_path and login.success_selector:
        faults["success_selector"] = 'is not used beside "token_path". Remove it.'
    for key, message in faults.items():
        yield Problem(source.file, f"request.login.{key}", message)


def header_faults(
    headers: Mapping[str, str], fault_of: Callable[[str], str | None]
) -> Iterator[tuple[str, str]]:
    """Check the `headers` of a level or a further page. `fault_of` checks a placeholder's name."""
    for header, value in headers.items():
        where = f".headers.{header}"
        if header.lower() in _SET_FOR_YOU:
            yield where, "cannot be set for one request. Remove it."
        elif not value.isprintable():
            yield where, "holds a line break or a control character. Remove it."
        # Other braces may be meant as they stand, as in a header that holds JSON.
        names = (name for name in names_in(value) if _WORD.fullmatch(name) or is_date(name))
        yield from ((where, fault) for name in names if (fault := fault_of(name)))


def unfilled_message(name: str, known: Collection[str]) -> str:
    advice = did_you_mean(name, known) or f" The names here are: {', '.join(sorted(known))}."
    return f"{{{name}}} is never filled in.{advice}"


def _each(origin: Origin) -> _Found:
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


def _zone(origin: Origin) -> _Found:
    if origin.timezone == "UTC":
        return
    try:
        ZoneInfo(origin.timezone)
    except (KeyError, ValueError, OSError):
        message = f"{origin.timezone!r} is not a time zone. Write one like Europe/Berlin."
        yield ".timezone", message, False
    if not origin.dates:
        yield ".timezone", "does nothing without a date such as {today}. Remove it.", False


def _dates(request: Origin | Follow, url_key: str, url: str | None, where: str) -> _Found:
    for key, part in ((url_key, url), ("json", request.json), ("form", request.form)):
        for name in names_in(part):
            if fault := date_fault(name):
                # In a body it may be meant as it stands, as `{today: sales}` is in GraphQL.
                yield f"{where}.{key}", fault, key != url_key and not is_date(name)


def _level(level: Follow, known: Collection[str]) -> _Found:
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
    if level.json is not None and level.form is not None:
        yield ".form", 'a request has one body. Remove "json" or "form".', False
    elif level.method == "GET" and (level.json is not None or level.form is not None):
        yield ".method", "a GET has no body. Use POST, or put the values into the URL.", False
    for name in names_in(level.link_template) if is_html else ():
        if name not in known and not is_date(name):
            yield ".link_template", unfilled_message(name, known), False
    yield from _unfilled_in_body(level, known, is_html)

    def fault_of(name: str) -> str | None:
        if is_date(name):
            return date_fault(name)
        return None if name in known else unfilled_message(name, known)

    yield from ((key, text, False) for key, text in header_faults(level.headers or {}, fault_of))


def _unfilled_in_body(level: Follow, known: Collection[str], is_html: bool) -> _Found:
    for key, body in (("json", level.json), ("form", level.form)):
        for text in texts_in(body):
            is_lone = bool(PLACEHOLDER.fullmatch(text))
            # Other braces suggest a query language, and a lone name may be a JSON item's key.
            if "{" in PLACEHOLDER.sub("", text) or (is_lone and not is_html):
                continue
            for name in filter(_WORD.fullmatch, names_in(text)):
                if name not in known and not is_date(name):
                    yield f".{key}", unfilled_message(name, known), not is_lone
