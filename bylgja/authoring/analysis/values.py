"""Reads a field on a sample, compares values, and finds the elements that hold a known value."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice

from bylgja.authoring.analysis.elements import elements_in, self_and_ancestors, words
from bylgja.authoring.analysis.locators import compiled
from bylgja.config.source import Field
from bylgja.extract.document import Scope
from bylgja.extract.errors import ParseError, RuleError
from bylgja.extract.fields.fieldset import FieldSet, Merged
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import own_text, visible_text, visible_texts
from bylgja.extract.jsondata import as_text
from bylgja.extract.listing.boxes import Box
from bylgja.extract.listing.reader import read_box
from bylgja.extract.selectors import XPathSelector
from bylgja.model.records import Value, Values, is_filled

LONG_TEXT = 150  # characters

_HEADING_MARK = re.compile("[¶§⚓🔗\ue000-\uf8ff]|#(?!\\w)")
_ALL_TEXT, _OWN_TEXT = "::all", "::own"
_MOST_MATCHES = 24
_MOST_MARKS = 20
_CENTS = 4  # characters
_LONGEST_TEXT = 20_000
_LONGEST_TYPED = 120
_UNREAD_ATTRIBUTES = ("style", "id", "width", "height", "tabindex", "colspan", "rowspan", "d")


@dataclass(frozen=True, slots=True)
class Sample:
    """A page or a box, with the other field values that a `stage` may read."""

    box: Box
    known: Values = field(default_factory=dict)

    @property
    def scope(self) -> Scope:
        return self.box.scope


@dataclass(frozen=True, slots=True)
class ValueMatch:
    """An element that holds a known value."""

    element: Element
    field: Field  # how the value is taken from it; it has no selector
    is_own_text: bool = False


def read(rule: Field, sample: Sample) -> Value:
    """Return the value that a crawl would extract for the field, ignoring its `default`."""
    rule = rule if rule.default is None else replace(rule, default=None)
    memo, key = sample.scope.document.memo, (rule, sample.scope.element)
    if key not in memo or rule.stage or sample.scope.element is None:
        others = {name: value for name, value in sample.known.items() if name != rule.name}
        try:
            merged, _ = read_box(_field_set(rule), sample.box, Merged(others))
        except ParseError:
            return None
        memo[key] = merged.values[rule.name]
    value: Value = memo[key]
    return value


def read_at(rule: Field, element: Element, sample: Sample, is_own_text: bool = False) -> Value:
    """Return the value that the field would have if its selector matched this element."""
    return read(_on_itself(rule, is_own_text), Sample(Box(sample.scope.box(element)), sample.known))


@lru_cache(maxsize=512)
def _on_itself(rule: Field, is_own_text: bool) -> Field:
    return replace(rule, selectors=(":scope::text" if is_own_text else ":scope",), xpath=None)


def without_location(rule: Field) -> Field:
    """Return the field with its location removed, so that it reads an element's text."""
    kept = rule.retrieve in ("regexp", "regexpall", "html", "json")
    return replace(
        rule,
        selectors=(),
        xpath=None,
        attr=None,
        default=None,
        path=rule.path if rule.retrieve == "json" else None,
        retrieve=rule.retrieve if kept else "plaintext",
    )


def unprocessed(rule: Field) -> Field:
    """Return the field without its type and stage, so that it gives the raw text."""
    return replace(rule, type=None, stage=None, deps=())


def from_attribute(rule: Field, name: str) -> Field:
    retrieve = "attr" if rule.retrieve in ("plaintext", "html") else rule.retrieve
    return replace(rule, attr=name, retrieve=retrieve)


def is_same(value: Value, wanted: Value) -> bool:
    """Compare two values, ignoring the order of lists. All empty values are equal.

    Texts may differ in the marks that link to their headings, such as ¶, which a theme chooses.
    """
    if isinstance(value, str) and isinstance(wanted, str) and _may_have_marks(wanted):
        return _unmarked(value) == _unmarked(wanted)
    if isinstance(value, list) and isinstance(wanted, list):
        return sorted(map(_spelled, value)) == sorted(map(_spelled, wanted))
    return value == wanted or not (is_filled(value) or is_filled(wanted))


def _may_have_marks(text: str) -> bool:
    return len(text) >= LONG_TEXT or bool(_HEADING_MARK.search(text))


def _spelled(value: Value) -> str:
    return json.dumps(value, sort_keys=True)


@lru_cache(maxsize=64)
def _unmarked(text: str) -> str:
    return "".join(_HEADING_MARK.sub("", text).split())


def count_distinct(values: Iterable[Value]) -> int:
    return len(set(map(repr, values)))


def count_filled(rule: Field, samples: Sequence[Sample]) -> int:
    return sum(is_filled(read(rule, sample)) for sample in samples)


def source_words(rule: Field) -> set[str]:
    """Return the words in the name of the attribute or the JSON keys that a field reads."""
    keys = (rule.path or "").partition(".")[2] if rule.retrieve == "jsonld" else rule.path
    return words(rule.attr or "") | words(keys or "")


def find_matches(rule: Field, wanted: Value, sample: Sample) -> list[ValueMatch]:
    """Return the elements from which `rule` reads `wanted`, or part of it if it is a list.

    `rule` has no selector.
    """
    found = [
        match
        for match in _likely_matches(rule, wanted, sample.scope)
        if _is_part(read_at(match.field, match.element, sample, match.is_own_text), wanted, rule)
    ]
    return _innermost(found)[:_MOST_MATCHES]


def texts(scope: Scope) -> dict[Element, str]:
    """Return each element's visible text, in document order. Very large containers get ""."""
    return scope.document.once(("texts", scope.element), lambda: _texts_of(elements_in(scope)))


def _texts_of(elements: list[Element]) -> dict[Element, str]:
    sizes: dict[Element, int] = {}
    for each in reversed(elements):
        inner = sum(sizes.get(child, 0) + len((child.tail or "").strip()) for child in each)
        sizes[each] = 1 + inner + len((each.text or "").strip())
    small = [each for each in elements if sizes[each] <= _LONGEST_TEXT or not len(each)]
    return dict.fromkeys(elements, "") | visible_texts(small)


def attributes(element: Element) -> Iterator[tuple[str, str]]:
    """Yield the attributes that may hold a field's value."""
    for name, value in element.items():
        if name not in _UNREAD_ATTRIBUTES and re.fullmatch(r"[a-z][\w-]*", name) and value.strip():
            yield name, value


@lru_cache(maxsize=512)
def _field_set(rule: Field) -> FieldSet:
    return FieldSet([rule], {})


def _likely_matches(rule: Field, wanted: Value, scope: Scope) -> Iterator[ValueMatch]:
    reads_code = rule.retrieve == "json" or rule.pattern is not None
    parts = [as_text(each) for each in (wanted if isinstance(wanted, list) else [wanted])]
    pattern = re.compile(rule.pattern) if rule.pattern and not rule.exclude else None
    is_very_long = any(2 * len(part) > _LONGEST_TEXT for part in parts)
    # A container that says much more than the value cannot give it whole.
    is_whole = rule.retrieve == "plaintext" and rule.type in (None, "text")
    is_whole = is_whole and not (rule.stage or rule.exclude or rule.pattern)
    longest = 2 * max(map(len, parts), default=0) + _MOST_MARKS if is_whole else math.inf
    contents = scope.document.once(("contents", scope.element), lambda: list(_contents(scope)))
    for element, way, text in contents:
        if is_very_long and way == _ALL_TEXT and not text:
            text = visible_text(element)
        if len(text) > longest or not could_give(_cut(pattern, text, rule), parts, rule):
            continue
        if way == _ALL_TEXT:
            if element.tag != "style" and (reads_code or element.tag != "script"):
                yield ValueMatch(element, rule)
        elif way == _OWN_TEXT:
            if rule.retrieve == "plaintext":
                yield ValueMatch(element, rule, is_own_text=True)
        elif way != "class" or rule.pattern or rule.stage:
            yield ValueMatch(element, from_attribute(rule, way))


def _cut(pattern: re.Pattern[str] | None, text: str, rule: Field) -> str:
    """Return the part of the text from which the pattern would take the value."""
    if pattern is None:
        return text
    if not (match := pattern.search(text)):
        return ""
    if rule.retrieve != "regexp":
        return text
    # A number's cents may stand in an element of their own, just after the match.
    return text[match.start() : match.end() + _CENTS]


def _contents(scope: Scope) -> Iterator[tuple[Element, str, str]]:
    """Yield every text and attribute as (element, kind of text or attribute name, value)."""
    for element, text in texts(scope).items():
        yield element, _ALL_TEXT, text
        if len(element) and (own := own_text(element)) not in ("", text):
            yield element, _OWN_TEXT, own
        # The attributes of a link to a neighbouring page describe that page.
        if not {"next", "prev"}.intersection(element.get("rel", "").split()):
            yield from ((element, name, value) for name, value in attributes(element))


def could_give(text: str, parts: list[str], rule: Field) -> bool:
    """Rule out most texts cheaply, before the slow conversion is tried."""
    if not text or rule.stage or rule.retrieve == "html":
        return bool(text)
    if rule.retrieve == "json":
        return "{" in text or "[" in text
    if rule.type in ("number", "integer", "date", "datetime", "boolean"):
        if len(text) > _LONGEST_TYPED and not rule.pattern:
            return False
        if rule.type == "boolean":
            return True
    if rule.type in ("date", "datetime"):
        return any(_could_be_day(text, part) for part in parts)
    if rule.type in ("number", "integer"):
        digits = "".join(filter(str.isdecimal, text))
        return bool(digits) and (
            not digits.isascii() or any(re.sub(r"\D", "", p).strip("0") in digits for p in parts)
        )
    if rule.type == "url":
        return "/" in text or "." in text or "?" in text
    return any(
        part in text or (_may_have_marks(part) and _unmarked(part) in _unmarked(text))
        for part in parts
        if len(part) <= 2 * len(text)
    )


def _could_be_day(text: str, iso: str) -> bool:
    numbers = {int(digits) for digits in re.findall(r"\d{1,4}", text)}
    if not re.match(r"\d{4}-\d\d-\d\d", iso):
        return False
    year, day = int(iso[:4]), int(iso[8:10])
    # A time in another zone may fall on the day before or after.
    return bool(numbers & {year, year % 100}) and (day in numbers or "T" in iso or len(text) == 8)


def _is_part(value: Value, wanted: Value, rule: Field) -> bool:
    if not is_filled(value):
        return False
    if isinstance(value, list) and isinstance(wanted, list):
        return all(each in wanted for each in value)
    if rule.multiple and isinstance(value, str) and isinstance(wanted, str):
        return value in wanted  # a stage has joined the list
    return is_same(value, wanted)


def _innermost(matches: list[ValueMatch]) -> list[ValueMatch]:
    """Drop the containers that give the value only because it comes first in them."""
    whole = {
        s.element: visible_text(s.element) for s in matches if not (s.field.attr or s.is_own_text)
    }
    wider = {
        above
        for element, text in whole.items()
        for above in self_and_ancestors(element)
        if whole.get(above, text) != text
    }
    return [s for s in matches if s.field.attr or s.is_own_text or s.element not in wider]


def matched_elements(rule: Field, sample: Sample, most: int = 50) -> list[Element]:
    """Return the elements that the field could take its value from, in document order.

    If each has to be read to tell, it stops at `most`.
    """
    try:
        if rule.xpath:
            elements = _element_xpath(rule.xpath).elements(sample.scope)
        else:
            each_found = (_selected(css, sample.scope) for css in rule.selectors)
            elements = next(filter(None, each_found), [])
    except (ParseError, RuleError):
        return []
    if rule.retrieve in ("plaintext", "html", "batch_fields") or len(elements) < 2:
        return elements
    raw = unprocessed(rule)
    return list(islice((e for e in elements if is_filled(read_at(raw, e, sample))), most))


def _selected(css: str, scope: Scope) -> list[Element]:
    return scope.document.once(("css", css, scope.element), lambda: compiled(css).elements(scope))


@lru_cache(maxsize=256)
def _element_xpath(xpath: str) -> XPathSelector:
    """Compile an XPath. If it ends in text or an attribute, select the owning element."""
    last = xpath.rpartition("/")[2]
    is_text = "text()" in last.partition("[")[0] or last.startswith("@")
    return XPathSelector(f"{xpath}/.." if is_text else xpath)
