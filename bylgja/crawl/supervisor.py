"""Runs each source in a process of its own, and ends that process whatever state it is in."""

import os
import signal
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from multiprocessing.connection import wait

from bylgja.config.workspace import Workspace
from bylgja.crawl.endings import crashed, end_outside
from bylgja.crawl.job import Job
from bylgja.model import clock
from bylgja.model.causes import failed
from bylgja.model.errors import StorageError
from bylgja.model.runs import Progress, Run
from bylgja.store.store import Store, open_store
from bylgja.store.waiting import waits_limited_to, without_waiting
from bylgja.system.processes import Peer
from bylgja.system.signals import deferred_stop_signals

_POLL_SECONDS = 0.1
_GRACE_SECONDS = 4  # How long a run may take to stop before it is killed.
_EXIT_SECONDS = 2


@contextmanager
def head_start(sources: Sequence[str]) -> Iterator[dict[str, Peer]]:
    """Start the first source's process early, to load its libraries while configs are checked."""
    early = {name: _start_process(name) for name in sources[:1]}
    try:
        yield early
    finally:
        for unused in early.values():
            unused.kill()


def supervise(
    workspace: Workspace,
    store: Store,
    jobs: Sequence[Job],
    early: dict[str, Peer],
    on_progress: Callable[[Progress], None],
) -> list[Run]:
    """Run the jobs and return their runs. After SIGTERM or Ctrl-C, no further job is started."""
    waiting, parallel = deque(jobs), workspace.parallel
    runs: list[Run] = []
    with deferred_stop_signals() as signals, closing(Supervisor(store, on_progress)) as supervisor:
        while supervisor.count or (waiting and not signals):
            while waiting and not signals and supervisor.count < parallel:
                supervisor.start(workspace, waiting.popleft(), early)
            if signals:
                supervisor.stop()
            runs += supervisor.poll()
    return runs


class Supervisor:
    """The processes of the runs that are under way. Closing it kills any that are left."""

    def __init__(self, store: Store, on_progress: Callable[[Progress], None]) -> None:
        self._store, self._on_progress = store, on_progress
        self._children: list[_RunProcess] = []

    @property
    def count(self) -> int:
        return len(self._children)

    def start(self, workspace: Workspace, job: Job, early: dict[str, Peer]) -> None:
        peer = early.pop(job.source.name, None) or _start_process(job.source.name)
        self._children.append(_RunProcess(workspace, job, peer))

    def stop(self) -> None:
        """Ask every run to stop. `poll` still returns them."""
        for child in self._children:
            child.ask_to_stop()

    def poll(self) -> list[Run]:
        """Wait a moment for news from the runs, and return those that have ended."""
        ready = wait([child.connection for child in self._children], _POLL_SECONDS)
        ended = []
        for child in list(self._children):
            if child.connection in ready and (progress := child.receive()):
                self._on_progress(progress)
            child.check_deadline()
            if child.is_done:
                self._children.remove(child)
                ended.append(child.end(self._store))
                self._on_progress(Progress(ended[-1], 0))
        return ended

    def close(self) -> None:
        for child in self._children:
            child.peer.kill()


def _start_process(source: str) -> Peer:
    """In its own session it gets Ctrl-C only from us, and one signal kills all that it started."""
    return Peer("bylgja.crawl.process", source, own_session=True)


class _RunProcess:
    """A run's process, as its parent sees it."""

    def __init__(self, workspace: Workspace, job: Job, peer: Peer) -> None:
        self._workspace = workspace
        self._kill_at = float("inf")
        self._has_started = self._was_signalled = self._is_overdue = False
        self.run = job.run
        self.is_done = False
        self.peer = peer
        self.connection, self._process = peer.connection, peer.process
        with suppress(OSError):  # It died at once, which `receive` will notice.
            self.connection.send((workspace, job))

    def receive(self) -> Progress | None:
        """Read one message, and return it if it reports progress."""
        try:
            message: Progress | Run = self.connection.recv()
        except (EOFError, OSError):
            self.is_done = True
            return None
        if isinstance(message, Run):
            self.run, self.is_done = message, True
            return None
        if not self._has_started:  # The time spent waiting for the lock does not count.
            self._has_started = True
            self._kill_after(message.run.timeout_seconds)
        self.run = message.run
        return message

    def ask_to_stop(self) -> None:
        if not self._was_signalled:
            self._was_signalled = True
            # Not `terminate`, which would reap a process that has just exited: see `_await_exit`.
            os.kill(self._process.pid, signal.SIGTERM)
            self._kill_after(0)

    def check_deadline(self) -> None:
        if time.monotonic() >= self._kill_at:
            self._is_overdue = self.is_done = True

    def end(self, store: Store) -> Run:
        """End the process and return its run. If the run was left unfinished, record its end."""
        if not self._is_overdue:
            self._await_exit()
        self.peer.kill()
        left = 0 if self._was_signalled else self._kill_at - time.monotonic()
        with without_waiting() if self.run.cause == "storage" else waits_limited_to(left):
            return self._record_end(store)

    def _record_end(self, store: Store) -> Run:
        if self.run.cause == "storage":
            # It may have been unable to store its own end, which would then pass for a crash.
            with suppress(StorageError), open_store(self._workspace) as reopened:
                reopened.runs.save(self.run)
        if self.run.status != "running":
            return self.run
        run = self.run
        with suppress(StorageError):
            run = store.runs.get(run.run_id) or run
        if run.status != "running":
            return run
        return end_outside(self._workspace, store, self._cut_short(run))

    def _await_exit(self) -> None:
        """Wait without reaping the process, so that its id can still be used to kill its group."""
        deadline = time.monotonic() + _EXIT_SECONDS
        flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
        while not os.waitid(os.P_PID, self._process.pid, flags) and time.monotonic() < deadline:
            time.sleep(0.002)

    def _cut_short(self, run: Run) -> Run:
        code = self._process.returncode
        if self._was_signalled:
            run = failed(run, None, "A signal stopped it.", stopped_by="signal")
        elif self._is_overdue:
            limit = clock.format_duration(run.timeout_seconds)
            run = failed(run, "timeout", f"It was stuck at its timeout of {limit}.", "timeout")
        elif code < 0:
            return crashed(run, f"Its process was ended by signal {-code}")
        else:
            return crashed(run, f"Its process exited with code {code}")
        return (
            replace(run, status="partial") if run.records_processed + run.records_skipped else run
        )

    def _kill_after(self, seconds: float) -> None:
        self._kill_at = min(self._kill_at, time.monotonic() + seconds + _GRACE_SECONDS)
