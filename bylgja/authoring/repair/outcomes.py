"""The proposals and unresolved problems that `repair` reports, and how they are built."""

from dataclasses import dataclass

from bylgja.authoring.configtext import location_keys
from bylgja.config.jsonedit import Edit
from bylgja.config.keypath import KeyPath, spell
from bylgja.config.source import Field, Source, Within
from bylgja.model.extraction import Step
from bylgja.model.records import Value, Values

# The share of the stored values that a selector must reproduce. The rest may really have changed.
SHARE = 0.6
SHARE_IF_NAMED_ALIKE = 0.3
SHARE_IF_SUSPECT = 0.9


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
    caveat: str | None = None  # what a person should weigh before applying it


@dataclass(frozen=True, slots=True)
class Unresolved:
    """A broken part of the config, and the reason why nothing is proposed for it."""

    where: str
    reason: str


def changed_keys(old: Field, new: Field) -> Values:
    """Return the config keys in which two fields differ. A key to remove is None."""
    before, after = _keys(old), _keys(new)
    return {key: value for key, value in after.items() if before[key] != value}


def proposal_for(old: Field, new: Field, path: KeyPath, caveat: str | None = None) -> Proposal:
    before, changed = _keys(old), changed_keys(old, new)
    shown_old = {key: before[key] for key in changed if before[key] is not None}
    shown_new = {key: value for key, value in changed.items() if value is not None}
    edits = [Edit(path, changed)]
    for old_part, new_part in zip(old.fields, new.fields, strict=True):
        if old_part != new_part:
            inner = proposal_for(old_part, new_part, (*path, "fields", old_part.name))
            shown_old[f"fields.{old_part.name}"] = dict(inner.old)
            shown_new[f"fields.{old_part.name}"] = dict(inner.new)
            edits += inner.edits
    return Proposal(spell(path), shown_old, shown_new, tuple(edits), (old.name,), caveat=caveat)


def paging_proposal(
    source: Source, step: Step, key: str, new: str, reproduced: int, sampled: int
) -> Proposal:
    """Change a key of `pagination` in each of the `sources` that has the same value for it."""
    old = getattr(source.origins[step.origin].pagination, key)
    edits = tuple(
        Edit(("sources", index, "pagination"), {key: new})
        for index, origin in enumerate(source.origins)
        if getattr(origin.pagination, key) == old
    )
    where = f"sources[{step.origin}].pagination.{key}"
    return Proposal(where, {key: old}, {key: new}, edits, (), reproduced, sampled)


def within_keys(steps: tuple[Within, ...]) -> Value:
    """Return the steps as a config writes them."""
    written: list[Value] = []
    for step in steps:
        css: list[Value] = list(step.selectors)
        keys = {"selector": css[0] if len(css) == 1 else css, "xpath": step.xpath}
        keys |= {"path": step.path, "attr": step.attr, "pattern": step.pattern, "as": step.format}
        written.append({key: value for key, value in keys.items() if value})
    return written[0] if len(written) == 1 else written or None


def _keys(rule: Field) -> Values:
    return {
        "within": within_keys(rule.within),
        **location_keys(rule),
        "exclude": ", ".join(rule.exclude) or None,
        "multiple": rule.multiple or None,
        "type": rule.type,
        "date_format": rule.date_format,
        "date_order": rule.date_order,
        "decimal_separator": rule.decimal_separator,
    }
