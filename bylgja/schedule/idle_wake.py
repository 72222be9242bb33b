"""Recognises a wake that has nothing to do, before it reads any schedule. Keep imports light."""

from contextlib import suppress

from bylgja.config.workspace import Workspace
from bylgja.model.errors import StorageError
from bylgja.schedule.idle import is_quiet, loop_name


def is_idle(workspace: Workspace, name: str) -> bool:
    """Nothing is due, or a living loop that has read today's files starts what is."""
    if is_quiet(workspace, name):
        return True
    if is_quiet(workspace, loop_name(name)):
        from bylgja.store.store import open_store

        with suppress(StorageError), open_store(workspace, create=False) as store:
            return store.locks.is_held(loop_name(name))
    return False
