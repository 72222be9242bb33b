"""Lists the ways in which a field could take its value from an element, or from JSON.

A way is a field with no selector. The text around a value changes with the design, so the old
`pattern` or `date_format` may have to go, or a new pattern be needed.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, product

from bylgja.authoring.analysis.elements import children
from bylgja.authoring.analysis.jsonpaths import json_paths
from bylgja.authoring.analysis.locators import own_locators
from bylgja.authoring.analysis.values import (
    LONG_TEXT,
    attributes,
    could_give,
    read,
    texts,
    without_location,
)
from bylgja.authoring.repair.sampling import Case
from bylgja.config.source import Field
from bylgja.extract.document import Scope
from bylgja.extract.jsondata import as_text, embedded_json
from bylgja.model.records import Value, is_filled

_SEEDS = 4
_MOST_PATTERNS = 12
_MOST_PATHS = 24
_LONGEST_LINE = 400
_SEPARATORS = ",;|·•/#"
_NUMBER = r"\d(?:[\d.,]*\d)?"
_DATES = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.]\d{4}",
    r"\d\d?\w*\.? [^\W\d]+[.,]? \d{4}",
    r"[^\W\d]+\.? \d\d?\w*,? \d{4}",
)
_TIME = r"(?:,? \d\d?:\d\d(?::\d\d)?(?: ?[aApP][mM])?)?"


def plain_ways(rule: Field, cases: Sequence[Case]) -> list[Field]:
    """Return the field's own way first, and then those that need no new pattern."""
    seeds = _seeds(rule, cases)
    if cases[0].sample.scope.element is None:
        found = (way for case in seeds for way in _at_paths(rule, case, case.sample.scope.data))
        return list(islice(dict.fromkeys(found), _MOST_PATHS))
    own = without_location(rule)
    if own.retrieve != "json":
        ways = [own, *_unformatted(own), *_unformatted(_unpatterned(own))]
        days = (re.fullmatch(r"\d{4}-\d\d-\d\d", as_text(c.wanted[rule.name])) for c in seeds)
        if not (rule.type or rule.stage) and all(days):  # such text can be had from any date
            ways.append(replace(ways[-1], type="date"))
        return list(dict.fromkeys(ways))
    held = ((case, data) for case in seeds for data in _json_in(case.sample.scope))
    found = (way for case, data in held for way in _at_paths(own, case, data))
    return list(islice(dict.fromkeys((own, *found)), _MOST_PATHS))


def cutting_ways(rule: Field, cases: Sequence[Case]) -> list[Field]:
    """Return ways that cut the stored values out of longer texts, by `pattern` or `exclude`.

    For dates, it adds the orders of day and month that a new spelling may need.
    """
    plain = replace(_unpatterned(without_location(rule)), date_format=None)
    if plain.retrieve != "plaintext" or cases[0].sample.scope.element is None:
        return []
    counts: Counter[Field] = Counter()
    seeds = _seeds(rule, cases)
    for case in seeds:
        wanted = case.wanted[rule.name]
        if isinstance(wanted, str) and len(wanted) >= LONG_TEXT:
            counts.update(_excluding(plain, wanted, case.sample.scope))
            continue
        lines = [each for each in _lines(case.sample.scope) if _mentions(each, wanted, plain)]
        if isinstance(wanted, str) and plain.type in (None, "text"):
            # A pattern for a longer text would depend on what happens to stand next to the line.
            worded = {each for each in lines if each != wanted and wanted in each}
            lines = [e for e in lines if not any(other in e for other in worded - {e})]
        counts.update({way: 1 for line in lines for way in _cutting(plain, wanted, line)})
    common = (way for way, count in counts.most_common() if count >= min(2, len(seeds)))
    orders = ("DMY", "MDY") if plain.type in ("date", "datetime") else ()
    return [*islice(common, _MOST_PATTERNS), *(replace(plain, date_order=each) for each in orders)]


def labelled_ways(rule: Field, cases: Sequence[Case]) -> list[Field]:
    """Return ways that skip a label before a plain text, and so read it with or without one."""
    if rule.retrieve != "plaintext" or rule.multiple or rule.type not in (None, "text"):
        return []
    labels = Counter(
        line.removesuffix(wanted)
        for case in _seeds(rule, cases)
        if isinstance(wanted := case.wanted[rule.name], str)
        for line in set(_lines(case.sample.scope))
        if line.endswith(f" {wanted}")
    )
    patterns = (
        f"(?s)^(?:{re.escape(label).replace(re.escape(' '), ' ')})?(.+)"
        for label, count in sorted(labels.items())
        if count > 1
    )
    return [replace(without_location(rule), retrieve="regexp", pattern=each) for each in patterns]


def _seeds(rule: Field, cases: Sequence[Case]) -> list[Case]:
    """Return a few cases that have a value, starting with those that the field gets wrong."""
    filled = [case for case in cases if is_filled(case.wanted.get(rule.name))]
    return sorted(filled, key=lambda c: read(rule, c.sample) == c.wanted[rule.name])[:_SEEDS]


def _at_paths(rule: Field, case: Case, data: Value) -> Iterator[Field]:
    wanted = case.wanted[rule.name]
    for path, value in json_paths(data):
        if _mentions(as_text(value), wanted, rule) and (
            isinstance(wanted, type(value)) or rule.stage or not isinstance(value, dict | list)
        ):
            way = replace(rule, path=path, default=None)
            if not (rule.type or rule.stage) and type(value) is not type(wanted):
                # An API may start to send its numbers as text, or its ids as numbers.
                way = replace(way, type="text" if isinstance(wanted, str) else "number")
            if rule.type or rule.stage or rule.pattern or rule.selectors or _is_like(value, wanted):
                yield from (way, *_unformatted(_unpatterned(way)))


def _is_like(value: Value, wanted: Value) -> bool:
    """Return whether a value could be the stored one, rather than a text that mentions it."""
    return not (isinstance(value, str) and isinstance(wanted, str)) or value == wanted


def _json_in(scope: Scope) -> Iterator[Value]:
    for element, text in texts(scope).items():
        held = [value for _, value in attributes(element) if value.startswith(("{", "["))]
        for code in (*held, *[text] * (element.tag == "script")):
            yield from embedded_json(code)


def _mentions(text: str, wanted: Value, rule: Field) -> bool:
    parts = wanted if isinstance(wanted, list) else [wanted]
    is_structured = any(isinstance(part, dict) for part in parts)
    as_plain = replace(rule, retrieve="plaintext")
    return is_structured or could_give(text, [as_text(part) for part in parts], as_plain)


def _unpatterned(rule: Field) -> Field:
    if not rule.pattern:
        return rule
    is_list = rule.multiple or rule.retrieve == "regexpall"
    return replace(rule, pattern=None, retrieve="plaintext", multiple=is_list)


def _unformatted(rule: Field) -> Iterator[Field]:
    """Yield the field without the keys that describe the old spelling of dates and numbers."""
    bare = replace(rule, date_format=None, date_order=None, decimal_separator=None)
    yield from (rule, bare)


def _lines(scope: Scope) -> Iterator[str]:
    """Yield the page's short texts and attributes, without containers that add no text."""
    shown = texts(scope)
    for element, text in shown.items():
        is_wrapper = any(shown[child] == text for child in children(element))
        if len(text) <= _LONGEST_LINE and not is_wrapper and element.tag not in ("script", "style"):
            yield text
        yield from (value for name, value in attributes(element) if name in ("content", "title"))


def _excluding(plain: Field, wanted: str, scope: Scope) -> Iterator[Field]:
    """Yield a way for an article whose text shares its element with a byline or the like."""
    shown = texts(scope)
    for holder in [e for e, text in shown.items() if could_give(text, [wanted], plain)][-1:]:
        others = [
            e for e in children(holder) if shown[e] and not could_give(wanted, [shown[e]], plain)
        ]
        found = (
            own_locators(each)[0].css for each in others if each.tag not in ("script", "style")
        )
        if added := tuple(dict.fromkeys(found)):
            yield replace(plain, exclude=(*plain.exclude, *added))


def _cutting(plain: Field, wanted: Value, line: str) -> Iterator[Field]:
    """Yield ways whose pattern fits this line."""
    parts = [as_text(each) for each in (wanted if isinstance(wanted, list) else [wanted])]
    if isinstance(wanted, list):
        for pattern in _splitting(line, parts):
            yield replace(plain, retrieve="regexpall", pattern=pattern, multiple=False)
    shapes: Sequence[tuple[str, str]]  # what finds the value here, and what finds any value
    if plain.type in ("date", "datetime"):
        shapes = [(each + _TIME * (plain.type == "datetime"),) * 2 for each in _DATES]
    elif plain.type in ("number", "integer"):
        shapes = [(_NUMBER, _NUMBER)]
    else:
        shapes = [(rf"(?<!\w){re.escape(part)}(?!\w)", ".+?") for part in parts]
    for here, anywhere in shapes:
        for match in re.finditer(here, line):
            before, after = line[: match.start()], line[match.end() :]
            if not (before or after) or not _mentions(match[0], wanted, plain):
                continue
            if isinstance(wanted, list) and any(map(str.isalnum, before + after)):
                continue
            lefts, rights = _contexts(before, is_before=True), _contexts(after, is_before=False)
            if anywhere != ".+?":  # a number or a date ends by itself
                pairs = [*((each, "") for each in lefts[:1]), *(("", each) for each in rights[:1])]
                pairs = [pair for pair in pairs if r"\b" in "".join(pair)]
                pairs += [("", "")] * (anywhere != _NUMBER)
            else:
                pairs = list(product(lefts, rights))
            for left, right in pairs:
                yield replace(plain, retrieve="regexp", pattern=f"{left}({anywhere}){right}")


def _contexts(text: str, is_before: bool) -> list[str]:
    """Return patterns for what stands next to a value: with the nearest word, and without."""
    if not text:
        return ["^" if is_before else "$"]
    tokens = re.findall(r"\d+|[^\W\d]+|\s+|.", text)
    tokens = tokens[::-1] if is_before else tokens
    marks = next((n for n, token in enumerate(tokens) if token.isalnum()), len(tokens))
    found = []
    for near in (tokens[: marks + 1], tokens[:marks]):
        if "".join(near).strip():
            spelled = [_token(each) for each in near] + [r"\b"] * near[-1].isalpha()
            found.append("".join(spelled[::-1] if is_before else spelled))
    return list(dict.fromkeys(found))


def _token(text: str) -> str:
    return " " if text.isspace() else r"\d+" if text.isdecimal() else re.escape(text)


def _splitting(line: str, parts: list[str]) -> Iterator[str]:
    """Yield patterns that split a line such as `Tags: red, blue` into these parts."""
    start = min(line.find(part) for part in parts)
    if start < 0:
        return
    left = _contexts(line[:start].rstrip(), is_before=True)[0]
    for mark in (each for each in _SEPARATORS if each in line or each == ","):
        pattern = rf"(?:{left}|{re.escape(mark)})\s*([^{mark}]*[^{mark}\s])"
        if sorted(re.findall(pattern, line)) == sorted(parts):
            yield pattern
