"""Lets the wakes that cron starts together load their libraries a few at a time.

A wake needs several times more memory to claim an occurrence than to find out that one may be due.
The gate only saves memory: a wake that cannot use it goes on. Keep the imports light.
"""

import fcntl
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from bylgja.config.workspace import Workspace
from bylgja.system.files import open_shared

_LANES = 2
_POLL_SECONDS = 0.05
_LONGEST_WAIT_SECONDS = 180  # so that a wake that hangs cannot stop the others


@contextmanager
def through_gate(workspace: Workspace) -> Iterator[Callable[[], None]]:
    """Wait for a lane, and yield a function that leaves it before the block ends."""
    with ExitStack() as held:
        with suppress(OSError):
            # Without a `data` folder this may be no workspace, and then none must be made.
            if workspace.data_dir.is_dir() or workspace.configs_dir.is_dir():
                _lock_any([_open(workspace, "gate", held)], fcntl.LOCK_SH)
                lanes = [_open(workspace, f"gate-{number}", held) for number in range(_LANES)]
                _lock_any(lanes, fcntl.LOCK_EX)
        yield held.close


def await_empty_gate(workspace: Workspace) -> None:
    """Wait until every wake that has reached the gate has left it."""
    with suppress(OSError), ExitStack() as held:
        _lock_any([_open(workspace, "gate", held)], fcntl.LOCK_EX)


def _open(workspace: Workspace, name: str, held: ExitStack) -> int:
    descriptor = open_shared(workspace.data_dir / "wakes" / name, os.O_RDWR | os.O_NOFOLLOW)
    held.callback(os.close, descriptor)
    return descriptor


def _lock_any(descriptors: Sequence[int], kind: int) -> None:
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    while time.monotonic() < deadline:
        for descriptor in descriptors:
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
                return
        time.sleep(_POLL_SECONDS)
