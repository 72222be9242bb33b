import os
import time
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import timedelta
from uuid import uuid4

import pytest

from bylgja.config.schedule.loader import load_timetable
from bylgja.model import clock
from bylgja.model.runs import Run
from bylgja.runner import execution, slot_work
from bylgja.runner.schedules import run_if_due
from bylgja.runner.watchdog import watchdog_pass
from bylgja.schedule.idle import is_idle
from bylgja.schedule.state import start_counting
from bylgja.store.store import open_store
from bylgja.system.signals import Shutdown


class Box:
    """A workspace on an injected clock. Its crawls fetch nothing, but take time and leave runs."""

    def __init__(self, home):
        self.home = home
        self.cli = home.cli
        self.now = clock.parse_time("2027-01-04T08:00Z")
        self.started = []  # (time, run request)
        self.script = []  # for each coming run: its status, its seconds, or a function to call
        self.shutdown = BoxShutdown(self)
        for name in ("shop", "a", "b"):
            vertical = {} if name == "shop" else {"vertical": "dmc"}
            home.config(name, {"sources": [{"url": "http://127.0.0.1/"}], **vertical})

    @property
    def workspace(self):
        return self.home.workspace

    def at(self, time):
        self.now = clock.parse_time(time if "-" in time else f"{self.now.date()}T{time}")
        return self

    def write(self, text):
        file = self.home.path / "schedule.yaml"
        file.write_text(text, encoding="utf-8")
        os.utime(file, (self.now.timestamp(),) * 2)

    def install(self, keys, name="s"):
        self.write(f"schedules:\n  {name}: {{{keys}}}\n")
        with open_store(self.workspace) as store:
            start_counting(self.workspace, store, load_timetable(self.workspace).find(name))

    def wake(self, name="s", restart_lost=False):
        if not restart_lost and is_idle(self.workspace, name):
            return []
        return list(run_if_due(self.workspace, name, self.shutdown, restart_lost=restart_lost))

    def watchdog(self):
        woken = []
        problems = watchdog_pass(self.workspace, woken.append)
        for name in woken:
            self.wake(name, restart_lost=True)
        return problems

    def starts(self, spelling="%H:%M"):
        return [moment.strftime(spelling) for moment, _ in self.started]

    def runs(self):
        with open_store(self.workspace) as store:
            return store.runs.recent(limit=100)[::-1]

    def log(self, name):
        return (self.workspace.log_dir / f"{name}.log").read_text()

    def crawl(self, workspace, run_requests, services):
        with open_store(workspace) as store:
            return [self._run(store, run_request) for run_request in run_requests]

    def _run(self, store, run_request):
        run = Run(
            str(uuid4()),
            run_request.source,
            run_request.mode,
            self.now,
            schedule=run_request.schedule,
        )
        step = "skipped"
        if lock := store.locks.acquire(run_request.source, "the test"):
            with lock:
                self.started.append((self.now, run_request))
                store.runs.save(run)
                step = self.script.pop(0) if self.script else "success"
                step = step() if callable(step) else step
        self.now += timedelta(seconds=step if isinstance(step, int) else 0.01)
        run = replace(
            run, status=step if isinstance(step, str) else "success", finished_at=self.now
        )
        store.runs.save(run)
        return run


class BoxPool(AbstractContextManager):
    """Carries out the started runs one after another."""

    def __init__(self, box):
        self._box, self._started = box, []

    def __exit__(self, *_):
        pass

    def start(self, workspace, run_request, browser_limit):
        self._started.append((workspace, run_request))

    def wait(self, seconds):
        workspace, run_request = self._started.pop(0)
        return self._box.crawl(workspace, [run_request], ())

    def stop(self):
        pass

    def raise_alerts(self, workspace, runs):
        pass


class BoxShutdown(Shutdown):
    def __init__(self, box):
        super().__init__()
        self._box = box

    def pause(self, seconds):
        self._box.now += timedelta(milliseconds=max(1, round(seconds * 1000)))


@pytest.fixture
def box(home, monkeypatch):
    box = Box(home)
    monkeypatch.setattr(clock, "now", lambda: box.now)
    monkeypatch.setattr(execution, "start_runs", box.crawl)
    monkeypatch.setattr(slot_work, "open_pool", lambda *_: BoxPool(box))
    return box


@pytest.fixture(autouse=True)
def _host_in_utc(tmp_path, monkeypatch):
    monkeypatch.setattr("bylgja.config.schedule.host_zone.ZONE_FILE", tmp_path / "no-zone-file")
    for name in ("TZ", "PYTHONPATH"):
        monkeypatch.delenv(name, raising=False)
    time.tzset()
