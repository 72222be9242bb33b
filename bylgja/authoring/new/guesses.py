"""Guesses what an example is: plain text, a number, a date, a link, a list or part of a text."""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from cssselect import HTMLTranslator

from bylgja.authoring.analysis.candidates import Candidate
from bylgja.authoring.analysis.elements import elements_in, words
from bylgja.authoring.analysis.locators import locators
from bylgja.authoring.analysis.values import Sample, attributes, texts
from bylgja.config.source import Field
from bylgja.extract.document import Document, Scope
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import collapse
from bylgja.extract.types.conversion import convert
from bylgja.extract.wordset import word_set
from bylgja.model.records import Value

CURRENCY = r"(?:[$€£¥₹₽₩₺₪฿]|\b(?:[A-Z]{3}|kr|zł|Kč|Ft|lei|Fr)\b\.?)"
_DIGITS = r"[-−]?\d(?:[\d.,'’ ]*\d)?"
_AMOUNT = re.compile(
    rf"{_DIGITS}|(?:[^\W\d]+:? )?"
    rf"(?:[A-Z]{{0,2}}{CURRENCY} ?{_DIGITS}k?|{_DIGITS}(?:,-)? ?{CURRENCY})"
    r"(?: ?(?:/ ?|(?:a|an|per|pro) )[^\W\d]+)?\*?"
)
_DATE = re.compile(
    r"(?:[^\W\d]+\.?,? )?(?:\d{4}-\d\d-\d\d|\d\d?[./-]\d\d?[./-]\d{4}|\d{4}[/年]\d\d?[/月]\d\d?日?"
    r"|\d\d?(?:\.|st|nd|rd|th)? (?:de )?[^\W\d]+\.?,? (?:de )?\d{4}"
    r"|[^\W\d]+\.? \d\d?(?:st|nd|rd|th)?,? \d{4})(?P<time>(?:T|,? (?:at )?)\d\d?:\d\d.{0,16})?"
)
_IDENTIFIER_WORDS = word_set(
    "sku id code zip postcode postal phone tel fax isbn ean upc gtin mpn ref reference version "
    "title name model"
)
_LINK = re.compile(r"(?:https?://|\.{0,2}/)\S+|\S+\.(?:jpe?g|png|gif|webp|svg|pdf|html?)")
_LONGEST_AFFIX = 60
_MOST_PATTERNS = 6

_LABEL = re.compile(r"[^\W\d][\w ]{0,30}:")
_LOCATORS_PER_LINE = 4
_LABELLED_COST = 0.3
_COUNTED_COST = 1.0


@dataclass(frozen=True, slots=True)
class Guess:
    rule: Field  # with no selector
    wanted: tuple[Value, ...]  # each must be some item's value, or in it
    cost: float


def guesses(name: str, examples: Sequence[str], samples: Sequence[Sample]) -> Iterator[Guess]:
    examples = [_as_on_page(example, samples) for example in examples]
    typed = list(typed_guesses(name, examples, samples[0].scope.document))
    text = Guess(Field(name), tuple(examples), 3 if typed else 0)
    yield from (*typed, text)
    for guess in (*typed[:1], text):
        for pattern, cost in _patterns(examples[0], samples):
            rule = replace(guess.rule, retrieve="regexp", pattern=pattern)
            yield Guess(rule, guess.wanted, guess.cost + cost)
    for guess in (*(each for each in typed if each.rule.type == "url"), text):
        yield Guess(replace(guess.rule, multiple=True), guess.wanted, guess.cost)
    if len(parts := _parts(examples[0])) > 1 or parts != examples[:1]:
        yield Guess(Field(name, multiple=True), tuple(parts), 0)


def is_date(text: str) -> bool:
    return bool(_DATE.fullmatch(text))


def normalized(text: str) -> str:
    """Normalize the case, spaces, quotes and dashes that change when text is copied."""
    plain = unicodedata.normalize("NFKC", collapse(text)).casefold()
    return plain.translate(str.maketrans("‘’“”–—", "''\"\"--"))


def _as_on_page(example: str, samples: Sequence[Sample]) -> str:
    wanted = normalized(example)
    alike = [
        text
        for sample in samples
        for text in texts(sample.scope).values()
        if len(wanted) <= 2 * len(text)
        and len(text) <= 8 * len(wanted)
        and normalized(text) == wanted
    ]
    return collapse(example) if not alike or collapse(example) in alike else alike[0]


def typed_guesses(name: str, examples: Sequence[str], document: Document) -> Iterator[Guess]:
    """Yield typed guesses. The example also settles an ambiguous date order or decimal mark."""
    first = collapse(examples[0])
    variants: list[Field] = []
    if date := _DATE.fullmatch(first):
        rule = Field(name, type="datetime" if date["time"] else "date")
        variants = [replace(rule, date_order=order) for order in ("DMY", "MDY")]
    elif _AMOUNT.fullmatch(first) and not _is_identifier(name, first):
        rule = Field(name, type="number")
        variants = [replace(rule, decimal_separator=mark) for mark in ",."]
    elif first.lower() in ("true", "false"):
        rule = Field(name, type="boolean")
    elif _LINK.fullmatch(first):
        rule = Field(name, type="url")
    else:
        return
    base_url, language = document.base_url, document.language
    wanted = tuple(convert(example, rule, base_url, language)[0] for example in examples)
    if None not in wanted:
        yield Guess(rule, wanted, 0)
        yield from (Guess(variant, wanted, 0.5) for variant in variants)


def _is_identifier(name: str, text: str) -> bool:
    if re.search(CURRENCY, text) and not words(name) & _IDENTIFIER_WORDS:
        return False
    is_odd = re.match(r"0\d|\d{11}|.*\d \d\d?\b|.*\.\d\d?\.", text)
    return bool(is_odd or words(name) & _IDENTIFIER_WORDS)


def _parts(example: str) -> list[str]:
    with suppress(ValueError, RecursionError):
        listed = json.loads(example)
        if isinstance(listed, list) and listed:
            return [collapse(str(each)) for each in listed]
    return [part for part in map(collapse, re.split("[,;|]", example)) if part] or [example]


def _patterns(example: str, samples: Sequence[Sample]) -> list[tuple[str, float]]:
    """Return regular expressions, with costs, that cut the example out of a longer text."""
    found: dict[str, float] = {}
    within = re.compile(rf"(?<![^\W_]){re.escape(example)}(?![^\W_])")
    left_out = ("href", "src") if len(example) < 3 else ()  # any URL holds a short number
    in_elements = (
        text
        for sample in samples
        for element, shown in texts(sample.scope).items()
        for text in (shown, *(v for name, v in attributes(element) if name not in left_out))
    )
    in_lines = (line.text for sample in samples for line in _lines(sample.scope))
    holders = dict.fromkeys(t for t in (*in_elements, *in_lines) if example in t and t != example)
    for text in sorted(holders, key=len)[:_MOST_PATTERNS]:
        if match := within.search(text):
            for pattern, cost in _around(text[: match.start()], example, text[match.end() :]):
                found.setdefault(pattern, cost)
    return list(found.items())[:_MOST_PATTERNS]


def _around(before: str, example: str, after: str) -> Iterator[tuple[str, float]]:
    if len(before) > _LONGEST_AFFIX and len(after) > _LONGEST_AFFIX:
        return
    if not before and re.fullmatch(r"\s*[^\w\s]", after):  # a mark such as a heading's ¶
        yield rf"^(.+?)\s*{_escaped(after.strip())}?$", 1.0
        return
    if len(before + after) <= _LONGEST_AFFIX:
        yield f"^{_escaped(before)}(.+){_escaped(after)}$", 2.0
    left = re.search(r"(?:[^\W\d]+:?|[^\w\s])\s*$", before)
    right = re.match(r"\s*(?:[^\W\d]+|[^\w\s])", after)
    if (left or not before) and (right or not after):
        value = r"\d[\d.,]*" if re.fullmatch(r"\d[\d.,]*", example) else ".+?"
        start, end = _escaped(left[0]) if left else "^", _escaped(right[0]) if right else "$"
        yield f"{start}({value}){end}", 2.3


def _escaped(text: str) -> str:
    return re.sub(r"[.^$*+?{}\[\]\\|()]", r"\\\g<0>", text)


class _TextLine(NamedTuple):
    """A value that has no element of its own, only a line between two `<br>` tags."""

    holder: Element
    number: int  # among the holder's texts, from 1
    text: str
    caption: str  # the text of the element right before it


def _lines(scope: Scope) -> Iterator[_TextLine]:
    for holder in dict.fromkeys(each.getparent() for each in elements_in(scope, "br")):
        if holder is not None:
            nodes = ((holder.text, ""), *((child.tail, child.text) for child in holder))
            filled = ((text, lead) for text, lead in nodes if text and text.strip(" \t\r\n"))
            for number, (text, lead) in enumerate(filled, 1):
                yield _TextLine(holder, number, collapse(text), collapse(lead or ""))


def line_candidates(rule: Field, example: str, sample: Sample) -> Iterator[Candidate]:
    """Yield candidates for the first line that shows the example. `rule` has no selector."""
    scope = sample.scope
    found = next((line for line in _lines(scope) if example in line.text), None)
    if found is None or rule.multiple:
        return
    holder, number, text, caption = found
    label = _LABEL.match(text)
    if label and example not in label[0]:
        test, cost = f"[starts-with(normalize-space(), '{label[0]}')]", _LABELLED_COST
    elif caption and _LABEL.fullmatch(caption):
        test, cost = f"[preceding-sibling::*[1][normalize-space()='{caption}']]", _LABELLED_COST
    else:
        test, cost = f"[normalize-space()][{number}]", _COUNTED_COST
    for each in locators(holder, scope)[:_LOCATORS_PER_LINE]:
        if holder is scope.element:
            path = "."
        elif ":scope" in each.css:
            continue
        else:
            path = HTMLTranslator().css_to_xpath(each.css, ".//" if scope.is_box else "//")
        placed = replace(rule, xpath=f"{path}/text(){test}")
        yield Candidate(placed, each.cost + cost, holder, each.is_positional)
