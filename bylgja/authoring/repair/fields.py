"""Detects the fields that find nothing or the wrong thing, and proposes repairs for them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product
from statistics import mode

from bylgja.authoring.analysis.candidates import Candidate, evaluate
from bylgja.authoring.analysis.elements import ElementContext, self_and_ancestors
from bylgja.authoring.analysis.locators import counts_elements, own_locators
from bylgja.authoring.analysis.values import (
    count_distinct,
    find_matches,
    is_same,
    matched_elements,
    read,
    read_at,
    unprocessed,
    without_location,
)
from bylgja.authoring.repair.designs import either
from bylgja.authoring.repair.evidence import NOWHERE, SelectorSearch, search_for
from bylgja.authoring.repair.outcomes import SHARE, SHARE_IF_SUSPECT
from bylgja.authoring.repair.sampling import Case
from bylgja.authoring.repair.traits import is_reduced
from bylgja.authoring.repair.ways import labelled_ways
from bylgja.config.source import Field
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import visible_text
from bylgja.extract.jsondata import as_text
from bylgja.model.records import Value, is_filled
from bylgja.model.text import shorten

_MOST_NEAR = 80
_ONLY_NEW_VALUES = (
    "the sampled pages no longer show the stored values, so no selector can bring them back. If "
    "the unit or the currency has changed, convert it with a `stage`"
)


@dataclass(frozen=True, slots=True)
class FieldCheck:
    """The cases that have a stored value, grouped by what the field reads for them now."""

    same: list[Case]
    lost: list[Case]
    different: list[Case]

    @property
    def total(self) -> int:
        return len(self.same) + len(self.lost) + len(self.different)

    @property
    def is_broken(self) -> bool:
        return 2 * len(self.lost) > self.total


@dataclass(frozen=True, slots=True)
class Mended:
    field: Field
    caveat: str | None = None


def check_field(rule: Field, cases: Sequence[Case]) -> FieldCheck:
    check = FieldCheck([], [], [])
    raw = rule if rule.fields else unprocessed(rule)
    for case in cases:
        if is_filled(wanted := case.wanted.get(rule.name)):
            value = read(rule, case.sample)
            if is_same(value, wanted):
                check.same.append(case)
            elif is_filled(value) and is_filled(read(raw, case.sample)):
                check.different.append(case)
            else:
                check.lost.append(case)
    return check


def mend_plain(
    rule: Field, cases: Sequence[Case], past: Sequence[Case], is_held: bool = False
) -> Mended | str | None:
    """Repair a field that has no `fields` and no `within`, or say why not. None means it works."""
    cases = [case for case in cases if rule.name in case.wanted]
    check = check_field(rule, cases)
    if len(check.same) == check.total:
        return None
    if both := _for_new_design(rule, cases, past, is_held):
        return both
    search = search_for(rule, cases, past, is_held)
    is_misreading = is_held or _is_misreading(rule, cases, check, search)
    is_box = cases[0].sample.scope.is_box
    # One lost value may really be gone, unless its box still shows it.
    is_overlooked = (is_box or len(check.lost) > 1) and any(
        not search.decoys.include(match.element, match.field, case.sample)
        for case in check.lost
        for match in find_matches(without_location(rule), case.wanted[rule.name], case.sample)
    )
    if not (check.is_broken or is_misreading or is_overlooked or len(check.lost) > 1):
        return None
    result = search.result
    if not isinstance(result, str) and len(search.hits(result)) > len(check.same):
        # If the field mostly works, its replacement must read the same elements where it does.
        may_move = check.is_broken or is_misreading
        is_cut_out = result.field.pattern not in (None, rule.pattern)
        needs_old = check.same and (is_cut_out or check_field(result.field, check.same).lost)
        if needs_old and (both := _with_second_selector(rule, check, past, is_misreading)):
            return both
        # A place that both designs have will do, if it agrees with the field wherever that works.
        is_shared = all(case.is_redesigned for case in check.lost) and len(check.lost) > 1
        is_shared = is_shared and _reads_alike(result.field, rule, [*check.same, *check.different])
        if may_move or is_shared or _reads_same_elements(result.field, rule, check.same):
            new = result.field
            # A selector that leans on a struck-out price finds nothing once the sale is over.
            leans = is_held and search.traits.is_price and " + " in "".join(new.selectors)
            if leans and (new.retrieve, new.attr) == (rule.retrieve, rule.attr):
                new = replace(new, selectors=(*new.selectors, *rule.selectors))
            return Mended(new, search.caveat)
    if check.same and (both := _with_second_selector(rule, check, past, is_misreading)):
        return both
    if is_box and not check.same and (both := _in_two_kinds_of_box(rule, cases)):
        return both
    if not isinstance(result, str):
        result = "the evidence is weak: nothing else reproduces its stored values. Set it by hand"
    if is_misreading and check.different:
        case = check.different[0]
        now, stored = (
            shorten(as_text(v), 60) for v in (read(rule, case.sample), case.wanted[rule.name])
        )
        start = f"it now seems to read something else, such as {now!r} for {stored!r}, and "
        return start + (_ONLY_NEW_VALUES if result == NOWHERE else result)
    return result if check.is_broken or is_held or is_overlooked else None


def _for_new_design(
    rule: Field, cases: Sequence[Case], past: Sequence[Case], is_held: bool
) -> Mended | None:
    """Add a place for the redesigned pages, if the field fails on all of them and on no others."""
    new = check_field(rule, [case for case in cases if case.is_redesigned])
    old = [case for case in cases if not case.is_redesigned]
    is_broken = not new.same and new.total > 1 and (new.lost or is_held)
    if not (is_broken and check_field(rule, old).total):
        return None
    return _with_second_selector(rule, FieldCheck(old, new.lost, new.different), past, True)


def with_sale_prices(rule: Field, cases: Sequence[Case]) -> list[Case]:
    """Where the field reads a struck-out price, want the lower one beside it instead."""
    context = ElementContext([case.sample.scope for case in cases])
    plain, completed = without_location(rule), []
    for case in cases:
        sample, value = case.sample, read(rule, case.sample)
        for element in matched_elements(rule, sample)[:1] if isinstance(value, int | float) else ():
            near = [e for up in islice(self_and_ancestors(element), 3) for e in up.iter("*")]
            amounts = [
                (e, read_at(plain, e, sample)) for e in near[:_MOST_NEAR] if len(_form(e)) < 8
            ]
            forms = {
                _form(e) for e, amount in amounts if amount == value and context.looks_former(e)
            }
            lower = [a for e, a in amounts if _form(e) in forms and not context.looks_former(e)]
            if sales := [amount for amount in lower if is_reduced(amount, value)]:
                case = replace(case, wanted={**case.wanted, rule.name: sales[0]})
        completed.append(case)
    return completed


def _form(element: Element) -> str:
    """Return the text around an amount, such as its currency."""
    return re.sub(r"[\d.,\s]", "", visible_text(element))


def mend_elsewhere(rule: Field, cases: Sequence[Case]) -> Mended | None:
    """Look for a field in a new kind of place. It must give nearly all of the stored values."""
    cases = [case for case in cases if rule.name in case.wanted]
    if not any(is_filled(case.wanted[rule.name]) for case in cases):
        return None
    search = search_for(rule, cases, ())
    if isinstance(search.result, str) or search.found_share < SHARE_IF_SUSPECT:
        return None
    return Mended(search.result.field, search.caveat)


def _is_misreading(
    rule: Field, cases: Sequence[Case], check: FieldCheck, search: SelectorSearch
) -> bool:
    """Return whether the values differ because the field reads the wrong element or text."""

    def on_decoy(case: Case) -> bool:
        found = matched_elements(rule, case.sample)[:1]
        return any(search.decoys.include(element, rule, case.sample) for element in found)

    # A field that reads most stored values from a decoy-like element is meant to read it.
    is_intended = sum(map(on_decoy, check.same)) >= SHARE * check.total
    if any(map(on_decoy, check.different)) and not is_intended:
        return True
    if rule.volatile or len(check.different) + len(check.lost) < min(2, check.total):
        return False
    pairs = [(read(rule, case.sample), case) for case in check.different]
    is_mostly_wrong = len(pairs) > 1 and 2 * len(check.same) < check.total
    is_varied = count_distinct(case.wanted[rule.name] for case in cases) > 2
    # Values that had really changed would not all be shown still, elsewhere on their pages.
    if is_varied and search.found_share == 1:
        if search.traits.is_price:
            is_convincing = search.is_named_alike and not search.is_far
        else:
            is_convincing = is_mostly_wrong or not search.is_far
        if is_convincing:
            return True
    if not is_mostly_wrong:
        return False
    is_swapped = any(
        2 * sum(_is_from(name, value, rule, case) for value, case in pairs) > len(pairs)
        for name in set(cases[0].wanted) - {rule.name}
    )
    is_flat = is_varied and count_distinct(value for value, _ in pairs) == 1
    if is_swapped or (is_flat and rule.type not in ("number", "integer", "date", "datetime")):
        return True
    return (is_flat or _is_fragile(rule, pairs[0][1])) and search.found_share >= SHARE_IF_SUSPECT


def _is_from(name: str, value: Value, rule: Field, case: Case) -> bool:
    """Return whether the rule's value is, or newly contains, the named field's stored value."""
    other, stored = case.wanted.get(name), case.wanted[rule.name]
    if isinstance(value, str) and isinstance(other, str) and len(other) > 5:
        return value == other or (other in value and other not in as_text(stored))
    return value == other


def _is_fragile(rule: Field, case: Case) -> bool:
    written = " ".join((*rule.selectors, rule.xpath or ""))
    is_positional = counts_elements(written) or "[2]" in written or "[3]" in written
    return (
        is_positional or evaluate(Candidate(rule, 0), [case.sample]).is_ambiguous or rule.multiple
    )


def _reads_same_elements(new: Field, old: Field, cases: Sequence[Case]) -> bool:
    return all(
        matched_elements(new, case.sample)[:1] == matched_elements(old, case.sample)[:1]
        for case in cases
    )


def _in_two_kinds_of_box(rule: Field, cases: Sequence[Case]) -> Mended | None:
    """Repair a field for the usual boxes, and add a selector for a featured or other box."""
    kinds = [
        (str(e.tag), e.get("class")) if (e := c.sample.scope.element) is not None else None
        for c in cases
    ]
    usual = [case for case, kind in zip(cases, kinds, strict=True) if kind == mode(kinds)]
    if len(usual) == len(cases) or not any(is_filled(case.wanted[rule.name]) for case in usual):
        return None
    found = search_for(rule, usual, ()).result
    if isinstance(found, str):
        return None
    return _with_second_selector(found.field, check_field(found.field, cases), (), True)


def _in_own_box(
    options: Sequence[Field], failing: Sequence[Case], working: Sequence[Case]
) -> Iterator[Field]:
    """Yield the options, each limited to the class that sets the failing boxes apart."""
    boxes = [case.sample.scope.element for case in (*failing[:1], *working)]
    if not failing[0].sample.scope.is_box or boxes[0] is None:
        return
    others = {each.css for box in boxes[1:] if box is not None for each in own_locators(box)}
    marks = [each.css for each in own_locators(boxes[0]) if each.css not in others]
    for mark, option in product(marks[:1], options):
        inner = (css.removeprefix(":scope").strip() for css in option.selectors)
        limited = replace(option, selectors=tuple(f"{mark} {css}".strip() for css in inner))
        if limited.selectors and len(check_field(limited, failing).same) == len(failing):
            yield limited


def _with_second_selector(
    rule: Field, check: FieldCheck, past: Sequence[Case], is_misreading: bool
) -> Mended | None:
    """Return the field with one more selector, for a site that shows two designs at once."""
    failing = [*check.lost, *check.different * is_misreading]
    if not (failing and (rule.selectors or rule.xpath)):
        return None
    is_lone = len(failing) == 1
    working = [case for case in (*check.same, *check.different) if case not in failing]
    # On pages, a copy of the value that both designs have must not hide the new element.
    others = () if is_lone or failing[0].sample.scope.is_box else working
    search = SelectorSearch(rule, failing, past, [without_location(rule)], absent_from=others)
    if isinstance(search.result, str) and (ways := labelled_ways(rule, failing)):
        search = SelectorSearch(rule, failing, past, ways, absent_from=others)
    options = [each.field for each in search.options(is_proof_needed=not is_lone)]
    options.sort(key=lambda each: not each.selectors)  # They make the simpler config.
    for new in (*options, *_in_own_box(options, failing, working)):
        # An element that the working pages also have is not the field in a second design.
        is_elsewhere = any(matched_elements(new, case.sample) for case in working)
        # Where the old selector finds the wrong element, the new one must be tried first.
        first, second = (new, rule) if len(failing) > len(check.lost) else (rule, new)
        way = replace(rule, retrieve=new.retrieve, pattern=new.pattern)
        both = None if is_elsewhere else either(first, second, way)
        if both and _reads_alike(both, new, failing) and _reads_alike(both, rule, working):
            place = new.xpath or new.selectors[0]
            return Mended(both, f"{place!r} rests on one item" if is_lone else search.caveat)
    return None


def _reads_alike(one: Field, other: Field, cases: Sequence[Case]) -> bool:
    return all(is_same(read(one, case.sample), read(other, case.sample)) for case in cases)
