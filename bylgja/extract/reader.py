"""Reads HTML for the fetcher: tests a selector, finds a refresh, and fills in a login form."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

from bylgja.extract.document import Document, Scope, parse_document
from bylgja.extract.errors import ParseError
from bylgja.extract.html.tree import Element, attribute_of, is_inside
from bylgja.extract.html.visible import visible_text
from bylgja.extract.links import resolve_link
from bylgja.extract.selectors import CssSelector
from bylgja.extract.submitting import form_values, forms_in, kind_of, submission
from bylgja.model import urls
from bylgja.model.fetching import Page, Request

_REFRESH = re.compile(r"""\s*(\d{1,9})[\d.]*\s*[;,\s]\s*(?:url\s*=\s*)?(["']?)(.*)""", re.I | re.S)
_LONGEST_DELAY_SECONDS = 10
_LONGEST_NOTICE = 400
_NOTICE = re.compile(r"redirect|\bmoved\b|forwarded|please wait|weiter(?:ge)?leit|redirig", re.I)

_compiled = lru_cache(maxsize=64)(CssSelector)


class HtmlReader:
    """Implements `PageReader`. It keeps no state, so any thread may call it."""

    def __init__(self, encoding: str | None = None) -> None:
        self._encoding = encoding

    def matches(self, page: Page, selector: str) -> bool:
        try:
            scope = Scope.of(parse_document(page, self._encoding))
            return _compiled(selector).first(scope) is not None
        except ParseError:
            return False

    def refresh_target(self, page: Page) -> str | None:
        try:
            document = parse_document(page, self._encoding)
        except ParseError:
            return None
        if document.html is None or (refresh := _refresh_of(document)) is None:
            return None
        (seconds, url), root = refresh, document.html.root
        text = visible_text(root)
        if seconds > _LONGEST_DELAY_SECONDS or len(text) > _LONGEST_NOTICE:
            return None
        if seconds == 0 or not text or _NOTICE.search(text):
            return url
        # A short page that is shown for a while may have content, unless it only links onward.
        links = {resolve_link(attribute_of(a, "href") or "", document) for a in root.css("a[href]")}
        return url if links == {url} else None

    def login_request(self, page: Page, form: Mapping[str, str]) -> Request | None:
        try:
            document = parse_document(page, self._encoding, "html")
        except ParseError:
            return None
        root = Scope.of(document).element
        forms = {} if root is None else forms_in(root)
        fitting = [each for each in forms if _fit(forms[each], form)]
        if not fitting:
            return None
        # A sign-up form has the same inputs as the login form, and more.
        chosen = max(fitting, key=lambda each: (_fit(forms[each], form), -_typed(forms[each])))
        button = next((each for each in forms[chosen] if kind_of(each) == "submit"), None)
        pairs = form_values(forms[chosen], button, form)
        # A form with no method is one that a script posts; a GET would put the password in a URL.
        request = submission(
            chosen.get("action", ""), chosen.get("method", "post"), pairs, document
        )
        return request and replace(request, from_public=page.is_public)


def _refresh_of(document: Document) -> tuple[int, str] | None:
    """Return the delay and the target of the page's refresh, if that leads to another web page."""
    assert document.html is not None
    for meta in document.html.root.css("meta[http-equiv][content]"):
        is_refresh = (attribute_of(meta, "http-equiv") or "").strip().lower() == "refresh"
        if not is_refresh or is_inside(meta, "noscript") or is_inside(meta, "template"):
            continue
        if not (parts := _REFRESH.match(attribute_of(meta, "content") or "")):
            return None
        url = resolve_link(parts[3].partition(parts[2])[0] if parts[2] else parts[3], document)
        is_other = url and urls.without_fragment(url) != urls.without_fragment(document.url)
        return (int(parts[1]), url) if url and is_other and urls.is_web(url) else None
    return None


def _fit(controls: list[Element], form: Mapping[str, str]) -> int:
    """Count the login fields that a form has. A form with only some must have the password."""
    named = [control for control in controls if control.get("name") in form]
    count = len({control.get("name") for control in named})
    return count if count == len(form) or "password" in map(kind_of, named) else 0


def _typed(controls: list[Element]) -> int:
    kinds = (
        kind_of(each) for each in controls if each.tag == "input" and "disabled" not in each.attrib
    )
    return sum(kind in ("text", "email", "password") for kind in kinds)
