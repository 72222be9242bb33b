"""Finds the runs whose process died."""

from contextlib import suppress

from bylgja.config.workspace import Workspace
from bylgja.model.errors import StorageError
from bylgja.store.store import Store


def settle_crashes(workspace: Workspace, store: Store) -> None:
    """Mark each `running` run whose lock is free as crashed, if the database is writable."""
    for run in store.runs.running() if store.is_writable else ():
        if store.locks.is_held(run.source):
            continue
        from bylgja.crawl.endings import crashed, end_outside

        with suppress(StorageError), store.transaction():
            # It may have finished, and released its lock, since it was read.
            latest = store.runs.get(run.run_id)
            if latest and latest.status == "running":
                end_outside(workspace, store, crashed(latest))
