"""Sends each destination the events that wait for it, in order and at least once.

One thread does all the work in the database. Each destination has a generator, which yields its
slow calls (a request, or a pause) to a pool of threads. A slow destination therefore delays no
other, and any number of them need only one connection to the database.
"""

import os
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from http import HTTPStatus

from bylgja.config.source import Webhook
from bylgja.config.workspace import Workspace
from bylgja.fetch.outside import request_outside
from bylgja.fetch.response import parse_retry_after
from bylgja.model import clock
from bylgja.model.paths import is_part_of
from bylgja.model.query import parse_condition
from bylgja.store.deliveries import DeliveryCursor, delivery_lock_name
from bylgja.store.store import Store
from bylgja.webhooks.background import LONGEST_BACKOFF, log_delivery_event
from bylgja.webhooks.batches import Backlog, EventBatch

_NO_BACKOFF_FOR = timedelta(minutes=1)
_LOCK_POLL_SECONDS = 0.1
_TIMEOUT_SECONDS = 30.0


@dataclass(frozen=True, slots=True)
class Refusal:
    reason: str  # a sentence, without the URL
    is_too_large: bool = False
    retry_seconds: float = 0


_Steps = Generator[Callable[[], Refusal | None], Refusal | None, None]


def retry_time(failing_since: datetime, now: datetime, asked_seconds: float = 0) -> datetime:
    """Return when to try again: after half the time that the outage has lasted, or as asked."""
    outage = now - failing_since
    seconds = outage.total_seconds() / 2 if outage > _NO_BACKOFF_FOR else 0
    return now + timedelta(
        seconds=min(max(seconds, asked_seconds), LONGEST_BACKOFF.total_seconds())
    )


@dataclass(slots=True)
class Delivery:
    """One attempt to send all that waits for a destination, and what came of it."""

    source: str
    webhook: Webhook
    after: int | None = None  # first move the cursor back to this event
    lock_seconds: float = 0  # how long to wait for another sender to finish
    sent: int = 0
    truncated: int = 0
    error: str | None = None


def send(workspace: Workspace, store: Store, deliveries: Sequence[Delivery]) -> None:
    """Carry out the deliveries at the same time, and fill in their results."""
    with ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor(max(len(deliveries), 1)))
        waiting: dict[Future[Refusal | None], _Steps] = {}

        def resume(steps: _Steps, result: Refusal | None) -> None:
            with suppress(StopIteration):
                waiting[pool.submit(steps.send(result))] = steps

        for delivery in deliveries:
            resume(stack.enter_context(closing(_Sender(workspace, store, delivery).steps())), None)
        while waiting:
            for future in wait(waiting, return_when=FIRST_COMPLETED).done:
                resume(waiting.pop(future), future.result())


class _Sender:
    """Carries out one delivery, under its destination's lock."""

    def __init__(self, workspace: Workspace, store: Store, delivery: Delivery) -> None:
        self._workspace, self._store, self._delivery = workspace, store, delivery
        self._source, self._webhook = delivery.source, delivery.webhook

    def steps(self) -> _Steps:
        delivery, deliveries = self._delivery, self._store.deliveries
        name, holder = (
            delivery_lock_name(self._source, self._webhook.name),
            f"a delivery (pid {os.getpid()})",
        )
        deadline, after = time.monotonic() + delivery.lock_seconds, delivery.after
        while True:
            while not (lock := self._store.locks.acquire(name, holder)):
                if time.monotonic() >= deadline:
                    delivery.error = "Another process is still sending to it."
                    return
                yield partial(time.sleep, _LOCK_POLL_SECONDS)
            with lock:
                if after is not None and (cursor := self._cursor()):
                    deliveries.rewind(cursor, after)
                after = None
                if cursor := self._cursor():
                    yield from self._send_backlog(cursor)
            # A sender that found the lock held has left its run's events to this one.
            cursor = self._cursor()
            if delivery.error or not (cursor and deliveries.count_waiting(cursor)):
                return

    def _cursor(self) -> DeliveryCursor | None:
        return self._store.deliveries.cursors(self._source).get(self._webhook.name)

    def _send_backlog(self, cursor: DeliveryCursor) -> _Steps:
        """The cursor moves after the answer, so a kill repeats a batch and never loses one."""
        deliveries = self._store.deliveries
        if deliveries.count_waiting(cursor) and (error := self._renaming_error()):
            self._note_failed(Refusal(error))
            return
        backlog = Backlog(self._store, self._webhook, cursor)
        received_id = cursor.change_id
        while batch := backlog.next_batch():
            if error := self._webhook.error:
                self._note_failed(Refusal(error))
                return
            deliveries.begin_batch(cursor, batch.ids[-1], batch.nonce)
            refusal = yield partial(_post, self._workspace, self._webhook, batch)
            if refusal is None:
                deliveries.note_received(cursor, received_id := batch.ids[-1], clock.now())
                self._note_sent(batch, backlog.is_truncated)
                backlog.drop(batch)
            elif not (refusal.is_too_large and backlog.shrink(batch)):
                self._note_failed(refusal)
                return
        if backlog.last_id > received_id:
            deliveries.pass_over(cursor, backlog.last_id)

    def _renaming_error(self) -> str | None:
        """Return an error if `where` may name a renamed field, and so would drop every event."""
        if pending := self._store.edits.pending(self._source):
            return f"`{pending.command}` did not finish. Run it again."
        done = self._store.edits.last_renaming(self._source)
        if not (done and done.field) or done.field in self._store.catalog.field_names(
            [self._source]
        ):
            return None
        paths = (parse_condition(each).fields[0] for each in self._webhook.where)
        if any(is_part_of(path, done.field) for path in paths):
            return f"Its `where` names {done.field}, which is now {done.new}. Update the config."
        return None

    def _note_sent(self, batch: EventBatch, is_truncated: bool) -> None:
        self._delivery.sent += len(batch.ids)
        self._delivery.truncated += is_truncated
        event = "truncated" if is_truncated else "delivered"
        self._log(event, id=batch.message_id, events=len(batch.ids), last=batch.ids[-1])

    def _note_failed(self, refusal: Refusal) -> None:
        self._delivery.error, now = refusal.reason, clock.now()
        if cursor := self._cursor():
            since = min(cursor.failing_since or now, now)
            retry_at = retry_time(since, now, refusal.retry_seconds)
            self._store.deliveries.note_failed(cursor, refusal.reason, since, retry_at)
        self._log("undelivered", detail=refusal.reason)

    def _log(self, event: str, **details: object) -> None:
        to = self._webhook.name
        log_delivery_event(self._workspace, event, source=self._source, to=to, **details)


def _post(workspace: Workspace, webhook: Webhook, batch: EventBatch) -> Refusal | None:
    """Return None if the batch was received. Never raise."""
    headers = batch.headers(webhook.secret, clock.now())
    reply = request_outside(
        workspace, webhook.url, timeout_seconds=_TIMEOUT_SECONDS, body=batch.body, headers=headers
    )
    if reply.fault is None:
        return None
    if reply.status is None:
        return Refusal(f"The request failed: {reply.fault.rstrip('.')}.")
    if 300 <= reply.status < 400:
        return Refusal(f"It answered with a redirect ({reply.fault}). Give the final URL.")
    retry_after, date = (reply.headers.get(name, "") for name in ("Retry-After", "Date"))
    return Refusal(
        f"It answered {reply.fault}.",
        is_too_large=reply.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
        retry_seconds=parse_retry_after(retry_after, date, time.time()) or 0,
    )
