"""Lets the wakes that cron starts together load their libraries two at a time.

A wake needs three times the memory of a bare Python to claim an occurrence. The gate only saves
memory: a wake that cannot use it goes on. Waiting wakes have loaded this module, so it imports
next to nothing, not even pathlib.
"""

# ruff: noqa: PTH112, PTH118

import fcntl
import os
import time

_LANES = 2
_POLL_SECONDS = 0.05
_LONGEST_WAIT_SECONDS = 180  # so that a wake that hangs cannot stop the others

_held: list[int] = []  # this process's descriptors of the lock files


def enter_gate(home: str) -> None:
    """Wait for one of the lanes, and keep it until `leave_gate` or the end of the process."""
    # This may be no workspace, and then no `data` folder must be made in it.
    if not any(os.path.isdir(os.path.join(home, name)) for name in ("data", "configs")):
        return
    try:
        _lock_any([_open(home, "gate")], fcntl.LOCK_SH)
        _lock_any([_open(home, f"gate-{number}") for number in range(_LANES)], fcntl.LOCK_EX)
    except OSError:
        leave_gate()


def leave_gate() -> None:
    while _held:
        os.close(_held.pop())


def await_empty_gate(home: str) -> None:
    """Wait until every wake that has reached the gate has left it."""
    try:
        _lock_any([_open(home, "gate")], fcntl.LOCK_EX)
    except OSError:
        return
    finally:
        leave_gate()


def _open(home: str, name: str) -> int:
    path, flags = os.path.join(home, "data", "wakes", name), os.O_RDWR | os.O_NOFOLLOW
    try:
        _held.append(os.open(path, flags))
    except FileNotFoundError:
        from pathlib import Path

        from bylgja.system.files import open_shared

        _held.append(open_shared(Path(path), flags))
    return _held[-1]


def _lock_any(descriptors: list[int], kind: int) -> None:
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    while time.monotonic() < deadline:
        for descriptor in descriptors:
            try:
                return fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
        time.sleep(_POLL_SECONDS)
    return None
