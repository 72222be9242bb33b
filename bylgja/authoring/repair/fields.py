"""Finds out whether a field is broken, and what would mend it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bylgja.authoring.configtext import place_keys
from bylgja.authoring.findings import Case, Doubt, Mend
from bylgja.authoring.jsontext import Edit
from bylgja.authoring.matches import is_same, read, unprocessed
from bylgja.authoring.repair.judge import SHARE, SHARE_IF_SUSPECT, Judge
from bylgja.authoring.trials import Candidate, Trial, matches, try_one
from bylgja.config.keypath import KeyPath, spell
from bylgja.config.source import Field
from bylgja.model.records import is_filled


@dataclass(frozen=True, slots=True)
class Tally:
    """The cases that had a value, by what the field gives for them today."""

    same: list[Case]
    lost: list[Case]
    different: list[Case]

    @property
    def total(self) -> int:
        return len(self.same) + len(self.lost) + len(self.different)

    @property
    def is_broken(self) -> bool:
        return 2 * len(self.lost) > self.total


def tally_of(rule: Field, cases: Sequence[Case]) -> Tally:
    tally = Tally([], [], [])
    raw = unprocessed(rule)
    for case in cases:
        if is_filled(wanted := case.wanted.get(rule.name)):
            value = read(rule, case.sample)
            if is_same(value, wanted):
                tally.same.append(case)
            elif is_filled(value) and is_filled(read(raw, case.sample)):
                tally.different.append(case)
            else:
                tally.lost.append(case)
    return tally


def mend_field(
    rule: Field, path: KeyPath, cases: Sequence[Case], past: Sequence[Case]
) -> Mend | Doubt | None:
    """None if nothing is wrong with it, though its values may have changed."""
    cases = [case for case in cases if rule.name in case.wanted]
    tally = tally_of(rule, cases)
    if len(tally.same) == tally.total:
        return None
    if cases[0].sample.scope.element is None:
        reason = "the reply no longer has it. Look at its keys with `preview`, and set `path`"
        return Doubt(spell(path), reason) if tally.is_broken else None
    judge = Judge(rule, cases, past)
    is_misled = _is_misled(rule, cases, tally, judge)
    if not (tally.is_broken or is_misled or len(tally.lost) > 1):
        return None
    verdict = judge.verdict
    if isinstance(verdict, Trial) and _improves(verdict, rule, tally, judge, is_misled):
        return mend_of(rule, verdict.field, path)
    if tally.same and len(tally.lost) > 1 and (both := _with_fallback(rule, cases, tally, past)):
        return mend_of(rule, both, path)
    if not isinstance(verdict, str):
        verdict = "the evidence is weak: nothing else reproduces its stored values. Set it by hand"
    if is_misled:
        return Doubt(spell(path), f"it now seems to read something else, and {verdict}")
    return Doubt(spell(path), verdict) if tally.is_broken else None


def mend_of(old: Field, new: Field, path: KeyPath) -> Mend:
    before, after = place_keys(old), place_keys(new)
    changed = {key: value for key, value in after.items() if before[key] != value}
    return Mend(
        spell(path),
        {key: before[key] for key in changed if before[key] is not None},
        {key: value for key, value in changed.items() if value is not None},
        (Edit(path, changed),),
        (old.name,),
    )


def _is_misled(rule: Field, cases: Sequence[Case], tally: Tally, judge: Judge) -> bool:
    """Whether its values differ because it finds the wrong element, not because they changed."""

    def on_decoy(case: Case) -> bool:
        found = matches(rule, case.sample)[:1]
        return any(judge.decoys.is_decoy(element, rule, case.sample) for element in found)

    # If it mostly reads the stored values from such a place, that is where it is meant to read.
    is_at_home = sum(map(on_decoy, tally.same)) >= SHARE * tally.total
    if any(map(on_decoy, tally.different)) and not is_at_home:
        return True
    if len(tally.different) < 2 or 2 * len(tally.same) >= tally.total:
        return False
    pairs = [(read(rule, case.sample), case) for case in tally.different]
    others = set(cases[0].wanted) - {rule.name}
    is_swapped = any(
        2 * sum(value == case.wanted.get(name) for value, case in pairs) > len(pairs)
        for name in others
    )
    was_varied = len({repr(case.wanted[rule.name]) for _, case in pairs}) > 2
    is_flat = was_varied and len({repr(value) for value, _ in pairs}) == 1
    return is_swapped or ((is_flat or _is_loose(rule, pairs[0][1])) and _is_elsewhere(judge))


def _is_loose(rule: Field, case: Case) -> bool:
    written = " ".join((*rule.selectors, rule.xpath or ""))
    is_counted = any(
        mark in written for mark in (":nth-", ":first-", ":last-", " + ", "[2]", "[3]")
    )
    return is_counted or try_one(Candidate(rule, 0), [case.sample]).is_crowded or rule.multiple


def _is_elsewhere(judge: Judge) -> bool:
    verdict = judge.verdict
    return isinstance(verdict, Trial) and judge.share(verdict) >= SHARE_IF_SUSPECT


def _improves(trial: Trial, rule: Field, tally: Tally, judge: Judge, is_misled: bool) -> bool:
    """A field that mostly works makes way only for one that reads the same elements and more."""
    if len(judge.hits(trial)) <= len(tally.same):
        return False
    if tally.is_broken or is_misled:
        return True
    return all(
        matches(trial.field, case.sample)[:1] == matches(rule, case.sample)[:1]
        for case in tally.same
    )


def _with_fallback(
    rule: Field, cases: Sequence[Case], tally: Tally, past: Sequence[Case]
) -> Field | None:
    """For a site that shows two designs at once."""
    working = [*tally.same, *tally.different]
    verdict = Judge(rule, [case for case in cases if case not in working], past).verdict
    if isinstance(verdict, str) or not (rule.selectors and verdict.field.selectors):
        return None
    new = verdict.field
    # What stands on the working pages too is not the field's element in another design.
    if (new.retrieve, new.attr) != (rule.retrieve, rule.attr) or any(
        matches(new, case.sample) for case in working
    ):
        return None
    return replace(rule, selectors=(*rule.selectors, *new.selectors))
