"""Stores how far each destination has received its source's events, and how it last failed.

No event can appear behind a cursor later, on PostgreSQL either: writers take turns (see
`Database.transaction`), so ids are committed in their order.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime

from bylgja.model.clock import iso
from bylgja.store.changes import Changes
from bylgja.store.database import Database, Row
from bylgja.store.encoding import time_from

_SELECT = (
    "SELECT source, name, change_id, batch_end, batch_nonce, delivered_at, failures, "
    "failing_since, retry_at, last_error FROM deliveries"
)
_NO_BATCH = "batch_end = NULL, batch_nonce = NULL"
_NO_FAILURE = "failures = 0, failing_since = NULL, retry_at = NULL, last_error = NULL"


@dataclass(frozen=True, slots=True)
class DeliveryCursor:
    source: str
    name: str
    change_id: int  # every event up to this one has been received, or was not wanted
    # The batch that was begun and not yet received. It is sent again as it was.
    batch_end: int | None = None
    batch_nonce: str | None = None
    delivered_at: datetime | None = None
    failures: int = 0
    failing_since: datetime | None = None
    retry_at: datetime | None = None
    last_error: str | None = None


def delivery_lock_name(source: str, destination: str) -> str:
    return f"+deliver:{source}:{destination}"


class Deliveries:
    def __init__(self, db: Database) -> None:
        self._db = db

    def cursors(self, source: str) -> dict[str, DeliveryCursor]:
        """Return the source's cursors, by the name of their destination."""
        rows = self._db.execute(f"{_SELECT} WHERE source = ?", (source,))
        return {cursor.name: cursor for cursor in map(_cursor_from, rows)}

    def sources(self) -> set[str]:
        return {source for (source,) in self._db.execute("SELECT source FROM deliveries")}

    def count_waiting(self, cursor: DeliveryCursor) -> int:
        """Count the events after the cursor, including those that its destination will not want."""
        sql = "SELECT count(*) FROM changes WHERE source = ? AND id > ?"
        return int(self._db.execute(sql, (cursor.source, cursor.change_id))[0][0])

    def register(self, source: str, names: Iterable[str]) -> None:
        """Give each new destination a cursor at the source's latest event."""
        if new := set(names) - self.cursors(source).keys():
            with self._db.transaction():
                last = Changes(self._db).last_id_of(source)
                rows = ((source, name, last) for name in sorted(new))
                self._db.insert("deliveries", ("source", "name", "change_id"), rows, may_exist=True)

    def keep_only(self, source: str, names: Collection[str]) -> None:
        for name in self.cursors(source).keys() - set(names):
            self._db.write("DELETE FROM deliveries WHERE source = ? AND name = ?", source, name)

    def rewind(self, cursor: DeliveryCursor, after: int) -> None:
        """Move the cursor back. It never moves forward here, since that would lose events."""
        if after < cursor.change_id:
            self._set(cursor, f"change_id = ?, {_NO_BATCH}", after)

    def begin_batch(self, cursor: DeliveryCursor, end: int, nonce: str) -> None:
        self._set(cursor, "batch_end = ?, batch_nonce = ?", end, nonce)

    def note_received(self, cursor: DeliveryCursor, change_id: int, at: datetime) -> None:
        assignments = f"change_id = ?, delivered_at = ?, {_NO_BATCH}, {_NO_FAILURE}"
        self._set(cursor, assignments, change_id, iso(at))

    def pass_over(self, cursor: DeliveryCursor, change_id: int) -> None:
        """Move the cursor past events that the destination does not want."""
        self._set(cursor, f"change_id = ?, {_NO_BATCH}, {_NO_FAILURE}", change_id)

    def note_failed(
        self, cursor: DeliveryCursor, error: str, since: datetime, retry_at: datetime
    ) -> None:
        assignments = "failures = failures + 1, last_error = ?, failing_since = ?, retry_at = ?"
        self._set(cursor, assignments, error, iso(since), iso(retry_at))

    def _set(self, cursor: DeliveryCursor, assignments: str, *values: object) -> None:
        sql = f"UPDATE deliveries SET {assignments} WHERE source = ? AND name = ?"
        self._db.write(sql, *values, cursor.source, cursor.name)


def _cursor_from(row: Row) -> DeliveryCursor:
    source, name, change_id, end, nonce, delivered_at, failures, since, retry_at, error = row
    return DeliveryCursor(
        source=source,
        name=name,
        change_id=change_id,
        batch_end=end,
        batch_nonce=nonce,
        delivered_at=time_from(delivered_at),
        failures=failures,
        failing_since=time_from(since),
        retry_at=time_from(retry_at),
        last_error=error,
    )
