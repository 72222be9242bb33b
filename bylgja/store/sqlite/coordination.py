"""What processes share through files beside the database: locks, and each host's pace.

Both use flock, so a lock ends with the process that holds it.
"""

import fcntl
import json
import os
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote, unquote

from bylgja.model.errors import StorageError
from bylgja.store.database import UNKNOWN_HOLDER, Lock, this_process
from bylgja.store.encoding import figures_from
from bylgja.system.files import open_shared

_PAUSE_SECONDS = 0.005
_MOST_PAUSES = 400
_LONGEST_NAME = 200
_HOLDER_BYTES = 1000
_PACE_BYTES = 4096


class FileLocks:
    """Implements `Locks`. A holder locks exclusively; checking takes only a brief shared lock."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def acquire(self, name: str, holder: str = "") -> Lock | None:
        holder = holder or this_process()
        file = self._file(name)
        try:
            descriptor = open_shared(file, os.O_RDWR)
        except OSError as error:
            raise StorageError(
                f"Cannot open the lock {file}: {error.strerror}. "
                "Check its folder's owner and the disk."
            ) from error
        if not _take(descriptor):
            os.close(descriptor)
            return None
        with suppress(OSError):  # on a full disk the lock still holds, with no name on it
            os.ftruncate(descriptor, 0)
            os.write(descriptor, holder.encode(errors="replace")[:_HOLDER_BYTES])
        return Lock(lambda: _unlock(descriptor))

    def holder(self, name: str) -> str | None:
        for _ in range(20):
            if not self.is_held(name):
                return None
            if text := self._file(name).read_text(encoding="utf-8", errors="replace"):
                return text
            time.sleep(_PAUSE_SECONDS)  # the holder has not written its description yet
        return UNKNOWN_HOLDER

    def is_held(self, name: str) -> bool:
        try:
            with self._file(name).open("rb") as file:
                return not _try(file.fileno(), fcntl.LOCK_SH)
        except FileNotFoundError:
            return False

    def held(self) -> list[str]:
        names = (unquote(file.stem) for file in self._folder.glob("*.lock"))
        return sorted(filter(self.is_held, names))

    def _file(self, name: str) -> Path:
        return self._folder / f"{_file_name(name)}.lock"


def _file_name(name: str) -> str:
    """Return a distinct file name for any text, which cannot point outside its folder."""
    quoted = quote(name, safe=":", errors="backslashreplace")
    if len(quoted) <= _LONGEST_NAME:
        return quoted
    return f"{quoted[:_LONGEST_NAME]}-{zlib.crc32(quoted.encode()):08x}"


@contextmanager
def using_folder(folder: Path, *, alone: bool = False) -> Iterator[None]:
    """Hold the lock on the database's folder: shared by its users, or `alone` to replace it."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for _ in range(_MOST_PAUSES):
            if _try(descriptor, fcntl.LOCK_EX if alone else fcntl.LOCK_SH):
                break
            time.sleep(_PAUSE_SECONDS)
        else:
            user = "Another bylgja command is using" if alone else "A restore is replacing"
            raise StorageError(f"{user} the database in {folder}. Try again when it has ended.")
        yield
    finally:
        os.close(descriptor)


def _unlock(descriptor: int) -> None:
    # The file stays: deleting it would let two processes lock two different files.
    with suppress(OSError):
        os.ftruncate(descriptor, 0)
    os.close(descriptor)


def _take(descriptor: int) -> bool:
    for _ in range(_MOST_PAUSES):
        if _try(descriptor, fcntl.LOCK_EX):
            return True
        if not _try(descriptor, fcntl.LOCK_SH):
            return False
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        time.sleep(_PAUSE_SECONDS)
    return False


def _try(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class PaceFiles:
    """Implements `PaceStore` in files. In the database, each request would wait for the writer."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[str, Path] = {}

    def hosts(self) -> list[str]:
        return [unquote(file.stem) for file in self._folder.glob("*.json")]

    def update(
        self, host: str, change: Callable[[Mapping[str, float]], Mapping[str, float]]
    ) -> Mapping[str, float]:
        if host not in self._files:
            self._files[host] = self._folder / f"{_file_name(host)}.json"
        try:
            # A descriptor for each call, so that the lock also keeps threads apart.
            descriptor = open_shared(self._files[host], os.O_RDWR)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                before = os.read(descriptor, _PACE_BYTES)
                figures = change(figures_from(before))
                # Padding instead of truncating lets a single write replace the content.
                after = json.dumps(dict(figures)).encode().ljust(len(before))
                if after != before:
                    os.pwrite(descriptor, after, 0)
                return figures
            finally:
                os.close(descriptor)
        except OSError as error:
            raise StorageError(
                f"Cannot keep the pace in {self._files[host]}: {error.strerror}. "
                "Check its folder's owner and the disk."
            ) from error
