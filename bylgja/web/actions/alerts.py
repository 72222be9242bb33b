"""Starts the tasks that send a test alert, or a webhook's waiting events."""

from functools import partial

from bylgja.alerts.commands import send_test
from bylgja.config.workspace import Workspace
from bylgja.health.deliveries import DestinationState
from bylgja.model.errors import ConfigError
from bylgja.web.actions.tasks import WebTask, tasks
from bylgja.webhooks.commands import deliver, list_destinations

_TEST_SECONDS = 180
_DELIVERY_SECONDS = 600


def start_test(workspace: Workspace) -> WebTask:
    """The task's result has each destination's error, or None if the message arrived."""
    task = WebTask("test", "alerts", _TEST_SECONDS, "Sending a test to each destination.")
    return tasks().start(task, partial(send_test, workspace))


def start_delivery(workspace: Workspace, source: str) -> WebTask:
    """The task's result is the state of each of the source's webhooks."""
    list_destinations(workspace, [source])  # refuses a source that has none
    task = WebTask("delivery", source, _DELIVERY_SECONDS, "Sending the events that wait.")
    return tasks().start(task, partial(_deliver, workspace, source))


def _deliver(workspace: Workspace, source: str) -> list[DestinationState]:
    report = deliver(workspace, [source])
    if report.problems:
        raise ConfigError(report.problems)
    return report.states
