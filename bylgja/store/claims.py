"""Which occurrences have been claimed. Read, decide and write in one transaction."""

from datetime import datetime

from bylgja.model.clock import iso
from bylgja.model.schedules import Turn, Watermark
from bylgja.store.database import Database
from bylgja.store.encoding import storable


class Claims:
    def __init__(self, db: Database) -> None:
        self._db = db

    def marks(self) -> dict[str, Watermark]:
        rows = self._db.execute("SELECT schedule, timing_key, at FROM schedule_marks")
        return {name: Watermark(key, datetime.fromisoformat(at)) for name, key, at in rows}

    def set_mark(self, schedule: str, mark: Watermark) -> None:
        self._db.write(
            "INSERT INTO schedule_marks (schedule, timing_key, at) VALUES (?, ?, ?) ON CONFLICT "
            "(schedule) DO UPDATE SET timing_key = excluded.timing_key, at = excluded.at",
            schedule,
            mark.timing_key,
            iso(mark.at),
        )

    def turns(self, schedule: str) -> list[Turn]:
        rows = self._db.execute(
            "SELECT source, claimed_at, lock_name, is_restart FROM schedule_turns "
            "WHERE schedule = ? ORDER BY source",
            (storable(schedule),),
        )
        return [
            Turn(schedule, source, datetime.fromisoformat(claimed_at), lock, bool(is_restart))
            for source, claimed_at, lock, is_restart in rows
        ]

    def set_turn(self, turn: Turn) -> None:
        """A source has one turn a schedule: this takes the place of an older one."""
        self._db.write(
            "INSERT INTO schedule_turns (schedule, source, claimed_at, lock_name, is_restart) "
            "VALUES (?, ?, ?, ?, ?) ON CONFLICT (schedule, source) DO UPDATE SET claimed_at = "
            "excluded.claimed_at, lock_name = excluded.lock_name, is_restart = excluded.is_restart",
            turn.schedule,
            turn.source,
            iso(turn.claimed_at),
            turn.lock,
            int(turn.is_restart),
        )

    def close_turn(self, turn: Turn) -> None:
        """A newer turn of the same source stays."""
        self._db.write(
            "DELETE FROM schedule_turns WHERE schedule = ? AND source = ? AND claimed_at = ?",
            turn.schedule,
            turn.source,
            iso(turn.claimed_at),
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
