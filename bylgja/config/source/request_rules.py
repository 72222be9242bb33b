"""The rules for `request`, and the checks that every kind of request shares.

No message here shows a credential.
"""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping

from bylgja.config.keypath import KeyMessages
from bylgja.config.source import (
    Follow,
    FurtherPage,
    Origin,
    Pagination,
    RequestOptions,
    Source,
)
from bylgja.config.source.build import JsonObject, parse_size
from bylgja.config.source.dates import is_date
from bylgja.config.source.placeholders import is_word, names_in
from bylgja.model import urls
from bylgja.model.clock import parse_duration
from bylgja.model.errors import Problem, did_you_mean

_ESCAPE_ADVICE = "In a password, write @ as %40, / as %2F, ? as %3F and # as %23."
_AUTOMATIC_HEADERS = ("accept-encoding", "content-length", "cookie", "host", "transfer-encoding")


def request_problems(source: Source, document: JsonObject) -> Iterator[Problem]:
    request = source.request
    faults = (
        *_header_and_cookie_faults(request),
        *_limit_faults(document.get("request", {})),
        *_address_faults(request),
    )
    for key, message in faults:
        yield Problem(source.file, f"request.{key}", message)


def _header_and_cookie_faults(request: RequestOptions) -> KeyMessages:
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


def _limit_faults(written: JsonObject) -> KeyMessages:
    for key, parse in (("timeout", parse_duration), ("max_bytes", parse_size)):
        try:
            if key in written and not parse(written[key]):
                yield key, f"must be more than 0, but is {written[key]!r}."
        except ValueError as error:
            yield key, f"{error}."


def _address_faults(request: RequestOptions) -> KeyMessages:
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


def url_fault(url: str) -> str | None:
    """Return why `url` cannot be fetched, or None if it is a valid http or https URL."""
    resolved = urls.resolve(url)
    if resolved and urls.is_web(resolved) and not re.search(r"[\r\n]", url):
        return None
    if "@" in url:
        return f"is not a valid http or https URL. {_ESCAPE_ADVICE}"
    shown = url.partition("?")[0]
    return f"{shown!r} is not a valid http or https URL. Write it whole: https://host/path"


def body_faults(request: Origin | Follow | FurtherPage) -> KeyMessages:
    if request.json is not None and request.form is not None:
        yield ".form", 'a request has one body. Remove "json" or "form".'
    if request.method == "GET" and (request.json is not None or request.form is not None):
        yield ".method", "a GET has no body. Use POST, or put the values into the URL."


def pagination_faults(paging: Pagination) -> KeyMessages:
    """Check the keys that do not depend on the request's placeholders."""
    if paging.cursor_path and paging.has_next_link:
        yield ".pagination.cursor_path", "is not used beside a next link. Remove one of the two."
    if paging.stop_condition == "last_page_text" and not paging.last_page_text:
        yield ".pagination.last_page_text", "is missing. Add the text that the last page shows."


def header_faults(headers: Mapping[str, str], fault_of: Callable[[str], str | None]) -> KeyMessages:
    """Check the `headers` of a level or a further page. `fault_of` checks a placeholder's name."""
    for header, value in headers.items():
        where = f".headers.{header}"
        if header.lower() in _AUTOMATIC_HEADERS:
            yield where, "cannot be set for one request. Remove it."
        elif not value.isprintable():
            yield where, "holds a line break or a control character. Remove it."
        # Other braces may be meant as they stand, as in a header that holds JSON.
        names = (name for name in names_in(value) if is_word(name) or is_date(name))
        yield from ((where, fault) for name in names if (fault := fault_of(name)))


def unfilled_message(name: str, known: Collection[str]) -> str:
    advice = did_you_mean(name, known) or f" The names here are: {', '.join(sorted(known))}."
    return f"{{{name}}} is never filled in.{advice}"
