"""What the facets of the store need from a database, whichever it is."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeAlias

Row: TypeAlias = tuple[Any, ...]


class Database(Protocol):
    """One connection, for one thread. Every fault of the driver is raised as StorageError."""

    @property
    def is_writable(self) -> bool: ...

    @property
    def data_column(self) -> str:
        """The column of `records` that has the fields as they were written, as JSON text."""

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        """Run one statement with `?` parameters and return all its rows.

        To learn what a write touched, give it a RETURNING clause.
        """

    def executemany(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        """Run one statement for each row of parameters, all or none."""

    def stream(self, sql: str) -> Iterator[Row]:
        """The rows of a query, a few at a time. Read them all, in a snapshot or transaction."""

    def transaction(self) -> AbstractContextManager[None]:
        """Be the only writer until the block ends, and keep all of its writes or none.

        Inside another transaction it joins that one.
        """

    def snapshot(self) -> AbstractContextManager[None]:
        """Read one unchanging state until the block ends, while others go on writing."""

    def confirm(self) -> None:
        """Raise StorageError if the connection is known to be lost. It costs no round trip."""

    def has(self, column: str, sources: int = 1) -> str:
        """SQL that finds, by an index, the rows of some sources with a text of any length.

        Its parameters are the sources, then the text.
        """

    def is_not_among(self, column: str, ids_sql: str) -> str:
        """SQL that tests a column against a query, however large, for a column `id`."""


def marks(values: Sequence[object]) -> str:
    """`?, ?, ?`: a parameter for each value. For none, a list that nothing is `IN`."""
    return ", ".join("?" * len(values)) or "NULL"
