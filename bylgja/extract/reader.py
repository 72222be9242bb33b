"""Reads HTML for the fetcher: tests a selector, finds a refresh, and fills in a login form."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from urllib.parse import urlencode

from bylgja.extract.document import Document, Scope, parse_document
from bylgja.extract.errors import ParseError
from bylgja.extract.html.tree import Element, attribute_of, is_inside
from bylgja.extract.html.visible import collapse, visible_text
from bylgja.extract.links import resolve_link
from bylgja.extract.selectors import CssSelector
from bylgja.model import urls
from bylgja.model.fetching import Page, Request

_CONTROLS = ("input", "button", "select", "textarea")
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
        forms = {} if root is None else _forms(root)
        fitting = [each for each in forms if _fit(forms[each], form)]
        if not fitting:
            return None
        # A sign-up form has the same inputs as the login form, and more.
        chosen = max(fitting, key=lambda each: (_fit(forms[each], form), -_typed(forms[each])))
        pairs = [pair for pair in _presets(forms[chosen]) if pair[0] not in form]
        return _submit(chosen, [*pairs, *form.items()], document, page)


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


def _forms(root: Element) -> dict[Element, list[Element]]:
    forms: dict[Element, list[Element]] = {form: [] for form in root.iter("form")}
    by_id = {form.get("id"): form for form in forms if form.get("id")}
    in_table = None  # a form that opens in one table cell owns the inputs of the next ones
    for element in root.iter("form", *_CONTROLS):
        if element.tag == "form":
            in_table = element if next(element.iterancestors("table"), None) is not None else None
            continue
        owner = by_id.get(element.get("form"), next(element.iterancestors("form"), in_table))
        if owner is not None:
            forms[owner].append(element)
    return forms


def _kind(control: Element) -> str:
    return control.get("type", "submit" if control.tag == "button" else "text").lower()


def _fit(controls: list[Element], form: Mapping[str, str]) -> int:
    """Count the login fields that a form has. A form with only some must have the password."""
    named = [control for control in controls if control.get("name") in form]
    count = len({control.get("name") for control in named})
    return count if count == len(form) or "password" in map(_kind, named) else 0


def _typed(controls: list[Element]) -> int:
    kinds = (
        _kind(each) for each in controls if each.tag == "input" and "disabled" not in each.attrib
    )
    return sum(kind in ("text", "email", "password") for kind in kinds)


def _presets(controls: list[Element]) -> Iterator[tuple[str, str]]:
    """Yield the values that a browser sends from a form when Enter is pressed in it."""
    button = next((control for control in controls if _kind(control) == "submit"), None)
    for control in controls:
        name = control.get("name")
        is_sent = _kind(control) != "submit" or control is button
        if name and is_sent and control.get("disabled") is None:
            value = _preset(control)
            if value is not None:
                yield name, value


def _preset(control: Element) -> str | None:
    if control.tag == "textarea":
        return control.text or ""
    if control.tag == "select":
        options = sorted(control.iter("option"), key=lambda each: each.get("selected") is None)
        return options[0].get("value", collapse(options[0].text or "")) if options else None
    if _kind(control) in ("checkbox", "radio"):
        return control.get("value", "on") if control.get("checked") is not None else None
    is_sent = _kind(control) not in ("button", "file", "image", "reset")
    return control.get("value", "") if is_sent else None


def _submit(
    form: Element, pairs: list[tuple[str, str]], document: Document, page: Page
) -> Request | None:
    action = form.get("action", "").strip()
    url = resolve_link(action, document) if action else page.url
    if url is None or not urls.is_web(url):
        return None
    url = urls.without_fragment(url)
    codec = "utf-8" if document.codec.startswith("utf") else document.codec
    body = urlencode(pairs, encoding=codec, errors="xmlcharrefreplace")
    # A form with no method is one that a script posts; a GET would put the password in a URL.
    if form.get("method", "").strip().lower() == "get":
        return Request(f"{url.partition('?')[0]}?{body}", from_public=page.is_public)
    return Request(
        url,
        method="POST",
        body=body,
        content_type="application/x-www-form-urlencoded",
        from_public=page.is_public,
    )
