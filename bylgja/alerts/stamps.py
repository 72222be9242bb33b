"""Remembers when a storage error was last reported, which the database cannot.

The time is an empty file's modification time, which can be set even on a full disk. If the
workspace is read-only, the file is kept in a temporary folder.
"""

import os
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

from bylgja.config.workspace import Workspace
from bylgja.model import clock
from bylgja.system.files import open_shared

_DAY_SECONDS = 86400
_RETRY_SECONDS = 240  # so that the watchdog's next pass tries again
_PUBLIC_FOLDERS = ("/dev/shm", "/tmp")
# With nowhere to keep the time, only the passes in the first minutes of each period report.
_PERIOD_SECONDS, _WINDOW_SECONDS = 6 * 3600, 300


class DailyStamp:
    def __init__(self, workspace: Workspace, name: str) -> None:
        home = blake2b(os.fsencode(workspace.home), digest_size=8).hexdigest()
        self._own = workspace.data_dir / name
        self._public = [
            Path(folder, f"bylgja-{os.geteuid()}-{home}-{name}") for folder in _PUBLIC_FOLDERS
        ]

    def claim(self) -> bool:
        """Return whether a report is due. If so, the next is due in minutes, unless `confirm`ed."""
        now = clock.now().timestamp()
        for file in (self._own, *self._public):
            with suppress(OSError):
                status = file.lstat()
                is_ours = file == self._own or status.st_uid == os.geteuid()
                age = now - status.st_mtime
                if is_ours and -clock.TOLERANCE.total_seconds() <= age < _DAY_SECONDS:
                    return False
        is_kept = self._set(now - _DAY_SECONDS + _RETRY_SECONDS)
        return is_kept or now % _PERIOD_SECONDS < _WINDOW_SECONDS

    def confirm(self) -> None:
        self._set(clock.now().timestamp())

    def _set(self, moment: float) -> bool:
        for file in (self._own, *self._public):
            with suppress(OSError):
                descriptor = open_shared(file, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
                try:
                    if file == self._own or os.fstat(descriptor).st_uid == os.geteuid():
                        os.utime(descriptor, (moment, moment))
                        return True
                finally:
                    os.close(descriptor)
        return False


def is_first_mail_today(workspace: Workspace, error: Exception) -> bool:
    """Return whether to print an error for cron, which would mail it at every wake."""
    digest = blake2b(str(error).encode(errors="replace"), digest_size=4).hexdigest()
    stamp = DailyStamp(workspace, f"storage-mail-{digest}")
    if is_due := stamp.claim():
        stamp.confirm()
    return is_due
