"""Finds the records that matched a query at an earlier time, by reversing the events since then.

The indexes describe the present, so they can only speak for the records that have not changed
since. Every record that has changed is a candidate.
"""

import heapq
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice

from bylgja.model.clock import iso
from bylgja.model.query import META_FIELDS, Flat, Query, Sort
from bylgja.model.records import Change
from bylgja.store.changes import Changes
from bylgja.store.database import Database, marks
from bylgja.store.encoding import values_from
from bylgja.store.rows import PAGE_ROWS
from bylgja.store.search.candidates import META_COLUMNS, Candidates, IdSet

_MOST_IDS_HELD = 30_000
_PAGE_IDS = 1000
_UPDATED_TIMES = ("_crawled_at", "_changed_at", "_removed_at")


class PastFinder:
    def __init__(self, db: Database, query: Query, candidates: Candidates, at: datetime) -> None:
        self._db = db
        self._query = query
        self._candidates = candidates
        self._sources = set(candidates.sources)
        self._at, self._at_text = at, iso(at)

    def by_id(self, *, is_descending: bool) -> Iterator[Flat]:
        return (record for _, record in self._matching(self._ids(is_descending)))

    def sorted(self, sort: Sort) -> Iterator[Flat]:
        """Read the matches twice, so that only their sort keys are held in memory."""
        found = self._matching(self._ids(is_descending=False))
        ids = sort.ordered((sort.term(record), record_id) for record_id, record in found)
        return (record for _, record in self._matching(ids))

    def _ids(self, is_descending: bool) -> Iterable[int]:
        candidates = self._candidates
        sets = filter(
            None, (candidates.by_words(), *candidates.by_values(), *candidates.by_scope())
        )
        changed = self._read_whole(candidates.changed_since(self._at))
        if changed is not None:
            small = [ids for ids in map(self._read_whole, sets) if ids is not None]
            if small:
                return sorted(changed | set.intersection(*small), reverse=is_descending)
        scans = [self._scan(source, is_descending) for source in candidates.sources]
        return heapq.merge(*scans, reverse=is_descending)

    def _read_whole(self, ids: IdSet) -> set[int] | None:
        """Return the ids in a set, or None if there are too many to hold."""
        rows = self._db.execute(f"{ids.sql} LIMIT {_MOST_IDS_HELD + 1}", ids.parameters)
        return {id_ for (id_,) in rows} if len(rows) <= _MOST_IDS_HELD else None

    def _scan(self, source: str, is_descending: bool) -> Iterator[int]:
        onward, way, last = ("<", "DESC", 2**62) if is_descending else (">", "ASC", 0)
        sql = f"SELECT id FROM records WHERE source = ? AND id {onward} ? ORDER BY id {way} LIMIT ?"
        while ids := [id_ for (id_,) in self._db.execute(sql, (source, last, _PAGE_IDS))]:
            yield from ids
            last = ids[-1]

    def _matching(self, ids: Iterable[int]) -> Iterator[tuple[int, Flat]]:
        ids = iter(ids)
        while page := list(islice(ids, PAGE_ROWS)):
            records = self._load(page)
            for record_id in page:
                if (record := records.get(record_id)) and self._query.matches(record):
                    yield record_id, record

    def _load(self, ids: list[int]) -> dict[int, Flat]:
        """Return those of the records that existed at the time, as they were then."""
        rows = self._db.execute(
            f"SELECT id, {self._db.data_column}, {META_COLUMNS} FROM records "
            f"WHERE id IN ({marks(ids)}) AND first_seen_at || '' <= ?",
            (*ids, self._at_text),
        )
        pasts = {
            row[0]: _Past(values_from(row[1], row[0]), row[2:], self._at)
            for row in rows
            if row[2] in self._sources
        }
        changed = [record_id for record_id, past in pasts.items() if past.has_changed]
        for record_id, change in Changes(self._db).around(changed, self._at):
            pasts[record_id].add(change)
        return {record_id: past.flat() for record_id, past in pasts.items() if past.existed}


class _Past:
    """Takes a record's events in order, and works out how the record stood at one time."""

    def __init__(self, values: Flat, meta: Iterable[str | None], at: datetime) -> None:
        self._values, self._at = values, at
        self._earlier_values: Flat = {}
        self._meta = dict(zip(META_FIELDS, meta, strict=True))
        text = iso(at)
        later = {name for name in _UPDATED_TIMES if (self._meta[name] or "") > text}
        self.has_changed = bool(later - {"_crawled_at"})
        self.existed = True
        if "_crawled_at" in later:
            self._meta["_crawled_at"] = None  # Only the time of the last fetch is stored.
        if self.has_changed:
            self._meta.update(_changed_at=self._meta["_first_seen_at"], _removed_at=None)

    def add(self, change: Change) -> None:
        if change.at > self._at:
            self.existed &= change.kind != "added"
            for name, (old, _) in change.fields.items():
                self._earlier_values.setdefault(name, old)
            return
        self._meta.update(_changed_at=iso(change.at), _url=change.url)
        if change.kind != "changed":
            self._meta["_removed_at"] = iso(change.at) if change.kind == "removed" else None

    def flat(self) -> Flat:
        return {**self._values, **self._earlier_values, **self._meta}
