"""The pass that cron's watchdog line and `scheduler` make every five minutes."""

from collections.abc import Callable
from contextlib import suppress

from bylgja.config.workspace import Workspace
from bylgja.model.errors import Problem, StorageError
from bylgja.schedule.idle import REVIEW, is_quiet, note_watchdog_seen


def watchdog_pass(workspace: Workspace, wake: Callable[[str], None] | None = None) -> list[Problem]:
    """Returns the faults that are news. `wake` starts a schedule; by default, detached."""
    note_watchdog_seen(workspace)
    try:
        if is_quiet(workspace, None) and _is_reviewed(workspace):
            return []
        # Imported here, because most passes end above.
        from bylgja.runner.watchdog_steps import do_chores

        return do_chores(workspace, wake)
    finally:
        _send_heartbeat(workspace)


def _is_reviewed(workspace: Workspace) -> bool:
    """Whether the last look at health still holds: no run has begun since, and nothing is owed."""
    from bylgja.store.store import open_store

    with suppress(StorageError), open_store(workspace, create=False) as store:
        return is_quiet(workspace, REVIEW, str(store.runs.last_id()))
    return False


def _send_heartbeat(workspace: Workspace) -> None:
    if not (url := workspace.setting("BYLGJA_HEARTBEAT_URL")):
        return
    from bylgja.schedule.log import log_event
    from bylgja.schedule.ping import ping

    if fault := ping(url, "success"):
        log_event(workspace, "heartbeat_failed", detail=fault)
