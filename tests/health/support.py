"""Invented runs, a movable clock and a webhook, for the tests of health and alerts."""

import json
import os
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest

from bylgja.alerts.commands import list_alerts
from bylgja.alerts.raising import after_runs
from bylgja.config.schedule.loader import load_timetable
from bylgja.health.report import health
from bylgja.model import clock
from bylgja.model.runs import Run
from bylgja.runner.watchdog import watchdog_pass
from bylgja.schedule.state import start_counting
from bylgja.store.store import open_store
from tests.support.site import Reply

START = datetime(2027, 1, 4, 8, tzinfo=UTC)
CONFIG = {
    "sources": [{"url": "http://127.0.0.1/"}],
    "fields": {"title": {"selector": "h1"}, "price": {"selector": ".price", "type": "number"}},
}


def good(items=100, seconds=10, at=START, source="shop", price=0.98, **others):
    values = {
        "status": "success",
        "mode": "full",
        "records_updated": items,
        "requests": items + 1,
        "coverage": {"title": 1.0, "price": price} if items else {},
        "finished_at": at + timedelta(seconds=seconds),
    }
    return Run(str(uuid4()), source, started_at=at, **values | others)


def bad(cause="unreachable", **others):
    values = {"status": "failed", "cause": cause, "detail": f"It was {cause}.", "error_count": 1}
    return good(**{"items": 0} | values | others)


def moved(run, at, source=None):
    finished_at = run.finished_at and at + (run.finished_at - run.started_at)
    return replace(
        run,
        run_id=str(uuid4()),
        source=source or run.source,
        started_at=at,
        finished_at=finished_at,
    )


class Station:
    """A workspace on a clock that a test moves. Each reading is a millisecond later."""

    def __init__(self, home):
        self.home = home
        self.now = START

    def tick(self):
        self.now += timedelta(milliseconds=1)
        return self.now

    def wait(self, **span):
        self.now += timedelta(**span)

    def config(self, name="shop", **keys):
        self.date(self.home.config(name, CONFIG | keys))

    def date(self, file):
        os.utime(file, (self.now.timestamp(),) * 2)

    def schedule(self, **schedules):
        file = self.home.workspace.schedule_file
        file.write_text(json.dumps({"defaults": {"timezone": "UTC"}, "schedules": schedules}))
        self.date(file)
        with open_store(self.home.workspace) as store:
            for schedule in load_timetable(self.home.workspace).schedules.values():
                start_counting(self.home.workspace, store, schedule)

    def store(self, *runs):
        """Store the runs as if they began now, and let a minute pass."""
        runs = [moved(run, self.now) for run in runs]
        with open_store(self.home.workspace) as store:
            for run in runs:
                store.runs.save(run)
        self.wait(minutes=1)
        return runs

    def invoke(self, *runs):
        """One invocation, with these runs."""
        after_runs(self.home.workspace, self.store(*runs))

    def watchdog(self):
        """A pass that starts nothing."""
        return watchdog_pass(self.home.workspace, lambda _: None)

    def health(self, source="shop"):
        [found] = health(self.home.workspace, [source])
        return found

    def alerts(self):
        return list_alerts(self.home.workspace, 1000)[::-1]

    def kinds(self):
        return [alert.message.kind for alert in self.alerts()]


class Hook:
    """A webhook on loopback. `taken` holds what it answered with 200."""

    def __init__(self, site):
        self.url = f"json://127.0.0.1:{site.port}/hook-token-9f8e7d"
        self.taken = []
        self.is_up = True
        self.before_answer = lambda message: None
        site.fallback = self._answer

    def titles(self):
        return [message["title"] for message in self.taken]

    def _answer(self, visit):
        message = json.loads(visit.body)
        if not self.is_up or self.before_answer(message) == "refuse":
            return Reply("down", 503)
        self.taken.append(message)
        return "ok"


@pytest.fixture
def station(home, monkeypatch):
    station = Station(home)
    monkeypatch.setattr(clock, "now", station.tick)
    return station


@pytest.fixture(autouse=True)
def no_swallowed_errors(home):
    """`after_runs` never raises, so a fault in it shows only in the log."""
    yield
    log = home.path / "logs" / "+alerts.log"
    assert not (log.exists() and "Z ERROR " in log.read_text()), log.read_text()
