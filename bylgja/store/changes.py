"""The history of the records: one event for each addition, change, removal and return."""

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from bylgja.model.records import Change, ChangeKind
from bylgja.store.database import Database, Row, marks
from bylgja.store.encoding import storable, time_text, to_json
from bylgja.store.rows import PAGE_ROWS, RecordRow, pages
from bylgja.store.schedules import Claims

_RESERVED = "last_deleted_change_id"
_COLUMNS = "id, at, run_id, source, key, url, kind, fields, old_provenance"
_WRITTEN = ("at", "run_id", "record_id", "source", "key", "url", "kind", "fields", "old_provenance")


class Changes:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, events: Iterable[tuple[RecordRow, Change]]) -> None:
        """Store events. `Records.write` calls this in the transaction that stores the records."""
        if not (events := list(events)):
            return
        first = self._first_free_id()
        self._db.insert(
            "changes",
            ("id", *_WRITTEN) if first else _WRITTEN,
            (
                (
                    *((first + number,) if first else ()),
                    time_text(change.at),
                    change.run_id,
                    row.id,
                    row.source,
                    row.key,
                    storable(change.url),
                    change.kind,
                    to_json(change_fields(change)),
                    to_json(change.old_provenance) if change.old_provenance else None,
                )
                for number, (row, change) in enumerate(events)
            ),
        )

    def reserve_ids(self) -> None:
        """Call this before deleting events. A cursor would miss a new event with an old id."""
        Claims(self._db).set_note(_RESERVED, str(self.last_used_id()))

    def last_used_id(self) -> int:
        """Return the highest id that an event has had, even if that event has been deleted."""
        return max(self.last_id(), self._reserved_id())

    def _reserved_id(self) -> int:
        return int(Claims(self._db).note(_RESERVED) or 0)

    def _first_free_id(self) -> int | None:
        """Return the next event's id, or None if the database may choose it."""
        reserved = self._reserved_id() if self._db.reuses_ids else 0
        return reserved + 1 if reserved and reserved > self.last_id() else None

    def rekey(self, rows: Iterable[RecordRow]) -> None:
        self._db.executemany(
            "UPDATE changes SET key = ? WHERE record_id = ?", [(row.key, row.id) for row in rows]
        )

    def select(
        self,
        sources: Sequence[str] = (),
        *,
        key: str | None = None,
        kind: ChangeKind | None = None,
        since: datetime | None = None,
        after: int = 0,
        newest_first: bool = False,
    ) -> Iterator[Change]:
        """Yield the events with an id above `after`. Empty `sources` means every source."""
        clauses, parameters = self._filters(sources, key)
        if kind:
            clauses.append("kind = ?")
            parameters.append(kind)
        if since:
            clauses.append("at || '' >= ?")  # `|| ''` keeps the planner off the time index
            parameters.append(time_text(since))
            after = max(after, self._last_id_before(since))
        sql = (
            f"SELECT {_COLUMNS} FROM changes WHERE {' AND '.join(['id > ? AND id < ?', *clauses])} "
            f"ORDER BY id {'DESC' if newest_first else 'ASC'} LIMIT {PAGE_ROWS}"
        )
        before = self.last_id() + 1
        while rows := self._db.execute(sql, (after, before, *parameters)):
            yield from map(_change_from, rows)
            after, before = (after, rows[-1][0]) if newest_first else (rows[-1][0], before)

    def runs_starting_with(self, prefix: str, limit: int) -> dict[str, str]:
        """Return the source of each run that has events and whose id starts with `prefix`."""
        sql = (
            "SELECT run_id, source FROM changes WHERE run_id >= ? AND run_id < ? "
            "ORDER BY run_id LIMIT 1"
        )
        found: dict[str, str] = {}
        start, end = storable(prefix), f"{storable(prefix)}\U0010ffff"
        while len(found) < limit and (rows := self._db.execute(sql, (start, end))):
            found.update(rows)
            start = f"{rows[0][0]}\x01"
        return found

    def records_of_run(self, run_id: str, first_id: int) -> Iterator[list[int]]:
        """Yield the ids of the records that a run has events for, a few at a time and each once.

        `first_id` is that of the run's first event. It is safe to write while iterating.
        """
        # The subquery finds the run's first event for the record. It reads the index of records.
        sql = (
            "SELECT id, record_id, (SELECT min(other.id + 0) FROM changes AS other "
            "WHERE other.record_id = changes.record_id AND other.id + 0 BETWEEN ? AND changes.id "
            "AND other.run_id || '' = changes.run_id) "
            f"FROM changes WHERE run_id = ? AND id > ? ORDER BY run_id, id LIMIT {PAGE_ROWS}"
        )
        last = 0
        while rows := self._db.execute(sql, (first_id, run_id, last)):
            yield [record_id for id_, record_id, earliest in rows if id_ == earliest]
            last = rows[-1][0]

    def first_id_of_run(self, run_id: str) -> int:
        """Return the id of the run's first event, or 0 if it has none."""
        sql = "SELECT id FROM changes WHERE run_id = ? ORDER BY run_id, id LIMIT 1"
        return next((int(id_) for (id_,) in self._db.execute(sql, (run_id,))), 0)

    def of_records(self, record_ids: list[int], from_id: int) -> Iterator[tuple[int, Change]]:
        """Yield the events of a few records from that id on, in order, with the records' ids."""
        # `+ 0` keeps the planner on the index of records.
        sql = f"SELECT id FROM changes WHERE record_id IN ({marks(record_ids)}) AND id + 0 >= ?"
        return self._load(self._db.execute(sql, (*record_ids, from_id)))

    def around(self, record_ids: list[int], moment: datetime) -> Iterator[tuple[int, Change]]:
        """Like `of_records`, for the events after `moment` and the last of each kind up to it."""
        among = f"FROM changes WHERE record_id IN ({marks(record_ids)})"
        sql = (
            f"SELECT id {among} AND at || '' > ? UNION ALL "
            f"SELECT max(id) {among} AND at || '' <= ? GROUP BY record_id, kind"
        )
        return self._load(self._db.execute(sql, (*record_ids, time_text(moment)) * 2))

    def _load(self, id_rows: list[Row]) -> Iterator[tuple[int, Change]]:
        for ids in pages(sorted(id_ for (id_,) in id_rows)):
            sql = (
                f"SELECT record_id, {_COLUMNS} FROM changes WHERE id IN ({marks(ids)}) ORDER BY id"
            )
            yield from ((row[0], _change_from(row[1:])) for row in self._db.execute(sql, ids))

    def _filters(self, sources: Sequence[str], key: str | None) -> tuple[list[str], list[object]]:
        names = [storable(source) for source in sources]
        if key is not None:
            names = names or [row[0] for row in self._db.execute("SELECT name FROM sources")]
            names = names or [""]
            sql = f"SELECT id FROM records WHERE {self._db.has('key', len(names))}"
            ids = [record_id for [record_id] in self._db.execute(sql, [*names, storable(key)])]
            return [f"record_id IN ({marks(ids)})"], ids
        if len(names) > 1:
            # Read in id order: with the index of sources, each page would sort all their events.
            return [f"source || '' IN ({marks(names)})"], [*names]
        return ["source = ?"] * len(names), [*names]

    def last_id(self) -> int:
        return int(self._db.execute("SELECT coalesce(max(id), 0) FROM changes")[0][0])

    def last_id_of(self, source: str) -> int:
        sql = "SELECT coalesce(max(id), 0) FROM changes WHERE source = ?"
        return int(self._db.execute(sql, (source,))[0][0])

    def _last_id_before(self, since: datetime) -> int:
        # `+ 0` makes it read the index of times, not every older event.
        [(first,)] = self._db.execute(
            "SELECT min(id + 0) FROM changes WHERE at >= ?", (time_text(since),)
        )
        return int(first) - 1 if first else self.last_id()


def change_fields(change: Change) -> dict[str, object]:
    """Return an event's fields in the form in which they are stored and shown."""
    return {name: {"old": old, "new": new} for name, (old, new) in change.fields.items()}


def _change_from(row: Row) -> Change:
    change_id, at, run_id, source, key, url, kind, fields, provenance = row
    pairs = {name: (pair["old"], pair["new"]) for name, pair in json.loads(fields).items()}
    change = Change(datetime.fromisoformat(at), run_id, source, key, url, kind, pairs, change_id)
    return change._replace(old_provenance=json.loads(provenance)) if provenance else change
