"""Carries out runs in the test's own process, since starting one costs more than a small crawl."""

import pickle
from contextlib import nullcontext

from bylgja.crawl.run import run_source
from bylgja.crawl.stopping import Stopper
from bylgja.model.runs import Progress


class InProcessSupervisor:
    """Stands in for `Supervisor`. Each run has ended when `start` returns."""

    def __init__(self, _store, on_progress):
        self._on_progress = on_progress
        self._ended = []

    @property
    def count(self):
        return len(self._ended)

    def start(self, workspace, job, _early):
        workspace, job = _as_sent((workspace, job))
        run = (job.runner or run_source)(workspace, job, Stopper(), self._on_progress)
        self._ended.append(_as_sent(run))

    def poll(self):
        ended, self._ended = self._ended, []
        for run in ended:
            self._on_progress(Progress(run, 0))
        return ended

    def close(self):
        pass


def keep_runs_in_process(monkeypatch):
    for module in ("bylgja.crawl.supervisor", "bylgja.runner.crawl"):
        monkeypatch.setattr(f"{module}.Supervisor", InProcessSupervisor)
    monkeypatch.setattr("bylgja.runner.crawl.head_start", lambda _: nullcontext({}))


def _as_sent(value):
    """A job and its run must still survive the trip between two processes."""
    return pickle.loads(pickle.dumps(value))
