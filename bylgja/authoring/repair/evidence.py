"""Decides which selector the stored values support, or explains why none is supported."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from math import comb

from bylgja.authoring.analysis.candidates import Evaluation
from bylgja.authoring.analysis.elements import (
    are_nested,
    folder_of,
    is_boilerplate,
    siblings,
    words,
)
from bylgja.authoring.analysis.values import is_same, source_words, texts
from bylgja.authoring.repair.outcomes import SHARE, SHARE_IF_NAMED_ALIKE, SHARE_IF_SUSPECT
from bylgja.authoring.repair.sampling import Case
from bylgja.authoring.repair.traits import path_of
from bylgja.authoring.repair.trials import Trials
from bylgja.authoring.repair.ways import cutting_ways, plain_ways
from bylgja.config.source import Field
from bylgja.extract.fields.provenance.forms import is_availability
from bylgja.extract.html.visible import own_text
from bylgja.extract.jsondata import as_text
from bylgja.extract.wordset import word_set
from bylgja.model.text import count_of, shorten

_MOST_CHANCE = 0.01
_SHARE_OF_A_RIVAL = 0.3
_CLEAR_LEAD = 0.35
_UNMISTAKABLE_LENGTH = 25

_CHANGED_WAY_COST = 0.5
_BARE_TAG_COST = 2.5
_BARE_TAG = re.compile(r" (?:div|span|p|strong|b|i|em|h[2-6])$")
_REVISION_WORDS = word_set("modified updated update lastmod edited revised")

NOWHERE = (
    "its stored values are nowhere on the sampled pages. Look at one with `preview`. Remove the "
    "field only if the site has really dropped it, because the next run then drops its values"
)


def search_for(
    rule: Field, cases: Sequence[Case], past: Sequence[Case], is_held: bool = False
) -> "SelectorSearch":
    """Search without a new pattern, and then with one if that leaves values unexplained."""
    plain = SelectorSearch(rule, cases, past, plain_ways(rule, cases), is_held)
    is_enough = not isinstance(plain.result, str) and plain.found_share == 1
    if (is_enough and not plain.is_far) or not (ways := cutting_ways(rule, cases)):
        return plain
    cut = SelectorSearch(rule, cases, past, ways, is_held)
    if not (isinstance(plain.result, str) or plain.is_far or cut.shows_more(plain, plain.result)):
        return plain
    if cut.found_share >= SHARE_IF_SUSPECT:
        is_better = (cut.found_share, not cut.is_far) > (plain.found_share, not plain.is_far)
        return cut if is_better else plain
    is_named = isinstance(plain.result, str) and cut.is_named_alike and cut.found_share >= SHARE
    return cut if is_named or plain.result == NOWHERE else plain


class SelectorSearch(Trials):
    """Chooses among the sound candidates."""

    caveat: str | None = None  # set with `result`

    def options(self, is_proof_needed: bool) -> list[Evaluation]:
        """Return the selectors for the result's element, cheapest first.

        If no proof is needed, any element will do, provided that it is the only candidate.
        """
        places = self._places(self._sound) if not is_proof_needed else [self.result]
        if len(places) != 1 or isinstance(best := places[0], str):
            return []
        same = (e for e in self._sound if e.values == best.values and self._is_same_place(best, e))
        is_box = self._cases[0].sample.scope.is_box  # A featured box may have no classes at all.
        usable = (each for each in same if is_proof_needed or is_box or not each.is_fragile)
        return sorted(usable, key=self._cost)

    @cached_property
    def result(self) -> Evaluation | str:
        """The candidate that the evidence supports, or the reason why there is none."""
        places = self._places(self._sound)
        if not places:
            return self._why_none()
        likely = [each for each in places if self._is_plausible(each)]
        ranked = sorted(likely or places, key=self._rank)
        if (self._is_held or not self._is_amount) and self._count_distinct(self._filled) > 2:
            # Prices and stock change while their copies go stale. Names and dates hardly do.
            ranked.sort(key=lambda each: self.share(each) < 1)
        best, *rivals = ranked
        if weakness := self._weakness(best):
            return weakness
        for rival in rivals:
            if not self._ties(best, rival):
                continue
            both = f"{_describe_location(best.field)} and {_describe_location(rival.field)}"
            if not all(map(is_same, best.values, rival.values)):
                return (
                    f"two candidates tie: {both} reproduce {len(self.hits(best))} and "
                    f"{len(self.hits(rival))} of {len(self._filled)} stored values. "
                    "Pick one by hand"
                )
            if self.traits.is_price:
                self.caveat = f"{both} agree on the sampled pages, but may differ in a sale"
        return best

    @property
    def found_share(self) -> float:
        """The share of the stored values that the result reproduces."""
        return 0 if isinstance(self.result, str) else self.share(self.result)

    @property
    def is_far(self) -> bool:
        """Whether the result is a copy of the value in a menu or in the page's metadata."""
        return isinstance(self.result, str) or self._distance(self.result) >= 2

    @property
    def is_named_alike(self) -> bool:
        return not isinstance(self.result, str) and self._likeness(self.result) > 0

    def _places(self, evaluations: list[Evaluation]) -> list[Evaluation]:
        """Return the best candidate for each part of the page."""

        def merit(evaluation: Evaluation) -> tuple[int, int, float]:
            agreeing = sum(map(is_same, evaluation.values, self._wanted))
            return -agreeing, self._distance(evaluation), self._cost(evaluation)

        places: list[Evaluation] = []
        for evaluation in sorted(evaluations, key=merit):
            if not any(self._is_same_place(evaluation, other) for other in places):
                places.append(evaluation)
        return places

    def _cost(self, evaluation: Evaluation) -> float:
        new, old = evaluation.field, self._rule
        changes = (
            new.pattern != old.pattern,
            new.date_format != old.date_format,
            new.type != old.type,
        )
        # A pattern that names a word beside the value is safer than one of marks alone.
        is_vague = new.pattern not in (None, old.pattern) and r"\b" not in (new.pattern or "")
        # The element around a value may come to hold more, such as the former price in a sale.
        element, is_picked = evaluation.candidate.element, self.traits.is_price or changes[0]
        is_wrapper = is_picked and element is not None and not (new.attr or own_text(element))
        cost = evaluation.cost + _CHANGED_WAY_COST * (sum(changes) + is_vague + is_wrapper)
        return cost + _BARE_TAG_COST * self._ignores_class(evaluation)

    def _ignores_class(self, evaluation: Evaluation) -> bool:
        """Return whether it takes any `div` or the like in a wide area, though this has a class.

        Even a generated class is safer: when that changes, the field finds nothing.
        """
        element, css = evaluation.candidate.element, "".join(evaluation.field.selectors)
        if element is None or not element.get("class") or self._cases[0].sample.scope.is_box:
            return False
        return bool(_BARE_TAG.search(css)) and len(list(islice(siblings(element), 2))) > 1

    def _is_same_place(self, one: Evaluation, other: Evaluation) -> bool:
        if one.candidate.element is None:
            return other.candidate.element is None and one.field.path == other.field.path
        are_texts = not (one.field.attr or other.field.attr)
        return any(
            a is not None and b is not None and (a is b or (are_texts and are_nested(a, b)))
            for a, b in ((one.elements[index], other.elements[index]) for index in self.hits(one))
        )

    def _distance(self, evaluation: Evaluation) -> int:
        """Measure how differently the candidate reads the value: 0 if only the selector differs."""
        element = evaluation.candidate.element
        if element is None:
            return 0 if self._rule.path else 2
        return 3 * is_boilerplate(element) + (evaluation.field.attr != self._rule.attr)

    def _likeness(self, evaluation: Evaluation) -> int:
        element, rule = evaluation.candidate.element, evaluation.field
        said = source_words(rule)
        # Whatever its name, a place that always says "In stock" or the like is that field.
        values = (*evaluation.values, *(self._wanted[index] for index in self._filled))
        is_stock = all(map(is_availability, values))
        if element is None:
            is_alike = bool(said & self.traits.words) or (is_stock and rule.retrieve != "jsonld")
            return is_alike - 2 * self._is_revision(said)
        around = list(islice(element.iterancestors(), 2))
        said |= self._context.words_at(element) | words(folder_of(element.get("href", "")))
        if rule.multiple:
            said = said.union(*map(self._context.words_at, around))
        is_title = self.traits.is_heading or rule.name in ("title", "name")
        is_heading = is_title and any(each.tag == "h1" for each in (element, *around))
        is_alike = bool(said & self.traits.words) or is_stock
        return is_alike + 2 * is_heading - 2 * self._is_revision(said)

    def _is_revision(self, said: set[str]) -> bool:
        """Return whether the words mark the date of the last edit, and the field is not that."""
        is_date = self._rule.type in ("date", "datetime")
        return is_date and bool(said & _REVISION_WORDS) and not self.traits.words & _REVISION_WORDS

    def _rank(self, evaluation: Evaluation) -> tuple[int, int, float, bool, float]:
        likeness = self._likeness(evaluation)
        distance = self._distance(evaluation) + 5 * (likeness < 0)
        has_moved = not self.traits.stood_at(evaluation.candidate.element)
        return distance, -likeness, -self.share(evaluation), has_moved, self._cost(evaluation)

    def _is_plausible(self, evaluation: Evaluation) -> bool:
        is_constant = self._count_distinct(self._filled) == 1
        is_distinctive = is_constant or self._count_distinct(self.hits(evaluation)) > 1
        return is_distinctive and self.share(evaluation) >= _SHARE_OF_A_RIVAL

    def _ties(self, best: Evaluation, rival: Evaluation) -> bool:
        lead = self.share(best) - self.share(rival)
        if lead < 0:
            return True
        own, other = best.candidate.element, rival.candidate.element
        if self.traits.stood_at(own) and self.traits.had_copy_at(other):
            return False  # The config's author has already chosen between these two.
        # Half the prices may change in a day, while a list price beside them stays.
        is_clear = lead >= _CLEAR_LEAD and self._rule.type not in ("number", "integer")
        is_chance = lead > 0 and self._chance(rival) > _MOST_CHANCE
        return self._rank(best)[:2] == self._rank(rival)[:2] and not (is_clear or is_chance)

    def _weakness(self, evaluation: Evaluation) -> str | None:
        hits, is_named = self.hits(evaluation), self._likeness(evaluation) > 0
        element = evaluation.candidate.element
        is_suspect = self.traits.had_duplicate or (element is not None and is_boilerplate(element))
        is_suspect = is_suspect and not self.traits.stood_at(element)
        if self._rule.type in ("date", "datetime") or self._rule.multiple:
            least = SHARE_IF_SUSPECT if is_suspect or not is_named else SHARE
        elif is_named:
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
        element, traits = evaluation.candidate.element, self.traits
        if element is None or evaluation.field.attr != self._rule.attr:
            return False
        has_old_path = not traits.had_duplicate and path_of(element) in traits.paths
        return self.share(evaluation) == 1 and (has_old_path or traits.stood_at(element))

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
        if self._cases[0].sample.scope.element is None:
            if self._ways:
                return "no key of the reply has its stored values. Look at the keys with `preview`"
            return NOWHERE
        if not any(map(self._matches, self._filled)):
            if text := self._longer_text():
                return (
                    f"its stored values are now inside longer texts, such as "
                    f"{shorten(text, 80)!r}. Set the selector and a `pattern` by hand"
                )
            return NOWHERE
        if not any(map(self._non_decoy_matches, self._filled)):
            return (
                "its stored values now appear only as former values or with other items, so they "
                "prove nothing. Set the selector by hand"
            )
        return "the evidence is weak: no single selector finds its stored values. Set it by hand"


def _describe_location(rule: Field) -> str:
    place = repr(rule.xpath or ", ".join(rule.selectors) or rule.path)
    return f"{place} (attribute {rule.attr})" if rule.attr else place
