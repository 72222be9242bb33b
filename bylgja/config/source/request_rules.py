"""Rules for `request` that a schema cannot state. No message shows a credential."""

import os
import re
from collections.abc import Iterator

from bylgja.config.source import RequestOptions, Source
from bylgja.config.source.build import Document, parse_size
from bylgja.model import urls
from bylgja.model.clock import parse_duration
from bylgja.model.errors import Problem

_ESCAPE_ADVICE = "In a password, write @ as %40, / as %2F, ? as %3F and # as %23."


def request_problems(source: Source, document: Document) -> Iterator[Problem]:
    request = source.request
    faults = (
        *_unsendable(request),
        *_bad_amounts(document.get("request", {})),
        *_bad_places(request),
    )
    for key, message in faults:
        yield Problem(source.file, f"request.{key}", message)


def url_fault(url: str) -> str | None:
    """Why `url` is not a place to fetch from."""
    resolved = urls.resolve(url)
    if resolved and urls.is_web(resolved) and not re.search(r"[\r\n]", url):
        return None
    if "@" in url:
        return f"is not a valid http or https URL. {_ESCAPE_ADVICE}"
    shown = url.partition("?")[0]
    return f"{shown!r} is not a valid http or https URL. Write it whole: https://host/path"


def _unsendable(request: RequestOptions) -> Iterator[tuple[str, str]]:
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


def _bad_amounts(written: Document) -> Iterator[tuple[str, str]]:
    for key, parse in (("timeout", parse_duration), ("max_bytes", parse_size)):
        try:
            if key in written and not parse(written[key]):
                yield key, f"must be more than 0, but is {written[key]!r}."
        except ValueError as error:
            yield key, f"{error}."


def _bad_places(request: RequestOptions) -> Iterator[tuple[str, str]]:
    if request.login and (fault := url_fault(request.login.url)):
        yield "login.url", fault
    if request.proxy and url_fault(request.proxy):
        yield "proxy", f"is not an HTTP proxy's URL, such as http://host:3128. {_ESCAPE_ADVICE}"
    if request.ca_bundle and not os.access(request.ca_bundle, os.R_OK):
        yield "ca_bundle", f"{request.ca_bundle} is missing or unreadable. Name a PEM file."
    for number, host in enumerate(request.allowed_domains):
        name = host.removeprefix("*.")
        if re.search(r"[/@*?#\s]", name) or not urls.resolve(f"http://{name}"):
            message = f"{host!r} is not a host's name. Write each alone, as in cdn.shop.example."
            yield f"allowed_domains[{number}]", message
