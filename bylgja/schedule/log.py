"""The log of what happens to schedules outside any run."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from bylgja.config.workspace import Workspace
from bylgja.system.log import append_line, log_line

# How the scheduler and a worker report an event: its name, and its details.
EventLog = Callable[[str, Mapping[str, object]], None]


def schedule_log(workspace: Workspace) -> Path:
    """A source's name cannot contain `+`, so this cannot clash with a source's log."""
    return workspace.log_dir / "+schedules.log"


def log_event(
    workspace: Workspace, event: str, source: str | None = None, **details: object
) -> None:
    """Append to the source's log, or else to the schedules' log. Write errors are ignored."""
    file = workspace.log_dir / f"{source}.log" if source else schedule_log(workspace)
    with suppress(OSError):
        append_line(file, log_line(event, {"source": source, **details}))
