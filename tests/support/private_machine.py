"""A machine of a test's own, with the real cron daemon, in mount and pid namespaces."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.home import ROOT, Home
from tests.support.needs import need_program, need_root

_UNSHARE = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]


class PrivateMachine:
    def __init__(self, folder, home_name):
        self.home = Home(folder / home_name)
        self._scratch = folder / "scratch"
        self._scratch.mkdir()

    def run(self, script, **variables):
        """Run a Bash script there as root. It must succeed, and has $PYTHON and $WORKSPACE."""
        folders = {str(Path(each).resolve()) for each in (sys.base_prefix, sys.prefix, ROOT)}
        set_up = Path(__file__).with_suffix(".sh")
        result = subprocess.run(
            [*_UNSHARE, "bash", set_up, self._scratch, script, *sorted(folders)],
            env={
                "PATH": f"{os.environ['PATH']}:/usr/sbin",
                "PYTHON": sys.executable,
                "WORKSPACE": str(self.home.path),
                **variables,
            },
            capture_output=True,
            text=True,
            timeout=240,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result


@contextmanager
def private_machine(home_name, *programs):
    need_root()
    for program in ("cron", "faketime", "setpriv", "unshare", *programs):
        need_program(program)
    if subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("needs the right to make namespaces")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)  # for the machine's other users
        yield PrivateMachine(Path(folder), home_name)
