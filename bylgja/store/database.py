"""What the facets of the store need from a database, whichever it is."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeAlias

Row: TypeAlias = tuple[Any, ...]


class Database(Protocol):
    """One connection, for one thread. Every fault of the driver is raised as StorageError."""

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        """Run one statement with `?` parameters and return all its rows.

        To learn what a write touched, give it a RETURNING clause.
        """

    def executemany(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        """Run one statement for each row of parameters, all or none."""

    def transaction(self) -> AbstractContextManager[None]:
        """Be the only writer until the block ends, and keep all of its writes or none.

        Inside another transaction it joins that one.
        """

    def snapshot(self) -> AbstractContextManager[None]:
        """Read one unchanging state until the block ends, while others go on writing."""


def marks(values: Sequence[object]) -> str:
    """`?, ?, ?`: a parameter for each value. For none, a list that nothing is `IN`."""
    return ", ".join("?" * len(values)) or "NULL"
