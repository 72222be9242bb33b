"""A workspace in a temporary folder, driven through the real command line."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from click.testing import CliRunner

from bylgja.cli.root import root
from bylgja.config.workspace import Workspace

ROOT = Path(__file__).resolve().parents[2]


class Home:
    def __init__(self, path):
        self.path = path
        self.env = {}
        self._started = []
        (path / "configs").mkdir(parents=True)

    @property
    def workspace(self):
        return Workspace(self.path, {**Workspace.at(self.path).variables, **self.env})

    def config(self, name, config):
        """Write a source's config. Unless it says otherwise it has no pace and no retries."""
        request = {"rate_limit": 0, "retries": 0, **config.get("request", {})}
        file = self.path / "configs" / f"{name}.json"
        file.write_text(json.dumps({**config, "request": request}), encoding="utf-8")
        return file

    def cli(self, *args, code=0):
        """Run a command in this process, which is far quicker than `run`. `code` is as there."""
        words = ["--home", str(self.path), *map(str, args)]
        result = CliRunner().invoke(root, words, env=self.env, catch_exceptions=False)
        assert code in (None, result.exit_code), f"exit {result.exit_code}\n{result.output}"
        return result

    def start(self, *args, **options):
        """Start a command and return at once. It is ended with the test."""
        process = subprocess.Popen(
            [sys.executable, "-m", "bylgja", "--home", str(self.path), *map(str, args)],
            **{
                "env": {**os.environ, **self.env},
                "cwd": self.path,
                "stdin": subprocess.DEVNULL,
                "stdout": subprocess.PIPE,
                "stderr": subprocess.PIPE,
                "encoding": "utf-8",
                **options,
            },
        )
        self._started.append(process)
        return process

    def run(self, *args, code=0, **options):
        """Run a command. It must exit with `code` (None for any) and show no traceback."""
        process = self.start(*args, **options)
        stdout, stderr = process.communicate(timeout=150)
        assert "Traceback" not in (stderr or ""), stderr
        assert code in (None, process.returncode), f"exit {process.returncode}\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def json(self, *args, code=0):
        return json.loads(self.cli(*args, "--json", code=code).stdout)

    def crawl(self, source, *args, code=0):
        """Crawl one source and return its run record."""
        [run] = self.json("crawl", "--source", source, *args, code=code)
        return run

    def records(self, *args):
        return json.loads(self.cli("export", "--format", "json", *args).stdout)

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()


def wait_until(condition, seconds=60, pause=0.02):
    """Return the condition's value as soon as it is true.

    A costly condition is asked less often, so that it leaves the cores to what it waits for.
    """
    deadline = time.monotonic() + seconds
    while True:
        began, is_late = time.thread_time(), time.monotonic() >= deadline
        if value := condition():
            return value
        assert not is_late, "the condition never came true"
        time.sleep(max(pause, min(20 * (time.thread_time() - began), 0.2)))
