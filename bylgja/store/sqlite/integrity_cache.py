"""Remembers that a large file was whole, so that it need not be read through before each write."""

import os
from contextlib import suppress
from pathlib import Path

from bylgja.system.files import open_shared


class Seal:
    """A file beside the database that notes how bylgja last left it.

    Losing it costs only another check, so no fault in keeping it is an error.
    """

    def __init__(self, database: Path) -> None:
        self._database = database
        self._file = Path(f"{database}-checked")

    @property
    def is_intact(self) -> bool:
        return self._file.exists()

    def affix(self) -> None:
        with suppress(OSError):
            os.close(open_shared(self._file, os.O_RDWR))

    def renew(self) -> None:
        """Note the file's state after our own writes. A broken seal stays broken."""
        with suppress(OSError), self._file.open("r+b") as file:
            file.write(self._state())

    def break_if_changed(self) -> None:
        """Only for a database that nobody has open."""
        with suppress(OSError):
            if self._file.read_bytes() != self._state():
                self.break_()

    def break_(self) -> None:
        with suppress(OSError):
            self._file.unlink()

    def _state(self) -> bytes:
        status = self._database.stat()  # the change time, which no copy can preserve
        return f"{status.st_ctime_ns:020} {status.st_size:020}\n".encode()
