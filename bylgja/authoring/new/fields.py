"""Chooses the fields of a new config, from the user's examples or from the page's own markup."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from operator import itemgetter

from bylgja.authoring.analysis.candidates import (
    Candidate,
    Trial,
    candidates_at,
    holds_several,
    linked_candidates,
    linked_paths,
    matches,
    try_one,
)
from bylgja.authoring.analysis.elements import (
    Survey,
    children,
    classes,
    has_twin,
    is_about_another,
    is_frame,
    is_generated,
    is_layout,
    lineage,
    says_former,
    slug,
    words,
)
from bylgja.authoring.analysis.locators import quoted
from bylgja.authoring.analysis.matches import Sample, Spot, find_spots, from_attribute, read, texts
from bylgja.authoring.new.guesses import CURRENCY, Guess, guesses, is_date, line_candidates
from bylgja.config.source import Field, FieldType
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import visible_text
from bylgja.extract.wordset import word_set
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

_MOST_FIELDS = 16
_ABOUT_THE_SITE = word_set(
    "BreadcrumbList WebSite SearchAction ItemList SiteNavigationElement ImageObject"
)
_LEFT_OUT = word_set(
    "url mainEntityOfPage potentialAction publisher review itemListElement position"
)
_META = {
    "description": ("meta[name='description']", "meta[property='og:description']"),
    "image": ("meta[property='og:image']",),
    "price": ("meta[property='product:price:amount']", "meta[property='og:price:amount']"),
    "author": ("meta[name='author']",),
    "date_published": ("meta[property='article:published_time']",),
}
_TYPES: dict[str, FieldType] = {
    **dict.fromkeys(("price", "rating", "salary"), "number"),
    "count": "integer",
    "date": "date",
    **dict.fromkeys(("image", "logo"), "url"),
}
_VALUE_ATTRIBUTES = {"meta": "content", "img": "src", "link": "href", "time": "datetime"}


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


def detect_page_fields(samples: Sequence[Sample]) -> list[Field]:
    """The heading, then JSON-LD, microdata and meta tags, each as far as it adds something."""
    chosen: dict[str, Field] = {}
    seen: list[list[Value]] = []
    offers = (_heading(samples), _linked(samples[0]), _microdata(samples[0]), _meta())
    for rule in (each for offer in offers for each in offer):
        values = [read(rule, sample) for sample in samples]
        filled = [value for value in values if is_filled(value)]
        is_flat = len(filled) > 2 and len(set(map(repr, filled))) == 1
        is_of_site = is_flat and rule.retrieve != "jsonld" and "itemprop" not in rule.selectors[0]
        if rule.name in chosen or values in seen or is_of_site or 2 * len(filled) < len(samples):
            continue
        seen.append(values)
        chosen[rule.name] = _typed(rule, samples, len(filled))
    return list(chosen.values())[:_MOST_FIELDS]


def detect_box_fields(samples: Sequence[Sample]) -> list[Field]:
    """A field for each column of a table, or for each part of a box that has a class."""
    chosen: dict[str, Field] = {}
    for name, text in _parts(samples[len(samples) // 2]):
        if name and text and name not in chosen and len(chosen) < _MOST_FIELDS:
            for choice in choices(name, [text], samples)[:1]:
                chosen[name] = finished(choice, samples)
    return list(chosen.values())


def _heading(samples: Sequence[Sample]) -> Iterator[Field]:
    """The first heading that speaks of the item and not of the site."""
    shown = [
        [text for element, text in texts(sample.scope).items() if element.tag == tag and text]
        for tag in ("h1", "h2", "title")
        for sample in (samples[0], samples[-1])
    ]
    for first, last in zip(shown[::2], shown[1::2], strict=True):
        for text in [text for text in first if text not in last or len(samples) == 1][:1]:
            for choice in choices("title", [text.removesuffix("¶").strip()], samples)[:1]:
                yield choice.field
                return


def _linked(sample: Sample) -> Iterator[Field]:
    paths = [p for p in linked_paths(sample.scope) if p.partition(".")[0] not in _ABOUT_THE_SITE]
    kinds = [path.partition(".")[0] for path in paths]
    main = max(
        kinds, key=lambda k: (k not in ("WebPage", "Organization"), kinds.count(k)), default=""
    )
    for path in paths:
        kind, *keys = path.split(".")
        if kind == main and not _LEFT_OUT.intersection(keys):
            is_vague = len(keys) > 1 and keys[-1] in ("name", "value")
            rule = Field(slug(keys[0 if is_vague else -1]), retrieve="jsonld", path=path)
            values = read(replace(rule, multiple=True), sample)
            is_list = isinstance(values, list) and len(values) > 1 and "offers" not in keys
            yield replace(rule, multiple=is_list)


def _microdata(sample: Sample) -> Iterator[Field]:
    for element in texts(sample.scope):
        name = element.get("itemprop", "")
        if not name.isalnum() or name in _LEFT_OUT or element.get("itemscope") is not None:
            continue
        if is_about_another(element, sample.scope):
            continue
        owners = [
            each.get("itemprop", "") for each in element.iterancestors() if each.get("itemprop")
        ]
        if _LEFT_OUT.intersection(owners):
            continue
        css = f"[itemprop={quoted(name)}]"
        if name == "name" and owners and owners[0].isalnum():
            name, css = owners[0], f"[itemprop={quoted(owners[0])}] {css}"
        rule = Field(slug(name), (css,))
        held = "content" if element.get("content") else _VALUE_ATTRIBUTES.get(str(element.tag), "")
        yield from_attribute(rule, held) if element.get(held or "content") else rule


def _meta() -> Iterator[Field]:
    yield Field("title", ("meta[property='og:title']",), retrieve="attr", attr="content")
    for name, selectors in _META.items():
        yield from (Field(name, (css,), retrieve="attr", attr="content") for css in selectors)


def _typed(rule: Field, samples: Sequence[Sample], filled: int) -> Field:
    """With the type that its name suggests, if all its values convert."""
    said = words(rule.name)
    for word, kind in _TYPES.items():
        typed = replace(rule, type=kind)
        if word in said and sum(is_filled(read(typed, each)) for each in samples) == filled:
            return typed
    return rule


def _parts(sample: Sample) -> Iterator[tuple[str, str]]:
    box = sample.scope.element
    if box is not None and box.tag == "tr":
        headers = _headers(box)
        for place, cell in enumerate(children(box)):
            header = slug(headers[place]) if place < len(headers) else ""
            yield header or _name_of(cell) or f"column_{place + 1}", visible_text(cell)
        return
    for element, text in texts(sample.scope).items():
        is_leaf = not any(_name_of(each) for each in element.iterdescendants("*"))
        if is_leaf and element is not box:
            is_heading = element.tag in ("h2", "h3", "h4")
            yield _name_of(element) or ("title" if is_heading else ""), text


def _headers(row: Element) -> list[str]:
    table = next(row.iterancestors("table"), row)
    heads = (each for each in table.iter("tr") if all(c.tag == "th" for c in children(each)))
    return next(([visible_text(cell) for cell in children(head)] for head in heads), [])


def _name_of(element: Element) -> str:
    stable = (n for n in classes(element) if not is_generated(n) and not is_layout(n))
    return slug(element.get("itemprop") or next(stable, ""))
