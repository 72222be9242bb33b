"""Reads a SQLite file on a disk that has no room for its side files."""

from contextlib import ExitStack, suppress
from pathlib import Path

from bylgja.store.sqlite.connection import NoRoomError, SqliteDatabase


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
