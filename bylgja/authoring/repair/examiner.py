"""Decides for each field whether it needs a repair, of which kind, and what is said about it."""

from collections.abc import Iterator, Sequence

from bylgja.authoring.analysis.values import find_matches, matched_elements, read, without_location
from bylgja.authoring.inputs import StoredRecords
from bylgja.authoring.repair.churn import looks_misread
from bylgja.authoring.repair.fields import FieldCheck, Mended, check_field, with_sale_prices
from bylgja.authoring.repair.outcomes import Proposal, Unresolved, proposal_for
from bylgja.authoring.repair.sampling import Case
from bylgja.authoring.repair.structured import mend
from bylgja.authoring.repair.tables import repair_table
from bylgja.config.keypath import KeyPath, spell
from bylgja.config.source import Field, Source
from bylgja.model.health import USUAL_SHARE
from bylgja.model.records import is_filled
from bylgja.model.runs import Run

_LEAST_CURRENT = 3
_SALE_PRICES = (
    "it reads the lower prices beside the struck-out ones, which no stored value confirms"
)


class FieldExaminer:
    """Examines fields in the light of the last run. `notes` collects remarks for the user."""

    def __init__(self, source: Source, stored: StoredRecords, last_run: Run | None) -> None:
        self._source, self._stored, self._last_run = source, stored, last_run
        self._suspects = last_run.suspects if last_run else ()
        self._struck = {each.field for each in self._suspects if each.kind == "struck_out"}
        self._on_sale: set[str] = set()  # the fields whose wanted values are not the stored ones
        self.notes: list[str] = []

    def examine(
        self, rule: Field, path: KeyPath, cases: Sequence[Case], past: Sequence[Case]
    ) -> Proposal | Unresolved | None:
        """Return None if the field works, or if a note is all that it calls for."""
        is_located = rule.selectors or rule.xpath or rule.path or rule.within or rule.fields
        if not (cases and is_located):
            return None
        check = check_field(rule, cases)
        if not check.total:
            if not rule.optional and not any(is_filled(read(rule, c.sample)) for c in cases):
                note = "is empty, and there is no earlier value to look for. Try `preview`."
                self.notes.append(f"{spell(path)} {note}")
            return None
        outcome = self._repaired(rule, path, check, cases, past)
        if isinstance(outcome, Unresolved) and self._is_often_empty(rule, check):
            self.notes.append(f"{outcome.where} is often empty; {outcome.reason}.")
            return None
        return outcome

    def are_as_stored(self, rules: Sequence[Field], cases: Sequence[Case]) -> bool:
        """Return whether no value is lost or suspect, and no field differs on most of the pages."""
        for rule in (each for each in rules if each.retrieve != "stage"):
            check = check_field(rule, cases)
            differs = 2 * len(check.different) > check.total and not rule.volatile
            is_ambiguous = any(len(matched_elements(rule, c.sample)) > 1 for c in check.different)
            if check.lost or differs or is_ambiguous or self._is_held(rule):
                return False
        return True

    def _is_held(self, rule: Field) -> bool:
        return any(suspect.field == rule.name for suspect in self._suspects)

    def with_sales(self, rules: Sequence[Field], cases: list[Case]) -> list[Case]:
        """Return the cases, wanting the sale price where the guard found one struck out."""
        for rule in (each for each in rules if each.name in self._struck):
            # A price that was already on sale is stored, and needs no guess.
            stale = check_field(rule, cases).same
            sales = dict(zip(map(id, stale), with_sale_prices(rule, stale), strict=True))
            if any(sales[id(case)] is not case for case in stale):
                self._on_sale.add(rule.name)
            cases = [sales.get(id(case), case) for case in cases]
        return cases

    def _repaired(
        self,
        rule: Field,
        path: KeyPath,
        check: FieldCheck,
        cases: Sequence[Case],
        past: Sequence[Case],
    ) -> Proposal | Unresolved | None:
        if rule.retrieve == "batch_fields":
            table = repair_table(rule, path, cases) if check.is_broken or check.lost[1:] else None
            return table if check.is_broken or isinstance(table, Proposal) else None
        # A transform may have made the stored values, so that a difference says nothing.
        if self._source.transform and not check.is_broken:
            return None
        if rule.retrieve == "product":
            reason = "`retrieve: product` no longer reads it from these pages. Give it a selector"
            return (
                Unresolved(spell(path), reason) if check.is_broken or self._is_held(rule) else None
            )
        found = mend(rule, cases, past, self._is_held(rule))
        if isinstance(found, str):
            found = _mend_from_current(rule, cases, past, self._is_held(rule)) or found
        if isinstance(found, Mended):
            caveat = _SALE_PRICES if rule.name in self._on_sale else found.caveat
            return proposal_for(rule, found.field, path, caveat)
        if not found and rule.name in self._struck:
            reason = "the last run found it struck out, and no sale price beside it is clear"
            return Unresolved(spell(path), f"{reason}. Check it with `preview`")
        if not found and self._is_held(rule):
            note = "was held in the last run, but gives its stored values on the sampled pages."
            self.notes.append(f"{spell(path)} {note}")
        return Unresolved(spell(path), found) if found else None

    def report_further(self, names: Sequence[str]) -> Iterator[Unresolved]:
        """Note the fields that need a further request, and yield those that have failed."""
        if names:
            self.notes.append(f"Not checked, as they need a further request: {', '.join(names)}.")
        for name in names:
            coverage = self._last_run.coverage.get(name, 1) if self._last_run else 1
            is_suspect = any(each.field == name for each in self._suspects)
            if is_suspect or (coverage < USUAL_SHARE / 2 and self._is_usual(name)):
                reason = "it failed in the last run, and `repair` makes no further requests"
                yield Unresolved(f"fields.{name}", f"{reason}. Set it by hand")

    def _is_usual(self, name: str) -> bool:
        records = self._stored.records
        return sum(name in each.filled for each in records) >= USUAL_SHARE * len(records)

    def _is_often_empty(self, rule: Field, check: FieldCheck) -> bool:
        is_lost = (check.total > 2 and not check.same) or self._is_held(rule)
        return rule.optional or not (self._is_usual(rule.name) or rule.is_temporary or is_lost)


def _mend_from_current(
    rule: Field, cases: Sequence[Case], past: Sequence[Case], is_held: bool
) -> Mended | None:
    """Search again without the pages whose value has changed, and then try the result on those."""

    def has_changed(case: Case) -> bool:
        wanted = case.wanted.get(rule.name)
        is_due = case.may_be_stale and is_filled(wanted)
        return is_due and not find_matches(without_location(rule), wanted, case.sample)

    changed = [] if rule.fields or rule.within else list(filter(has_changed, cases))
    current = [case for case in cases if not any(case is each for each in changed)]
    if not changed or len(current) < _LEAST_CURRENT:
        return None
    if not isinstance(found := mend(rule, current, past, is_held), Mended):
        return None
    values = ((read(found.field, case.sample), case) for case in changed)
    faults = (not is_filled(v) or looks_misread(found.field, rule, v, c, past) for v, c in values)
    return None if any(faults) else found
