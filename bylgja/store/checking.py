"""Checks the search indexes, counts and views against the records, and rebuilds them."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass

from bylgja.model.errors import StorageError
from bylgja.store.catalog import Catalog, Counts
from bylgja.store.database import Database
from bylgja.store.encoding import storable, values_from
from bylgja.store.rows import RecordRow, count_rows
from bylgja.store.search.indexing import Indexer, WordIndex, all_rows, terms_of
from bylgja.store.views import Views

DERIVED_TABLES = ("record_counts", "record_terms", "record_words")


@dataclass(frozen=True, slots=True)
class DatabaseFault:
    message: str
    is_rebuildable: bool  # otherwise a backup must be restored


class Checker(ABC):
    def __init__(self, db: Database, words: WordIndex, views: Views) -> None:
        self._db = db
        self._words = words
        self._indexer = Indexer(db, words)
        self._views = views

    def faults(self) -> list[DatabaseFault]:
        """Return everything that is wrong. This reads one snapshot and writes nothing."""
        with self._db.snapshot():
            return self._storage_faults() or self._content_faults()

    def sizes(self) -> dict[str, int]:
        """Return the number of rows in each documented table."""
        return {
            table: self._db.execute(f"SELECT count(*) FROM {table}")[0][0]
            for table in ("records", "changes", "runs")
        }

    def rebuild(self) -> None:
        """Rebuild the indexes, counts and views from the records, in one transaction."""
        with self._db.transaction():
            self._empty_derived_tables()
            for sql in self._missing().values():
                self._db.execute(sql)
            for rows in all_rows(self._db):
                counts = count_rows(rows)
                counts.update(self._indexer.replace([], rows))
                Catalog(self._db).add_counts(counts)
            self._views.refresh_all()

    @abstractmethod
    def _missing(self) -> dict[str, str]:
        """Return the SQL of each table and index that the database should have but lacks."""

    @abstractmethod
    def _empty_derived_tables(self) -> None:
        """Empty or drop the DERIVED_TABLES. `rebuild` then creates any that are missing."""

    def _storage_faults(self) -> list[DatabaseFault]:
        return [
            DatabaseFault(f"{name} is missing.", name in DERIVED_TABLES or " INDEX " in sql)
            for name, sql in self._missing().items()
        ]

    def _content_faults(self) -> list[DatabaseFault]:
        known = set(self._db.execute("SELECT source, name FROM source_fields"))
        known |= set(self._db.execute("SELECT name, NULL FROM sources"))
        counts: Counts = Counter()
        terms_sum = words_sum = 0
        for rows in all_rows(self._db):
            try:
                names = _names_in(rows)
            except StorageError as error:
                return [DatabaseFault(str(error), False)]
            if not names <= known:
                return [DatabaseFault("The records have fields that the search index lacks.", True)]
            entries = self._indexer.entries(rows)
            terms, field_counts = terms_of(entries)
            counts += count_rows(rows) + field_counts
            terms_sum += sum(map(hash, terms))
            words_sum += sum(map(self._words.checksum, entries))
        stored_terms_sum = sum(map(hash, self._db.stream("SELECT * FROM record_terms")))
        stored_counts = set(self._db.execute("SELECT * FROM record_counts WHERE records <> 0"))
        messages = []
        if words_sum != self._words.stored_checksum():
            messages.append("The index of words does not agree with the records.")
        if terms_sum != stored_terms_sum:
            messages.append("The index of values does not agree with the records.")
        if stored_counts != {(s, kind, storable(name), n) for (s, kind, name), n in counts.items()}:
            messages.append("The counts do not agree with the records.")
        messages += [f"The view of {source} is missing." for source in self._views.missing()]
        return [DatabaseFault(message, True) for message in messages]


def _names_in(rows: list[RecordRow]) -> set[tuple[str, str | None]]:
    """Return (source, field) for every field of the rows, and (source, None) for every source."""
    return {
        (row.source, name and storable(name))
        for row in rows
        for name in (None, *values_from(row.data, row.id))
    }
