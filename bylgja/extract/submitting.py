"""Submits a page's forms as a browser does: to log in, or to press a Next button or postback."""

import re
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from urllib.parse import unquote, urlencode

from bylgja.extract.document import Document
from bylgja.extract.html.tree import Element, Node
from bylgja.extract.html.visible import collapse
from bylgja.extract.links import resolve_link
from bylgja.extract.templates import FORM_TYPE
from bylgja.model import urls
from bylgja.model.fetching import Request

_CONTROLS = ("input", "button", "select", "textarea")
_SUBMITTERS = ("submit", "image")
_TEXT = r"""\s*\\?["']([^"'\\]*)\\?["']\s*"""  # Inside `setTimeout('…')`, quotes are escaped.
_POSTBACK = re.compile(rf"__doPostBack\({_TEXT},{_TEXT}\)")
# The target, the argument, two values about validation, the action, one about focus, and whether
# the script submits the form itself.
_POSTBACK_OPTIONS = re.compile(
    rf"WebForm_PostBackOptions\({_TEXT},{_TEXT},[^,]*,[^,]*,{_TEXT},[^,]*,\s*(true|false)"
)
# Mono's ASP.NET has the action, or null, in third place.
_MONO_POSTBACK = re.compile(
    rf"WebForm_DoPostback\({_TEXT},{_TEXT},(?:{_TEXT}|\s*null\s*),(?:[^,]*,){{3}}\s*(true|false)"
)
_CANCELS = re.compile(r"\s*(?:javascript:)?\s*return\s+false\b")


def forms_in(root: Element) -> dict[Element, list[Element]]:
    """Return each form with the controls that it owns."""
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


def kind_of(control: Element) -> str:
    return control.get("type", "submit" if control.tag == "button" else "text").lower()


def form_values(
    controls: list[Element], button: Element | None, typed: Mapping[str, str]
) -> list[tuple[str, str]]:
    """Return what a form sends when `button` is pressed, with `typed` in place of its own."""
    pairs = []
    for control in controls:
        name = control.get("name")
        if control is button and kind_of(control) == "image":
            pairs += [(f"{name}.{axis}" if name else axis, "1") for axis in "xy"]
        elif name and name not in typed and not _is_disabled(control):
            is_sent = kind_of(control) != "submit" or control is button
            pairs += [(name, value) for value in _presets(control)] if is_sent else []
    return [*pairs, *typed.items()]


def submission(
    action: str, method: str, pairs: list[tuple[str, str]], document: Document
) -> Request | None:
    """Return the request that sends the values, or None if the action is not a web page."""
    url = resolve_link(action.strip(), document) if action.strip() else document.url
    if url is None or not urls.is_web(url):
        return None
    url = urls.without_fragment(url)
    codec = "utf-8" if document.codec.startswith("utf") else document.codec
    body = urlencode(pairs, encoding=codec, errors="xmlcharrefreplace")
    if method.strip().lower() == "get":
        return Request(f"{url.partition('?')[0]}?{body}")
    return Request(url, method="POST", body=body, content_type=FORM_TYPE, referrer=document.url)


def request_on_click(node: Node, document: Document) -> Request | None:
    """Return the request that a submit button or an ASP.NET postback sends, if the node is one.

    The node may also hold the control, or be the icon inside it.
    """
    element = document.element_of(node)
    inside = element.iter("a", "input", "button")
    near = chain([element], inside, islice(element.iterancestors("a", "button"), 1))
    control = next((each for each in near if _is_button(each) or _postback(each)), None)
    if control is None or _is_disabled(control) or _CANCELS.match(control.get("onclick", "")):
        return None
    forms = forms_in(element.getroottree().getroot())
    target, argument, action, is_scripted = _postback(control) or ("", "", "", False)
    if is_scripted:
        form = _postback_form(control, forms)
        button, typed = None, {"__EVENTTARGET": target, "__EVENTARGUMENT": argument}
    else:
        form = next((each for each, controls in forms.items() if control in controls), None)
        button, typed = control, {}
    if form is None:
        return None
    action = action or control.get("formaction", form.get("action", ""))
    method = control.get("formmethod", form.get("method", "")).strip().lower()
    pairs = form_values(forms[form], button, typed)
    return submission(action, "post" if method == "post" else "get", pairs, document)


def _is_button(element: Element) -> bool:
    return element.tag in ("input", "button") and kind_of(element) in _SUBMITTERS


def _postback(element: Element) -> tuple[str, str, str, bool] | None:
    """Return a postback's target, argument and action, and whether its script submits the form."""
    script = f"{element.get('onclick', '')} {unquote(element.get('href', ''))}"
    if call := _POSTBACK.search(script):
        return call[1], call[2], "", True
    if call := _POSTBACK_OPTIONS.search(script) or _MONO_POSTBACK.search(script):
        return call[1], call[2], call[3] or "", call[4] == "true"
    return None


def _postback_form(control: Element, forms: Mapping[Element, list[Element]]) -> Element | None:
    """ASP.NET posts the page's one server form, wherever the link stands."""
    for form, controls in forms.items():
        if any(each.get("name") in ("__VIEWSTATE", "__EVENTTARGET") for each in controls):
            return form
    return next(control.iterancestors("form"), None)


def _is_disabled(control: Element) -> bool:
    around = chain([control], control.iterancestors("fieldset"))
    return any(each.get("disabled") is not None for each in around)


def _presets(control: Element) -> Iterator[str]:
    if control.tag == "textarea":
        yield control.text or ""
    elif control.tag == "select":
        options = list(control.iter("option"))
        chosen = [each for each in options if each.get("selected") is not None]
        if control.get("multiple") is None:
            chosen = chosen[-1:] or options[:1]
        yield from (each.get("value", collapse(each.text or "")) for each in chosen)
    elif kind_of(control) in ("checkbox", "radio"):
        if control.get("checked") is not None:
            yield control.get("value", "on")
    elif kind_of(control) not in ("button", "file", "image", "reset"):
        yield control.get("value", "")
