"""A connection to a SQLite file, which waits while the file is busy and explains its errors."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from bylgja.model.errors import StorageError
from bylgja.store import waiting
from bylgja.store.database import BUSY_ADVICE, Database, Row, marks
from bylgja.system import cache
from bylgja.system.disk import disk_fault

if TYPE_CHECKING:
    import sqlite_utils

APPLICATION_ID = int.from_bytes(b"bylg")
SIDE_FILES = ("-wal", "-shm", "-journal")
# In place of a file's URI options: a private database that SQLite deletes when it is closed.
TEMPORARY = "temporary"

_T = TypeVar("_T")

_OLDEST_VERSION = (3, 34)  # that of Red Hat Enterprise Linux 9
# Many short waits let signals be handled in between. SQLite's own wait backs off, which would
# favour newcomers over a process that has waited long.
_WAIT_SECONDS = 0.1
# A file this small is checked whole before the first write, which takes a few milliseconds.
# A larger one is checked only if the integrity cache does not vouch for it.
_MOST_PAGES_CHECKED = 1000
_PAGES_A_STEP = 4000
_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL)
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_DENIED = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM)
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
_ROOM_ADVICE = (
    "The disk may be full. What was stored before is intact. Free some space, "
    "as `bylgja db prune --keep 1` does, and try again."
)
_READ_ONLY_ADVICE = (
    "Its disk is read-only. Look for disk errors with `journalctl -k`, and mount it for writing."
)


class DamagedError(StorageError):
    def __init__(self, path: Path, reason: object) -> None:
        self.reason = str(reason)
        super().__init__(
            f"{path} is damaged, or is not a database ({reason}). Put the newest backup in its "
            "place with: bylgja db restore. Or move the file away to start with no data."
        )


class NoRoomError(StorageError):
    """The disk is full, or fails in a way that SQLite cannot tell from that."""


class IntegrityCache:
    """Remembers that a large file passed its check, and the state in which bylgja last left it.

    Losing the cache costs only another check.
    """

    def __init__(self, database: Path) -> None:
        self._database = database
        self._file = Path(f"{database}-checked")

    @property
    def has_passed(self) -> bool:
        return cache.read(self._file) is not None

    def record_pass(self) -> None:
        cache.write(self._file, self._state())

    def refresh(self) -> None:
        """Record the file's state after our own writes, unless the cache has been discarded."""
        if cache.read(self._file) not in (None, self._state()):
            self.record_pass()

    def discard_if_changed(self) -> None:
        """Call this only while no process has the database open."""
        if cache.read(self._file) not in (None, self._state()):
            self.discard()

    def discard(self) -> None:
        cache.discard(self._file)

    def _state(self) -> str | None:
        with suppress(OSError):
            # No copy can preserve the change time. The width is fixed so that two processes
            # can overwrite the cache at once.
            status = self._database.stat()
            return f"{status.st_ctime_ns:020} {status.st_size:020}"
        return None


class SqliteDatabase(Database):
    """`options` is either the query of SQLite's file URI, such as `mode=ro`, or TEMPORARY."""

    data_column = "data"
    reuses_ids = True
    _migrations = Path(__file__).parent / "migrations"

    def __init__(self, path: Path, options: str = "mode=rw") -> None:
        if sqlite3.sqlite_version_info < _OLDEST_VERSION:
            raise StorageError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and bylgja needs "
                f"{'.'.join(map(str, _OLDEST_VERSION))} or newer. Install a Python with a newer "
                "SQLite, or set BYLGJA_DB to a PostgreSQL database."
            )
        self.path = path
        self.name = str(path)
        self.integrity = IntegrityCache(path)
        self._may_write = options in ("mode=rw", TEMPORARY)
        self._refusal: StorageError | None = None
        self._is_checked = options == TEMPORARY
        self._unlocked_state = self._file_state() if "immutable" in options else None
        with self.explaining():
            self.connection = sqlite3.connect(
                "" if options == TEMPORARY else f"{path.absolute().as_uri()}?{options}",
                uri=True,
                timeout=_WAIT_SECONDS,
                isolation_level=None,
            )

    @property
    def is_writable(self) -> bool:
        return self._may_write

    def forbid_writes(self, refusal: StorageError | None = None) -> None:
        self._may_write, self._refusal = False, refusal

    @contextmanager
    def tools(self) -> Iterator["sqlite_utils.Database"]:
        """Use this connection through sqlite-utils, whose errors are raised as StorageError.

        Importing it takes longer than most queries, so it is loaded only to change or inspect the
        schema. Write inside `transaction`: its own transactions fail when another writer is busy.
        """
        import sqlite_utils

        with self.explaining():
            yield sqlite_utils.Database(
                self.connection, recursive_triggers=False, execute_plugins=False
            )

    def enable_wal(self) -> None:
        if self.execute("PRAGMA journal_mode") != [("wal",)]:
            self.execute("PRAGMA journal_mode = WAL")

    def copy_to(self, other: "SqliteDatabase") -> None:
        with self.snapshot(), self.explaining():
            # Signals are handled only when Python code runs, which is between the steps.
            self.connection.backup(other.connection, pages=_PAGES_A_STEP, progress=lambda *_: None)

    def version(self) -> int:
        [(application_id, version, objects)] = self.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        )
        if application_id != APPLICATION_ID and (application_id or version or objects):
            raise StorageError(
                f"{self.path} is another program's database, and was left as it is. "
                "Move it away, or set BYLGJA_DB to another file."
            )
        self._refuse_if_newer(
            version, "Upgrade bylgja, or go back to an older backup with: bylgja db restore FILE"
        )
        return int(version)

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        return self._retrying(lambda: self.connection.execute(sql, parameters).fetchall())

    def executemany(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self.transaction(), self.explaining():
            self.connection.executemany(sql, rows)

    def stream(self, sql: str) -> Iterator[Row]:
        with self.explaining():
            yield from self.connection.execute(sql)

    def confirm(self) -> None:
        """Do nothing: a file's connection and locks last as long as the process."""

    def shrink_log(self) -> None:
        if self._may_write and not self._is_in_transaction():
            with suppress(sqlite3.Error):
                self.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def has(self, column: str, sources: int = 1) -> str:
        return f"source IN ({marks(range(sources))}) AND {column} = ?"

    def has_any(self, column: str, source: str, texts: Sequence[str]) -> tuple[str, list[str]]:
        return f"source = ? AND {column} IN ({marks(texts)})", [source, *texts]

    def is_ascii(self, column: str) -> str:
        return f"(length({column}) = length(CAST({column} AS BLOB)))"

    def is_not_among(self, column: str, ids_sql: str) -> str:
        return f"{column} NOT IN ({ids_sql})"

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Raise the driver's errors as StorageError, for code that uses `connection` directly."""
        try:
            yield
        except sqlite3.Error as error:
            raise self._explained(error) from error

    def first_fault(self) -> str | None:
        """Read every page, and return what is wrong with the first bad one, or None."""
        [(verdict,)] = self.execute("PRAGMA quick_check(1)")
        return None if verdict == "ok" else str(verdict).splitlines()[-1]

    def close(self) -> None:
        self.connection.close()

    def _inserting(self, into: str, may_exist: bool) -> str:
        # Not the default, ABORT, for which each statement copies the pages that it touches.
        return f"INSERT OR {'IGNORE' if may_exist else 'ROLLBACK'} {into}"

    def _begin_writing(self) -> None:
        if not (self._may_write or self._refusal):
            raise unwritable(self.path)
        self._check_once()
        if self._refusal:
            raise self._refusal
        # A deferred BEGIN that reads first fails at once if another writer came between.
        self.execute("BEGIN IMMEDIATE")

    def _begin_reading(self) -> None:
        self.execute("BEGIN")
        self.execute("PRAGMA schema_version")  # the first read fixes the state

    def _end_reading(self) -> None:
        if changed := self._change_error():
            raise changed

    def _is_in_transaction(self) -> bool:
        return self.connection.in_transaction

    def _is_undone(self) -> bool:
        return not self.connection.in_transaction

    def _roll_back(self) -> None:
        with suppress(sqlite3.Error):
            self.connection.rollback()

    def _retrying(self, action: Callable[[], _T]) -> _T:
        """Call `action` again for as long as the database is busy and `waiting` allows."""
        deadline = float("inf")
        while True:
            try:
                return action()
            except sqlite3.Error as error:
                if _code(error) not in _BUSY:
                    raise self._explained(error) from error
                deadline = min(deadline, time.monotonic() + waiting.longest_wait_seconds())
                if time.monotonic() >= deadline:
                    waiting.note_given_up()
                    raise self._explained(error) from error
            time.sleep(0.01)  # some conflicts, such as two switches to WAL, are reported at once

    def _check_once(self) -> None:
        if self._is_checked:
            return
        [(pages,)] = self.execute("PRAGMA page_count")
        is_large = pages > _MOST_PAGES_CHECKED
        if not (is_large and self.integrity.has_passed):
            if fault := self.first_fault():
                raise DamagedError(self.path, fault)
            if is_large:
                self.integrity.record_pass()
        self._is_checked = True

    def _file_state(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_mtime_ns, status.st_size

    def _change_error(self) -> StorageError | None:
        """Return an error if the file is being read without locks, and has changed."""
        if self._unlocked_state is None or self._unlocked_state == self._file_state():
            return None
        return StorageError(
            f"{self.path} changed while it was read by a user who may not write its folder. "
            "Run the command again."
        )

    def _explained(self, error: sqlite3.Error) -> StorageError:
        code = _code(error)
        if changed := self._change_error():
            return changed
        if code in _DAMAGED:
            self.integrity.discard()
            return DamagedError(self.path, error)
        if code in _NO_ROOM or (code in _DENIED and disk_fault(self.path.parent) == "full"):
            return NoRoomError(f"Cannot use the database {self.path}: {error}. {_ROOM_ADVICE}")
        if code in _BUSY:
            advice = BUSY_ADVICE
        elif code in _DENIED:
            advice = _access_advice(self.path)
        else:
            advice = "Look for the cause with: bylgja db check"
        return StorageError(f"Cannot use the database {self.path}: {error}. {advice}")


def reading_options(path: Path) -> str:
    """Return the URI options that read `path` without creating any file beside it."""
    # With no WAL file nobody is writing, and SQLite would need to make one to take its locks.
    return "mode=ro&immutable=1" if is_at_rest(path) else "mode=ro"


def is_at_rest(path: Path) -> bool:
    return not Path(f"{path}-wal").exists()


def marker_of(path: Path) -> Path:
    """Return the empty file which shows that there has been a database at `path`."""
    return Path(f"{path}-made")


def unwritable(path: Path) -> StorageError:
    return StorageError(f"Cannot write the database {path}. {_access_advice(path)}")


def _access_advice(path: Path) -> str:
    if fault := disk_fault(path.parent):
        return _READ_ONLY_ADVICE if fault == "read-only" else _ROOM_ADVICE
    return f"Let user {os.geteuid()} read and write it and its folder, or run as their owner."


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
