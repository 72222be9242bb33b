"""Keeps threads cheap under a cap on memory, such as `ulimit -v` or systemd's LimitAS."""

import ctypes
import threading
from functools import cache

_STACK_BYTES = 2**20
_M_ARENA_MAX = -8  # from glibc's malloc.h


@cache
def make_threads_small() -> None:
    """For the whole process, from now on.

    Such a cap counts reserved addresses, and glibc reserves for each thread a stack of 8 MB and a
    heap of 64 MB. Python's threads take turns anyway, so they lose nothing by sharing one heap.
    """
    threading.stack_size(_STACK_BYTES)
    if set_malloc_option := getattr(ctypes.CDLL(None), "mallopt", None):  # musl has none
        set_malloc_option(_M_ARENA_MAX, 1)
