"""Starts `schedule run` as a process of its own."""

import os
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from bylgja.config.schedule.loader import load_timetable
from bylgja.config.workspace import Workspace
from bylgja.schedule.events import schedule_log
from bylgja.system.files import open_shared
from bylgja.system.processes import die_with_parent, python_command
from bylgja.system.signals import Shutdown

_POLL_SECONDS = 0.2


def _wake_command(workspace: Workspace, name: str) -> list[str]:
    """Return the command that starts the schedule's due occurrence, or else its lost turns."""
    return _command(workspace, name, "--if-due", "--restart-lost")


def wake_detached(workspace: Workspace, name: str) -> None:
    _detach(workspace, _wake_command(workspace, name))


def wake_attached(workspace: Workspace, name: str) -> "subprocess.Popen[bytes]":
    """Start a wake that shares this process's output, and dies with it."""
    parent = os.getpid()
    return subprocess.Popen(
        _wake_command(workspace, name),
        stdin=subprocess.DEVNULL,
        start_new_session=True,  # Ctrl-C reaches it once, through its parent
        preexec_fn=lambda: die_with_parent(parent),
    )


@contextmanager
def awaited_wakes(workspace: Workspace, shutdown: Shutdown) -> Iterator[Callable[[str], None]]:
    """Yield a function that wakes a schedule. The block's end waits for those processes."""
    children: list[subprocess.Popen[bytes]] = []
    try:
        yield lambda name: children.append(wake_attached(workspace, name))
    finally:
        while not shutdown.is_requested and any(child.poll() is None for child in children):
            shutdown.pause(_POLL_SECONDS)
        for child in children:
            child.terminate()
        for child in children:
            child.wait()


def trigger_detached(workspace: Workspace, name: str) -> "subprocess.Popen[bytes]":
    """Run the schedule now and return at once. Raises UsageError if it is unknown or broken."""
    load_timetable(workspace).find(name)
    return _detach(workspace, _command(workspace, name))


def _command(workspace: Workspace, name: str, *flags: str) -> list[str]:
    words = ("--home", str(workspace.home), "schedule", "run", *flags, "--", name)
    return python_command("bylgja.cli.main", *words)


def _detach(workspace: Workspace, command: Sequence[str]) -> "subprocess.Popen[bytes]":
    """Start it without cron's pipes, so that cron does not wait. Its stderr goes to the log."""
    with ExitStack() as stack:
        log = subprocess.DEVNULL
        with suppress(OSError):
            log = open_shared(schedule_log(workspace), os.O_WRONLY | os.O_APPEND)
            stack.callback(os.close, log)
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=log,
            start_new_session=True,
        )
