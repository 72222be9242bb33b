"""One connection to a SQLite file: waits its turn, and says what to do when it cannot go on."""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from bylgja.model.errors import StorageError
from bylgja.store.database import BUSY_ADVICE, Database, Row, marks
from bylgja.store.sqlite.integrity_cache import Seal

# Many short waits: signals are handled between them, and a long waiter keeps its chances.
_WAIT_SECONDS = 0.1
_MOST_WAITS = 1200
# A file this small is checked whole before the first write, which takes a few milliseconds.
# A larger one is, if its seal is broken.
_MOST_PAGES_CHECKED = 1000
_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL)
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_DENIED = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM)


class DamagedError(StorageError):
    def __init__(self, path: Path, reason: object) -> None:
        self.reason = str(reason)
        super().__init__(
            f"{path} is damaged, or is not a database ({reason}). Put the newest backup in its "
            "place with: bylgja db restore. Or move the file away to start with no data."
        )


class SqliteDatabase(Database):
    """`options` is the query of SQLite's file URI, such as `mode=ro`."""

    data_column = "data"

    def __init__(self, path: Path, options: str = "mode=rw") -> None:
        self.path = path
        self.name = str(path)
        self.seal = Seal(path)
        self._may_write = options in ("mode=rw", "mode=memory")
        self._is_checked = False
        self._unlocked_state = self._file_state() if "immutable" in options else None
        with self.explaining():
            self.connection = sqlite3.connect(
                f"{path.absolute().as_uri()}?{options}",
                uri=True,
                timeout=_WAIT_SECONDS,
                isolation_level=None,
            )

    @property
    def is_writable(self) -> bool:
        return self._may_write

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        waits = 0
        while True:
            try:
                return self.connection.execute(sql, parameters).fetchall()
            except sqlite3.Error as error:
                waits += 1
                if _code(error) not in _BUSY or waits > _MOST_WAITS:
                    raise self._explained(error) from error
            time.sleep(0.01)  # some conflicts, such as two switches to WAL, are reported at once

    def executemany(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self.transaction(), self.explaining():
            self.connection.executemany(sql, rows)

    def stream(self, sql: str) -> Iterator[Row]:
        with self.explaining():
            yield from self.connection.execute(sql)

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        if self.connection.in_transaction:
            yield
            return
        try:
            self.execute("BEGIN")
            self.execute("PRAGMA schema_version")  # the first read fixes the state
            yield
        finally:
            self._roll_back()
        if self._is_overtaken():
            raise self._overtaken_error()

    def confirm(self) -> None:
        """A file's connection and locks last as long as the process."""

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
        """Raise the driver's errors as StorageError, for those who use `connection` itself."""
        try:
            yield
        except sqlite3.Error as error:
            raise self._explained(error) from error

    def first_fault(self) -> str | None:
        """Read every page, and say what is wrong with the first bad one."""
        [(verdict,)] = self.execute("PRAGMA quick_check(1)")
        return None if verdict == "ok" else str(verdict).splitlines()[-1]

    def close(self) -> None:
        self.connection.close()

    def _inserting(self, into: str, may_exist: bool) -> str:
        # Not the default, ABORT, for which each statement copies the pages that it touches.
        return f"INSERT OR {'IGNORE' if may_exist else 'ROLLBACK'} {into}"

    def _begin_writing(self) -> None:
        self._check_once()
        # A deferred BEGIN that reads first fails at once if another writer came between.
        self.execute("BEGIN IMMEDIATE")

    def _is_undone(self) -> bool:
        return not self.connection.in_transaction

    def _roll_back(self) -> None:
        with suppress(sqlite3.Error):
            self.connection.rollback()

    def _check_once(self) -> None:
        if self._is_checked:
            return
        [(pages,)] = self.execute("PRAGMA page_count")
        is_large = pages > _MOST_PAGES_CHECKED
        if not (is_large and self.seal.is_intact):
            if fault := self.first_fault():
                raise DamagedError(self.path, fault)
            if is_large:
                self.seal.affix()
        self._is_checked = True

    def _file_state(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_mtime_ns, status.st_size

    def _is_overtaken(self) -> bool:
        return self._unlocked_state is not None and self._unlocked_state != self._file_state()

    def _overtaken_error(self) -> StorageError:
        return StorageError(
            f"{self.path} changed while it was read by a user who may not write its folder. "
            "Run the command again."
        )

    def _explained(self, error: sqlite3.Error) -> StorageError:
        code = _code(error)
        if self._is_overtaken():
            return self._overtaken_error()
        if code in _DAMAGED:
            self.seal.break_()
            return DamagedError(self.path, error)
        if code in _BUSY:
            advice = BUSY_ADVICE
        elif code in _DENIED:
            advice = (
                f"Let user {os.geteuid()} read and write it and its folder, or run as their owner."
            )
        elif code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            advice = (
                "The disk may be full. What was stored before is whole. Free some space, "
                "as `bylgja db prune --keep 1` does, and try again."
            )
        else:
            advice = "Look for the cause with: bylgja db check"
        return StorageError(f"Cannot use the database {self.path}: {error}. {advice}")


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
