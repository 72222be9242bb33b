"""Reports what happens to schedules: in their log, and by pings to a monitor such as Healthchecks.

A ping's URL is a secret.
"""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal

from bylgja.config.variables import fill_variables
from bylgja.config.workspace import Workspace
from bylgja.system.log import log_if_possible

# How the scheduler and a worker report an event: its name, and its details.
EventLog = Callable[[str, Mapping[str, object]], None]

PingKind = Literal["start", "success", "fail"]

TIMEOUT_SECONDS = 5.0
# A ping's URL that ends in this may not lead to a private address. The mark is a part of the URL so
# that it goes wherever the URL goes, and ends when the URL is replaced. It is never sent.
PUBLIC_ONLY = "#public-only"
# Healthchecks answers 200 even to a ping that it does not record, and says so only in the body.
_IGNORED = re.compile(rb"OK \((not found|rate limited)\)", re.IGNORECASE)
_ADVICE_ON_IGNORED = {
    "not found": "Copy the check's ping URL again.",
    "rate limited": "Ping that check less often.",
}


def schedule_log(workspace: Workspace) -> Path:
    """Return the log's path. It cannot clash with a source's log: no source's name has a `+`."""
    return workspace.log_dir / "+schedules.log"


def log_event(
    workspace: Workspace, event: str, source: str | None = None, **details: object
) -> None:
    """Append to the source's log, or else to the schedules' log. Write errors are ignored."""
    file = workspace.log_dir / f"{source}.log" if source else schedule_log(workspace)
    log_if_possible(file, event, {"source": source, **details})


def ping_address(written: str, variables: Mapping[str, str]) -> str:
    """Return the URL with its variables filled in, or raise a ValueError that gives the fix."""
    filled = fill_variables({"request": written}, variables)
    if filled.faults:
        raise ValueError(filled.faults[0][1])
    url: str = filled.document["request"]
    if not url.startswith(("http://", "https://")):
        raise ValueError("must start with http:// or https://. Check the variable in it.")
    return url


def ping(workspace: Workspace, written: str, kind: PingKind) -> str | None:
    """Ping a URL that may hold variables. Return None if it arrived, or else the reason why not.

    The reason never contains the URL.
    """
    try:
        url = ping_address(written, workspace.variables)
    except ValueError as error:
        return str(error)
    address, mark, query = url.partition("#")[0].partition("?")
    if kind != "success":
        address = f"{address.rstrip('/')}/{kind}"
    address += mark + query
    if url.endswith(PUBLIC_ONLY):
        from bylgja.fetch.public import request_public  # slow to import

        reply = request_public(workspace, address, timeout_seconds=TIMEOUT_SECONDS)
    else:
        from bylgja.fetch.outside import request_outside  # slow to import

        reply = request_outside(workspace, address, timeout_seconds=TIMEOUT_SECONDS)
    if ignored := _IGNORED.fullmatch(reply.body_start.strip()):
        reason = ignored[1].decode().lower()
        return f"the monitor ignored it: OK ({reason}). {_ADVICE_ON_IGNORED[reason]}"
    return reply.fault


def ping_schedule(workspace: Workspace, name: str, ping_url: str | None, kind: PingKind) -> None:
    """Ping a schedule's `ping_url`, given as it is written. A failure is logged, not raised."""
    if ping_url and (fault := ping(workspace, ping_url, kind)):
        log_event(workspace, "ping_failed", schedule=name, ping=kind, detail=fault)
