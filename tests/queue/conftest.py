import os
import subprocess
import sys
from dataclasses import replace
from datetime import timedelta

import pytest

from bylgja.model import clock
from bylgja.model.runs import Run, RunRequest
from bylgja.queue.entries import enqueue, list_entries
from bylgja.runner import queue_work
from bylgja.store.store import open_store
from tests.support.home import ROOT, wait_until
from tests.support.ports import free_port
from tests.support.redis_server import redis_server


@pytest.fixture
def redis(home):
    with redis_server(free_port()) as url:
        home.env["BYLGJA_BROKER"] = url
        yield url


class Desk:
    """Queues from a workspace, and reads what came of it."""

    def __init__(self, home):
        self.home = home
        self.cli = home.cli

    def add(self, *names, url="http://127.0.0.1/", **keys):
        for name in names:
            config = {"sources": [{"url": url}], "fields": {"title": {"selector": "h1"}}}
            self.home.config(name, config | keys)
        return names

    def queue(self, *names, **run_request):
        return enqueue(self.home.workspace, [RunRequest(name, **run_request) for name in names])[0]

    def entries(self):
        return list_entries(self.home.workspace)

    def runs(self):
        with open_store(self.home.workspace) as store:
            return store.runs.recent(limit=1000)[::-1]


@pytest.fixture
def desk(home):
    return Desk(home)


class Bench:
    """A worker's tasks in this process, on an injected clock, with crawls that fetch nothing."""

    def __init__(self, home):
        self.home = home
        self.now = clock.parse_time("2027-01-04T08:00Z")
        self.script = []  # for each coming run: its changed fields, or a function that gives them
        self.run_requests = []

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)

    def work(self, most=1000):
        """The sources that it ran, until none could start."""
        sources = []
        while len(sources) < most and (run := queue_work.run_next(self.home.workspace, "w")):
            sources.append(run.source)
        return sources

    def crawl(self, workspace, run_requests, services):
        [run_request] = run_requests
        self.run_requests.append(run_request)
        run, step = Run.begin(run_request, None), self.script.pop(0) if self.script else {}
        changes = step(run) if callable(step) else step
        run = replace(run, **{"status": "success", "finished_at": self.now} | changes)
        with open_store(workspace) as store:
            store.runs.save(run)
        return [run]


@pytest.fixture
def bench(home, redis, monkeypatch):
    bench = Bench(home)
    monkeypatch.setattr(clock, "now", lambda: bench.now)
    monkeypatch.setattr(queue_work, "crawl", bench.crawl)
    return bench


@pytest.fixture
def start_worker(home, tmp_path):
    """Starts a real worker, and waits until it is ready. `patch` is Python to run in it first."""
    workers = []

    def start(slots=1, folder=home.path, patch="pass"):
        log = tmp_path / f"worker{len(workers)}.log"
        code = f"{patch}; from bylgja.cli.main import main; main()"
        with log.open("wb") as file:
            worker = subprocess.Popen(
                [sys.executable, "-c", code, "--home", folder, "worker", "-c", str(slots)],
                env={**os.environ, **home.env},
                cwd=ROOT,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )
        workers.append(worker)
        worker.said = log.read_text
        wait_until(lambda: worker.poll() is not None or " READY " in worker.said(), seconds=60)
        assert worker.poll() is None, worker.said()
        return worker

    yield start
    for worker in workers:
        worker.kill()
        worker.wait()
        assert "Traceback" not in worker.said()
