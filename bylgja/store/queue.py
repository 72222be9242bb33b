"""The runs that wait for a worker. Read, decide and write in one transaction."""

import json
from dataclasses import asdict, replace
from datetime import datetime

from bylgja.model.queue import QueueEntry, Terms
from bylgja.model.runs import RunRequest
from bylgja.store.database import Database, Row, marks
from bylgja.store.encoding import storable, time_from, time_text

_FIXED = ("source", "batch", "work", "org", "queued_at")
_CHANGING = ("priority", "due_at", "failures", "losses", "worker", "taken_at")
_COLUMNS = (*_FIXED, *_CHANGING, "is_batch_failed")
_SELECT = f"SELECT id, {', '.join(_COLUMNS)} FROM queue_entries"


class Queue:
    def __init__(self, db: Database) -> None:
        self._db = db

    def entries(self) -> list[QueueEntry]:
        """Waiting and taken, the oldest first."""
        return list(map(_entry_from, self._db.execute(f"{_SELECT} ORDER BY id")))

    def of_source(self, source: str) -> list[QueueEntry]:
        rows = self._db.execute(f"{_SELECT} WHERE source = ? ORDER BY id", (storable(source),))
        return list(map(_entry_from, rows))

    def add(self, entry: QueueEntry) -> QueueEntry:
        """The entry, with its id."""
        work = json.dumps({"order": asdict(entry.run_request), "terms": asdict(entry.terms)})
        [(number,)] = self._db.write(
            f"INSERT INTO queue_entries ({', '.join(_COLUMNS)}) "
            f"VALUES ({marks(_COLUMNS)}) RETURNING id",
            *(entry.source, entry.terms.batch, work, entry.org, time_text(entry.queued_at)),
            *_changing(entry),
            int(entry.is_batch_failed),
        )
        return replace(entry, id=number)

    def update(self, entry: QueueEntry) -> None:
        columns = ", ".join(f"{name} = ?" for name in _CHANGING)
        self._db.write(
            f"UPDATE queue_entries SET {columns} WHERE id = ?", *_changing(entry), entry.id
        )

    def remove(self, entry: QueueEntry, *, has_failed: bool) -> bool | None:
        """If it was the last of its batch, whether all of them succeeded; otherwise None."""
        batch = entry.terms.batch
        with self._db.transaction():
            if has_failed:
                self._db.write(
                    "UPDATE queue_entries SET is_batch_failed = 1 WHERE batch = ?", batch
                )
            removed = self._db.write(
                "DELETE FROM queue_entries WHERE id = ? RETURNING is_batch_failed", entry.id
            )
            left = self._db.execute("SELECT 1 FROM queue_entries WHERE batch = ? LIMIT 1", (batch,))
        return not removed[0][0] if removed and not left else None

    def turns(self) -> dict[tuple[str, str | None], int]:
        """By priority and org: a number that is higher the later its last start was."""
        rows = self._db.execute("SELECT priority, org, turn FROM queue_turns")
        return {(priority, org or None): turn for priority, org, turn in rows}

    def note_turn(self, entry: QueueEntry) -> None:
        self._db.write(
            "INSERT INTO queue_turns (priority, org, turn) "
            "VALUES (?, ?, (SELECT coalesce(max(turn), 0) + 1 FROM queue_turns)) "
            "ON CONFLICT (priority, org) DO UPDATE SET turn = excluded.turn",
            entry.priority,
            entry.org or "",
        )


def _changing(entry: QueueEntry) -> tuple[str | int | None, ...]:
    due_at, taken_at = time_text(entry.due_at), time_text(entry.taken_at)
    return entry.priority, due_at, entry.failures, entry.losses, entry.worker, taken_at


def _entry_from(row: Row) -> QueueEntry:
    values = dict(zip(("id", *_COLUMNS), row, strict=True))
    work = json.loads(values["work"])
    tags = work["order"]["tags"]
    return QueueEntry(
        run_request=RunRequest(**work["order"] | {"tags": None if tags is None else tuple(tags)}),
        terms=Terms(**work["terms"]),
        queued_at=datetime.fromisoformat(values["queued_at"]),
        due_at=datetime.fromisoformat(values["due_at"]),
        taken_at=time_from(values["taken_at"]),
        is_batch_failed=bool(values["is_batch_failed"]),
        **{
            name: values[name] for name in ("id", "priority", "org", "failures", "losses", "worker")
        },
    )
