"""A small disk of a test's own, which it can fill or make read-only."""

import os
import subprocess
from contextlib import contextmanager, suppress

import pytest


class Disk:
    def __init__(self, path):
        self.path = path

    @property
    def free_bytes(self):
        status = os.statvfs(self.path)
        return status.f_bavail * status.f_frsize

    def fill(self, leaving=0):
        with suppress(OSError), (self.path / "filler").open("ab", buffering=0) as file:
            file.write(bytes(self.free_bytes - leaving))

    def make_read_only(self):
        subprocess.run(["mount", "-o", "remount,ro", self.path], check=True)


@contextmanager
def small_disk(path, size="8m"):
    path.mkdir(parents=True, exist_ok=True)
    command = f"mount -t tmpfs -o size={size} tmpfs".split()
    try:
        subprocess.run([*command, path], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs the right to mount a tmpfs")
    try:
        yield Disk(path)
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)
