"""Makes cron's decisions in a foreground loop. Each wake is a process, as it is under cron."""

import subprocess
import time
from datetime import datetime

from bylgja.alerts.raising import alert_unstored
from bylgja.config.workspace import Workspace
from bylgja.model import clock
from bylgja.model.errors import BylgjaError, StorageError
from bylgja.runner.processes import wake_attached
from bylgja.runner.watchdog import watchdog_pass
from bylgja.runner.watchdog_steps import start_due
from bylgja.schedule.due import WATCHDOG_MINUTES, upcoming
from bylgja.schedule.events import EventLog
from bylgja.schedule.state import Current
from bylgja.system.signals import Shutdown

_TICK_SECONDS = 0.5
_CHECK_SECONDS = 10.0
_STARTUP_SECONDS = 5.0  # a wake that is this young may not have made its claim yet


def run_scheduler(workspace: Workspace, shutdown: Shutdown, log: EventLog) -> None:
    """Run the schedules until a shutdown is requested and every run has ended."""
    scheduler = _Scheduler(Current(workspace), log)
    try:
        while not shutdown.is_requested:
            try:
                scheduler.tick()
                shutdown.pause(_TICK_SECONDS)
            except (BylgjaError, OSError) as error:  # a full disk or a bad `.env` may be fixed
                log("error", {"detail": error})
                if isinstance(error, StorageError):
                    alert_unstored(scheduler.workspace, error)
                shutdown.pause(_CHECK_SECONDS)
    finally:
        scheduler.end_children()
    log("stopped", {})


class _Scheduler:
    def __init__(self, current: Current, log: EventLog) -> None:
        self._current, self._log = current, log
        self._children: dict[subprocess.Popen[bytes], str] = {}  # each one's schedule
        self._woken: dict[str, float] = {}
        self._checked_at = self._watchdog_at = float("-inf")
        self._next_due: datetime | None = None
        self._next_summary: datetime | None = None
        self._announce()

    @property
    def workspace(self) -> Workspace:
        return self._current.workspace

    def tick(self) -> None:
        has_changed = self._reap()
        if self._current.refresh():
            has_changed = True
            self._announce()
        is_due = self._next_due is not None and self._next_due <= clock.now()
        if has_changed or is_due or time.monotonic() - self._checked_at >= _CHECK_SECONDS:
            self._checked_at = time.monotonic()
            self._next_due = start_due(self._current, self._wake)
        has_summary = self._next_summary is not None and self._next_summary <= clock.now()
        if has_summary or time.monotonic() - self._watchdog_at >= WATCHDOG_MINUTES * 60:
            self._watchdog_at = time.monotonic()
            self._plan_summary()
            watchdog_pass(self._current.workspace, self._wake)

    def end_children(self) -> None:
        for child in self._children:
            child.terminate()
        for child in self._children:
            child.wait()

    def _plan_summary(self) -> None:
        """The watchdog's pass sends the summary, so one is made at that time."""
        summary = self._current.timetable.summary
        self._next_summary = next(upcoming(summary, None, clock.now())) if summary else None

    def _announce(self) -> None:
        self._plan_summary()
        timetable = self._current.timetable
        enabled = sum(schedule.enabled for schedule in timetable.schedules.values())
        self._log("loaded", {"enabled_schedules": enabled})
        unreadable = (each for found in timetable.unreadable_configs.values() for each in found)
        for problem in (*timetable.errors, *unreadable):
            self._log("invalid", {"detail": problem})

    def _wake(self, name: str) -> None:
        if time.monotonic() - self._woken.get(name, float("-inf")) < _STARTUP_SECONDS:
            return
        self._woken[name] = time.monotonic()
        process = wake_attached(self._current.workspace, name)
        self._children[process] = name
        self._log("wake", {"schedule": name, "pid": process.pid})

    def _reap(self) -> bool:
        ended = [child for child in self._children if child.poll() is not None]
        for child in ended:
            self._log("done", {"schedule": self._children.pop(child), "exit": child.returncode})
        return bool(ended)
