"""The parts of the store that are SQLite's own."""

from typing import TYPE_CHECKING

from bylgja.store.sqlite.connection import SqliteDatabase
from bylgja.store.sqlite.locks import Locks

if TYPE_CHECKING:
    from bylgja.store.sqlite.checking import SqliteChecker
    from bylgja.store.sqlite.fulltext import FullText
    from bylgja.store.sqlite.pace import PaceFiles
    from bylgja.store.sqlite.views import SqliteViews


class SqliteEngine:
    """Fills `Engine`."""

    def __init__(self, db: SqliteDatabase) -> None:
        self.db = db
        self.locks = Locks(db.path.parent / "locks")

    def words(self) -> "FullText":
        from bylgja.store.sqlite.fulltext import FullText

        return FullText(self.db)

    def views(self) -> "SqliteViews":
        from bylgja.store.sqlite.views import SqliteViews

        return SqliteViews(self.db)

    def checker(self) -> "SqliteChecker":
        from bylgja.store.sqlite.checking import SqliteChecker

        return SqliteChecker(self.db)

    def pace(self) -> "PaceFiles":
        from bylgja.store.sqlite.pace import PaceFiles

        return PaceFiles(self.db.path.parent / "pace")
