"""The schedules as their files have them now, and their marks kept in step."""

from datetime import datetime

from bylgja.config.schedule.loader import Timetable, load_timetable
from bylgja.config.workspace import Workspace
from bylgja.model import clock
from bylgja.model.schedules import OFF, Schedule, Watermark
from bylgja.schedule.due import Decision, decide, next_due, patience
from bylgja.schedule.idle import inputs_digest, note_quiet
from bylgja.schedule.turns import drop_turns
from bylgja.store.store import Store
from bylgja.system.files import edited_at


class Current:
    """A workspace and its timetable, which a process that lives on can read again."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._env_stamp = edited_at(workspace.env_file)
        # The digest comes first: an edit in between then makes it stale, never falsely fresh.
        self.digest = inputs_digest(workspace)
        self.timetable: Timetable = load_timetable(workspace)

    def refresh(self) -> bool:
        """Read the files again if any has changed, and say so. Raises ConfigError for `.env`."""
        if (stamp := edited_at(self.workspace.env_file)) != self._env_stamp:
            self.workspace, self._env_stamp = Workspace.at(self.workspace.home), stamp
        if (digest := inputs_digest(self.workspace)) == self.digest:
            return False
        self.digest, self.timetable = digest, load_timetable(self.workspace)
        return True

    def note_quiet(self, schedule: Schedule, mark: Watermark) -> datetime | None:
        """Let the schedule's wakes exit early until one is needed, and return that time."""
        until = None
        if schedule.enabled:
            until = next_due(schedule, mark, clock.now()) - patience(schedule)
        note_quiet(self.workspace, schedule.name, self.digest, until)
        return until


def decision_for(schedule: Schedule, stored: Watermark | None, now: datetime) -> Decision:
    return decide(schedule, stored, now, edited_at(schedule.file) or now)


def start_counting(workspace: Workspace, store: Store, schedule: Schedule) -> Watermark:
    """For a schedule just installed or edited: if its timing is new, nothing before now is owed."""
    with store.transaction():
        mark = store.claims.marks().get(schedule.name)
        if mark is None or mark.timing_key != schedule.timing_key:
            mark = Watermark(schedule.timing_key, clock.now())
            store.claims.set_mark(schedule.name, mark)
            drop_turns(workspace, store, schedule.name)
    return mark


def stop_counting(workspace: Workspace, store: Store, name: str) -> None:
    """For a schedule that is gone. Its mark stays, so that its return repeats no occurrence."""
    with store.transaction():
        store.claims.set_mark(name, Watermark(OFF, clock.now()))
        drop_turns(workspace, store, name)
