"""Converts a record to a row of the `records` table, and back."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple, TypeVar

from bylgja.model.fetching import Validators
from bylgja.model.records import Record
from bylgja.store.catalog import Counts
from bylgja.store.database import Database, Row, marks
from bylgja.store.encoding import storable, time_from, time_text, to_json, values_from

PAGE_ROWS = 200

_T = TypeVar("_T")


class RecordRow(NamedTuple):
    id: int
    source: str
    key: str
    url: str
    first_seen_at: str | None
    changed_at: str | None
    removed_at: str | None
    vertical: str | None
    crawled_at: str | None
    filled: str
    from_detail: str
    key_spec: str
    has_page: int
    is_public: int
    etag: str | None
    last_modified: str | None
    signal: str
    fingerprint: str
    times_unlisted: int
    provenance: str
    lost: str
    validators_url: str | None
    read_at: str | None
    data: str


def columns(db: Database) -> list[str]:
    """Return the names that the parts of a RecordRow have in this database."""
    return [*RecordRow._fields[:-1], db.data_column]


def row_of(record: Record, record_id: int) -> RecordRow:
    validators = record.validators
    return RecordRow(
        record_id,
        storable(record.source),
        storable(record.key),
        storable(record.url),
        time_text(record.first_seen_at),
        time_text(record.changed_at),
        time_text(record.removed_at),
        record.vertical and storable(record.vertical),
        time_text(record.crawled_at),
        _names_text(record.filled),
        _names_text(record.from_detail),
        storable(record.key_spec),
        int(record.has_page),
        int(record.is_public),
        validators.etag and storable(validators.etag),
        validators.last_modified and storable(validators.last_modified),
        record.signal,
        record.fingerprint,
        record.times_unlisted,
        to_json(record.provenance),
        _names_text(record.lost),
        record.validators_url and storable(record.validators_url),
        time_text(record.read_at),
        to_json(dict(record.values)),
    )


def record_from(stored: Row) -> Record:
    row = RecordRow._make(stored)
    return Record(
        source=row.source,
        key=row.key,
        vertical=row.vertical,
        url=row.url,
        values=values_from(row.data, row.id),
        first_seen_at=datetime.fromisoformat(str(row.first_seen_at)),
        changed_at=datetime.fromisoformat(str(row.changed_at)),
        crawled_at=time_from(row.crawled_at),
        removed_at=time_from(row.removed_at),
        filled=_names_from(row.filled),
        from_detail=_names_from(row.from_detail),
        key_spec=row.key_spec,
        has_page=bool(row.has_page),
        is_public=bool(row.is_public),
        validators=Validators(row.etag, row.last_modified),
        signal=row.signal,
        fingerprint=row.fingerprint,
        times_unlisted=row.times_unlisted,
        provenance=_provenance_from(row.provenance),
        lost=_names_from(row.lost),
        validators_url=row.validators_url,
        read_at=time_from(row.read_at),
        id=row.id,
    )


def pages(values: Sequence[_T]) -> Iterator[Sequence[_T]]:
    """Split `values` into parts that are short enough for one statement."""
    return (values[start : start + PAGE_ROWS] for start in range(0, len(values), PAGE_ROWS))


def pages_by_id(
    db: Database, sql: str, *parameters: object, size: int = PAGE_ROWS
) -> Iterator[list[Row]]:
    """Yield a query's rows in id order, a page at a time. It is safe to write while iterating.

    The query's first column must be `id`, and its last test `id > ?`.
    """
    last = 0
    while rows := db.execute(f"{sql} ORDER BY id LIMIT ?", (*parameters, last, size)):
        last = rows[-1][0]
        yield rows


def load_rows(db: Database, ids: Sequence[int]) -> dict[int, RecordRow]:
    rows, listed = {}, ", ".join(columns(db))
    for page in pages(ids):
        for row in db.execute(f"SELECT {listed} FROM records WHERE id IN ({marks(page)})", page):
            rows[row[0]] = RecordRow._make(row)
    return rows


def count_rows(rows: Iterable[RecordRow]) -> Counts:
    """Count the rows by state, key rule and filled field. The indexer makes the other counts."""
    alike = Counter(
        (row.source, row.key_spec, row.filled, row.lost, bool(row.removed_at), bool(row.crawled_at))
        for row in rows
    )
    counts: Counts = Counter()
    for (source, key_spec, filled, lost, is_removed, is_crawled), number in alike.items():
        counts[source, "key_spec", key_spec] += number
        counts[source, "removed" if is_removed else "live", ""] += number
        if not is_removed:
            counts[source, "crawled", ""] += number * is_crawled
            for name in _names_from(filled):
                counts[source, "filled", name] += number
            for name in _names_from(lost):
                counts[source, "lost", name] += number
    return counts


@lru_cache(maxsize=256)
def _names_text(names: frozenset[str]) -> str:
    return to_json(sorted(names))


@lru_cache(maxsize=256)
def _names_from(text: str) -> frozenset[str]:
    return frozenset(json.loads(text))


@lru_cache(maxsize=256)
def _provenance_from(text: str) -> Mapping[str, str]:
    """Most records of a source have the same provenance, so they share one object."""
    provenance: Mapping[str, str] = json.loads(text)
    return provenance
