"""Starts schedules on request, for both the API and the dashboard."""

import subprocess
import threading

from flask import current_app
from werkzeug.exceptions import TooManyRequests

from bylgja.config.workspace import Workspace
from bylgja.runner.processes import trigger_detached

MOST_TRIGGERED = 64


class Triggers:
    """The processes of the schedules that were started here and have not ended."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._names: dict[int, str] = {}  # the schedule of each live process

    def start(self, workspace: Workspace, name: str) -> None:
        """Start the schedule and return at once. The run continues even if this server stops."""
        with self._lock:
            if len(self._names) >= MOST_TRIGGERED:
                raise TooManyRequests(
                    f"{MOST_TRIGGERED} triggered schedules are still running, which is the limit. "
                    "Try again when one has ended."
                )
            process = trigger_detached(workspace, name)
            self._names[process.pid] = name
        threading.Thread(target=self._reap, args=(process,), daemon=True).start()

    def running(self) -> set[str]:
        with self._lock:
            return set(self._names.values())

    def _reap(self, process: "subprocess.Popen[bytes]") -> None:
        process.wait()
        with self._lock:
            del self._names[process.pid]


def triggers() -> Triggers:
    found: Triggers = current_app.config["TRIGGERS"]
    return found
