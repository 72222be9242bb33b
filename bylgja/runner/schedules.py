"""Runs a schedule, on request or when a wake finds it due, here or through the workers."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from bylgja.config.workspace import Workspace
from bylgja.crawl.sources import fitted
from bylgja.model import clock
from bylgja.model.errors import StorageError, UsageError
from bylgja.model.schedules import OFF, Cron, Schedule
from bylgja.queue.broker import Broker, is_queueing
from bylgja.queue.line import Joined, join_line, uses_line
from bylgja.queue.turns import add_local_entries, adopt, orphaned_turns, owner_lock
from bylgja.runner.execution import Execution, ScheduleResult
from bylgja.runner.slot_work import SlotWork
from bylgja.schedule.due import is_looping, max_wait, next_due
from bylgja.schedule.events import log_event, ping_schedule
from bylgja.schedule.idle import cache_idle, loop_name
from bylgja.schedule.state import Current, claim_daily, claim_due
from bylgja.schedule.targets import plan_of
from bylgja.store.store import Store, open_store
from bylgja.store.waiting import waits_limited_to
from bylgja.system.signals import Shutdown

if TYPE_CHECKING:
    from bylgja.runner.crawl import Service

_RECHECK_SECONDS = 1.0  # how soon a waiting process sees an edit


def run_now(
    workspace: Workspace, name: str, shutdown: Shutdown, services: Sequence["Service"] = ()
) -> ScheduleResult:
    """Run or queue the schedule at once, even if it is disabled. No occurrence is claimed."""
    schedule = Current(workspace).timetable.find(name)
    with open_store(workspace, create=False) as store:
        plan = plan_of(workspace, store, schedule)
    if not (plan.sources or plan.fault):
        raise UsageError(" ".join(plan.notes))
    if is_queueing(workspace):
        Broker.of(workspace).wake(0)  # with Redis down, fail before anything is queued
        run_requests = [fitted(workspace, schedule.run_request(each)) for each in plan.sources]
        with open_store(workspace) as store:
            return Execution(workspace, store, schedule, plan.fault).hand_over(run_requests)

    def pause(seconds: float) -> bool:
        shutdown.pause(seconds)
        return not shutdown.is_requested

    try:
        with open_store(workspace) as store, owner_lock(store, schedule) as lock:
            with waits_limited_to(schedule.timeout_seconds):
                entries = add_local_entries(
                    workspace, store, schedule, plan.sources, lock, is_claimed=False
                )
            execution = Execution(workspace, store, schedule, plan.fault)
            return execution.run_here(entries, lock, pause, services)
    except StorageError as error:
        from bylgja.alerts.raising import alert_unstored

        alert_unstored(workspace, error)
        raise


def run_if_due(
    workspace: Workspace,
    name: str,
    shutdown: Shutdown,
    services: Sequence["Service"] = (),
    *,
    restart_lost: bool = False,
    on_claimed: Callable[[], None] = lambda: None,
) -> Iterator[ScheduleResult]:
    """Run what is due. With an `every` under a minute, go on for as long as the schedule does.

    A wake that gets a slot goes on to run the turns that wait, and yields their results too.
    `on_claimed` is called before anything that takes long, and may be called again.
    """
    current = Current(workspace, may_be_cached=True)
    try:
        schedule = current.timetable.find(name)
    except UsageError as error:
        if _should_report(workspace, name, error, is_written=name in current.timetable.paths):
            raise
        return
    with open_store(workspace) as store:
        wake = _Wake(current, store, shutdown, services, restart_lost, on_claimed)
        if uses_line(workspace, schedule):
            yield from wake.run_in_line(schedule)
        elif isinstance(schedule.timing, Cron) or not schedule.enabled:
            yield from wake.run_once(schedule)
        elif lock := store.locks.acquire(loop_name(name)):
            with lock:
                yield from wake.run_at_interval(schedule)


def report_unrouted(workspace: Workspace, schedule: Schedule, joined: Joined) -> None:
    """Log the URLs that have no route. If no turn will send the schedule's pings, send them."""
    if joined.fault:
        log_event(workspace, "unrouted", schedule=schedule.name, detail=joined.fault)
        for kind in () if joined.turns else ("start", "fail"):
            ping_schedule(workspace, schedule.name, schedule.ping_url, kind)


def _should_report(workspace: Workspace, name: str, error: UsageError, is_written: bool) -> bool:
    """Return whether to report a broken or removed schedule, which cron keeps waking.

    Reporting it at every wake would send mail each time.
    """
    with open_store(workspace, create=False) as store:
        watermark = store.claims.marks().get(name)
    if watermark is None:
        return True
    was_removed = watermark.timing_key == OFF and not is_written
    return not was_removed and claim_daily(workspace, f"fault of {name}", str(error))


@dataclass(slots=True)
class _Wake:
    """One `schedule run NAME --if-due` process."""

    current: Current
    store: Store
    shutdown: Shutdown
    services: Sequence["Service"]
    restart_lost: bool
    on_claimed: Callable[[], None]

    def run_in_line(self, schedule: Schedule) -> Iterator[ScheduleResult]:
        """Put the due occurrence in the line and work on that, for as long as occurrences come."""
        while (yield from self._join_and_work(schedule)):
            # The next wake may be too late for an `every` schedule. One process waits for it.
            if not (lock := self.store.locks.acquire(loop_name(schedule.name))):
                return
            with lock:
                latest = self._await_interval(schedule)
            if not (latest and uses_line(self.current.workspace, latest)):
                return
            schedule = latest

    def _join_and_work(self, schedule: Schedule) -> Generator[ScheduleResult, None, bool]:
        """Return whether this process may start the schedule's next occurrence too."""
        workspace, store = self.current.workspace, self.store
        with SlotWork(self.current, store, self.shutdown, self.services) as work:
            # One transaction, so that no other process takes a turn that has a slot here.
            with waits_limited_to(schedule.timeout_seconds), store.transaction():
                joined = join_line(workspace, store, schedule)
                has_work = bool(joined.turns) or self.restart_lost
                if has_work:
                    work.take([turn.id for turn in joined.turns])
            self.restart_lost = False
            if joined.watermark:
                self.current.cache_idle(schedule, joined.watermark)
            self.on_claimed()
            report_unrouted(workspace, schedule, joined)
            sources = tuple(turn.source for turn in joined.turns)
            own = ScheduleResult(joined.skips, fault=joined.fault, pending=sources)
            for report in work.run() if has_work else ():
                name, runs = report.turn.run_request.schedule, tuple(report.runs.values())
                result = ScheduleResult(runs, pending=tuple(sorted(report.pending)))
                if name != schedule.name:
                    result = replace(result, other_schedule=name)
                elif joined.turns and report.turn.batch.id == joined.turns[0].batch.id:
                    left = len(set(sources) - report.runs.keys())
                    unstarted = left if self.shutdown.is_requested else 0
                    result = replace(
                        result, runs=(*own.runs, *runs), fault=own.fault, unstarted=unstarted
                    )
                    own = ScheduleResult(())
                yield result
        if own.runs or own.fault:
            yield own
        if own.pending:  # its turns are left in the line, so there is nothing to wait for
            return False
        return bool(joined.watermark) and schedule.enabled and not isinstance(schedule.timing, Cron)

    def run_once(self, schedule: Schedule) -> Iterator[ScheduleResult]:
        """Run the due occurrence. If there is none, restart the lost turns if asked to."""
        workspace, store = self.current.workspace, self.store
        with owner_lock(store, schedule) as lock:
            with store.transaction():
                claim = claim_due(workspace, store, schedule)
                turns = add_local_entries(
                    workspace, store, schedule, claim.sources, lock, is_claimed=True
                )
                orphans = orphaned_turns(workspace, store, schedule)
                if self.restart_lost and not turns:
                    turns = [adopt(workspace, store, schedule, each, lock) for each in orphans]
            self.restart_lost = False
            self.current.cache_idle(schedule, claim.watermark)
            pause = partial(self._pause, schedule)
            # Only a loop waits for its jitter. Other runs wait for it in the workers' queue.
            delay_seconds = schedule.random_delay_seconds()
            if is_looping(schedule):
                self.on_claimed()
            if not ((turns or claim.fault) and pause(delay_seconds if is_looping(schedule) else 0)):
                return
            execution = Execution(workspace, store, schedule, claim.fault)
            if is_queueing(workspace):
                result = execution.hand_over(
                    [turn.run_request for turn in turns],
                    turns,
                    0 if is_looping(schedule) else delay_seconds,
                )
            else:
                result = execution.run_here(turns, lock, pause, self.services)
        yield result

    def run_at_interval(self, schedule: Schedule) -> Iterator[ScheduleResult]:
        """Start each run that falls due before the next wake could start it."""
        while True:
            cache_idle(self.current.workspace, loop_name(schedule.name), self.current.digest)
            yield from self.run_once(schedule)
            latest = self._await_interval(schedule)
            if not latest or uses_line(self.current.workspace, latest):
                return
            schedule = latest

    def _await_interval(self, schedule: Schedule) -> Schedule | None:
        """Wait until the next run is due, and return the schedule as it is then.

        Return None if a later wake can start that run, or the schedule no longer has an interval.
        """
        now, watermark = clock.now(), self.store.claims.marks().get(schedule.name)
        left = next_due(schedule, watermark, now) - now
        if left > max_wait(schedule):
            return None
        self.on_claimed()
        self._pause(schedule, left.total_seconds())
        latest = self._latest(schedule)
        return latest if latest and not isinstance(latest.timing, Cron) else None

    def _pause(self, schedule: Schedule, seconds: float) -> bool:
        """Wait and return True, or return False early if the timing changes or a signal comes."""
        began = clock.now()
        while (latest := self._latest(schedule)) and latest.timing_key == schedule.timing_key:
            left = seconds - abs((clock.now() - began).total_seconds())
            if left <= 0:
                return True
            self.shutdown.pause(min(left, _RECHECK_SECONDS))
        return False

    def _latest(self, schedule: Schedule) -> Schedule | None:
        """Return the schedule as it is now, or None if it was disabled, removed or uninstalled."""
        self.current.refresh()
        latest = self.current.timetable.schedules.get(schedule.name)
        watermark = self.store.claims.marks().get(schedule.name)
        is_off = self.shutdown.is_requested or (watermark and watermark.timing_key == OFF)
        return latest if latest and latest.enabled and not is_off else None
