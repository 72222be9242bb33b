"""Records the end of a run that has no process: one that never started, was killed or crashed."""

from contextlib import suppress

from bylgja.config.workspace import Workspace
from bylgja.crawl.log import RunLog
from bylgja.model.causes import failed
from bylgja.model.errors import StorageError
from bylgja.model.runs import Run
from bylgja.store.store import Store


def crashed(run: Run, how: str = "Its process died") -> Run:
    return failed(run, "crash", f"{how}. What it had committed is stored.", stopped_by="crash")


def save_if_possible(store: Store, run: Run) -> Run:
    """Save the run. If that fails, its row stays `running` and is later marked as crashed."""
    with suppress(StorageError):
        store.runs.save(run)
    return run


def end_outside(workspace: Workspace, store: Store, run: Run) -> Run:
    """Store and log the end of a run that has no process."""
    return RunLog(workspace.log_dir, run).end(save_if_possible(store, run))


def settle_crashes(workspace: Workspace, store: Store) -> None:
    """Mark each `running` run whose lock is free as crashed, if the database is writable."""
    for run in store.runs.running() if store.is_writable else ():
        if store.locks.is_held(run.source):
            continue
        with suppress(StorageError), store.transaction():
            # It may have finished, and released its lock, since it was read.
            latest = store.runs.get(run.run_id)
            if latest and latest.status == "running":
                end_outside(workspace, store, crashed(latest))
