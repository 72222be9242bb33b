"""Runs a schedule: now, or when a wake finds it due."""

import os
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from bylgja.config.workspace import Workspace
from bylgja.crawl.sources import fitted
from bylgja.model import clock
from bylgja.model.errors import UsageError
from bylgja.model.queue import Receipt
from bylgja.model.runs import Run, RunRequest, exit_code
from bylgja.model.schedules import OFF, Cron, Schedule
from bylgja.queue.broker import Broker, is_queueing
from bylgja.runner.daily import claim_chore
from bylgja.schedule.claims import claim_due, claimant_lock
from bylgja.schedule.due import next_due, patience
from bylgja.schedule.idle import loop_name, note_quiet
from bylgja.schedule.log import log_event
from bylgja.schedule.ping import Event
from bylgja.schedule.pings import ping_schedule
from bylgja.schedule.state import Current
from bylgja.schedule.targets import plan_of
from bylgja.schedule.turns import claim_lost, close_served
from bylgja.store.store import Store, open_store
from bylgja.system.shutdown import Stop

_RECHECK_SECONDS = 1.0  # how soon a waiting process sees an edit


@dataclass(frozen=True, slots=True)
class Outcome:
    """Of one occurrence."""

    runs: tuple[Run, ...]  # the last try of each source
    unstarted: int = 0  # sources that a signal came before
    fault: str | None = None  # library URLs were left out for want of a route
    queued: tuple[Receipt, ...] = ()  # the sources that were handed to the workers instead
    broker_fault: str | None = None

    @property
    def exit_code(self) -> int:
        code = 1 if self.broker_fault else exit_code(self.runs, self.unstarted)
        if code or not self.fault:
            return code
        return 3 if self.runs or self.queued else 1

    def as_json(self) -> list[dict[str, Any]]:
        return [*(run.as_json() for run in self.runs), *(each.as_json() for each in self.queued)]


def run_now(workspace: Workspace, name: str, stop: Stop) -> Outcome:
    """Run or queue it at once, even if it is disabled. Its occurrences are not touched."""
    current = Current(workspace)
    schedule = current.timetable.find(name)
    with open_store(workspace, create=False) as store:
        plan = plan_of(workspace, store, schedule)
    if not (plan.sources or plan.fault):
        raise UsageError(" ".join(plan.notes))
    run_requests = [schedule.run_request(source) for source in plan.sources]
    if is_queueing(workspace):
        Broker.of(workspace).wake(0)  # no turn is at stake, so with Redis down nothing is queued
        with open_store(workspace) as store:
            return _hand_over(
                workspace, store, schedule, run_requests, plan.fault, is_claimed=False
            )

    def pause(seconds: float) -> bool:
        stop.pause(seconds)
        return not stop.is_requested

    return _carry_out(workspace, schedule, run_requests, plan.fault, pause)


def run_if_due(
    workspace: Workspace, name: str, stop: Stop, *, restart_lost: bool = False
) -> Iterator[Outcome]:
    """Carry out what is due. For `every` below a minute, it goes on while the schedule does."""
    current = Current(workspace)
    try:
        schedule = current.timetable.find(name)
    except UsageError as error:
        if _is_news(workspace, name, error, is_written=name in current.timetable.paths):
            raise
        return
    with open_store(workspace) as store:
        wake = _Wake(current, store, stop, restart_lost)
        if isinstance(schedule.timing, Cron) or not schedule.enabled:
            yield from wake.take_turn(schedule)
        elif lock := store.locks.acquire(loop_name(name), f"process {os.getpid()}"):
            with lock:
                yield from wake.keep_interval(schedule)


def _is_news(workspace: Workspace, name: str, error: UsageError, is_written: bool) -> bool:
    """A broken or removed schedule keeps its cron line, which must not send mail at every wake."""
    with open_store(workspace, create=False) as store:
        mark = store.claims.marks().get(name)
    if mark is None:
        return True
    was_removed = mark.timing_key == OFF and not is_written
    return not was_removed and claim_chore(workspace, f"fault of {name}", str(error))


class _Wake:
    def __init__(self, current: Current, store: Store, stop: Stop, restart_lost: bool) -> None:
        self._current, self._store, self._stop = current, store, stop
        self._restart_lost = restart_lost

    def take_turn(self, schedule: Schedule) -> Iterator[Outcome]:
        workspace, store = self._current.workspace, self._store
        with claimant_lock(store, schedule) as lock:
            claim = claim_due(workspace, store, schedule, lock)
            self._current.note_quiet(schedule, claim.mark)
            run_requests: Sequence[RunRequest] = claim.run_requests
            if self._restart_lost and not run_requests:
                run_requests = claim_lost(workspace, store, schedule, lock)
            self._restart_lost = False

            def pause(seconds: float) -> bool:
                return self._pause(schedule, seconds)

            if not (
                (run_requests or claim.fault) and pause(random.uniform(0, schedule.jitter_seconds))
            ):
                return
            if is_queueing(workspace):
                outcome = _hand_over(workspace, store, schedule, run_requests, claim.fault)
            else:
                outcome = _carry_out(workspace, schedule, run_requests, claim.fault, pause)
            close_served(store, schedule)
        yield outcome

    def keep_interval(self, schedule: Schedule) -> Iterator[Outcome]:
        """Start each run that falls due before the next wake could."""
        while True:
            note_quiet(self._current.workspace, loop_name(schedule.name), self._current.digest)
            yield from self.take_turn(schedule)
            now, mark = clock.now(), self._store.claims.marks().get(schedule.name)
            left = next_due(schedule, mark, now) - now
            if left > patience(schedule):
                return
            self._pause(schedule, left.total_seconds())
            latest = self._latest(schedule)
            if not latest or isinstance(latest.timing, Cron):
                return
            schedule = latest

    def _pause(self, schedule: Schedule, seconds: float) -> bool:
        """Wait. Returns False, early, once the schedule's timing changes or the wake must end."""
        began = clock.now()
        while (latest := self._latest(schedule)) and latest.timing_key == schedule.timing_key:
            left = seconds - abs((clock.now() - began).total_seconds())
            if left <= 0:
                return True
            self._stop.pause(min(left, _RECHECK_SECONDS))
        return False

    def _latest(self, schedule: Schedule) -> Schedule | None:
        """The schedule as it is now; None if it was disabled, removed or uninstalled."""
        self._current.refresh()
        latest = self._current.timetable.schedules.get(schedule.name)
        mark = self._store.claims.marks().get(schedule.name)
        is_off = self._stop.is_requested or (mark is not None and mark.timing_key == OFF)
        return latest if latest and latest.enabled and not is_off else None


def _hand_over(
    workspace: Workspace,
    store: Store,
    schedule: Schedule,
    run_requests: Sequence[RunRequest],
    fault: str | None,
    *,
    is_claimed: bool = True,
) -> Outcome:
    from bylgja.runner.queue_schedules import hand_over

    handed = hand_over(workspace, store, schedule, run_requests, fault, is_claimed=is_claimed)
    return Outcome(handed.skipped, 0, fault, handed.receipts, handed.error)


def _carry_out(
    workspace: Workspace,
    schedule: Schedule,
    run_requests: Sequence[RunRequest],
    fault: str | None,
    pause: Callable[[float], bool],
) -> Outcome:
    """Run the orders between two pings, with retries for as long as `pause` returns True."""
    verdict: Event | None = "fail"
    ping_schedule(workspace, schedule.name, schedule.ping_url, "start")
    if fault:
        log_event(workspace, "unrouted", schedule=schedule.name, detail=fault)
    try:
        runs = {run.source: run for run in start_runs(workspace, run_requests)}
        for _ in range(schedule.retries):
            again = [
                o for o in run_requests if o.source in runs and runs[o.source].is_worth_retrying
            ]
            if not (again and pause(schedule.retry_delay_seconds)):
                break
            retried = start_runs(workspace, again)
            runs |= {run.source: run for run in retried if run.status != "skipped"}
        outcome = Outcome(tuple(runs.values()), len(run_requests) - len(runs), fault)
        # A turn that was skipped is made up later, and that run reports it.
        has_run = any(run.status != "skipped" for run in outcome.runs)
        verdict = "fail" if outcome.exit_code else "success" if has_run else None
        return outcome
    finally:
        if verdict:
            ping_schedule(workspace, schedule.name, schedule.ping_url, verdict)


def start_runs(workspace: Workspace, run_requests: Sequence[RunRequest]) -> list[Run]:
    """Carry out a schedule's orders, and return their runs once all have ended."""
    from bylgja.runner.crawl import crawl

    return crawl(workspace, [fitted(workspace, run_request) for run_request in run_requests])
