"""The schedules' watermarks, and the notes that the watchdog and install-cron keep.

Callers read, decide and write within one transaction.
"""

from datetime import datetime

from bylgja.model.clock import iso
from bylgja.model.schedules import Watermark
from bylgja.store.database import Database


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
