"""Sends the stored alerts from a separate process, so that a slow destination delays nothing."""

import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Sequence, Set
from contextlib import suppress
from pathlib import Path

from bylgja.config.workspace import Workspace
from bylgja.model import clock
from bylgja.model.alerts import Alert
from bylgja.model.errors import BylgjaError
from bylgja.notify.destinations import Sender, destinations
from bylgja.store.store import Store, open_store
from bylgja.system.log import append_line, log_line
from bylgja.system.processes import python_command

LOCK = "+alerts"

_STARTING_SECONDS = 15.0  # for Python and Apprise to load, on a busy machine
_SENDING_SECONDS = 2.0
_LOCK_SECONDS = 120.0
_POLL_SECONDS = 0.02
_SENDER_LIFE_SECONDS = 600
# After this many failures an alert no longer blocks later alerts to the same destination.
_ATTEMPTS_IN_ORDER = 3
_MOST_FAILURES_A_PASS = 5


def alert_log(workspace: Workspace) -> Path:
    """Return the alert log's path. It cannot clash with a source's log: no name has a `+`."""
    return workspace.log_dir / "+alerts.log"


def log_alert_event(workspace: Workspace, event: str, **details: object) -> None:
    with suppress(OSError):
        append_line(alert_log(workspace), log_line(event, details))


def start_delivery(workspace: Workspace) -> None:
    """Start the sender process, and wait until it has finished or has sent for two seconds.

    The sender keeps running after this returns.
    """
    process = subprocess.Popen(
        python_command(__name__, str(workspace.home)),
        env={**os.environ, **workspace.variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    if process.stdout:
        with process.stdout as ready:
            select.select([ready], [], [], _STARTING_SECONDS)
    with suppress(subprocess.TimeoutExpired):
        process.wait(_SENDING_SECONDS)


def deliver(workspace: Workspace, senders: Sequence[Sender]) -> None:
    """Send each destination the alerts that it has not received, oldest first.

    A lock ensures that only one process does this at a time.
    """
    from concurrent.futures import ThreadPoolExecutor  # only the sender's process needs it

    wanted = {sender.destination.key for sender in senders}
    deadline = time.monotonic() + _LOCK_SECONDS
    with open_store(workspace) as store:
        while not (lock := store.locks.acquire(LOCK, f"process {os.getpid()}")):
            if time.monotonic() > deadline:
                return
            time.sleep(_POLL_SECONDS)
        with lock, ThreadPoolExecutor(len(senders)) as pool:
            for alert in store.alerts.undelivered():
                if wanted <= alert.reached:  # the failing destination is no longer set
                    store.alerts.note_reached(alert.id, set(), wanted, clock.now())
            list(pool.map(lambda sender: _send_undelivered(workspace, sender, wanted), senders))


def main() -> None:
    """Run the sender process. It closes stdout to tell its parent that it is ready to send."""
    signal.alarm(_SENDER_LIFE_SECONDS)
    workspace = Workspace(Path(sys.argv[1]), dict(os.environ))
    senders = list(map(Sender, destinations(workspace)))
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    try:
        deliver(workspace, senders)
    except (BylgjaError, OSError) as error:
        log_alert_event(workspace, "error", detail=error)


def _send_undelivered(workspace: Workspace, sender: Sender, wanted: Set[str]) -> None:
    failures = 0
    with open_store(workspace) as store:
        for alert in store.alerts.undelivered():
            if sender.destination.key in alert.reached:
                continue
            if not _send(workspace, store, sender, alert, wanted):
                failures += 1
                if alert.attempts < _ATTEMPTS_IN_ORDER or failures == _MOST_FAILURES_A_PASS:
                    return


def _send(
    workspace: Workspace, store: Store, sender: Sender, alert: Alert, wanted: Set[str]
) -> bool:
    """Send one alert, and return whether it arrived.

    The result is recorded after sending, so a kill in between repeats the alert and never loses it.
    """
    destination = sender.destination
    if fault := sender.send(alert.message):
        store.alerts.note_failed(alert.id, f"{destination.name} {fault}")
    else:
        store.alerts.note_reached(alert.id, {destination.key}, wanted, clock.now())
    event = "undelivered" if fault else "delivered"
    log_alert_event(workspace, event, alert=alert.id, to=destination.name, detail=fault)
    return not fault
