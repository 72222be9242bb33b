"""Tells the places that hold a stored value only by the way from the one that is the field."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from bylgja.authoring.findings import Case
from bylgja.authoring.matches import Sample, find_spots, is_same, read, read_at, unplaced
from bylgja.authoring.names import words
from bylgja.authoring.survey import (
    ELSEWHERE_WORDS,
    Survey,
    are_nested,
    children,
    is_about_another,
    is_frame,
    says_former,
)
from bylgja.authoring.trials import Trial, matches
from bylgja.config.source import Field
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import visible_text
from bylgja.extract.wordset import word_set
from bylgja.model.records import is_filled

_VAGUE_WORDS = word_set("a b i p li td th div span item product value text info field data detail")
_PRICE_WORDS = word_set("price cost amount fee preis prix precio prezzo prijs")
_AMOUNT = re.compile(r"\d(?:[\d.,'’ ]*\d)?")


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


def holds_several(trial: Trial) -> bool:
    """Whether it reads a wrapper that holds more amounts on some pages than on others."""
    rule = trial.field
    if rule.attr or rule.pattern or "::text" in "".join(rule.selectors):
        return False
    texts = [visible_text(each) for each in trial.landings if each is not None and len(each)]
    counts = {len(re.findall(r"\d[\d.,]*[.,]\d\d\b|[$€£¥] ?\d[\d.,]*", text)) for text in texts}
    return rule.type in ("number", "integer") and max(counts, default=0) > 1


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
