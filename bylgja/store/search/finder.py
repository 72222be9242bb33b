"""Finds the records that match a query, while reading as few records as possible.

If an index narrows the query to a few records, those are read and sorted in Python. Otherwise
records are read in the requested order, which soon fills a page when many of them match. Whenever
too many fail to match, the scan is restricted by one more set of candidates, smallest first.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from bylgja.model.query import META_FIELDS, ORDERINGS, Condition, Flat, Query, Sort
from bylgja.model.terms import END, NUMBER, TEXT, TIME
from bylgja.store.catalog import Catalog
from bylgja.store.database import Database, Row, marks
from bylgja.store.encoding import values_from
from bylgja.store.search.candidates import LAST_TEXT, META_COLUMNS, Candidates, IdSet, overlap
from bylgja.store.search.indexing import WordIndex
from bylgja.store.search.past import PastFinder

# Matches are ranked within groups of this many, newest group first.
RANKED_TOGETHER = 200

_FEW = 300
_MOST_COUNTED = 30_000
_MOST_MISSES = 80
_READS_WORTH_A_MATCH = 5
_FIRST_PAGE, _LARGEST_PAGE = 250, 50_000
_LOADED_TOGETHER = 50
_KINDS = ((NUMBER, TIME), (TIME, TEXT), (TEXT, END))

_Keep = Callable[[Row, Flat], bool]  # a further test of an index row and its matching record


class _IndexRange(NamedTuple):
    """A range of an index, from `low` up to `high`. `where` selects its sources or fields."""

    table: str
    column: str
    id_column: str
    where: str
    parameters: Sequence[object]
    low: object
    high: object


class Search:
    def __init__(self, db: Database, words: WordIndex) -> None:
        self._db = db
        self._words = words

    def find(self, query: Query, offset: int = 0) -> Iterator[Flat]:
        """Yield every matching record, ordered by `sort`, or else by relevance, or else by age.

        Iterate inside a snapshot, or a record that is written in the meantime may be missed.
        """
        candidates = Candidates(self._db, self._words, query)
        if query.is_hopeless or not candidates.sources:
            return
        is_filtered = query.words or query.conditions or query.since or query.as_of
        if not offset or query.sort or is_filtered:
            yield from islice(self._in_order(query, candidates), offset, None)
        elif first_id := candidates.id_after(offset):  # skips records without reading them
            yield from _Finder(self._db, query, candidates).scan_ids(beyond=first_id - 1)

    def is_incomparable(self, condition: Condition) -> bool:
        """Return whether the condition compares a field with a kind of value that it never has.

        An example is `price<100` when every stored price is text that is not an amount.
        """
        if condition.operator not in ORDERINGS:
            return False
        catalog = Catalog(self._db)
        fields = catalog.fields_named(condition.fields[0], [s.name for s in catalog.sources()])
        ids = [field.id for field in fields.values()]
        sql = (
            f"SELECT 1 FROM record_terms WHERE field_id IN ({marks(ids)}) "
            "AND term >= ? AND term < ? LIMIT 1"
        )
        kinds = [low for low, high in _KINDS if self._db.execute(sql, (*ids, low, high))]
        return bool(kinds) and condition.term[:1] not in kinds

    def _finder(self, query: Query, candidates: Candidates) -> "_Finder | PastFinder":
        if query.as_of:
            return PastFinder(self._db, query, candidates, query.as_of)
        return _Finder(self._db, query, candidates)

    def _in_order(self, query: Query, candidates: Candidates) -> Iterator[Flat]:
        if query.sort and query.sort.field == "_vertical":
            yield from self._by_vertical(query, candidates.sources, query.sort.is_descending)
            return
        finder = self._finder(query, candidates)
        if query.sort:
            yield from finder.sorted(query.sort)
        elif query.words:
            newest_first = finder.by_id(is_descending=True)
            while group := list(islice(newest_first, RANKED_TOGETHER)):
                yield from sorted(group, key=query.relevance, reverse=True)
        else:
            yield from finder.by_id(is_descending=False)

    def _by_vertical(self, query: Query, names: list[str], is_descending: bool) -> Iterator[Flat]:
        """Search each vertical in turn, because records are not indexed by vertical."""
        sources = [each for each in Catalog(self._db).sources() if each.name in names]
        verticals = {each.vertical for each in sources if each.vertical is not None}
        for vertical in (*sorted(verticals, reverse=is_descending), None):
            if members := tuple(each.name for each in sources if each.vertical == vertical):
                part = replace(query, sources=members)
                finder = self._finder(part, Candidates(self._db, self._words, part))
                yield from finder.by_id(is_descending=is_descending and vertical is not None)


class _Finder:
    def __init__(self, db: Database, query: Query, candidates: Candidates) -> None:
        self._db = db
        self._query = query
        self._candidates = candidates
        self._sources = set(candidates.sources)
        self._by_words = candidates.by_words()
        by_words = [self._by_words] if self._by_words else []
        self._selective = [*by_words, *candidates.by_values()]
        self._sets = [*self._selective, *candidates.by_scope()]
        self._sets_used = 0
        self._misses = 0
        self._sort_terms: dict[int, bytes | None] = {}  # by record id, when sorting by a path

    def by_id(self, *, is_descending: bool) -> Iterator[Flat]:
        if self._few is not None:
            rows = [(id_,) for id_ in sorted(self._few, reverse=is_descending)]
            yield from (record for _, record in self._matching(rows))
        else:
            yield from self.scan_ids(is_descending)

    def sorted(self, sort: Sort) -> Iterator[Flat]:
        if self._few is not None:
            yield from self._sort_few(sort)
            return
        for index_range in self._index_ranges(sort):
            yield from self._scan_range(index_range, sort)
        self._sort_terms = {}
        self._sets += self._candidates.lacking(sort.field)
        yield from self.scan_ids(keep=lambda _, record: sort.term(record) is None)

    @cached_property
    def _few(self) -> set[int] | None:
        """The ids of a candidate set that is small enough to read whole, or None."""
        for ids in self._sets:
            if not ids.is_costly:
                rows = self._db.execute(f"{ids.sql} LIMIT {_FEW + 1}", ids.parameters)
                if len(rows) <= _FEW:
                    return {id_ for (id_,) in rows}
        return None

    def _size(self, ids: IdSet) -> int:
        sql = f"SELECT count(*) FROM ({ids.sql} LIMIT {_MOST_COUNTED}) AS a"
        return int(self._db.execute(sql, ids.parameters)[0][0])

    def _sort_few(self, sort: Sort) -> list[Flat]:
        rows = [(id_,) for id_ in sorted(self._few or ())]
        return sort.ordered((sort.term(record), record) for _, record in self._matching(rows))

    def _index_ranges(self, sort: Sort) -> Iterator[_IndexRange]:
        if sort.field == "_removed_at" and not self._query.wants_removed:
            return
        if sort.field in META_FIELDS:
            names = self._candidates.sources
            where = f"source IN ({marks(names)})"
            yield _IndexRange("records", sort.field[1:], "id", where, names, "", LAST_TEXT)
            return
        ids = self._candidates.field_ids(sort.field)
        where = f"field_id IN ({marks(ids)})"
        spans = self._candidates.spans_of(sort.field)
        for kind in _KINDS:
            for span in sorted(overlap([kind], spans), reverse=sort.is_descending):
                yield _IndexRange("record_terms", "term", "record_id", where, ids, *span)

    def _scan_range(self, index_range: _IndexRange, sort: Sort) -> Iterator[Flat]:
        table, column, id_column, where, parameters, low, high = index_range
        start, end = (high, low) if sort.is_descending else (low, high)
        onward, within, way = ("<", ">=", "DESC") if sort.is_descending else (">", "<", "ASC")

        def read(after: Row, sets: list[IdSet], size: int) -> list[Row]:
            among, members = _among(id_column, sets)
            return self._db.execute(
                f"SELECT {column}, {id_column} FROM {table} WHERE {where} "
                f"AND ({column}, {id_column}) {onward} (?, ?) AND {column} {within} ?{among} "
                f"ORDER BY {column} {way}, {id_column} {way} LIMIT ?",
                (*parameters, *after, end, *members, size),
            )

        def is_its_place(row: Row, record: Flat) -> bool:
            """A list is in the index once for each element; only the first to come counts."""
            term = sort.term(record)
            if sort.field not in record:
                # The index has the field's other parts too. They must not each load the record.
                self._sort_terms[row[-1]] = term
            return bool(term == row[0])

        return self._scan(read, (start, 0), is_its_place if table != "records" else lambda *_: True)

    def scan_ids(
        self, is_descending: bool = False, keep: _Keep = lambda *_: True, beyond: int = 0
    ) -> Iterator[Flat]:
        onward, way, start = ("<", "DESC", 2**62) if is_descending else (">", "ASC", beyond)

        def read(after: Row, sets: list[IdSet], size: int) -> list[Row]:
            # The largest set is read through; the others are gathered first.
            *others, largest = sets or [self._by_words or IdSet("SELECT id FROM records", ())]
            among, members = _among("id", others)
            return self._db.execute(
                f"SELECT id FROM ({largest.sql}) AS a WHERE id {onward} ?{among} "
                f"ORDER BY id {way} LIMIT ?",
                (*largest.parameters, *after, *members, size),
            )

        return self._scan(read, (start,), keep)

    def _scan(
        self, read: Callable[[Row, list[IdSet], int], list[Row]], after: Row, keep: _Keep
    ) -> Iterator[Flat]:
        size = _FIRST_PAGE
        while True:
            page = read(after, self._sets[: self._sets_used], size)
            rows = list(dict.fromkeys(page))
            for start in range(0, len(rows), _LOADED_TOGETHER):
                some = rows[start : start + _LOADED_TOGETHER]
                found = self._matching(self._not_ruled_out(some))
                kept = [record for row, record in found if keep(row, record)]
                yield from kept
                after = some[-1]
                if self._narrows(len(some), len(kept)):
                    size = _FIRST_PAGE
                    break
            else:
                if len(page) < size:
                    return
                size = min(size * 8, _LARGEST_PAGE)

    def _not_ruled_out(self, rows: list[Row]) -> list[Row]:
        """Drop the index rows whose records are already known to sort at another term."""
        terms = self._sort_terms
        return [row for row in rows if terms.get(row[-1], row[0]) == row[0]] if terms else rows

    def _narrows(self, read: int, kept: int) -> bool:
        """Start using one more candidate set if too few recent records matched; say if it did."""
        self._misses = max(0, self._misses + read - kept * _READS_WORTH_A_MATCH)
        if self._misses < _MOST_MISSES or self._sets_used == len(self._sets):
            return False
        if not self._sets_used and len(self._selective) > 1:
            self._sets[: len(self._selective)] = sorted(self._selective, key=self._size)
        self._sets_used, self._misses = self._sets_used + 1, 0
        return True

    def _matching(self, rows: Sequence[Row]) -> Iterator[tuple[Row, Flat]]:
        """Yield the rows whose records match, with the records. Each row ends in a record id."""
        if not (ids := [row[-1] for row in rows]):
            return
        listed = f"id, {self._db.data_column}, {META_COLUMNS}"
        stored = self._db.execute(f"SELECT {listed} FROM records WHERE id IN ({marks(ids)})", ids)
        by_id = {each[0]: each for each in stored if each[2] in self._sources}
        for row in rows:
            if found := by_id.get(row[-1]):
                record = values_from(found[1], found[0])
                record.update(zip(META_FIELDS, found[2:], strict=True))
                if self._query.matches(record):
                    yield row, record


def _among(column: str, sets: list[IdSet]) -> tuple[str, list[object]]:
    # `+ 0` keeps the planner on the index that gives the order.
    return (
        "".join(f" AND {column} + 0 IN ({each.sql})" for each in sets),
        [parameter for each in sets for parameter in each.parameters],
    )
