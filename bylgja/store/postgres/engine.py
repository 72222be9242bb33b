"""The parts of the store that are PostgreSQL's own."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from bylgja.store.postgres.connection import PostgresDatabase
from bylgja.store.postgres.locks import AdvisoryLocks
from bylgja.store.postgres.opening import open_database
from bylgja.store.postgres.pace import PaceRows
from bylgja.store.postgres.server import Server

if TYPE_CHECKING:
    from bylgja.store.postgres.checking import PostgresChecker
    from bylgja.store.postgres.fulltext import FullText
    from bylgja.store.postgres.views import PostgresViews


class PostgresEngine:
    """Fills `Engine`."""

    def __init__(self, db: PostgresDatabase, pace: PaceRows) -> None:
        self.db = db
        self.locks = AdvisoryLocks(db)
        self._pace = pace

    def words(self) -> "FullText":
        from bylgja.store.postgres.fulltext import FullText

        return FullText(self.db)

    def views(self) -> "PostgresViews":
        from bylgja.store.postgres.views import PostgresViews

        return PostgresViews(self.db)

    def checker(self) -> "PostgresChecker":
        from bylgja.store.postgres.checking import PostgresChecker

        return PostgresChecker(self.db)

    def pace(self) -> PaceRows:
        return self._pace


@contextmanager
def open_engine(server: Server, *, create: bool) -> Iterator[PostgresEngine | None]:
    """None if the database has no tables yet and `create` is false."""
    with open_database(server, create=create) as db, closing(PaceRows(server)) as pace:
        yield PostgresEngine(db, pace) if db else None
