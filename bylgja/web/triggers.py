"""Starts schedules on request, and sees their processes off."""

import subprocess
import threading

from flask import current_app
from werkzeug.exceptions import TooManyRequests

from bylgja.config.workspace import Workspace
from bylgja.runner.processes import trigger_detached

MOST_AT_ONCE = 64


class Triggers:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._names: dict[int, str] = {}  # the schedule of each live process

    def start(self, workspace: Workspace, name: str) -> None:
        """Returns at once. The run outlives this server."""
        with self._lock:
            if len(self._names) >= MOST_AT_ONCE:
                raise TooManyRequests(
                    f"{MOST_AT_ONCE} triggered schedules are still running, which is the limit. "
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
