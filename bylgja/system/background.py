"""Starts senders: processes that deliver alerts or changes, and may outlive their command."""

import os
import select
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from bylgja.model.errors import BylgjaError
from bylgja.system.processes import python_command

_STARTING_SECONDS = 15.0  # for Python and its libraries to load, on a busy machine


def start_sender(
    module: str, args: Sequence[str], variables: Mapping[str, str], *, is_awaited: bool = True
) -> "subprocess.Popen[bytes]":
    """Run the module's `main()`, which must call `announce_ready` before it sends."""
    return subprocess.Popen(
        python_command(module, *args),
        env={**os.environ, **variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE if is_awaited else subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def await_senders(senders: Sequence["subprocess.Popen[bytes]"], sending_seconds: float) -> None:
    """Wait until they are ready to send, and then until they end or the time is up."""
    deadline = time.monotonic() + _STARTING_SECONDS
    for process in senders:
        assert process.stdout
        with process.stdout as ready:
            select.select([ready], [], [], max(deadline - time.monotonic(), 0))
    deadline = time.monotonic() + sending_seconds
    for process in senders:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(deadline - time.monotonic(), 0))


def announce_ready() -> None:
    """In a sender, close stdout, which tells its parent that it has loaded."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def loggable(error: Exception) -> str:
    """Describe the error that ended a sender. A library's own message might quote a secret URL."""
    if isinstance(error, BylgjaError):
        return str(error)
    reason = error.strerror if isinstance(error, OSError) else None
    return ": ".join(filter(None, (type(error).__name__, reason)))
