"""Tells a schedule's `ping_url` how an occurrence goes."""

from bylgja.config.workspace import Workspace
from bylgja.schedule.log import log_event
from bylgja.schedule.ping import Event, ping, ping_address


def ping_schedule(workspace: Workspace, name: str, ping_url: str | None, event: Event) -> None:
    """`ping_url` is as written. A ping that does not arrive is logged, and fails nothing."""
    if not ping_url:
        return
    try:
        fault = ping(ping_address(ping_url, workspace.variables), event)
    except ValueError as error:
        fault = str(error)
    if fault:
        log_event(workspace, "ping_failed", schedule=name, ping=event, detail=fault)
