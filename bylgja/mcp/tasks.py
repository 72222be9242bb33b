"""Runs a slow tool in a child process, which ends when the call or the server does."""

import signal
import subprocess
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

from bylgja.model.errors import BylgjaError
from bylgja.model.runs import Progress
from bylgja.system.tasks import MOST_AT_ONCE, TaskProcess, TaskProgress, terminate

_T = TypeVar("_T")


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
        peer = TaskProcess("mcp")
        self._running.append(peer.process)
        try:
            peer.begin(task, on_progress is not None)
            while True:
                await anyio.wait_readable(peer.connection.fileno())
                message = peer.receive()
                if not (on_progress and isinstance(message, TaskProgress)):
                    result: _T = message
                    return result
                await on_progress(message.value)
        except (EOFError, OSError):
            raise BylgjaError(
                "The tool's process died. See list_runs and the server's log."
            ) from None
        finally:
            peer.connection.close()
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(terminate, [peer.process])
            self._running.remove(peer.process)

    def stop_and_raise_signal(self, number: int) -> None:
        """Let the tasks end cleanly, and then let the signal kill this process.

        A normal exit is not possible, because the thread that reads stdin cannot be interrupted.
        """
        signal.signal(number, signal.SIG_DFL)
        terminate(self._running)
        signal.raise_signal(number)
