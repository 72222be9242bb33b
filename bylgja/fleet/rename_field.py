"""`source rename-field`: renames a field in a config, its records and its history."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from bylgja.authoring.configtext import ConfigText, validated_source
from bylgja.authoring.replay.saved import MOST_JSON_BYTES, RECORDS_FILE
from bylgja.config.catalog import refuse_if_extended
from bylgja.config.inheritance import last_edited_at
from bylgja.config.source import Source
from bylgja.config.textfile import TextFile
from bylgja.config.workspace import Workspace
from bylgja.crawl.identity import Identities
from bylgja.crawl.keys import KeyRule, digest, rule_from
from bylgja.crawl.sources import checked_source
from bylgja.extract.fields.provenance.forms import is_money_name
from bylgja.extract.fields.provenance.tracing import rule_of
from bylgja.extract.further.plan import further_plan
from bylgja.fleet.editing import EditReport, command_line, locked, relative_path
from bylgja.fleet.references import FieldRename, with_field_renamed
from bylgja.model import clock
from bylgja.model.errors import ConfigError, NotFoundError, UsageError, did_you_mean
from bylgja.model.records import Record, Write
from bylgja.store.edits import PendingEdit, Renaming
from bylgja.store.pages import Pages
from bylgja.store.store import Store
from bylgja.system.files import write_whole

_RECORDS_AT_ONCE = 500


def rename_field(
    workspace: Workspace, name: str, old: str, new: str, dry_run: bool = False
) -> EditReport:
    """Rename a field. If the config has the new name already, rename it in the stored data."""
    if old == new or not new.isprintable() or new != new.strip() or new[:1] in ("", "_"):
        raise UsageError(
            f"{new!r} cannot be the new name. Give another, which does not start with _."
        )
    rename, command = FieldRename(old, new), command_line("rename-field", name, old, new)
    checked_source(workspace, name)
    with locked(workspace, command, [name], dry_run) as store:
        source, edit = checked_source(workspace, name), store.edits.pending(name)
        done = store.edits.last_renaming(name)
        is_left = old in (*source.field_names, *store.catalog.field_names([name]))
        if done and (done.field, done.new) == (old, new) and not (edit or is_left):
            return EditReport(name, dry_run, notes=[f"{old} has been renamed to {new} already."])
        if not edit:
            _check(workspace, store, source, rename)
        config = ConfigText.read(source.file)
        renamed, hashes = _renamed_config(workspace, store, config, source, rename)
        edit = edit or PendingEdit(command, details=hashes)
        report = EditReport(name, dry_run, store.rows.sizes(name))
        if renamed != config:
            report.steps.append(f"{relative_path(workspace, source.file)}: {old} → {new}")
        report.steps.append(f"the database: {report.rows_in_words}, and the view")
        if dry_run:
            return report
        store.edits.set_pending(name, edit)
        if renamed != config:
            renamed.save()
        data = _StoredField(rename, edit.details)
        if not edit.is_stored:
            with store.transaction():
                data.rename_in(store, checked_source(workspace, name))
                store.edits.set_pending(name, replace(edit, is_stored=True))
        for path in Pages(workspace, name).folder.glob("*.about"):
            _rewrite(path, data.renamed_json)
        _rewrite(
            workspace.tests_dir / name / RECORDS_FILE, lambda rows: list(map(rename.keys, rows))
        )
        with store.transaction():
            store.edits.set_pending(name, None)
            store.edits.set_renaming(
                name, Renaming(old, new, last_edited_at(source.file) or clock.now())
            )
    return report


def _check(workspace: Workspace, store: Store, source: Source, rename: FieldRename) -> None:
    name, old, new = source.name, rename.old, rename.new
    stored = store.catalog.field_names([name])
    known = list(dict.fromkeys((*source.field_names, *stored)))
    if old not in known:
        advice = did_you_mean(old, known) or f" Its fields are: {', '.join(known)}."
        if old.partition(".")[0] in known:
            advice = " Only a whole field can be renamed, and not one inside another."
        raise NotFoundError(f"{name} has no field {old!r}.{advice}")
    if new in store.catalog.counts(name, "stored") or {old, new} <= set(source.field_names):
        raise UsageError(f"{name} has a field {new!r} already. Choose another name.")
    if not (source.transform or {old, new}.intersection(source.field_names)):
        raise UsageError(f"{source.file} has neither {old!r} nor {new!r}. Add {new!r} to it first.")
    if source.transform and re.search(
        f"[\"']{re.escape(old)}[\"']".encode(), source.transform.code
    ):
        raise UsageError(
            f"{source.transform.file} uses {old!r}, and code is not rewritten. Change the name "
            "there, and run this again before the next crawl."
        )
    if (workspace.data_dir / "repairs" / f"{name}.json").exists():
        raise UsageError(
            f"An automatic repair of {name} is not settled. Let its schedule run first."
        )
    data = _StoredField(rename, {})
    if any(rule_from(spec).kind in ("values", "made") for spec in store.records.key_specs(name)):
        for record in store.records.scan(name):
            if data.key_of(record) is None:
                raise UsageError(
                    f"The records of {name} are identified by values that are not stored, so they "
                    'would all count as new. Give the config a "key", crawl it, and try again.'
                )


def _renamed_config(
    workspace: Workspace, store: Store, config: ConfigText, source: Source, rename: FieldRename
) -> tuple[ConfigText, dict[str, str]]:
    """Return the config with the new name, and the new form of each stored hash of the config."""
    if rename.old in source.field_names:
        refuse_if_extended(workspace, source.name)
        renamed = with_field_renamed(config, rename)
        try:
            after = validated_source(workspace, renamed)
        except ConfigError as error:
            faults = "\n".join(f"{each.where}: {each.message}" for each in error.problems)
            raise UsageError(
                f"The config would be invalid, so nothing was changed.\n{faults}"
            ) from None
        return renamed, dict(_hashes(store, source, after, rename))
    try:
        earlier = with_field_renamed(config, FieldRename(rename.new, rename.old))
        return config, dict(_hashes(store, validated_source(workspace, earlier), source, rename))
    except UsageError:  # Without the hashes, the next run only reads each page again.
        return config, {}


def _hashes(
    store: Store, before: Source, after: Source, rename: FieldRename
) -> Iterator[tuple[str, str]]:
    """Yield each hash of the old config with that of the new one.

    If the stored hashes were not replaced, the next run would take the config for edited. It would
    then read every page again, and the guard would not check the values.
    """
    yield Identities(before, store).fingerprint, Identities(after, store).fingerprint
    yield digest([before.origins, before.listing]), digest([after.origins, after.listing])
    old, new = further_plan(before).main, further_plan(after).main
    for olds, news in ((old.fields, new.fields), (old.listing_fields, new.listing_fields)):
        by_name = {each.name: each for each in news}
        pairs = [(each, by_name[n]) for each in olds if (n := rename.path(each.name)) in by_name]
        for was, now in pairs:
            yield rule_of(was), rule_of(now)
            if was.expression:
                yield from ((rule_of(was, a), rule_of(now, b)) for a, b in pairs if a.is_temporary)


class _StoredField:
    """Gives the new form of each kind of stored value that holds the field's name."""

    def __init__(self, rename: FieldRename, hashes: Mapping[str, str]) -> None:
        self._rename, self._hashes = rename, hashes
        # A price's provenance has a currency, which a field with another name would not look for.
        self._keeps_provenance = is_money_name(rename.old) == is_money_name(rename.new)

    def rename_in(self, store: Store, source: Source) -> None:
        name = source.name
        if all(each.name != name for each in store.catalog.sources()):
            return
        records = store.records.scan(name, include_removed=True)
        while batch := list(islice(records, _RECORDS_AT_ONCE)):
            store.records.write([Write(each, self._record(each)) for each in batch])
        store.rows.rename_field(name, self._rename.old, self._rename.path, self._provenance)
        store.records.describe(name, source.vertical, source.field_names)
        for owner in (name, f"{name}:library"):
            rows = [
                replace(r, payload=self.renamed_json(r.payload))
                for r in store.checkpoints.of(owner)
            ]
            store.checkpoints.replace(owner, [row.name for row in rows], rows)

    def key_of(self, record: Record) -> tuple[str, str] | None:
        """Return the record's new key and its rule, or None if the key cannot be worked out."""
        rule = rule_from(record.key_spec)
        if rule.kind == "link":
            return record.key, record.key_spec
        names = tuple(map(self._rename.path, rule.names))
        if rule.kind == "fields":
            return record.key, KeyRule(rule.kind, names).spec
        new = KeyRule(rule.kind, tuple(sorted(names)))
        if rule.kind == "values" and self._rename.old not in rule.names:
            return record.key, new.spec
        for link in (None, record.url):
            if rule.key(link, record.values) == record.key:
                return str(new.key(link, self._rename.keys(record.values))), new.spec
        return None

    def renamed_json(self, value: Any, key: str = "") -> Any:
        """Return a checkpoint, or the note of a saved page, with the field renamed."""
        if isinstance(value, dict):
            if key in ("values", "meta"):
                return self._rename.keys(value)
            return {name: self.renamed_json(each, name) for name, each in value.items()}
        if isinstance(value, list):
            return [self.renamed_json(each) for each in value]
        if key == "template" and isinstance(value, str):
            return self._rename.placeholders(value)
        return self._hashes.get(value, value) if key == "origins" else value

    def _record(self, record: Record) -> Record:
        key, key_spec = self.key_of(record) or (record.key, record.key_spec)
        path = self._rename.path
        return record._replace(
            key=key,
            key_spec=key_spec,
            values=self._rename.keys(record.values),
            filled=frozenset(map(path, record.filled)),
            from_detail=frozenset(map(path, record.from_detail)),
            lost=frozenset(map(path, record.lost)),
            provenance=self._provenance(record.provenance),
            fingerprint=self._hashes.get(record.fingerprint, record.fingerprint),
        )

    def _provenance(self, provenance: Mapping[str, str]) -> dict[str, str]:
        renamed = {}
        for name, text in provenance.items():
            if self._keeps_provenance or name != self._rename.old:
                rule, bar, rest = text.partition("|")
                renamed[self._rename.path(name)] = self._hashes.get(rule, rule) + bar + rest
        return renamed


def _rewrite(path: Path, change: Callable[[Any], Any]) -> None:
    """Pass a JSON file through `change`. One that is missing or damaged is left as it is."""
    try:
        file = TextFile.read(path, MOST_JSON_BYTES)
        new = change(old := json.loads(file.text))
    except (ConfigError, ValueError, AttributeError, TypeError):
        return
    if new != old:
        write_whole(path, file.encode(json.dumps(new, indent=2, ensure_ascii=False) + "\n"))
