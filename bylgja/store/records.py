"""Reads and writes records."""

from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence

from bylgja.model.errors import StorageError
from bylgja.model.records import Change, Record, Tally, Write
from bylgja.store.catalog import Catalog
from bylgja.store.changes import Changes
from bylgja.store.database import Database, marks
from bylgja.store.encoding import storable, time_text
from bylgja.store.rows import (
    RecordRow,
    columns,
    count_rows,
    load_rows,
    pages,
    pages_by_id,
    record_from,
    row_of,
)
from bylgja.store.search.indexing import Indexer, WordIndex

_PAGE_IDS = 5000
# The columns from this one on may be updated even when a run finds the record unchanged.
_ROUTINE = RecordRow._fields.index("vertical")


class Records:
    def __init__(self, db: Database, words: WordIndex, refresh_view: Callable[[str], None]) -> None:
        self._db = db
        self._columns = ", ".join(columns(db))
        self._catalog = Catalog(db)
        self._indexer = Indexer(db, words)
        self._refresh_view = refresh_view

    def find(self, source: str, key: str) -> Record | None:
        """Return the live or removed record with this key, or None."""
        return self.find_all(source, [key]).get(key)

    def find_all(self, source: str, keys: Sequence[str]) -> dict[str, Record]:
        """Return the live or removed records with these keys, by key."""
        stored = {}
        for page in pages([storable(key) for key in keys]):
            clause, parameters = self._db.has_any("key", storable(source), page)
            rows = self._db.execute(
                f"SELECT {self._columns} FROM records WHERE {clause}", parameters
            )
            stored.update({record.key: record for record in map(record_from, rows)})
        return {key: record for key in keys if (record := stored.get(storable(key)))}

    def linked(self, source: str, url: str) -> list[Record]:
        """Return the live and removed records with this URL, in id order."""
        rows = self._db.execute(
            f"SELECT {self._columns} FROM records WHERE {self._db.has('url')}",
            (storable(source), storable(url)),
        )
        return [record_from(row) for row in sorted(rows)]

    def scan(self, source: str, *, include_removed: bool = False) -> Iterator[Record]:
        """Yield the source's records in id order. It is safe to write while iterating."""
        for ids in self._id_pages(source, include_removed):
            yield from self.load(ids)

    def load(self, ids: Sequence[int]) -> Iterator[Record]:
        for page in pages(ids):
            yield from map(record_from, sorted(load_rows(self._db, page).values()))

    def sample(self, source: str, size: int) -> list[Record]:
        """Return at most `size` live records: the oldest half of them and the newest half."""
        sql = (
            "SELECT id FROM records WHERE source = ? AND removed_at IS NULL ORDER BY id {} LIMIT ?"
        )
        ids = {
            id_
            for direction in ("ASC", "DESC")
            for (id_,) in self._db.execute(sql.format(direction), (storable(source), size // 2))
        }
        return list(self.load(sorted(ids)))

    def unlisted(self, source: str, listed_ids: Container[int]) -> Iterator[Record]:
        """Yield the source's live records that are not among `listed_ids`, in id order."""
        for ids in self._id_pages(source, include_removed=False):
            yield from self.load([each for each in ids if each not in listed_ids])

    def key_specs(self, source: str) -> set[str]:
        """Return the rules that made the keys of the source's records, including removed ones."""
        return set(self._catalog.counts(source, "key_spec"))

    def tally(self, source: str) -> Tally:
        with self._db.snapshot():
            return Tally(
                live=self._catalog.total(source, "live"),
                removed=self._catalog.total(source, "removed"),
                crawled=self._catalog.total(source, "crawled"),
                filled=self._catalog.counts(source, "filled"),
                lost=self._catalog.counts(source, "lost"),
            )

    def write(self, writes: Sequence[Write]) -> list[int]:
        """Store records with their events, indexes and counts in one transaction; return the ids.

        If a record is written several times, the last write wins. Records may swap keys in one
        call.
        """
        if not writes:
            return []
        with self._db.transaction():
            ids = self._ids_for(writes)
            repeated = {id_ for id_, times in Counter(ids).items() if times > 1}
            confirmed, others = [], []
            for id_, write in zip(ids, writes, strict=True):
                if _only_confirms(write) and id_ not in repeated:
                    confirmed.append((time_text(write.new.crawled_at), id_))
                else:
                    others.append((id_, write))
            if confirmed:
                self._db.executemany("UPDATE records SET crawled_at = ? WHERE id = ?", confirmed)
            if others:
                self._write_whole(others)
        return ids

    def describe(self, source: str, vertical: str | None, field_names: Sequence[str]) -> None:
        """Store the vertical and the ordered fields of the source's config, and update its view."""
        source, vertical = storable(source), vertical and storable(vertical)
        with self._db.transaction():
            was = self._db.execute("SELECT vertical FROM sources WHERE name = ?", (source,))
            if was != [(vertical,)]:
                self._db.execute(
                    "UPDATE records SET vertical = ? WHERE source = ?", (vertical, source)
                )
            self._catalog.describe(source, vertical, field_names)
            self._refresh_view(source)

    def _id_pages(self, source: str, include_removed: bool) -> Iterator[list[int]]:
        live = "" if include_removed else "AND removed_at IS NULL"
        sql = f"SELECT id FROM records WHERE source = ? {live} AND id > ?"
        for rows in pages_by_id(self._db, sql, storable(source), size=_PAGE_IDS):
            yield [id_ for (id_,) in rows]

    def _write_whole(self, writes: list[tuple[int, Write]]) -> None:
        before = load_rows(self._db, [id_ for id_, write in writes if write.old])
        after = {id_: row_of(write.new, id_) for id_, write in writes}
        self._update([(old, after[id_]) for id_, old in before.items() if old != after[id_]])
        added = [row for id_, row in after.items() if id_ not in before]
        self._db.insert("records", columns(self._db), added)
        events = ((after[id_], event) for id_, write in writes if (event := _event_of(write)))
        Changes(self._db).add(events)
        self._update_indexes_and_counts(before, after)

    def _ids_for(self, writes: Sequence[Write]) -> list[int]:
        [(last,)] = self._db.execute("SELECT coalesce(max(id), 0) FROM records")
        stored_ids = {
            id_
            for page in pages([write.old.id for write in writes if write.old])
            for (id_,) in self._db.execute(
                f"SELECT id FROM records WHERE id IN ({marks(page)})", page
            )
        }
        ids = []
        for write in writes:
            if write.old is None:
                last += 1
                ids.append(last)
            elif write.old.id and write.old.id in stored_ids:
                ids.append(write.old.id)
            else:
                raise StorageError(
                    f"The record {write.old.key!r} of {write.old.source} was deleted from the "
                    "database during the run. Rebuild the index with: bylgja db check --rebuild"
                )
        return ids

    def _update(self, pairs: list[tuple[RecordRow, RecordRow]]) -> None:
        rekeyed = [new for old, new in pairs if old.key != new.key]
        if rekeyed:
            # Use temporary keys first, since one record's new key may be another's old one.
            self._db.executemany(
                "UPDATE records SET key = ? WHERE id = ?",
                [(f"\x01moving {row.id}", row.id) for row in rekeyed],
            )
            Changes(self._db).rekey(rekeyed)
        # Setting a column rewrites its index even if the value is the same, so set few.
        self._set_from(_ROUTINE, [new for old, new in pairs if old[:_ROUTINE] == new[:_ROUTINE]])
        self._set_from(1, [new for old, new in pairs if old[:_ROUTINE] != new[:_ROUTINE]])

    def _set_from(self, first_column: int, rows: list[RecordRow]) -> None:
        if rows:
            assignments = ", ".join(f"{name} = ?" for name in columns(self._db)[first_column:])
            self._db.executemany(
                f"UPDATE records SET {assignments} WHERE id = ?",
                [(*row[first_column:], row.id) for row in rows],
            )

    def _update_indexes_and_counts(
        self, before: dict[int, RecordRow], after: dict[int, RecordRow]
    ) -> None:
        counts = count_rows(after.values())
        counts.subtract(count_rows(before.values()))
        differing = [
            row for id_, row in after.items() if id_ not in before or before[id_].data != row.data
        ]
        if differing:
            replaced = [before[row.id] for row in differing if row.id in before]
            counts.update(self._indexer.replace(replaced, differing))
        self._catalog.add_counts(counts)


def _event_of(write: Write) -> Change | None:
    """Return the write's event, with the provenance that its changed fields are losing."""
    old, new, change = write
    if not (old and change) or old.provenance == new.provenance:
        return change
    replaced = {
        name: text
        for name, text in old.provenance.items()
        if name in change.fields and text != new.provenance.get(name)
    }
    return change._replace(old_provenance=replaced)


def _only_confirms(write: Write) -> bool:
    """Return whether only the crawl time is new, so that no search index or count changes."""
    old, new, change = write
    if change or not (old and old.crawled_at and new.crawled_at):
        return False
    # `==` is not enough: it treats 1, 1.0 and True alike, and ignores the order of fields.
    is_spelled_alike = new.values is old.values or repr(new.values) == repr(old.values)
    return is_spelled_alike and new == old._replace(crawled_at=new.crawled_at)
