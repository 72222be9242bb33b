import fcntl
import signal
import subprocess
import sys

import pytest

from bylgja.system.files import replacing, write_whole
from bylgja.system.signals import shutdown_on_signals

_WRITER = """
import pathlib, signal, sys
from bylgja.system.files import replacing
with replacing(pathlib.Path(sys.argv[1])) as file:
    file.write(b"half")
    signal.raise_signal(int(sys.argv[2]))
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_the_old_file_and_no_draft(tmp_path, number):
    file = tmp_path / "out.csv"
    file.write_text("whole")
    ended = subprocess.run(
        [sys.executable, "-c", _WRITER, file, str(int(number))],
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    assert ended.returncode == 128 + number
    assert (list(tmp_path.iterdir()), file.read_text()) == ([file], "whole")


def test_a_process_that_handles_the_signal_finishes_its_file(tmp_path):
    with shutdown_on_signals() as shutdown, replacing(tmp_path / "out") as file:
        signal.raise_signal(signal.SIGTERM)
        file.write(b"whole")
    assert shutdown.is_requested
    assert (tmp_path / "out").read_text() == "whole"


def test_the_next_write_deletes_the_drafts_of_a_killed_process_and_no_others(tmp_path):
    abandoned = [".a.json.0123abcd.tmp", ".a.json.20270101T0900.bak.0123abcd.tmp"]
    kept = [".a.json.89abcdef.tmp", ".a.json.tmp", ".b.json.0123abcd.tmp"]
    for name in abandoned + kept:
        (tmp_path / name).touch()
    with (tmp_path / kept[0]).open("wb") as being_written:
        fcntl.flock(being_written, fcntl.LOCK_EX)
        write_whole(tmp_path / "a.json", b"{}")
    assert sorted(file.name for file in tmp_path.iterdir()) == [*kept, "a.json"]
