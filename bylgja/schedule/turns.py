"""The runs that claimed occurrences owe: each is served, started once more, or logged as lost."""

from collections.abc import Iterator
from dataclasses import replace

from bylgja.config.workspace import Workspace
from bylgja.model import clock
from bylgja.model.runs import Run, RunRequest
from bylgja.model.schedules import Schedule, Turn
from bylgja.queue.broker import is_queueing
from bylgja.schedule.due import is_served
from bylgja.schedule.log import log_event
from bylgja.schedule.targets import plan_of
from bylgja.store.store import Store

_RUNS_SEARCHED = 200  # for the run that served a turn, which is among the newest


def lost_turns(
    workspace: Workspace, store: Store, schedule: Schedule, own_lock: str | None = None
) -> list[Turn]:
    """The turns that can start once more now. Those that need no more are closed."""
    lost = []
    with store.transaction():
        for turn in store.claims.turns(schedule.name):
            if _is_alive(store, turn, own_lock):
                continue
            if is_served(turn, _runs_of(store, turn)):
                store.claims.close_turn(turn)
            elif turn.is_restart or not _is_wanted(workspace, store, schedule, turn):
                store.claims.close_turn(turn)
                _trace_turn(workspace, turn, "its turn never ran, and is not started again")
            elif not _is_busy(workspace, store, turn.source):  # or the one restart would be wasted
                lost.append(turn)
    return lost


def claim_lost(
    workspace: Workspace, store: Store, schedule: Schedule, lock: str
) -> list[RunRequest]:
    with store.transaction():
        turns = lost_turns(workspace, store, schedule, lock)
        for turn in turns:
            store.claims.set_turn(replace(turn, lock=lock, is_restart=True))
    return [schedule.run_request(turn.source) for turn in turns]


def close_served(store: Store, schedule: Schedule) -> None:
    with store.transaction():
        for turn in store.claims.turns(schedule.name):
            if is_served(turn, _runs_of(store, turn)):
                store.claims.close_turn(turn)


def drop_turns(workspace: Workspace, store: Store, name: str) -> None:
    """For a schedule whose times were changed, or that was disabled or removed."""
    for turn in store.claims.turns(name):
        store.claims.close_turn(turn)
        is_under_way = _is_alive(store, turn, None) and _has_begun(store, turn)
        if not (is_under_way or is_served(turn, _runs_of(store, turn))):
            _trace_turn(workspace, turn, "its turn had not run when its schedule was edited")


def open_turns(
    workspace: Workspace, store: Store, schedule: Schedule, turns: list[Turn]
) -> Iterator[RunRequest]:
    earlier = {turn.source: turn for turn in store.claims.turns(schedule.name)}
    for turn in turns:
        old = earlier.get(turn.source)
        if old and not _is_alive(store, old, turn.lock):
            if not is_served(old, _runs_of(store, old)):
                _trace_turn(workspace, old, "its turn never ran; the next occurrence came first")
        elif old and schedule.overlap == "wait" and not _has_begun(store, old):
            yield schedule.run_request(turn.source, may_wait=False)
            continue
        store.claims.set_turn(turn)
        yield schedule.run_request(turn.source)


def _is_alive(store: Store, turn: Turn, own_lock: str | None) -> bool:
    """If this process could take the turn's lock, the one that claimed the turn is gone."""
    return turn.lock != own_lock and store.locks.is_held(turn.lock)


def _is_busy(workspace: Workspace, store: Store, source: str) -> bool:
    is_queued = is_queueing(workspace) and bool(store.queue.of_source(source))
    return is_queued or store.locks.is_held(source)


def _is_wanted(workspace: Workspace, store: Store, schedule: Schedule, turn: Turn) -> bool:
    return schedule.enabled and turn.source in plan_of(workspace, store, schedule).sources


def _has_begun(store: Store, turn: Turn) -> bool:
    runs = _runs_of(store, turn)
    return any(run.started_at >= turn.claimed_at and run.status != "skipped" for run in runs)


def _runs_of(store: Store, turn: Turn) -> list[Run]:
    return store.runs.recent(source=turn.source, schedule=turn.schedule, limit=_RUNS_SEARCHED)


def _trace_turn(workspace: Workspace, turn: Turn, detail: str) -> None:
    claimed_at = clock.iso(turn.claimed_at)
    log_event(
        workspace, "missed", turn.source, schedule=turn.schedule, claimed=claimed_at, detail=detail
    )
