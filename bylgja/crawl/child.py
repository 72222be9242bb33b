"""A run's process as its parent sees it: started, heard, and ended whatever state it is in."""

import os
import signal
import time
from contextlib import suppress
from dataclasses import replace

from bylgja.config.workspace import Workspace
from bylgja.crawl.endings import crashed, end_outside
from bylgja.crawl.job import Job
from bylgja.model import clock
from bylgja.model.causes import failed
from bylgja.model.errors import StorageError
from bylgja.model.runs import Progress, Run
from bylgja.store.store import Store, open_store
from bylgja.system.processes import Peer

_GRACE_SECONDS = 4  # to end by itself once it should have
_EXIT_SECONDS = 2


def start_process(source: str) -> Peer:
    """In a session of its own, Ctrl-C is ours to pass on, and one signal ends all it started."""
    return Peer("bylgja.crawl.process", source, own_session=True)


class Child:
    def __init__(self, workspace: Workspace, job: Job, peer: Peer) -> None:
        self._workspace = workspace
        self._kill_at = float("inf")
        self._has_started = self._was_signalled = self._was_killed = False
        self.run = job.run
        self.is_done = False
        self.connection, self._process = peer.connection, peer.process
        with suppress(OSError):  # it died at once, which `hear` finds
            self.connection.send((workspace, job))

    def hear(self) -> Progress | None:
        """Take one message from the connection."""
        try:
            message: Progress | Run = self.connection.recv()
        except (EOFError, OSError):
            self.is_done = True
            return None
        if isinstance(message, Run):
            self.run, self.is_done = message, True
            return None
        if not self._has_started:  # the time spent waiting for the lock does not count
            self._has_started = True
            self._kill_after(message.run.timeout_seconds)
        self.run = message.run
        return message

    def ask_to_stop(self) -> None:
        if not self._was_signalled:
            self._was_signalled = True
            self._process.terminate()
            self._kill_after(0)

    def kill_if_overdue(self) -> None:
        if time.monotonic() >= self._kill_at:
            self._was_killed = self.is_done = True

    def kill(self) -> None:
        """End it and all that it started. It is not yet reaped, so its id is still its own."""
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self.connection.close()

    def end(self, store: Store) -> Run:
        """Its finished run; if it did not finish it, as far as it came."""
        if not self._was_killed:
            self._await_exit()
        self.kill()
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
        deadline = time.monotonic() + _EXIT_SECONDS
        flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
        while not os.waitid(os.P_PID, self._process.pid, flags) and time.monotonic() < deadline:
            time.sleep(0.002)

    def _cut_short(self, run: Run) -> Run:
        code = self._process.returncode
        if self._was_signalled:
            run = failed(run, None, "A signal stopped it.", stopped_by="signal")
        elif self._was_killed:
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
