"""Chooses the fields of a new config, from the user's examples or from the page's own markup."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from operator import itemgetter

from bylgja.authoring.analysis.candidates import (
    Candidate,
    Evaluation,
    Sample,
    ValueMatch,
    candidates_at,
    count_distinct,
    evaluate,
    find_matches,
    from_attribute,
    has_several_amounts,
    jsonld_candidates,
    jsonld_paths,
    matched_elements,
    read,
    source_words,
    texts,
)
from bylgja.authoring.analysis.elements import (
    ElementContext,
    children,
    classes,
    has_sibling_with_same_tag,
    is_boilerplate,
    is_generated,
    is_in_teaser,
    is_layout,
    says_former,
    self_and_ancestors,
    slug,
    words,
)
from bylgja.authoring.analysis.locators import quoted
from bylgja.authoring.new.guesses import CURRENCY, Guess, guesses, is_date, line_candidates
from bylgja.config.source import Field, FieldType
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import visible_text
from bylgja.extract.wordset import word_set
from bylgja.model.records import Value, is_filled

_SEEDS = 3  # candidates are built from this many of the samples that show the example
_EVALUATIONS_WITH_MARGIN = 30
_MATCHES_PER_SEED = 6
# These weights are added to a selector's cost.
MARGIN = 2.0  # a choice that costs this much more than the best is of no interest
_EMPTY_EVERYWHERE = 8.0
_WRONG_EVERYWHERE = 24.0
_CONSTANT = 3.0
_IN_BOILERPLATE = 3.0
_ACROSS_LINES = 4.0
_DECOY = 8.0
_NAMED_ALIKE = -2.0
_NAMED_SELECTOR = -0.3
_AS_TYPED = -1.0
_IN_ATTRIBUTE = 0.5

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
    """Return the fields that reproduce every example on some sample, best first."""
    return _Chooser(name, examples, samples).choices() if samples else []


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
        fitting = [each for each in dated if _count_filled(each, samples) == len(values)]
        return fitting[0] if len(fitting) == 1 else rule
    return rule


class _Chooser:
    def __init__(self, name: str, examples: Sequence[str], samples: Sequence[Sample]) -> None:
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
            if all(hits) and (cost := self._cost(evaluation, hits[0][0])) is not None:
                found.append(Choice(candidate.field, guess.cost + cost, frozenset(hits[0]), values))
        return sorted(found, key=lambda choice: choice.cost)

    def _candidates(self) -> Iterator[tuple[Guess, Candidate]]:
        samples, is_placed = self._samples, False
        for guess in guesses(self._name, self._examples, samples):
            # Set a decimal separator or a date order only if nothing matches without one.
            if is_placed and (guess.rule.decimal_separator or guess.rule.date_order):
                continue
            found: list[Candidate] = []
            seeds = ((each, matches) for each in samples if (matches := _matches(guess, each)))
            for sample, matches in islice(seeds, _SEEDS):
                is_placed = True
                for match in matches:
                    found += candidates_at(match, sample, self._context)
            for sample in samples:
                found += line_candidates(guess.rule, self._examples[0], sample)
            if not samples[0].scope.is_box:
                found += jsonld_candidates(guess.rule, samples[0].scope)
            yield from ((guess, candidate) for candidate in found)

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
    return sorted(found, key=lambda match: is_boilerplate(match.element))[:_MATCHES_PER_SEED]


def _gives(value: Value, wanted: Value) -> bool:
    return wanted in value if isinstance(value, list) else value == wanted


def _count_filled(rule: Field, samples: Sequence[Sample]) -> int:
    return sum(is_filled(read(rule, sample)) for sample in samples)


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


def detect_page_fields(samples: Sequence[Sample]) -> list[Field]:
    """Return fields from the heading, JSON-LD, microdata and meta tags, without duplicates."""
    if not samples:
        return []
    chosen: dict[str, Field] = {}
    seen: list[list[Value]] = []
    offers = (_heading(samples), _jsonld_fields(samples[0]), _microdata(samples[0]), _meta())
    for rule in chain(*offers):
        values = [read(rule, sample) for sample in samples]
        filled = [value for value in values if is_filled(value)]
        is_flat = len(filled) > 2 and count_distinct(filled) == 1
        is_of_site = is_flat and rule.retrieve != "jsonld" and "itemprop" not in rule.selectors[0]
        if rule.name in chosen or values in seen or is_of_site or 2 * len(filled) < len(samples):
            continue
        seen.append(values)
        chosen[rule.name] = _typed(rule, samples, len(filled))
    return list(chosen.values())[:_MOST_FIELDS]


def detect_box_fields(samples: Sequence[Sample]) -> list[Field]:
    """Return a field for each column of a table, or for each part of a box that has a class."""
    chosen: dict[str, Field] = {}
    for name, text in _parts(samples[len(samples) // 2]):
        if name and text and name not in chosen and len(chosen) < _MOST_FIELDS:
            for choice in choices(name, [text], samples)[:1]:
                chosen[name] = with_refined_type(choice, samples)
    return list(chosen.values())


def _heading(samples: Sequence[Sample]) -> Iterator[Field]:
    """Yield a field for the first heading that names the item and not the site."""
    for tag in ("h1", "h2", "title"):
        first, last = (
            [text for element, text in texts(sample.scope).items() if element.tag == tag and text]
            for sample in (samples[0], samples[-1])
        )
        text = next((each for each in first if each not in last or len(samples) == 1), None)
        if text and (found := choices("title", [text.removesuffix("¶").strip()], samples)):
            yield found[0].field
            return


def _jsonld_fields(sample: Sample) -> Iterator[Field]:
    paths = [p for p in jsonld_paths(sample.scope) if p.partition(".")[0] not in _ABOUT_THE_SITE]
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
        owners = [owner for each in element.iterancestors() if (owner := each.get("itemprop"))]
        if _LEFT_OUT.intersection(owners) or is_in_teaser(element, sample.scope):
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
    """Return the field with the type that its name suggests, if all its values convert."""
    said = words(rule.name)
    for word, kind in _TYPES.items():
        typed = replace(rule, type=kind)
        if word in said and _count_filled(typed, samples) == filled:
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
