"""Checks the file, and all that follows from the records against them; and makes that anew."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import sqlite_utils

from bylgja.model.errors import StorageError
from bylgja.store.catalog import Catalog, Counts
from bylgja.store.encoding import storable, values_from
from bylgja.store.indexing import Entry, Indexer, terms_of
from bylgja.store.rows import COLUMNS, RecordRow, count_rows
from bylgja.store.sqlite.connection import DamagedError, SqliteDatabase
from bylgja.store.sqlite.fulltext import FullText, columns_of
from bylgja.store.sqlite.opening import empty_database
from bylgja.store.sqlite.views import Views

_PAGE_ROWS = 2000
_DERIVED_TABLES = ("record_counts", "record_terms", "record_words")
_FTS_TOKEN = re.compile(rb"[a-z0-9\x80-\xff]+")
_HASHED_BYTES = 100  # FTS5 cuts very long tokens


@dataclass(frozen=True, slots=True)
class Fault:
    message: str
    is_mendable: bool  # by a rebuild; otherwise it takes a backup


class Checker:
    def __init__(self, db: SqliteDatabase) -> None:
        self._db = db
        self._indexer = Indexer(db, FullText(db))

    def faults(self) -> list[Fault]:
        """What is wrong. It reads one snapshot, and writes nothing."""
        with self._db.snapshot(), self._db.explaining():
            return self._file_faults() or self._schema_faults() or self._content_faults()

    def sizes(self) -> dict[str, int]:
        """The number of rows in each documented table."""
        with self._db.explaining():
            tables = _introspect(self._db)
            return {name: tables.table(name).count for name in ("records", "changes", "runs")}

    def rebuild(self) -> None:
        """Make the indexes, counts and views anew from the records, all or none."""
        with self._db.transaction(), self._db.explaining():
            for table in _DERIVED_TABLES:
                self._db.execute(f"DROP TABLE IF EXISTS {table}")
            for sql in self._missing().values():
                self._db.execute(sql)
            for rows in self._pages():
                counts = count_rows(rows)
                counts.update(self._indexer.replace([], rows))
                Catalog(self._db).add_counts(counts)
            Views(self._db).refresh_all()

    def _file_faults(self) -> list[Fault]:
        verdicts = self._db.execute("PRAGMA integrity_check(5)")
        lines = [line for (text,) in verdicts for line in text.splitlines() if "***" not in line]
        return [Fault(f"The file is damaged: {line}", False) for line in lines if line != "ok"]

    def _schema_faults(self) -> list[Fault]:
        return [
            Fault(f"{name} is missing.", name in _DERIVED_TABLES or " INDEX " in sql)
            for name, sql in self._missing().items()
        ]

    def _missing(self) -> dict[str, str]:
        """The tables and indexes that a new database has and this one lacks, with their SQL."""
        with closing(empty_database(self._db.path)) as empty:
            expected = _schema(empty)
        present = _schema(self._db)
        return {name: sql for name, sql in expected.items() if name not in present}

    def _content_faults(self) -> list[Fault]:
        known = set(self._db.execute("SELECT source, name FROM source_fields"))
        known |= set(self._db.execute("SELECT name, NULL FROM sources"))
        counts: Counts = Counter()
        terms_sum = words_sum = 0
        for rows in self._pages():
            try:
                names = _names_in(rows)
            except StorageError as error:
                return [Fault(str(error), False)]
            if not names <= known:
                return [Fault("The records have fields that the search index lacks.", True)]
            entries = self._indexer.entries(rows)
            terms, field_counts = terms_of(entries)
            counts += count_rows(rows) + field_counts
            terms_sum += sum(map(hash, terms))
            words_sum += sum(map(_words_sum, entries))
        agreements = {
            "The index of words does not agree with the records.": words_sum
            == self._stored_words(),
            "The index of values does not agree with the records.": terms_sum
            == self._stored_terms(),
            "The counts do not agree with the records.": self._has_counts(counts),
        }
        messages = [message for message, agrees in agreements.items() if not agrees]
        messages += [f"The view of {source} is missing." for source in Views(self._db).missing()]
        return [Fault(message, True) for message in messages]

    def _has_counts(self, counts: Counts) -> bool:
        stored = self._db.execute("SELECT * FROM record_counts WHERE records <> 0")
        return set(stored) == {
            (s, kind, storable(name), n) for (s, kind, name), n in counts.items()
        }

    def _stored_terms(self) -> int:
        return sum(map(hash, self._db.connection.execute("SELECT * FROM record_terms")))

    def _stored_words(self) -> int | None:
        try:
            with self._db.explaining():
                self._db.execute(
                    "CREATE VIRTUAL TABLE IF NOT EXISTS temp.word_places "
                    "USING fts5vocab (main, record_words, instance)"
                )
                places = self._db.connection.execute(
                    "SELECT CAST(term AS BLOB), sum(doc * (1 + substr(col, 2))) "
                    "FROM temp.word_places GROUP BY term"
                )
                return sum(hash(token[:_HASHED_BYTES]) * weight for token, weight in places)
        except DamagedError:
            return None  # the file's pages are whole, so the damage is within the index

    def _pages(self) -> Iterator[list[RecordRow]]:
        sql = f"SELECT {COLUMNS} FROM records WHERE id > ? ORDER BY id LIMIT {_PAGE_ROWS}"
        last = 0
        while rows := self._db.execute(sql, (last,)):
            last = rows[-1][0]
            yield list(map(RecordRow._make, rows))


def _introspect(db: SqliteDatabase) -> sqlite_utils.Database:
    return sqlite_utils.Database(db.connection, recursive_triggers=False, execute_plugins=False)


def _schema(db: SqliteDatabase) -> dict[str, str]:
    """The SQL of each table and index, but for those that SQLite makes by itself."""
    schema = {}
    for table in _introspect(db).tables:
        if not table.name.startswith(("sqlite_", "record_words_")):
            schema[table.name] = table.schema
            made = [index.name for index in table.indexes if index.origin == "c"]
            for name in made:
                [(schema[name],)] = db.execute(
                    "SELECT sql FROM sqlite_master WHERE name = ?", (name,)
                )
    return schema


def _names_in(rows: list[RecordRow]) -> set[tuple[str, str | None]]:
    """Each source with None, and with each of its fields."""
    return {
        (row.source, name and storable(name))
        for row in rows
        for name in (None, *values_from(row.data, row.id))
    }


def _words_sum(entry: Entry) -> int:
    """A checksum of which token is in which column of which record."""
    return entry.record_id * sum(
        number
        * sum(hash(t[:_HASHED_BYTES]) for t in set(_FTS_TOKEN.findall(text.encode().lower())))
        for number, text in enumerate(columns_of(entry), start=1)
        if text
    )
