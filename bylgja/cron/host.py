"""The machine's side of cron: how to call this program, the daemon, and files that it accepts."""

import os
import stat
import sys
import time
from contextlib import suppress
from pathlib import Path

from bylgja.cron.cronfile import workspace_of
from bylgja.model.errors import UsageError
from bylgja.system.files import replacing

_MODE = 0o644
_DAEMONS = ("cron", "crond")


def program() -> tuple[str, ...]:
    """The command that runs this copy of bylgja, the same however it was called."""
    python = Path(sys.executable)
    with suppress(OSError):
        if python.with_name("python").samefile(python):
            python = python.with_name("python")
    root = Path(__file__).resolve().parents[2]
    if (root / "crawler.py").is_file() and (root / "pyproject.toml").is_file():
        return str(python), str(root / "crawler.py")
    return str(python), "-P", "-m", "bylgja"


def is_daemon_running() -> bool:
    for file in Path("/proc").glob("[0-9]*/comm"):
        with suppress(OSError):
            if file.read_text(errors="replace").strip() in _DAEMONS:
                return True
    return False


def read_own_file(path: Path, home: Path) -> str | None:
    """Its text, or None if it is missing or empty. Raises UsageError if it is someone else's."""
    if not path.exists():
        return None
    if not path.is_file():
        raise UsageError(f"{path} is not a file. Name a file with --target.")
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        text = file.read(10_000_000)
    owner = workspace_of(text)
    if text and owner is None:
        raise UsageError(
            f"{path} was not written by bylgja, so it stays as it is. "
            "Move it away, or name another file with --target."
        )
    if owner and owner.resolve() != home.resolve():
        raise UsageError(
            f"{path} belongs to another workspace, {owner}. Name another file with --target, "
            "or remove it first: run install-cron --uninstall there."
        )
    return text or None


def is_acceptable(path: Path) -> bool:
    """Cron ignores a file that is not root's, or that others may write."""
    status = path.stat()
    is_owned_well = status.st_uid == 0 or (os.geteuid() != 0 and not is_live(path))
    return is_owned_well and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def is_live(path: Path) -> bool:
    """Whether this machine's daemon reads the file."""
    return path.parent.resolve() == Path("/etc/cron.d").resolve()


def write_system_file(path: Path, text: str) -> bool:
    """Replace the file whole, unless it is right already. Returns whether it was written."""
    seconds = int(time.time())
    if path.exists():
        if path.read_bytes() == text.encode() and is_acceptable(path):
            return False
        # Cron does not reload a file whose time, in whole seconds, is one that it has seen.
        seconds = max(seconds, int(path.stat().st_mtime) + 1)
    with replacing(path, _MODE) as file:
        file.write(text.encode())
        file.flush()
        if os.geteuid() == 0:
            os.fchown(file.fileno(), 0, 0)
        os.utime(file.fileno(), (seconds, seconds))
    return True
