"""Reports what happens to schedules: in their log, and by pings to a monitor such as Healthchecks.

A ping's URL is a secret.
"""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from bylgja.config.variables import fill_variables
from bylgja.config.workspace import Workspace
from bylgja.system.log import append_line, log_line

# How the scheduler and a worker report an event: its name, and its details.
EventLog = Callable[[str, Mapping[str, object]], None]

PingKind = Literal["start", "success", "fail"]

TIMEOUT_SECONDS = 5.0


def schedule_log(workspace: Workspace) -> Path:
    """Return the log's path. It cannot clash with a source's log: no source's name has a `+`."""
    return workspace.log_dir / "+schedules.log"


def log_event(
    workspace: Workspace, event: str, source: str | None = None, **details: object
) -> None:
    """Append to the source's log, or else to the schedules' log. Write errors are ignored."""
    file = workspace.log_dir / f"{source}.log" if source else schedule_log(workspace)
    with suppress(OSError):
        append_line(file, log_line(event, {"source": source, **details}))


def ping_address(written: str, variables: Mapping[str, str]) -> str:
    """Return the URL with its variables filled in, or raise a ValueError that gives the fix."""
    filled = fill_variables({"request": written}, variables)
    if filled.faults:
        raise ValueError(filled.faults[0][1])
    url: str = filled.document["request"]
    if not url.startswith(("http://", "https://")):
        raise ValueError("must start with http:// or https://. Check the variable in it.")
    return url


def ping(url: str, kind: PingKind) -> str | None:
    """Send a ping. Return None if it arrived, or else a reason that does not contain the URL."""
    import requests

    address, mark, query = url.partition("#")[0].partition("?")
    if kind != "success":
        address = f"{address.rstrip('/')}/{kind}"
    address += mark + query
    outcome: list[str | None] = []

    def send() -> None:
        try:
            with requests.get(address, timeout=TIMEOUT_SECONDS, stream=True) as reply:
                outcome.append(None if reply.ok else f"HTTP {reply.status_code}")
        except Exception as error:  # whatever it is, it must not fail the run
            outcome.append(type(error).__name__)

    # The timeout of requests does not cover a slow name lookup or a reply that trickles in.
    threading.Thread(target=send, daemon=True).start()
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not outcome and time.monotonic() < deadline:
        time.sleep(0.01)
    return outcome[0] if outcome else "no answer in time"


def ping_schedule(workspace: Workspace, name: str, ping_url: str | None, kind: PingKind) -> None:
    """Ping a schedule's `ping_url`, given as it is written. A failure is logged, not raised."""
    if not ping_url:
        return
    try:
        fault = ping(ping_address(ping_url, workspace.variables), kind)
    except ValueError as error:
        fault = str(error)
    if fault:
        log_event(workspace, "ping_failed", schedule=name, ping=kind, detail=fault)
