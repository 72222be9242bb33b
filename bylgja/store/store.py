"""The one way to what is stored. Each facet is imported when it is first used."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from bylgja.config.workspace import Workspace
from bylgja.model.errors import UsageError
from bylgja.store.sqlite.connection import SqliteDatabase
from bylgja.store.sqlite.locks import Locks
from bylgja.store.sqlite.opening import empty_database, open_file

if TYPE_CHECKING:
    from bylgja.model.fetching import PaceBook
    from bylgja.store.alerts import Alerts
    from bylgja.store.catalog import Catalog
    from bylgja.store.changes import Changes
    from bylgja.store.claims import Claims
    from bylgja.store.leftovers import Leftovers
    from bylgja.store.library import Library
    from bylgja.store.records import Records
    from bylgja.store.runs import Runs
    from bylgja.store.search import Search
    from bylgja.store.sqlite.checking import Checker


class Store:
    """For the thread and process that opened it. Only `pace` and `locks` may be shared."""

    def __init__(self, db: SqliteDatabase, *, exists: bool) -> None:
        self._db = db
        self.exists = exists
        self.is_writable = exists and db.is_writable
        self.locks = Locks(db.path.parent / "locks")

    def transaction(self) -> AbstractContextManager[None]:
        """Keep all the writes of the block or none. It may be nested."""
        return self._db.transaction()

    def snapshot(self) -> AbstractContextManager[None]:
        """Read one unchanging state for the length of the block, and write nothing in it."""
        return self._db.snapshot()

    @cached_property
    def records(self) -> "Records":
        from bylgja.store.records import Records
        from bylgja.store.sqlite.fulltext import FullText
        from bylgja.store.sqlite.views import Views

        return Records(self._db, FullText(self._db), Views(self._db).refresh)

    @cached_property
    def search(self) -> "Search":
        from bylgja.store.search import Search
        from bylgja.store.sqlite.fulltext import FullText

        return Search(self._db, FullText(self._db))

    @cached_property
    def checker(self) -> "Checker":
        from bylgja.store.sqlite.checking import Checker

        return Checker(self._db)

    @cached_property
    def catalog(self) -> "Catalog":
        from bylgja.store.catalog import Catalog

        return Catalog(self._db)

    @cached_property
    def changes(self) -> "Changes":
        from bylgja.store.changes import Changes

        return Changes(self._db)

    @cached_property
    def runs(self) -> "Runs":
        from bylgja.store.runs import Runs

        return Runs(self._db)

    @cached_property
    def pace(self) -> "PaceBook":
        from bylgja.store.sqlite.pace import PaceFiles

        return PaceFiles(self._db.path.parent / "pace")

    @cached_property
    def claims(self) -> "Claims":
        from bylgja.store.claims import Claims

        return Claims(self._db)

    @cached_property
    def alerts(self) -> "Alerts":
        from bylgja.store.alerts import Alerts

        return Alerts(self._db)

    @cached_property
    def library(self) -> "Library":
        from bylgja.store.library import Library

        return Library(self._db)

    @cached_property
    def leftovers(self) -> "Leftovers":
        from bylgja.store.leftovers import Leftovers

        return Leftovers(self._db)


@contextmanager
def open_store(workspace: Workspace, *, create: bool = True) -> Iterator[Store]:
    """The workspace's store. Without `create`, a missing database reads as an empty one."""
    path = database_file(workspace)
    with open_file(path, create=create) as db:
        if db:
            yield Store(db, exists=True)
        else:
            with closing(empty_database(path)) as empty:
                yield Store(empty, exists=False)


def database_file(workspace: Workspace) -> Path:
    """With links followed, so that every way to one database leads to the same locks."""
    scheme, is_url, _ = workspace.database.partition("://")
    if is_url:
        raise UsageError(f"BYLGJA_DB is a {scheme}:// URL; set it to the path of a SQLite file")
    return Path(workspace.database).resolve()
