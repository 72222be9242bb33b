"""Checks that backups are being made, and that the database has not been lost."""

from bylgja.config.workspace import Workspace
from bylgja.maintenance.daily_backup import last_backup, last_failure
from bylgja.maintenance.losses import loss_of
from bylgja.model import clock
from bylgja.model.errors import UsageError
from bylgja.model.health import Check
from bylgja.schedule.idle import watchdog_seen_at
from bylgja.store.sqlite.backups import Backups
from bylgja.store.store import Store, database_file

_MOST_INTERVALS = 2  # so that one missed backup is only a warning
_ON_POSTGRES = "bylgja makes no backups of PostgreSQL. Use pg_dump, or the server's own backups."
_FAILURE_STEP = (
    "Free some space, or set BYLGJA_BACKUP_DIR to another disk. Try it with: bylgja db backup"
)


def backup_check(workspace: Workspace, store: Store) -> Check:
    try:
        interval = workspace.backup_interval
    except UsageError as error:
        return Check("backup", "failing", f"{error}.", f"Correct it in {workspace.env_file}")
    if not (path := database_file(workspace)):
        if interval and (workspace.backup_dir or workspace.setting("BYLGJA_BACKUP_EVERY")):
            detail = f"The backup settings have no effect: {_ON_POSTGRES}"
            return Check("backup", "warning", detail, "Set BYLGJA_BACKUP_EVERY=0 in .env.")
        return Check("backup", "ok", _ON_POSTGRES)
    if not interval:
        return Check("backup", "ok", "BYLGJA_BACKUP_EVERY is 0, so the watchdog makes none.")
    backups = Backups(path, workspace.backup_dir)
    last = last_backup(backups, store) if store.exists else None
    detail, is_recent = "There is none yet.", False
    if last and clock.is_ahead(last.made_at):
        detail = f"The last is dated in the future: {last.file}."
    elif last:
        age = clock.now() - last.made_at
        detail = f"The last is {clock.format_duration(max(age.total_seconds(), 0))} old."
        is_recent = age < _MOST_INTERVALS * interval
    if failure := last_failure(backups, store):
        detail = f"{failure[1]} {detail}"
        return Check("backup", "warning" if is_recent else "failing", detail, _FAILURE_STEP)
    if last and not is_recent and watchdog_seen_at(workspace):
        step = "See whether the watchdog is running. Make one now with: bylgja db backup"
        return Check("backup", "warning", detail, step)
    every = clock.format_duration(interval.total_seconds())
    return Check("backup", "ok", f"{detail} The watchdog makes one every {every}.")


def loss_check(workspace: Workspace, store: Store) -> Check | None:
    loss = loss_of(workspace, store)
    return Check("database", "warning", loss.detail, loss.next_step) if loss else None
