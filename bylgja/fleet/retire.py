"""`source retire`: stops a source for good, and with `--purge` deletes its data after a backup."""

import shutil
from collections.abc import Callable
from pathlib import Path

from bylgja.authoring.configtext import ConfigText
from bylgja.config.catalog import config_file
from bylgja.config.inheritance import read_config
from bylgja.config.jsonedit import Edit
from bylgja.config.schedule.loader import load_timetable
from bylgja.config.workspace import Workspace
from bylgja.fleet.editing import (
    EditReport,
    check_known,
    command_line,
    data_files,
    locked,
    move,
    pending_runs,
    relative_path,
)
from bylgja.model import clock
from bylgja.model.errors import UsageError
from bylgja.store.edits import PendingEdit
from bylgja.store.sqlite.backups import Backups
from bylgja.store.store import Store, database_file, export_source
from bylgja.system.files import make_folder


def retire_source(workspace: Workspace, name: str, dry_run: bool = False) -> EditReport:
    """Mark the source's own config as retired. Its schedules then skip it."""
    with locked(workspace, command_line("retire", name), [name], dry_run) as store:
        check_known(workspace, store, name)
        if not config_file(workspace, name).exists():
            raise UsageError(f"{name} has no config, so it does not run. --purge deletes its data.")
        report = _report(workspace, store, name, dry_run)
        report.notes.append(f"Its data stays: {report.rows_in_words}.")
        if not dry_run:
            _stop(workspace, store, name)
        return report


def purge_source(
    workspace: Workspace, name: str, dry_run: bool, confirm: Callable[[EditReport], None]
) -> EditReport:
    """Retire the source, and move its data into a backup. `confirm` raises to prevent that."""
    command = command_line("retire", name, "--purge")
    with locked(workspace, command, [name], dry_run) as store:
        check_known(workspace, store, name)
        report, database = _report(workspace, store, name, dry_run), database_file(workspace)
        backups = Backups(database or workspace.data_dir / "bylgja.db", workspace.backup_dir)
        fresh = backups.folder / f"purged-{name}-{clock.now():%Y%m%dT%H%M%S%f}"
        edit = store.edits.pending(name) or PendingEdit(command, details={"folder": str(fresh)})
        folder = Path(edit.details["folder"])
        report.backup = folder / "bylgja.db"
        downloads = (workspace.data_dir / "files" / each for each in store.rows.own_downloads(name))
        files = [*data_files(workspace, name), *sorted(filter(Path.exists, downloads))]
        report.steps.append(f"back up the data to {relative_path(workspace, folder)}")
        report.steps += (f"move {relative_path(workspace, file)} there" for file in files)
        report.steps.append(f"delete {report.rows_in_words}, and the view")
        if dry_run:
            return report
        confirm(report)
        if not report.backup.exists():
            _drop_unfinished_backups(backups.folder, name)
            make_folder(folder)
            if database:
                backups.make(report.backup)
            else:
                export_source(store, name, report.backup)
        store.edits.set_pending(name, edit)
        _stop(workspace, store, name)
        for file in files:
            move(file, folder / file.parent.name / file.name)
        with store.transaction():
            store.rows.delete(name)
            store.edits.set_pending(name, None)
        return report


def _drop_unfinished_backups(backups: Path, name: str) -> None:
    """A purge killed during its backup leaves a hidden, partial copy that nothing else prunes."""
    for folder in backups.glob("purged-*"):
        is_its_own = folder.name.rpartition("-")[0] == f"purged-{name}" and folder.is_dir()
        if is_its_own and all(each.name.startswith(".") for each in folder.iterdir()):
            shutil.rmtree(folder)


def _report(workspace: Workspace, store: Store, name: str, dry_run: bool) -> EditReport:
    report = EditReport(name, dry_run, store.rows.sizes(name))
    if _retired_config(workspace, name):
        report.steps.append(f'configs/{name}.json: set "retired": true')
    schedules = load_timetable(workspace).schedules.values()
    names = (each.name for each in schedules if name in (*each.sources, each.workflow))
    report.steps += (f"the schedule {each} no longer crawls it" for each in names)
    return report


def _retired_config(workspace: Workspace, name: str) -> ConfigText | None:
    """Return the config as it must be written, or None if it need not be. Raise ConfigError."""
    file = config_file(workspace, name)
    if not file.exists() or read_config(file).document.get("retired") is True:
        return None
    return ConfigText.read(file).edited([Edit((), {"retired": True})])


def _stop(workspace: Workspace, store: Store, name: str) -> None:
    if config := _retired_config(workspace, name):
        config.save()
    with store.transaction():
        store.alerts.close_incident(name)  # or the next review would announce a recovery
        for entry in pending_runs(store, name):
            store.queue.remove(entry)
