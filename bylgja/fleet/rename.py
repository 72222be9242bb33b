"""`source rename`: moves a source's config, data, schedules and files to a new name."""

import json
import os
import re
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from bylgja.config.catalog import config_file, name_fault, refuse_if_extended
from bylgja.config.inheritance import read_config
from bylgja.config.schedule.loader import load_timetable
from bylgja.config.workspace import Workspace
from bylgja.cron.plan import installed_state
from bylgja.fleet.editing import (
    EditReport,
    check_known,
    command_line,
    data_files,
    locked,
    move,
    refuse_if_run_pending,
    relative_path,
)
from bylgja.model.errors import UsageError
from bylgja.schedule.edits import rename_source_in_yaml
from bylgja.store.edits import PendingEdit, Renaming
from bylgja.store.store import Store
from bylgja.system.files import replacing


def rename_source(workspace: Workspace, old: str, new: str, dry_run: bool = False) -> EditReport:
    """Rename a source. If only its file has been renamed, as by `git pull`, move the rest."""
    if fault := name_fault(new):
        raise UsageError(fault.replace("Rename the file", "Choose another name"))
    if old == new:
        raise UsageError(f"{old} has that name already.")
    command = command_line("rename", old, new)
    old_file, new_file = config_file(workspace, old), config_file(workspace, new)
    with locked(workspace, command, (old, new), dry_run) as store:
        done = store.edits.last_renaming(old)
        is_done = done and (done.field, done.new) == (None, new) and not old_file.exists()
        if is_done and not (store.edits.pending(old) or store.rows.sizes(old)["records"]):
            return EditReport(new, dry_run, notes=[f"{old} has been renamed to {new} already."])
        check_known(workspace, store, old)
        edit = store.edits.pending(old) or _checked_edit(workspace, store, command, old, new)
        report = _report(workspace, store, old, new, dry_run)
        if dry_run:
            return report
        refuse_if_run_pending(store, old)
        _set_pending(store, (old, new), edit)
        # Both configs exist until the end, so that schedule.yaml is valid at every moment.
        if old_file.exists() and not os.path.lexists(new_file):
            os.link(old_file, new_file, follow_symlinks=False)
        rename_source_in_yaml(workspace, old, new, dry_run=False)
        has_block = "block" in edit.details
        with store.transaction():
            store.rows.rename(old, new, has_own_schedule=has_block, is_repeat=edit.is_stored)
            _set_pending(store, (old, new), replace(edit, is_stored=True))
        _rename_in_repair_journal(workspace, old, new)
        for path, target in _moves(workspace, old, new):
            move(path, target)
        old_file.unlink(missing_ok=True)
        with store.transaction():
            # The watchdog may have stored something under the old name in the meantime.
            store.rows.rename(old, new, has_own_schedule=has_block, is_repeat=True)
            _set_pending(store, (old, new), None)
            store.edits.set_renaming(
                old, Renaming(None, new, datetime.fromisoformat(edit.details["at"]))
            )
            store.edits.set_renaming(new, None)
    state, install = installed_state(workspace)
    if state == "out_of_date":
        report.notes.append(f"The cron file is out of date. Run: {install}")
    return report


def _checked_edit(
    workspace: Workspace, store: Store, command: str, old: str, new: str
) -> PendingEdit:
    """Check that nothing stands in the way, and return the pending edit that starts the rename."""
    old_file, new_file = config_file(workspace, old), config_file(workspace, new)
    if old_file.exists() and os.path.lexists(new_file):
        raise UsageError(f"There is a source {new!r} already. Choose another name.")
    refuse_if_extended(workspace, old)
    if store.rows.sizes(new)["records"]:
        raise UsageError(
            f"The database has records of a source {new!r} already. Choose another name, or "
            f"delete them first with: {command_line('retire', new, '--purge')}"
        )
    details = {"at": datetime.now(UTC).isoformat()}
    timetable = load_timetable(workspace)
    file = old_file if old_file.exists() else new_file
    if file.exists():
        block = read_config(file).document.get("schedule")
        in_yaml = [n for n in (old, new) if timetable.paths.get(n, ("schedule",)) != ("schedule",)]
        if isinstance(block, dict) and block.keys() - {"priority"}:
            if in_yaml:
                raise UsageError(
                    f"The schedule in {file.name} takes the source's name, but schedule.yaml has "
                    f"one named {in_yaml[0]!r}. Rename that one first."
                )
            details["block"] = file.name
    return PendingEdit(command, details=details)


def _set_pending(store: Store, names: tuple[str, str], edit: PendingEdit | None) -> None:
    with store.transaction():
        for name in names:
            store.edits.set_pending(name, edit)


def _report(workspace: Workspace, store: Store, old: str, new: str, dry_run: bool) -> EditReport:
    report = EditReport(new, dry_run, store.rows.sizes(old))
    moves = _moves(workspace, old, new)
    if (file := config_file(workspace, old)).exists():
        moves.insert(0, (file, config_file(workspace, new)))
    report.steps += (
        f"{relative_path(workspace, a)} → {relative_path(workspace, b)}" for a, b in moves
    )
    report.steps.append(f"the database: {report.rows_in_words}, and the view")
    names = rename_source_in_yaml(workspace, old, new, dry_run=True)
    report.steps += (f"schedule.yaml: the schedule {name}" for name in names)
    return report


def _moves(workspace: Workspace, old: str, new: str) -> list[tuple[Path, Path]]:
    copy = re.compile(re.escape(old) + r"\.json\.\w+\.bak")  # what `repair` keeps of a config
    paths = [
        *filter(Path.exists, [workspace.tests_dir / old]),
        *(file for file in workspace.configs_dir.glob("*.bak") if copy.fullmatch(file.name)),
        *data_files(workspace, old),
    ]
    return [(path, path.with_name(new + path.name.removeprefix(old))) for path in paths]


def _rename_in_repair_journal(workspace: Workspace, old: str, new: str) -> None:
    """Update the name of the config's copy, which an unfinished automatic repair may restore."""
    file = workspace.data_dir / "repairs" / f"{old}.json"
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        journal = json.loads(file.read_bytes())
        journal["backup"] = re.sub(
            rf"^{re.escape(old)}(?=\.json\.\w+\.bak$)", new, journal["backup"]
        )
        with replacing(file) as opened:
            opened.write(json.dumps(journal).encode())
