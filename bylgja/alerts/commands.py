"""Lists the stored alerts, sends test messages, and validates the alert settings."""

from collections.abc import Iterator

from bylgja.alerts.delivery import send_directly
from bylgja.config.workspace import Workspace
from bylgja.model.alerts import Alert, Message
from bylgja.model.errors import Problem, UsageError
from bylgja.notify.destinations import SETTING, Sender, destinations
from bylgja.schedule.events import ping_address
from bylgja.store.store import open_store

_TEST = Message("test", (), "bylgja: a test", "Alerts from bylgja reach this destination.")


def list_alerts(workspace: Workspace, limit: int, *, only_undelivered: bool = False) -> list[Alert]:
    """Return the stored alerts, newest first."""
    with open_store(workspace, create=False) as store:
        if only_undelivered:
            return store.alerts.undelivered()[::-1][:limit]
        return store.alerts.recent(limit)


def send_test(workspace: Workspace) -> dict[str, str | None]:
    """Send a test message to each destination now, and store nothing.

    Return each destination's error, or None if the message arrived. Raise UsageError if no
    destination is set.
    """
    senders = list(map(Sender, destinations(workspace)))
    if not senders:
        raise UsageError(
            f"{SETTING} is not set, so alerts go only to the log and cron's mail. Put a line such "
            f"as {SETTING}=mailtos://user:password@example.org in {workspace.env_file}"
        )
    faults = send_directly(workspace, senders, _TEST)
    return {each.destination.name: fault for each, fault in zip(senders, faults, strict=True)}


def alert_setting_problems(workspace: Workspace) -> Iterator[Problem]:
    """Yield the problems with the alert and heartbeat URLs, without quoting any URL."""
    for destination in destinations(workspace):
        if fault := Sender(destination).fault:
            yield Problem(workspace.env_file, SETTING, f"{destination.name} {fault}.")
    if heartbeat := workspace.setting("BYLGJA_HEARTBEAT_URL"):
        try:
            ping_address(heartbeat, workspace.variables)
        except ValueError as error:
            yield Problem(workspace.env_file, "BYLGJA_HEARTBEAT_URL", str(error))
