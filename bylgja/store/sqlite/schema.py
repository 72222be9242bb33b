"""The tables and views of a SQLite file: migrating them, and checking that they are all there."""

import re
import sqlite3
import string
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from bylgja.store.checking import DERIVED_TABLES, Checker, DatabaseFault
from bylgja.store.search.indexing import refill_terms
from bylgja.store.sqlite.backups import Backups
from bylgja.store.sqlite.connection import APPLICATION_ID, TEMPORARY, SqliteDatabase
from bylgja.store.sqlite.fulltext import Fts5Index
from bylgja.store.sqlite.losses import note_creation
from bylgja.store.views import Views, literal

_NEEDS_ESCAPE = re.compile(r'["\\\x00-\x1f]')
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def migrate(db: SqliteDatabase, backups: Backups | None) -> None:
    """Apply the pending migrations in one transaction. `backups` is None for a temporary copy.

    The version is kept in the file's header, where every release looks for it. That is why this
    does not use `sqlite_utils.Migrations`, which keeps a table of its own.
    """
    with db.transaction():
        version = db.version()  # read again, since another process may have migrated first
        pending = db.migrations_after(version)
        if not pending:
            return
        views = SqliteViews(db)
        if version:
            if backups:
                backups.make_before_upgrade(max(pending))
            views.drop_all()  # a new table may need a name that a source's view has
        for file in pending.values():
            for statement in _statements(file.read_text(encoding="utf-8")):
                db.execute(statement)
        if backups and not version:
            note_creation(db, backups)
        refill_terms(db)
        views.refresh_all()
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {max(pending)}")


def _statements(script: str) -> Iterator[str]:
    """Split a script, because the driver's `executescript` would commit the open transaction.

    sqlite-utils can do this too, but tests for the end of a statement after every character.
    """
    statement = ""
    for piece in script.split(";"):
        statement += f"{piece};"
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
    yield statement


@contextmanager
def migrated_copy(db: SqliteDatabase) -> Iterator[SqliteDatabase]:
    """Yield an up-to-date, read-only copy of an older file, for a user who may not migrate it."""
    with closing(SqliteDatabase(db.path, TEMPORARY)) as copy:
        db.copy_to(copy)
        migrate(copy, None)
        copy.forbid_writes()
        yield copy


def empty_database(path: Path) -> SqliteDatabase:
    """Return a temporary database with the current tables. `path` only names it in messages."""
    db = SqliteDatabase(path, TEMPORARY)
    with db.explaining():
        for file in db.migrations_after(0).values():
            db.connection.executescript(file.read_text(encoding="utf-8"))
    return db


class SqliteViews(Views):
    """The sources' views. Each value in a column keeps its own type."""

    _MOST_FIELDS = 1900  # SQLite allows 2,000 columns
    _RESERVED_STARTS = ("sqlite_", "pragma_", "json_")
    _db: SqliteDatabase

    def drop_all(self) -> None:
        with self._db.tools() as tools:
            for name in filter(None, map(self._own_view, self._sources())):
                tools.view(name).drop()
        self._db.execute("UPDATE sources SET view_name = NULL")

    def _stored_sql(self, name: str) -> str | None:
        # Every run asks this, so it is answered without loading sqlite-utils.
        rows = self._db.execute(
            "SELECT sql FROM sqlite_master WHERE type = 'view' AND name = ?", (name,)
        )
        return rows[0][0] if rows else None

    def _replace(self, name: str, select: str) -> None:
        with self._db.tools() as tools:
            tools.create_view(name, select, replace=True)

    def _names_in_use(self) -> Iterable[str]:
        return (name for (name,) in self._db.execute("SELECT name FROM sqlite_master"))

    def _value_of(self, field: str) -> str:
        if field and not _NEEDS_ESCAPE.search(field):
            path = f'$."{field}"'
            return f"json_extract(data, {literal(path)})"
        # A JSON path has no way to spell such a name.
        return f"(SELECT f.value FROM json_each(records.data) AS f WHERE f.key = {literal(field)})"

    def _folded(self, name: str) -> str:
        """SQLite's names ignore the case of ASCII letters only."""
        return name.translate(_ASCII_LOWER)


class _Schema(NamedTuple):
    statements: dict[str, str]  # the SQL that creates each table and index, by its name
    columns: dict[str, list[str]]  # by table


class SqliteChecker(Checker):
    """Also checks the file's pages, and the columns of each table."""

    _db: SqliteDatabase

    def __init__(self, db: SqliteDatabase) -> None:
        super().__init__(db, Fts5Index(db), SqliteViews(db))

    def rebuild(self) -> None:
        with self._db.tools() as tools, self._db.transaction():
            super().rebuild()
            tools.table("record_words").optimize()  # merges the index into one segment

    def _storage_faults(self) -> list[DatabaseFault]:
        verdicts = self._db.execute("PRAGMA integrity_check(5)")
        lines = [line for (text,) in verdicts for line in text.splitlines() if "***" not in line]
        faults = [
            DatabaseFault(f"The file is damaged: {line}", False) for line in lines if line != "ok"
        ]
        if faults:
            self._db.integrity.discard()
        return faults or super()._storage_faults() or self._missing_columns()

    def _missing(self) -> dict[str, str]:
        present = _schema_of(self._db).statements
        expected = self._expected().statements
        return {name: sql for name, sql in expected.items() if name not in present}

    def _missing_columns(self) -> list[DatabaseFault]:
        present = _schema_of(self._db).columns
        return [
            DatabaseFault(f"{table} lacks its column {column}.", table in DERIVED_TABLES)
            for table, columns in self._expected().columns.items()
            for column in columns
            if column not in present[table]
        ]

    def _expected(self) -> _Schema:
        with closing(empty_database(self._db.path)) as empty:
            return _schema_of(empty)

    def _empty_derived_tables(self) -> None:
        with self._db.tools() as tools:
            for table in set(DERIVED_TABLES) & set(tools.table_names()):
                tools.table(table).drop()


def _schema_of(db: SqliteDatabase) -> _Schema:
    """Describe the tables and indexes, apart from those that SQLite and FTS5 create themselves."""
    sql_of: dict[str, str] = dict(db.execute("SELECT name, sql FROM sqlite_master"))
    schema = _Schema({}, {})
    with db.tools() as tools:
        for table in tools.tables:
            if not table.name.startswith(("sqlite_", "record_words_")):
                indexes = [index.name for index in table.indexes if index.origin == "c"]
                schema.statements.update({name: sql_of[name] for name in (table.name, *indexes)})
                schema.columns[table.name] = list(table.columns_dict)
    return schema
