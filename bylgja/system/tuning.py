"""Settings of the C library and the kernel that make a busy process cheaper."""

import ctypes
import os
import resource
import threading
from collections.abc import Set
from contextlib import suppress
from pathlib import Path

_STACK_BYTES = 2**20
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h
_MALLOC_OPTIONS = {_M_TRIM_THRESHOLD: 4 * 2**20, _M_MMAP_THRESHOLD: 2**21, _M_ARENA_MAX: 1}


def tune_memory() -> None:
    """Make new threads small, and reuse the memory of one page's tree for the next.

    A cap such as `ulimit -v` counts reserved addresses, and glibc reserves a stack of 8 MB and a
    heap of 64 MB for each thread. It also gives each freed tree back to the kernel at once.
    """
    threading.stack_size(_STACK_BYTES)
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):  # musl has none
        for option, value in _MALLOC_OPTIONS.items():
            set_option(option, value)


def cap_memory(further_bytes: int) -> None:
    """Make an allocation fail once this process has grown by so much."""
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    if soft == resource.RLIM_INFINITY or soft > used + further_bytes:
        resource.setrlimit(resource.RLIMIT_AS, (used + further_bytes, hard))


def current_core() -> int:
    return int(ctypes.CDLL(None).sched_getcpu())


def confine_threads(cores: Set[int]) -> None:
    """Let this process's threads run only on these cores."""
    for thread in threading.enumerate():
        with suppress(OSError):  # It has just ended.
            os.sched_setaffinity(thread.native_id or 0, cores)
