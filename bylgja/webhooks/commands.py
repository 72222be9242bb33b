"""Chooses the destinations to send to: for `bylgja deliver`, and for the background sender."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bylgja.config.catalog import config_file, heading, headings, source_names, unknown_source
from bylgja.config.source import Source
from bylgja.config.source.loader import read_draft
from bylgja.config.workspace import Workspace
from bylgja.data.names import unknown
from bylgja.health.deliveries import DestinationState, destination_states
from bylgja.model import clock
from bylgja.model.errors import ConfigError, Problem, UsageError
from bylgja.store.store import open_store
from bylgja.system.background import announce_ready, loggable
from bylgja.webhooks.background import due_webhooks, log_delivery_event, update_cursors
from bylgja.webhooks.sending import Delivery, send

_LOCK_SECONDS = 120.0


@dataclass(slots=True)
class DeliveryReport:
    deliveries: list[Delivery] = field(default_factory=list)
    states: list[DestinationState] = field(default_factory=list)  # one for each delivery
    problems: list[Problem] = field(default_factory=list)  # of the configs that were left out


def deliver(
    workspace: Workspace,
    names: Sequence[str] = (),
    to: Sequence[str] = (),
    after: int | None = None,
) -> DeliveryReport:
    """Send what waits now, whatever the back-off. With `after`, replay from that event id.

    `to` names the only destinations to send to. Raise UsageError if one of them is unknown.
    """
    report, sources = DeliveryReport(), list[Source]()
    for name in _delivering(workspace, names):
        try:
            sources.append(read_draft(workspace, config_file(workspace, name)).finished())
        except ConfigError as error:
            report.problems += error.problems
    report.deliveries = [
        Delivery(source.name, webhook, after, _LOCK_SECONDS)
        for source in sources
        for webhook in source.deliver
        if not to or webhook.name in to
    ]
    known = [webhook.name for source in sources for webhook in source.deliver]
    for name in to:
        if name not in known and not report.problems:
            raise UsageError(unknown("destination", name, known))
    if not report.deliveries:
        return report
    with open_store(workspace) as store:
        for source in sources:
            update_cursors(store, source)
        send(workspace, store, report.deliveries)
        states = destination_states(workspace, store, [source.name for source in sources])
    report.states = [state for state in states if not to or state.destination in to]
    return report


def list_destinations(workspace: Workspace, names: Sequence[str] = ()) -> list[DestinationState]:
    sources = _delivering(workspace, names)
    with open_store(workspace, create=False) as store:
        return destination_states(workspace, store, sources) if sources else []


def _delivering(workspace: Workspace, names: Sequence[str]) -> list[str]:
    known = source_names(workspace)
    if not names or "all" in names:
        return [each.name for each in headings(workspace) if each.delivers and not each.is_retired]
    for name in names:
        if name not in known:
            raise unknown_source(workspace, name)
        if not heading(workspace, name).delivers:
            raise UsageError(
                f"{name} has no destination. Add one to {config_file(workspace, name)}, as in "
                '"deliver": [{"webhook": "${CRM_URL}"}]'
            )
    return list(dict.fromkeys(names))


def main() -> None:
    """Run the background sender."""
    home, mode, *names = sys.argv[1:]
    workspace, deliveries = Workspace(Path(home), dict(os.environ)), list[Delivery]()
    try:
        with open_store(workspace) as store:
            for name in names:
                draft = read_draft(workspace, config_file(workspace, name))
                # Without its invalid parts, a config could send what its `where` should keep back.
                if all(problem.is_warning for problem in draft.problems):
                    now = None if mode == "now" else clock.now()
                    due = due_webhooks(store, draft.source, now)
                    deliveries += (Delivery(name, webhook) for webhook in due)
            announce_ready()
            send(workspace, store, deliveries)
    except Exception as error:  # Nobody reads its stderr.
        log_delivery_event(workspace, "error", detail=loggable(error))
