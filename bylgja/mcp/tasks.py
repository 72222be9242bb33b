"""Runs a slow tool in a child process, which ends when the call or the server does.

The child starts in this module, so it must not import the SDK, which takes a second.
"""

import signal
import subprocess
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

import anyio

from bylgja.model.errors import BylgjaError
from bylgja.model.runs import Progress
from bylgja.system.processes import Peer, connect_to_parent

_T = TypeVar("_T")

MOST_AT_ONCE = 4
_GRACE_SECONDS = 8  # the time that a stopped crawl gets to store what it has fetched


class Tasks:
    """The running child processes.

    Use this only from the event loop's thread, because a child process dies when the thread that
    started it ends.
    """

    def __init__(self) -> None:
        self._running: list[subprocess.Popen[bytes]] = []

    async def run(
        self,
        task: Callable[..., _T],
        on_progress: Callable[[Progress], Awaitable[None]] | None = None,
    ) -> _T:
        """Run `task`, which must be picklable, in a child process and return its result.

        If the call is cancelled, the process gets SIGTERM. Raises BylgjaError if the task fails.
        """
        if len(self._running) >= MOST_AT_ONCE:
            raise BylgjaError(
                f"{MOST_AT_ONCE} crawls or previews are running. Wait for one to end."
            )
        peer = Peer(__name__, "mcp", own_session=True)
        self._running.append(peer.process)
        try:
            peer.connection.send((task, on_progress is not None))
            while True:
                await anyio.wait_readable(peer.connection.fileno())
                message = peer.connection.recv()
                if isinstance(message, BylgjaError):
                    raise message
                if not (on_progress and isinstance(message, Progress)):
                    result: _T = message
                    return result
                await on_progress(message)
        except (EOFError, OSError):
            raise BylgjaError(
                "The tool's process died. See list_runs and the server's log."
            ) from None
        finally:
            peer.connection.close()
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(_terminate, [peer.process])
            self._running.remove(peer.process)

    def stop_and_raise_signal(self, number: int) -> None:
        """Let the tasks end cleanly, and then let the signal kill this process.

        A normal exit is not possible, because the thread that reads stdin cannot be interrupted.
        """
        signal.signal(number, signal.SIG_DFL)
        _terminate(self._running)
        signal.raise_signal(number)


def _terminate(processes: list[subprocess.Popen[bytes]]) -> None:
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
        with suppress(OSError):  # a cancelled call's run must still be stored
            connection.send(message)

    try:
        task, reports_progress = connection.recv()
        send(task(on_progress=send) if reports_progress else task())
    except (BylgjaError, OSError) as error:
        send(BylgjaError(str(error)))  # not every error survives pickling
