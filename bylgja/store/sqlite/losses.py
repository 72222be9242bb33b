"""Notices that a new SQLite database takes the place of one that was deleted or emptied."""

import os

from bylgja.model import clock
from bylgja.store.database import LOSS_NOTE
from bylgja.store.sqlite.backups import ID_NOTE, Backups
from bylgja.store.sqlite.connection import SqliteDatabase, marker_of


def has_existed(backups: Backups) -> bool:
    """Return whether there has been a database at this path."""
    return marker_of(backups.database).exists() or bool(backups.all())


def note_creation(db: SqliteDatabase, backups: Backups) -> None:
    """Give a new database its id, and note any loss. Call it in the transaction that creates it."""
    notes = [(ID_NOTE, os.urandom(4).hex())]
    if has_existed(backups):
        notes.append((LOSS_NOTE, clock.iso(clock.now())))
    db.insert("schedule_notes", ("name", "value"), notes)
