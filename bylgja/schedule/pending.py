"""Says what each run that has been started or queued, and has not ended, is doing now."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, get_args

from bylgja.config.workspace import Workspace
from bylgja.model import clock
from bylgja.model.schedules import QueueEntry
from bylgja.schedule.state import is_owned
from bylgja.store.store import Store, open_store

Activity = Literal["running", "retrying", "awaiting_slot", "awaiting_worker", "delayed"]


@dataclass(frozen=True, slots=True)
class PendingRun:
    source: str
    schedule: str | None
    activity: Activity
    due_at: datetime  # when it may start, or when it could have started


def pending_runs(store: Store) -> list[PendingRun]:
    """Return the pending runs in the order of `Activity`, and then by the time they are due."""
    found = [
        PendingRun(entry.source, entry.run_request.schedule, activity, entry.waiting_since)
        for entry in (*store.queue.local_entries(), *store.queue.entries())
        if (activity := _activity_of(entry, is_owned(store, entry)))
    ]
    return sorted(found, key=lambda each: (get_args(Activity).index(each.activity), each.due_at))


def pending_by_source(workspace: Workspace) -> dict[str, PendingRun]:
    with open_store(workspace, create=False) as store:
        return {each.source: each for each in reversed(pending_runs(store))}


def _activity_of(entry: QueueEntry, has_owner: bool) -> Activity | None:
    if entry.is_local and not (entry.is_turn or has_owner):
        return None  # A run on request is not taken up again after its process has died.
    if has_owner and entry.taken_at:
        return "running"
    if entry.due_at > clock.now():
        return "retrying" if entry.failures else "delayed"
    if has_owner:
        return "running"
    return "awaiting_slot" if entry.is_local else "awaiting_worker"
