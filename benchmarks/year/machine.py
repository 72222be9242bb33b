"""The simulated machine: its clock, its processes, and the ways in which they die."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import Literal, NamedTuple

Victims = Literal["commands", "their children", "all"]

_HERE = Path(__file__).resolve().parent
_CRAWLER = _HERE.parents[1] / "crawler.py"


class Finished(NamedTuple):
    code: int
    output: str


class Command(NamedTuple):
    words: list[str]
    # How many processes it is likely to start, or None if it is too short to gain by a warm start.
    children: int | None


class Machine:
    def __init__(self, home: Path, start: datetime, *, is_warm: bool) -> None:
        self.home = home
        self.true_time = start
        self.clock_error = timedelta()
        self.cpu_seconds = 0.0  # of the last commands, with all that they started
        self.is_running_for_cron = False
        self._commands: list[int] = []
        # As under cron, none of the user's variables reaches bylgja: no database, no proxy.
        self._environment = {
            "PATH": "/usr/bin:/bin",
            "PYTHONPATH": str(_HERE / "moved_clock"),
            "CLOCK_OFFSET": "0",
        }
        self._connection, theirs = Pipe()
        with theirs:
            self._launcher = subprocess.Popen(
                [sys.executable, "-P", _HERE / "launcher.py", str(theirs.fileno())]
                + ["--warm"] * is_warm,
                cwd=home,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )

    @property
    def time(self) -> datetime:
        """What the machine's clock shows."""
        return self.true_time + self.clock_error

    def bylgja(self, *words: str) -> Finished:
        return self.run([Command([sys.executable, str(_CRAWLER), *words], 3 * ("crawl" in words))])[
            0
        ]

    def run(self, commands: Sequence[Command], *, is_for_cron: bool = False) -> list[Finished]:
        """Start the commands together, and wait for all that they start, even detached."""
        started, self.is_running_for_cron = time.time(), is_for_cron
        offset = self.time.timestamp() - started
        self._connection.send(
            ([*map(tuple, commands)], self._environment | {"CLOCK_OFFSET": str(offset)})
        )
        self._commands = self._connection.recv()
        results, self.cpu_seconds = self._connection.recv()
        self._commands = []
        self.true_time += timedelta(seconds=time.time() - started)
        self._move_file_times(started, offset)
        return [Finished(*each) for each in results]

    def kill(self, victims: Victims) -> None:
        """Send SIGKILL to processes that the launcher has started."""
        for pid in list(_descendants(self._launcher.pid)):
            if victims == "all" or (pid in self._commands) == (victims == "commands"):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill("all")
        self._launcher.kill()
        self._launcher.wait()
        self._connection.close()

    def _move_file_times(self, since: float, offset: float) -> None:
        """Date the new files by the machine's clock. A new date would make the database suspect."""
        for folder, _, names in os.walk(self.home):
            for file in (Path(folder, name) for name in names if not name.startswith("bylgja.db")):
                if since - 1 <= (written := file.stat().st_mtime) <= time.time():
                    os.utime(file, (written + offset, written + offset))


def _descendants(pid: int) -> Iterator[int]:
    with suppress(FileNotFoundError, ProcessLookupError):
        for file in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in map(int, file.read_text().split()):
                yield child
                yield from _descendants(child)
