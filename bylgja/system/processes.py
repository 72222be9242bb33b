"""Starts child processes that run our own modules, and that die with their parent."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

_PR_SET_PDEATHSIG = 1


def python_command(module: str, *args: str) -> list[str]:
    """Return the command that runs a module's `main()` from this copy of the package."""
    root = str(Path(__file__).resolve().parents[2])
    code = f"import sys; sys.path.insert(0, {root!r}); from {module} import main; main()"
    return [sys.executable, "-P", "-c", code, *args]


def die_with_parent(parent_pid: int) -> None:
    """Have the kernel kill this process when its parent dies, however stuck it is by then."""
    import ctypes

    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent_pid:  # The parent died before the call above.
        os._exit(1)


class Peer:
    """A child process running `module`, which calls `connect_to_parent`. `ps` shows `label`."""

    def __init__(self, module: str, label: str, *, own_session: bool = False) -> None:
        import subprocess
        from multiprocessing.connection import Pipe

        self._own_session = own_session
        self.connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                python_command(module, label, str(theirs.fileno()), str(os.getpid())),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=own_session,
            )

    def kill(self) -> None:
        """Kill and reap the child. If it has its own session, kill all that it started too."""
        if self._own_session and self.process.returncode is None:  # A reaped id may be reused.
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.wait()
        self.connection.close()


def connect_to_parent() -> "Connection":
    """Return a `Peer`'s own end of the connection, and make it die with its parent."""
    from multiprocessing.connection import Connection

    descriptor, parent_pid = map(int, sys.argv[-2:])
    die_with_parent(parent_pid)
    os.set_inheritable(descriptor, False)
    return Connection(descriptor)
