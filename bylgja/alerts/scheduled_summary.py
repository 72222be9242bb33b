"""Stores the summary that `summary` in schedule.yaml asks for, once for each occurrence.

A note in the database holds its watermark, and where the last summary ended. The note moves in the
transaction that stores the summary, so neither a kill nor a second wake can lose or repeat one.
"""

import json
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta
from itertools import takewhile

from bylgja.alerts.delivery import log_alert
from bylgja.config.schedule.loader import Timetable
from bylgja.config.workspace import Workspace
from bylgja.model import clock
from bylgja.model.alerts import Message
from bylgja.model.schedules import OFF, Schedule, Watermark
from bylgja.schedule.due import next_due, typical_interval_seconds
from bylgja.schedule.state import decision_for
from bylgja.store.store import Store

_NOTE = "summary"


@dataclass(frozen=True, slots=True)
class _SummaryNote:
    timing_key: str
    at: str
    made_at: str | None = None  # of the last summary
    change_id: int = 0  # the last event that it covered

    @property
    def watermark(self) -> Watermark:
        return Watermark(self.timing_key, clock.parse_time(self.at))


def store_due_summary(workspace: Workspace, store: Store, timetable: Timetable) -> datetime | None:
    """Store the summary as an alert if it is due. Return when the next one is."""
    text, now, schedule = store.claims.note(_NOTE), clock.now(), timetable.summary
    last = _SummaryNote(**json.loads(text)) if text else None
    if schedule is None:
        # While the file has a mistake the note is kept, so that the summary can catch up.
        if last and last.timing_key != OFF and not timetable.errors:
            _advance(store, text, _SummaryNote(OFF, clock.iso(now)), None)
        return None
    decision = decision_for(schedule, last.watermark if last else None, now)
    key, at = decision.watermark.timing_key, clock.iso(decision.watermark.at)
    note = replace(last, timing_key=key, at=at) if last else _SummaryNote(key, at)
    message = None
    if decision.occurrence:
        message, change_id = _compose(workspace, store, timetable, schedule, note)
        note = replace(note, made_at=clock.iso(now), change_id=change_id)
    if note != last and _advance(store, text, note, message) and message:
        log_alert(workspace, message)
    return next_due(schedule, decision.watermark, now)


def _compose(
    workspace: Workspace, store: Store, timetable: Timetable, schedule: Schedule, note: _SummaryNote
) -> tuple[Message, int]:
    """Return the summary, and the id of the last event that it covers."""
    from bylgja.alerts.summary import summarize  # most passes have none to make

    now, last_id = clock.now(), store.changes.last_id()
    if note.made_at:
        since = min(clock.parse_time(note.made_at), now)
        changes = store.changes.select(after=note.change_id)
    else:
        since = now - max(timedelta(seconds=typical_interval_seconds(schedule, now)), timedelta(1))
        changes = store.changes.select(since=since)
    covered = takewhile(lambda change: (change.id or 0) <= last_id, changes)
    return summarize(workspace, store, timetable, since, covered).message(), last_id


def _advance(store: Store, seen: str | None, note: _SummaryNote, message: Message | None) -> bool:
    """Store both, unless another process has changed the note since it was `seen`."""
    with store.transaction():
        if store.claims.note(_NOTE) != seen:
            return False
        store.claims.set_note(_NOTE, json.dumps(asdict(note)))
        if message:
            store.alerts.add(message, clock.now())
    return True
