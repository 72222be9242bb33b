"""Starts more of this program, and ties a child's life to its parent's."""

import os
import signal
import sys
from pathlib import Path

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
