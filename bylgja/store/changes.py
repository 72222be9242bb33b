"""The history of the records: one event for each addition, change, removal and return."""

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from bylgja.model.records import Change, ChangeKind
from bylgja.store.database import Database, Row, marks
from bylgja.store.encoding import storable, time_text, to_json
from bylgja.store.rows import PAGE_ROWS, RecordRow

_COLUMNS = "id, at, run_id, source, key, url, kind, fields"


class Changes:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, events: Iterable[tuple[RecordRow, Change]]) -> None:
        """Store events. `Records.write` calls this in the transaction that stores the records."""
        columns = ("at", "run_id", "record_id", "source", "key", "url", "kind", "fields")
        self._db.insert("changes", columns, (_row_of(row, change) for row, change in events))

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
        before = self._last_id() + 1
        while rows := self._db.execute(sql, (after, before, *parameters)):
            yield from map(_change_from, rows)
            after, before = (after, rows[-1][0]) if newest_first else (rows[-1][0], before)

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

    def _last_id(self) -> int:
        return int(self._db.execute("SELECT coalesce(max(id), 0) FROM changes")[0][0])

    def _last_id_before(self, since: datetime) -> int:
        # `+ 0` makes it read the index of times, not every older event.
        [(first,)] = self._db.execute(
            "SELECT min(id + 0) FROM changes WHERE at >= ?", (time_text(since),)
        )
        return int(first) - 1 if first else self._last_id()


def change_fields(change: Change) -> dict[str, object]:
    """Return an event's fields in the form in which they are stored and shown."""
    return {name: {"old": old, "new": new} for name, (old, new) in change.fields.items()}


def _row_of(record: RecordRow, change: Change) -> Row:
    at, url, fields = time_text(change.at), storable(change.url), to_json(change_fields(change))
    return at, change.run_id, record.id, record.source, record.key, url, change.kind, fields


def _change_from(row: Row) -> Change:
    change_id, at, run_id, source, key, url, kind, fields = row
    pairs = {name: (pair["old"], pair["new"]) for name, pair in json.loads(fields).items()}
    return Change(datetime.fromisoformat(at), run_id, source, key, url, kind, pairs, change_id)
