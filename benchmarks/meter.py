"""Measures what a command costs, with every process that it starts."""

import ctypes
import os
import re
import resource
import select
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

SAMPLE_SECONDS = 0.1
# As under cron. No proxy and no BYLGJA_* setting of the caller's reaches what is measured.
VARIABLES = {"PATH": os.defpath, "LANG": "C.UTF-8"}
_PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Memory:
    pss_megabytes: float = 0  # a shared page is divided among those that share it
    rss_megabytes: float = 0  # a shared page counts in full for each
    processes: int = 0

    def peak(self, other: "Memory") -> "Memory":
        return Memory(
            max(self.pss_megabytes, other.pss_megabytes),
            max(self.rss_megabytes, other.rss_megabytes),
            max(self.processes, other.processes),
        )


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    memory: Memory


def measure(command: Sequence[str | Path], folder: Path) -> Cost:
    """Runs it in `folder`, from start to exit. A command that fails ends the benchmark."""
    others, memory = set(_children(os.getpid())), Memory()
    cpu_before, began = cpu_seconds_of_children(), time.perf_counter()
    with _adopting_orphans():
        with subprocess.Popen(command, cwd=folder, env=VARIABLES, stdout=subprocess.DEVNULL) as run:
            ended = os.pidfd_open(run.pid)
            while not select.select([ended], [], [], SAMPLE_SECONDS)[0]:
                memory = memory.peak(memory_of(set(_children(os.getpid())) - others))
            os.close(ended)
        while orphans := set(_children(os.getpid())) - others:
            os.waitpid(orphans.pop(), 0)
    if run.returncode:
        sys.exit(f"{' '.join(map(str, command))} exited with {run.returncode}.")
    return Cost(time.perf_counter() - began, cpu_seconds_of_children() - cpu_before, memory)


def cpu_seconds_of_children() -> float:
    """Of the processes that have ended and were waited for."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def memory_of(pids: Iterable[int]) -> Memory:
    """Summed over these processes and all below them, in millions of bytes."""
    kibibytes, processes, waiting = {"Pss": 0, "Rss": 0}, 0, list(pids)
    for pid in waiting:
        with suppress(OSError):
            text = Path(f"/proc/{pid}/smaps_rollup").read_text()
            for kind, amount in re.findall(r"^(Pss|Rss): +(\d+)", text, re.MULTILINE):
                kibibytes[kind] += int(amount)
            processes += 1
            waiting += _children(pid)
    return Memory(kibibytes["Pss"] * 1024 / 1e6, kibibytes["Rss"] * 1024 / 1e6, processes)


def _children(pid: int) -> list[int]:
    found = []
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(OSError):
            found += map(int, (thread / "children").read_text().split())
    return found


@contextmanager
def _adopting_orphans() -> Iterator[None]:
    """Else a process that outlives its parent would cost nothing."""
    prctl = ctypes.CDLL(None).prctl
    prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        yield
    finally:
        prctl(_PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
