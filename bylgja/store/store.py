"""The entry point to everything that is stored. Each part is imported when it is first used."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from bylgja.config.workspace import Workspace
from bylgja.model.errors import MissingExtraError, UsageError
from bylgja.store.addresses import names_a_server, shown_url
from bylgja.store.database import Database, Locks
from bylgja.store.sqlite.connection import SIDE_FILES, unwritable
from bylgja.store.sqlite.engine import SqliteEngine, open_file
from bylgja.system.disk import disk_fault
from bylgja.system.files import open_shared, replacing

if TYPE_CHECKING:
    from bylgja.model.fetching import PaceStore
    from bylgja.model.query import Flat
    from bylgja.model.records import Change
    from bylgja.store.alerts import Alerts
    from bylgja.store.catalog import Catalog
    from bylgja.store.changes import Changes
    from bylgja.store.checking import Checker
    from bylgja.store.checkpoints import Checkpoints
    from bylgja.store.deliveries import Deliveries
    from bylgja.store.edits import SourceEdits
    from bylgja.store.library import Library
    from bylgja.store.moving import SourceRows
    from bylgja.store.postgres.connection import PostgresServer
    from bylgja.store.records import Records
    from bylgja.store.runs import Runs
    from bylgja.store.schedules import Claims, Queue
    from bylgja.store.search.finder import Search
    from bylgja.store.search.indexing import WordIndex
    from bylgja.store.views import Views


class Engine(Protocol):
    """The parts of the store that differ between SQLite and PostgreSQL.

    Each method imports its own part, so that a command loads only what it uses.
    """

    @property
    def db(self) -> Database: ...

    @property
    def locks(self) -> Locks: ...

    def words(self) -> "WordIndex": ...

    def views(self) -> "Views": ...

    def checker(self) -> "Checker": ...

    def pace(self) -> "PaceStore": ...


class Store:
    """An open database. Use it only in the thread that opened it; only `pace` may be shared."""

    def __init__(self, engine: Engine, *, exists: bool) -> None:
        self._engine = engine
        self._db = engine.db
        self.exists = exists
        self.locks = engine.locks

    @property
    def is_writable(self) -> bool:
        return self.exists and self._db.is_writable

    def confirm(self) -> None:
        """Raise StorageError if the connection, and with it every lock, is lost. This is cheap."""
        self._db.confirm()

    def transaction(self) -> AbstractContextManager[None]:
        """Commit all the writes of the block, or none of them. Transactions may be nested."""
        return self._db.transaction()

    def on_commit(self, action: Callable[[], None]) -> None:
        """Call `action` once the open transaction has been committed, or now if there is none."""
        self._db.on_commit(action)

    def snapshot(self) -> AbstractContextManager[None]:
        """Read one unchanging state until the block ends. Do not write inside it."""
        return self._db.snapshot()

    def with_records(self, changes: Iterable["Change"]) -> Iterator[tuple["Change", "Flat"]]:
        """Yield each event with the record as it left it. See `replay.with_records`."""
        from bylgja.store.replay import with_records

        return with_records(self._db, changes)

    @cached_property
    def records(self) -> "Records":
        from bylgja.store.records import Records

        return Records(self._db, self._engine.words(), self._engine.views().refresh)

    @cached_property
    def search(self) -> "Search":
        from bylgja.store.search.finder import Search

        return Search(self._db, self._engine.words())

    @cached_property
    def checker(self) -> "Checker":
        return self._engine.checker()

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
    def pace(self) -> "PaceStore":
        return self._engine.pace()

    @cached_property
    def claims(self) -> "Claims":
        from bylgja.store.schedules import Claims

        return Claims(self._db)

    @cached_property
    def queue(self) -> "Queue":
        from bylgja.store.schedules import Queue

        return Queue(self._db)

    @cached_property
    def alerts(self) -> "Alerts":
        from bylgja.store.alerts import Alerts

        return Alerts(self._db)

    @cached_property
    def deliveries(self) -> "Deliveries":
        from bylgja.store.deliveries import Deliveries

        return Deliveries(self._db)

    @cached_property
    def library(self) -> "Library":
        from bylgja.store.library import Library

        return Library(self._db)

    @cached_property
    def edits(self) -> "SourceEdits":
        from bylgja.store.edits import SourceEdits

        return SourceEdits(self._db)

    @cached_property
    def rows(self) -> "SourceRows":
        from bylgja.store.moving import SourceRows

        return SourceRows(self._db, self._engine.words(), self._engine.views())

    @cached_property
    def checkpoints(self) -> "Checkpoints":
        from bylgja.store.checkpoints import Checkpoints

        return Checkpoints(self._db)


@contextmanager
def open_store(workspace: Workspace, *, create: bool = True) -> Iterator[Store]:
    """Open the workspace's store. Without `create`, a missing database reads as an empty one."""
    with _open_engine(workspace, create) as engine:
        if engine:
            yield Store(engine, exists=True)
            return
    from bylgja.store.sqlite.schema import empty_database

    path = database_file(workspace) or workspace.data_dir / "empty"
    with closing(empty_database(path)) as empty:
        yield Store(SqliteEngine(empty), exists=False)


def export_source(store: Store, source: str, file: Path) -> None:
    """Write a SQLite database that holds one source of `store`. It appears only when whole."""
    from shutil import copyfileobj
    from tempfile import TemporaryDirectory

    with TemporaryDirectory(prefix=".", dir=file.parent) as folder:
        with open_file(Path(folder) / file.name, create=True) as db:
            assert db
            store.rows.copy_into(source, db)
            db.write("UPDATE sources SET view_name = NULL")
            SqliteEngine(db).checker().rebuild()
        with replacing(file, mode=0o600) as copy, (Path(folder) / file.name).open("rb") as made:
            copyfileobj(made, copy)


def database_file(workspace: Workspace) -> Path | None:
    """Return the path of the SQLite file, or None if the database is on a server.

    Symbolic links are resolved, so that every path to a file leads to the same locks.
    """
    if "://" in workspace.database:
        return None
    if names_a_server(workspace.setting("BYLGJA_DB")):
        raise UsageError(
            "BYLGJA_DB is neither a URL nor the path of a SQLite file. For PostgreSQL, write "
            "postgresql://USER@HOST/DATABASE"
        )
    return Path(workspace.database).resolve()


def check_disk(workspace: Workspace) -> None:
    """Raise StorageError if the SQLite file's disk is full or read-only. This opens nothing."""
    if (path := database_file(workspace)) and disk_fault(path.parent):
        raise unwritable(path)


def check_output(workspace: Workspace, file: Path) -> None:
    """Raise UsageError if an output file belongs to the database, or is really a server's URL."""
    if names_a_server(file):
        raise UsageError(
            "-o takes a file, not a URL. For MongoDB use export --to, and for PostgreSQL db copy."
        )
    database = database_file(workspace)
    if database and str(file.resolve()) in (f"{database}{end}" for end in ("", *SIDE_FILES)):
        raise UsageError(f"{file} is a file of the database itself; name another")


def database_name(workspace: Workspace) -> str:
    """Return the database's path, or its URL without the password."""
    return str(database_file(workspace) or shown_url(workspace.database))


def server_at(workspace: Workspace, url: str) -> "PostgresServer":
    """Parse a PostgreSQL URL, without connecting to it."""
    scheme, is_url, _ = url.partition("://")
    if not is_url or scheme not in ("postgresql", "postgres"):
        given = f"A {scheme}:// URL" if is_url else "That"
        raise UsageError(
            f"{given} names no PostgreSQL database. Write postgresql://USER@HOST/DATABASE; "
            "BYLGJA_DB may also be the path of a SQLite file."
        )
    try:
        from bylgja.store.postgres.connection import PostgresServer
    except ImportError:
        raise MissingExtraError("postgres", "A PostgreSQL database") from None
    return PostgresServer.at(url, workspace.setting("PGPASSWORD"))


def server_marker(workspace: Workspace) -> Path:
    """Return the empty file which shows that this workspace has written to its server's tables."""
    from hashlib import blake2b

    options = server_at(workspace, workspace.database).options
    place = [options.get(key) for key in ("service", "host", "port", "dbname", "user", "options")]
    digest = blake2b(ascii(place).encode(), digest_size=8).hexdigest()
    return workspace.data_dir / f"postgresql-{digest}-made"


@contextmanager
def _open_engine(workspace: Workspace, create: bool) -> Iterator[Engine | None]:
    if path := database_file(workspace):
        with open_file(path, create=create, backup_dir=workspace.backup_dir) as file:
            yield SqliteEngine(file) if file else None
        return
    server = server_at(workspace, workspace.database)
    from bylgja.store.postgres.engine import open_engine

    marker = server_marker(workspace)
    with open_engine(server, create=create, has_existed=os.access(marker, os.F_OK)) as engine:
        if create:
            with suppress(OSError):
                os.close(open_shared(marker, os.O_RDONLY))
        yield engine
