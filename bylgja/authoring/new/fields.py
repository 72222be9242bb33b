"""Chooses the fields of a new config that reproduce the user's examples."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from operator import itemgetter

from bylgja.authoring.analysis.candidates import (
    Candidate,
    Evaluation,
    candidates_at,
    evaluate,
    has_several_amounts,
    jsonld_candidates,
)
from bylgja.authoring.analysis.elements import (
    RELATED_ITEM_WORDS,
    ElementContext,
    children,
    has_sibling_with_same_tag,
    is_boilerplate,
    is_in_teaser,
    name_words,
    says_former,
    self_and_ancestors,
    siblings,
    words,
)
from bylgja.authoring.analysis.values import (
    Sample,
    ValueMatch,
    count_distinct,
    count_filled,
    find_matches,
    matched_elements,
    read,
    source_words,
)
from bylgja.authoring.new.guesses import CURRENCY, Guess, guesses, is_date, line_candidates
from bylgja.config.source import Field
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import visible_text
from bylgja.extract.links import Links
from bylgja.extract.product.values import PRODUCT_PATHS
from bylgja.extract.wordset import word_set
from bylgja.model.records import Value, is_filled

_SEEDS = 3  # candidates are built from this many of the samples that show the example
_EVALUATIONS_WITH_MARGIN = 30
_MATCHES_PER_SEED = 6
_TEASER_LEVELS = 4
_ABOUT_OTHERS = RELATED_ITEM_WORDS | word_set("next previous prev parent link see")
MARGIN = 2.0  # a choice that costs this much more than the best is of no interest
# These weights are added to a selector's cost.
_EMPTY_EVERYWHERE = 8.0
_WRONG_EVERYWHERE = 24.0
_CONSTANT = 3.0
_IN_BOILERPLATE = 3.0
_IN_A_MENU = 12.0
_FROM_THE_PRODUCT = 5.5
_ACROSS_LINES = 4.0
_DECOY = 8.0
_NAMED_ALIKE = -2.0
_NAMED_SELECTOR = -0.3
_AS_TYPED = -1.0
_IN_ATTRIBUTE = 0.5


@dataclass(frozen=True, slots=True)
class Choice:
    field: Field
    cost: float
    hits: frozenset[int]  # the samples that show the first example
    values: tuple[Value, ...]


def choices(
    name: str,
    examples: Sequence[str],
    samples: Sequence[Sample],
    links: frozenset[str] = frozenset(),
    item: Sample | None = None,
) -> list[Choice]:
    """Return the fields that reproduce every example on some sample, or on `item`, best first.

    `links` has the URLs of the listing's items. What a page says about another of them is not
    its own value.
    """
    return _Chooser(name, examples, samples, links, item).choices() if samples else []


def is_menu_entry(element: Element) -> bool:
    """Return whether the element is a link in a menu, or in any list of nothing but links."""
    link = next((e for e in islice(self_and_ancestors(element), 3) if e.tag == "a"), None)
    link = element.find("a") if link is None and element.tag == "li" else link
    if link is None:
        return element.tag == "option"
    around = list(islice(self_and_ancestors(link), 4))
    if any(name_words(each) & {"breadcrumb", "crumb", "active", "current"} for each in around):
        return False
    entry = _list_item(link)
    is_listed = entry.tag == "li" and sum(e.find("a") is not None for e in siblings(entry)) > 2
    return is_listed or is_boilerplate(link)


def with_refined_type(choice: Choice, samples: Sequence[Sample]) -> Field:
    """Return the chosen field with its type refined from all the sampled values."""
    rule, values = choice.field, [value for value in choice.values if is_filled(value)]
    if rule.type == "number" and not words(rule.name) & {"price", "cost", "amount", "rating"}:
        shown = [str(read(replace(rule, type=None), sample)) for sample in samples]
        is_money = any(re.search(rf"{CURRENCY}|\d[.,]\d\d?\b", text) for text in shown)
        if not is_money and all(isinstance(value, int) for value in values):
            return replace(rule, type="integer")
    if rule.type is None and all(isinstance(value, str) and is_date(value) for value in values):
        dated = [replace(rule, type="date", date_order=order) for order in ("DMY", "MDY")]
        fitting = [each for each in dated if count_filled(each, samples) == len(values)]
        return fitting[0] if len(fitting) == 1 else rule
    return rule


class _Chooser:
    def __init__(
        self,
        name: str,
        examples: Sequence[str],
        samples: Sequence[Sample],
        links: frozenset[str],
        item: Sample | None,
    ) -> None:
        self._links = frozenset() if words(name) & _ABOUT_OTHERS else links
        self._seeds = [item] if item else samples
        self._name = name
        self._examples = examples
        self._samples = samples
        self._context = ElementContext([sample.scope for sample in samples])

    def choices(self) -> list[Choice]:
        queue = [self._offer(guess, candidate) for guess, candidate in self._candidates()]
        tried: set[Field] = set()
        widened: set[Field] = set()
        found: list[Choice] = []
        while queue:
            queue.sort(key=itemgetter(0), reverse=True)
            least, guess, candidate = queue.pop()
            # Trying a selector on every sample is the slow part, and most cannot win any more.
            margin = MARGIN if len(tried) < _EVALUATIONS_WITH_MARGIN else 0
            if found and least > min(choice.cost for choice in found) + margin:
                break
            if candidate.field in tried:
                continue
            tried.add(candidate.field)
            evaluation = evaluate(candidate, self._samples)
            if evaluation.is_ambiguous and guess.rule not in widened:
                widened.add(guess.rule)
                queue += (self._offer(guess, each) for each in self._for_later_match(evaluation))
            values = evaluation.values
            hits = [[i for i, v in enumerate(values) if _gives(v, each)] for each in guess.wanted]
            own = [i for i in hits[0] if self._is_own(evaluation.elements[i], self._samples[i])]
            if own and all(hits) and (cost := self._cost(evaluation, own[0])) is not None:
                found.append(Choice(candidate.field, guess.cost + cost, frozenset(own), values))
        return sorted(found, key=lambda choice: choice.cost)

    def _is_own(self, element: Element | None, sample: Sample) -> bool:
        """Return whether the sample may give the example, in an element that is about itself."""
        if sample not in self._seeds:
            return False
        if element is None or sample.scope.is_box or not self._links:
            return True
        document = sample.scope.document
        for each in islice(self_and_ancestors(element), _TEASER_LEVELS):
            inside = list(islice(each.iter("a", "h1"), 5))
            if len(inside) > 4 or any(e.tag == "h1" for e in inside) or each.tag == "body":
                break
            urls = {Links(document).resolved(e.get("href", "").partition("#")[0]) for e in inside}
            if (urls & self._links) - {document.url}:
                return (
                    each is not element
                    and each.tag != "a"
                    and not is_in_teaser(element, sample.scope)
                )
        return True

    def _candidates(self) -> Iterator[tuple[Guess, Candidate]]:
        samples, is_placed = self._samples, False
        for guess in guesses(self._name, self._examples, samples):
            # Set a decimal separator or a date order only if nothing matches without one.
            if is_placed and (guess.rule.decimal_separator or guess.rule.date_order):
                continue
            found: list[Candidate] = []
            seeds = (
                (each, matches) for each in self._seeds if (matches := self._matches(guess, each))
            )
            for sample, matches in islice(seeds, _SEEDS):
                is_placed = True
                for match in matches:
                    found += candidates_at(match, sample, self._context)
            for sample in self._seeds:
                found += line_candidates(guess.rule, self._examples[0], sample)
            if not samples[0].scope.is_box:
                found += jsonld_candidates(guess.rule, samples[0].scope)
                if self._name in PRODUCT_PATHS and guess.rule.retrieve == "plaintext":
                    rule = Field(self._name, retrieve="product", path=self._name)
                    found.append(Candidate(rule, _FROM_THE_PRODUCT))
            yield from ((guess, candidate) for candidate in found)

    def _matches(self, guess: Guess, sample: Sample) -> list[ValueMatch]:
        found = (each for each in _matches(guess, sample) if self._is_own(each.element, sample))
        return list(islice(found, _MATCHES_PER_SEED))

    def _offer(self, guess: Guess, candidate: Candidate) -> tuple[float, Guess, Candidate]:
        """Return an entry for the queue, which starts with a lower bound on the cost."""
        rule = candidate.field
        least = guess.cost + candidate.cost + self._name_cost(rule, candidate.element)
        least += _AS_TYPED * bool(rule.type)
        if rule.multiple:
            least += -1 if _is_plural(rule.name) else 1
        return least, guess, candidate

    def _name_cost(self, rule: Field, element: Element | None) -> float:
        said = source_words(rule) | (set() if element is None else self._context.words_at(element))
        is_selector_named = bool(words(" ".join(rule.selectors)) & words(rule.name))
        return _NAMED_ALIKE * bool(said & words(rule.name)) + _NAMED_SELECTOR * is_selector_named

    def _for_later_match(self, evaluation: Evaluation) -> Iterable[Candidate]:
        """Return candidates from an item where a wrong element, like an old price, comes first."""
        reference = evaluation.candidate.element
        if reference is None:
            return ()
        for sample in self._samples:
            found = matched_elements(evaluation.field, sample)
            element = next((e for e in found if self._context.are_alike(reference, e)), None)
            if element is not None and element is not found[0]:
                rule = replace(evaluation.field, selectors=(), xpath=None)
                return candidates_at(ValueMatch(element, rule), sample, self._context)
        return ()

    def _cost(self, evaluation: Evaluation, first_hit: int) -> float | None:
        """Return the cost, or None for a false list or a chance match in a menu or a footer."""
        rule, total, scope = evaluation.field, len(self._samples), self._samples[first_hit].scope
        filled = [value for value in evaluation.values if is_filled(value)]
        cost = evaluation.cost + _EMPTY_EVERYWHERE * (1 - len(filled) / total)
        is_constant = len(filled) > 2 and count_distinct(filled) == 1
        cost += _CONSTANT * is_constant + _DECOY * has_several_amounts(evaluation)
        if (reference := evaluation.elements[first_hit]) is not None:
            is_former = self._context.looks_former(reference) and not says_former(words(rule.name))
            cost += _DECOY * (is_former or is_in_teaser(reference, scope))
            is_outside = is_boilerplate(reference) and not scope.is_box
            is_exact = visible_text(reference) == self._examples[0]
            is_whole = rule.attr or is_exact
            if is_outside and not is_whole and (is_constant or total == 1):
                return None
            cost += _IN_BOILERPLATE * is_outside
            is_same_everywhere = count_distinct(filled) == 1 and not scope.is_box
            cost += _IN_A_MENU * (is_same_everywhere and is_menu_entry(reference))
            is_part = bool(rule.selectors and (rule.type or rule.pattern)) and not is_whole
            cost += _ACROSS_LINES * (is_part and reference.find(".//br") is not None)
            cost += _AS_TYPED * (rule.type is not None and is_exact)
            cost += _WRONG_EVERYWHERE * self._count_wrong_elements(evaluation, reference) / total
        cost += self._name_cost(rule, reference) + _IN_ATTRIBUTE * bool(rule.attr)
        as_list = self._list_cost(evaluation) if rule.multiple else 0
        return None if as_list is None else cost + as_list

    def _count_wrong_elements(self, evaluation: Evaluation, reference: Element) -> int:
        """Count the samples on which the candidate reads an element of another kind."""
        context = self._context
        is_trusted = not evaluation.is_fragile and evaluation.candidate.cost < 2
        column = _column(reference, self._samples[evaluation.elements.index(reference)])
        is_alone_in_cell = column is not None and not evaluation.is_ambiguous

        def is_alike(element: Element, sample: Sample) -> bool:
            is_similar = is_alone_in_cell or context.are_alike(reference, element)
            return is_similar and _column(element, sample) == column

        return sum(
            is_in_teaser(element, sample.scope)
            or (context.looks_former(element) and not context.looks_former(reference))
            or not (is_trusted or is_alike(element, sample))
            for element, sample in zip(evaluation.elements, self._samples, strict=True)
            if element is not None
        )

    def _list_cost(self, evaluation: Evaluation) -> float | None:
        rule = evaluation.field
        found = [each for sample in self._samples if (each := matched_elements(rule, sample))]
        if rule.retrieve != "jsonld":
            is_one_list = all(len({_list_item(e).getparent() for e in each}) == 1 for each in found)
            first_label, *labels = map(self._context.label_text, found[0])
            if not is_one_list or set(labels) - {first_label, ""}:
                return None
        lengths = {len(value) for value in evaluation.values if isinstance(value, list) and value}
        if _is_plural(rule.name):
            return -1 if max(lengths) > 1 else 4
        is_itemised = bool(found) and all(_list_item(each[0]).tag in ("li", "a") for each in found)
        return 1 if is_itemised and len(lengths) > 1 else 6


def _is_plural(name: str) -> bool:
    return bool(re.search(r"[^sui]s$|list$", name))


def _matches(guess: Guess, sample: Sample) -> list[ValueMatch]:
    rule = guess.rule
    found = find_matches(rule, list(guess.wanted) if rule.multiple else guess.wanted[0], sample)
    if rule.multiple:
        found = [match for match in found if _is_listed(match.element) or len(guess.wanted) > 1]
    if rule.type == "url":
        found = [match for match in found if match.field.attr]
    elif rule.type and not rule.pattern:
        found = [match for match in found if match.field.attr not in ("href", "src")]
    return sorted(found, key=lambda e: (is_boilerplate(e.element), is_menu_entry(e.element)))


def _gives(value: Value, wanted: Value) -> bool:
    return wanted in value if isinstance(value, list) else value == wanted


def _column(element: Element, sample: Sample) -> int | None:
    """Return the index of the element's cell, if the sample is a table row."""
    row = sample.scope.element
    cells = children(row) if row is not None and row.tag == "tr" else []
    return next((cells.index(each) for each in self_and_ancestors(element) if each in cells), None)


def _list_item(element: Element) -> Element:
    """Return the `li` that closely encloses the element, or else the element itself."""
    return next((e for e in islice(self_and_ancestors(element), 3) if e.tag == "li"), element)


def _is_listed(element: Element) -> bool:
    item = _list_item(element)
    return item.tag == "li" or has_sibling_with_same_tag(item)
