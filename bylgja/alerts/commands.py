"""Lists the stored alerts, sends tests and summaries, and validates the alert settings."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from bylgja.alerts.delivery import deliver, log_alert, send_directly
from bylgja.config.catalog import config_file, headings, source_names, unknown_source
from bylgja.config.recipients import read_notify_lists
from bylgja.config.schedule.loader import load_timetable
from bylgja.config.workspace import Workspace
from bylgja.model import clock
from bylgja.model.alerts import SETTING, Alert, Message
from bylgja.model.errors import Problem, UsageError
from bylgja.notify.destinations import Destination, Sender, destinations
from bylgja.notify.routing import destinations_of
from bylgja.schedule.events import ping_address
from bylgja.store.store import open_store

if TYPE_CHECKING:
    from bylgja.alerts.summary import Summary

_TEST = Message("test", (), "bylgja: a test", "Alerts from bylgja reach this destination.")


def list_alerts(workspace: Workspace, limit: int, *, only_undelivered: bool = False) -> list[Alert]:
    """Return the stored alerts, newest first."""
    with open_store(workspace, create=False) as store:
        if only_undelivered:
            return store.alerts.undelivered()[::-1][:limit]
        return store.alerts.recent(limit)


def send_test(workspace: Workspace, sources: Sequence[str] = ()) -> dict[str, str | None]:
    """Send a test message to each destination now, and store nothing.

    With `sources`, only their `notify` lists are tried. Return each destination's error, or None
    if the message arrived. Raise UsageError if there is no destination.
    """
    found: dict[str, Destination] = {} if sources else {d.key: d for d in destinations(workspace)}
    for name in sources or [each.name for each in headings(workspace) if not each.is_retired]:
        if name not in source_names(workspace):
            raise unknown_source(workspace, name)
        for recipient in read_notify_lists(config_file(workspace, name)).recipients:
            for destination in destinations_of(workspace, name, recipient):
                found.setdefault(destination.key, destination)
    if sources and not found:
        raise UsageError(
            f"There is no `notify` in {', '.join(sources)}. To try {SETTING}, leave --source out."
        )
    if not found:
        raise _no_destination(workspace, "alerts go only to the log and cron's mail")
    senders = list(map(Sender, found.values()))
    faults = send_directly(workspace, senders, _TEST)
    return {each.destination.name: fault for each, fault in zip(senders, faults, strict=True)}


def make_summary(workspace: Workspace, since: datetime) -> "Summary":
    from bylgja.alerts.summary import summarize

    with open_store(workspace, create=False) as store:
        changes = store.changes.select(since=since)
        return summarize(workspace, store, load_timetable(workspace), since, changes)


def send_summary(workspace: Workspace, message: Message) -> Alert:
    """Store the summary as an alert, send what waits, and return the alert as it is then."""
    if not destinations(workspace):
        raise _no_destination(workspace, "the summary has nowhere to go")
    with open_store(workspace) as store:
        with store.transaction():
            store.alerts.add(message, clock.now())
            [stored] = store.alerts.recent(1)
        log_alert(workspace, message)
        deliver(workspace)
        return store.alerts.get(stored.id) or stored


def _no_destination(workspace: Workspace, consequence: str) -> UsageError:
    return UsageError(
        f"{SETTING} is not set, so {consequence}. Put a line such "
        f"as {SETTING}=mailtos://user:password@example.org in {workspace.env_file}"
    )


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
