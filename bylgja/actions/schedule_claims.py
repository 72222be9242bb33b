"""Claims occurrences and lost turns, so that each starts once, and leaves a trace of the rest."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import count

from bylgja.actions.schedule_state import decision_for
from bylgja.actions.schedule_targets import plan_of
from bylgja.config.catalog import heading
from bylgja.config.workspace import Workspace
from bylgja.crawl.endings import end_outside
from bylgja.model import clock
from bylgja.model.runs import Order, Run
from bylgja.model.schedules import Mark, Schedule, Turn
from bylgja.queue.broker import is_queueing
from bylgja.schedule.due import LOOK_BACK, is_served
from bylgja.schedule.log import log_event
from bylgja.store.store import Store

_RUNS_SEARCHED = 200  # for the run that served a turn, which is among the newest


@dataclass(frozen=True, slots=True)
class Claim:
    mark: Mark
    orders: tuple[Order, ...] = ()
    fault: str | None = None  # library URLs that the orders leave out for want of a route


@contextmanager
def claimant_lock(store: Store, schedule: Schedule) -> Iterator[str]:
    """Hold a lock, by whose name others see that this process and so its turns are alive."""
    for number in count():
        name = f"schedule:{schedule.name}:{number}"
        if lock := store.locks.acquire(name, f"process {os.getpid()}"):
            with lock:
                yield name
            return


def loop_lock_name(schedule: Schedule) -> str:
    """Of the lock that keeps the runs of an `every` schedule from overlapping."""
    return f"schedule:{schedule.name}"


def claim_due(workspace: Workspace, store: Store, schedule: Schedule, lock: str) -> Claim:
    """Take the newest due occurrence. Of wakes that race, the transaction lets one through."""
    with store.transaction():
        now, stored = clock.now(), store.claims.marks().get(schedule.name)
        decision = decision_for(schedule, stored, now)
        if decision.mark != stored:
            store.claims.set_mark(schedule.name, decision.mark)
        if not (decision.occurrence or decision.missed):
            return Claim(decision.mark)
        plan = plan_of(workspace, store, schedule)
        if not (plan.sources or plan.fault):
            log_event(workspace, "idle", schedule=schedule.name, detail=" ".join(plan.notes))
        for source in plan.sources if decision.missed else ():
            _trace_miss(workspace, store, schedule.order(source), schedule, decision.missed or now)
        if not decision.occurrence:
            return Claim(decision.mark)
        turns = [Turn(schedule.name, source, now, lock) for source in plan.sources]
        orders = tuple(_open_turns(workspace, store, schedule, turns))
        return Claim(decision.mark, orders, plan.fault)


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


def claim_lost(workspace: Workspace, store: Store, schedule: Schedule, lock: str) -> list[Order]:
    with store.transaction():
        turns = lost_turns(workspace, store, schedule, lock)
        for turn in turns:
            store.claims.set_turn(replace(turn, lock=lock, is_restart=True))
    return [schedule.order(turn.source) for turn in turns]


def close_served(store: Store, schedule: Schedule) -> None:
    with store.transaction():
        for turn in store.claims.turns(schedule.name):
            if is_served(turn, _runs_of(store, turn)):
                store.claims.close_turn(turn)


def _open_turns(
    workspace: Workspace, store: Store, schedule: Schedule, turns: list[Turn]
) -> Iterator[Order]:
    earlier = {turn.source: turn for turn in store.claims.turns(schedule.name)}
    for turn in turns:
        old = earlier.get(turn.source)
        if old and not _is_alive(store, old, turn.lock):
            if not is_served(old, _runs_of(store, old)):
                _trace_turn(workspace, old, "its turn never ran; the next occurrence came first")
        elif old and schedule.overlap == "wait" and not _has_begun(store, old):
            yield schedule.order(turn.source, may_wait=False)
            continue
        store.claims.set_turn(turn)
        yield schedule.order(turn.source)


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


def _trace_miss(
    workspace: Workspace, store: Store, order: Order, schedule: Schedule, first: datetime
) -> None:
    if schedule.catch_up or clock.now() - first < LOOK_BACK:
        detail = f"one run stands in for the occurrences since {clock.iso(first)}"
        log_event(workspace, "missed", order.source, schedule=schedule.name, detail=detail)
        return
    run = replace(
        Run.begin(order, heading(workspace, order.source).vertical),
        status="skipped",
        finished_at=clock.now(),
        detail=f"Missed since {clock.iso(first)}, and not made up because catch_up is off.",
        next_step="Check that cron or `bylgja scheduler` was running then.",
    )
    end_outside(workspace, store, run)


def _trace_turn(workspace: Workspace, turn: Turn, detail: str) -> None:
    claimed_at = clock.iso(turn.claimed_at)
    log_event(
        workspace, "missed", turn.source, schedule=turn.schedule, claimed=claimed_at, detail=detail
    )
