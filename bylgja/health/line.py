"""Judges the line of turns that wait for a slot: whether it moves, and whether it ever clears."""

from collections.abc import Iterator
from datetime import timedelta

from bylgja.config.schedule.loader import Timetable
from bylgja.config.workspace import Workspace
from bylgja.model import clock
from bylgja.model.errors import UsageError
from bylgja.model.health import STATES, Check, Finding
from bylgja.model.schedules import QueueEntry
from bylgja.model.text import count_of
from bylgja.queue.broker import is_queueing
from bylgja.queue.line import Line
from bylgja.schedule.due import LOOK_BACK, typical_interval_seconds
from bylgja.store.store import Store

_LONGEST_UNCLEARED = timedelta(hours=6)

_RESTART = (
    "Start the line again with: bylgja schedule run --if-due. "
    "See why the watchdog did not with: bylgja health --system"
)
_MAKE_ROOM = (
    "Run the schedules less often or incrementally. If the machine has memory to spare, raise "
    "BYLGJA_MAX_RUNS or BYLGJA_MAX_BROWSERS."
)


def line_findings(workspace: Workspace, store: Store, timetable: Timetable) -> dict[str, Finding]:
    """Return the worst finding for each source that waits. It is `ok` for an ordinary wait."""
    found = _findings(store, timetable, Line.read(workspace, store, timetable))
    return dict(sorted(found, key=lambda pair: STATES.index(pair[1].state), reverse=True))


def slots_checks(workspace: Workspace, store: Store, timetable: Timetable) -> Iterator[Check]:
    """Yield one check, or none if no turn waits and the limits are valid."""
    try:
        limit, _ = workspace.max_runs, workspace.max_browsers
    except UsageError as error:
        if not is_queueing(workspace):
            yield Check("slots", "failing", f"{error}.", f"Correct it in {workspace.env_file}")
        return
    line = Line.read(workspace, store, timetable)
    if not line.waiting:
        return
    names = ", ".join(dict.fromkeys(turn.source for turn in line.waiting[:5]))
    detail = (
        f"{count_of(len(line.waiting), 'turn')} waiting, first {names}. "
        f"{len(line.running)} of {count_of(limit, 'slot')} in use."
    )
    source, worst = min(_findings(store, timetable, line), key=lambda f: STATES.index(f[1].state))
    if worst.state == "ok":
        yield Check("slots", "ok", detail)
    else:
        detail = f"{detail} {source}: {worst.detail}"
        yield Check("slots", "failing" if worst.is_bad else "warning", detail, worst.next_step)


def _findings(store: Store, timetable: Timetable, line: Line) -> Iterator[tuple[str, Finding]]:
    if not (since := line.uncleared_since(store)):
        return
    now, is_moving = clock.now(), line.is_moving(store)
    for turn in line.waiting:
        schedule = timetable.schedules[turn.run_request.schedule or ""]
        waited, late = now - turn.waiting_since, now - turn.due_at
        is_busy = store.locks.is_held(turn.source)
        detail = f"Its turn has waited {_in_words(waited)} for {_awaited(turn, is_busy)}"
        if late > LOOK_BACK and not (is_moving or is_busy):
            detail = f"Its turn was due {_in_words(late)} ago, and no process works on the line."
            finding = Finding("overdue", None, detail, _RESTART)
        elif now - since > _LONGEST_UNCLEARED:
            detail = f"{detail}, and the line has not cleared for {_in_words(now - since)}."
            finding = Finding("warning", None, detail, _MAKE_ROOM)
        elif waited > LOOK_BACK and waited.total_seconds() > typical_interval_seconds(
            schedule, now
        ):
            detail = f"{detail}, so later occurrences of {schedule.name} are skipped."
            finding = Finding("warning", None, detail, _MAKE_ROOM)
        else:
            finding = Finding("ok", None, f"{detail}.")
        yield turn.source, finding


def _awaited(turn: QueueEntry, is_busy: bool) -> str:
    if is_busy:
        return "another run of the source to end"
    return "a slot with a browser" if turn.needs_browser else "a slot"


def _in_words(span: timedelta) -> str:
    return clock.format_duration(round(span.total_seconds()))
