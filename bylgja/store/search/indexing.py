"""Keeps the word index and the term index up to date with the records."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

from bylgja.model.errors import StorageError
from bylgja.model.records import Values
from bylgja.model.terms import BLANK, Word, indexed_term, indexed_terms
from bylgja.store.catalog import Catalog, Counts, StoredField
from bylgja.store.database import Database
from bylgja.store.encoding import values_from
from bylgja.store.rows import RecordRow, columns, pages_by_id

_PAGE_ROWS = 2000


class IndexedRecord(NamedTuple):
    """A record's values, with the ids that the indexes use for its source and fields."""

    record_id: int
    source: str
    source_id: int
    values: Values
    fields: Mapping[str, StoredField]


class Wanted(NamedTuple):
    """Words to find: anywhere in a record, or within one value of a field in these slots."""

    words: Sequence[Word]
    slots: Sequence[int] | None = None


class WordIndex(Protocol):
    """The full-text index, which each database implements in its own way."""

    def add(self, entries: Iterable[IndexedRecord]) -> None: ...

    def remove(self, entries: Iterable[IndexedRecord]) -> None:
        """Remove records, which must be given exactly as they were added."""

    def select(
        self, wanted: Sequence[Wanted], source_ids: Sequence[int] | None
    ) -> tuple[str, list[object]]:
        """Return a query for the `id` of every record with all the words, and of few others."""

    def checksum(self, entry: IndexedRecord) -> int:
        """Return a checksum of what the index should hold for one record."""

    def stored_checksum(self) -> int | None:
        """Return the sum of those checksums, read from the index, or None if it is unreadable."""


class Indexer:
    def __init__(self, db: Database, words: WordIndex) -> None:
        self._db = db
        self._words = words
        self._catalog = Catalog(db)

    def replace(self, old: Iterable[RecordRow], new: Iterable[RecordRow]) -> Counts:
        """Index `new` in place of `old`, and return the resulting changes to the counts."""
        old_entries, new_entries = self.entries(old), self.entries(new)
        old_terms, old_counts = terms_of(old_entries)
        new_terms, counts = terms_of(new_entries)
        counts.subtract(old_counts)
        self._db.executemany(
            "DELETE FROM record_terms WHERE field_id = ? AND term = ? AND record_id = ?",
            old_terms - new_terms,
        )
        added = sorted(new_terms - old_terms)
        self._db.insert("record_terms", ("field_id", "term", "record_id"), added, may_exist=True)
        self._words.remove(old_entries)
        self._words.add(new_entries)
        return counts

    def entries(self, rows: Iterable[RecordRow]) -> list[IndexedRecord]:
        """Return the rows as the indexes see them, in id order.

        Values are parsed from the stored JSON, so that they are identical when added and when
        removed.
        """
        return _indexed(self._catalog, [(row, values_from(row.data, row.id)) for row in rows])


def refill_terms(db: Database) -> None:
    """Index the records' values again if a migration has emptied `record_terms`.

    A damaged record is skipped, so that the database still opens and `db check` can name it.
    """
    if db.execute("SELECT 1 FROM record_terms LIMIT 1"):
        return
    catalog = Catalog(db)
    counts: Counts = Counter()
    for rows in all_rows(db):
        entries = []
        for row in rows:
            with suppress(StorageError):
                entries.append((row, values_from(row.data, row.id)))
        terms, page_counts = terms_of(_indexed(catalog, entries))
        db.insert("record_terms", ("field_id", "term", "record_id"), sorted(terms))
        counts.update({key: n for key, n in page_counts.items() if key[1] == "several"})
    db.execute("DELETE FROM record_counts WHERE kind = 'several'")
    catalog.add_counts(counts)


def all_rows(db: Database) -> Iterator[list[RecordRow]]:
    """Yield every record, a page at a time and in id order."""
    sql = f"SELECT {', '.join(columns(db))} FROM records WHERE id > ?"
    for rows in pages_by_id(db, sql, size=_PAGE_ROWS):
        yield list(map(RecordRow._make, rows))


def _indexed(catalog: Catalog, records: Iterable[tuple[RecordRow, Values]]) -> list[IndexedRecord]:
    by_source: dict[str, list[tuple[RecordRow, Values]]] = {}
    for record in records:
        by_source.setdefault(record[0].source, []).append(record)
    entries = []
    for source, its_records in by_source.items():
        source_id = catalog.register_source(source, its_records[0][0].vertical)
        names = dict.fromkeys(name for _, values in its_records for name in values)
        fields = catalog.register_fields(source, names)
        entries += [
            IndexedRecord(row.id, source, source_id, values, fields) for row, values in its_records
        ]
    return sorted(entries, key=lambda entry: entry.record_id)


def terms_of(entries: Sequence[IndexedRecord]) -> tuple[set[tuple[int, bytes, int]], Counts]:
    """Return the records' rows for `record_terms`, and their counts by field."""
    rows = set()
    counts: Counts = Counter()
    for record_id, source, _, values, fields in entries:
        for name, value in values.items():
            if isinstance(value, (list, dict)):
                terms = indexed_terms(value)
                rows.update([(fields[name].id, term, record_id) for term in terms or [BLANK]])
                counts[source, "several", name] += len(terms) > 1
            else:
                rows.add((fields[name].id, indexed_term(value), record_id))
    for (source, names), number in Counter((e.source, tuple(e.values)) for e in entries).items():
        for name in names:
            counts[source, "stored", name] += number
    return rows, counts
