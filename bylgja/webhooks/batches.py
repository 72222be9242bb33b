"""Cuts the events that a destination wants into batches, and signs them."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from hashlib import blake2b
from itertools import accumulate, islice, takewhile

from standardwebhooks import webhooks

from bylgja.config.source import Webhook
from bylgja.data.events import Event
from bylgja.model.query import parse_condition
from bylgja.store.deliveries import DeliveryCursor
from bylgja.store.encoding import to_json
from bylgja.store.store import Store

MOST_EVENTS = 100
MOST_BYTES = 500_000


@dataclass(frozen=True, slots=True)
class EventBatch:
    ids: tuple[int, ...]
    nonce: str  # new for each batch, so that a receiver does not take a replay for a repeat
    body: bytes

    @property
    def message_id(self) -> str:
        """The same whenever these events are sent again as this batch."""
        return f"msg_{blake2b(repr((self.nonce, self.ids)).encode(), digest_size=16).hexdigest()}"

    def headers(self, secret: str | None, now: datetime) -> dict[str, str]:
        headers = {
            "Content-Type": "application/json",
            "webhook-id": self.message_id,
            "webhook-timestamp": str(int(now.timestamp())),
        }
        if secret:
            signer = webhooks.Webhook(secret)
            headers["webhook-signature"] = signer.sign(self.message_id, now, self.body)
        return headers


class Backlog:
    """The events that wait for one destination, up to `last_id`."""

    def __init__(self, store: Store, webhook: Webhook, cursor: DeliveryCursor) -> None:
        self.last_id = store.changes.last_id_of(cursor.source)
        self._source = cursor.source
        self._unread = _wanted(store, webhook, cursor, self.last_id)
        self._events: list[tuple[Event, bytes]] = []
        self._begun = cursor.batch_end, cursor.batch_nonce
        self._most_bytes = MOST_BYTES
        self.is_truncated = False

    def next_batch(self) -> EventBatch | None:
        """Return the oldest events, beginning with the batch that an earlier attempt left."""
        self._events += map(_with_json, islice(self._unread, MOST_EVENTS - len(self._events)))
        if not self._events:
            return None
        (end, nonce), self._begun = self._begun, (None, None)
        ids = [event.change.id or 0 for event, _ in self._events]
        count = sum(id_ <= (end or 0) for id_ in ids)
        if not (count and nonce):
            sizes = accumulate(len(text) for _, text in self._events)
            count, nonce = max(sum(size <= self._most_bytes for size in sizes), 1), _nonce()
        changes = b",".join(text for _, text in self._events[:count])
        body = b'{"source":%s,"changes":[%s]}' % (to_json(self._source).encode(), changes)
        return EventBatch(tuple(ids[:count]), nonce, body)

    def drop(self, received: EventBatch) -> None:
        del self._events[: len(received.ids)]
        self.is_truncated = False

    def shrink(self, refused: EventBatch) -> bool:
        """Make the next batch smaller than one that was too large. Return False if it cannot be.

        An event that is too large by itself is sent without its values, so that it holds up no
        other.
        """
        if len(refused.ids) > 1:
            self._most_bytes = sum(len(text) for _, text in self._events[: len(refused.ids)]) // 2
            return True
        if self.is_truncated:
            return False
        event = self._events[0][0]
        bare: dict[str, object] = event.as_json() | {
            "fields": {},
            "record": None,
            "truncated": True,
        }
        self._events[0], self.is_truncated = (event, to_json(bare).encode()), True
        self._begun = refused.ids[0], _nonce()
        return True


def _nonce() -> str:
    return secrets.token_hex(16)


def _with_json(event: Event) -> tuple[Event, bytes]:
    return event, to_json(event.as_json()).encode()


def _wanted(store: Store, webhook: Webhook, cursor: DeliveryCursor, last: int) -> Iterator[Event]:
    conditions = list(map(parse_condition, webhook.where))
    changes = store.changes.select([cursor.source], after=cursor.change_id)
    for change, record in store.with_records(takewhile(lambda c: (c.id or 0) <= last, changes)):
        if change.kind in webhook.on and all(each.holds(record) for each in conditions):
            yield Event(change, record)
