"""Values that have no element of their own, only a line between two `<br>`."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from cssselect import HTMLTranslator

from bylgja.authoring.locators import locators
from bylgja.authoring.matches import Sample
from bylgja.authoring.trials import Candidate
from bylgja.config.source import Field
from bylgja.extract.document import Scope
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import collapse

_LABEL = re.compile(r"[^\W\d][\w ]{0,30}:")
_LOCATORS_A_LINE = 4
_LABELLED_COST = 0.3
_COUNTED_COST = 1.0


class Line(NamedTuple):
    holder: Element
    number: int  # among the holder's texts, from 1
    text: str
    caption: str  # the text of the element right before it


def lines(scope: Scope) -> Iterator[Line]:
    breaks = scope.element.iter("br") if scope.element is not None else ()
    for holder in dict.fromkeys(each.getparent() for each in breaks):
        if holder is not None:
            nodes = ((holder.text, ""), *((child.tail, child.text) for child in holder))
            filled = ((text, lead) for text, lead in nodes if text and text.strip(" \t\r\n"))
            for number, (text, lead) in enumerate(filled, 1):
                yield Line(holder, number, collapse(text), collapse(lead or ""))


def line_candidates(rule: Field, example: str, sample: Sample) -> Iterator[Candidate]:
    """`rule`, which has no selector, for the first line that shows the example."""
    scope = sample.scope
    found = next((line for line in lines(scope) if example in line.text), None)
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
    for each in locators(holder, scope)[:_LOCATORS_A_LINE]:
        if holder is scope.element:
            path = "."
        elif ":scope" in each.css:
            continue
        else:
            path = HTMLTranslator().css_to_xpath(each.css, ".//" if scope.is_box else "//")
        placed = replace(rule, xpath=f"{path}/text(){test}")
        yield Candidate(placed, each.cost + cost, holder, each.is_positional)
