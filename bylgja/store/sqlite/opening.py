"""Opens the database file: makes it, refuses it, or brings it up to date."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from bylgja.model.errors import StorageError
from bylgja.store.sqlite.connection import DamagedError, SqliteDatabase
from bylgja.store.sqlite.integrity_cache import Seal
from bylgja.store.sqlite.locks import using_folder
from bylgja.system.files import make_folder, open_shared

APPLICATION_ID = int.from_bytes(b"bylg")
SIDE_FILES = ("-wal", "-shm", "-journal")
_MIGRATIONS = Path(__file__).parent / "migrations"
_SMALLEST_PAGE_BYTES = 512


@contextmanager
def open_file(path: Path, *, create: bool) -> Iterator[SqliteDatabase | None]:
    """The database at `path`, up to date. None if there is none yet and `create` is false."""
    with ExitStack() as stack:
        try:
            db = _connect(path, create, stack)
        except OSError as error:
            raise StorageError(
                f"Cannot open the database {path}: {error.filename}: {error.strerror}. "
                "Check the folder, its owner and the disk, or set BYLGJA_DB to another place."
            ) from error
        version = checked_version(db) if db else 0
        if db is None or not (version or create):
            yield None
            return
        # A power cut may lose the last commits, whole; it cannot damage the file.
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA secure_delete = OFF")
        # In KB. A commit's pages should fit, or they are written twice.
        db.execute("PRAGMA cache_size = -8000")
        # 32 MB. Each checkpoint waits for the disk twice, and copies a much-written page once.
        db.execute("PRAGMA wal_autocheckpoint = 8000")
        db.execute("PRAGMA journal_size_limit = 67108864")
        if create or version < max(_migrations()):
            db.execute("PRAGMA journal_mode = WAL")
        if version < max(_migrations()):
            _migrate(db)
        yield db


def empty_database(path: Path) -> SqliteDatabase:
    """Today's tables, in memory. `path` only names it."""
    db = SqliteDatabase(path, "mode=memory")
    _migrate(db)
    return db


def checked_version(db: SqliteDatabase) -> int:
    """The last migration that it has had, 0 if it is blank. Refuses a foreign or newer one."""
    [(application_id, version, objects)] = db.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
        "FROM pragma_application_id, pragma_user_version"
    )
    if application_id != APPLICATION_ID and (application_id or version or objects):
        raise StorageError(
            f"{db.path} is another program's database, and was left as it is. "
            "Move it away, or set BYLGJA_DB to another file."
        )
    if version > max(_migrations()):
        raise StorageError(
            f"{db.path} was written by a newer bylgja (format {version}; this one reads up to "
            f"{max(_migrations())}), and was left as it is. Upgrade bylgja, or go back to an "
            "older backup with: bylgja db restore FILE"
        )
    return int(version)


def reading_options(path: Path) -> str:
    """How to read `path` and create nothing beside it."""
    # With no WAL file nobody is writing, and SQLite would need to make one to take its locks.
    return "mode=ro&immutable=1" if _is_at_rest(path) else "mode=ro"


def _is_at_rest(path: Path) -> bool:
    return not Path(f"{path}-wal").exists()


def _connect(path: Path, create: bool, stack: ExitStack) -> SqliteDatabase | None:
    if create:
        make_folder(path.parent)
    elif not path.exists():
        return None
    stack.enter_context(using_folder(path.parent))
    # Only if it is missing: closing any descriptor of the file drops this process's locks on it.
    if not path.exists():
        os.close(open_shared(path, os.O_RDWR))
    may_write = all(os.access(each, os.W_OK, effective_ids=True) for each in (path, path.parent))
    if create and not may_write:
        raise StorageError(
            f"Cannot write the database {path}. Let user {os.geteuid()} write it and its folder, "
            "or run as their owner."
        )
    options = "mode=rw" if may_write else reading_options(path)
    seal = Seal(path)
    if _is_at_rest(path):
        # SQLite notices missing pages, but fills a part of one up with zeros.
        if path.stat().st_size % _SMALLEST_PAGE_BYTES:
            raise DamagedError(path, "it ends within a page")
        seal.break_if_changed()
    stack.callback(seal.renew)  # after the close, which moves the last writes into the file
    return stack.enter_context(closing(SqliteDatabase(path, options)))


def _migrations() -> dict[int, Path]:
    return {int(file.name[:4]): file for file in _MIGRATIONS.iterdir() if file.suffix == ".sql"}


def _migrate(db: SqliteDatabase) -> None:
    from bylgja.store.sqlite.views import SqliteViews

    with db.transaction():
        version = checked_version(db)  # again: another start may have come first
        due = sorted(each for each in _migrations().items() if each[0] > version)
        if not due:
            return
        views = SqliteViews(db)
        if version:
            from bylgja.store.sqlite.backups import back_up

            back_up(db.path, label=f"-before-format-{due[-1][0]}")
            views.drop_all()  # a new table may need a name that a source's view has
        for _, file in due:
            for statement in _statements(file.read_text(encoding="utf-8")):
                db.execute(statement)
        views.refresh_all()
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {due[-1][0]}")


def _statements(script: str) -> Iterator[str]:
    """One at a time, because `executescript` would commit the transaction."""
    statement = ""
    for part in script.split(";"):
        statement += part + ";"
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
    yield statement
