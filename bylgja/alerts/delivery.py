"""Sends the stored alerts from a separate process, so that a slow destination delays nothing."""

import os
import shlex
import signal
import sys
import time
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

from bylgja.config.workspace import Workspace
from bylgja.model import clock
from bylgja.model.alerts import Alert, FailedAttempts, Message
from bylgja.model.text import one_line
from bylgja.notify.destinations import Destination, Sender
from bylgja.notify.routing import AddressBook
from bylgja.store.store import Store, open_store
from bylgja.system.background import announce_ready, await_senders, loggable, start_sender
from bylgja.system.log import log_if_possible

LOCK = "+alerts"

_Result = TypeVar("_Result")
_SENDING_SECONDS = 2.0
_SENDER_LIFE_SECONDS = 600
_SLOW_SECONDS = 3.0
# A pass retries the oldest alerts until this many have failed, and then as many of the least tried.
_MOST_FAILURES = 5
_LATE_AFTER = timedelta(minutes=15)


def alert_log(workspace: Workspace) -> Path:
    """Return the alert log's path. It cannot clash with a source's log: no name has a `+`."""
    return workspace.log_dir / "+alerts.log"


def log_alert_event(workspace: Workspace, event: str, **details: object) -> None:
    log_if_possible(alert_log(workspace), event, details)


def log_alert(workspace: Workspace, message: Message) -> None:
    log_alert_event(workspace, "alert", kind=message.kind, title=message.title, body=message.body)


def with_directions(workspace: Workspace, message: Message) -> Message:
    """Say where a next step's commands work. They name no workspace, and mail is read elsewhere."""
    if "\n  Next: " not in message.body:
        return message
    steps = [("cd", str(workspace.home))]
    if (activate := Path(sys.prefix, "bin", "activate")).is_file():
        steps.append((".", str(activate)))
    first = one_line(" && ".join(map(shlex.join, steps)))
    directions = f"To run a command, log in to {os.uname().nodename} and start with: {first}"
    return replace(message, body=f"{message.body}\n{directions}")


def start_delivery(workspace: Workspace) -> None:
    """Start the sender process, and wait until it has finished or has sent for two seconds.

    The sender keeps running after this returns.
    """
    sender = start_sender(__name__, [str(workspace.home)], workspace.variables)
    await_senders([sender], _SENDING_SECONDS)


def destination_lock(key: str) -> str:
    """Return the name of the lock that a process holds while it sends to one destination."""
    return f"{LOCK}:{key}"


def deliver(workspace: Workspace, on_ready: Callable[[], object] = lambda: None) -> None:
    """Send each destination the alerts that it has not received, in a thread of its own."""
    book = AddressBook(workspace)
    due: dict[str, Destination] = {}
    with open_store(workspace) as store:
        for alert in store.alerts.undelivered():
            wanted = book.destinations(alert.message)
            if wanted and wanted.keys() <= alert.reached:  # the failing one is no longer set
                store.alerts.note_reached(alert.id, set(), wanted.keys(), clock.now())
            due |= {key: each for key, each in wanted.items() if key not in alert.reached}
    senders = list(map(Sender, due.values()))
    on_ready()
    _for_each(workspace, senders, lambda sender: _send_undelivered(workspace, sender))


def send_directly(
    workspace: Workspace, senders: Sequence[Sender], message: Message
) -> list[str | None]:
    """Send a message that is not stored. Return each sender's error, or None if it arrived."""
    return _for_each(workspace, senders, lambda sender: sender.send(message))


def main() -> None:
    """Run the sender process."""
    signal.alarm(_SENDER_LIFE_SECONDS)
    workspace = Workspace(Path(sys.argv[1]), dict(os.environ))
    try:
        deliver(workspace, announce_ready)
    except Exception as error:  # Nobody reads its stderr.
        log_alert_event(workspace, "error", detail=loggable(error))


def _for_each(
    workspace: Workspace, senders: Sequence[Sender], work: Callable[[Sender], _Result]
) -> list[_Result]:
    from concurrent.futures import ThreadPoolExecutor  # only a process that sends needs these

    from bylgja.fetch.network import network_environment

    with network_environment(workspace), ThreadPoolExecutor(len(senders) or 1) as pool:
        return list(pool.map(work, senders))


def _send_undelivered(workspace: Workspace, sender: Sender) -> None:
    """Make one pass over a destination's alerts, unless another process is doing so.

    That process looks for new alerts after it frees the lock, so none need wait for it.
    """
    key, failures = sender.destination.key, 0
    tried: set[int] = set()
    wanted: dict[int, Set[str]] = {}  # the keys of all the destinations of each alert
    refused: list[int] = []  # since the last one that arrived
    with open_store(workspace) as store:

        def due() -> list[Alert]:
            book = AddressBook(workspace)
            waiting = [each for each in store.alerts.undelivered() if each.id not in tried]
            for each in waiting:
                if each.id not in wanted:
                    wanted[each.id] = book.destinations(each.message).keys()
            return _in_sending_order((a for a in waiting if key in wanted[a.id]), key, failures)

        while due() and (lock := store.locks.acquire(destination_lock(key))):
            with lock:
                for alert in due():
                    tried.add(alert.id)
                    if not _send(workspace, store, sender, alert, wanted[alert.id]):
                        failures += 1
                        refused.append(alert.id)
                        break
                    if refused:
                        store.alerts.set_aside(refused, key)
                        refused.clear()


def _in_sending_order(alerts: Iterable[Alert], key: str, failures: int) -> list[Alert]:
    """Return the alerts to send to a destination, after so many failures in this pass.

    The oldest go first, so that a backlog arrives in order. Repeated failures mean that either the
    destination is down or those alerts are bad, so the rest then get their turn. A new alert is
    always tried.
    """

    def past(alert: Alert) -> FailedAttempts:
        return alert.failures.get(key, FailedAttempts())

    waiting = [alert for alert in alerts if key not in alert.reached]
    if failures < _MOST_FAILURES:
        return sorted(waiting, key=lambda alert: past(alert).is_set_aside)
    if failures < 2 * _MOST_FAILURES:
        return sorted(waiting, key=lambda alert: past(alert).count)
    return [alert for alert in waiting if not past(alert).count]


def _send(
    workspace: Workspace, store: Store, sender: Sender, alert: Alert, wanted: Set[str]
) -> bool:
    """Send one alert, and return whether it arrived.

    The result is recorded after sending, so a kill in between repeats the alert and never loses it.
    """
    destination, started = sender.destination, time.monotonic()
    message = with_directions(workspace, alert.message)
    if clock.now() - alert.at > _LATE_AFTER:  # A later alert may have overtaken it.
        note = f"Delayed: this alert was raised at {clock.iso(alert.at)}."
        message = replace(message, body=f"{message.body}\n\n{note}")
    if fault := sender.send(message):
        store.alerts.note_failed(alert.id, destination.key, f"{destination.name} {fault}")
        if time.monotonic() - started > _SLOW_SECONDS:
            store.alerts.set_aside([alert.id], destination.key)
    else:
        store.alerts.note_reached(alert.id, {destination.key}, wanted, clock.now())
    event = "undelivered" if fault else "delivered"
    log_alert_event(workspace, event, alert=alert.id, to=destination.name, detail=fault)
    return not fault
