"""Copes with a full disk: reads a SQLite file there, and keeps a little room for pruning it."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path

from bylgja.store.sqlite.connection import NoRoomError, SqliteDatabase
from bylgja.system.disk import disk_of
from bylgja.system.files import open_shared

_RESERVE_BYTES = 2**20  # enough for SQLite's side files and the log of one batch of deletions
_FEWEST_FREE_BYTES = 3 * _RESERVE_BYTES  # so that the reserve is not what fills the disk


def keep_reserve(path: Path) -> None:
    """Set room aside beside the database, in a file that `release_reserve` deletes."""
    with suppress(OSError):
        reserve = _reserve_of(path)
        if reserve.exists() and reserve.stat().st_size:
            return
        disk = disk_of(path.parent)
        if disk.f_bavail * disk.f_frsize >= _FEWEST_FREE_BYTES:
            with os.fdopen(open_shared(reserve, os.O_WRONLY | os.O_NOFOLLOW), "wb") as file:
                os.posix_fallocate(file.fileno(), 0, _RESERVE_BYTES)


def release_reserve(path: Path) -> None:
    with suppress(OSError):
        _reserve_of(path).unlink()


def _reserve_of(path: Path) -> Path:
    return Path(f"{path}-reserve")


def open_despite_full_disk(path: Path, options: str) -> SqliteDatabase:
    """Open the file with these options or, if that needs room that is lacking, only for reading.

    Even a reader needs room, for the `-shm` file in which SQLite indexes its log.
    """
    with ExitStack() as stack:
        db = SqliteDatabase(path, options)
        stack.callback(db.close)
        try:
            db.execute("PRAGMA schema_version")
        except NoRoomError as error:
            refusal = error
        else:
            stack.pop_all()
            return db
    log_bytes = 0
    with suppress(FileNotFoundError):
        log_bytes = Path(f"{path}-wal").stat().st_size
    # With `readonly_shm`, SQLite indexes the log in memory. `immutable` would ignore the log.
    db = SqliteDatabase(path, "mode=ro&readonly_shm=1" if log_bytes else "mode=ro&immutable=1")
    db.forbid_writes(refusal)
    return db
