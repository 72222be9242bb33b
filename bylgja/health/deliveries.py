"""The state of each destination that a config delivers its changes to."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from typing import Any

from bylgja.config.catalog import config_file, heading, source_names
from bylgja.config.source import Webhook
from bylgja.config.source.loader import read_draft
from bylgja.config.workspace import Workspace
from bylgja.model import clock
from bylgja.model.health import STATES, Check, State
from bylgja.model.text import count_of
from bylgja.store.deliveries import DeliveryCursor
from bylgja.store.store import Store

_FAILING_AFTER = timedelta(hours=1)


@dataclass(frozen=True, slots=True)
class DestinationState:
    """It holds neither the URL nor the secret, so all of it may be shown."""

    source: str
    destination: str
    state: State  # ok, warning or failing
    cursor: int | None  # None until the destination's first run or delivery
    waiting: int  # events after the cursor, before `on` and `where` are applied
    delivered_at: datetime | None
    failing_since: datetime | None
    failures: int
    retry_at: datetime | None
    error: str | None

    @property
    def detail(self) -> str:
        waiting = f"{count_of(self.waiting, 'event')} waiting."
        return " ".join(filter(None, (f"Delivery to {self.destination}:", self.error, waiting)))

    @property
    def next_step(self) -> str:
        return f"Check the receiver and the config, then: bylgja deliver --source {self.source}"

    def as_json(self) -> dict[str, Any]:
        return {
            name: clock.iso(value) if isinstance(value, datetime) else value
            for name, value in asdict(self).items()
        }


def destination_states(
    workspace: Workspace, store: Store, sources: Sequence[str] = ()
) -> list[DestinationState]:
    """Return the state of each destination of the named sources, or of all that have a config."""
    now, states = clock.now(), []
    for name in sources or source_names(workspace):
        if heading(workspace, name).delivers:
            cursors = store.deliveries.cursors(name)
            for webhook in read_draft(workspace, config_file(workspace, name)).source.deliver:
                states.append(_state(store, name, webhook, cursors.get(webhook.name), now))
    return states


def troubled_among(
    workspace: Workspace, states: Sequence[DestinationState]
) -> list[DestinationState]:
    """Return those that are not `ok`, worst first. A disabled source's are left out."""
    troubled = (s for s in states if s.state != "ok" and heading(workspace, s.source).enabled)
    return sorted(troubled, key=lambda each: STATES.index(each.state))


def delivery_checks(workspace: Workspace, store: Store) -> Iterator[Check]:
    """Yield one check, or none if no config has a destination."""
    states = destination_states(workspace, store)
    if troubled := troubled_among(workspace, states):
        worst = troubled[0]
        names = ", ".join(f"{each.destination} ({each.source})" for each in troubled)
        detail = f"Changes are not reaching {names}. {worst.detail}"
        yield Check("deliveries", worst.state, detail, worst.next_step)
    elif count := len(states):
        yield Check("deliveries", "ok", f"{count_of(count, 'destination')}, and none is failing.")


def _state(
    store: Store, source: str, webhook: Webhook, stored: DeliveryCursor | None, now: datetime
) -> DestinationState:
    cursor = stored or DeliveryCursor(source, webhook.name, 0)
    error = webhook.error or cursor.last_error
    is_lasting = cursor.failing_since and now - cursor.failing_since > _FAILING_AFTER
    return DestinationState(
        source=source,
        destination=webhook.name,
        state="failing" if is_lasting else "warning" if error else "ok",
        cursor=cursor.change_id if stored else None,
        waiting=store.deliveries.count_waiting(cursor) if stored else 0,
        delivered_at=cursor.delivered_at,
        failing_since=cursor.failing_since,
        failures=cursor.failures,
        retry_at=cursor.retry_at,
        error=error,
    )
