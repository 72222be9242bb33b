"""Starts more of this program, and ties a child's life to its parent's."""

import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

_PR_SET_PDEATHSIG = 1


def python_command(module: str, *args: str) -> list[str]:
    """Runs `main()` of one of our modules, from this copy of the package, installed or not."""
    root = str(Path(__file__).resolve().parents[2])
    code = f"import sys; sys.path.insert(0, {root!r}); from {module} import main; main()"
    return [sys.executable, "-P", "-c", code, *args]


def die_with_parent(parent_pid: int) -> None:
    """Have the kernel kill this process when its parent dies, however stuck it is by then."""
    import ctypes

    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent_pid:  # it died before the request was made
        os._exit(1)


class Peer:
    """A child running `module`, which calls `connect_to_parent`. `label` is there for `ps`."""

    def __init__(self, module: str, label: str, *, own_session: bool = False) -> None:
        import subprocess
        from multiprocessing.connection import Pipe

        self.connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                python_command(module, label, str(theirs.fileno()), str(os.getpid())),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=own_session,
            )


def connect_to_parent() -> "Connection":
    """In a `Peer`: its end of the connection. From now on it dies with its parent."""
    from multiprocessing.connection import Connection

    descriptor, parent_pid = map(int, sys.argv[-2:])
    die_with_parent(parent_pid)
    os.set_inheritable(descriptor, False)
    return Connection(descriptor)
