"""Builds the candidates for a field from its stored values, and rules out those that misread."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import islice

from bylgja.authoring.analysis.candidates import (
    Candidate,
    Evaluation,
    candidates_at,
    evaluate,
    finds,
    has_several_amounts,
    jsonld_candidates,
)
from bylgja.authoring.analysis.elements import ElementContext, is_boilerplate, self_and_ancestors
from bylgja.authoring.analysis.locators import own_locators
from bylgja.authoring.analysis.values import (
    Sample,
    ValueMatch,
    count_distinct,
    find_matches,
    is_same,
    matched_elements,
    read,
)
from bylgja.authoring.repair.sampling import Case
from bylgja.authoring.repair.traits import Decoys, FieldTraits, path_of, traits_of
from bylgja.config.source import Field
from bylgja.extract.html.tree import Element
from bylgja.extract.listing.boxes import Box
from bylgja.model.records import Value, is_filled

_SEEDS = 4  # candidates are built from this many of the cases that show their value


class Trials:
    """Tries the candidates for one field. Each case knows the value, which may be empty."""

    def __init__(
        self,
        rule: Field,
        cases: Sequence[Case],
        past: Sequence[Case],
        ways: Sequence[Field],
        is_held: bool = False,
        absent_from: Sequence[Case] = (),
    ) -> None:
        self._absent_from = absent_from  # A candidate must find nothing on these pages.
        self._is_held = is_held  # The guard has evidence that the values did not really change.
        self._rule = rule
        self._ways = ways
        self._cases = cases
        self._past = past
        self._wanted = [case.wanted[rule.name] for case in cases]
        self._filled = [index for index, value in enumerate(self._wanted) if is_filled(value)]
        self.traits = traits_of(rule, past)
        self._matches = cache(self._find_matches)
        self._context = ElementContext([case.sample.scope for case in cases])
        self.decoys = Decoys(self.traits, self._context)
        self._is_amount = rule.type in ("number", "integer") or self.traits.is_price

    @cached_property
    def _sound(self) -> list[Evaluation]:
        samples = [case.sample for case in self._cases]
        distinct: dict[Field, Candidate] = {}
        for candidate in self._candidates():  # a repeated one keeps its element, and moves last
            distinct[candidate.field] = distinct.pop(candidate.field, candidate)
        own = filter(self._is_absent_elsewhere, distinct.values())
        return list(filter(self._is_sound, (evaluate(each, samples) for each in own)))

    def _is_absent_elsewhere(self, candidate: Candidate) -> bool:
        rule = candidate.field
        return not any(
            matched_elements(rule, case.sample, most=1) or is_filled(read(rule, case.sample))
            for case in self._absent_from
        )

    def hits(self, evaluation: Evaluation) -> list[int]:
        """Return the indexes of the cases whose stored value the candidate reproduces."""
        return [i for i in self._filled if is_same(evaluation.values[i], self._wanted[i])]

    def share(self, evaluation: Evaluation) -> float:
        return len(self.hits(evaluation)) / len(self._filled)

    def shows_more(self, other: "Trials", best: Evaluation) -> bool:
        """Return whether these ways find a stored value that the other's best candidate misses."""
        return any(map(self._matches, set(self._filled) - set(other.hits(best))))

    def _find_matches(self, index: int) -> list[ValueMatch]:
        sample = self._cases[index].sample
        found = (m for way in self._ways for m in find_matches(way, self._wanted[index], sample))
        return [match for match in found if not self._needs_no_pattern(match, index)]

    def _needs_no_pattern(self, match: ValueMatch, index: int) -> bool:
        """Return whether a new pattern only digs out a value that has an element of its own."""
        way, scope = match.field, self._cases[index].sample.scope
        if way.pattern in (None, self._rule.pattern) or way.attr or way.retrieve != "regexp":
            return False
        plain = replace(way, pattern=None, retrieve="plaintext")
        inner = find_matches(plain, self._wanted[index], Sample(Box(scope.box(match.element))))
        return any(each.element is not match.element and not each.field.attr for each in inner)

    def _non_decoy_matches(self, index: int) -> list[ValueMatch]:
        sample = self._cases[index].sample
        return [
            m for m in self._matches(index) if not self.decoys.include(m.element, m.field, sample)
        ]

    def _count_distinct(self, indexes: list[int]) -> int:
        return count_distinct(self._wanted[index] for index in indexes)

    def _candidates(self) -> Iterator[Candidate]:
        first = self._cases[0].sample
        if first.scope.element is None:
            ways = (way for way in self._ways if not self.decoys.include(None, way, first))
            yield from (Candidate(way, len(way.path or "") / 10) for way in ways)
            return
        # A selector that is built where the field fails must also cope with what makes it fail.
        order = sorted(self._filled, key=self._is_read_right)
        built: dict[object, list[Candidate]] = {}
        for index in islice(filter(self._non_decoy_matches, order), _SEEDS):
            sample = self._cases[index].sample
            for match in self._non_decoy_matches(index):
                # Pages of one template mostly give the same candidates, which are slow to build.
                names = tuple(each.get("class") for each in self_and_ancestors(match.element))
                place = (match.field, match.is_own_text, path_of(match.element), names)
                known = built.get(place)
                if known is None or not all(finds(c.field, match.element, sample) for c in known):
                    usual = candidates_at(match, sample, self._context)
                    built[place] = [*_by_own_class(match, sample), *usual]
                yield from built[place]
        for way in self._ways:
            yield from jsonld_candidates(way, first.scope)

    def _is_read_right(self, index: int) -> bool:
        return is_same(read(self._rule, self._cases[index].sample), self._wanted[index])

    def _is_sound(self, evaluation: Evaluation) -> bool:
        """Return whether every mismatch could be a value that really changed."""
        hits = self.hits(evaluation)
        empty = [i for i in self._filled if not is_filled(evaluation.values[i])]
        empties, ended = len(empty), sum(map(self._has_sale_ended, empty))
        # A box without the value is more likely another kind of box, such as a featured item's.
        is_box = self._cases[0].sample.scope.is_box and not self._is_amount
        if not hits or empties - ended > (0 if is_box else len(self._filled) // 6):
            return False
        nulls = len(self._wanted) - len(self._filled)
        if 2 * (sum(map(is_filled, evaluation.values)) - len(self._filled) + empties) > nulls + 1:
            return False
        return not (
            self._misreads(evaluation, hits)
            or self._reads_wrong_elements(evaluation, hits)
            or has_several_amounts(evaluation)
            or _belongs_to_another_field(evaluation, self._cases)
            # If the site has swapped two values, the right candidate disagrees on the old pages.
            or (not self._is_held and _disagrees_on_saved_pages(evaluation, self._rule, self._past))
        )

    def _has_sale_ended(self, index: int) -> bool:
        return has_sale_ended(self.traits, self._context, self._matches(index))

    def _misreads(self, evaluation: Evaluation, hits: list[int]) -> bool:
        """Return whether the mismatches look like faults of the candidate, and not like changes."""
        missed = [(i, evaluation.values[i], self._wanted[i]) for i in self._filled if i not in hits]
        if missed and count_distinct(evaluation.values) == 1:
            return True  # such as the site's owner, who also wrote most of the posts
        extended = 0
        for index, value, wanted in missed:
            if not is_filled(value) and self._has_sale_ended(index):
                continue
            is_still_shown = any(not is_boilerplate(m.element) for m in self._matches(index))
            is_longer = is_part_of(wanted, value)
            if is_part_of(value, wanted) or (
                is_still_shown and (is_longer or not is_filled(value))
            ):
                return True
            extended += is_longer
        return extended > len(self._filled) // 4

    def _is_alike(self, model: Element | None, element: Element) -> bool:
        return model is not None and self._context.are_alike(model, element)

    def _is_sale(self, evaluation: Evaluation, index: int) -> bool:
        """Return whether it reads a lower price, while the stored one is shown only as former."""
        value, stored = evaluation.values[index], self._wanted[index]
        if not (isinstance(value, int | float) and isinstance(stored, int | float)):
            return False
        return value < stored and bool(self._matches(index)) and not self._non_decoy_matches(index)

    def _reads_wrong_elements(self, evaluation: Evaluation, hits: list[int]) -> bool:
        reference = evaluation.elements[hits[0]]
        if reference is None:
            return False
        for index, element in enumerate(evaluation.elements):
            if element is None:
                continue
            if self.decoys.include(element, evaluation.field, self._cases[index].sample):
                return True
            is_right = is_same(evaluation.values[index], self._wanted[index])
            is_trusted = (
                is_right or self._is_sale(evaluation, index)
            ) and not evaluation.is_fragile
            # A price that has changed is like those of its kind: on sale, or not.
            models = (evaluation.elements[each] for each in (hits if self._is_amount else hits[:1]))
            if not (is_trusted or any(self._is_alike(model, element) for model in models)):
                return True
        missed = (index for index in self._filled if index not in hits)
        return not self._rule.multiple and any(
            match.element is not evaluation.elements[index]
            and self._context.are_alike(reference, match.element)
            for index in missed
            for match in self._non_decoy_matches(index)
        )


def _by_own_class(match: ValueMatch, sample: Sample) -> Iterator[Candidate]:
    """A generated class ranks behind so many other selectors that it may not be among them."""
    own = own_locators(match.element)[0]
    rule = replace(match.field, selectors=(own.css,))
    if own.css[0] == "." and not match.is_own_text and finds(rule, match.element, sample):
        yield Candidate(rule, own.cost, match.element)


def has_sale_ended(
    traits: FieldTraits, context: ElementContext, matches: Sequence[ValueMatch]
) -> bool:
    """Return whether the field is a former price, and the page now shows that as the price."""
    is_marked = any(context.looks_former(match.element) for match in matches)
    return traits.is_former and bool(matches) and not is_marked


def is_part_of(part: Value, whole: Value) -> bool:
    """Return whether a list has only some of another's items, or a text is another cut short."""
    if isinstance(part, list) and isinstance(whole, list):
        return bool(part) and all(each in whole for each in part)
    if isinstance(part, str) and isinstance(whole, str):
        return len(start := part.rstrip(".… ")) > 3 and start in whole
    return False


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
