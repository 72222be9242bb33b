"""The pass that cron's watchdog line and `scheduler` make every five minutes.

Most passes find nothing to do, so keep the imports light.
"""

from collections.abc import Callable
from contextlib import suppress

from bylgja.config.workspace import Workspace
from bylgja.model.errors import Problem, StorageError
from bylgja.schedule import idle


def watchdog_pass(workspace: Workspace, wake: Callable[[str], None] | None = None) -> list[Problem]:
    """Return the problems to report. `wake` starts a schedule, by default in the background."""
    idle.record_watchdog_pass(workspace)
    problems = []
    if not _is_idle(workspace):
        from bylgja.runner.watchdog_steps import run_steps

        problems = run_steps(workspace, wake)
    # Not after an error: the monitor must notice a machine that can store no run and no alert.
    _send_heartbeat(workspace)
    return problems


def _is_idle(workspace: Workspace) -> bool:
    """Return whether nothing is due, and no run has begun since the last health check."""
    digest = idle.inputs_digest(workspace)
    if all(idle.is_cached_idle(workspace, name, digest) for name in (idle.WATCHDOG, idle.BACKUP)):
        from bylgja.store.store import check_disk, open_store

        with suppress(StorageError), open_store(workspace, create=False) as store:
            check_disk(workspace)
            digest += str(store.runs.last_id())
            return store.exists and idle.is_cached_idle(workspace, idle.HEALTH_CHECK, digest)
    return False


def _send_heartbeat(workspace: Workspace) -> None:
    if not (url := workspace.setting("BYLGJA_HEARTBEAT_URL")):
        return
    from bylgja.schedule.events import log_event, ping

    if fault := ping(workspace, url, "success"):
        log_event(workspace, "heartbeat_failed", detail=fault)
