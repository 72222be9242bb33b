"""Stores the schedules' watermarks, the notes of the watchdog and install-cron, and pending runs.

Callers read, decide and write within one transaction.
"""

import json
from dataclasses import asdict, replace
from datetime import datetime

from bylgja.model import clock
from bylgja.model.clock import iso
from bylgja.model.runs import RunRequest
from bylgja.model.schedules import Batch, QueueEntry, RetryPolicy, Watermark
from bylgja.store.database import Database, Row
from bylgja.store.encoding import storable, time_from, time_text

_FIXED = ("source", "batch", "org", "queued_at", "local_schedule", "is_batch_failed")
_CHANGING = ("work", "priority", "due_at", "failures", "losses", "lock_name", "worker", "taken_at")
_AS_STORED = ("id", "priority", "org", "failures", "losses", "worker")
_COLUMNS = (*_FIXED, *_CHANGING)


class Claims:
    def __init__(self, db: Database) -> None:
        self._db = db

    def marks(self) -> dict[str, Watermark]:
        rows = self._db.execute("SELECT schedule, timing_key, at FROM schedule_marks")
        return {name: Watermark(key, datetime.fromisoformat(at)) for name, key, at in rows}

    def set_mark(self, schedule: str, watermark: Watermark) -> None:
        self._db.write(
            "INSERT INTO schedule_marks (schedule, timing_key, at) VALUES (?, ?, ?) ON CONFLICT "
            "(schedule) DO UPDATE SET timing_key = excluded.timing_key, at = excluded.at",
            schedule,
            watermark.timing_key,
            iso(watermark.at),
        )

    def note(self, name: str) -> str | None:
        rows = self._db.execute("SELECT value FROM schedule_notes WHERE name = ?", (name,))
        return rows[0][0] if rows else None

    def set_note(self, name: str, value: str) -> None:
        self._db.write(
            "INSERT INTO schedule_notes (name, value) VALUES (?, ?) "
            "ON CONFLICT (name) DO UPDATE SET value = excluded.value",
            name,
            value,
        )


class Queue:
    def __init__(self, db: Database) -> None:
        self._db = db

    def entries(self) -> list[QueueEntry]:
        """Return the workers' entries, waiting or taken, oldest first."""
        return self._select("local_schedule IS NULL")

    def of_source(self, source: str) -> list[QueueEntry]:
        """Return the workers' entries for one source, oldest first."""
        return self._select("local_schedule IS NULL AND source = ?", storable(source))

    def local_entries(self, schedule: str | None = None) -> list[QueueEntry]:
        """Return the local entries of one schedule, or of all, oldest first."""
        if schedule is None:
            return self._select("local_schedule IS NOT NULL")
        return self._select("local_schedule = ?", storable(schedule))

    def add(self, entry: QueueEntry) -> QueueEntry:
        """Store the entry, and return it with its id."""
        number = self._db.add_row(
            "queue_entries",
            _COLUMNS,
            *(entry.source, entry.batch.id, entry.org, time_text(entry.queued_at)),
            entry.run_request.schedule if entry.is_local else None,
            int(entry.is_batch_failed),
            *_changing(entry),
        )
        return replace(entry, id=number)

    def update(self, entry: QueueEntry) -> None:
        """Do nothing if the entry has been removed."""
        columns = ", ".join(f"{name} = ?" for name in _CHANGING)
        self._db.write(
            f"UPDATE queue_entries SET {columns} WHERE id = ?", *_changing(entry), entry.id
        )

    def remove(self, entry: QueueEntry, *, has_failed: bool = False) -> bool | None:
        """Return whether its whole batch succeeded, or None if some of the batch is left."""
        batch = entry.batch.id
        with self._db.transaction():
            if has_failed:
                self._db.write(
                    "UPDATE queue_entries SET is_batch_failed = 1 WHERE batch = ?", batch
                )
            removed = self._db.execute(
                "SELECT is_batch_failed FROM queue_entries WHERE id = ?", (entry.id,)
            )
            self._db.write("DELETE FROM queue_entries WHERE id = ?", entry.id)
            left = self._db.execute("SELECT 1 FROM queue_entries WHERE batch = ? LIMIT 1", (batch,))
        return not removed[0][0] if removed and not left else None

    def last_starts(self) -> dict[tuple[str, str | None], int]:
        """Return a sequence number for the last start of each (priority, org)."""
        rows = self._db.execute("SELECT priority, org, turn FROM queue_turns")
        return {(priority, org or None): number for priority, org, number in rows}

    def record_start(self, entry: QueueEntry) -> None:
        self._db.write(
            "INSERT INTO queue_turns (priority, org, turn) "
            "VALUES (?, ?, (SELECT coalesce(max(turn), 0) + 1 FROM queue_turns)) "
            "ON CONFLICT (priority, org) DO UPDATE SET turn = excluded.turn",
            entry.priority,
            entry.org or "",
        )

    def _select(self, condition: str, *values: object) -> list[QueueEntry]:
        query = f"SELECT id, {', '.join(_COLUMNS)} FROM queue_entries WHERE {condition} ORDER BY id"
        return [_entry_from(row).on_clock(clock.now()) for row in self._db.execute(query, values)]


def _changing(entry: QueueEntry) -> tuple[str | int | None, ...]:
    # The keys of `work` keep the spelling that release 1.0.0 stored.
    terms = {
        "retries": entry.retry_policy.retries,
        "retry_delay_seconds": entry.retry_policy.delay_seconds,
        "ping_url": entry.batch.ping_url,
        "is_claimed": entry.batch.is_claimed,
        "is_started": entry.batch.is_started,
        "needs_browser": entry.needs_browser,
    }
    return (
        json.dumps({"order": asdict(entry.run_request), "terms": terms}),
        *(entry.priority, time_text(entry.due_at), entry.failures, entry.losses),
        *(entry.lock, entry.worker, time_text(entry.taken_at)),
    )


def _entry_from(row: Row) -> QueueEntry:
    values = dict(zip(("id", *_COLUMNS), row, strict=True))
    work = json.loads(values["work"])
    terms, tags = work["terms"], work["order"].get("tags")
    return QueueEntry(
        run_request=RunRequest(**work["order"] | {"tags": None if tags is None else tuple(tags)}),
        batch=Batch(
            values["batch"], terms["ping_url"], terms["is_claimed"], terms.get("is_started", False)
        ),
        needs_browser=terms.get("needs_browser", False),
        retry_policy=RetryPolicy(terms["retries"], terms["retry_delay_seconds"]),
        queued_at=datetime.fromisoformat(values["queued_at"]),
        due_at=datetime.fromisoformat(values["due_at"]),
        taken_at=time_from(values["taken_at"]),
        is_local=values["local_schedule"] is not None,
        is_batch_failed=bool(values["is_batch_failed"]),
        lock=values["lock_name"],
        **{name: values[name] for name in _AS_STORED},
    )
