"""The program's entry point. Wakes wait at the gate before Click is loaded, so import little."""

import atexit
import gc
import io
import os
import sys


def main(fallback_home: str | None = None) -> None:
    """Run the command line.

    `fallback_home` is the workspace to use when none is named and the current folder is not a
    workspace.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Imports create many long-lived objects. Scanning them for garbage would take a tenth of a
    # short command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if home := home_of_wake(sys.argv[1:]):
        from bylgja.schedule.gate import enter_gate

        enter_gate(home)
    from pathlib import Path

    from bylgja.cli.root import root

    root(obj=fallback_home and Path(fallback_home))


def home_of_wake(words: list[str]) -> str | None:
    """Return the workspace if the arguments are `schedule run NAME --if-due`, or else None."""
    home = os.environ.get("BYLGJA_HOME") or os.curdir
    if words[1:] and words[0] == "--home":
        home, words = words[1], words[2:]
    elif words and words[0].startswith("--home="):
        home, words = words[0].removeprefix("--home="), words[1:]
    is_named = any(not word.startswith("-") for word in words[2:])
    return home if words[:2] == ["schedule", "run"] and "--if-due" in words and is_named else None
