"""Carries out a schedule once without a slot: in this process, or through the workers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from bylgja.config.catalog import heading
from bylgja.config.workspace import Workspace
from bylgja.crawl.endings import end_outside
from bylgja.model import clock
from bylgja.model.causes import skipped
from bylgja.model.errors import BylgjaError
from bylgja.model.runs import Run, RunRequest, exit_code
from bylgja.model.schedules import Batch, Cron, QueueEntry, Receipt, Schedule
from bylgja.queue import entries as queue
from bylgja.schedule.events import PingKind, log_event, ping_schedule
from bylgja.store.store import Store

if TYPE_CHECKING:
    from bylgja.runner.crawl import Service


@dataclass(frozen=True, slots=True)
class ScheduleResult:
    """The result of running or queueing a schedule once."""

    runs: tuple[Run, ...]  # the last attempt at each source
    unstarted: int = 0  # sources that had not started when a signal came
    fault: str | None = None  # describes the library URLs that have no route
    queued: tuple[Receipt, ...] = ()  # the sources that were handed to the workers
    broker_fault: str | None = None  # why no worker was woken; the runs stay queued
    pending: tuple[str, ...] = ()  # the sources whose turn is left in the line
    other_schedule: str | None = None  # set if these are the turns of another wake's schedule

    @property
    def exit_code(self) -> int:
        code = 1 if self.broker_fault else exit_code(self.runs, self.unstarted)
        if code or not self.fault:
            return code
        return 3 if self.runs or self.queued or self.pending else 1

    def as_json(self) -> list[dict[str, Any]]:
        return [*(run.as_json() for run in self.runs), *(each.as_json() for each in self.queued)]


@dataclass(frozen=True, slots=True)
class Execution:
    """One execution of a schedule, with its pings."""

    workspace: Workspace
    store: Store
    schedule: Schedule
    fault: str | None

    def run_here(
        self,
        entries: Sequence[QueueEntry],
        lock: str,
        pause: Callable[[float], bool],
        services: Sequence["Service"],
    ) -> ScheduleResult:
        """Run the entries, and wait for their retries for as long as `pause` returns True."""
        verdict: PingKind | None = "fail"
        self._ping("start")
        self._log_fault()
        start = partial(start_runs, self.workspace, services=services)
        last_runs: dict[str, Run] = {}
        due = entries
        try:
            while due:
                taken = [queue.take(self.store, entry, lock) for entry in due]
                runs, waiting = queue.attempt(self.workspace, self.store, taken, start)
                for run in runs:
                    if run.status != "skipped" or run.source not in last_runs:
                        last_runs[run.source] = run
                # The others were lost, and are left for the watchdog.
                due = [entry for entry in waiting if entry.lock == lock]
                if due and not pause((due[-1].due_at - clock.now()).total_seconds()):
                    break
            unstarted = len(entries) - len(last_runs)
            result = ScheduleResult(tuple(last_runs.values()), unstarted, self.fault)
            # A skipped turn is made up later, and that run sends the ping.
            has_run = any(run.status != "skipped" for run in result.runs)
            verdict = "fail" if result.exit_code else "success" if has_run else None
            return result
        finally:
            if verdict:
                self._ping(verdict)

    def hand_over(
        self,
        run_requests: Sequence[RunRequest],
        turns: Sequence[QueueEntry] = (),
        delay_seconds: float = 0,
    ) -> ScheduleResult:
        """Queue the runs in place of their turns. The worker that ends the last one pings."""
        workspace, store, schedule = self.workspace, self.store, self.schedule
        overlapping = self._overlapping()
        skips = tuple(self._skip(each) for each in run_requests if each.source in overlapping)
        run_requests = [each for each in run_requests if each.source not in overlapping]
        # Ping first, or an idle worker could send the verdict before a slow ping has arrived.
        if self.fault or {r.source for r in run_requests} - queue.waiting_entries(store).keys():
            self._ping("start")
        batch = Batch(str(uuid4()), schedule.ping_url, is_claimed=bool(turns))
        policy = schedule.retry_policy(on_workers=True)
        with store.transaction():
            receipts = queue.add_entries(
                workspace,
                store,
                run_requests,
                batch,
                policy,
                delay_seconds=delay_seconds,
                is_batch_failed=bool(self.fault),
            )
            # A source that is queued for other work keeps its turn, for the watchdog to queue.
            own = {r.entry.source for r in receipts if self._is_own(r.entry)}
            for turn in turns:
                if turn.source in own or turn.source in overlapping:
                    store.queue.remove(turn)
        for receipt in receipts:
            event = "queued" if receipt.is_new else "already_queued"
            log_event(workspace, event, receipt.entry.source, schedule=schedule.name)
        self._log_fault()
        if self.fault and not any(receipt.is_new for receipt in receipts):
            self._ping("fail")
        return ScheduleResult(skips, 0, self.fault, tuple(receipts), self._wake_workers(receipts))

    def _overlapping(self) -> set[str]:
        """Return the sources to skip because a worker is still on the schedule's last run."""
        if self.schedule.overlap == "wait" or not isinstance(self.schedule.timing, Cron):
            return set()
        own = filter(self._is_own, self.store.queue.entries())
        return {entry.source for entry in own if queue.is_running(self.store, entry)}

    def _is_own(self, entry: QueueEntry) -> bool:
        return entry.run_request.schedule == self.schedule.name

    def _skip(self, run_request: RunRequest) -> Run:
        run = Run.begin(run_request, heading(self.workspace, run_request.source).vertical)
        detail = "A worker is still on the schedule's last run of this source."
        next_step = "Set `overlap: wait` to run after it instead."
        return end_outside(self.workspace, self.store, skipped(run, detail, next_step))

    def _wake_workers(self, receipts: Sequence[Receipt]) -> str | None:
        """Return why the workers could not be woken, or None."""
        try:
            queue.wake_workers(self.workspace, receipts)
        except BylgjaError as error:
            log_event(self.workspace, "broker_failed", schedule=self.schedule.name, detail=error)
            return str(error)
        return None

    def _ping(self, kind: PingKind) -> None:
        ping_schedule(self.workspace, self.schedule.name, self.schedule.ping_url, kind)

    def _log_fault(self) -> None:
        if self.fault:
            log_event(self.workspace, "unrouted", schedule=self.schedule.name, detail=self.fault)


def start_runs(
    workspace: Workspace, run_requests: Sequence[RunRequest], services: Sequence["Service"]
) -> list[Run]:
    from bylgja.runner.crawl import crawl  # a wake that only queues does not need it

    return crawl(workspace, run_requests, services=services)
