"""Alerts, their messages, and the incidents that they report."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from bylgja.model.clock import iso

AlertKind = Literal[
    "trouble", "reminder", "recovery", "repair", "warning", "watch", "summary", "test"
]

SETTING = "BYLGJA_ALERT_URLS"
WRITTEN_URL = "url-"  # starts the name of a recipient that is not just a variable

# A run's warnings that start with this are about `health.auto_repair`, and go into its alert.
REPAIR_NOTE = "Automatic repair: "
REPAIR_TAKEN_BACK = f"{REPAIR_NOTE}it was tried, and taken back with all that it stored."


def repair_lock_name(source: str) -> str:
    """Return the name of the lock that a run holds for as long as it may repair its source."""
    return f"repair:{source}"


@dataclass(frozen=True, slots=True)
class Audience:
    """Who an alert is for. A recipient is named by its variable, or by a digest of its URL."""

    names: tuple[str, ...] = (SETTING,)
    rules: tuple[str, ...] = ()  # the ids of a digest's watch rules
    others: tuple[str, ...] = ()  # those who hear of the same things in another message


@dataclass(frozen=True, slots=True)
class Message:
    """An alert's text. It has no secrets, and no control characters except the body's newlines."""

    kind: AlertKind
    sources: tuple[str, ...]
    title: str
    body: str
    audience: Audience = Audience()


@dataclass(frozen=True, slots=True)
class FailedAttempts:
    """The failed attempts to send one alert to one destination."""

    count: int = 0
    # It was slow to fail, or a later alert arrived, so it is retried after the others.
    is_set_aside: bool = False


@dataclass(frozen=True, slots=True)
class Alert:
    """A stored message and the state of its delivery."""

    id: int
    at: datetime
    message: Message
    reached: frozenset[str]  # the keys of the destinations that have received it
    failures: Mapping[str, FailedAttempts]  # by the destination's key
    attempts: int  # the number of failed attempts, at all destinations together
    last_error: str | None
    delivered_at: datetime | None

    def as_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "at": iso(self.at),
            "kind": self.message.kind,
            "sources": list(self.message.sources),
            "to": list(self.message.audience.names),
            "title": self.message.title,
            "body": self.message.body,
            "delivered_at": iso(self.delivered_at) if self.delivered_at else None,
            "failed_attempts": self.attempts,
            "last_error": self.last_error,
        }


@dataclass(frozen=True, slots=True)
class Incident:
    """An ongoing problem with a source, the disk or the schedule file."""

    subject: str
    since: datetime
    told_at: datetime | None = None  # when the last alert about it was raised
    first_run: int = 0  # the runs with this sequence number or a higher one belong to it
