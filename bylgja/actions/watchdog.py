"""The pass that cron's watchdog line and `scheduler` make every five minutes."""

from collections.abc import Callable

from bylgja.config.workspace import Workspace
from bylgja.model.errors import Problem
from bylgja.schedule.quiet import is_quiet, note_watchdog_seen


def watchdog_pass(workspace: Workspace, wake: Callable[[str], None] | None = None) -> list[Problem]:
    """Returns the faults that are news. `wake` starts a schedule; by default, detached."""
    note_watchdog_seen(workspace)
    if is_quiet(workspace, None):
        return []
    # Imported here, because most passes end above.
    from bylgja.actions.schedule_processes import wake_detached
    from bylgja.actions.schedule_state import Current
    from bylgja.actions.watchdog_chores import new_problems, prune_daily, start_due

    current = Current(workspace)
    start_due(current, wake or (lambda name: wake_detached(workspace, name)))
    prune_daily(workspace)
    return new_problems(current)
