"""Posts one batch, and says why it was not received."""

import time
from dataclasses import dataclass
from http import HTTPStatus

from bylgja.config.source import Webhook
from bylgja.config.workspace import Workspace
from bylgja.fetch.outside import request_outside
from bylgja.fetch.response import parse_retry_after
from bylgja.model import clock
from bylgja.webhooks.batches import EventBatch

_TIMEOUT_SECONDS = 30.0


@dataclass(frozen=True, slots=True)
class Refusal:
    reason: str  # a sentence, without the URL
    is_too_large: bool = False
    retry_seconds: float = 0


def post(workspace: Workspace, webhook: Webhook, batch: EventBatch) -> Refusal | None:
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
