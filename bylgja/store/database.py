"""The connection and the locks that both SQLite and PostgreSQL provide to the store."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, Protocol, Self, TypeAlias

from bylgja.model.errors import StorageError
from bylgja.store.encoding import storable

Row: TypeAlias = tuple[Any, ...]

UNKNOWN_HOLDER = "another process"
LOSS_NOTE = "database_lost_at"  # set in a database that was started in place of a lost one
BUSY_ADVICE = "Another program keeps it locked; end it or let it finish."

# Using only a few sizes keeps the number of prepared statements, and their memory, small.
_ROWS_PER_STATEMENT = (64, 8, 1)


class Database(ABC):
    """One connection, for one thread. Every error of the driver is raised as StorageError."""

    name: str  # for messages, so without a password
    data_column: str  # the column of `records` that holds the fields as JSON text
    reuses_ids = False  # whether a new row may get the id of one that was deleted
    _migrations: Path  # the folder of numbered SQL files
    _is_writing = False
    _on_commit: tuple[Callable[[], None], ...] = ()

    @property
    @abstractmethod
    def is_writable(self) -> bool: ...

    @abstractmethod
    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        """Run one statement with `?` parameters and return all its rows.

        SQL that both databases run must work on SQLite 3.34, which has no RETURNING clause.
        """

    @abstractmethod
    def executemany(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        """Run one statement for each row of parameters, in one transaction."""

    def write(self, sql: str, *values: object) -> list[Row]:
        """Run one statement in a transaction, after making its text values storable."""
        with self.transaction():
            return self.execute(sql, [storable(v) if isinstance(v, str) else v for v in values])

    def add_row(self, table: str, columns: Sequence[str], *values: object) -> int:
        """Insert one row, and return its `id`."""
        with self.transaction():  # there is no other writer, so the highest id is this row's
            sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks(columns)})"
            self.write(sql, *values)
            return int(self.execute(f"SELECT max(id) FROM {table}")[0][0])

    def insert(
        self, table: str, columns: Sequence[str], rows: Iterable[Row], *, may_exist: bool = False
    ) -> None:
        """Insert rows in one transaction. Batching them into few statements is much faster."""
        into, row_marks = f"INTO {table} ({', '.join(columns)}) VALUES ", f"({marks(columns)})"
        rows = iter(rows)
        with self.transaction():
            while left := list(islice(rows, _ROWS_PER_STATEMENT[0])):
                for size in _ROWS_PER_STATEMENT:
                    while len(left) >= size:
                        sql = self._inserting(into + ", ".join([row_marks] * size), may_exist)
                        self.execute(sql, list(chain.from_iterable(left[:size])))
                        del left[:size]

    @abstractmethod
    def stream(self, sql: str) -> Iterator[Row]:
        """Yield a query's rows a few at a time. Read them all, in a snapshot or a transaction."""

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Be the only writer until the block ends, and commit all of its writes or none.

        Inside another transaction, the block becomes part of that one.
        """
        if self._is_writing:
            self._refuse_if_undone()
            yield
            return
        try:
            self._begin_writing()
            self._is_writing = True
            yield
            self._refuse_if_undone()
            self.execute("COMMIT")
        finally:
            self._is_writing = False
            actions, self._on_commit = self._on_commit, ()
            self._roll_back()
        for action in actions:
            action()

    def on_commit(self, action: Callable[[], None]) -> None:
        """Call `action` once the open transaction has been committed, or now if there is none."""
        if self._is_writing:
            self._on_commit += (action,)
        else:
            action()

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Read one unchanging state until the block ends, while others go on writing."""
        if self._is_in_transaction():
            yield
            return
        try:
            self._begin_reading()
            yield
            self._end_reading()
        finally:
            self._roll_back()

    def migrations_after(self, version: int) -> dict[int, Path]:
        """Return the migration files with a number above `version`, in order, by number."""
        numbered = {int(file.name[:4]): file for file in sorted(self._migrations.glob("*.sql"))}
        return {number: file for number, file in numbered.items() if number > version}

    @abstractmethod
    def version(self) -> int:
        """Return the number of the last migration applied, or 0 if the database is blank.

        Raise StorageError if it belongs to another program or to a newer bylgja.
        """

    @abstractmethod
    def confirm(self) -> None:
        """Raise StorageError if the connection is known to be lost, without a round trip."""

    @abstractmethod
    def shrink_log(self) -> None:
        """Give the disk back the room that committed writes take in the log, if that is ours."""

    @abstractmethod
    def has(self, column: str, sources: int = 1) -> str:
        """Return an indexed SQL test that `column` equals a text, however long, in some sources.

        Its parameters are the names of the sources, followed by the text.
        """

    @abstractmethod
    def has_any(self, column: str, source: str, texts: Sequence[str]) -> tuple[str, list[str]]:
        """Return the SQL and parameters of a test like `has`, for one source and several texts."""

    @abstractmethod
    def is_ascii(self, column: str) -> str:
        """Return SQL that tests whether a text is all ASCII."""

    @abstractmethod
    def is_not_among(self, column: str, ids_sql: str) -> str:
        """Return SQL that tests that `column` is not among the `id`s of a query of any size."""

    @abstractmethod
    def _inserting(self, into: str, may_exist: bool) -> str:
        """Return the whole INSERT statement for the clause `INTO … VALUES …`."""

    @abstractmethod
    def _begin_writing(self) -> None:
        """Wait for any other writer to finish, then start a transaction."""

    @abstractmethod
    def _begin_reading(self) -> None:
        """Start a transaction that sees the database as it is now."""

    @abstractmethod
    def _end_reading(self) -> None:
        """Finish a snapshot whose block raised no error."""

    @abstractmethod
    def _is_in_transaction(self) -> bool: ...

    @abstractmethod
    def _is_undone(self) -> bool:
        """Return whether an error has discarded the writes of the open transaction."""

    @abstractmethod
    def _roll_back(self) -> None:
        """End any open transaction. Never raise, since that would hide the original error."""

    def _refuse_if_newer(self, version: int, advice: str) -> None:
        newest = max(self.migrations_after(0))
        if version > newest:
            raise StorageError(
                f"{self.name} was written by a newer bylgja (format {version}; this one reads up "
                f"to {newest}), and was left as it is. {advice}"
            )

    def _refuse_if_undone(self) -> None:
        if self._is_undone():
            raise StorageError(f"A write to {self.name} was undone by an earlier error.")


class Lock:
    """A lock that this process holds. Releasing it a second time does nothing."""

    def __init__(self, unlock: Callable[[], None]) -> None:
        self._unlock: Callable[[], None] | None = unlock

    def release(self) -> None:
        if self._unlock:
            unlock, self._unlock = self._unlock, None
            unlock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


class Locks(Protocol):
    """Named locks that end with their process. Use them only while the store is open."""

    def acquire(self, name: str, holder: str = "") -> Lock | None:
        """Take the lock without waiting, or return None if it is held.

        `holder` is the description that other processes get from `holder()`. It defaults to
        `this_process()`.
        """

    def holder(self, name: str) -> str | None:
        """Return the description of the lock's holder, or None if the lock is free."""

    def is_held(self, name: str) -> bool: ...

    def held(self) -> list[str]:
        """Return the names of the locks that are held."""


def this_process() -> str:
    return f"process {os.getpid()}"


def marks(values: Sequence[object]) -> str:
    """Return `?, ?, ?` with a placeholder for each value, or `NULL`, which nothing is `IN`."""
    return ", ".join("?" * len(values)) or "NULL"
