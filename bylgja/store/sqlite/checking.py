"""What checking takes in SQLite: the file's own pages, its tables, and the index in FTS5.

sqlite-utils reads the tables' shapes. It is slow to import, so only `db check` loads this file.
"""

import re
from contextlib import closing

import sqlite_utils

from bylgja.store.checking import DERIVED_TABLES, Checker, Fault
from bylgja.store.search.indexing import Entry
from bylgja.store.sqlite.connection import DamagedError, SqliteDatabase
from bylgja.store.sqlite.fulltext import FullText, columns_of
from bylgja.store.sqlite.opening import empty_database
from bylgja.store.sqlite.views import SqliteViews

_FTS_TOKEN = re.compile(rb"[a-z0-9\x80-\xff]+")
_HASHED_BYTES = 100  # FTS5 cuts very long tokens


class SqliteChecker(Checker):
    _db: SqliteDatabase

    def __init__(self, db: SqliteDatabase) -> None:
        super().__init__(db, FullText(db), SqliteViews(db))

    def _storage_faults(self) -> list[Fault]:
        verdicts = self._db.execute("PRAGMA integrity_check(5)")
        lines = [line for (text,) in verdicts for line in text.splitlines() if "***" not in line]
        faults = [Fault(f"The file is damaged: {line}", False) for line in lines if line != "ok"]
        if faults:
            self._db.seal.break_()
        return faults or super()._storage_faults() or self._altered_tables()

    def _missing(self) -> dict[str, str]:
        with self._db.explaining(), closing(empty_database(self._db.path)) as empty:
            expected, present = _schema(empty), _schema(self._db)
        return {name: sql for name, sql in expected.items() if name not in present}

    def _altered_tables(self) -> list[Fault]:
        with self._db.explaining(), closing(empty_database(self._db.path)) as empty:
            present = {table.name: table.columns_dict for table in _tables(self._db)}
            return [
                Fault(f"{table.name} lacks its column {column}.", table.name in DERIVED_TABLES)
                for table in _tables(empty)
                for column in table.columns_dict
                if column not in present[table.name]
            ]

    def _empty_derived_tables(self) -> None:
        for table in DERIVED_TABLES:
            self._db.execute(f"DROP TABLE IF EXISTS {table}")

    def _words_sum(self, entry: Entry) -> int:
        """Of which token is in which column of which record."""
        return entry.record_id * sum(
            number
            * sum(hash(t[:_HASHED_BYTES]) for t in set(_FTS_TOKEN.findall(text.encode().lower())))
            for number, text in enumerate(columns_of(entry), start=1)
            if text
        )

    def _stored_words_sum(self) -> int | None:
        try:
            self._db.execute(
                "CREATE VIRTUAL TABLE IF NOT EXISTS temp.word_places "
                "USING fts5vocab (main, record_words, instance)"
            )
            places = self._db.stream(
                "SELECT CAST(term AS BLOB), sum(doc * (1 + substr(col, 2))) "
                "FROM temp.word_places GROUP BY term"
            )
            return sum(hash(token[:_HASHED_BYTES]) * weight for token, weight in places)
        except DamagedError:
            return None  # the file's pages are whole, so the damage is within the index


def _tables(db: SqliteDatabase) -> list[sqlite_utils.db.Table]:
    """Those that SQLite does not make by itself."""
    tools = sqlite_utils.Database(db.connection, recursive_triggers=False, execute_plugins=False)
    return [each for each in tools.tables if not each.name.startswith(("sqlite_", "record_words_"))]


def _schema(db: SqliteDatabase) -> dict[str, str]:
    """The SQL of each of those tables, and of its indexes."""
    sql_of: dict[str, str] = dict(db.execute("SELECT name, sql FROM sqlite_master"))
    return {
        name: sql_of[name]
        for table in _tables(db)
        for name in (table.name, *(index.name for index in table.indexes if index.origin == "c"))
    }
