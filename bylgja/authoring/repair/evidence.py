"""Decides which selector the stored values support, or explains why none is supported.

A decoy is an element that holds a stored value but is not the field, such as a struck-out price
or the price of a related product.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice
from math import comb

from bylgja.authoring.analysis.candidates import (
    Candidate,
    Evaluation,
    Sample,
    ValueMatch,
    candidates_at,
    count_distinct,
    evaluate,
    find_matches,
    has_several_amounts,
    is_same,
    jsonld_candidates,
    matched_elements,
    read,
    read_at,
    source_words,
    texts,
    without_location,
)
from bylgja.authoring.analysis.elements import (
    RELATED_ITEM_WORDS,
    ElementContext,
    are_nested,
    children,
    is_boilerplate,
    is_in_teaser,
    says_former,
    words,
)
from bylgja.authoring.repair.sampling import Case
from bylgja.config.jsonedit import Edit
from bylgja.config.source import Field
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import visible_text
from bylgja.extract.jsondata import as_text
from bylgja.extract.wordset import word_set
from bylgja.model.records import Values, is_filled
from bylgja.model.text import count_of, shorten

# The share of the stored values that a selector must reproduce. The rest may really have changed.
SHARE = 0.6
SHARE_IF_NAMED_ALIKE = 0.3
SHARE_IF_SUSPECT = 0.9
_MOST_CHANCE = 0.01
_SHARE_OF_A_RIVAL = 0.3
_CLEAR_LEAD = 0.35
_SEEDS = 4  # candidates are built from this many of the cases that show their value
_UNMISTAKABLE_LENGTH = 25

_VAGUE_WORDS = word_set("a b i p li td th div span item product value text info field data detail")
_PRICE_WORDS = word_set("price cost amount fee preis prix precio prezzo prijs")
_AMOUNT = re.compile(r"\d(?:[\d.,'’ ]*\d)?")


@dataclass(frozen=True, slots=True)
class Proposal:
    """A change to the config. It reproduces `reproduced` of `sampled` stored values or links."""

    where: str
    old: Values
    new: Values
    edits: tuple[Edit, ...]
    names: tuple[str, ...] = ()  # the fields that it repairs
    reproduced: int = 0
    sampled: int = 0


@dataclass(frozen=True, slots=True)
class Unresolved:
    """A broken part of the config, and the reason why nothing is proposed for it."""

    where: str
    reason: str


class SelectorSearch:
    """Searches for one field's new selector. Each case knows the value, which may be empty."""

    def __init__(self, rule: Field, cases: Sequence[Case], past: Sequence[Case]) -> None:
        self._rule = rule
        self._cases = cases
        self._past = past
        self._wanted = [case.wanted[rule.name] for case in cases]
        self._filled = [index for index, value in enumerate(self._wanted) if is_filled(value)]
        self._traits = _FieldTraits(rule, past)
        self._matches = cache(self._find_matches)
        self._context = ElementContext([case.sample.scope for case in cases])
        self._decoys: dict[tuple[Element, str | None], bool] = {}

    @cached_property
    def result(self) -> Evaluation | str:
        """The candidate that the evidence supports, or the reason why there is none."""
        samples = [case.sample for case in self._cases]
        distinct: dict[Field, Candidate] = {}
        for candidate in self._candidates():  # a repeated one keeps its element, and moves last
            distinct[candidate.field] = distinct.pop(candidate.field, candidate)
        evaluations = (evaluate(each, samples) for each in distinct.values())
        places = self._places([each for each in evaluations if self._is_sound(each)])
        if not places:
            return self._why_none()
        likely = [each for each in places if self._is_plausible(each)]
        best, *rivals = sorted(likely or places, key=self._rank)
        if weakness := self._weakness(best):
            return weakness
        for rival in rivals:
            if self._ties(best, rival):
                return (
                    f"two candidates tie: {_describe_location(best.field)} and "
                    f"{_describe_location(rival.field)} reproduce "
                    f"{len(self.hits(best))} and {len(self.hits(rival))} of "
                    f"{len(self._filled)} stored values. Pick one by hand"
                )
        return best

    def hits(self, evaluation: Evaluation) -> list[int]:
        """Return the indexes of the cases whose stored value the candidate reproduces."""
        return [i for i in self._filled if is_same(evaluation.values[i], self._wanted[i])]

    def share(self, evaluation: Evaluation) -> float:
        return len(self.hits(evaluation)) / len(self._filled)

    def is_decoy(self, element: Element, rule: Field, sample: Sample) -> bool:
        """Return whether the element describes another item or holds an old value."""
        key, traits = (element, rule.attr), self._traits
        if key not in self._decoys:
            is_other = not traits.is_related_item and is_in_teaser(element, sample.scope)
            is_former = not traits.is_former and self._is_former(element, rule, sample)
            self._decoys[key] = is_other or is_former
        return self._decoys[key]

    def _is_former(self, element: Element, rule: Field, sample: Sample) -> bool:
        if self._context.looks_former(element) or says_former(words(rule.attr or "")):
            return True
        is_price = bool(self._traits.words & _PRICE_WORDS)
        return is_price and not rule.attr and _has_lower_amount_nearby(element, rule, sample)

    def _find_matches(self, index: int) -> list[ValueMatch]:
        sample = self._cases[index].sample
        return find_matches(without_location(self._rule), self._wanted[index], sample)

    def _non_decoy_matches(self, index: int) -> list[ValueMatch]:
        sample = self._cases[index].sample
        return [m for m in self._matches(index) if not self.is_decoy(m.element, m.field, sample)]

    def _count_distinct(self, indexes: list[int]) -> int:
        return count_distinct(self._wanted[index] for index in indexes)

    def _candidates(self) -> Iterator[Candidate]:
        for index in islice(filter(self._non_decoy_matches, self._filled), _SEEDS):
            for match in self._non_decoy_matches(index):
                yield from candidates_at(match, self._cases[index].sample, self._context)
        yield from jsonld_candidates(without_location(self._rule), self._cases[0].sample.scope)

    def _is_sound(self, evaluation: Evaluation) -> bool:
        """Return whether every mismatch could be a value that really changed."""
        hits = self.hits(evaluation)
        empties = sum(not is_filled(evaluation.values[i]) for i in self._filled)
        if not hits or empties > len(self._filled) // 6:
            return False
        nulls = len(self._wanted) - len(self._filled)
        if 2 * (sum(map(is_filled, evaluation.values)) - len(self._filled) + empties) > nulls + 1:
            return False
        return not (
            self._reads_wrong_elements(evaluation, hits)
            or has_several_amounts(evaluation)
            or _belongs_to_another_field(evaluation, self._cases)
            or _disagrees_on_saved_pages(evaluation, self._rule, self._past)
        )

    def _reads_wrong_elements(self, evaluation: Evaluation, hits: list[int]) -> bool:
        reference = evaluation.elements[hits[0]]
        if reference is None:
            return False
        for index, element in enumerate(evaluation.elements):
            if element is None:
                continue
            if self.is_decoy(element, evaluation.field, self._cases[index].sample):
                return True
            is_right = is_same(evaluation.values[index], self._wanted[index])
            is_trusted = is_right and not evaluation.is_fragile
            if not (is_trusted or self._context.are_alike(reference, element)):
                return True
        missed = (index for index in self._filled if index not in hits)
        return not self._rule.multiple and any(
            match.element is not evaluation.elements[index]
            and self._context.are_alike(reference, match.element)
            for index in missed
            for match in self._non_decoy_matches(index)
        )

    def _places(self, evaluations: list[Evaluation]) -> list[Evaluation]:
        """Return the best candidate for each part of the page."""

        def merit(evaluation: Evaluation) -> tuple[int, int, float]:
            agreeing = sum(map(is_same, evaluation.values, self._wanted))
            return -agreeing, self._distance(evaluation), evaluation.cost

        places: list[Evaluation] = []
        for evaluation in sorted(evaluations, key=merit):
            if not any(self._is_same_place(evaluation, other) for other in places):
                places.append(evaluation)
        return places

    def _is_same_place(self, one: Evaluation, other: Evaluation) -> bool:
        are_texts = not (one.field.attr or other.field.attr)
        return any(
            a is not None and b is not None and (a is b or (are_texts and are_nested(a, b)))
            for a, b in ((one.elements[index], other.elements[index]) for index in self.hits(one))
        )

    def _distance(self, evaluation: Evaluation) -> int:
        """Measure how differently the candidate reads the value: 0 if only the selector differs."""
        element = evaluation.candidate.element
        if element is None:
            return 0 if self._rule.retrieve == "jsonld" else 2
        return 3 * is_boilerplate(element) + (evaluation.field.attr != self._rule.attr)

    def _likeness(self, evaluation: Evaluation) -> int:
        element, rule = evaluation.candidate.element, evaluation.field
        said = source_words(rule)
        if element is None:
            return bool(said & self._traits.words)
        around = list(islice(element.iterancestors(), 2))
        said |= self._context.words_at(element)
        if rule.multiple:
            said = said.union(*map(self._context.words_at, around))
        is_title = self._traits.is_heading or rule.name in ("title", "name")
        is_heading = is_title and any(each.tag == "h1" for each in (element, *around))
        return bool(said & self._traits.words) + 2 * is_heading

    def _rank(self, evaluation: Evaluation) -> tuple[int, int, float]:
        return self._distance(evaluation), -self._likeness(evaluation), -self.share(evaluation)

    def _is_plausible(self, evaluation: Evaluation) -> bool:
        is_constant = self._count_distinct(self._filled) == 1
        is_distinctive = is_constant or self._count_distinct(self.hits(evaluation)) > 1
        return is_distinctive and self.share(evaluation) >= _SHARE_OF_A_RIVAL

    def _ties(self, best: Evaluation, rival: Evaluation) -> bool:
        lead = self.share(best) - self.share(rival)
        if lead < 0:
            return True
        # Half the prices may change in a day, while a list price beside them stays.
        is_clear = lead >= _CLEAR_LEAD and self._rule.type not in ("number", "integer")
        is_chance = lead > 0 and self._chance(rival) > _MOST_CHANCE
        return self._rank(best)[:2] == self._rank(rival)[:2] and not (is_clear or is_chance)

    def _weakness(self, evaluation: Evaluation) -> str | None:
        hits, is_named = self.hits(evaluation), self._likeness(evaluation) > 0
        element = evaluation.candidate.element
        is_suspect = self._traits.had_duplicate or (element is not None and is_boilerplate(element))
        if is_named:
            least = SHARE if is_suspect else SHARE_IF_NAMED_ALIKE
        else:
            least = SHARE_IF_SUSPECT if is_suspect else SHARE
        place, total = _describe_location(evaluation.field), len(self._filled)
        start = f"the evidence is weak: {place} reproduces {len(hits)} of "
        start += count_of(total, "stored value")
        if (share := self.share(evaluation)) < least:
            return f"{start}. Check it with `preview`, and set it by hand if it is right"
        is_unmistakable = total == 1 and len(as_text(self._wanted[hits[0]])) >= _UNMISTAKABLE_LENGTH
        is_distinctive = self._count_distinct(hits) > 1 and (
            self._chance(evaluation) <= _MOST_CHANCE or self._is_in_place(evaluation)
        )
        is_confirmed_by_name = is_named and share >= SHARE and self._distance(evaluation) < 3
        if is_distinctive or is_confirmed_by_name or is_unmistakable:
            return None
        return f"{start}, but those are too much alike to prove it. Set it by hand if it is right"

    def _is_in_place(self, evaluation: Evaluation) -> bool:
        """Return whether it reads every stored value from the field's old position."""
        element, traits = evaluation.candidate.element, self._traits
        if element is None or traits.had_duplicate or evaluation.field.attr != self._rule.attr:
            return False
        return self.share(evaluation) == 1 and _path_of(element) in traits.paths

    def _longer_text(self) -> str | None:
        """Return a longer text that contains a stored value, if most cases have one."""
        found = []
        for index in self._filled:
            if isinstance(value := self._wanted[index], str):
                whole = re.compile(rf"(?<!\w){re.escape(value)}(?!\w)")
                shown = texts(self._cases[index].sample.scope).values()
                found += sorted(filter(whole.search, shown), key=len)[:1]
        return found[0] if 2 * len(found) > len(self._filled) else None

    def _chance(self, evaluation: Evaluation) -> float:
        """Return the probability that an unrelated element with such values would do as well."""
        counts = Counter(repr(self._wanted[index]) for index in self._filled)
        total = len(self._filled)
        pairs = sum(count * (count - 1) for count in counts.values())
        p = max(0.02, pairs / max(1, total * (total - 1)))
        tail = range(len(self.hits(evaluation)), total + 1)
        return float(sum(comb(total, k) * p**k * (1 - p) ** (total - k) for k in tail))

    def _why_none(self) -> str:
        if not any(map(self._matches, self._filled)):
            if text := self._longer_text():
                return (
                    f"its stored values are now inside longer texts, such as "
                    f"{shorten(text, 80)!r}. Set the selector and a `pattern` by hand"
                )
            return (
                "its stored values are nowhere on today's pages. If the site has dropped it, "
                "remove the field or crawl with --accept"
            )
        if not any(map(self._non_decoy_matches, self._filled)):
            return (
                "its stored values now appear only as former values or with other items, so they "
                "prove nothing. Set the selector by hand"
            )
        return "the evidence is weak: no single selector finds its stored values. Set it by hand"


def _describe_location(rule: Field) -> str:
    place = repr(rule.xpath or ", ".join(rule.selectors) or rule.path)
    return f"{place} (attribute {rule.attr})" if rule.attr else place


class _FieldTraits:
    """What a field's name and selector, and the saved pages where it worked, say of its element."""

    def __init__(self, rule: Field, past: Sequence[Case]) -> None:
        written = re.sub(r":not\(.*?\)", "", rule.selectors[0] if rule.selectors else "")
        subject = re.split(r"[\s>+~]+(?![^\[(]*[\])])", written.strip())[-1]
        quoted = " ".join(re.findall(r"""['"](.*?)['"]""", rule.xpath or ""))
        said = words(f"{rule.name} {subject} {quoted} {(rule.path or '').rpartition('.')[2]}")
        self.is_heading = "h1" in (subject[:2], (rule.xpath or "")[2:4])
        # The field may itself be an old price or be about another item. Those are then no decoys.
        self.is_former = says_former(said | words(written)) or subject == "s"
        self.is_related_item = bool((said | words(written)) & RELATED_ITEM_WORDS)
        self.had_duplicate = False  # something else on the old pages held the same value
        self.paths: set[str] = set()  # its absolute XPaths on the saved pages
        context = ElementContext([case.sample.scope for case in past])
        for sample in (case.sample for case in past):
            value = read(rule, sample)
            for element in matched_elements(rule, sample)[:1] if is_filled(value) else ():
                said |= context.words_at(element)
                self.paths.add(_path_of(element))
                self.is_heading |= element.tag == "h1"
                self.is_former |= context.looks_former(element)
                self.is_related_item |= is_in_teaser(element, sample.scope)
                self.had_duplicate |= not rule.multiple and any(
                    not (
                        m.field.attr or are_nested(m.element, element) or is_boilerplate(m.element)
                    )
                    for m in find_matches(without_location(rule), value, sample)
                )
        self.words = said - _VAGUE_WORDS


def _path_of(element: Element) -> str:
    return element.getroottree().getpath(element)


def _belongs_to_another_field(evaluation: Evaluation, cases: Sequence[Case]) -> bool:
    """Return whether the candidate matches another field's stored values better."""

    def hits(name: str) -> int:
        pairs = zip(evaluation.values, cases, strict=True)
        return sum(is_filled(value) and value == case.wanted.get(name) for value, case in pairs)

    return any(hits(name) > hits(evaluation.field.name) for name in cases[0].wanted)


def _disagrees_on_saved_pages(evaluation: Evaluation, rule: Field, past: Sequence[Case]) -> bool:
    """Return whether the candidate disagrees with the field on the pages saved earlier."""
    if evaluation.is_fragile:
        return False  # it depends on the new layout, so old pages say nothing about it
    pairs = [(read(rule, case.sample), read(evaluation.field, case.sample)) for case in past]
    both = [(old, new) for old, new in pairs if is_filled(old) and is_filled(new)]
    was_single = all(len(matched_elements(evaluation.field, case.sample)) < 2 for case in past)
    return evaluation.candidate.cost < 2 and was_single and not all(is_same(*pair) for pair in both)


def _has_lower_amount_nearby(element: Element, rule: Field, sample: Sample) -> bool:
    """Return whether a somewhat lower amount in the same format is next to the element."""
    text = visible_text(element)
    currency = _AMOUNT.sub("", text)  # and any other text around the digits
    as_number = Field(rule.name, type="number", decimal_separator=rule.decimal_separator)
    own = read_at(as_number, element, sample)
    if not isinstance(own, int | float):
        return False
    for holder in (element, *islice(element.iterancestors(), 3)):
        parent = holder.getparent()
        if parent is None or visible_text(holder) != text or holder is sample.scope.element:
            break
        if holder.tag == "td":
            break  # the columns of a table are amounts of different kinds
        for other in children(parent)[:12]:
            if other is not holder and _AMOUNT.sub("", visible_text(other)) == currency:
                amount = read_at(as_number, other, sample)
                if isinstance(amount, int | float) and 0.3 * own <= amount < own:
                    return True
    return False
