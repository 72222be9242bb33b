"""Remembers a `source` command until it has finished, so that no run sees half of its work.

The notes are in the database, which every worker shares. They are read under the source's lock.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from datetime import datetime

from bylgja.store.database import Database
from bylgja.store.schedules import Claims


@dataclass(frozen=True, slots=True)
class PendingEdit:
    command: str  # running it again finishes the edit
    is_stored: bool = False  # the database has been changed
    details: Mapping[str, str] = field(default_factory=dict)  # what later steps cannot work out


@dataclass(frozen=True, slots=True)
class Renaming:
    """A finished rename. A copy of the config that is no newer than `at` is out of date."""

    field: str | None  # the field's old name, or None if the source itself was renamed
    new: str
    at: datetime


class SourceEdits:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._notes = Claims(db)

    def pending(self, source: str) -> PendingEdit | None:
        text = self._notes.note(f"editing:{source}")
        return PendingEdit(**json.loads(text)) if text else None

    def set_pending(self, source: str, edit: PendingEdit | None) -> None:
        self._put(f"editing:{source}", edit and asdict(edit))

    def last_renaming(self, source: str) -> Renaming | None:
        if not (text := self._notes.note(f"renamed:{source}")):
            return None
        old, new, at = json.loads(text)
        return Renaming(old, new, datetime.fromisoformat(at))

    def set_renaming(self, source: str, done: Renaming | None) -> None:
        self._put(f"renamed:{source}", done and [done.field, done.new, done.at.isoformat()])

    def _put(self, name: str, value: object) -> None:
        if value:
            self._notes.set_note(name, json.dumps(value))
        else:
            self._db.write("DELETE FROM schedule_notes WHERE name = ?", name)
