"""Sends the stored alerts, from a process of its own, so that no destination holds anything up."""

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
# An alert that a destination keeps refusing must not keep all later ones from it.
_ATTEMPTS_IN_ORDER = 3
_MOST_FAILURES_A_PASS = 5


def alert_log(workspace: Workspace) -> Path:
    """No source's name holds a `+`, so this is no source's log."""
    return workspace.log_dir / "+alerts.log"


def log_alert_event(workspace: Workspace, event: str, **details: object) -> None:
    with suppress(OSError):
        append_line(alert_log(workspace), log_line(event, details))


def start_delivery(workspace: Workspace) -> None:
    """Returns when all is sent, or after two seconds of sending. The sender goes on alone."""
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
    deadline = time.monotonic() + _SENDING_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)


def deliver(workspace: Workspace, senders: Sequence[Sender]) -> None:
    """Give each destination what it lacks, oldest first. One process at a time does this."""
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
                if wanted <= alert.reached:  # the one that was missing has been taken out
                    store.alerts.note_reached(alert.id, set(), wanted, clock.now())
            list(pool.map(lambda sender: _send_undelivered(workspace, sender, wanted), senders))


def main() -> None:
    """The sender's process. It closes its output to say that it is about to send."""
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
    """It is marked only afterwards: a kill in between repeats an alert rather than losing it."""
    destination = sender.destination
    if fault := sender.send(alert.message):
        store.alerts.note_failed(alert.id, f"{destination.name} {fault}")
    else:
        store.alerts.note_reached(alert.id, {destination.key}, wanted, clock.now())
    event = "undelivered" if fault else "delivered"
    log_alert_event(workspace, event, alert=alert.id, to=destination.name, detail=fault)
    return not fault
