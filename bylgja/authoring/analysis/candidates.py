"""Builds candidate fields for a matched value, and evaluates each on every sample."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice

from bylgja.authoring.analysis.elements import Survey, children
from bylgja.authoring.analysis.locators import (
    LABEL_COST,
    Locator,
    caption_xpath,
    compiled,
    label_xpath,
    locators,
)
from bylgja.authoring.analysis.matches import Sample, Spot, read, read_at, unprocessed
from bylgja.config.source import Field
from bylgja.extract.document import Scope
from bylgja.extract.errors import ParseError, RuleError
from bylgja.extract.fields.jsonld import LinkedData, LinkedNode
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import visible_text
from bylgja.extract.selectors import XPathSelector
from bylgja.model.records import Value, is_filled

_LOCATORS_A_SPOT = 14
_POSITIONS_A_SPOT = 3
_CROWD_COST = 1.6
_OWN_TEXT_COST = 1.5
_LINKED_COST = 3.0
_DEEPEST_PATH = 3
_TEXT_AFTER = "/following-sibling::text()[1]"


@dataclass(frozen=True, slots=True)
class Candidate:
    field: Field
    cost: float
    origin: Element | None = None  # the spot that it was made for; None for JSON-LD
    is_positional: bool = False


@dataclass(frozen=True, slots=True)
class Trial:
    """A candidate, and for each sample its value and the element that gave it."""

    candidate: Candidate
    values: tuple[Value, ...]
    landings: tuple[Element | None, ...]
    is_crowded: bool  # it matches several elements, and relies on the right one coming first

    @property
    def field(self) -> Field:
        return self.candidate.field

    @property
    def cost(self) -> float:
        return self.candidate.cost + _CROWD_COST * self.is_crowded

    @property
    def is_loose(self) -> bool:
        """Whether a page with one block more or less would lead it astray."""
        return self.is_crowded or self.candidate.is_positional


def candidates_at(spot: Spot, sample: Sample, survey: Survey) -> Iterator[Candidate]:
    """Those that find the spot in its own sample."""
    element, rule, scope = spot.element, spot.field, sample.scope
    ending, extra = ("::text", _OWN_TEXT_COST) if spot.is_own_text else ("", 0.0)
    options = locators(element, scope)
    if rule.attr and (rule.attr.startswith("data-") or rule.attr == "datetime"):
        options.insert(0, Locator(1.0, f"[{rule.attr}]"))
    for is_positional, most in ((False, _LOCATORS_A_SPOT), (True, _POSITIONS_A_SPOT)):
        made = (
            Candidate(
                replace(rule, selectors=(each.css + ending,)),
                each.cost + extra,
                element,
                is_positional,
            )
            for each in options
            if each.is_positional == is_positional
        )
        yield from islice((each for each in made if _finds(each.field, element, sample)), most)
    if spot.is_own_text:
        for caption in children(element)[:1]:
            if visible_text(caption) and (caption.tail or "").strip():
                xpath = caption_xpath(caption, scope) + _TEXT_AFTER
                yield Candidate(replace(rule, xpath=xpath), LABEL_COST, element)
    elif label := survey.label(element):
        xpath = label_xpath(label, element, scope)
        yield Candidate(replace(rule, xpath=xpath), LABEL_COST, element)


def linked_candidates(rule: Field, scope: Scope) -> Iterator[Candidate]:
    """`rule`, which has no selector, for each path into the page's JSON-LD."""
    if rule.retrieve == "plaintext":
        for path in linked_paths(scope):
            cost = _LINKED_COST + 0.1 * path.count(".")
            yield Candidate(replace(rule, retrieve="jsonld", path=path), cost)


def linked_paths(scope: Scope) -> list[str]:
    nodes = LinkedData([scope.node]).top_nodes if scope.node is not None else []
    paths: list[str] = []
    for node in nodes:
        kind = node.get("@type")
        kind = kind[0] if isinstance(kind, list) and kind else kind
        if isinstance(kind, str) and (name := kind.rpartition("/")[2]).isalnum():
            paths += _paths(node, name)
    return list(dict.fromkeys(paths))


def try_all(candidates: Iterable[Candidate], samples: Sequence[Sample]) -> list[Trial]:
    distinct = {each.field: each for each in reversed(list(candidates))}
    return [try_one(each, samples) for each in reversed(distinct.values())]


def try_one(candidate: Candidate, samples: Sequence[Sample]) -> Trial:
    rule = candidate.field
    found = [matches(rule, sample) for sample in samples]
    return Trial(
        candidate,
        tuple(_value(rule, each, sample) for each, sample in zip(found, samples, strict=True)),
        tuple(each[0] if each else None for each in found),
        is_crowded=not rule.multiple and any(len(each) > 1 for each in found),
    )


def matches(rule: Field, sample: Sample) -> list[Element]:
    """The elements that the field could take its value from, in order."""
    try:
        if rule.xpath:
            elements = _holders(rule.xpath).elements(sample.scope)
        else:
            each_found = (compiled(css).elements(sample.scope) for css in rule.selectors)
            elements = next(filter(None, each_found), [])
    except (ParseError, RuleError):
        return []
    if rule.retrieve in ("plaintext", "html", "batch_fields") or len(elements) < 2:
        return elements
    raw = unprocessed(rule)
    return list(islice((e for e in elements if is_filled(read_at(raw, e, sample))), 50))


def _value(rule: Field, found: list[Element], sample: Sample) -> Value:
    """Many selectors find the same element, which is then read only once."""
    if rule.multiple or rule.retrieve == "regexpall" or len(rule.selectors) != 1 or not found:
        return None if rule.selectors and not found else read(rule, sample)
    return read_at(rule, found[0], sample, rule.selectors[0].endswith("::text"))


@lru_cache(maxsize=256)
def _holders(xpath: str) -> XPathSelector:
    """An XPath that ends in text or an attribute is led on to the element that holds it."""
    last = xpath.rpartition("/")[2]
    is_text = "text()" in last.partition("[")[0] or last.startswith("@")
    return XPathSelector(f"{xpath}/.." if is_text else xpath)


def _finds(rule: Field, element: Element, sample: Sample) -> bool:
    found = matches(rule, sample)
    return element in (found if rule.multiple else found[:1])


def _paths(node: LinkedNode, prefix: str) -> Iterator[str]:
    for key, held in node.items():
        if key.isalnum() and not key.isdecimal():
            value = held[0] if isinstance(held, list) and held else held
            if not isinstance(value, dict):
                yield f"{prefix}.{key}"
            elif prefix.count(".") < _DEEPEST_PATH - 1:
                yield from _paths(value, f"{prefix}.{key}")


def holds_several(trial: Trial) -> bool:
    """Whether it reads a wrapper that holds more amounts on some pages than on others."""
    rule = trial.field
    if rule.attr or rule.pattern or "::text" in "".join(rule.selectors):
        return False
    texts = [visible_text(each) for each in trial.landings if each is not None and len(each)]
    counts = {len(re.findall(r"\d[\d.,]*[.,]\d\d\b|[$€£¥] ?\d[\d.,]*", text)) for text in texts}
    return rule.type in ("number", "integer") and max(counts, default=0) > 1
