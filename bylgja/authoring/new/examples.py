"""The field that best explains an example, judged by how it fares on the other items."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from operator import itemgetter

from bylgja.authoring.decoys import holds_several
from bylgja.authoring.matches import Sample, Spot, find_spots, read
from bylgja.authoring.names import words
from bylgja.authoring.new.guesses import CURRENCY, Guess, guesses, is_date
from bylgja.authoring.new.lines import line_candidates
from bylgja.authoring.survey import (
    Survey,
    children,
    has_twin,
    is_about_another,
    is_frame,
    lineage,
    says_former,
)
from bylgja.authoring.trials import (
    Candidate,
    Trial,
    candidates_at,
    linked_candidates,
    matches,
    try_one,
)
from bylgja.config.source import Field
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import visible_text
from bylgja.model.records import Value, is_filled

_SEEDS = 3
_TRIALS_WITH_MARGIN = 30
_SPOTS_A_SEED = 6
# In the units of a selector's cost.
MARGIN = 2.0  # a choice that costs this much more than the best is of no interest
_EMPTY_EVERYWHERE = 8.0
_ASTRAY_EVERYWHERE = 24.0
_CONSTANT = 3.0
_IN_FRAME = 3.0
_ACROSS_LINES = 4.0
_DECOY = 8.0
_NAMED_ALIKE = -2.0
_NAMED_SELECTOR = -0.3
_AS_TYPED = -1.0
_IN_ATTRIBUTE = 0.5

# The least that a candidate can come to cost, the guess that it serves, and the candidate.
_Offer = tuple[float, Guess, Candidate]


@dataclass(frozen=True, slots=True)
class Choice:
    field: Field
    cost: float
    hits: frozenset[int]  # the samples that show the first example
    values: tuple[Value, ...]


def choices(name: str, examples: Sequence[str], samples: Sequence[Sample]) -> list[Choice]:
    """Best first. Each gives every one of the examples for some sample."""
    if not samples:
        return []
    survey = Survey([sample.scope for sample in samples])
    queue = list(_offers(name, examples, samples, survey))
    tried: set[Field] = set()
    widened: set[Field] = set()
    found: list[Choice] = []
    while queue:
        queue.sort(key=itemgetter(0), reverse=True)
        least, guess, candidate = queue.pop()
        # Trying a selector on every sample is the slow part, and most cannot win any more.
        margin = MARGIN if len(tried) < _TRIALS_WITH_MARGIN else 0
        if found and least > min(choice.cost for choice in found) + margin:
            break
        if candidate.field in tried:
            continue
        tried.add(candidate.field)
        trial = try_one(candidate, samples)
        if trial.is_crowded and guess.rule not in widened:
            widened.add(guess.rule)
            queue += (_offer(guess, c, survey) for c in _past_obstacles(trial, samples, survey))
        hits = [[i for i, v in enumerate(trial.values) if _gives(v, each)] for each in guess.wanted]
        if all(hits) and (cost := _cost(trial, hits[0], examples[0], samples, survey)) is not None:
            found.append(Choice(trial.field, guess.cost + cost, frozenset(hits[0]), trial.values))
    return sorted(found, key=lambda choice: choice.cost)


def finished(choice: Choice, samples: Sequence[Sample]) -> Field:
    """With what only all its values together can tell about its type."""
    rule, values = choice.field, [value for value in choice.values if is_filled(value)]
    if rule.type == "number" and not words(rule.name) & {"price", "cost", "amount", "rating"}:
        shown = [str(read(replace(rule, type=None), sample)) for sample in samples]
        is_money = any(re.search(rf"{CURRENCY}|\d[.,]\d\d?\b", text) for text in shown)
        if not is_money and all(isinstance(value, int) for value in values):
            return replace(rule, type="integer")
    if rule.type is None and all(isinstance(value, str) and is_date(value) for value in values):
        dated = [replace(rule, type="date", date_order=order) for order in ("DMY", "MDY")]
        fitting = [r for r in dated if sum(is_filled(read(r, s)) for s in samples) == len(values)]
        return fitting[0] if len(fitting) == 1 else rule
    return rule


def _offers(
    name: str, examples: Sequence[str], samples: Sequence[Sample], survey: Survey
) -> Iterator[_Offer]:
    is_placed = False
    for guess in guesses(name, examples, samples):
        # A way of spelling is only ever set where nothing works without it.
        if is_placed and (guess.rule.decimal_separator or guess.rule.date_order):
            continue
        seeds = ((sample, spots) for sample in samples if (spots := _spots(guess, sample)))
        for sample, spots in islice(seeds, _SEEDS):
            is_placed = True
            for spot in spots:
                yield from (_offer(guess, c, survey) for c in candidates_at(spot, sample, survey))
        for sample in samples:
            on_line = line_candidates(guess.rule, examples[0], sample)
            yield from (_offer(guess, each, survey) for each in on_line)
        if not samples[0].scope.is_box:
            linked = linked_candidates(guess.rule, samples[0].scope)
            yield from (_offer(guess, each, survey) for each in linked)


def _offer(guess: Guess, candidate: Candidate, survey: Survey) -> _Offer:
    rule, origin = candidate.field, candidate.origin
    least = guess.cost + candidate.cost + _name_cost(rule, origin, survey)
    least += _AS_TYPED * bool(rule.type)
    if rule.multiple:
        least += -1 if _is_plural(rule.name) else 1
    return least, guess, candidate


def _name_cost(rule: Field, element: Element | None, survey: Survey) -> float:
    said = words(rule.attr or "") | words((rule.path or "").partition(".")[2])
    said |= survey.words_at(element) if element is not None else set()
    is_selector_named = bool(words(" ".join(rule.selectors)) & words(rule.name))
    return _NAMED_ALIKE * bool(said & words(rule.name)) + _NAMED_SELECTOR * is_selector_named


def _is_plural(name: str) -> bool:
    return bool(re.search(r"[^sui]s$|list$", name))


def _past_obstacles(trial: Trial, samples: Sequence[Sample], survey: Survey) -> Iterator[Candidate]:
    """From an item on which something else comes first, as an old price does in a sale."""
    model = trial.candidate.origin
    if model is None:
        return
    for sample in samples:
        alike = (each for each in matches(trial.field, sample) if survey.are_alike(model, each))
        element = next(alike, None)
        if element is not None and element is not matches(trial.field, sample)[0]:
            rule = replace(trial.field, selectors=(), xpath=None)
            yield from candidates_at(Spot(element, rule), sample, survey)
            return


def _spots(guess: Guess, sample: Sample) -> list[Spot]:
    rule = guess.rule
    found = find_spots(rule, list(guess.wanted) if rule.multiple else guess.wanted[0], sample)
    if rule.multiple:
        found = [spot for spot in found if _is_listed(spot.element) or len(guess.wanted) > 1]
    if rule.type == "url":
        found = [spot for spot in found if spot.field.attr]
    elif rule.type and not rule.pattern:
        found = [spot for spot in found if spot.field.attr not in ("href", "src")]
    return sorted(found, key=lambda spot: is_frame(spot.element))[:_SPOTS_A_SEED]


def _gives(value: Value, wanted: Value) -> bool:
    return wanted in value if isinstance(value, list) else value == wanted


def _cost(
    trial: Trial, hits: list[int], example: str, samples: Sequence[Sample], survey: Survey
) -> float | None:
    """None for a list that is not one, and for what a menu or a footer shows by chance."""
    rule, total = trial.field, len(samples)
    filled = [value for value in trial.values if is_filled(value)]
    cost = trial.cost + _EMPTY_EVERYWHERE * (1 - len(filled) / total)
    is_constant = len(filled) > 2 and len(set(map(repr, filled))) == 1
    cost += _CONSTANT * is_constant + _DECOY * holds_several(trial)
    if (model := trial.landings[hits[0]]) is not None:
        is_former = survey.looks_former(model) and not says_former(words(rule.name))
        cost += _DECOY * (is_former or is_about_another(model, samples[hits[0]].scope))
        is_outside = is_frame(model) and not samples[0].scope.is_box
        is_whole = rule.attr or visible_text(model) == example
        if is_outside and not is_whole and (is_constant or total == 1):
            return None
        cost += _IN_FRAME * is_outside
        is_part = bool(rule.selectors and (rule.type or rule.pattern)) and not is_whole
        cost += _ACROSS_LINES * (is_part and model.find(".//br") is not None)
        cost += _AS_TYPED * (rule.type is not None and visible_text(model) == example)
        cost += _ASTRAY_EVERYWHERE * _strays(trial, model, samples, survey) / total
    cost += _name_cost(rule, model, survey) + _IN_ATTRIBUTE * bool(rule.attr)
    if not rule.multiple:
        return cost
    as_list = _list_cost(trial, samples, survey)
    return None if as_list is None else cost + as_list


def _strays(trial: Trial, model: Element, samples: Sequence[Sample], survey: Survey) -> int:
    """On how many samples it lands on something of another kind."""
    is_trusted = not trial.is_loose and trial.candidate.cost < 2
    column = _column(model, samples[trial.landings.index(model)])

    def is_alike(element: Element, sample: Sample) -> bool:
        is_alone_in_cell = column is not None and not trial.is_crowded
        is_kin = is_alone_in_cell or survey.are_alike(model, element)
        return is_kin and _column(element, sample) == column

    return sum(
        is_about_another(element, sample.scope)
        or (survey.looks_former(element) and not survey.looks_former(model))
        or not (is_trusted or is_alike(element, sample))
        for element, sample in zip(trial.landings, samples, strict=True)
        if element is not None
    )


def _column(element: Element, sample: Sample) -> int | None:
    """Its cell's place, if the sample is a table's row."""
    row = sample.scope.element
    cells = children(row) if row is not None and row.tag == "tr" else []
    return next((cells.index(each) for each in lineage(element) if each in cells), None)


def _list_cost(trial: Trial, samples: Sequence[Sample], survey: Survey) -> float | None:
    found = [each for sample in samples if (each := matches(trial.field, sample))]
    if trial.field.retrieve != "jsonld":
        is_one_list = all(len({_container(element) for element in each}) == 1 for each in found)
        labels = {survey.label_text(each) for each in found[0][1:]} - {
            survey.label_text(found[0][0])
        }
        if not is_one_list or labels - {""}:
            return None
    lengths = {len(value) for value in trial.values if isinstance(value, list) and value}
    if _is_plural(trial.field.name):
        return -1 if max(lengths) > 1 else 4
    is_itemised = bool(found) and all(_coat(each[0]).tag in ("li", "a") for each in found)
    return 1 if is_itemised and len(lengths) > 1 else 6


def _coat(element: Element) -> Element:
    """The `li` that holds nothing but this element, or else the element itself."""
    for each in islice(lineage(element), 3):
        if each.tag == "li":
            return each
    return element


def _container(element: Element) -> Element | None:
    return _coat(element).getparent()


def _is_listed(element: Element) -> bool:
    coat = _coat(element)
    return coat.tag == "li" or has_twin(coat)
