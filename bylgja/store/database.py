"""What the facets of the store need from a database, whichever it is."""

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
BUSY_ADVICE = "Another program has been writing to it for minutes; end it or let it finish."

# Few sizes, so that each statement is prepared once and the prepared ones take little memory.
_ROWS_A_STATEMENT = (64, 8, 1)


class Database(ABC):
    """One connection, for one thread. Every fault of the driver is raised as StorageError."""

    name: str  # as it may be shown
    data_column: str  # the column of `records` that has the fields as they were written, as JSON
    _migrations: Path  # the folder of numbered SQL files
    _is_writing = False

    @property
    @abstractmethod
    def is_writable(self) -> bool: ...

    @abstractmethod
    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        """Run one statement with `?` parameters and return all its rows.

        To learn what a write touched, give it a RETURNING clause.
        """

    @abstractmethod
    def executemany(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        """Run one statement for each row of parameters, all or none."""

    def write(self, sql: str, *values: object) -> list[Row]:
        """Run one statement as the only writer. Its values may be any text."""
        with self.transaction():
            return self.execute(sql, [storable(v) if isinstance(v, str) else v for v in values])

    def insert(
        self,
        table: str,
        columns: Sequence[str],
        rows: Iterable[Sequence[object]],
        *,
        may_exist: bool = False,
    ) -> None:
        """Add rows, all or none. Many go in one statement, which costs a fraction of one each."""
        into, row_marks = f"INTO {table} ({', '.join(columns)}) VALUES ", f"({marks(columns)})"
        rows = iter(rows)
        with self.transaction():
            while left := list(islice(rows, _ROWS_A_STATEMENT[0])):
                for size in _ROWS_A_STATEMENT:
                    while len(left) >= size:
                        sql = self._inserting(into + ", ".join([row_marks] * size), may_exist)
                        self.execute(sql, list(chain.from_iterable(left[:size])))
                        del left[:size]

    @abstractmethod
    def stream(self, sql: str) -> Iterator[Row]:
        """The rows of a query, a few at a time. Read them all, in a snapshot or transaction."""

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Be the only writer until the block ends, and keep all of its writes or none.

        Inside another transaction it joins that one.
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
            self._roll_back()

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
        """Raise StorageError if the connection is known to be lost. It costs no round trip."""

    @abstractmethod
    def has(self, column: str, sources: int = 1) -> str:
        """SQL that finds, by an index, the rows of some sources with a text of any length.

        Its parameters are the sources, then the text.
        """

    @abstractmethod
    def has_any(self, column: str, source: str, texts: Sequence[str]) -> tuple[str, list[str]]:
        """As `has`, for one source and several texts. Returns the parameters too."""

    @abstractmethod
    def is_ascii(self, column: str) -> str:
        """SQL that tests whether a text is all ASCII."""

    @abstractmethod
    def is_not_among(self, column: str, ids_sql: str) -> str:
        """SQL that tests a column against a query, however large, for a column `id`."""

    @abstractmethod
    def _inserting(self, into: str, may_exist: bool) -> str:
        """The whole statement for `INTO … VALUES …`."""

    @abstractmethod
    def _begin_writing(self) -> None:
        """Start a transaction, once it is this connection's turn."""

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
        """Whether an error has cost the open transaction its writes."""

    @abstractmethod
    def _roll_back(self) -> None:
        """End the transaction, if one is open. It never raises: the error before says more."""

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
    """A lock ends with its process. Use it only while the store is open."""

    def acquire(self, name: str, holder: str) -> Lock | None:
        """Take the lock without waiting; None if it is held. `holder` is what others are told."""

    def holder(self, name: str) -> str | None:
        """Who holds the lock; None if it is free."""

    def is_held(self, name: str) -> bool: ...

    def held(self) -> list[str]:
        """The names of the locks that are held."""


def marks(values: Sequence[object]) -> str:
    """`?, ?, ?`: a parameter for each value. For none, a list that nothing is `IN`."""
    return ", ".join("?" * len(values)) or "NULL"
