"""An alert, and the trouble that it tells of."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from bylgja.model.clock import iso

AlertKind = Literal["trouble", "reminder", "recovery", "watch", "test"]


@dataclass(frozen=True, slots=True)
class Message:
    """Plain text, with no secret and no control character but the body's line ends."""

    kind: AlertKind
    sources: tuple[str, ...]
    title: str
    body: str


@dataclass(frozen=True, slots=True)
class Alert:
    """A stored message."""

    id: int
    at: datetime
    message: Message
    reached: frozenset[str]  # the keys of the destinations that have it
    attempts: int  # that failed
    last_error: str | None
    delivered_at: datetime | None

    def as_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "at": iso(self.at),
            "kind": self.message.kind,
            "sources": list(self.message.sources),
            "title": self.message.title,
            "body": self.message.body,
            "delivered_at": iso(self.delivered_at) if self.delivered_at else None,
            "failed_attempts": self.attempts,
            "last_error": self.last_error,
        }


@dataclass(frozen=True, slots=True)
class Incident:
    """A source, or the disk, that is bad now."""

    subject: str
    since: datetime
    told_at: datetime | None = None  # of the last alert about it
