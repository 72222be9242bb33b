"""Opens a SQLite file, creating or migrating it if necessary, and provides its Engine."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from bylgja.model.errors import StorageError
from bylgja.store.sqlite.connection import (
    DamagedError,
    IntegrityCache,
    SqliteDatabase,
    is_at_rest,
    marker_of,
    reading_options,
    unwritable,
)
from bylgja.store.sqlite.coordination import FileLocks, PaceFiles, using_folder
from bylgja.store.sqlite.full_disk import keep_reserve, open_despite_full_disk
from bylgja.system.files import make_folder, open_shared

if TYPE_CHECKING:
    from bylgja.store.sqlite.fulltext import Fts5Index
    from bylgja.store.sqlite.schema import SqliteChecker, SqliteViews

_SMALLEST_PAGE_BYTES = 512


class SqliteEngine:
    """Implements `Engine`."""

    def __init__(self, db: SqliteDatabase) -> None:
        self.db = db
        self.locks = FileLocks(db.path.parent / "locks")

    def words(self) -> "Fts5Index":
        from bylgja.store.sqlite.fulltext import Fts5Index

        return Fts5Index(self.db)

    def views(self) -> "SqliteViews":
        from bylgja.store.sqlite.schema import SqliteViews

        return SqliteViews(self.db)

    def checker(self) -> "SqliteChecker":
        from bylgja.store.sqlite.schema import SqliteChecker

        return SqliteChecker(self.db)

    def pace(self) -> PaceFiles:
        return PaceFiles(self.db.path.parent / "pace")


@contextmanager
def open_file(
    path: Path, *, create: bool, backup_dir: Path | None = None
) -> Iterator[SqliteDatabase | None]:
    """Yield the migrated database at `path`, or None if there is none and `create` is false."""
    with ExitStack() as stack:
        try:
            db = _connect(path, create, stack)
        except OSError as error:
            raise StorageError(
                f"Cannot open the database {path}: {error.filename}: {error.strerror}. "
                "Check the folder, its owner and the disk, or set BYLGJA_DB to another place."
            ) from error
        version = db.version() if db else 0
        if db is None or not (version or create):
            yield None
            return
        # With this setting a power cut may lose the last commits, but cannot damage the file.
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA secure_delete = OFF")
        # This is 8 MB. Pages of a commit that do not fit in the cache are written twice.
        db.execute("PRAGMA cache_size = -8000")
        # This is 32 MB. Checkpoints are kept rare, because each one waits for the disk twice.
        db.execute("PRAGMA wal_autocheckpoint = 8000")
        db.execute("PRAGMA journal_size_limit = 67108864")
        if db.migrations_after(version):
            from bylgja.store.sqlite import schema
            from bylgja.store.sqlite.backups import Backups

            if db.is_writable:
                db.enable_wal()
                schema.migrate(db, Backups(path, backup_dir))
            else:
                db = stack.enter_context(schema.migrated_copy(db))
        elif create:
            db.enable_wal()
        if db.is_writable and not marker_of(path).exists():
            with suppress(OSError):
                os.close(open_shared(marker_of(path), os.O_RDONLY))
        if create:
            keep_reserve(path)
        yield db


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
        raise unwritable(path)
    options = "mode=rw" if may_write else reading_options(path)
    integrity = IntegrityCache(path)
    if is_at_rest(path):
        # SQLite notices missing pages, but fills a part of one up with zeros.
        if path.stat().st_size % _SMALLEST_PAGE_BYTES:
            raise DamagedError(path, "it ends within a page")
        integrity.discard_if_changed()
    stack.callback(integrity.refresh)  # after the close, which moves the last writes into the file
    connect = SqliteDatabase if create else open_despite_full_disk
    return stack.enter_context(closing(connect(path, options)))
