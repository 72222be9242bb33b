"""Opens a PostgreSQL database, creating or migrating its tables, and provides its Engine."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from bylgja.store.postgres.connection import PostgresDatabase, PostgresServer
from bylgja.store.postgres.coordination import AdvisoryLocks, PaceRows

if TYPE_CHECKING:
    from bylgja.store.postgres.fulltext import TsvectorIndex
    from bylgja.store.postgres.schema import PostgresChecker, PostgresViews


class PostgresEngine:
    """Implements `Engine`."""

    def __init__(self, db: PostgresDatabase, pace: PaceRows) -> None:
        self.db = db
        self.locks = AdvisoryLocks(db)
        self._pace = pace

    def words(self) -> "TsvectorIndex":
        from bylgja.store.postgres.fulltext import TsvectorIndex

        return TsvectorIndex(self.db)

    def views(self) -> "PostgresViews":
        from bylgja.store.postgres.schema import PostgresViews

        return PostgresViews(self.db)

    def checker(self) -> "PostgresChecker":
        from bylgja.store.postgres.schema import PostgresChecker

        return PostgresChecker(self.db)

    def pace(self) -> PaceRows:
        return self._pace


@contextmanager
def open_engine(server: PostgresServer, *, create: bool) -> Iterator[PostgresEngine | None]:
    """Yield the engine, or None if the database has no tables yet and `create` is false."""
    with closing(PostgresDatabase(server)) as db, closing(PaceRows(server)) as pace:
        version = db.version()
        if not (version or create):
            yield None
            return
        # A role that may only read uses the older tables as they are.
        if db.migrations_after(version) and (create or db.is_writable):
            from bylgja.store.postgres.schema import migrate

            migrate(db)
        yield PostgresEngine(db, pace)
