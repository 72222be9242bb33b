"""Runs a function in a child process, for a server that must stay free while it works.

The child starts in this module, so keep its imports light.
"""

import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from bylgja.model.errors import BylgjaError
from bylgja.system.processes import Peer, connect_to_parent

MOST_AT_ONCE = 4
_GRACE_SECONDS = 8  # the time that a stopped crawl gets to store what it has fetched


@dataclass(frozen=True, slots=True)
class TaskProgress:
    """What a task passed to its `on_progress`."""

    value: Any


class TaskProcess(Peer):
    """The child process of one task. It dies when the thread that started it ends."""

    def __init__(self, label: str) -> None:
        super().__init__(__name__, label, own_session=True)

    def begin(self, task: Callable[..., object], reports_progress: bool) -> None:
        """Hand over the task, which must be picklable. Raises OSError if the process has died."""
        self.connection.send((task, reports_progress))

    def receive(self) -> Any:
        """Return a TaskProgress or the task's result.

        Raises BylgjaError if the task failed, and EOFError or OSError if its process died.
        """
        message = self.connection.recv()
        if isinstance(message, BylgjaError):
            raise message
        return message


def terminate(processes: Sequence[subprocess.Popen[bytes]]) -> None:
    """Send SIGTERM, kill the processes that outlast the grace period, and reap them all."""
    deadline = time.monotonic() + _GRACE_SECONDS
    for process in processes:
        process.terminate()
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(deadline - time.monotonic(), 0))
        process.kill()
        with suppress(subprocess.TimeoutExpired):
            process.wait(1)


def main() -> None:
    """Run one task in the child process."""
    connection = connect_to_parent()

    def send(message: object) -> None:
        with suppress(OSError):  # a cancelled task's run must still be stored
            connection.send(message)

    def report(value: object) -> None:
        send(TaskProgress(value))

    try:
        task, reports_progress = connection.recv()
        send(task(on_progress=report) if reports_progress else task())
    except (BylgjaError, OSError) as error:
        send(BylgjaError(str(error)))  # not every error survives pickling
