"""Checks, backs up, restores, prunes and copies the database, for `bylgja db`."""

import shlex
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from bylgja.config.variables import fill_argument
from bylgja.config.workspace import Workspace
from bylgja.maintenance.daily_backup import BACKUPS_KEPT, make_backup
from bylgja.maintenance.losses import accept_loss, loss_of
from bylgja.model import clock
from bylgja.model.errors import NotFoundError, StorageError, UsageError
from bylgja.model.text import count_of
from bylgja.store import pages
from bylgja.store.addresses import names_a_server
from bylgja.store.sqlite.backups import Backups
from bylgja.store.sqlite.connection import DamagedError, NoRoomError
from bylgja.store.sqlite.full_disk import release_reserve
from bylgja.store.store import check_output, database_file, database_name, open_store, server_at
from bylgja.system.disk import disk_fault

RUNS_KEPT_DAYS = 90
FREE_OTHER_FILES = (
    "Delete or move other files, such as old logs, exports, the last backup, or a database that "
    "a restore replaced."
)

_REBUILD = "Rebuild it from the records with: bylgja db check --rebuild"
_RESTORE = "Put the newest backup in its place with: bylgja db restore"
_RESTORE_DUMP = "Restore the newest dump into an empty database with pg_restore."


@dataclass(frozen=True, slots=True)
class CheckReport:
    database: str  # never with its password
    exists: bool
    problems: list[str]
    next_step: str | None
    rows: dict[str, int]
    rebuilt: bool = False
    warning: str | None = None  # about an earlier database that was lost


@dataclass(frozen=True, slots=True)
class BackedUp:
    file: Path
    size_bytes: int
    deleted_backups: list[Path]


@dataclass(frozen=True, slots=True)
class Restored:
    backup: Path
    replaced: Path | None  # where the replaced database is kept


@dataclass(frozen=True, slots=True)
class Pruned:
    deleted_runs: int
    deleted_pages: int
    deleted_backups: list[Path]


def check(
    workspace: Workspace, *, rebuild: bool = False, accepts_loss: bool = False
) -> CheckReport:
    """Check the database. `rebuild` also rebuilds the indexes, unless the file is damaged."""
    name = database_name(workspace)
    way_back = _RESTORE if database_file(workspace) else _RESTORE_DUMP
    try:
        with open_store(workspace, create=accepts_loss) as store:
            if accepts_loss:
                accept_loss(workspace, store)
            faults = store.checker.faults()
            if not all(fault.is_rebuildable for fault in faults):
                return CheckReport(name, True, [fault.message for fault in faults], way_back, {})
            rebuilt = rebuild and store.exists
            if rebuilt:
                store.checker.rebuild()
                faults = store.checker.faults()
            problems = [fault.message for fault in faults]
            next_step = _REBUILD if faults else None
            loss = loss_of(workspace, store)
            warning = f"{loss.detail} {loss.next_step}" if loss else None
            return CheckReport(
                name, store.exists, problems, next_step, store.checker.sizes(), rebuilt, warning
            )
    except DamagedError as error:
        return CheckReport(name, True, [f"The file is damaged: {error.reason}"], _RESTORE, {})


def back_up(workspace: Workspace, file: Path | None = None, keep: int = BACKUPS_KEPT) -> BackedUp:
    """Copy the database to `file`, or else to the backups folder, keeping the newest `keep`."""
    path = _sqlite_file(
        workspace, "Back it up with: pg_dump --format=custom --file=bylgja.dump {url}"
    )
    if file:
        check_output(workspace, file)
    with open_store(workspace, create=False) as store:
        if not store.exists:
            raise StorageError(f"There is no database at {path} yet, so nothing to back up.")
        backups = Backups(path, workspace.backup_dir)
        made = make_backup(backups, file)
    return BackedUp(made, made.stat().st_size, [] if file else backups.prune(keep))


def restore(workspace: Workspace, file: Path | None = None) -> Restored:
    """Replace the database with a backup, and refuse while it is in use.

    The default is the newest backup or, after a loss, the newest of the database that was lost.
    """
    path = _sqlite_file(
        workspace,
        "Stop every crawl, create an empty database, and restore a dump into it with: "
        "pg_restore --single-transaction --no-owner --dbname={url} bylgja.dump",
    )
    backups = Backups(path, workspace.backup_dir)
    folder = backups.folder
    if file is None:
        if not (made := backups.all()):
            raise NotFoundError(f"There is no backup in {folder}. Name one: bylgja db restore FILE")
        file = _backup_of_lost_database(workspace) or made[-1].file
    elif names_a_server(file):
        raise UsageError(f"db restore takes a file, not a URL. The backups are in {folder}")
    elif not file.is_file():
        if not (folder / file).is_file():
            raise NotFoundError(f"There is no file {file}. The backups are in {folder}")
        file = folder / file
    return Restored(file, backups.restore(file.resolve()))


def prune(workspace: Workspace, keep: int = BACKUPS_KEPT, now: datetime | None = None) -> Pruned:
    """Delete old runs, old saved pages and backups beyond `keep`, but no record or change."""
    with open_store(workspace, create=False) as store:
        # With the database missing or damaged, every backup may be needed.
        if not store.exists:
            return Pruned(0, 0, [])
        with suppress(NoRoomError), store.transaction():  # which refuses a damaged file
            pass
    # Files go first, because deleting rows needs room.
    path, before = database_file(workspace), (now or clock.now()) - timedelta(days=RUNS_KEPT_DAYS)
    old_backups = Backups(path, workspace.backup_dir).prune(keep) if path else []
    old_pages = pages.prune(workspace, before)
    if path and disk_fault(path.parent) == "full":
        release_reserve(path)
    try:
        with open_store(workspace, create=False) as store:
            return Pruned(store.runs.prune(before), old_pages, old_backups)
    except NoRoomError as error:
        raise StorageError(
            f"Deleted {count_of(old_pages, 'saved page')} and "
            f"{count_of(len(old_backups), 'backup')}, but the disk of {path} is still too full "
            f"to delete old runs. {FREE_OTHER_FILES}"
        ) from error


def _backup_of_lost_database(workspace: Workspace) -> Path | None:
    with suppress(StorageError), open_store(workspace, create=False) as store:
        loss = loss_of(workspace, store)
        return loss.backup if loss else None
    return None


def _sqlite_file(workspace: Workspace, advice_for_postgres: str) -> Path:
    if path := database_file(workspace):
        return path
    advice = advice_for_postgres.format(url=shlex.quote(database_name(workspace)))
    raise UsageError(f"The database is on PostgreSQL, which has its own tools for this. {advice}")


@dataclass(frozen=True, slots=True)
class Copied:
    source: str
    target: str  # never with its password
    rows: dict[str, int]


def copy(
    workspace: Workspace, file: Path | None, url: str | None, on_step: Callable[[str], None]
) -> Copied:
    """Copy a SQLite file to PostgreSQL. BYLGJA_DB supplies whichever of the two is not given."""
    if names_a_server(file):
        raise UsageError("db copy goes one way, from SQLite to PostgreSQL: db copy FILE URL")
    if url is None and database_file(workspace):
        raise UsageError("Say where to: bylgja db copy postgresql://USER@HOST/DATABASE")
    given = workspace.database if url is None else fill_argument(url, workspace.variables)
    server = server_at(workspace, given)
    path = file.resolve() if file else _file_to_copy(workspace, server.shown)
    from bylgja.store.copying import copy_database  # needs the extra, which `server_at` has checked

    return Copied(str(path), server.shown, copy_database(path, server, on_step))


def _file_to_copy(workspace: Workspace, target: str) -> Path:
    """Return the file that BYLGJA_DB names, or the default file if it already names the target."""
    if path := database_file(workspace):
        return path
    if database_name(workspace) == target:
        return (workspace.data_dir / "bylgja.db").resolve()
    raise UsageError(
        f"db copy reads a SQLite file, but BYLGJA_DB is already {database_name(workspace)}. "
        "Name the file too: bylgja db copy data/bylgja.db URL"
    )
