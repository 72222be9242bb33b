"""What a test needs from the machine, and what happens when that is missing."""

import json
import lzma
import os
import shutil
from pathlib import Path

import pytest

from tests.support.home import ROOT

CORPORA = Path(os.environ.get("TEST_CORPORA") or ROOT.parent / "shared" / "corpora")


def need(is_there, what):
    """Skip without it, but fail in CI, which installs everything."""
    if not is_there:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def need_program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    need(path, f"the program {name}")
    return path


def need_file(path, package):
    """Return the path of a file that a system package installs.

    Ask for a file that the test reads, not for its folder: another package may make the same
    folder, and a slim container image keeps the folders of the documentation that it leaves out.
    """
    need(Path(path).is_file(), f"{path}, from the package {package}")
    return Path(path)


def need_root():
    if os.geteuid() != 0:
        pytest.skip("needs root")


def corpus_file(name):
    """Return the path of a set of public test data, which is kept outside the project.

    CI cannot install these sets, so a missing one fails there only if the machine should have it:
    TEST_CORPORA is set, or the folder that holds the default one exists.
    """
    file = CORPORA / name
    what = f"{name} in the folder that TEST_CORPORA names ({CORPORA})"
    if not (file.is_file() or os.environ.get("TEST_CORPORA") or CORPORA.parent.is_dir()):
        pytest.skip(f"needs {what}")
    need(file.is_file(), what)
    return file


def corpus(name):
    """Return the cases in a .json, .jsonl or .jsonl.xz set. Its URLs are never requested."""
    file = corpus_file(name)
    data = file.read_bytes()
    text = (lzma.decompress(data) if file.suffix == ".xz" else data).decode()
    if file.suffix == ".json":
        return json.loads(text)
    return [json.loads(line) for line in text.split("\n") if line]
