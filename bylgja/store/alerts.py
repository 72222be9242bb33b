"""Stores alerts, open incidents, and the cursors of watch rules."""

import json
from collections.abc import Callable, Iterable, Set
from dataclasses import asdict, replace
from datetime import datetime

from bylgja.model.alerts import Alert, Audience, FailedAttempts, Incident, Message
from bylgja.model.clock import iso
from bylgja.store.database import Database, Row
from bylgja.store.encoding import time_from, time_text, to_json

_SELECT = (
    "SELECT id, at, kind, sources, title, body, reached, attempts, last_error, delivered_at, "
    "audience, failures FROM alerts"
)


class Alerts:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, message: Message, at: datetime) -> None:
        self._db.write(
            "INSERT INTO alerts (at, kind, sources, title, body, reached, attempts, audience) "
            "VALUES (?, ?, ?, ?, ?, '[]', 0, ?)",
            iso(at),
            message.kind,
            to_json(message.sources),
            message.title,
            message.body,
            to_json(asdict(message.audience)),
        )

    def get(self, alert_id: int) -> Alert | None:
        rows = self._db.execute(f"{_SELECT} WHERE id = ?", (alert_id,))
        return _alert_from(rows[0]) if rows else None

    def recent(self, limit: int) -> list[Alert]:
        """Return the latest alerts, newest first."""
        rows = self._db.execute(f"{_SELECT} ORDER BY id DESC LIMIT ?", (limit,))
        return list(map(_alert_from, rows))

    def undelivered(self) -> list[Alert]:
        """Return the alerts that some destination has not received, oldest first."""
        rows = self._db.execute(f"{_SELECT} WHERE delivered_at IS NULL ORDER BY id")
        return list(map(_alert_from, rows))

    def note_reached(self, alert_id: int, keys: Set[str], wanted: Set[str], at: datetime) -> None:
        """Record that the destinations in `keys` have received the alert.

        It is marked as delivered once all those in `wanted` have.
        """
        with self._db.transaction():
            for [text] in self._db.execute("SELECT reached FROM alerts WHERE id = ?", (alert_id,)):
                reached = {*json.loads(text), *keys}
                self._db.execute(
                    "UPDATE alerts SET reached = ?, delivered_at = ? WHERE id = ?",
                    (to_json(sorted(reached)), iso(at) if wanted <= reached else None, alert_id),
                )

    def note_failed(self, alert_id: int, key: str, error: str) -> None:
        """Record a failed attempt to send the alert to the destination with this key."""
        with self._db.transaction():
            self._change_failures(alert_id, key, lambda past: replace(past, count=past.count + 1))
            self._db.write(
                "UPDATE alerts SET attempts = attempts + 1, last_error = ? WHERE id = ?",
                error,
                alert_id,
            )

    def set_aside(self, alert_ids: Iterable[int], key: str) -> None:
        """Record that the destination's other alerts go ahead of these."""
        with self._db.transaction():
            for alert_id in alert_ids:
                self._change_failures(alert_id, key, lambda past: replace(past, is_set_aside=True))

    def _change_failures(
        self, alert_id: int, key: str, change: Callable[[FailedAttempts], FailedAttempts]
    ) -> None:
        for [text] in self._db.execute("SELECT failures FROM alerts WHERE id = ?", (alert_id,)):
            failures = json.loads(text)
            failures[key] = asdict(change(FailedAttempts(**failures.get(key, {}))))
            self._db.write(
                "UPDATE alerts SET failures = ? WHERE id = ?", to_json(failures), alert_id
            )

    def prune(self, before: datetime) -> None:
        """Delete the alerts that were delivered before the given time."""
        self._db.write("DELETE FROM alerts WHERE delivered_at < ?", iso(before))

    def incidents(self) -> dict[str, Incident]:
        rows = self._db.execute("SELECT subject, since, told_at, first_run FROM incidents")
        return {
            subject: Incident(subject, datetime.fromisoformat(since), time_from(told_at), first_run)
            for subject, since, told_at, first_run in rows
        }

    def set_incident(self, incident: Incident) -> None:
        self._db.write(
            "INSERT INTO incidents (subject, since, told_at, first_run) VALUES (?, ?, ?, ?) "
            "ON CONFLICT (subject) DO UPDATE SET since = excluded.since, "
            "told_at = excluded.told_at, first_run = excluded.first_run",
            incident.subject,
            iso(incident.since),
            time_text(incident.told_at),
            incident.first_run,
        )

    def close_incident(self, subject: str) -> None:
        self._db.write("DELETE FROM incidents WHERE subject = ?", subject)

    def cursors(self) -> dict[str, int]:
        """Return, for each watched source, the id of the last change that its rules have seen."""
        rows = self._db.execute("SELECT source, change_id FROM watch_cursors")
        return {source: int(change_id) for source, change_id in rows}

    def set_cursor(self, source: str, change_id: int) -> None:
        self._db.write(
            "INSERT INTO watch_cursors (source, change_id) VALUES (?, ?) "
            "ON CONFLICT (source) DO UPDATE SET change_id = excluded.change_id",
            source,
            change_id,
        )

    def drop_cursor(self, source: str) -> None:
        self._db.write("DELETE FROM watch_cursors WHERE source = ?", source)


def _alert_from(row: Row) -> Alert:
    alert_id, at, kind, sources, title, body, reached, attempts, last_error, delivered_at = row[:-2]
    audience = Audience(**{key: tuple(names) for key, names in json.loads(row[-2]).items()})
    return Alert(
        id=alert_id,
        at=datetime.fromisoformat(at),
        message=Message(kind, tuple(json.loads(sources)), title, body, audience),
        reached=frozenset(json.loads(reached)),
        failures={key: FailedAttempts(**each) for key, each in json.loads(row[-1]).items()},
        attempts=attempts,
        last_error=last_error,
        delivered_at=time_from(delivered_at),
    )
