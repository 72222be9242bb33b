"""Builds requests from a URL and a body that hold `{name}` placeholders.

Only the names that are given a value are replaced, so other braces stay as they are written. A
value is never searched for further placeholders.
"""

import json
import re
from collections.abc import Callable, Collection, Mapping
from urllib.parse import quote, urlencode

from bylgja.config.source.placeholders import PLACEHOLDER, names_in
from bylgja.extract.errors import ParseError
from bylgja.extract.jsondata import as_text
from bylgja.model import urls
from bylgja.model.fetching import Request
from bylgja.model.records import Value, Values
from bylgja.model.text import shorten

JSON_TYPE = "application/json"
FORM_TYPE = "application/x-www-form-urlencoded"

_DOT_SEGMENT = re.compile(r"(?:^|/)\.\.?(?=/|$)")


class TemplateError(ParseError):
    """The values give no URL, or one that leads somewhere else than the template says."""


class RequestTemplate:
    """A request whose URL, headers and `json` or `form` body may hold placeholders."""

    def __init__(
        self,
        url: str,
        method: str = "GET",
        json: Value = None,
        form: Values | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self._url = url
        self._method = method.upper()
        self._json = json
        self._form = form
        self._headers = headers or {}
        self.names = names_in(url, json, form, headers)

    def with_url(self, url: str) -> "RequestTemplate":
        return RequestTemplate(url, self._method, self._json, self._form, self._headers)

    def request(
        self, values: Values, base: str | None = None, trusted: Collection[str] = ()
    ) -> Request:
        """Return the request with these values filled in. A relative URL starts from `base`.

        Only the names in `trusted`, whose values the config gives, may choose the host or lead
        out of the template's path. Raises TemplateError.
        """
        return self.request_to(self._filled_url(values, base, trusted), values)

    def request_to(self, url: str, values: Values) -> Request:
        """Return the request with this template's method, headers and body, for another URL.

        Raises TemplateError.
        """
        body = content_type = None
        if self._json is not None:
            body, content_type = json.dumps(fill_json(self._json, values)), JSON_TYPE
        elif self._form is not None:
            pairs = [
                (name, _spelled(fill_json(each, values)))
                for name, value in self._form.items()
                for each in (value if isinstance(value, list) else [value])
            ]
            body, content_type = urlencode(pairs, errors="replace"), FORM_TYPE
        headers = tuple((n, fill_text(text, values).strip()) for n, text in self._headers.items())
        for name, value in headers:
            if not value.isprintable():
                raise TemplateError(f"the header {name} would hold a control character")
        return Request(
            url, method=self._method, body=body, content_type=content_type, headers=headers
        )

    def _filled_url(self, values: Values, base: str | None, trusted: Collection[str]) -> str:
        written = fill_url(self._url, values)
        url = web_url(written, base)
        foreign = [
            name
            for name in names_in(self._url)
            if values.get(name) is not None and name not in trusted
        ]
        if foreign:
            neutral = fill_url(self._url, {**values, **dict.fromkeys(foreign, "0")})
            meant = urls.resolve(neutral, base)
            is_same_host = meant is not None and urls.origin_of(meant) == urls.origin_of(url)
            if not is_same_host or _dot_segments(written) > _dot_segments(neutral):
                shown = ", ".join(
                    f"{{{n}}} is {shorten(_spelled(values[n]), 60)!r}" for n in foreign
                )
                raise TemplateError(f"{shown}, which would change the URL's host or leave its path")
        return url


def web_url(link: str, base: str | None) -> str:
    """Return the absolute URL. Raises TemplateError."""
    url = urls.resolve(link, base)
    if url is None or not urls.is_web(url):
        raise TemplateError(f"{shorten(link, 200)!r} is not a valid http or https URL")
    return url


def fill_url(template: str, values: Values) -> str:
    """Fill in the known placeholders, percent-encoded. Null is filled in as no text."""
    return _replaced(template, values, lambda text: quote(text, safe="", errors="replace"))


def fill_text(template: str, values: Values) -> str:
    """Fill in the known placeholders as plain text."""
    return _replaced(template, values, str)


def fill_json(template: Value, values: Values) -> Value:
    """Fill in the known placeholders. One that stands alone keeps its value's type."""
    if isinstance(template, dict):
        return {key: fill_json(value, values) for key, value in template.items()}
    if isinstance(template, list):
        return [fill_json(value, values) for value in template]
    if not isinstance(template, str):
        return template
    if (alone := PLACEHOLDER.fullmatch(template)) and alone[1] in values:
        return values[alone[1]]
    return fill_text(template, values)


def _replaced(template: str, values: Values, escape: Callable[[str], str]) -> str:
    return PLACEHOLDER.sub(
        lambda found: escape(_spelled(values[found[1]])) if found[1] in values else found[0],
        template,
    )


def _spelled(value: Value) -> str:
    return "" if value is None else as_text(value)


def _dot_segments(url: str) -> int:
    """Count `.` and `..` in the path. No escape keeps a URL parser from resolving them."""
    return len(_DOT_SEGMENT.findall(re.split("[?#]", url)[0]))
