"""Copies a SQLite database into an empty PostgreSQL database, in one transaction."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bylgja.model.errors import NotFoundError, StorageError, UsageError
from bylgja.store.changes import Changes
from bylgja.store.checking import DERIVED_TABLES
from bylgja.store.database import Database, Row
from bylgja.store.postgres.connection import PostgresDatabase, PostgresServer
from bylgja.store.postgres.engine import PostgresEngine, open_engine
from bylgja.store.postgres.schema import expected_objects
from bylgja.store.sqlite.engine import SqliteEngine, open_file

_SERVER_ONLY_TABLES = ("bylgja_format", "lock_holders", "host_paces")


def copy_database(
    path: Path, server: PostgresServer, on_step: Callable[[str], None]
) -> dict[str, int]:
    """Copy every row with its id, and verify it before committing. Return the rows per table."""
    with open_file(path, create=False) as file:
        if file is None:
            raise NotFoundError(f"There is no database at {path} yet, so nothing to copy.")
        source = SqliteEngine(file)
        # Hold the write lock, so that nothing is stored that the copy would miss.
        with file.transaction():
            if held := source.locks.held():
                raise StorageError(f"{held[0]} is running. Copy when it has ended.")
            with open_engine(server, create=True) as target:
                assert target is not None
                rows = _copy_tables(file, target, on_step)
                _copy_paces(source, target)
                return rows


def _copy_tables(
    source: Database, target: PostgresEngine, on_step: Callable[[str], None]
) -> dict[str, int]:
    db, rows = target.db, {}
    tables = [name for name, sql in expected_objects(db).items() if sql.startswith("CREATE TABLE")]
    tables = [name for name in tables if name not in _SERVER_ONLY_TABLES]
    with db.transaction():
        db.execute("SET LOCAL idle_in_transaction_session_timeout = 0")  # the file may be slow
        for table in tables:
            if db.execute(f"SELECT 1 FROM {table} LIMIT 1"):
                raise UsageError(
                    f"{db.name} is not empty: its table {table} has rows. Nothing was "
                    "copied. Name a new database."
                )
        for table in (name for name in tables if name not in DERIVED_TABLES):
            on_step(f"Copying {table}")
            rows[table] = _copy_table(source, db, table)
        if last_id := Changes(db).last_used_id():  # A cursor may be at an event that was deleted.
            db.execute("SELECT setval(pg_get_serial_sequence('changes', 'id'), ?)", (last_id,))
        on_step("Indexing the records")
        db.execute("UPDATE sources SET view_name = NULL")  # the server has other rules for names
        target.checker().rebuild()
        db.execute(f"ANALYZE {', '.join(tables)}")
    return rows


def _copy_table(source: Database, target: PostgresDatabase, table: str) -> int:
    columns = target.execute(
        "SELECT attname, attidentity <> '' FROM pg_attribute WHERE attrelid = to_regclass(?) "
        "AND attnum > 0 AND attgenerated = '' AND NOT attisdropped ORDER BY attnum",
        (table,),
    )
    names = [name for name, _ in columns]
    at_source = [source.data_column if name == target.data_column else name for name in names]
    original, copy = _Checksum(), _Checksum()
    rows = source.stream(f"SELECT {', '.join(at_source)} FROM {table}")
    target.insert(table, names, map(original.add, rows))
    for row in target.stream(f"SELECT {', '.join(names)} FROM {table}"):
        copy.add(row)
    if copy != original:
        raise StorageError(
            f"The table {table} did not read back from {target.name} as it was written, "
            "so nothing was copied. Look for a value of the wrong type in it, from an edit by hand."
        )
    for name in (name for name, is_generated in columns if is_generated):
        target.execute(
            f"SELECT setval(pg_get_serial_sequence('{table}', '{name}'), max({name})) FROM {table}"
        )
    return original.rows


def _copy_paces(source: SqliteEngine, target: PostgresEngine) -> None:
    """Copy each host's pace, so that a host that asked for a pause still gets it."""
    for host in source.pace().hosts():
        figures = source.pace().update(host, dict)
        target.pace().update(host, partial(_instead, figures))


def _instead(figures: Mapping[str, float], _: Mapping[str, float]) -> Mapping[str, float]:
    return figures


@dataclass
class _Checksum:
    """A checksum of rows that does not depend on their order."""

    rows: int = 0
    total: int = 0

    def add(self, row: Row) -> Row:
        self.rows += 1
        self.total += hash(row)
        return row
