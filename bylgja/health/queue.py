"""Notices queued work that no worker takes."""

from collections.abc import Iterator

from bylgja.config.workspace import Workspace
from bylgja.model import clock
from bylgja.model.errors import BylgjaError
from bylgja.model.health import Check, Finding, State
from bylgja.model.text import count_of
from bylgja.queue.broker import SETTING, Broker, is_queueing
from bylgja.queue.entries import is_free, is_running
from bylgja.schedule.due import LOOK_BACK
from bylgja.store.store import Store

_START = "Start a worker, with this database in its BYLGJA_DB: bylgja worker"
_ADD = "See the queue with: bylgja worker --list. Check each worker's BYLGJA_DB, or start more."


def untaken(store: Store) -> dict[str, Finding]:
    """Return a finding for each source whose entry could have started over 20 minutes ago."""
    found, now = {}, clock.now()
    for entry in reversed(store.queue.entries()):
        if now - entry.due_at > LOOK_BACK and is_free(store, entry.source):
            late = clock.format_duration((now - entry.due_at).total_seconds())
            detail = f"Its run has been in the queue for {late}, and no worker has taken it."
            step = "See whether Redis and the workers are up with: bylgja health --system"
            found[entry.source] = Finding("overdue", None, detail, step)
    return found


def queue_checks(workspace: Workspace, store: Store) -> Iterator[Check]:
    """Yield one check, or none if the queue is not in use."""
    waiting = sum(not is_running(store, entry) for entry in store.queue.entries())
    runs = f"{count_of(waiting, 'run')} waiting"
    if is_queueing(workspace):
        yield _with_broker(workspace, store, runs, bool(waiting))
    elif waiting:
        step = "Set it and start a worker, or give them up with: bylgja worker --clear"
        yield Check("queue", "failing", f"{runs}, but {SETTING} is not set.", step)


def _with_broker(workspace: Workspace, store: Store, runs: str, has_work: bool) -> Check:
    try:
        workers = Broker.of(workspace).workers()
    except BylgjaError as error:
        return Check("queue", "failing", f"{runs}. {error}", "bylgja health --system")
    if not workers:
        state: State = "failing" if has_work else "warning"
        return Check("queue", state, f"{runs}, and no worker is running.", _START)
    detail = f"{runs}, and {count_of(len(workers), 'worker')} running."
    if late := untaken(store):
        return Check("queue", "failing", f"{detail} {len(late)} should have started.", _ADD)
    return Check("queue", "ok", detail)
