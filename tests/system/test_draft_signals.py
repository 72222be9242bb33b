import signal
import subprocess
import sys

import pytest

from bylgja.system.files import replacing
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
