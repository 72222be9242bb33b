"""Uses the indexes to find candidates: sets of ids that each contain every match of a query."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from bylgja.model.paths import prefixes
from bylgja.model.query import IDENTITY_FIELDS, META_FIELDS, TIME_FIELDS, Condition, Query, Span
from bylgja.model.terms import BLANK, END, NUMBER, TERM_BYTES, Word
from bylgja.store.catalog import Catalog, StoredField
from bylgja.store.database import Database, marks
from bylgja.store.encoding import storable, time_text
from bylgja.store.search.indexing import Wanted, WordIndex

LAST_TEXT = "\U0010ffff"
META_COLUMNS = ", ".join(name[1:] for name in META_FIELDS)

_LONGEST_BROAD_PREFIX = 3


class IdSet(NamedTuple):
    """A query that returns a column `id`, in which an id may repeat."""

    sql: str
    parameters: Sequence[object]
    is_costly: bool = False  # even fetching its first id scans an index


class Candidates:
    def __init__(self, db: Database, words: WordIndex, query: Query) -> None:
        self._db = db
        self._words = words
        self._query = query
        self._catalog = Catalog(db)
        self._all_sources = self._catalog.sources()
        self.sources = [s.name for s in self._all_sources if query.covers(s.name, s.vertical)]
        for condition in filter(_needs_a_value, query.conditions):
            self.sources = list(dict.fromkeys(source for source, _, _ in self._fields(condition)))

    def by_words(self) -> IdSet | None:
        """Return the set from the word index, the only one that is cheap to read in id order."""
        narrow = [
            each._replace(words=words)
            for each in self._wanted()
            if (words := [word for word in each.words if not _is_broad(word)])
        ]
        return self._having(narrow) if narrow else None

    def by_values(self) -> Iterator[IdSet]:
        if self._query.since:
            yield self.changed_since(self._query.since)
        for condition in self._query.conditions:
            if condition.fields[0] in META_FIELDS:
                yield from self._by_meta(condition)
        sets = map(self._by_terms, filter(_has_spans, self._query.conditions))
        yield from {(each.sql, *each.parameters): each for each in sets}.values()

    def by_scope(self) -> Iterator[IdSet]:
        """Yield the sets that are usually large, and so are used last."""
        wanted = self._wanted()
        if any(_is_broad(word) for each in wanted for word in each.words):
            yield self._having(wanted)._replace(is_costly=True)
        for condition in filter(_is_for_null, self._query.conditions):
            yield from self.lacking(condition.fields[0])
        if not self._query.wants_removed:
            yield self._records("removed_at IS NULL")
        elif self._is_narrowed():
            yield self._records("id > 0")

    def changed_since(self, moment: datetime) -> IdSet:
        """Return the set of records that were added, changed or removed at or after that time."""
        columns = ("changed_at", "removed_at")
        return _union([self._records(f"{column} >= ?", time_text(moment)) for column in columns])

    def id_after(self, count: int) -> int | None:
        """Return the id that follows the oldest `count` records in scope, or None."""
        scope = self._records("id > 0" if self._query.wants_removed else "removed_at IS NULL")
        sql = f"{scope.sql} ORDER BY id LIMIT 1 OFFSET ?"
        rows = self._db.execute(sql, (*scope.parameters, count))
        return rows[0][0] if rows else None

    def lacking(self, name: str) -> Iterator[IdSet]:
        """Yield the set of records with no value in a field, if the indexes can tell."""
        if name in META_FIELDS:
            yield self._records(f"{name[1:]} IS NULL")
            return
        fields = self._catalog.fields_named(name, self.sources)
        if not fields:
            return
        sets = [self._terms([field.id for field in fields.values()], [(BLANK, NUMBER)])]
        # A record that has no such field at all is in no index of it.
        if others := [source for source in self.sources if source not in fields]:
            sets.append(_records_of(others, "id > 0"))
        if patchy := [source for source in fields if not self._is_in_every_record(source, name)]:
            having = self._terms([fields[source].id for source in patchy], [(BLANK, END)])
            clause = self._db.is_not_among("records.id", having.sql)
            sets.append(_records_of(patchy, clause, *having.parameters))
        yield _union(sets)._replace(is_costly=bool(patchy))

    def field_ids(self, path: str) -> list[int]:
        """Return the ids of the fields that the path names or may lead into."""
        fields = (self._catalog.fields_named(name, self.sources) for name in prefixes(path))
        return [field.id for by_source in fields for field in by_source.values()]

    def spans_of(self, name: str) -> list[Span]:
        """Return the ranges that contain all of the field's terms in the matching records."""
        spans = [(NUMBER, END)]
        fields = self._catalog.fields_named(name, self.sources)
        # In a list, one element may pass one condition and another the next.
        is_single = not any(storable(name) in self._catalog.counts(s, "several") for s in fields)
        for condition in filter(_has_spans, self._query.conditions):
            is_its_own = all(found == name for _, found, _ in self._fields(condition))
            if is_single and is_its_own:
                spans = overlap(spans, _indexed(condition.spans))
        return spans

    def _wanted(self) -> list[Wanted]:
        wanted = [Wanted(self._query.words)] if self._query.words else []
        for condition in filter(_needs_a_value, self._query.conditions):
            if condition.operator == "~":
                slots = {field.slot for _, _, field in self._fields(condition)}
                wanted.append(Wanted(condition.words, sorted(slots)))
        return wanted

    def _having(self, wanted: list[Wanted]) -> IdSet:
        ids = [source.id for source in self._all_sources if source.name in self.sources]
        return IdSet(*self._words.select(wanted, ids if self._is_narrowed() else None))

    def _is_in_every_record(self, source: str, name: str) -> bool:
        records = self._catalog.total(source, "live") + self._catalog.total(source, "removed")
        return self._catalog.counts(source, "stored").get(storable(name), 0) == records

    def _is_narrowed(self) -> bool:
        return len(self.sources) < len(self._all_sources)

    def _fields(self, condition: Condition) -> list[tuple[str, str, StoredField]]:
        """Return (source, name, field) for each field that the condition may read.

        A condition on `specs.Colour` may also read the field `specs`.
        """
        names = {name for path in condition.fields for name in prefixes(path)}
        return [
            (source, name, field)
            for name in sorted(names)
            for source, field in self._catalog.fields_named(name, self.sources).items()
        ]

    def _by_terms(self, condition: Condition) -> IdSet:
        spans = overlap(self.spans_of(condition.fields[0]), _indexed(condition.spans))
        return self._terms([field.id for _, _, field in self._fields(condition)], spans)

    def _by_meta(self, condition: Condition) -> Iterator[IdSet]:
        name = condition.fields[0]
        if _is_for_null(condition):
            return
        if name in TIME_FIELDS:
            within = f"{name[1:]} >= ? AND {name[1:]} < ?"
            yield _union([self._records(within, *_as_times(span)) for span in condition.spans])
        elif name in IDENTITY_FIELDS and condition.operator == "=":
            sql = f"SELECT id FROM records WHERE {self._db.has(name[1:], len(self.sources))}"
            yield IdSet(sql, [*self.sources, storable(condition.operand or "")])
        elif name in IDENTITY_FIELDS and condition.operator == "~":
            column = name[1:]
            words = " AND ".join([f"lower({column}) LIKE ?"] * len(condition.words))
            patterns = (f"%{word.text}%" for word in condition.words)
            # `lower` folds ASCII alone, which is all that a stored URL has.
            unfolded = f" OR NOT {self._db.is_ascii(column)}" if name == "_key" else ""
            yield self._records(f"({words}{unfolded})", *patterns)

    def _records(self, clause: str, *parameters: object) -> IdSet:
        return _records_of(self.sources, clause, *parameters)

    def _terms(self, field_ids: list[int], spans: list[Span]) -> IdSet:
        sql = (
            f"SELECT record_id AS id FROM record_terms WHERE field_id IN ({marks(field_ids)}) "
            "AND term >= ? AND term < ?"
        )
        return _union([IdSet(sql, [*field_ids, *span]) for span in spans or [(END, END)]])


def overlap(some: list[Span], others: list[Span]) -> list[Span]:
    both = ((max(a[0], b[0]), min(a[1], b[1])) for a in some for b in others)
    return [(low, high) for low, high in both if low < high]


def _records_of(sources: list[str], clause: str, *parameters: object) -> IdSet:
    sql = f"SELECT id FROM records WHERE source IN ({marks(sources)}) AND {clause}"
    return IdSet(sql, [*sources, *parameters])


def _is_broad(word: Word) -> bool:
    """Return whether it is a short prefix, whose many matches the index must gather up front."""
    return word.is_prefix and not word.is_unspaced and len(word.text) <= _LONGEST_BROAD_PREFIX


def _is_for_null(condition: Condition) -> bool:
    return condition.operand is None and condition.operator == "="


def _needs_a_value(condition: Condition) -> bool:
    """Return whether only records with a value in one of their own fields can pass."""
    return condition.fields[0] not in META_FIELDS and not _is_for_null(condition)


def _has_spans(condition: Condition) -> bool:
    return _needs_a_value(condition) and condition.operator != "~"


def _indexed(spans: list[Span]) -> list[Span]:
    """Widen the spans to fit the truncated terms in the index. The results never overlap."""
    wide = [
        (low[:TERM_BYTES], high if len(high) <= TERM_BYTES else high[:TERM_BYTES] + b"\x00")
        for low, high in spans
    ]
    return [(wide[0][0], wide[-1][1])] if len(wide) > 1 and wide[0][1] > wide[1][0] else wide


def _as_times(span: Span) -> tuple[str, str]:
    low, high = (bound[1:].replace(b"\x00", b"!").decode() for bound in span)
    return low, high or LAST_TEXT


def _union(sets: list[IdSet]) -> IdSet:
    return IdSet(
        " UNION ALL ".join(each.sql for each in sets),
        [parameter for each in sets for parameter in each.parameters],
    )
