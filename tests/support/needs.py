"""What a test needs from the machine, and what happens when that is missing."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.support.home import ROOT

CORPORA = Path(os.environ.get("TEST_CORPORA", ROOT.parent / "shared" / "corpora"))


def need(is_there, what):
    """Skip without it, but fail in CI, which installs everything."""
    if not is_there:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def need_program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    need(path, f"the program {name}")
    return path


def need_root():
    if os.geteuid() != 0:
        pytest.skip("needs root")


def corpus(name):
    """A set of public test data, kept outside the project. Its URLs are never requested."""
    file = CORPORA / name
    if not file.exists():
        pytest.skip(f"needs {name} in the folder that TEST_CORPORA names")
    text = file.read_text(encoding="utf-8")
    if file.suffix == ".json":
        return json.loads(text)
    return [json.loads(line) for line in text.split("\n") if line]
