"""Claims occurrences, so that each starts once, and leaves a trace of the rest."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import count

from bylgja.config.catalog import heading
from bylgja.config.workspace import Workspace
from bylgja.crawl.endings import end_outside
from bylgja.model import clock
from bylgja.model.runs import Run, RunRequest
from bylgja.model.schedules import Schedule, Turn, Watermark
from bylgja.schedule.due import LOOK_BACK
from bylgja.schedule.log import log_event
from bylgja.schedule.state import decision_for
from bylgja.schedule.targets import plan_of
from bylgja.schedule.turns import open_turns
from bylgja.store.store import Store


@dataclass(frozen=True, slots=True)
class Claim:
    mark: Watermark
    run_requests: tuple[RunRequest, ...] = ()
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
            _trace_miss(
                workspace, store, schedule.run_request(source), schedule, decision.missed or now
            )
        if not decision.occurrence:
            return Claim(decision.mark)
        turns = [Turn(schedule.name, source, now, lock) for source in plan.sources]
        run_requests = tuple(open_turns(workspace, store, schedule, turns))
        return Claim(decision.mark, run_requests, plan.fault)


def _trace_miss(
    workspace: Workspace, store: Store, run_request: RunRequest, schedule: Schedule, first: datetime
) -> None:
    if schedule.catch_up or clock.now() - first < LOOK_BACK:
        detail = f"one run stands in for the occurrences since {clock.iso(first)}"
        log_event(workspace, "missed", run_request.source, schedule=schedule.name, detail=detail)
        return
    run = replace(
        Run.begin(run_request, heading(workspace, run_request.source).vertical),
        status="skipped",
        finished_at=clock.now(),
        detail=f"Missed since {clock.iso(first)}, and not made up because catch_up is off.",
        next_step="Check that cron or `bylgja scheduler` was running then.",
    )
    end_outside(workspace, store, run)
