"""What checking takes in SQLite: the file's own pages, and the index in FTS5."""

import re
from contextlib import closing

import sqlite_utils

from bylgja.store.checking import DERIVED_TABLES, Checker, Fault
from bylgja.store.indexing import Entry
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
        return faults or super()._storage_faults()

    def _missing(self) -> dict[str, str]:
        with self._db.explaining(), closing(empty_database(self._db.path)) as empty:
            expected, present = _schema(empty), _schema(self._db)
        return {name: sql for name, sql in expected.items() if name not in present}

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


def _schema(db: SqliteDatabase) -> dict[str, str]:
    """The SQL of each table and index, but for those that SQLite makes by itself."""
    schema = {}
    tools = sqlite_utils.Database(db.connection, recursive_triggers=False, execute_plugins=False)
    for table in tools.tables:
        if not table.name.startswith(("sqlite_", "record_words_")):
            schema[table.name] = table.schema
            made = [index.name for index in table.indexes if index.origin == "c"]
            for name in made:
                [(schema[name],)] = db.execute(
                    "SELECT sql FROM sqlite_master WHERE name = ?", (name,)
                )
    return schema
