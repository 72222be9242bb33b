"""Stores each source's checkpoint: its failed pages, and the place where a run stopped."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from bylgja.model.clock import iso, parse_time
from bylgja.store.database import Database


@dataclass(frozen=True, slots=True)
class CheckpointRow:
    name: str
    at: datetime
    payload: dict[str, Any]


class Checkpoints:
    def __init__(self, db: Database) -> None:
        self._db = db

    def of(self, source: str) -> list[CheckpointRow]:
        rows = self._db.execute(
            "SELECT name, at, payload FROM leftovers WHERE source = ? ORDER BY name", [source]
        )
        return [
            CheckpointRow(name, parse_time(at), json.loads(payload)) for name, at, payload in rows
        ]

    def replace(self, source: str, names: Iterable[str], rows: Iterable[CheckpointRow]) -> None:
        """Delete the rows with these names, and add `rows`."""
        with self._db.transaction():
            self._db.executemany(
                f"DELETE FROM leftovers WHERE {self._db.has('name')}",
                [(source, name) for name in names],
            )
            self._db.insert(
                "leftovers",
                ("source", "name", "at", "payload"),
                [(source, row.name, iso(row.at), json.dumps(row.payload)) for row in rows],
            )
