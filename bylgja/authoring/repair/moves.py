"""Writes the proposal for a field that has moved between a listing's box and the item's page."""

from collections.abc import Sequence
from typing import Any

from bylgja.authoring.repair.evidence import NOWHERE, search_for
from bylgja.authoring.repair.fields import Mended, check_field
from bylgja.authoring.repair.outcomes import Proposal, changed_keys
from bylgja.authoring.repair.sampling import Case
from bylgja.config.jsonedit import Edit
from bylgja.config.source import Field, Source
from bylgja.extract.fields.fieldset import Stage, is_computed
from bylgja.model.records import is_filled

_MORE_REQUESTS = "each run will now request the page of every item that is due"


def can_move(rule: Field, source: Source) -> bool:
    """Return whether the field stands alone: no stage needs it, and it needs no other field."""
    rules = (*source.listing_fields, *source.fields)
    needs = {each.name: Stage(each).needs for each in rules if is_computed(each)}
    is_needed = any(rule.name in names for names in needs.values())
    is_twice = sum(each.name == rule.name for each in rules) > 1
    return not (is_needed or is_twice or needs.get(rule.name) or rule.fields or rule.within)


def may_have_left(rule: Field, cases: Sequence[Case]) -> bool:
    """A field that still gives most of its stored values has not moved."""
    check = check_field(rule, cases)
    return 2 * len(check.same) <= check.total


def may_have_come(rule: Field, cases: Sequence[Case]) -> bool:
    """Return whether a few pages give a reason to fetch more: they show a stored value."""
    known = [case for case in cases if is_filled(case.wanted.get(rule.name))]
    return not known or search_for(rule, known, ()).result != NOWHERE


def to_page(rule: Field, found: Mended, config: dict[str, Any], has_pages: bool) -> Proposal:
    """`config` is the config's JSON. Without `has_pages`, all its fields are read from boxes."""
    listing, on_page = config["listing"], config.get("fields", {})
    in_box = listing.get("fields", {})
    old = (in_box | on_page)[rule.name]
    new = _rewritten(old, rule, found.field)
    if has_pages:
        edits = (_removal(("listing",), in_box, rule.name), _addition((), config, rule.name, new))
    else:
        staying = {name: each for name, each in (in_box | on_page).items() if name != rule.name}
        edits = (
            Edit(("listing",), {"fields": staying or None, "follow_links": None}),
            Edit((), {"fields": {rule.name: new}}),
        )
    where = f"listing.fields.{rule.name}" if rule.name in in_box else f"fields.{rule.name}"
    caveat = found.caveat if has_pages else _MORE_REQUESTS
    return Proposal(where, old, {f"fields.{rule.name}": new}, edits, (rule.name,), caveat=caveat)


def to_box(rule: Field, found: Mended, config: dict[str, Any]) -> Proposal:
    old = config["fields"][rule.name]
    new = _rewritten(old, rule, found.field)
    edits = (
        _removal((), config["fields"], rule.name),
        _addition(("listing",), config["listing"], rule.name, new),
    )
    moved = {f"listing.fields.{rule.name}": new}
    return Proposal(f"fields.{rule.name}", old, moved, edits, (rule.name,), caveat=found.caveat)


def _rewritten(written: dict[str, Any], old: Field, new: Field) -> dict[str, Any]:
    keys = written | dict(changed_keys(old, new))
    return {key: value for key, value in keys.items() if value is not None}


def _removal(path: tuple[str, ...], fields: dict[str, Any], name: str) -> Edit:
    return (
        Edit((*path, "fields"), {name: None}) if len(fields) > 1 else Edit(path, {"fields": None})
    )


def _addition(path: tuple[str, ...], holder: dict[str, Any], name: str, rule: object) -> Edit:
    if "fields" in holder:
        return Edit((*path, "fields"), {name: rule})
    return Edit(path, {"fields": {name: rule}})
