"""The backup that the watchdog makes of a SQLite database, every BYLGJA_BACKUP_EVERY."""

from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from bylgja.config.workspace import Workspace
from bylgja.model import clock
from bylgja.model.errors import StorageError, UsageError
from bylgja.store.sqlite.backups import ID_NOTE, Backup, Backups
from bylgja.store.store import Store, database_file
from bylgja.system.disk import disk_of, nearest_existing

BACKUPS_KEPT = 7

_LOCK = "+backup"
_FAILURE_NOTE = "backup_failed"
_RETRY_AFTER = timedelta(hours=1)
_EARLY = timedelta(minutes=1)  # or each backup would be made one pass later than the last
_MEGABYTE = 10**6
# A backup must not take the database's disk to where `health` calls it failing.
_LEAST_LEFT_BYTES, _LEFT_SHARE, _MOST_LEFT_BYTES = 100 * _MEGABYTE, 0.02, 1000 * _MEGABYTE


def back_up_if_due(workspace: Workspace, store: Store) -> datetime | None:
    """Return when to call again, or None if no backups are made. A failure is left for `health`."""
    path = database_file(workspace)
    try:
        interval = workspace.backup_interval
    except UsageError:  # `health` reports it, and a mistake must not stop the backups
        interval = timedelta(days=1)
    if not (path and interval):
        return None
    backups = Backups(path, workspace.backup_dir)
    if not (lock := store.locks.acquire(_LOCK)):
        return clock.now()
    with lock:
        if _due_at(backups, store, interval) <= clock.now():
            _back_up(backups, store)
        return _due_at(backups, store, interval)


def last_backup(backups: Backups, store: Store) -> Backup | None:
    """Return the newest backup of this database, and not of one that it replaced."""
    own_id = store.claims.note(ID_NOTE) or ""
    return next((each for each in backups.all()[::-1] if each.database_id == own_id), None)


def last_failure(backups: Backups, store: Store) -> tuple[datetime, str] | None:
    """Return the time and the reason of the last attempt, if no backup has been made since."""
    if not (note := store.claims.note(_FAILURE_NOTE)):
        return None
    at, number, reason = note.split(" ", 2)
    return (clock.parse_time(at), reason) if _last_number(backups) <= int(number) else None


def make_backup(backups: Backups, file: Path | None = None) -> Path:
    try:
        return backups.make(file)
    except OSError as error:
        raise StorageError(
            f"Cannot write a backup to {file or backups.folder}: {error.strerror}. "
            "Check the folder, its owner and the free space on its disk."
        ) from error


def _due_at(backups: Backups, store: Store, interval: timedelta) -> datetime:
    last, failure = last_backup(backups, store), last_failure(backups, store)
    times = [clock.now() - _EARLY]
    if last and not clock.is_ahead(last.made_at):
        times.append(last.made_at + interval - _EARLY)
    if failure and not clock.is_ahead(failure[0]):
        times.append(failure[0] + min(interval, _RETRY_AFTER) - _EARLY)
    return max(times)


def _back_up(backups: Backups, store: Store) -> None:
    with store.transaction():  # which refuses a damaged file, before any backup is deleted
        pass
    note = ""
    try:
        _make_room(backups)
        make_backup(backups)
        backups.prune(BACKUPS_KEPT)
    except (StorageError, OSError) as error:
        note = f"{clock.iso(clock.now())} {_last_number(backups)} {error}"
    if note or store.claims.note(_FAILURE_NOTE):
        store.claims.set_note(_FAILURE_NOTE, note)


def _make_room(backups: Backups) -> None:
    """Delete the oldest backups if that makes room for a new one, or else raise StorageError."""
    disk, device = disk_of(backups.folder), nearest_existing(backups.folder).stat().st_dev
    if not disk.f_blocks:  # some network disks give no size
        return
    needed = backups.database.stat().st_size
    with suppress(FileNotFoundError):
        needed += Path(f"{backups.database}-wal").stat().st_size
    if device == backups.database.stat().st_dev:
        share = int(disk.f_blocks * disk.f_frsize * _LEFT_SHARE)
        needed += min(max(share, _LEAST_LEFT_BYTES), _MOST_LEFT_BYTES)
    free = disk.f_bavail * disk.f_frsize
    lacking, spare = needed - free, []
    for file in backups.beyond(1):
        if lacking > 0 and (status := file.stat()).st_dev == device:
            lacking -= status.st_size
            spare.append(file)
    if lacking > 0:
        raise StorageError(
            f"There is no room for a backup in {backups.folder}. It needs "
            f"{needed / _MEGABYTE:,.1f} MB free, and there are {free / _MEGABYTE:,.1f} MB."
        )
    for file in spare:
        file.unlink(missing_ok=True)


def _last_number(backups: Backups) -> int:
    return max((each.number for each in backups.all()), default=0)
