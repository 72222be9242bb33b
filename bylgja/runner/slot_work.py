"""A wake's work on the line: it takes turns while slots are free, whichever schedule they have."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from bylgja.model import clock
from bylgja.model.errors import BylgjaError, StorageError
from bylgja.model.runs import Run
from bylgja.model.schedules import QueueEntry
from bylgja.queue.entries import settle
from bylgja.queue.line import TIMER, Line, TakenTurn, take_next, update_batch
from bylgja.schedule.events import PingKind, ping_schedule
from bylgja.schedule.state import Current
from bylgja.store.store import Store
from bylgja.system.signals import Shutdown

if TYPE_CHECKING:
    from bylgja.runner.crawl import RunPool, Service

_LOOK_SECONDS = 1.0  # how soon a process that has room sees a turn fall due


@dataclass(slots=True)
class BatchReport:
    """What one process did for one occurrence of a schedule."""

    turn: QueueEntry  # any one of its turns
    runs: dict[str, Run] = field(default_factory=dict)  # the last attempt at each source
    pending: set[str] = field(default_factory=set)  # the sources that will be tried again
    unalerted: list[Run] = field(default_factory=list)


class SlotWork:
    """Runs up to BYLGJA_PARALLEL turns at once, each in a slot. Use it as a context manager."""

    def __init__(
        self, current: Current, store: Store, shutdown: Shutdown, services: Sequence["Service"]
    ) -> None:
        self._current, self._store = current, store
        self._shutdown, self._services = shutdown, services
        self._taken: list[TakenTurn] = []  # not started yet
        self._running: dict[str, TakenTurn] = {}  # by source
        self._reports: dict[str, BatchReport] = {}  # by batch
        self._lost: set[int] = set()  # starting these again at once would only lose them again
        self._error: BylgjaError | None = None

    def __enter__(self) -> "SlotWork":
        return self

    def __exit__(self, *_: object) -> None:
        for each in self._held():
            each.slots.close()

    def take(self, claimed: Collection[int] = ()) -> None:
        """Take as many turns as there are slots for. `claimed` has the ids of this wake's own."""
        workspace, timetable, store = self._current.workspace, self._current.timetable, self._store
        line = Line.read(workspace, store, timetable)
        # Reading first keeps a process that has nothing to take from waiting for the writer.
        is_open = next(line.startable(workspace, store, claimed), None) is not None
        while is_open and len(self._held()) < workspace.parallel:
            own = {each.turn.source for each in self._held()}
            passed_over = self._lost | {each.id for each in line.waiting if each.source in own}
            if not (taken := take_next(workspace, store, timetable, passed_over, claimed)):
                break
            self._taken.append(taken)
        (Line.read(workspace, store, timetable) if is_open else line).note_waiting(store)

    def run(self) -> Iterator[BatchReport]:
        """Work until no turn can start, and yield the report of each batch as it ends.

        An error in taking turns is raised once the runs that had started have ended.
        """
        while self._taken or self._await_delayed():
            with open_pool(self._store, self._services) as pool:
                while self._held():
                    yield from self._step(pool)
        for report in self._reports.values():
            yield self._closed(report)
        if self._error:
            raise self._error

    def _step(self, pool: "RunPool") -> Iterator[BatchReport]:
        while self._taken:
            self._start(pool)
        if self._shutdown.is_requested:
            pool.stop()
        ended = pool.wait(_LOOK_SECONDS)
        for run in ended:
            self._end(run)
        self._take_more()
        while self._taken:  # before the alerts, which can take seconds
            self._start(pool)
        busy = {each.turn.batch.id for each in self._held()}
        for batch, report in list(self._reports.items()) if ended else ():
            if batch in busy:
                continue
            if report.unalerted:
                pool.raise_alerts(self._current.workspace, report.unalerted)
                report.unalerted = []
            if not report.pending:
                yield self._reports.pop(batch)

    def _held(self) -> list[TakenTurn]:
        return [*self._taken, *self._running.values()]

    def _take_more(self) -> None:
        if self._shutdown.is_requested or self._error:
            return
        try:
            if len(self._held()) < self._current.workspace.parallel and (
                len(self._store.queue.local_entries()) > len(self._held())
            ):
                self._current.refresh()
                self.take()
        except BylgjaError as error:
            self._error = error

    def _start(self, pool: "RunPool") -> None:
        workspace, taken = self._current.workspace, self._taken.pop(0)
        turn = taken.turn
        self._running[turn.source] = taken
        if taken.is_first:
            self._ping(turn, "start")
        limit = None if turn.needs_browser else workspace.max_browsers
        pool.start(workspace, turn.run_request, browser_limit=limit)

    def _end(self, run: Run) -> None:
        taken = self._running.pop(run.source)
        turn = taken.turn
        with taken.slots:
            again = settle(self._current.workspace, self._store, replace(turn, lock=None), run)
        report = self._reports.setdefault(turn.batch.id, BatchReport(turn))
        report.unalerted.append(run)
        if run.status != "skipped" or not (run.source in report.runs or run.awaits_browser):
            report.runs[run.source] = run
        if again:
            report.pending.add(run.source)
        else:
            report.pending.discard(run.source)
        if again and again.losses > turn.losses:
            self._lost.add(turn.id)

    def _await_delayed(self) -> bool:
        """Wait for a turn that is due soon, unless another process does. Return True with one."""
        store = self._store
        with ExitStack() as timer:
            while not (self._shutdown.is_requested or self._error):
                # A wake that adds a turn either comes before this, or finds the timer free.
                with store.transaction():
                    timer.close()
                    line = Line.read(self._current.workspace, store, self._current.timetable)
                    if any(line.startable(self._current.workspace, store)):
                        self._take_more()
                    turn = None if self._taken else line.due_soon()
                    if turn and len(line.running) >= self._current.workspace.max_runs:
                        break  # whoever frees a slot will find the turn
                    if not (turn and (lock := store.locks.acquire(TIMER))):
                        break
                    timer.enter_context(lock)
                left = (turn.due_at - clock.now()).total_seconds()
                self._shutdown.pause(min(left, _LOOK_SECONDS))
                self._current.refresh()
        return bool(self._taken)

    def _closed(self, report: BatchReport) -> BatchReport:
        """Return the report of a batch that this process leaves unfinished."""
        turn, store = report.turn, self._store
        with suppress(StorageError):
            for source in report.pending & report.runs.keys():
                latest = store.runs.recent(source, 1, schedule=turn.run_request.schedule)
                others = (run for run in latest if run.run_id != report.runs[source].run_id)
                if any(run.status != "skipped" for run in others):
                    del report.runs[source]  # the process that tried it again reports it
            if self._shutdown.is_requested and report.runs:
                update_batch(store, replace(turn, batch=replace(turn.batch, is_started=False)))
                self._ping(turn, "fail")
        return report

    def _ping(self, turn: QueueEntry, kind: PingKind) -> None:
        name = turn.run_request.schedule or ""
        ping_schedule(self._current.workspace, name, turn.batch.ping_url, kind)


def open_pool(store: Store, services: Sequence["Service"]) -> AbstractContextManager["RunPool"]:
    from bylgja.runner.crawl import RunPool  # a wake that finds no slot does not need it

    return RunPool(store, services)
