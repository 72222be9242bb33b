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
    Trial,
    candidates_at,
    holds_several,
    linked_candidates,
    matches,
    try_all,
)
from bylgja.authoring.analysis.elements import (
    ELSEWHERE_WORDS,
    Survey,
    are_nested,
    children,
    is_about_another,
    is_frame,
    says_former,
    words,
)
from bylgja.authoring.analysis.matches import (
    Sample,
    Spot,
    find_spots,
    is_same,
    read,
    read_at,
    texts,
    unplaced,
)
from bylgja.authoring.jsontext import Edit
from bylgja.authoring.repair.sampling import Case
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
MOST_CHANCE = 0.01
_SHARE_OF_A_RIVAL = 0.3
_CLEAR_LEAD = 0.35
_SEEDS = 4
_UNMISTAKABLE_LENGTH = 25

_VAGUE_WORDS = word_set("a b i p li td th div span item product value text info field data detail")
_PRICE_WORDS = word_set("price cost amount fee preis prix precio prezzo prijs")
_AMOUNT = re.compile(r"\d(?:[\d.,'’ ]*\d)?")


@dataclass(frozen=True, slots=True)
class Mend:
    """A proposal. `reproduced` of `sampled` stored values or links come out again under it."""

    where: str
    old: Values
    new: Values
    edits: tuple[Edit, ...]
    names: tuple[str, ...] = ()  # the fields that it mends
    reproduced: int = 0
    sampled: int = 0


@dataclass(frozen=True, slots=True)
class Doubt:
    """Something that is broken, and why nothing is proposed for it."""

    where: str
    reason: str


class Judge:
    """For one field, and cases that all know its value, be that empty."""

    def __init__(self, rule: Field, cases: Sequence[Case], past: Sequence[Case]) -> None:
        self._rule = rule
        self._cases = cases
        self._past = past
        self._wanted = [case.wanted[rule.name] for case in cases]
        self._filled = [index for index, value in enumerate(self._wanted) if is_filled(value)]
        self._traits = traits_of(rule, past)
        self._spots = cache(self._find_spots)
        self.survey = Survey([case.sample.scope for case in cases])
        self.decoys = Decoys(self._traits, self.survey)

    @cached_property
    def verdict(self) -> Trial | str:
        """The proven trial, or the reason why there is none."""
        trials = try_all(self._candidates(), [case.sample for case in self._cases])
        places = self._places([each for each in trials if self._is_sound(each)])
        if not places:
            return self._why_none()
        likely = [each for each in places if self._is_plausible(each)]
        best, *rivals = sorted(likely or places, key=self._rank)
        if weakness := self._weakness(best):
            return weakness
        for rival in rivals:
            if self._ties(best, rival):
                return (
                    f"two candidates tie: {spelled(best.field)} and {spelled(rival.field)} "
                    f"reproduce {len(self.hits(best))} and {len(self.hits(rival))} of "
                    f"{len(self._filled)} stored values. Pick one by hand"
                )
        return best

    def hits(self, trial: Trial) -> list[int]:
        """The cases whose stored value it reproduces."""
        return [i for i in self._filled if is_same(trial.values[i], self._wanted[i])]

    def share(self, trial: Trial) -> float:
        return len(self.hits(trial)) / len(self._filled)

    def _find_spots(self, index: int) -> list[Spot]:
        return find_spots(unplaced(self._rule), self._wanted[index], self._cases[index].sample)

    def _true_spots(self, index: int) -> list[Spot]:
        sample = self._cases[index].sample
        return [
            s for s in self._spots(index) if not self.decoys.is_decoy(s.element, s.field, sample)
        ]

    def _candidates(self) -> Iterator[Candidate]:
        for index in islice(filter(self._true_spots, self._filled), _SEEDS):
            for spot in self._true_spots(index):
                yield from candidates_at(spot, self._cases[index].sample, self.survey)
        yield from linked_candidates(unplaced(self._rule), self._cases[0].sample.scope)

    def _is_sound(self, trial: Trial) -> bool:
        """Whether each of its misses can be a value that really changed."""
        hits = self.hits(trial)
        empties = sum(not is_filled(trial.values[i]) for i in self._filled)
        if not hits or empties > len(self._filled) // 6:
            return False
        nulls = len(self._wanted) - len(self._filled)
        if 2 * (sum(map(is_filled, trial.values)) - len(self._filled) + empties) > nulls + 1:
            return False
        return not (
            self._strays(trial, hits)
            or holds_several(trial)
            or belongs_to_another_field(trial, self._cases)
            or meant_something_else(trial, self._rule, self._past)
        )

    def _strays(self, trial: Trial, hits: list[int]) -> bool:
        model = trial.landings[hits[0]]
        if model is None:
            return False
        for index, element in enumerate(trial.landings):
            if element is not None:
                if self.decoys.is_decoy(element, trial.field, self._cases[index].sample):
                    return True
                is_exposed = trial.is_loose or not is_same(trial.values[index], self._wanted[index])
                if is_exposed and not self.survey.are_alike(model, element):
                    return True
        missed = (index for index in self._filled if index not in hits)
        return not self._rule.multiple and any(
            spot.element is not trial.landings[index] and self.survey.are_alike(model, spot.element)
            for index in missed
            for spot in self._true_spots(index)
        )

    def _places(self, trials: list[Trial]) -> list[Trial]:
        """The best trial for each part of the page."""

        def merit(trial: Trial) -> tuple[int, int, float]:
            agreeing = sum(map(is_same, trial.values, self._wanted))
            return -agreeing, self._distance(trial), trial.cost

        places: list[Trial] = []
        for trial in sorted(trials, key=merit):
            if not any(self._is_same_place(trial, other) for other in places):
                places.append(trial)
        return places

    def _is_same_place(self, one: Trial, other: Trial) -> bool:
        are_texts = not (one.field.attr or other.field.attr)
        return any(
            a is not None and b is not None and (a is b or (are_texts and are_nested(a, b)))
            for a, b in ((one.landings[index], other.landings[index]) for index in self.hits(one))
        )

    def _distance(self, trial: Trial) -> int:
        """How far it is from the way that the field was read: 0 if only the selector differs."""
        origin = trial.candidate.origin
        if origin is None:
            return 0 if self._rule.retrieve == "jsonld" else 2
        return 3 * is_frame(origin) + (trial.field.attr != self._rule.attr)

    def _likeness(self, trial: Trial) -> int:
        origin, rule = trial.candidate.origin, trial.field
        said = words(rule.attr or "") | words((rule.path or "").partition(".")[2])
        if origin is None:
            return bool(said & self._traits.words)
        around = list(islice(origin.iterancestors(), 2))
        said |= self.survey.words_at(origin)
        if rule.multiple:
            said = said.union(*map(self.survey.words_at, around))
        is_title = self._traits.is_heading or rule.name in ("title", "name")
        is_heading = is_title and any(each.tag == "h1" for each in (origin, *around))
        return bool(said & self._traits.words) + 2 * is_heading

    def _rank(self, trial: Trial) -> tuple[int, int, float]:
        return self._distance(trial), -self._likeness(trial), -self.share(trial)

    def _is_plausible(self, trial: Trial) -> bool:
        is_constant = len({repr(self._wanted[index]) for index in self._filled}) == 1
        is_telling = is_constant or len({repr(self._wanted[i]) for i in self.hits(trial)}) > 1
        return is_telling and self.share(trial) >= _SHARE_OF_A_RIVAL

    def _ties(self, best: Trial, rival: Trial) -> bool:
        lead = self.share(best) - self.share(rival)
        if lead < 0:
            return True
        # Half the prices may change in a day, while a list price beside them stays.
        is_clear = lead >= _CLEAR_LEAD and self._rule.type not in ("number", "integer")
        is_chance = lead > 0 and self._chance(rival) > MOST_CHANCE
        return self._rank(best)[:2] == self._rank(rival)[:2] and not (is_clear or is_chance)

    def _weakness(self, trial: Trial) -> str | None:
        hits, is_named = self.hits(trial), self._likeness(trial) > 0
        origin = trial.candidate.origin
        is_suspect = self._traits.had_double or (origin is not None and is_frame(origin))
        if is_named:
            least = SHARE if is_suspect else SHARE_IF_NAMED_ALIKE
        else:
            least = SHARE_IF_SUSPECT if is_suspect else SHARE
        start = f"the evidence is weak: {spelled(trial.field)} reproduces {len(hits)} of"
        start += f" {count_of(len(self._filled), 'stored value')}"
        if self.share(trial) < least:
            return f"{start}. Check it with `preview`, and set it by hand if it is right"
        is_varied = len({repr(self._wanted[index]) for index in hits}) > 1
        is_unmistakable = len(self._filled) == 1 and (
            len(as_text(self._wanted[hits[0]])) >= _UNMISTAKABLE_LENGTH
        )
        is_telling = is_varied and (self._chance(trial) <= MOST_CHANCE or self._is_in_place(trial))
        is_vouched = is_named and self.share(trial) >= SHARE and self._distance(trial) < 3
        if not (is_telling or is_vouched or is_unmistakable):
            return (
                f"{start}, but those are too much alike to prove it. Set it by hand if it is right"
            )
        return None

    def _is_in_place(self, trial: Trial) -> bool:
        """Whether it reads every stored value from the very place where the field stood."""
        origin = trial.candidate.origin
        if origin is None or self._traits.had_double or trial.field.attr != self._rule.attr:
            return False
        return self.share(trial) == 1 and path_of(origin) in self._traits.paths

    def _longer_text(self) -> str | None:
        """One that holds a stored text, if most cases have one."""
        found = []
        for index in self._filled:
            if isinstance(value := self._wanted[index], str):
                whole = re.compile(rf"(?<!\w){re.escape(value)}(?!\w)")
                shown = texts(self._cases[index].sample.scope).values()
                found += sorted(filter(whole.search, shown), key=len)[:1]
        return found[0] if 2 * len(found) > len(self._filled) else None

    def _chance(self, trial: Trial) -> float:
        """How likely an unrelated element, drawing on the same values, is to do as well."""
        counts = Counter(repr(self._wanted[index]) for index in self._filled)
        total = len(self._filled)
        pairs = sum(count * (count - 1) for count in counts.values())
        p = max(0.02, pairs / max(1, total * (total - 1)))
        tail = range(len(self.hits(trial)), total + 1)
        return float(sum(comb(total, k) * p**k * (1 - p) ** (total - k) for k in tail))

    def _why_none(self) -> str:
        if not any(map(self._spots, self._filled)):
            if text := self._longer_text():
                return (
                    f"its stored values now stand inside longer texts, such as "
                    f"{shorten(text, 80)!r}. Set the selector and a `pattern` by hand"
                )
            return (
                "its stored values are nowhere on today's pages. If the site has dropped it, "
                "remove the field or crawl with --accept"
            )
        if not any(map(self._true_spots, self._filled)):
            return (
                "its stored values now stand only as former values or with other items, so they "
                "prove nothing. Set the selector by hand"
            )
        return "the evidence is weak: no one selector finds its stored values. Set it by hand"


def spelled(rule: Field) -> str:
    place = repr(rule.xpath or ", ".join(rule.selectors) or rule.path)
    return f"{place} (attribute {rule.attr})" if rule.attr else place


@dataclass(frozen=True, slots=True)
class Traits:
    """What is known of a field's element from before it broke."""

    words: frozenset[str]
    is_heading: bool
    is_former: bool  # the field is itself an old price or the like
    is_elsewhere: bool  # it is itself about another item
    had_double: bool  # something else on the old pages held the same value
    paths: frozenset[str]  # where it stood, counted from the top of the page


def traits_of(rule: Field, past: Sequence[Case]) -> Traits:
    """From its name and selector, and from those saved pages on which it worked."""
    written = re.sub(r":not\(.*?\)", "", rule.selectors[0] if rule.selectors else "")
    subject = re.split(r"[\s>+~]+(?![^\[(]*[\])])", written.strip())[-1]
    quoted = " ".join(re.findall(r"""['"](.*?)['"]""", rule.xpath or ""))
    said = words(f"{rule.name} {subject} {quoted} {(rule.path or '').rpartition('.')[2]}")
    is_heading = "h1" in (subject[:2], (rule.xpath or "")[2:4])
    is_former = says_former(said | words(written)) or subject == "s"
    is_elsewhere = bool((said | words(written)) & ELSEWHERE_WORDS)
    survey, had_double = Survey([case.sample.scope for case in past]), False
    paths: set[str] = set()
    for case in past:
        value = read(rule, case.sample)
        for element in matches(rule, case.sample)[:1] if is_filled(value) else ():
            said |= survey.words_at(element)
            paths.add(path_of(element))
            is_heading |= element.tag == "h1"
            is_former |= survey.looks_former(element)
            is_elsewhere |= is_about_another(element, case.sample.scope)
            had_double |= not rule.multiple and any(
                not (spot.field.attr or are_nested(spot.element, element) or is_frame(spot.element))
                for spot in find_spots(unplaced(rule), value, case.sample)
            )
    telling = frozenset(said - _VAGUE_WORDS)
    return Traits(telling, is_heading, is_former, is_elsewhere, had_double, frozenset(paths))


def path_of(element: Element) -> str:
    return element.getroottree().getpath(element)


class Decoys:
    def __init__(self, traits: Traits, survey: Survey) -> None:
        self._traits = traits
        self._survey = survey
        self._seen: dict[tuple[Element, str | None], bool] = {}

    def is_decoy(self, element: Element, rule: Field, sample: Sample) -> bool:
        """Whether it speaks of another item, or of the past."""
        key = (element, rule.attr)
        if key not in self._seen:
            is_other = not self._traits.is_elsewhere and is_about_another(element, sample.scope)
            self._seen[key] = is_other or (
                not self._traits.is_former and self._is_former(element, rule, sample)
            )
        return self._seen[key]

    def _is_former(self, element: Element, rule: Field, sample: Sample) -> bool:
        if rule.attr:
            return says_former(words(rule.attr)) or self._survey.looks_former(element)
        if self._survey.looks_former(element):
            return True
        return bool(self._traits.words & _PRICE_WORDS) and _is_undercut(element, rule, sample)


def belongs_to_another_field(trial: Trial, cases: Sequence[Case]) -> bool:
    """Whether the stored values of some other field explain what it reads better."""

    def hits(name: str) -> int:
        pairs = zip(trial.values, cases, strict=True)
        return sum(is_filled(value) and value == case.wanted.get(name) for value, case in pairs)

    return any(hits(name) > hits(trial.field.name) for name in cases[0].wanted)


def meant_something_else(trial: Trial, rule: Field, past: Sequence[Case]) -> bool:
    """Whether it gave other values than the field on the pages where that still worked."""
    if trial.is_loose:
        return False  # it was made for today's layout, and lands anywhere in the old one
    pairs = [(read(rule, case.sample), read(trial.field, case.sample)) for case in past]
    both = [(old, new) for old, new in pairs if is_filled(old) and is_filled(new)]
    was_single = all(len(matches(trial.field, case.sample)) < 2 for case in past)
    return trial.candidate.cost < 2 and was_single and not all(is_same(*pair) for pair in both)


def _is_undercut(element: Element, rule: Field, sample: Sample) -> bool:
    """Whether a somewhat lower amount, written alike, stands right beside it."""
    text = visible_text(element)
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
            if other is not holder and _AMOUNT.sub("", visible_text(other)) == _AMOUNT.sub(
                "", text
            ):
                amount = read_at(as_number, other, sample)
                if isinstance(amount, int | float) and 0.3 * own <= amount < own:
                    return True
    return False
