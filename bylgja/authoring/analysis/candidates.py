"""Builds the candidate fields for an element that holds a value, and tries each on the samples."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from bylgja.authoring.analysis.elements import ElementContext, children
from bylgja.authoring.analysis.locators import (
    LABEL_COST,
    Locator,
    after_label_xpath,
    caption_xpath,
    label_xpath,
    locators,
)
from bylgja.authoring.analysis.values import Sample, ValueMatch, matched_elements, read, read_at
from bylgja.config.source import Field
from bylgja.extract.document import Scope
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import visible_text
from bylgja.extract.jsondata import first_of
from bylgja.extract.jsonld import LinkedData, LinkedNode
from bylgja.model.records import Value

_LOCATORS_PER_MATCH = 14
_POSITIONS_PER_MATCH = 3
_AMBIGUITY_COST = 1.6
_OWN_TEXT_COST = 1.5
_JSONLD_COST = 3.0
_DEEPEST_PATH = 3
_TEXT_AFTER = "/following-sibling::text()[1]"


@dataclass(frozen=True, slots=True)
class Candidate:
    field: Field
    cost: float
    element: Element | None = None  # the element that it was built for; None for JSON-LD
    is_positional: bool = False


@dataclass(frozen=True, slots=True)
class Evaluation:
    """A candidate, with the value and the element that it found in each sample."""

    candidate: Candidate
    values: tuple[Value, ...]
    elements: tuple[Element | None, ...]
    is_ambiguous: bool  # it matches several elements, and relies on the right one coming first

    @property
    def field(self) -> Field:
        return self.candidate.field

    @property
    def cost(self) -> float:
        return self.candidate.cost + _AMBIGUITY_COST * self.is_ambiguous

    @property
    def is_fragile(self) -> bool:
        """Whether one block more or fewer on a page could make it read the wrong element."""
        return self.is_ambiguous or self.candidate.is_positional


def candidates_at(
    match: ValueMatch, sample: Sample, context: ElementContext
) -> Iterator[Candidate]:
    """Yield the candidates that find the matched element in its own sample."""
    element, rule, scope = match.element, match.field, sample.scope
    ending, extra = ("::text", _OWN_TEXT_COST) if match.is_own_text else ("", 0.0)

    def candidate(locator: Locator) -> Candidate:
        located = replace(rule, selectors=(locator.css + ending,))
        return Candidate(located, locator.cost + extra, element, locator.is_positional)

    options = locators(element, scope)
    if rule.attr and (rule.attr.startswith("data-") or rule.attr == "datetime"):
        options.insert(0, Locator(1.0, f"[{rule.attr}]"))
    for is_positional, most in ((False, _LOCATORS_PER_MATCH), (True, _POSITIONS_PER_MATCH)):
        made = (candidate(each) for each in options if each.is_positional == is_positional)
        yield from islice((each for each in made if finds(each.field, element, sample)), most)
    if rule.multiple and (xpath := after_label_xpath(element, scope)):
        yield Candidate(replace(rule, xpath=xpath), LABEL_COST + 0.5, element)
    if match.is_own_text:
        for caption in children(element)[:1]:
            if visible_text(caption) and (caption.tail or "").strip():
                xpath = caption_xpath(caption, scope) + _TEXT_AFTER
                yield Candidate(replace(rule, xpath=xpath), LABEL_COST, element)
    elif label := context.label(element):
        xpath = label_xpath(label, element, scope)
        yield Candidate(replace(rule, xpath=xpath), LABEL_COST, element)


def jsonld_candidates(rule: Field, scope: Scope) -> Iterator[Candidate]:
    """Yield a candidate for each path in the page's JSON-LD. `rule` has no selector."""
    if rule.retrieve == "plaintext":
        for path in jsonld_paths(scope):
            cost = _JSONLD_COST + 0.1 * path.count(".")
            yield Candidate(replace(rule, retrieve="jsonld", path=path), cost)


def jsonld_paths(scope: Scope) -> list[str]:
    nodes = LinkedData([scope.node]).top_nodes if scope.node is not None else []
    paths: list[str] = []
    for node in nodes:
        kind = first_of(node.get("@type"))
        if isinstance(kind, str) and (name := kind.rpartition("/")[2]).isalnum():
            paths += _paths(node, name)
    return list(dict.fromkeys(paths))


def evaluate(candidate: Candidate, samples: Sequence[Sample]) -> Evaluation:
    rule = candidate.field
    found = [matched_elements(rule, sample, most=2) for sample in samples]
    return Evaluation(
        candidate,
        tuple(_value(rule, each, sample) for each, sample in zip(found, samples, strict=True)),
        tuple(each[0] if each else None for each in found),
        is_ambiguous=not rule.multiple and any(len(each) > 1 for each in found),
    )


def _value(rule: Field, found: list[Element], sample: Sample) -> Value:
    """Read the value by element, so that selectors that find the same one share the work."""
    if rule.multiple or rule.retrieve == "regexpall" or len(rule.selectors) != 1 or not found:
        return None if rule.selectors and not found else read(rule, sample)
    return read_at(rule, found[0], sample, rule.selectors[0].endswith("::text"))


def finds(rule: Field, element: Element, sample: Sample) -> bool:
    """Return whether the field takes its value, or one of them, from this element."""
    if rule.multiple:
        return element in matched_elements(rule, sample)
    return element in matched_elements(rule, sample, most=1)[:1]


def _paths(node: LinkedNode, prefix: str) -> Iterator[str]:
    for key, held in node.items():
        if key.isalnum() and not key.isdecimal():
            value = first_of(held)
            if not isinstance(value, dict):
                yield f"{prefix}.{key}"
            elif prefix.count(".") < _DEEPEST_PATH - 1:
                yield from _paths(value, f"{prefix}.{key}")


def has_several_amounts(evaluation: Evaluation) -> bool:
    """Return whether a numeric field reads a container that has several amounts on some page."""
    rule = evaluation.field
    if rule.attr or rule.pattern or "::text" in "".join(rule.selectors):
        return False
    texts = [visible_text(each) for each in evaluation.elements if each is not None and len(each)]
    counts = {len(re.findall(r"\d[\d.,]*[.,]\d\d\b|[$€£¥] ?\d[\d.,]*", text)) for text in texts}
    return rule.type in ("number", "integer") and max(counts, default=0) > 1
