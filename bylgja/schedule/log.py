"""The log of what happens to schedules outside any run."""

from contextlib import suppress
from pathlib import Path

from bylgja.config.workspace import Workspace
from bylgja.system.log import append_line, log_line


def schedule_log(workspace: Workspace) -> Path:
    """No source's name holds a `+`, so this is no source's log."""
    return workspace.log_dir / "+schedules.log"


def log_event(
    workspace: Workspace, event: str, source: str | None = None, **details: object
) -> None:
    """Into the source's log if one is named. A log that cannot be written stops no run."""
    file = workspace.log_dir / f"{source}.log" if source else schedule_log(workspace)
    with suppress(OSError):
        append_line(file, log_line(event, {"source": source, **details}))
